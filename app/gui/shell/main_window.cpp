#include "app/gui/shell/main_window.h"

#include <QCloseEvent>
#include <QLabel>
#include <QProgressBar>
#include <QScreen>
#include <QSettings>
#include <QStackedWidget>
#include <QStatusBar>

#include "app/gui/dialogs/capture_dialog.h"
#include "app/gui/pages/history_page.h"
#include "app/gui/pages/matrix_page.h"
#include "app/gui/pages/welcome_page.h"
#include "app/gui/shell/controls.h"
#include "app/gui/shell/device_runs.h"
#include "app/gui/shell/workbench.h"
#include "widgets/banner.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr const char* geometrySetting = "window/geometry";
constexpr const char* columnsSetting = "window/columns";

QList<int> widthsOf(const QVariant& stored) {
    QList<int> widths;
    for (const QVariant& width : stored.toList()) widths << width.toInt();
    return widths;
}

}  // namespace

MainWindow::MainWindow(bool remembers) : remembers_(remembers), runs_(std::make_unique<DeviceRuns>(session_, this)) {
    constexpr QSize usualSize(1440, 900);
    constexpr QSize roomForFrame(16, 48);
    setWindowTitle("etscope");
    setAcceptDrops(true);
    resize(remembers ? usualSize.boundedTo(screen()->availableSize() - roomForFrame) : usualSize);
    buildPages();
    buildStatusBar();
    buildMenus();
    if (remembers_) {
        session_.setCheckout(pathOf(QSettings().value(checkoutSetting).toString()));
        restoreGeometry(QSettings().value(geometrySetting).toByteArray());
        workbench_->setColumnWidths(widthsOf(QSettings().value(columnsSetting)));
    }
    connect(&session_, &Session::documentChanged, this, &MainWindow::showDocument);
    connect(&session_, &Session::failed, this, &MainWindow::showProblem);

    connect(&session_, &Session::conclusionChanged, this, [this] { concluded_ = true; });
    for (const Job* job : {&writing_, &runs_->job(), &captures_.job()})
        connect(job, &Job::failed, this, &MainWindow::showProblem);
    connect(runs_.get(), &DeviceRuns::finished, this, [this](const Setup& setup, const QString& news) {
        statusBar()->showMessage(news);
        hasNews_ = true;
        compareWith(setup);
    });
}

MainWindow::~MainWindow() {
    delete centralWidget();  // the panels must go before the session that they refer to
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
        history_->job().cancel();
        captures_.job().cancel();
    });
    // Work that is done by the first tick shows no bar.
    constexpr int tickMilliseconds = 120;
    poll_.setInterval(tickMilliseconds);
    connect(&poll_, &QTimer::timeout, this, &MainWindow::showProgress);
    for (const Job* job : jobs())
        connect(job, &Job::runningChanged, this, [this](bool running) {
            if (running) return poll_.start();
            showProgress();
        });
    showProgress();
}

std::vector<const Job*> MainWindow::jobs() const {
    return {&runs_->job(), &session_.loading(), &writing_, &matrix_->loading(), &history_->job(), &captures_.job()};
}

void MainWindow::showProgress() {
    const Progress* running = nullptr;
    for (const Job* job : jobs()) {
        if (!running) running = job->progress();
    }
    for (QWidget* widget : std::initializer_list<QWidget*>{stage_, progress_, cancel_})
        widget->setVisible(running != nullptr);
    if (!running) return poll_.stop();
    stage_->setText(running->label());
    constexpr int stepsOfBar = 1000;
    progress_->setRange(0, running->fraction() < 0 ? 0 : stepsOfBar);
    progress_->setValue(qRound(stepsOfBar * running->fraction()));
}

void MainWindow::showDocument(bool fresh) {
    const Document& document = *session_.document();
    showVerdict();
    // A reload in the background must not take the user away from another page.
    if (!fresh && pages_->currentWidget() != comparison_) return;
    problem_->hide();
    showPage(comparison_);
    if (fresh && std::exchange(startsAfresh_, false)) concluded_ = false;
    const bool hasNews = std::exchange(hasNews_, false);
    if (!fresh || !remembers_) return;
    if (opening_.isEmpty()) {
        if (document.sides[Reference]) opening_ << pathText(document.setup.reference->path);
        opening_ << pathText(document.setup.target.path);
    }
    WelcomePage::remember(std::exchange(opening_, {}));
    workbench_->front().widget->setFocus();
    constexpr int hintMilliseconds = 8000;
    if (!hasNews) statusBar()->showMessage(tr("Ctrl+P finds any command, and ? lists the keys"), hintMilliseconds);
}

void MainWindow::showProblem(const QString& message) {
    opening_.clear();
    startsAfresh_ = false;
    problemText_ = message;
    const Advice advice = adviceOf(message.toStdString());
    problem_->show(Verdict::Fail, tr("ERROR"), answerOf(advice.text));
    problem_->addButton(tr("Dismiss"), [this] { problem_->hide(); });
    if (!session_.refused()) return;
    const Setup refused = *session_.refused();
    const bool isReference = refused.reference && message.startsWith(pathText(refused.reference->path)) &&
                             !message.startsWith(pathText(refused.target.path));
    for (const Control control : advice.controls) {
        if (!CaptureDialog::has(control)) continue;
        problem_->addButton(toQt(titleOf(control)),
                            [=, this] { editCapture(refused, isReference ? Reference : Target, control); });
    }
}

QString MainWindow::problem() const {
    return problem_->isHidden() ? QString() : problemText_;
}

void MainWindow::writeInBackground(const std::function<void(Progress&)>& write, const QString& success) {
    writing_.start(
        [write](Progress& progress) {
            write(progress);
            return true;
        },
        [this, success](bool) { statusBar()->showMessage(success, longMessageMilliseconds); });
}

void MainWindow::setDark(bool dark) {
    applyTheme(dark);
    dark_->setChecked(dark);
}

void MainWindow::closeEvent(QCloseEvent* event) {
    if (writing_.progress()) {
        Job::whenAllDone(this, [this] { close(); });
        return event->ignore();
    }
    if (!mayDropNotes()) return event->ignore();
    if (remembers_) {
        QSettings settings;
        settings.setValue(geometrySetting, saveGeometry());
        const QList<int> widths = workbench_->columnWidths();
        settings.setValue(columnsSetting, QVariantList(widths.begin(), widths.end()));
    }
    QMainWindow::closeEvent(event);
}

}  // namespace etscope
