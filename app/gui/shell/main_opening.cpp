// How the window opens captures and workspaces, and keeps the user's own work meanwhile.
#include <QFileDialog>
#include <QMessageBox>
#include <QStatusBar>

#include "app/gui/dialogs/open_dialog.h"
#include "app/gui/pages/history_page.h"
#include "app/gui/pages/matrix_page.h"
#include "app/gui/pages/welcome_page.h"
#include "app/gui/panels/details_panel.h"
#include "app/gui/shell/main_window.h"
#include "app/gui/shell/workbench.h"
#include "core/base/error.h"
#include "core/session/relocation.h"
#include "core/session/report_archive.h"
#include "widgets/banner.h"

namespace etscope {

bool MainWindow::open(const Workspace& workspace, const std::optional<OpAddress>& op) {
    if (!mayDropNotes()) return false;
    workspacePath_.clear();
    opening_.clear();
    startsAfresh_ = true;
    captures_.replaceOnOpening(workspace.captures);
    if (!workspace.history.empty()) history_->setFolder(workspace.history);
    workbench_->open(workspace, op);
    return true;
}

void MainWindow::compareWith(const Setup& setup, const std::optional<OpAddress>& op) {
    if (!session_.document()) {
        open({setup}, op);
        return;
    }
    // Notes and pictures stay. A marked op and the quantisers that are being tried belong to their target.
    const Conclusion& conclusion = session_.conclusion();
    captures_.keep(session_.document()->setup.target.path,
                   {conclusion.suspect, conclusion.reason, workbench_->viewpoint().trials});
    const CaptureList::Kept kept = captures_.keptFor(setup.target.path);
    opening_.clear();
    startsAfresh_ = false;
    captures_.replaceOnOpening(std::nullopt);
    workbench_->switchTo(
        {.setup = setup, .viewpoint = {.trials = kept.trials}, .conclusion = {kept.suspect, kept.reason}}, op);
}

void MainWindow::chooseCapture(Side side, int place, const std::optional<OpAddress>& op) {
    if (place != captures_.placeOf(side)) return compareWith(captures_.setupWith(side, place), op);
    showPage(comparison_);
    if (op) session_.selectAtWorst(session_.document()->rows.find(*op));
}

void MainWindow::openPaths(const QStringList& paths) {
    if (paths.isEmpty() || paths.contains(QString())) return;
    const Path first = pathOf(paths[0]);
    try {
        if (paths.size() == 1 && isMatrixFile(first)) return matrix_->open(first);
        if (paths.size() == 1 && isHistory(first)) {
            history_->setFolder(first);
            return showPage(history_);
        }
        if (isWorkspace(first)) return openWorkspace(loadWorkspace(first), paths[0]);
    } catch (const Error& error) {
        return showProblem(error.what());
    }
    Workspace workspace{paths.size() > 1 ? Setup{Comparison::Kind::Captures, CaptureRequest{first}, {pathOf(paths[1])}}
                                         : setupOf({first})};
    for (const QString& path : paths.size() > 2 ? paths : QStringList()) workspace.captures.push_back({{pathOf(path)}});
    open(workspace);
}

void MainWindow::openWorkspace(const Workspace& workspace, const QString& file) {
    const Path missing = missingCapture(workspace);
    const auto openIt = [this, workspace, file] {
        if (!open(workspace)) return;
        // A report's ZIP is not saved over.
        if (!isReportArchive(pathOf(file))) workspacePath_ = file;
        opening_ = {file};
    };
    if (missing.empty()) return openIt();
    showProblem(tr("%1: its capture %2 is not there. If it has moved, locate it, and the others follow.")
                    .arg(QFileInfo(file).fileName(), pathText(missing)));
    problem_->addButton(tr("Locate…"), [this, workspace, file, missing] {
        const QString found =
            OpenDialog::ask(tr("Locate %1").arg(pathText(missing.filename())), QFileInfo(file).path(), this);
        if (found.isEmpty()) return;
        Workspace moved = workspace;
        try {
            relocate(moved, missing, pathOf(found));
        } catch (const Error& error) {
            return showProblem(error.what());
        }
        openWorkspace(moved, file);
    });
    if (missingCapture({workspace.setup}).empty()) problem_->addButton(tr("Open without it"), openIt);
}

void MainWindow::openSide(Side side, const QString& path) {
    if (path.isEmpty()) return;
    if (!session_.document()) return openPaths({path});
    Setup setup = session_.setup();
    setup.options = {setup.options.tolerance};
    if (side == Reference) setup.kind = Comparison::Kind::Captures;
    CaptureRequest& request = side == Reference ? setup.reference.emplace() : setup.target;
    request = CaptureRequest{pathOf(path)};
    compareWith(setup);
}

void MainWindow::askForSide(Side side) {
    openSide(side, askForCapture(side == Reference ? tr("Open the reference") : tr("Open the target")));
}

void MainWindow::openTwo() {
    const QString reference = askForCapture(tr("First the reference: the capture that is right"));
    if (!reference.isEmpty())
        openPaths({reference,
                   OpenDialog::ask(tr("Now the target: the capture in doubt"), QFileInfo(reference).path(), this)});
}

void MainWindow::addCaptures(const QStringList& paths) {
    if (paths.contains(QString())) return;
    if (!session_.document()) return openPaths(paths);
    for (const QString& path : paths) captures_.add({pathOf(path)});
    wantsSide_ = true;
    fitSideList();
}

QString MainWindow::askForCapture(const QString& title) {
    const QList<QStringList> recent = remembers_ ? WelcomePage::recent() : QList<QStringList>();
    return OpenDialog::ask(title, recent.isEmpty() ? QString() : QFileInfo(recent[0].last()).path(), this);
}

void MainWindow::saveWorkspaceFile(bool ask) {
    QString name = workspacePath_;
    if (ask || name.isEmpty())
        name =
            QFileDialog::getSaveFileName(this, tr("Save the workspace"),
                                         name.isEmpty() ? toQt(session_.document()->target().label) + ".etscope" : name,
                                         tr("Workspace (*.etscope)"));
    if (name.isEmpty()) return;
    if (QFileInfo(name).suffix().isEmpty() && !QFileInfo::exists(name) && !QFileInfo::exists(name + ".etscope"))
        name += ".etscope";
    try {
        saveWorkspace(pathOf(name), workspace());
        workspacePath_ = name;
        workbench_->panel<NotesPanel>().document()->setModified(false);
        concluded_ = false;
        if (remembers_) WelcomePage::remember({name});
        statusBar()->showMessage(tr("Saved %1").arg(name), briefMessageMilliseconds);
    } catch (const Error& error) {
        showProblem(error.what());
    }
}

Workspace MainWindow::workspace() const {
    Workspace whole = workbench_->workspace();
    whole.captures = captures_.listed();
    whole.history = history_->folder();
    return whole;
}

bool MainWindow::mayDropNotes() {
    const auto unsaved = [this] {
        const QTextDocument& notes = *workbench_->panel<NotesPanel>().document();
        const Conclusion& conclusion = session_.conclusion();
        const bool hasOtherMarks =
            std::ranges::any_of(captures_.listed(), [](const ListedCapture& each) { return !each.suspect.empty(); });
        return (notes.isModified() && !notes.isEmpty()) ||
               (concluded_ && (hasOtherMarks || !conclusion.suspect.empty() || !conclusion.exhibits.empty()));
    };
    if (!unsaved()) return true;
    const auto answer =
        QMessageBox::question(this, "etscope", tr("Your notes and marks are not saved. Save the workspace?"),
                              QMessageBox::Save | QMessageBox::Discard | QMessageBox::Cancel);
    if (answer == QMessageBox::Save) saveWorkspaceFile(/*ask=*/false);
    return answer == QMessageBox::Discard || !unsaved();
}

}  // namespace etscope
