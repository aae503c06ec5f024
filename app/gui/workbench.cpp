#include "app/gui/workbench.h"

#include <QDockWidget>
#include <QPlainTextEdit>
#include <QSplitter>
#include <QTabWidget>

#include <QTabBar>
#include "app/gui/artifacts_panel.h"
#include "app/gui/charts.h"
#include "app/gui/details_panel.h"
#include "app/gui/ops_panel.h"
#include "app/gui/source_panel.h"
#include "app/gui/tensor_panel.h"
#include "app/gui/timeline_panel.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

enum Dock { OpsDock, TimelineDock, ErrorsDock, MemoryDock, DetailsDock, SourceDock, TimeDock, FindingsDock, NotesDock };

}  // namespace

Workbench::Workbench(Session& shared, QWidget* parent)
    : QMainWindow(parent),
      session(shared),
      ops(new OpsPanel(shared)),
      timeline(new TimelinePanel(shared)),
      tensor(new TensorPanel(shared)),
      artifacts(new ArtifactsPanel(shared)),
      errors(new Plot),
      memory(new Plot),
      durations(new Plot),
      notes(new QPlainTextEdit),
      centre_(new QTabWidget) {
    setWindowFlags(Qt::Widget);
    setDockNestingEnabled(true);
    setTabPosition(Qt::AllDockWidgetAreas, QTabWidget::North);
    setDocumentMode(true);
    // Artifacts are wide tables, so they share the heatmap's place. The tabs show only where there are any.
    centre_->setDocumentMode(true);
    centre_->setAccessibleName(tr("Tensor or artifacts"));
    centre_->addTab(tensor, tr("Tensor"));
    centre_->addTab(artifacts, tr("Artifacts"));
    setCentralWidget(centre_);
    errors->setAccessibleName(tr("Error by op"));
    memory->setAccessibleName(tr("Planned memory by op"));
    durations->setAccessibleName(tr("Durations of the selected op"));
    notes->setAccessibleName(tr("Notes"));
    notes->setPlaceholderText(tr("Notes are saved with the workspace, and go into the report."));
    notes->setFrameShape(QFrame::NoFrame);
    notes->setTabChangesFocus(true);
    auto* details = new DetailsPanel(shared);
    auto* source = new SourcePanel(shared);
    auto* time = new QSplitter(Qt::Vertical);
    time->addWidget(durations);
    time->addWidget(new TimeSummaryPanel(shared));
    time->setSizes({300, 600});
    addDock("ops", tr("Ops"), ops);
    addDock("timeline", tr("Timeline"), timeline);
    addDock("errors", tr("Error by op"), errors);
    addDock("memory", tr("Memory by op"), memory);
    addDock("details", tr("Details"), details);
    addDock("source", tr("Source"), source);
    addDock("time", tr("Time"), time);
    findings_ = addDock("findings", tr("Findings"), new FindingsPanel(shared));
    addDock("notes", tr("Notes"), notes);
    setArranging(false);
    resetLayout();

    connect(&session, &Session::documentChanged, this, [this](bool fresh) {
        if (fresh && pendingNotes_) notes->setPlainText(*std::exchange(pendingNotes_, std::nullopt));
        showDocument();
        const Document& open = *session.document();
        const bool any =
            std::ranges::any_of(open.sides, [](const auto& side) { return side && !side->artifacts.items.empty(); });
        centre_->tabBar()->setVisible(any);
        if (fresh || !any) centre_->setCurrentIndex(any && !open.target().runs[0].hasValues() ? 1 : 0);
    });
    connect(&session, &Session::rowChanged, this, &Workbench::showRow);
    connect(&session, &Session::selectionChanged, this, &Workbench::showSelection);
    connect(details, &TextPanel::requested, this, [this, source](const QString& action) {
        if (action == "match") ops->askForMatch();
        if (action == "unmatch") ops->unmatch();
        if (action == "source") reveal(source);
        if (action == "artifacts") showArtifacts();
        if (action == "rule") Q_EMIT ruleRequested();
    });
    connect(errors, &Plot::picked, this, [this](double x) {
        // The nearest op that has a point, other than the selected one when stepping by key.
        QList<double> rows;
        for (const PlotSeries& series : errors->data().series) rows << series.x;
        const bool stepping = std::abs(x - session.row()) == 1;
        const auto distance = [&](double row) {
            return stepping && row == session.row()
                       ? 1e9
                       : std::abs(row - x) + (stepping && (row - session.row()) * (x - session.row()) < 0 ? 2e9 : 0);
        };
        session.select(static_cast<int>(*std::min_element(
            rows.begin(), rows.end(), [&](double a, double b) { return distance(a) < distance(b); })));
    });
    connect(memory, &Plot::picked, this, [this](double x) {
        const Selection& selection = *session.selection();
        const auto steps = std::ssize(selection.liveBytes[1]);
        if (steps == 0 || selection.document != session.document()) return;
        const int row = selection.document->rows.find(
            1, {selection.runs[1], std::clamp(qRound(x), 0, static_cast<int>(steps) - 1)});
        if (row >= 0) session.select(row);
    });
}

QDockWidget* Workbench::addDock(const char* name, const QString& title, QWidget* panel) {
    auto* dock = new QDockWidget(title, this);
    dock->setObjectName(name);
    dock->setAccessibleName(title);
    dock->setWidget(panel);
    return docks_.emplace_back(dock);
}

void Workbench::raiseDetails() {
    docks_[DetailsDock]->raise();
}

void Workbench::showArtifacts() {
    centre_->tabBar()->show();
    centre_->setCurrentWidget(artifacts);
    reveal(artifacts);
}

void Workbench::fitToCapture() {
    // Loose tensors have no times and no ops, so the heatmap gets that room.
    const bool loose = session.document()->target().kind == Capture::Kind::Tensors;
    if (std::exchange(fitsLoose_, loose) == loose) return;
    for (const Dock dock : {TimelineDock, ErrorsDock, MemoryDock}) docks_[dock]->setVisible(!loose);
    if (!loose) docks_[ErrorsDock]->raise();
}

QByteArray Workbench::layoutToKeep() {
    for (const Dock dock : {TimelineDock, ErrorsDock, MemoryDock}) {
        if (fitsLoose_) docks_[dock]->show();
    }
    fitsLoose_ = false;
    return saveState();
}

void Workbench::showHeatmap() {
    centre_->setCurrentWidget(tensor);
    tensor->view().setFocus();
}

void Workbench::resetLayout() {
    for (QDockWidget* dock : docks_) {
        removeDockWidget(dock);
        dock->setFloating(false);
    }
    addDockWidget(Qt::LeftDockWidgetArea, docks_[OpsDock]);
    addDockWidget(Qt::TopDockWidgetArea, docks_[TimelineDock]);
    addDockWidget(Qt::TopDockWidgetArea, docks_[ErrorsDock]);
    addDockWidget(Qt::RightDockWidgetArea, docks_[DetailsDock]);
    tabifyDockWidget(docks_[ErrorsDock], docks_[MemoryDock]);
    for (const Dock dock : {SourceDock, TimeDock, FindingsDock, NotesDock})
        tabifyDockWidget(docks_[DetailsDock], docks_[dock]);
    for (QDockWidget* dock : docks_) dock->show();
    for (const Dock dock : {ErrorsDock, DetailsDock}) docks_[dock]->raise();
    const QSize room = window()->size();
    const int right = std::clamp(room.width() * 23 / 100, 310, 420);
    resizeDocks({docks_[OpsDock], docks_[DetailsDock]}, {std::clamp(room.width() * 33 / 100, 360, 600), right},
                Qt::Horizontal);
    resizeDocks({docks_[TimelineDock], docks_[ErrorsDock]}, {room.width() * 70 / 100, room.width() * 30 / 100},
                Qt::Horizontal);
    resizeDocks({docks_[TimelineDock]}, {std::clamp(room.height() * 26 / 100, 190, 300)}, Qt::Vertical);
}

void Workbench::setArranging(bool arranging) {
    for (QDockWidget* dock : docks_) {
        const std::unique_ptr<QWidget> old(dock->titleBarWidget());
        dock->setTitleBarWidget(arranging ? nullptr : new QWidget);
    }
}

void Workbench::reveal(QWidget* panel) {
    for (QDockWidget* dock : docks_) {
        if (dock != panel && !dock->isAncestorOf(panel)) continue;
        dock->show();
        dock->raise();
    }
    // The panel's main view is the last of its children to take the keyboard.
    QWidget* target = panel;
    for (QWidget* child : panel->findChildren<QWidget*>()) {
        if (dynamic_cast<Figure*>(child)
                ? child->isVisible() && child->height() > target->height() / (target == panel ? 4 : 1)
                : qobject_cast<QAbstractScrollArea*>(child) && child->isVisible() && !child->inherits("QHeaderView"))
            target = child;
    }
    target->setFocus(Qt::ShortcutFocusReason);
}

void Workbench::showDocument() {
    errors->setData(errorByOp(session.document()));
    const std::vector<SidedFinding>& findings = session.document()->findings;
    const bool grave = std::any_of(findings.begin(), findings.end(),
                                   [](const SidedFinding& each) { return each.finding.severity != Severity::Note; });
    findings_->setWindowTitle(grave ? tr("Findings ⚠") : tr("Findings"));
}

void Workbench::showRow() {
    const bool isOp = session.row() >= 0 && session.document()->rows[session.row()].kind == OpRow::Kind::Op;
    errors->setMarker(isOp ? std::optional<double>(session.row()) : std::nullopt);
}

void Workbench::showSelection() {
    const SelectionHandle& selection = session.selection();
    memory->setData(selection ? memoryByOp(*selection) : PlotData());
    memory->setMarker(selection && selection->op().ops[1].exists() ? std::optional<double>(selection->op().ops[1].step)
                                                                   : std::nullopt);
    durations->setData(selection ? durationHistogram(*selection) : PlotData());
}

void Workbench::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange && session.document()) {
        showDocument();
        showSelection();
    }
    QMainWindow::changeEvent(event);
}

Workspace Workbench::workspace() const {
    return {session.document()->setup, session.row() < 0 ? "" : session.document()->rows[session.row()].key,
            timeline->state(), tensor->state(), notes->toPlainText().toStdString()};
}

void Workbench::open(const Workspace& workspace, std::optional<int> instruction) {
    timeline->restore(workspace.timeline);
    tensor->restore(workspace.heatmap);
    pendingNotes_ = toQt(workspace.notes);
    session.open(workspace.setup, workspace.selection, instruction);
}

}  // namespace etscope
