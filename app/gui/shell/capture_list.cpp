#include "app/gui/shell/capture_list.h"

#include <QDir>

#include "core/session/summary.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

QString wholePathOf(const Path& path) {
    return QDir::cleanPath(QFileInfo(pathText(path)).absoluteFilePath());
}

/// What is open, with another target. Runs and matches that were chosen for the old one mean nothing for it.
Setup withTarget(const Setup& open, const CaptureRequest& target) {
    Setup setup{open.kind, open.reference, target};
    setup.options = {
        .tolerance = open.options.tolerance, .minJudged = open.options.minJudged, .budget = open.options.budget};
    setup.rules = open.rules;
    return setup;
}

bool judgesAlike(const Setup& a, const Setup& b) {
    const Setup first = withTarget(a, {});
    const Setup second = withTarget(b, {});
    return first.kind == second.kind && first.reference == second.reference && first.options == second.options &&
           first.rules == second.rules;
}

}  // namespace

CaptureList::CaptureList(Session& session) : session_(session) {
    connect(&session, &Session::documentChanged, this, &CaptureList::showDocument);
    connect(&session, &Session::failed, this, [this] { next_.reset(); });
}

std::vector<ListedCapture> CaptureList::listed() const {
    std::vector<ListedCapture> all;
    for (const Entry& entry : entries_) {
        const Kept kept = std::ssize(all) == placeOf(Target) ? Kept() : keptFor(entry.request.path);
        all.push_back({entry.request, kept.suspect, kept.reason});
    }
    return all;
}

void CaptureList::keep(const Path& capture, Kept kept) {
    kept_[wholePathOf(capture)] = std::move(kept);
}

CaptureList::Kept CaptureList::keptFor(const Path& capture) const {
    const auto found = kept_.find(wholePathOf(capture));
    return found == kept_.end() ? Kept() : found->second;
}

int CaptureList::find(const Path& path) const {
    const auto found = std::ranges::find(entries_, wholePathOf(path),
                                         [](const Entry& entry) { return wholePathOf(entry.request.path); });
    return found == entries_.end() ? -1 : static_cast<int>(found - entries_.begin());
}

int CaptureList::placeOf(Side side) const {
    const DocumentHandle& document = session_.document();
    if (!document || !document->sides[side]) return -1;
    return find(side == Target ? document->setup.target.path : document->setup.reference->path);
}

void CaptureList::put(const CaptureRequest& request) {
    const int place = find(request.path);
    if (place < 0) return entries_.push_back({request});
    if (entries_[place].request != request) entries_[place] = {request};
}

void CaptureList::add(const CaptureRequest& request) {
    if (find(request.path) < 0) put(request);
    nameEntries();
    Q_EMIT changed();
    measureNext();
}

void CaptureList::remove(int place) {
    if (place < 0 || place == placeOf(Reference) || place == placeOf(Target)) return;
    entries_.removeAt(place);
    nameEntries();
    Q_EMIT changed();
}

void CaptureList::setWanted(bool wanted) {
    if (std::exchange(isWanted_, wanted) != wanted) measureNext();
}

Setup CaptureList::setupWith(Side side, int place) const {
    const Setup& open = session_.document()->setup;
    const bool swaps = place == placeOf(otherThan(side));
    Setup setup = withTarget(open, side == Target ? entries_[place].request : open.target);
    if (side == Target && swaps) setup.reference = open.target;
    if (side == Target) return setup;
    setup.kind = Comparison::Kind::Captures;
    setup.reference = entries_[place].request;
    if (!swaps) return setup;
    // The target gives way to the old reference, or else to the first other capture.
    const int other = placeOf(Reference) >= 0 ? placeOf(Reference) : static_cast<int>(place == 0);
    if (other < entries_.size()) setup.target = entries_[other].request;
    return setup;
}

void CaptureList::showDocument(bool fresh) {
    const Document& document = *session_.document();
    job_.cancel();
    if (fresh && next_) {
        entries_.clear();
        kept_.clear();
        for (const ListedCapture& each : *next_) {
            put(each.request);
            keep(each.request.path, {each.suspect, each.reason});
        }
        next_.reset();
    }
    // After a reload, any of the files may be new.
    if (!fresh || !judgesAlike(basis_, document.setup)) {
        for (Entry& entry : entries_) entry = {entry.request};
    }
    basis_ = document.setup;
    if (document.sides[Reference]) put(*document.setup.reference);
    put(document.setup.target);
    entries_[placeOf(Target)] = {.request = document.setup.target, .verdict = summaryOf(document).verdict};
    nameEntries();
    Q_EMIT changed();
    measureNext();
}

void CaptureList::nameEntries() {
    const auto endOf = [](const Entry& entry, int parts) {
        return wholePathOf(entry.request.path).section('/', -parts);
    };
    constexpr int mostParts = 4;
    for (Entry& entry : entries_) {
        // A file is often called model.pte, and its folder tells more.
        const int leastParts = QFileInfo(pathText(entry.request.path)).completeBaseName() == "model" ? 2 : 1;
        for (int parts = leastParts; parts <= mostParts; ++parts) {
            entry.name = endOf(entry, parts);
            const auto isAlike = [&](const Entry& other) { return endOf(other, parts) == entry.name; };
            if (std::ranges::count_if(entries_, isAlike) == 1) break;
        }
    }
}

void CaptureList::measureNext() {
    const DocumentHandle document = session_.document();
    if (!document || document->isOutline() || job_.progress()) return;
    const auto isDue = [&](const Entry& entry) {
        const auto place = &entry - entries_.constData();
        const bool isOpen = place == placeOf(Reference) || place == placeOf(Target);
        return !entry.result && entry.problem.isEmpty() && (isWanted_ || !isOpen);
    };
    const auto due = std::ranges::find_if(entries_, isDue);
    if (due == entries_.end()) return;
    const bool isTarget = due - entries_.begin() == placeOf(Target);
    const bool isReference = !isTarget && due - entries_.begin() == placeOf(Reference);
    const auto measure = [document, isTarget, isReference, entry = *due](Progress& progress) {
        Entry measured = entry;
        try {
            Progress own(&progress);
            progress.begin("Comparing the other captures");
            if (isReference) {
                measured.result = std::make_shared<const ModelResult>(timesOf(document->sides[Reference]->opened, own));
            } else if (isTarget) {
                measured.result = std::make_shared<const ModelResult>(resultOf(document->analysis, own));
            } else {
                Setup setup = withTarget(document->setup, entry.request);
                setup.options.thorough = setup.kind == Comparison::Kind::Bundled;
                setup.options.keepReplayed = true;
                const Analysis analysis = analyse(setup, {{document->analysis.sides[Reference]}}, own);
                measured.result = std::make_shared<const ModelResult>(resultOf(analysis, own));
                const bool isRuled = analysis.diagnosis.ruling.verdict != CellVerdict::Error;
                measured.verdict = isRuled ? colourOf(analysis.diagnosis.ruling.verdict) : Verdict::NothingCompared;
            }
        } catch (const Error& error) {
            measured.problem = toQt(adviceOf(error.what()).text);
        }
        return measured;
    };
    job_.start(measure, [this](const Entry& measured) {
        if (const int place = find(measured.request.path); place >= 0) entries_[place] = measured;
        nameEntries();
        Q_EMIT changed();
        measureNext();
    });
}

}  // namespace etscope
