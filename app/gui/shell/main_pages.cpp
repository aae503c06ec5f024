// The window's pages, and the list of captures at their side.
#include <QFileInfo>
#include <QSplitter>
#include <QStackedWidget>

#include "app/gui/pages/across_table.h"
#include "app/gui/pages/history_page.h"
#include "app/gui/pages/matrix_page.h"
#include "app/gui/pages/welcome_page.h"
#include "app/gui/shell/controls.h"
#include "app/gui/shell/device_runs.h"
#include "app/gui/shell/main_window.h"
#include "app/gui/shell/setup_bar.h"
#include "app/gui/shell/side_list.h"
#include "app/gui/shell/workbench.h"
#include "widgets/banner.h"
#include "widgets/theme.h"

namespace etscope {

void MainWindow::buildPages() {
    constexpr int sideWidth = 136;
    welcome_ = new WelcomePage;
    setup_ = new SetupBar(session_);
    banner_ = new Banner;
    problem_ = new Banner;
    problem_->setAccessibleName(tr("Problem"));
    problem_->hide();
    workbench_ = new Workbench(session_);
    comparison_ = new QWidget;
    QVBoxLayout* column = makeColumn(comparison_);
    column->addWidget(banner_);
    column->addWidget(workbench_, 1);
    matrix_ = new MatrixPage;
    across_ = new AcrossTable(tr("Ops across the captures"));
    history_ = new HistoryPage(session_);
    pages_ = new QStackedWidget;
    for (QWidget* page : std::initializer_list<QWidget*>{welcome_, comparison_, matrix_, across_, history_})
        pages_->addWidget(page);
    side_ = new SideList(captures_);
    side_->setMinimumWidth(sideWidth);
    side_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    side_->hide();
    auto* halves = new QSplitter;
    halves->setChildrenCollapsible(false);
    halves->addWidget(side_);
    halves->addWidget(pages_);
    halves->setStretchFactor(1, 1);
    halves->setSizes({sideWidth, width() - sideWidth});

    setCentralWidget(new QWidget);
    QVBoxLayout* outer = makeColumn(centralWidget());
    centralWidget()->setBackgroundRole(QPalette::Window);
    outer->addWidget(problem_);
    outer->addWidget(halves, 1);
    connectPages();
}

void MainWindow::connectPages() {
    connect(matrix_, &MatrixPage::failed, this, &MainWindow::showProblem);
    connect(matrix_, &MatrixPage::opened, this, &MainWindow::showMatrix);
    connect(matrix_, &MatrixPage::chosen, this,
            [this](const Workspace& cell, const std::optional<OpAddress>& op) { open(cell, op); });
    connect(matrix_, &MatrixPage::saving, this, [this](const QString& suggestion, const std::string& content) {
        saveAs(tr("Export the matrix"), suggestion, [content](const Path& path) { writeFile(path, content); });
    });
    connect(history_, &HistoryPage::failed, this, &MainWindow::showProblem);
    connect(workbench_, &Workbench::requested, this, &MainWindow::doRequest);
    connect(&session_, &Session::controlWanted, this, &MainWindow::useControl);
    connect(workbench_, &Workbench::arranged, this, &MainWindow::fitSideList);
    connect(banner_, &Banner::stagesClicked, this, [this] { workbench_->reveal("findings"); });
    connect(welcome_, &WelcomePage::openPaths, this, &MainWindow::openPaths);
    connect(welcome_, &WelcomePage::runProgram, runs_->runOn(), &QAction::trigger);
    connect(welcome_, &WelcomePage::openTwo, this, &MainWindow::openTwo);
    connect(welcome_, &WelcomePage::openOne, this, [this] { openPaths({askForCapture(tr("Open a capture"))}); });
    connect(setup_, &SetupBar::openRequested, this, &MainWindow::askForSide);
    connect(setup_, &SetupBar::compareRequested, this, [this](const Setup& setup) { compareWith(setup); });
    connect(setup_, &SetupBar::editRequested, this, [this](Side side) { editCapture(session_.setup(), side); });
    connect(side_, &SideList::chosen, this, [this](Side side, int place) { chooseCapture(side, place); });
    connect(across_, &AcrossTable::chosen, this, [this](int place, const std::optional<OpAddress>& op) {
        if (place != captures_.placeOf(Reference)) chooseCapture(Target, place, op);
    });
    connect(&captures_, &CaptureList::changed, this, &MainWindow::showAcross);
}

void MainWindow::showPage(QWidget* page) {
    pages_->setCurrentWidget(page);
    const bool isComparison = page == comparison_;
    for (QAction* action : documentActions_)
        action->setEnabled(isComparison || (action == reload_ && page != welcome_));
    acrossAction_->setEnabled(session_.document() != nullptr);
    acrossAction_->setChecked(page == across_);
    historyAction_->setChecked(page == history_);
    captures_.setWanted(page == across_);
    fitSideList();
    for (QAction* action : jobActions_) action->setEnabled(session_.document() != nullptr);
    setWindowTitle(titleOfPage());
    if (isComparison) return;
    page->setFocus();
    if (page == across_) showAcross();
    if (page == history_) history_->reload();
}

QString MainWindow::titleOfPage() const {
    const QWidget* page = pages_->currentWidget();
    if (page == welcome_) return "etscope";
    if (page == history_) return tr("History — etscope");
    if (page == matrix_) return pathText(matrix_->matrix()->file.path.filename()) + " — etscope";
    const Document& document = *session_.document();
    return toQt(document.target().label + (document.sides[Reference] ? " against " + referenceTitle(document) : "")) +
           " — etscope";
}

void MainWindow::togglePage(QWidget* page) {
    QWidget* usual = session_.document() ? comparison_ : welcome_;
    showPage(pages_->currentWidget() == page ? usual : page);
}

void MainWindow::fitSideList() {
    constexpr int leastWidthForIt = 1240;
    if (!sideAction_) return;
    const QWidget* page = pages_->currentWidget();
    const bool hasRoom = width() >= leastWidthForIt || page != comparison_;
    const bool belongs = session_.document() && page != matrix_ && !(page == comparison_ && workbench_->isEnlarged());
    sideAction_->setChecked(wantsSide_.value_or(hasRoom));
    side_->setVisible(belongs && sideAction_->isChecked());
}

void MainWindow::resizeEvent(QResizeEvent* event) {
    QMainWindow::resizeEvent(event);
    fitSideList();
}

void MainWindow::showAcross() {
    if (pages_->currentWidget() != across_) return;
    QList<AcrossTable::Column> columns;
    for (const CaptureList::Entry& entry : captures_.entries()) columns.push_back({entry.name, entry.result});
    const bool hasReference = session_.document()->sides[Reference] != nullptr;
    across_->setColumns(tr("Each op against %1. A double click opens it.")
                            .arg(hasReference ? toQt(referenceTitle(*session_.document())) : tr("replay")),
                        columns);
}

void MainWindow::showMatrix() {
    backToMatrix_->setVisible(true);
    problem_->hide();
    showPage(matrix_);
    const QString path = pathText(matrix_->matrix()->file.path);
    if (remembers_) WelcomePage::remember({path});
}

void MainWindow::reloadPage() {
    if (pages_->currentWidget() == matrix_) return matrix_->reload();
    if (pages_->currentWidget() == history_) return history_->reload();
    session_.reload();
}

}  // namespace etscope
