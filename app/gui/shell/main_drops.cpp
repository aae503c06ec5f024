// What the window makes of files that are dropped on it.
#include <QDragEnterEvent>
#include <QFileInfo>
#include <QMenu>
#include <QMimeData>

#include "app/gui/pages/matrix_page.h"
#include "app/gui/shell/controls.h"
#include "app/gui/shell/main_window.h"
#include "app/gui/shell/side_list.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/capture/loose_files.h"
#include "core/gate/history.h"

namespace etscope {

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
    const QList<QUrl> urls = event->mimeData()->urls();
    if (!urls.isEmpty() && std::all_of(urls.begin(), urls.end(), [](const QUrl& url) { return url.isLocalFile(); }))
        event->acceptProposedAction();
}

bool MainWindow::offerToProgram(const std::vector<Path>& paths, QPoint place) {
    const DocumentHandle& document = session_.document();
    if (!document || !document->target().program || !document->target().files.dump.empty()) return false;
    const LooseRole role = looseRoleOf(paths[0]);
    const auto isAlike = [&](const Path& path) { return looseRoleOf(path) == role; };
    if (role == LooseRole::Other || !std::ranges::all_of(paths, isAlike)) return false;
    auto* menu = new QMenu(this);
    menu->setAttribute(Qt::WA_DeleteOnClose);
    const auto offer = [&](const QString& text, const std::function<void(CaptureRequest&)>& give) {
        // What was found beside the program stays in use.
        Setup setup = session_.setup();
        setup.target = document->target().request;
        give(setup.target);
        menu->addAction(text, this, [this, setup] { compareWith(setup); });
    };
    if (role == LooseRole::Tensors) {
        offer(tr("Use as the &inputs"), [&](CaptureRequest& request) { request.inputs = paths; });
        offer(tr("Use as the device's &outputs"), [&](CaptureRequest& request) { request.files.outputs = paths; });
    } else if (role == LooseRole::Log) {
        offer(tr("Read as the runtime's &log"), [&](CaptureRequest& request) { request.log = paths[0]; });
    } else {
        offer(tr("Check against this &runtime"), [&](CaptureRequest& request) { request.runtimes = paths; });
    }
    if (paths.size() == 1 && role != LooseRole::Runtime)
        menu->addAction(tr("Open by it&self"), this, [=, this] { openPaths({pathText(paths[0])}); });
    menu->popup(mapToGlobal(place));
    return true;
}

void MainWindow::dropEvent(QDropEvent* event) {
    event->acceptProposedAction();
    std::vector<Path> dropped;
    for (const QUrl& url : event->mimeData()->urls()) dropped.push_back(pathOf(url.toLocalFile()));
    std::ranges::sort(dropped, naturalLess, [](const Path& path) { return path.string(); });
    try {
        if (const std::optional<CaptureRequest> request = requestOfLooseFiles(dropped)) {
            open({setupOf(*request)});
            return;
        }
        if (offerToProgram(dropped, event->position().toPoint())) return;
    } catch (const Error& error) {
        return showProblem(error.what());
    }
    // Several files of one folder are one capture, unless each is a side by itself.
    QStringList paths;
    const auto isDump = [](const QString& path) {
        return isOneOf(QFileInfo(path).suffix().toStdString(), "etdp npy npz safetensors pt log");
    };
    for (const QUrl& url : event->mimeData()->urls()) {
        const QFileInfo file(url.toLocalFile());
        const auto sibling = std::find_if(paths.begin(), paths.end(), [&](const QString& path) {
            return file.isFile() && QFileInfo(path).isFile() && QFileInfo(path).path() == file.path() &&
                   !(isDump(path) && isDump(file.filePath()));
        });
        if (sibling == paths.end()) {
            paths.append(file.filePath());
        } else if (isDump(file.filePath())) {
            *sibling = file.filePath();
        }
    }
    const Path first = pathOf(paths[0]);
    if (!session_.document() || isWorkspace(first) || isMatrixFile(first) || isHistory(first)) return openPaths(paths);
    if (side_->isVisible() && side_->rect().contains(side_->mapFrom(this, event->position().toPoint())))
        return addCaptures(paths);
    if (paths.size() > 1) return openPaths(paths);
    auto* menu = new QMenu(this);
    menu->setAttribute(Qt::WA_DeleteOnClose);
    menu->addAction(tr("Open as the &target"), this, [=, this] { openSide(Target, paths[0]); });
    menu->addAction(tr("Open as the &reference"), this, [=, this] { openSide(Reference, paths[0]); });
    menu->addAction(tr("Open by &itself"), this, [=, this] { openPaths(paths); });
    menu->addAction(tr("&Add to the list"), this, [=, this] { addCaptures(paths); });
    menu->popup(mapToGlobal(event->position().toPoint()));
}

}  // namespace etscope
