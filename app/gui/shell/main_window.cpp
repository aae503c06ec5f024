#include "app/gui/shell/main_window.h"

#include <QFileInfo>
#include <QInputDialog>
#include <QLabel>
#include <QMenu>
#include <QMessageBox>
#include <QProgressBar>
#include <QScreen>
#include <QSettings>
#include <QStackedWidget>
#include <QStatusBar>

#include "app/gui/dialogs/rule_dialog.h"
#include "app/gui/export/pictures.h"

#include "app/gui/dialogs/open_dialog.h"
#include "app/gui/pages/matrix_page.h"
#include "app/gui/pages/welcome_page.h"
#include "app/gui/panels/details_panel.h"
#include "app/gui/panels/ops_panel.h"
#include "app/gui/shell/controls.h"
#include "app/gui/shell/device_runs.h"
#include "app/gui/shell/setup_bar.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/report/wording.h"
#include "widgets/banner.h"
#include "widgets/theme.h"

namespace etscope {

MainWindow::MainWindow(bool remembers) : remembers_(remembers), runs_(std::make_unique<DeviceRuns>(session_, this)) {
    setWindowTitle("etscope");
    setAcceptDrops(true);
    resize(remembers ? QSize(1440, 900).boundedTo(screen()->availableSize() - QSize(16, 48)) : QSize(1440, 900));
    buildPages();
    buildStatusBar();
    buildMenus();
    if (remembers_) session_.setCheckout(pathOf(QSettings().value(checkoutSetting).toString()));
    if (remembers_) restoreGeometry(QSettings().value("window/geometry").toByteArray());
    connect(&session_, &Session::documentChanged, this, &MainWindow::showDocument);
    connect(&session_, &Session::failed, this, &MainWindow::showProblem);

    connect(&session_, &Session::conclusionChanged, this, [this] { concluded_ = true; });
    for (const Job* job : {&writing_, &runs_->job()}) connect(job, &Job::failed, this, &MainWindow::showProblem);
    connect(runs_.get(), &DeviceRuns::finished, this, [this](const Setup& setup, const QString& news) {
        statusBar()->showMessage(news);
        hasNews_ = open({setup});
    });
}

MainWindow::~MainWindow() {
    delete centralWidget();  // the panels must go before the session that they refer to
}

void MainWindow::buildPages() {
    welcome_ = new WelcomePage;
    setup_ = new SetupBar(session_);
    banner_ = new Banner;
    problem_ = new Banner;
    problem_->setAccessibleName(tr("Problem"));
    QToolButton* dismiss = makeButton(tr("Dismiss"), tr("Dismiss this message"));
    problem_->layout()->addWidget(dismiss);
    problem_->hide();
    workbench_ = new Workbench(session_);
    auto* page = new QWidget;
    QVBoxLayout* column = makeColumn(page);
    page->setBackgroundRole(QPalette::Window);
    column->addWidget(setup_);
    column->addWidget(banner_);
    column->addSpacing(4);
    column->addWidget(workbench_, 1);
    pages_ = new QStackedWidget;
    pages_->addWidget(welcome_);
    pages_->addWidget(page);
    pages_->addWidget(matrix_ = new MatrixPage);

    setCentralWidget(new QWidget);
    QVBoxLayout* outer = makeColumn(centralWidget());
    centralWidget()->setBackgroundRole(QPalette::Window);
    outer->addWidget(problem_);
    outer->addWidget(pages_, 1);

    connect(dismiss, &QToolButton::clicked, problem_, &QWidget::hide);
    connect(matrix_, &MatrixPage::failed, this, &MainWindow::showProblem);
    connect(matrix_, &MatrixPage::opened, this, &MainWindow::showMatrix);
    connect(matrix_, &MatrixPage::chosen, this,
            [this](const Setup& setup, const std::optional<OpAddress>& op) { open({setup}, op); });

    connect(workbench_, &Workbench::requested, this, &MainWindow::doRequest);
    connect(welcome_, &WelcomePage::openPaths, this, &MainWindow::openPaths);
    connect(welcome_, &WelcomePage::runProgram, runs_->runOn(), &QAction::trigger);
    connect(welcome_, &WelcomePage::openTwo, this, &MainWindow::openTwo);
    connect(welcome_, &WelcomePage::openOne, this, [this] { openPaths({askForCapture(tr("Open a capture"))}); });
    connect(setup_, &SetupBar::openRequested, this, [this](Side side) {
        openSide(side, askForCapture(side == Reference ? tr("Open the reference") : tr("Open the target")));
    });
}

void MainWindow::buildStatusBar() {
    stage_ = plainLabel();
    progress_ = new QProgressBar;
    progress_->setFixedSize(160, 10);
    progress_->setTextVisible(false);
    progress_->setAccessibleName(tr("Progress"));
    cancel_ = makeButton(tr("Cancel"), tr("Cancel (Esc)"));
    cancel_->setShortcut(Qt::Key_Escape);
    for (QWidget* widget : std::initializer_list<QWidget*>{stage_, progress_, cancel_})
        statusBar()->addPermanentWidget(widget);
    statusBar()->setSizeGripEnabled(false);
    statusBar()->setFixedHeight(cancel_->sizeHint().height());
    connect(cancel_, &QToolButton::clicked, this, [this] {
        session_.cancel();
        writing_.cancel();
        runs_->job().cancel();
        matrix_->loading().cancel();
    });
    poll_.setInterval(120);  // work that is done by the first tick shows no bar
    connect(&poll_, &QTimer::timeout, this, &MainWindow::showProgress);
    for (const Job* job : jobs())
        connect(job, &Job::runningChanged, this, [this](bool running) { running ? poll_.start() : showProgress(); });
    showProgress();
}

std::array<const Job*, 4> MainWindow::jobs() const {
    return {&runs_->job(), &session_.loading(), &writing_, &matrix_->loading()};
}

void MainWindow::showProgress() {
    const Progress* running = nullptr;
    for (const Job* job : jobs()) running = running ? running : job->progress();
    for (QWidget* widget : std::initializer_list<QWidget*>{stage_, progress_, cancel_})
        widget->setVisible(running != nullptr);
    if (!running) return poll_.stop();
    stage_->setText(running->label());
    progress_->setRange(0, running->fraction() < 0 ? 0 : 1000);
    progress_->setValue(qRound(1000 * running->fraction()));
}

void MainWindow::showDocument(bool fresh) {
    const Document& document = *session_.document();
    const DocumentSummary summary = summaryOf(document);
    banner_->show(summary.verdict, toQt(summary.word), toQt(summary.sentence), summary.stages);
    // A reload in the background must not take the user away from another page.
    if (!fresh && pages_->currentWidget() == matrix_) return;
    problem_->hide();
    setWindowTitle(toQt(document.target().label +
                        (document.sides[Reference] ? " against " + referenceLabel(document.diagnosis) : "")) +
                   " — etscope");
    for (QAction* action : documentActions_) action->setEnabled(true);
    pages_->setCurrentIndex(1);
    if (!std::exchange(laidOut_, true))
        workbench_->startLayout(remembers_ ? QSettings().value("window/docks").toByteArray() : QByteArray());
    if (fresh) concluded_ = false;
    const bool hasNews = std::exchange(hasNews_, false);
    if (!fresh || !remembers_) return;
    if (opening_.isEmpty() && document.sides[Reference]) opening_ << pathText(document.setup.reference->path);
    if (opening_.isEmpty() || opening_.first() != workspacePath_) opening_ << pathText(document.setup.target.path);
    WelcomePage::remember(std::exchange(opening_, {}));
    workbench_->find(workbench_->viewpoint().view)->widget->setFocus();
    if (!hasNews) statusBar()->showMessage(tr("Press ? for the keys"), 8000);
}

void MainWindow::showMatrix() {
    backToMatrix_->setVisible(true);
    for (QAction* action : documentActions_) action->setEnabled(action == reload_);
    problem_->hide();
    pages_->setCurrentWidget(matrix_);
    const QString path = pathText(matrix_->matrix()->file.path);
    setWindowTitle(QFileInfo(path).fileName() + " — etscope");
    if (remembers_) WelcomePage::remember({path});
}

void MainWindow::reloadPage() {
    pages_->currentWidget() == matrix_ ? matrix_->reload() : session_.reload();
}

void MainWindow::doRequest(const QString& action) {
    if (action == "match") workbench_->panel<OpsPanel>().askForMatch();
    if (action == "unmatch") workbench_->panel<OpsPanel>().unmatch();
    if (action == "rule") askForRule();
    if (action == "mark") markSuspect();
    if (action == "unmark") session_.conclude({.exhibits = session_.conclusion().exhibits});
}

void MainWindow::markSuspect() {
    const DocumentHandle document = session_.document();
    const OpRow* row = session_.row() < 0 ? nullptr : &document->rows[session_.row()];
    if (!row || !row->ops[row->side()].exists()) return statusBar()->showMessage(tr("Select an op first"), 5000);
    QInputDialog dialog(this);
    dialog.setWindowTitle(tr("Mark %1 as the suspect").arg(toQt(row->label())));
    dialog.setOption(QInputDialog::UsePlainTextEditForTextInput);
    dialog.setLabelText(tr("Say why you suspect it. The bug report will open with your words."));
    dialog.setTextValue(row->key == session_.conclusion().suspect ? toQt(session_.conclusion().reason) : QString());
    dialog.setOkButtonText(tr("&Mark"));
    dialog.findChild<QPlainTextEdit*>()->setTabChangesFocus(true);
    if (dialog.exec() == QDialog::Accepted)
        session_.conclude({row->key, dialog.textValue().toStdString(), session_.conclusion().exhibits});
}

void MainWindow::askForRule() {
    const DocumentHandle document = session_.document();
    if (session_.row() < 0 || !document->rows[session_.row()].ops[Target].exists())
        return statusBar()->showMessage(tr("Select an op of the target first"), 5000);
    RuleDialog dialog(*document, document->rows[session_.row()], this);
    if (dialog.exec() != QDialog::Accepted) return;
    // The names in the rule are those that this comparison goes by from now on.
    Setup setup = session_.setup();
    setup.rules = dialog.file();
    if (setup.model.empty()) setup.model = dialog.rule().model;
    if (setup.device.empty()) setup.device = dialog.rule().device;
    session_.change(setup);
    statusBar()->showMessage(tr("Added the rule to %1").arg(pathText(setup.rules)), 15000);
}

void MainWindow::showProblem(const QString& message) {
    opening_.clear();
    problem_->show(Verdict::Fail, tr("ERROR"), message);
}

QString MainWindow::problem() const {
    return problem_->isHidden() ? QString() : problem_->text().section(' ', 1);
}

bool MainWindow::open(const Workspace& workspace, const std::optional<OpAddress>& op) {
    if (!mayDropNotes()) return false;
    workspacePath_.clear();
    opening_.clear();

    workbench_->open(workspace, op);
    return true;
}

void MainWindow::openPaths(const QStringList& paths) {
    if (paths.isEmpty() || paths.contains(QString())) return;
    if (paths.size() > 2)
        return showProblem(
            tr("Open one capture, or a reference and a target. The other files of a capture are found by themselves."));
    try {
        if (paths.size() == 1 && isMatrixFile(pathOf(paths[0]))) return matrix_->open(pathOf(paths[0]));
        if (isWorkspace(pathOf(paths[0]))) {
            if (open(loadWorkspace(pathOf(paths[0])))) opening_ = {workspacePath_ = paths[0]};
            return;
        }
    } catch (const Error& error) {
        return showProblem(error.what());
    }
    open({paths.size() == 2 ? Setup{Comparison::Kind::Captures, CaptureRequest{pathOf(paths[0])}, {pathOf(paths[1])}}
                            : setupOf({pathOf(paths[0])})});
}

void MainWindow::openSide(Side side, const QString& path) {
    if (path.isEmpty()) return;
    if (!session_.document()) return openPaths({path});
    Setup setup = session_.setup();
    setup.options = {setup.options.tolerance};
    if (side == Reference) setup.kind = Comparison::Kind::Captures;
    (side == Reference ? setup.reference.emplace() : setup.target) = CaptureRequest{pathOf(path)};
    open({setup});
}

QString MainWindow::askForCapture(const QString& title) {
    const QList<QStringList> recent = remembers_ ? WelcomePage::recent() : QList<QStringList>();
    return OpenDialog::ask(title, recent.isEmpty() ? QString() : QFileInfo(recent[0].last()).path(), this);
}

void MainWindow::writeInBackground(const std::function<void(Progress&)>& write, const QString& success) {
    writing_.start([write](Progress& progress) { return write(progress), true; },
                   [this, success](bool) { statusBar()->showMessage(success, 15000); });
}

void MainWindow::setDark(bool dark) {
    applyTheme(dark);
    dark_->setChecked(dark);
}

bool MainWindow::mayDropNotes() {
    const auto unsaved = [this] {
        const QTextDocument& notes = *workbench_->panel<NotesPanel>().document();
        const Conclusion& conclusion = session_.conclusion();
        return (notes.isModified() && !notes.isEmpty()) ||
               (concluded_ && (!conclusion.suspect.empty() || !conclusion.exhibits.empty()));
    };
    if (!unsaved()) return true;
    const auto answer =
        QMessageBox::question(this, "etscope", tr("Your notes and marks are not saved. Save the workspace?"),
                              QMessageBox::Save | QMessageBox::Discard | QMessageBox::Cancel);
    if (answer == QMessageBox::Save) saveWorkspaceFile(false);
    return answer == QMessageBox::Discard || !unsaved();
}

void MainWindow::closeEvent(QCloseEvent* event) {
    if (writing_.progress() || reportsBeingDrawn_ > 0) {
        Job::whenAllDone(this, [this] { close(); });
        return event->ignore();
    }
    if (!mayDropNotes()) return event->ignore();
    if (remembers_) {
        QSettings settings;
        settings.setValue("window/geometry", saveGeometry());
        if (laidOut_) settings.setValue("window/docks", workbench_->layoutToKeep());
    }
    QMainWindow::closeEvent(event);
}

}  // namespace etscope
