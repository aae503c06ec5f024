#include <QApplication>
#include <QClipboard>
#include <QDialogButtonBox>

#include <QFileDialog>
#include <QLabel>
#include <QMenuBar>
#include <QMessageBox>

#include <QPushButton>
#include <QSettings>
#include <QStatusBar>

#include <QStackedWidget>
#include "app/gui/export/export_dialogs.h"
#include "app/gui/pages/matrix_page.h"
#include "app/gui/pages/welcome_page.h"
#include "app/gui/panels/details_panel.h"
#include "app/gui/panels/ops_panel.h"
#include "app/gui/panels/tensor_panel.h"
#include "app/gui/panels/tokens_panel.h"
#include "app/gui/shell/controls.h"
#include "app/gui/shell/main_window.h"
#include "app/gui/shell/setup_bar.h"
#include "core/base/error.h"
#include "core/report/csv_report.h"
#include "core/report/ops_report.h"
#include "core/report/save_tensors.h"
#include "core/report/trace.h"

#include "app/gui/dialogs/open_dialog.h"
#include "app/gui/shell/device_runs.h"
#include "widgets/theme.h"

namespace etscope {

QAction* MainWindow::addCommand(QMenu* menu, const QString& text, const QKeySequence& key,
                                const std::function<void()>& run, bool needsDocument) {
    QAction* action = menu->addAction(text, key, this, run);
    if (needsDocument) documentActions_ << action;
    return action;
}

void MainWindow::buildMenus() {
    buildFileMenu();
    QMenu* compare = menuBar()->addMenu(tr("&Compare"));
    for (const Side side : bothSides) documentActions_ << compare->addMenu(setup_->menuOf(side));
    addCommand(compare, tr("&Swap the sides"), Qt::Key_X, [this] { session_.swapSides(); });
    compare->addSeparator();
    addCommand(compare, tr("&Match the selected op by hand…"), {}, [this] { doRequest("match"); });
    addCommand(compare, tr("&Unmatch the selected op"), {}, [this] { doRequest("unmatch"); });
    addCommand(compare, tr("&Forget matches made by hand"), {}, [this] {
        Setup setup = session_.setup();
        setup.options.manualMatches.clear();
        session_.change(setup);
    });
    compare->addSeparator();
    addCommand(compare, tr("Mar&k the selected op as the suspect…"), Qt::Key_K, [this] { markSuspect(); });
    addCommand(compare, tr("&Add a rule for the selected op…"), {}, [this] { askForRule(); });
    // The rules may have changed since, so the matrix is run again.
    backToMatrix_ = addCommand(
        compare, tr("Back to the matri&x"), Qt::CTRL | Qt::Key_M, [this] { matrix_->reload(); }, false);
    backToMatrix_->setVisible(false);
    auto* back = new QPushButton(tr("Matrix"));
    back->hide();
    connect(back, &QPushButton::clicked, backToMatrix_, &QAction::trigger);
    connect(backToMatrix_, &QAction::visibleChanged, back, &QWidget::show);
    setup_->addTrailing(back);
    buildRunMenu();
    buildGoMenu();
    buildViewMenu();
    buildExportMenu();
    QMenu* help = menuBar()->addMenu(tr("&Help"));
    addCommand(
        help, tr("&Keys"), {}, [this] { showKeys(); }, false)
        ->setShortcuts({Qt::Key_Question, Qt::Key_F1});
    addCommand(
        help, tr("&About"), {},
        [this] {
            QMessageBox::about(this, "etscope",
                               tr("etscope %1\nAn inspector for ExecuTorch captures.\n\nFree software under the GNU "
                                  "GPL, version 3 or later, with no warranty.")
                                   .arg(ETSCOPE_VERSION));
        },
        false);
    for (QAction* action : documentActions_) action->setEnabled(false);
}

void MainWindow::buildFileMenu() {
    QMenu* menu = menuBar()->addMenu(tr("&File"));
    addCommand(
        menu, tr("&Open…"), QKeySequence::Open,
        [this] { openPaths({askForCapture(tr("Open a capture, a program, a workspace or a matrix"))}); }, false);
    addCommand(
        menu, tr("&Compare two captures…"), Qt::CTRL | Qt::SHIFT | Qt::Key_O, [this] { openTwo(); }, false);

    QMenu* recent = menu->addMenu(tr("&Recent"));
    connect(recent, &QMenu::aboutToShow, this, [this, recent] {
        recent->clear();
        for (const QStringList& paths : WelcomePage::recent())
            recent->addAction(literally(WelcomePage::titleOf(paths)), this, [this, paths] { openPaths(paths); });
    });
    addCommand(
        menu, tr("Open the sa&mple"), {}, [this] { openPaths(WelcomePage::sample()); }, false)
        ->setEnabled(!WelcomePage::sample().isEmpty());
    menu->addSeparator();
    addCommand(
        menu, tr("Locate the &ExecuTorch checkout…"), {},
        [this] {
            const QString folder =
                QFileDialog::getExistingDirectory(this, tr("The ExecuTorch checkout, for the sources of shaders"));
            if (folder.isEmpty()) return;
            QSettings().setValue(checkoutSetting, folder);
            session_.setCheckout(pathOf(folder));
            session_.reload();
        },
        false);
    reload_ = addCommand(menu, tr("Re&load"), Qt::Key_F5, [this] { reloadPage(); });
    QAction* watch = menu->addAction(tr("Reload &when the files change"));
    watch->setCheckable(true);
    connect(watch, &QAction::toggled, &session_, &Session::setReloading);
    connect(watch, &QAction::triggered, this, [](bool on) { QSettings().setValue("watch", on); });
    session_.setReloading(false);
    watch->setChecked(remembers_ && QSettings().value("watch", true).toBool());
    menu->addSeparator();
    addCommand(menu, tr("&Save the workspace"), QKeySequence::Save, [this] { saveWorkspaceFile(false); });
    addCommand(menu, tr("Save the workspace &as…"), Qt::CTRL | Qt::SHIFT | Qt::Key_S,
               [this] { saveWorkspaceFile(true); });
    menu->addSeparator();
    addCommand(
        menu, tr("&Quit"), Qt::CTRL | Qt::Key_Q, [this] { close(); }, false);
}

void MainWindow::buildRunMenu() {
    QMenu* menu = menuBar()->addMenu(tr("&Run"));
    menu->addActions({runs_->runOn(), runs_->runAgain(), runs_->findOp()});
    auto* button = new QPushButton(tr("Run"));
    button->setMenu(menu);
    setup_->addTrailing(button);
}

void MainWindow::buildGoMenu() {
    QMenu* menu = menuBar()->addMenu(tr("&Go"));
    addCommand(menu, tr("&Next op"), Qt::Key_Period, [this] { workbench_->panel<OpsPanel>().step(1); });
    addCommand(menu, tr("&Previous op"), Qt::Key_Comma, [this] { workbench_->panel<OpsPanel>().step(-1); });
    addCommand(menu, tr("The &answer"), Qt::Key_H, [this] {
        workbench_->panel<TokensPanel>().goToAnswer();
        session_.select(session_.document()->answer());
    });
    addCommand(menu, tr("&Search the ops"), {}, [this] {
        workbench_->reveal("ops");
        workbench_->panel<OpsPanel>().focusFilter();
    })->setShortcuts({Qt::Key_Slash, QKeySequence::Find});
    menu->addSeparator();
    addCommand(menu, tr("The &worst element"), Qt::Key_J, [this] { workbench_->panel<TensorPanel>().goToWorst(); });
    addCommand(menu, tr("An &index"), Qt::Key_G, [this] { workbench_->panel<TensorPanel>().focusIndex(); });
    menu->addSeparator();

    for (const auto& [text, key] : {std::pair(tr("Zoom in"), Qt::Key_W),
                                    {tr("Zoom out"), Qt::Key_S},
                                    {tr("Pan left"), Qt::Key_A},
                                    {tr("Pan right"), Qt::Key_D},
                                    {tr("Fit"), Qt::Key_F}}) {
        addCommand(menu, text, key, [this, pressed = key] { workbench_->navigate(pressed); });
    }
}

void MainWindow::buildViewMenu() {
    QMenu* menu = menuBar()->addMenu(tr("&View"));
    int digit = Qt::Key_0;
    for (const ViewEntry& entry : viewTable()) {
        if (entry.place == ViewEntry::Place::Part) continue;
        const QKeySequence key = entry.name == std::string_view("artifacts") ? Qt::CTRL | Qt::Key_I
                                 : digit <= Qt::Key_9                        ? Qt::CTRL | static_cast<Qt::Key>(digit++)
                                                                             : QKeySequence();
        addCommand(menu, tr(entry.title), key, [this, name = entry.name] { workbench_->reveal(name); });
    }
    menu->addSeparator();
    addCommand(menu, tr("&Enlarge the top view"), Qt::Key_Z,
               [this] { workbench_->setEnlarged(!workbench_->isEnlarged()); });
    menu->addSeparator();
    QAction* arrange = menu->addAction(tr("&Arrange the panels"));
    arrange->setCheckable(true);
    connect(arrange, &QAction::toggled, workbench_, &Workbench::setArranging);
    addCommand(menu, tr("&Reset the layout"), {}, [this] { workbench_->resetLayout(); });
    dark_ = menu->addAction(tr("&Dark theme"), Qt::CTRL | Qt::Key_T, this, [this](bool dark) {
        setDark(dark);
        if (remembers_) QSettings().setValue(darkSetting, dark);
    });
    dark_->setCheckable(true);
    dark_->setChecked(theme().dark);
}

void MainWindow::openTwo() {
    const QString reference = askForCapture(tr("First the reference: the capture that is right"));
    if (!reference.isEmpty())
        openPaths({reference,
                   OpenDialog::ask(tr("Now the target: the capture in doubt"), QFileInfo(reference).path(), this)});
}

void MainWindow::saveWorkspaceFile(bool ask) {
    QString name = workspacePath_;
    if (ask || name.isEmpty())
        name =
            QFileDialog::getSaveFileName(this, tr("Save the workspace"),
                                         name.isEmpty() ? toQt(session_.document()->target().label) + ".etscope" : name,
                                         tr("Workspace (*.etscope)"));
    if (name.isEmpty()) return;
    try {
        saveWorkspace(pathOf(name), workbench_->workspace());
        workspacePath_ = name;
        workbench_->panel<NotesPanel>().document()->setModified(false);
        concluded_ = false;
        if (remembers_) WelcomePage::remember({name});
        statusBar()->showMessage(tr("Saved %1").arg(name), 5000);
    } catch (const Error& error) {
        showProblem(error.what());
    }
}

void MainWindow::showKeys() {
    const std::vector<std::pair<QString, QStringList>> sections = {
        {tr("Anywhere"),
         {",  .",
          tr("Previous and next op"),
          "H",
          tr("Back to the answer"),
          "/",
          tr("Search the ops"),
          "X",
          tr("Swap the sides"),
          "Ctrl+0 … Ctrl+9",
          tr("Go to a panel"),
          "F6  F7  F8",
          tr("Run on a device; run again; find the op"),
          "Ctrl+I",
          tr("The op's artifacts"),
          "Ctrl+M",
          tr("Back to the matrix"),
          "K",
          tr("Mark the selected op as the suspect"),
          "Z",
          tr("Enlarge the top view"),
          "Ctrl+D",
          tr("Add the view to the report"),
          "Ctrl+E",
          tr("Export a picture"),
          "Ctrl+Shift+C",
          tr("Copy the view"),
          "Ctrl+R",
          tr("Write a bug report"),
          "Ctrl+S",
          tr("Save the workspace"),
          "F5",
          tr("Reload"),
          "Ctrl+T",
          tr("Light or dark theme")}},
        {tr("Timeline"),
         {"W  S,  Ctrl+wheel", tr("Zoom"), "A  D,  wheel,  Shift+drag", tr("Pan"), "F",
          tr("Fit the selection, then everything"), tr("Drag,  M"), tr("Measure; Esc clears it")}},
        {tr("Graph"),
         {tr("Arrows"), tr("Follow the edges"), tr("Enter,  double-click"), tr("Fold or unfold"), tr("Backspace"),
          tr("Fold the group around"), tr("W  S,  Ctrl+wheel"), tr("Zoom"), "F",
          tr("Fit everything, then the selection")}},
        {tr("Tokens"),
         {tr("Arrows,  click"), tr("Choose a step and a layer"), "W  S  A  D  F", tr("Zoom, pan and fit the steps")}},
        {tr("Heatmap"),
         {tr("W  S,  wheel"), tr("Zoom"), tr("A  D,  drag"), tr("Pan"), "F", tr("Fit"), tr("Arrows,  click"),
          tr("Pick an element"), "J", tr("Jump to the worst element"), "G", tr("Go to an index")}},
        {tr("Histogram"),
         {tr("Drag,  arrows"), tr("Move a handle; Space takes the other"), tr("Double-click,  Esc"),
          tr("Reset the range")}}};
    auto* dialog = new QDialog(this);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setWindowTitle(tr("Keys"));
    auto* grid = new QGridLayout(dialog);
    grid->setContentsMargins(20, 8, 20, 14);
    grid->setHorizontalSpacing(28);
    int row = 0;
    int column = 0;
    for (const auto& [title, entries] : sections) {
        QLabel* heading = plainLabel(title);
        heading->setStyleSheet("font-weight:600;margin-top:8px");
        grid->addWidget(heading, row++, column);
        for (int i = 0; i < entries.size(); i += 2, ++row) {
            grid->addWidget(plainLabel(entries[i]), row, column);
            grid->addWidget(makeCaption(entries[i + 1]), row, column + 1);
        }
        if (column == 0) column = 2, row = 0;
    }
    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Close);
    connect(buttons, &QDialogButtonBox::rejected, dialog, &QDialog::reject);
    grid->addWidget(buttons, grid->rowCount(), 3);
    dialog->show();
}

}  // namespace etscope
