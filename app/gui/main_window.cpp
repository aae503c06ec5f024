#include "app/gui/main_window.h"

#include <QDragEnterEvent>
#include <QFileDialog>
#include <QLabel>
#include <QMenu>
#include <QMessageBox>
#include <QMimeData>
#include <QPlainTextEdit>
#include <QProgressBar>
#include <QScreen>
#include <QSettings>
#include <QStackedWidget>
#include <QStatusBar>

#include "app/gui/artifacts_page.h"
#include "app/gui/banner_text.h"
#include "app/gui/controls.h"
#include "app/gui/matrix_page.h"
#include "app/gui/pictures.h"
#include "app/gui/rule_dialog.h"
#include "app/gui/setup_bar.h"
#include "app/gui/timeline_panel.h"
#include "app/gui/welcome_page.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/report/wording.h"
#include "widgets/banner.h"
#include "widgets/theme.h"

namespace etscope {

MainWindow::MainWindow(bool remembers) : remembers_(remembers) {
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
    connect(&session_, &Session::notOpened, this, [this](const Setup& setup, const QString& message) {
        artifacts_->open(setup, message, session_.artifactOptions());
    });
    connect(&writing_, &Job::failed, this, &MainWindow::showProblem);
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
    pages_->addWidget(artifacts_ = new ArtifactsPage);
    setCentralWidget(new QWidget);
    QVBoxLayout* outer = makeColumn(centralWidget());
    centralWidget()->setBackgroundRole(QPalette::Window);
    outer->addWidget(problem_);
    outer->addWidget(pages_, 1);

    connect(dismiss, &QToolButton::clicked, problem_, &QWidget::hide);
    connect(matrix_, &MatrixPage::failed, this, &MainWindow::showProblem);
    connect(matrix_, &MatrixPage::opened, this, &MainWindow::showMatrix);
    connect(matrix_, &MatrixPage::chosen, this, [this](const Setup& setup, int instruction) {
        open({setup}, instruction < 0 ? std::nullopt : std::optional(instruction));
    });
    connect(artifacts_, &ArtifactsPage::failed, this, &MainWindow::showProblem);
    connect(artifacts_, &ArtifactsPage::opened, this,
            [this](const QStringList& paths) { showPage(artifacts_, paths); });
    connect(workbench_, &Workbench::ruleRequested, this, &MainWindow::askForRule);
    connect(welcome_, &WelcomePage::openPaths, this, &MainWindow::openPaths);
    connect(welcome_, &WelcomePage::openTwo, this, &MainWindow::openTwo);
    connect(welcome_, &WelcomePage::openOne, this, [this] { openPaths({askForCapture(tr("Open a capture"))}); });
    connect(setup_, &SetupBar::openRequested, this, [this](int side) {
        openSide(side, askForCapture(side == 0 ? tr("Open the reference") : tr("Open the target")));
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
        matrix_->loading().cancel();
        artifacts_->loading().cancel();
    });
    poll_.setInterval(120);  // work that is done by the first tick shows no bar
    connect(&poll_, &QTimer::timeout, this, &MainWindow::showProgress);
    for (const Job* job : jobs())
        connect(job, &Job::runningChanged, this, [this](bool running) { running ? poll_.start() : showProgress(); });
    showProgress();
}

std::array<const Job*, 4> MainWindow::jobs() const {
    return {&session_.loading(), &writing_, &matrix_->loading(), &artifacts_->loading()};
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
    const BannerText text = bannerOf(document);
    banner_->show(text.verdict, text.word, text.sentence);
    // A reload in the background must not take the user away from another page.
    if (!fresh && (pages_->currentWidget() == matrix_ || pages_->currentWidget() == artifacts_)) return;
    problem_->hide();
    setWindowTitle(
        toQt(document.target().label + (document.sides[0] ? " against " + referenceLabel(document.comparison) : "")) +
        " — etscope");
    for (QAction* action : documentActions_) action->setEnabled(true);
    pages_->setCurrentIndex(1);
    if (!std::exchange(laidOut_, true) &&
        !(remembers_ && workbench_->restoreState(QSettings().value("window/docks").toByteArray())))
        workbench_->resetLayout();
    workbench_->fitToCapture();
    if (!fresh || !remembers_) return;
    workbench_->raiseDetails();
    if (opening_.isEmpty() && document.sides[0]) opening_ << pathText(document.setup.reference->path);
    if (opening_.isEmpty() || opening_.first() != workspacePath_) opening_ << pathText(document.setup.target.path);
    WelcomePage::remember(std::exchange(opening_, {}));
    workbench_->timeline->view().setFocus();
    statusBar()->showMessage(tr("Press ? for the keys"), 8000);
}

void MainWindow::showMatrix() {
    backToMatrix_->setVisible(true);
    showPage(matrix_, {pathText(matrix_->matrix()->file.path)});
}

void MainWindow::showPage(QWidget* page, const QStringList& paths) {
    for (QAction* action : documentActions_) action->setEnabled(action == reload_);
    problem_->hide();
    pages_->setCurrentWidget(page);
    QStringList names;
    for (const QString& path : paths) names.prepend(QDir(QDir(path).absolutePath()).dirName());
    setWindowTitle(names.join(" against ") + " — etscope");
    if (remembers_) WelcomePage::remember(paths);
}

void MainWindow::reloadPage() {
    if (pages_->currentWidget() == matrix_) return matrix_->reload();
    pages_->currentWidget() == artifacts_ ? artifacts_->reload() : session_.reload();
}

void MainWindow::askForRule() {
    const DocumentHandle document = session_.document();
    if (session_.row() < 0 || !document->rows[session_.row()].ops[1].exists())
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

bool MainWindow::open(const Workspace& workspace, std::optional<int> instruction) {
    if (!mayDropNotes()) return false;
    workspacePath_.clear();
    opening_.clear();
    artifacts_->loading().cancel();
    workbench_->open(workspace, instruction);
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

void MainWindow::openSide(int side, const QString& path) {
    if (path.isEmpty()) return;
    if (!session_.document()) return openPaths({path});
    Setup setup = session_.setup();
    setup.options = {setup.options.tolerance};
    if (side == 0) setup.kind = Comparison::Kind::Captures;
    (side == 0 ? setup.reference.emplace() : setup.target) = {pathOf(path)};
    open({setup});
}

QString MainWindow::askForCapture(const QString& title) {
    const QList<QStringList> recent = remembers_ ? WelcomePage::recent() : QList<QStringList>();
    return QFileDialog::getExistingDirectory(this, title,
                                             recent.isEmpty() ? QString() : QFileInfo(recent[0].last()).path(), {});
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
    QTextDocument& notes = *workbench_->notes->document();
    if (!notes.isModified() || notes.isEmpty()) return true;
    const auto answer = QMessageBox::question(this, "etscope", tr("Your notes are not saved. Save the workspace?"),
                                              QMessageBox::Save | QMessageBox::Discard | QMessageBox::Cancel);
    if (answer == QMessageBox::Save) saveWorkspaceFile(false);
    return answer == QMessageBox::Discard || !notes.isModified();
}

void MainWindow::closeEvent(QCloseEvent* event) {
    if (!mayDropNotes()) return event->ignore();
    if (remembers_) {
        QSettings settings;
        settings.setValue("window/geometry", saveGeometry());
        if (laidOut_) settings.setValue("window/docks", workbench_->layoutToKeep());
    }
    QMainWindow::closeEvent(event);
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
    const QList<QUrl> urls = event->mimeData()->urls();
    if (!urls.isEmpty() && std::all_of(urls.begin(), urls.end(), [](const QUrl& url) { return url.isLocalFile(); }))
        event->acceptProposedAction();
}

void MainWindow::dropEvent(QDropEvent* event) {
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
        sibling == paths.end() ? paths.append(file.filePath())
                               : void(*sibling = isDump(file.filePath()) ? file.filePath() : *sibling);
    }
    event->acceptProposedAction();
    if (paths.size() != 1 || !session_.document() || paths[0].endsWith(".etscope") || isMatrixFile(pathOf(paths[0])))
        return openPaths(paths);
    auto* menu = new QMenu(this);
    menu->setAttribute(Qt::WA_DeleteOnClose);
    menu->addAction(tr("Open as the &target"), this, [=, this] { openSide(1, paths[0]); });
    menu->addAction(tr("Open as the &reference"), this, [=, this] { openSide(0, paths[0]); });
    menu->addAction(tr("Open by &itself"), this, [=, this] { openPaths(paths); });
    menu->popup(mapToGlobal(event->position().toPoint()));
}

}  // namespace etscope
