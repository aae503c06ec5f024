#include "app/gui/document.h"

#include <algorithm>

namespace etscope {
namespace {

std::shared_ptr<const Side> loadSide(const CaptureRequest& request, const Path& otherSide,
                                     const ArtifactOptions& artifacts, std::vector<std::shared_ptr<const Side>>& known,
                                     Progress& progress) {
    for (const auto& side : known) {
        if (side && side->request == request && side->checkout == artifacts.checkout) return side;
    }
    const auto side = std::make_shared<Side>();
    side->request = request;
    side->checkout = artifacts.checkout;
    side->study = openSide(request, otherSide, progress);
    side->study->capture->requireRuns();
    side->health = checkHealth(*side->study, progress);
    side->artifacts = findArtifacts(*side->study->capture, artifacts, progress);
    std::ranges::copy(side->artifacts.findings, std::back_inserter(side->health.findings));
    side->bars = runBars(*side->study->capture);
    for (const Finding& finding : side->health.findings) {
        if (finding.severity == Severity::Error && finding.run) side->bars[*finding.run].failed = true;
    }
    return known.emplace_back(side);
}

}  // namespace

std::shared_ptr<const Graph> Side::graph(int run) const {
    constexpr std::size_t kept = 4;
    const std::scoped_lock lock(mutex_);
    const auto found =
        std::find_if(graphs_.begin(), graphs_.end(), [&](const auto& entry) { return entry.first == run; });
    if (found != graphs_.end()) return found->second;
    if (graphs_.size() == kept) graphs_.erase(graphs_.begin());
    return graphs_.emplace_back(run, std::make_shared<const Graph>(study->graph(run))).second;
}

Document::Document(Setup chosen, std::array<std::shared_ptr<const Side>, 2> loaded, Comparison compared,
                   MatrixFile exceptions, std::optional<Ruling> ruled)
    : setup(std::move(chosen)),
      sides(std::move(loaded)),
      comparison(std::move(compared)),
      rows(comparison),
      rules(std::move(exceptions)),
      ruling(std::move(ruled)) {
    for (const Finding& finding : comparison.findings) findings.push_back({-1, finding});
    for (const int side : {1, 0}) {
        if (!sides[side] || (side == 0 && sides[0] == sides[1])) continue;
        for (const Finding& finding : sides[side]->health.findings) {
            const auto repeats = [&](const SidedFinding& other) {
                return finding.severity == Severity::Note && other.finding.message == finding.message;
            };
            const auto same = std::find_if(findings.begin(), findings.end(), repeats);
            same == findings.end() ? void(findings.push_back({side, finding}))
                                   : void(same->side = finding.instruction ? same->side : -1);
        }
    }
    std::stable_sort(findings.begin(), findings.end(), [](const SidedFinding& a, const SidedFinding& b) {
        return a.finding.severity > b.finding.severity;
    });
}

const Finding* Document::fault() const {
    for (const auto& [side, finding] : findings) {
        if (side == 1 && finding.severity == Severity::Error && finding.run && finding.instruction &&
            comparison.suspects.empty())
            return &finding;
    }
    return nullptr;
}

int Document::answer() const {
    const int row = fault() ? rows.find(1, target().runs[*fault()->run].method, *fault()->instruction) : -1;
    return row >= 0 ? row : rows.answer();
}

std::array<int, 2> Document::runsOf(int row) const {
    if (comparison.kind == Comparison::Kind::Bundled && !setup.options.targetRun && fault() && row == answer())
        return {-1, *fault()->run};
    std::array runs = {row < 0 ? -1 : rows[row].ops[0].run, row < 0 ? -1 : rows[row].ops[1].run};
    if (row >= 0 && rows[row].suspect && rows[row].suspect->op.run != runs[1]) runs = {-1, rows[row].suspect->op.run};
    for (const RunPair& pair : comparison.runs) {
        if ((runs[0] < 0 || runs[0] == pair.reference) && (runs[1] < 0 || runs[1] == pair.target))
            return {pair.reference, pair.target};
    }
    return {runs[0], std::max(runs[1], 0)};
}

DocumentHandle loadDocument(const Setup& setup, const DocumentHandle& previous, Progress& progress,
                            const ArtifactOptions& artifacts) {
    using Kind = Comparison::Kind;
    std::vector<std::shared_ptr<const Side>> known;
    if (previous) known.assign(previous->sides.begin(), previous->sides.end());
    std::array<std::shared_ptr<const Side>, 2> sides;
    if (setup.kind == Kind::Captures)
        sides[0] = loadSide(*setup.reference, setup.target.path, artifacts, known, progress);
    sides[1] = loadSide(setup.target, setup.reference ? setup.reference->path : Path(), artifacts, known, progress);

    const MatrixFile file = setup.rules.empty() ? MatrixFile() : loadMatrixFile(setup.rules, true);
    const Subject subject = file.subjectOf(setup.target.path, {setup.model, setup.device, setup.tags});
    CompareOptions options = setup.options;
    options.tolerance = file.toleranceOf(subject, options.tolerance);
    options.keepReplayed = true;
    const auto compared = [&] {
        if (previous && previous->sides == sides && previous->setup.kind == setup.kind &&
            previous->setup.rules == setup.rules) {
            CompareOptions before = previous->comparison.options;
            before.tolerance = options.tolerance;
            if (before == options) return withTolerance(previous->comparison, options.tolerance, progress);
        }
        if (setup.kind == Kind::Captures) return compare(sides[0]->study, sides[1]->study, options, progress);
        if (setup.kind == Kind::Bundled) return verify(sides[1]->study, options, progress);
        // The capture that was the reference lends its program to delegate calls that have no ETRecord.
        const StudyHandle lender =
            setup.reference ? loadSide(*setup.reference, {}, artifacts, known, progress)->study : nullptr;
        const auto isPlain = [](const MethodInfo& method) {
            return method.plan && method.plan->delegates.empty() &&
                   std::none_of(method.plan->instructions.begin(), method.plan->instructions.end(),
                                [](const Instruction& call) { return call.kind == OpKind::Jump; });
        };
        const bool lends = lender && lender->capture->methods.size() == 1 && isPlain(lender->capture->methods[0]);
        return replay(sides[1]->study, options, lends ? lender : nullptr, progress);
    };
    Comparison comparison = compared();
    std::optional<Ruling> ruling = skipOf(file.rules, subject);
    if (!ruling && !setup.rules.empty()) ruling = applyRules(comparison, file.rules, subject, progress);
    return std::make_shared<const Document>(setup, sides, std::move(comparison), file, ruling);
}

}  // namespace etscope
