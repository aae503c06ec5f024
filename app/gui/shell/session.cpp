#include "app/gui/shell/session.h"

#include <QFileInfo>

#include "core/base/archive.h"

namespace etscope {

QString pathText(const Path& path) {
    return QFileInfo(path).filePath();
}

Path pathOf(const QString& text) {
    return QFileInfo(text).filesystemFilePath();
}

Session::Session(QObject* parent) : QObject(parent) {
    connect(&loading_, &Job::failed, this, [this](const QString& message) {
        refused_ = setup_;
        if (document_) setup_ = document_->setup;
        watchFiles();
        Q_EMIT failed(message);
        refused_.reset();
    });
    connect(&selecting_, &Job::failed, this, &Session::dropSelection);
    // A runner writes its files one after another, so a reload waits until they have been still for a moment.
    constexpr int stillMilliseconds = 600;
    settle_.setSingleShot(true);
    settle_.setInterval(stillMilliseconds);
    connect(&watcher_, &QFileSystemWatcher::fileChanged, &settle_, qOverload<>(&QTimer::start));
    connect(&watcher_, &QFileSystemWatcher::fileChanged, this, &Session::reportCutFile);
    connect(&watcher_, &QFileSystemWatcher::directoryChanged, this, [this] {
        // Only the return of a file that was deleted matters; anything else in the folder may be the user's own.
        const auto before = watcher_.files().size();
        watchFiles();
        if (watcher_.files().size() > before) settle_.start();
    });
    connect(&settle_, &QTimer::timeout, this, [this] {
        if (reloads_) return reload();
        if (reportCutFile()) return;
        Q_EMIT failed(tr("The files have changed, so the values shown may be wrong. Reload them from the File menu."));
    });
}

std::string Session::selectedKey() const {
    return row_ < 0 ? "" : document_->rows[row_].key;
}

void Session::open(const Setup& setup, const Destination& destination) {
    load(setup, nullptr, /*fresh=*/true, destination);
}

void Session::change(const Setup& setup) {
    load(setup, document_, /*fresh=*/false, {selectedKey(), std::nullopt, run_});
}

void Session::conclude(Conclusion conclusion) {
    conclusion_ = std::move(conclusion);
    Q_EMIT conclusionChanged();
}

void Session::setLabels(const Path& file) {
    if (std::exchange(labels_, file) != file) Q_EMIT labelsChanged();
}

void Session::adopt(DocumentHandle document, const Destination& destination) {
    setup_ = document->setup;
    document_ = std::move(document);
    arrive(/*fresh=*/true, destination);
}

bool Session::arrive(bool fresh, const Destination& destination) {
    int row = document_->rows.find(destination.key);
    if (destination.op && row < 0) row = document_->rows.find(*destination.op);
    const bool isFound = row >= 0;
    if (!isFound) row = document_->answer();
    row_ = -1;
    run_ = document_->occursIn(row, destination.run) ? destination.run : document_->openingRun(row);
    runOfMethod_.clear();
    selecting_.cancel();
    Q_EMIT documentChanged(fresh);
    select(row, run_);
    return isFound;
}

void Session::reload() {
    if (document_) load(setup_, nullptr, /*fresh=*/false, {selectedKey(), std::nullopt, run_});
}

void Session::swapSides() {
    if (!document_ || setup_.kind != Comparison::Kind::Captures) return;
    Setup swapped = setup_;
    std::swap(*swapped.reference, swapped.target);
    std::swap(swapped.options.referenceRun, swapped.options.targetRun);
    for (ManualMatch& match : swapped.options.manualMatches) std::swap(match.reference, match.target);
    const OpRef twin = row_ < 0 ? OpRef() : document_->rows[row_].ops[Reference];
    Destination same{twin.exists() ? "" : selectedKey()};
    const Capture& reference = *document_->rows.capture(Reference);
    if (twin.exists()) same.op = OpAddress::of(reference, twin.id(reference));
    const SpillVector<RunPair>& pairs = document_->diagnosis.runs;
    if (const auto shown = std::ranges::find(pairs, run_, &RunPair::target); shown != pairs.end())
        same.run = shown->reference;
    load(swapped, document_, /*fresh=*/false, same);
}

void Session::setMatch(ManualMatch match) {
    // An instruction's number means something only within the selected op's method.
    const OpRow& row = document_->rows[row_];
    const Capture& capture = *document_->rows.capture(row.side());
    match.method = OpAddress::of(capture, row.ops[row.side()].id(capture)).method;
    Setup changed = setup_;
    std::erase_if(changed.options.manualMatches, [&](const ManualMatch& old) {
        return old.method == match.method && old.target == match.target &&
               (old.reference == match.reference || (old.matched && match.matched));
    });
    changed.options.manualMatches.push_back(match);
    load(changed, document_, /*fresh=*/false, {"", OpAddress{match.method, match.target}, run_});
}

void Session::cancel() {
    loading_.cancel();
    if (document_) setup_ = document_->setup;
}

void Session::load(const Setup& setup, const DocumentHandle& previous, bool fresh, const Destination& destination) {
    setup_ = setup;
    settle_.stop();
    const bool mayOutline = !previous || !previous->isOutline() || previous->target().isPreview;
    const FileMark start = markFiles();
    loading_.start(
        [setup, previous, artifacts = artifacts_, mayOutline](Progress& progress) {
            return loadDocument(setup, previous, progress, artifacts, mayOutline);
        },
        [=, this](DocumentHandle document) {
            if (!previous) setOpenFiles(start);
            // Whoever has begun to look around an outline keeps their place.
            const bool follows = previous && previous->isOutline() && previous == document_;
            const bool moved = follows && std::pair(row_, run_) != outlineStop_;
            const Destination wanted = moved ? Destination{selectedKey(), destination.op, run_} : destination;
            // Freeing a large capture takes long enough to be felt.
            QThreadPool::globalInstance()->start([old = std::exchange(document_, std::move(document))] {});
            watchFiles();
            const bool isFound = arrive(fresh && !follows, wanted);
            if (document_->isOutline()) {
                outlineStop_ = {row_, run_};
                return load(setup, document_, fresh, destination);
            }
            if (destination.op && !isFound && fresh)
                Q_EMIT failed(tr("%1: there is no op %2.")
                                  .arg(pathText(setup_.target.path), QString::fromStdString(destination.op->text())));
        },
        previous ? FileWatch::Scope::Open : FileWatch::Scope::New);
}

void Session::select(int row, RunId run) {
    if (!document_ || row >= document_->rows.size()) return;
    if (row >= 0 && !document_->occursIn(row, run)) {
        const RunId own = document_->runsOf(row)[Target];
        const RunId ofMethod = runOfMethod_[document_->target().runs[own].method];
        const std::array wishes = {run_, ofMethod};
        const auto kept = std::ranges::find_if(wishes, [&](RunId each) { return document_->occursIn(row, each); });
        run = kept != wishes.end() ? *kept : own;
    }
    const bool isOtherRow = row != row_ || row < 0;
    const bool isOtherRun = run && run != run_;
    row_ = row;
    if (run) setRun(run);
    if (isOtherRow) Q_EMIT rowChanged();
    if (isOtherRow || isOtherRun) describe();
}

void Session::setRun(RunId run) {
    runOfMethod_[document_->target().runs[run].method] = run;
    if (std::exchange(run_, run) != run) Q_EMIT runChanged();
}

void Session::chooseRun(RunId run) {
    // A run of another method, or of another branch, has other ops. The first of them is selected then.
    int row = row_;
    for (int next = 0; !document_->occursIn(row, run) && next < document_->rows.size(); ++next) row = next;
    if (document_->occursIn(row, run)) select(row, run);
}

void Session::describe() {
    selecting_.start(
        [document = document_, row = row_, run = run_](Progress& progress) {
            return row < 0 ? nullptr : describeSelection(document, row, progress, run);
        },
        [this](SelectionHandle selection) {
            selection_ = std::move(selection);
            Q_EMIT selectionChanged();
        });
}

void Session::dropSelection(const QString& why) {
    selecting_.cancel();
    if (std::exchange(selection_, nullptr)) Q_EMIT selectionChanged();
    Q_EMIT failed(why);
}

bool Session::reportCutFile() {
    try {
        const FileWatch watch(FileWatch::Scope::Open);
        requireWholeFiles();
        return false;
    } catch (const CutShort& cut) {
        // Views read single elements of the selection's tensors on this thread, outside any job.
        dropSelection(QString::fromUtf8(cut.what()));
        return true;
    }
}

void Session::watchFiles() {
    QStringList wanted;
    for (const Side side : bothSides) {
        const Capture* capture = document_ ? document_->rows.capture(side) : nullptr;
        for (const auto& file : capture ? capture->files.listed() : decltype(capture->files.listed())()) {
            const Path onDisk = fileOnTheWay(file.second).empty() ? file.second : fileOnTheWay(file.second);
            for (const Path& path : {onDisk, onDisk.parent_path()}) {
                if (QFile::exists(pathText(path)) && !wanted.contains(pathText(path))) wanted << pathText(path);
            }
        }
    }
    for (const QString& path : watcher_.files() + watcher_.directories()) {
        if (wanted.removeAll(path) == 0) watcher_.removePath(path);
    }
    if (!wanted.isEmpty()) watcher_.addPaths(wanted);
}

}  // namespace etscope
