#include <QMenuBar>
#include <QMessageBox>
#include <QSettings>

#include "app/gui/dialogs/keys_dialog.h"
#include "app/gui/dialogs/manual_dialog.h"
#include "app/gui/pages/across_table.h"
#include "app/gui/pages/history_page.h"
#include "app/gui/pages/matrix_page.h"
#include "app/gui/pages/welcome_page.h"
#include "app/gui/panels/ops_panel.h"
#include "app/gui/panels/tensor_panel.h"
#include "app/gui/shell/controls.h"
#include "app/gui/shell/device_runs.h"
#include "app/gui/shell/main_window.h"
#include "app/gui/shell/setup_bar.h"
#include "app/gui/shell/side_list.h"
#include "app/gui/shell/trail.h"
#include "widgets/theme.h"

namespace etscope {

QAction* MainWindow::addWindowCommand(QMenu* menu, const QString& text, const QKeySequence& key,
                                      const std::function<void()>& run) {
    return menu->addAction(text, key, this, run);
}

QAction* MainWindow::addCommand(QMenu* menu, const QString& text, const QKeySequence& key,
                                const std::function<void()>& run) {
    QAction* action = addWindowCommand(menu, text, key, run);
    documentActions_ << action;
    return action;
}

void MainWindow::buildMenus() {
    buildFileMenu();
    buildCompareMenu();
    buildRunMenu();
    buildGoMenu();
    buildViewMenu();
    buildExportMenu();
    buildHelpMenu();
    workbench_->addToJobRow(setup_, 1);
    for (const Workbench::Panel& panel : workbench_->panels()) {
        if (panel.place != ViewEntry::Place::Part) panel.widget->installEventFilter(this);
    }
    showPage(welcome_);
}

void MainWindow::buildCompareMenu() {
    QMenu* compare = menuBar()->addMenu(tr("&Compare"));
    for (const Side side : bothSides) documentActions_ << compare->addMenu(setup_->menuOf(side));
    addCommand(compare, tr("&Swap the sides"), Qt::Key_X, [this] { session_.swapSides(); });
    addCommand(compare, tr("&Limits…"), {}, [this] { setup_->showLimits(); });
    compare->addSeparator();
    QAction* add = addWindowCommand(compare, tr("Add a &capture to the list…"), {},
                                    [this] { addCaptures({askForCapture(tr("Add a capture"))}); });
    acrossAction_ = addWindowCommand(compare, tr("&Ops across all captures"), Qt::CTRL | Qt::Key_L,
                                     [this] { togglePage(across_); });
    historyAction_ = addWindowCommand(compare, tr("&History"), Qt::CTRL | Qt::Key_H, [this] { togglePage(history_); });
    for (QAction* page : {acrossAction_, historyAction_}) page->setCheckable(true);
    side_->addCommand(add, tr("Add…"));
    side_->addCommand(acrossAction_, tr("Ops across all"));
    side_->addCommand(historyAction_, tr("History"));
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
    backToMatrix_ =
        addWindowCommand(compare, tr("Back to the matri&x"), Qt::CTRL | Qt::Key_M, [this] { matrix_->reload(); });
    backToMatrix_->setVisible(false);
    backToMatrix_->setIconText(tr("Matrix"));
    QToolButton* back = buttonFor(backToMatrix_);
    back->hide();
    connect(backToMatrix_, &QAction::visibleChanged, back, &QWidget::show);
    workbench_->addToJobRow(back);
}

void MainWindow::buildHelpMenu() {
    QMenu* help = menuBar()->addMenu(tr("&Help"));
    addWindowCommand(help, tr("&Manual"), Qt::Key_F1, [this] { (new ManualDialog(this))->show(); });
    addWindowCommand(help, tr("&Keys"), Qt::Key_Question, [this] { (new KeysDialog(this))->show(); });
    addWindowCommand(help, tr("&About"), {}, [this] {
        QMessageBox::about(this, "etscope",
                           tr("etscope %1\nAn inspector for ExecuTorch captures.\n\nFree software under the GNU "
                              "GPL, version 3 or later, with no warranty.")
                               .arg(ETSCOPE_VERSION));
    });
}

void MainWindow::buildFileMenu() {
    QMenu* menu = menuBar()->addMenu(tr("&File"));
    addWindowCommand(menu, tr("&Open…"), QKeySequence::Open,
                     [this] { openPaths({askForCapture(tr("Open a capture, a program, a workspace or a matrix"))}); });
    addWindowCommand(menu, tr("&Compare two captures…"), Qt::CTRL | Qt::SHIFT | Qt::Key_O, [this] { openTwo(); });

    QMenu* recent = menu->addMenu(tr("&Recent"));
    connect(recent, &QMenu::aboutToShow, this, [this, recent] {
        recent->clear();
        for (const QStringList& paths : WelcomePage::recent())
            recent->addAction(literally(WelcomePage::titleOf(paths)), this, [this, paths] { openPaths(paths); });
    });
    addWindowCommand(menu, tr("Open the sa&mple"), {}, [this] {
        openPaths(WelcomePage::sample());
    })->setEnabled(!WelcomePage::sample().isEmpty());
    menu->addSeparator();
    addWindowCommand(menu, tr("Locate the &ExecuTorch checkout…"), {}, [this] { askForCheckout(); });
    reload_ = addCommand(menu, tr("Re&load"), Qt::Key_F5, [this] { reloadPage(); });
    QAction* watch = menu->addAction(tr("Reload &when the files change"));
    watch->setCheckable(true);
    connect(watch, &QAction::toggled, &session_, &Session::setReloading);
    connect(watch, &QAction::triggered, this, [](bool on) { QSettings().setValue("watch", on); });
    session_.setReloading(false);
    watch->setChecked(remembers_ && QSettings().value("watch", true).toBool());
    menu->addSeparator();
    addCommand(menu, tr("&Save the workspace"), QKeySequence::Save, [this] { saveWorkspaceFile(/*ask=*/false); });
    addCommand(menu, tr("Save the workspace &as…"), Qt::CTRL | Qt::SHIFT | Qt::Key_S,
               [this] { saveWorkspaceFile(/*ask=*/true); });
    menu->addSeparator();
    addWindowCommand(menu, tr("&Quit"), Qt::CTRL | Qt::Key_Q, [this] { close(); });
}

void MainWindow::buildRunMenu() {
    QMenu* menu = menuBar()->addMenu(tr("&Run"));
    menu->addActions({runs_->runOn(), runs_->runAgain(), runs_->findOp()});
    side_->addCommand(runs_->runOn(), tr("Run…"));
}

void MainWindow::buildGoMenu() {
    QMenu* menu = menuBar()->addMenu(tr("&Go"));
    addWindowCommand(menu, tr("A &command, op or capture…"), {}, [this] {
        showPalette();
    })->setShortcuts({Qt::CTRL | Qt::Key_P, Qt::CTRL | Qt::SHIFT | Qt::Key_P, Qt::CTRL | Qt::Key_K});
    trail_ = new Trail(*workbench_, this);
    for (const auto& [action, arrow] : {std::pair(trail_->back(), "←"), std::pair(trail_->forward(), "→")}) {
        menu->addAction(action);
        action->setToolTip(QString("%1 (%2)").arg(action->iconText(), action->shortcut().toString()));
        action->setIconText(arrow);
        QToolButton* button = buttonFor(action);
        button->setAutoRaise(true);
        workbench_->addToJobRow(button);
    }
    menu->addSeparator();
    addCommand(menu, tr("&Next op"), Qt::Key_Period, [this] { workbench_->panel<OpsPanel>().step(1); });
    addCommand(menu, tr("&Previous op"), Qt::Key_Comma, [this] { workbench_->panel<OpsPanel>().step(-1); });
    addCommand(menu, tr("The &answer"), Qt::Key_H, [this] { goToAnswer(); });
    addCommand(menu, tr("&Search the ops"), {}, [this] {
        workbench_->reveal("ops");
        workbench_->panel<OpsPanel>().focusFilter();
    })->setShortcuts({Qt::Key_Slash, QKeySequence::Find});
    menu->addSeparator();
    addCommand(menu, tr("The &worst element"), Qt::Key_J, [this] {
        workbench_->bringForward("heatmap");
        workbench_->panel<TensorPanel>().goToWorst();
    });
    addCommand(menu, tr("An &index"), Qt::Key_G, [this] {
        workbench_->bringForward("heatmap");
        workbench_->panel<TensorPanel>().focusIndex();
    });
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
    for (std::size_t index = 0; index < jobTitles.size(); ++index) {
        jobActions_ << menu->addAction(tr(jobTitles[index]), Qt::CTRL | static_cast<Qt::Key>(Qt::Key_1 + index), this,
                                       [this, index] {
                                           showPage(comparison_);
                                           workbench_->showJob(static_cast<JobTab>(index));
                                           workbench_->reveal(workbench_->front().name);
                                       });
    }
    QMenu* panels = menu->addMenu(tr("&Panel"));
    for (const ViewEntry& entry : viewTable()) {
        if (entry.place == ViewEntry::Place::Part) continue;
        const QKeySequence key = entry.name == std::string_view("artifacts") ? Qt::CTRL | Qt::Key_I : QKeySequence();
        addCommand(panels, tr(entry.title), key, [this, name = entry.name] { workbench_->reveal(name); });
    }
    menu->addSeparator();
    sideAction_ = menu->addAction(tr("The list of &captures"), Qt::CTRL | Qt::Key_B, this, [this](bool wanted) {
        wantsSide_ = wanted;
        fitSideList();
    });
    sideAction_->setCheckable(true);
    addCommand(menu, tr("&Enlarge the panel"), Qt::Key_Z, [this] { workbench_->toggleEnlarged(); });
    addCommand(menu, tr("&Float the view"), {}, [this] {
        const Workbench::Panel& view = workbench_->focused();
        workbench_->setFloating(view.isOfAJob() ? view.name : "heatmap", !view.frame);
    });
    addCommand(menu, tr("&Reset the layout"), {}, [this] { workbench_->resetLayout(); });
    dark_ = menu->addAction(tr("&Dark theme"), Qt::CTRL | Qt::Key_T, this, [this](bool dark) {
        setDark(dark);
        if (remembers_) QSettings().setValue(darkSetting, dark);
    });
    dark_->setCheckable(true);
    dark_->setChecked(theme().dark);
}

}  // namespace etscope
