#include "app/gui/shell/session.h"
#include "core/base/archive.h"

#include <QFile>

namespace etscope {

QString pathText(const Path& path) {
    return QFile::decodeName(path.c_str());
}

Path pathOf(const QString& text) {
    return QFile::encodeName(text).toStdString();
}

Session::Session(QObject* parent) : QObject(parent) {
    connect(&loading_, &Job::failed, this, [this](const QString& message) {
        if (document_) setup_ = document_->setup;
        watchFiles();
        Q_EMIT failed(message);
    });
    connect(&selecting_, &Job::failed, this, &Session::dropSelection);
    // A runner writes its files one after another, so a reload waits until they have been still for a moment.
    settle_.setSingleShot(true);
    settle_.setInterval(600);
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

void Session::open(const Setup& setup, const std::string& key, const std::optional<OpAddress>& op) {
    load(setup, nullptr, true, key, op);
}

void Session::change(const Setup& setup) {
    load(setup, document_, false, selectedKey());
}

void Session::conclude(Conclusion conclusion) {
    conclusion_ = std::move(conclusion);
    Q_EMIT conclusionChanged();
}

void Session::setLabels(const Path& file) {
    if (std::exchange(labels_, file) != file) Q_EMIT labelsChanged();
}

void Session::adopt(DocumentHandle document, const std::string& key) {
    setup_ = document->setup;
    document_ = std::move(document);
    row_ = -1;
    Q_EMIT documentChanged(true);
    const int row = document_->rows.find(key);
    select(row < 0 ? document_->answer() : row);
}

void Session::reload() {
    if (document_) load(setup_, nullptr, false, selectedKey());
}

void Session::swapSides() {
    if (!document_ || setup_.kind != Comparison::Kind::Captures) return;
    Setup swapped = setup_;
    std::swap(*swapped.reference, swapped.target);
    std::swap(swapped.options.referenceRun, swapped.options.targetRun);
    for (ManualMatch& match : swapped.options.manualMatches) std::swap(match.reference, match.target);
    const OpRef twin = row_ < 0 ? OpRef() : document_->rows[row_].ops[Reference];
    load(swapped, document_, false, twin.exists() ? "" : selectedKey(),
         twin.exists() ? std::optional(OpAddress::of(*document_->rows.capture(Reference),
                                                     twin.id(*document_->rows.capture(Reference))))
                       : std::nullopt);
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
    load(changed, document_, false, "", OpAddress{match.method, match.target});
}

void Session::cancel() {
    loading_.cancel();
    if (document_) setup_ = document_->setup;
}

void Session::load(const Setup& setup, const DocumentHandle& previous, bool fresh, const std::string& key,
                   const std::optional<OpAddress>& op) {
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
            const bool moved = follows && row_ != outlineRow_;
            const std::string wanted = moved ? selectedKey() : key;
            // Freeing a large capture takes long enough to be felt.
            QThreadPool::globalInstance()->start([old = std::exchange(document_, std::move(document))] {});
            row_ = -1;
            selecting_.cancel();
            watchFiles();
            Q_EMIT documentChanged(fresh && !follows);
            const OpRows& rows = document_->rows;
            int row = rows.find(wanted);
            if (op && row < 0) row = rows.find(*op);
            select(row < 0 ? document_->answer() : row);
            if (document_->isOutline()) {
                outlineRow_ = row_;
                return load(setup, document_, fresh, key, op);
            }
            if (op && row < 0 && fresh)
                Q_EMIT failed(
                    tr("%1: there is no op %2.").arg(pathText(setup_.target.path), QString::fromStdString(op->text())));
        },
        previous ? FileWatch::Scope::Open : FileWatch::Scope::New);
}

void Session::select(int row) {
    if (!document_ || (row == row_ && row >= 0) || row >= document_->rows.size()) return;
    row_ = row;
    Q_EMIT rowChanged();
    describe();
}

void Session::chooseRun(RunId run) {
    if (std::exchange(run_, run) != run && row_ >= 0) describe();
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
