#include "app/gui/panels/ops_panel.h"

#include <QCheckBox>
#include <QClipboard>
#include <QGuiApplication>
#include <QHeaderView>
#include <QInputDialog>
#include <QLabel>
#include <QLineEdit>
#include <QMenu>
#include <QResizeEvent>
#include <QShortcut>
#include <QTreeView>

#include "app/gui/shell/controls.h"
#include "core/base/text.h"
#include "core/report/wording.h"
#include "widgets/theme.h"

namespace etscope {

OpsPanel::OpsPanel(Session& session, QWidget* parent)
    : QWidget(parent),
      session_(session),
      filter_(new QLineEdit),
      grouping_(makeCombo(tr("Group ops"), {tr("By module"), tr("By partition"), tr("By op type")})),
      referenceOps_(new QCheckBox),
      nothing_(noteLabel()),
      fewRuns_(noteLabel()),
      view_(new QTreeView) {
    filter_->setPlaceholderText(tr("Filter ops  ( / )"));
    filter_->setAccessibleName(tr("Filter ops"));
    filter_->setClearButtonEnabled(true);
    nothing_->setAccessibleName(tr("Search result"));
    fewRuns_->setAccessibleName(tr("Note on the changes"));
    fewRuns_->setText(fewRunsNote);
    view_->setItemDelegate(new ShareDelegate(view_));
    view_->setAccessibleName(tr("Ops"));
    view_->setModel(&model_);
    view_->setFrameShape(QFrame::NoFrame);
    view_->setUniformRowHeights(true);

    view_->setIndentation(12);
    view_->setTextElideMode(Qt::ElideMiddle);
    view_->setAllColumnsShowFocus(true);
    view_->sortByColumn(OpTree::Op, Qt::AscendingOrder);
    view_->setSortingEnabled(true);
    view_->header()->setMinimumSectionSize(36);
    view_->header()->setStretchLastSection(false);
    view_->header()->setSectionResizeMode(OpTree::Op, QHeaderView::Stretch);
    QVBoxLayout* column = makeColumn(this);
    column->addLayout(makeRow({filter_, grouping_}));
    column->addWidget(nothing_);
    column->addWidget(view_, 1);
    column->addWidget(fewRuns_);
    QHBoxLayout* foot = makeRow({referenceOps_});
    foot->setContentsMargins(6, 0, 6, 0);
    column->addLayout(foot);
    setFocusProxy(view_);

    const auto regroup = [this] { model_.setOptions(chosenOptions()); };
    connect(filter_, &QLineEdit::textChanged, this, regroup);
    connect(grouping_, &QComboBox::currentIndexChanged, this, regroup);
    connect(referenceOps_, &QCheckBox::clicked, this, regroup);
    connect(&session, &Session::conclusionChanged, this, [this] {
        if (session_.markedRow() != model_.options().marked) model_.setOptions(chosenOptions());
    });
    connect(filter_, &QLineEdit::returnPressed, this, [this] {
        if (std::ranges::count(model_.tree().shownRows(), session_.row()) == 0) step(1);
        view_->setFocus();
    });
    connect(new QShortcut(Qt::Key_Escape, filter_, nullptr, nullptr, Qt::WidgetShortcut), &QShortcut::activated, this,
            [this] {
                filter_->clear();
                view_->setFocus();
            });

    connect(view_->selectionModel(), &QItemSelectionModel::selectionChanged, this,
            [this](const QItemSelection& chosen) {
                if (!chosen.isEmpty() && model_.rowAt(chosen.first().topLeft()) >= 0)
                    session_.select(model_.rowAt(chosen.first().topLeft()));
            });
    connect(&model_, &QAbstractItemModel::modelReset, this, &OpsPanel::showTree);
    connect(&session, &Session::documentChanged, this, &OpsPanel::showDocument);
    connect(&session, &Session::rowChanged, this, &OpsPanel::showRow);
}

OpTree::Options OpsPanel::chosenOptions() const {
    OpTree::Options options = model_.options();
    options.filter = filter_->text().toStdString();
    options.grouping = static_cast<OpTree::Grouping>(grouping_->currentIndex());
    options.referenceOps = referenceOps_->isChecked();
    options.marked = session_.markedRow();
    return options;
}

void OpsPanel::save(Viewpoint& viewpoint) const {
    viewpoint.table = {model_.options().filter, std::string(OpTree::groupingNames[grouping_->currentIndex()]),
                       referenceOps_->isChecked()};
}

void OpsPanel::showTree() {
    // A tree with no more items than these is unfolded whole.
    constexpr int mostUnfoldedInSearch = 2000;
    constexpr int mostUnfoldedItems = 48;
    // With no more items than this at the top, those that are ops show what they hold.
    constexpr std::size_t mostUnfoldedAtTop = 8;
    const OpTree& tree = model_.tree();
    const bool searching = !filter_->text().trimmed().isEmpty();
    nothing_->setText(
        tr("No op matches “%1”. Names, modules, source files and results are searched.").arg(filter_->text()));
    nothing_->setVisible(searching && tree.size() == 1);
    view_->setRootIsDecorated(tree.size() > 1 + std::ssize(tree[0].children));
    if (tree.size() <= (searching ? mostUnfoldedInSearch : mostUnfoldedItems)) view_->expandAll();
    for (int top = 0; top < model_.rowCount({}) && tree[0].children.size() <= mostUnfoldedAtTop; ++top) {
        if (model_.rowAt(model_.index(top, 0, {})) >= 0) view_->expand(model_.index(top, 0, {}));
    }
    // A group with no other beside it, such as a wrapper around the model, says nothing while it is folded.
    for (QModelIndex group;;) {
        QModelIndexList groups;
        for (int i = 0; i < model_.rowCount(group); ++i) {
            if (model_.rowCount(model_.index(i, 0, group)) > 0) groups.append(model_.index(i, 0, group));
        }
        if (groups.size() != 1) break;
        group = groups.front();
        view_->expand(group);
    }
    fitColumns();
    showRow();
}

void OpsPanel::showDocument(bool fresh) {
    const DocumentHandle& document = session_.document();
    const auto alone = std::ranges::count(document->rows, Reference, &OpRow::side);
    referenceOps_->setText(tr("Show %1 of the reference alone").arg(toQt(counted(alone, "op"))));
    referenceOps_->setVisible(alone > 0);
    if (fresh) {
        model_.setRows(nullptr, {});
        const TableState wanted = std::exchange(pending_, {});
        filter_->setText(toQt(wanted.filter));
        grouping_->setCurrentIndex(static_cast<int>(
            (std::ranges::find(OpTree::groupingNames, wanted.grouping) - OpTree::groupingNames.begin()) %
            grouping_->count()));
        referenceOps_->setChecked(wanted.referenceOps);
        // With no values to follow through the model, what matters is the cost.
        const bool costs = document->isTimed() && !document->target().runs[0].hasValues();
        view_->sortByColumn(costs ? OpTree::Time : OpTree::Op, costs ? Qt::DescendingOrder : Qt::AscendingOrder);
    }
    model_.setRows({document, &document->rows}, chosenOptions());
    findColumns();
    fitColumns();
}

void OpsPanel::setEmphasis(Emphasis emphasis) {
    emphasis_ = emphasis;
    fitColumns();
}

void OpsPanel::findColumns() {
    const Document& document = *session_.document();
    const auto offer = [&](int column, const char* longest, auto hasCell) {
        constexpr int margins = 10;
        const QString heading = toQt(model_.tree().headingOf(column)) + " ";
        const int width = std::max(fontMetrics().horizontalAdvance(longest), fontMetrics().horizontalAdvance(heading));
        widths_[column] = std::ranges::any_of(document.rows, hasCell) ? width + margins : 0;
    };
    offer(OpTree::Time, "88.8 ms ", [&](const OpRow& row) { return document.isTimed() && row.time[Target] >= 0; });
    offer(OpTree::Calls, "88,888", [](const OpRow& row) { return row.calls > 0; });
    offer(OpTree::Cycles, "88,888,888", [](const OpRow& row) { return row.cycles >= 0; });
    offer(OpTree::Change, "×88.8", [](const OpRow& row) { return row.timeGroup != nullptr; });
    offer(OpTree::Snr, "≈88.8 dB ", [](const OpRow& row) { return row.tensors != nullptr; });
    offer(OpTree::Result, "unmatched", [&](const OpRow& row) { return !resultOf(row, document.diagnosis).empty(); });
}

void OpsPanel::fitColumns() {
    using enum OpTree::Column;
    constexpr int deepestThatCounts = 3;
    const DocumentHandle& document = session_.document();
    if (!document) return;
    const OpTree& tree = model_.tree();
    std::vector<int> depths(tree.size());
    for (int item = 1; item < tree.size(); ++item) depths[item] = depths[tree[item].parent] + 1;
    // The op's name comes first. The other columns follow by their worth to the job, as long as there is room.
    int spare = width() - style()->pixelMetric(QStyle::PM_ScrollBarExtent) -
                fontMetrics().horizontalAdvance("#88 convolution conv") -
                std::min(std::ranges::max(depths), deepestThatCounts) * view_->indentation();
    const bool ofSpeed = emphasis_ == Emphasis::ByContent ? widths_[Snr] == 0 : emphasis_ == Emphasis::Speed;
    const std::array order = ofSpeed ? std::array{Time, Change, Cycles, Calls, Result, Snr}
                                     : std::array{Snr, Result, Cycles, Time, Change, Calls};
    constexpr int leastColumns = 2;
    int shown = 0;
    for (const int column : order) {
        const auto chosen = chosenColumns_.find(column);
        const bool fits = shown < leastColumns || widths_[column] <= spare;
        const bool shows = widths_[column] > 0 && (chosen == chosenColumns_.end() ? fits : chosen->second);
        view_->setColumnHidden(column, !shows);
        if (!shows) continue;
        view_->setColumnWidth(column, widths_[column]);
        spare -= widths_[column];
        ++shown;
    }
    // A module is written after its op's name, where it takes no room from the rows that have none.
    view_->setColumnHidden(Module, true);
    fewRuns_->setVisible(!view_->isColumnHidden(Change) && document->rows.hasTooFewRuns());
}

void OpsPanel::fillMenu(QMenu& menu, QPoint place) {
    const QModelIndex index = view_->indexAt(view_->viewport()->mapFromGlobal(place)).siblingAtColumn(OpTree::Op);
    if (index.isValid()) {
        const int row = model_.rowAt(index);
        const OpRow* op = row < 0 ? nullptr : &session_.document()->rows[row];
        QStringList cells = {op ? toQt(op->label()) : index.data().toString()};
        for (int column = OpTree::Time; column < OpTree::ColumnCount; ++column) {
            if (widths_[column] > 0) cells << index.siblingAtColumn(column).data().toString();
        }
        menu.addAction(tr("Copy the row"), this, [cells] { QGuiApplication::clipboard()->setText(cells.join('\t')); });
        if (op && op->kind == OpRow::Kind::Op)
            menu.addAction(tr("List only ops like this"), this,
                           [this, name = toQt(op->name)] { filter_->setText(name); });
        if (model_.rowCount(index) > 0)
            menu.addAction(tr("Unfold all in this group"), this,
                           [this, group = QPersistentModelIndex(index)] { view_->expandRecursively(group); });
    }
    menu.addAction(tr("Unfold all"), view_, &QTreeView::expandAll);
    menu.addAction(tr("Fold all"), view_, &QTreeView::collapseAll);
    QMenu* columns = menu.addMenu(tr("Columns"));
    for (int column = OpTree::Time; column < OpTree::ColumnCount; ++column) {
        if (widths_[column] == 0) continue;
        QAction* action = columns->addAction(toQt(model_.tree().headingOf(column)));
        action->setCheckable(true);
        action->setChecked(!view_->isColumnHidden(column));
        connect(action, &QAction::triggered, this, [this, column](bool shows) {
            chosenColumns_[column] = shows;
            fitColumns();
        });
    }
    columns->setEnabled(!columns->isEmpty());
}

void OpsPanel::resizeEvent(QResizeEvent* event) {
    fitColumns();
    // Another view at the top may take the room in which the selected op was.
    if (event->size().height() < event->oldSize().height()) view_->scrollTo(view_->currentIndex());
}

void OpsPanel::showRow() {
    const QModelIndex index = model_.indexOf(session_.row());
    if (!index.isValid()) return view_->clearSelection();
    view_->setCurrentIndex(index);
    view_->scrollTo(index);
    // The view scrolls again once the panels have their sizes.
    QTimer::singleShot(0, view_, [this] { view_->scrollTo(view_->currentIndex()); });
}

void OpsPanel::focusFilter() {
    filter_->setFocus();
    filter_->selectAll();
}

void OpsPanel::step(int places) {
    const std::vector<int> rows = model_.tree().shownRows();
    if (rows.empty()) return;
    // From a group, the next op is its first.
    const QModelIndex group = view_->currentIndex();
    const bool inGroup = group.isValid() && model_.rowAt(group) < 0;
    const auto current =
        std::ranges::find(rows, inGroup ? model_.tree()[static_cast<int>(group.internalId())].first : session_.row());
    if (inGroup && places > 0) --places;
    session_.select(rows[current == rows.end()
                             ? 0
                             : std::clamp<std::ptrdiff_t>(current - rows.begin() + places, 0, std::ssize(rows) - 1)]);
    if (inGroup) showRow();
}

void OpsPanel::askForMatch() {
    const DocumentHandle document = session_.document();
    if (session_.row() < 0 || !document->sides[Reference]) return;
    const OpRow& row = document->rows[session_.row()];
    if (row.kind != OpRow::Kind::Op || !row.node.empty()) return;
    // A row that only the reference has is matched with an op of the target.
    const Side other = otherThan(row.side());
    const Capture& capture = *document->rows.capture(other);
    const int run = std::max<int>(0, document->runsOf(session_.row())[other]);
    QStringList labels;
    QList<int> instructions;
    for (int step = 0; step < std::ssize(capture.runs[run].steps); ++step) {
        const OpRef op{RunId(run), step};
        if (!op.in(capture).isOp() || op.in(capture).occurrence > 0) continue;
        const auto outputs = capture.runs[run].outputsOf(op.in(capture));
        labels << toQt(opLabel(capture, op) + "   " + (outputs.empty() ? "" : outputs[0].describe()) + "   " +
                       placeOf(sourceOf(capture, op)));
        instructions << op.in(capture).instruction;
    }
    bool accepted = false;
    const auto current = row.ops[other].exists() ? instructions.indexOf(row.ops[other].in(capture).instruction) : 0;
    const QString chosen =
        QInputDialog::getItem(this, tr("Match by hand"),
                              other == Reference ? tr("The reference's op to compare #%1 with:").arg(row.instruction)
                                                 : tr("The target's op to compare #%1 with:").arg(row.instruction),
                              labels, static_cast<int>(current), false, &accepted);
    if (!accepted || !labels.contains(chosen)) return;
    const int instruction = instructions[labels.indexOf(chosen)];
    session_.setMatch(other == Reference ? ManualMatch{instruction, row.instruction}
                                         : ManualMatch{row.instruction, instruction});
}

void OpsPanel::unmatch() {
    const OpRow* row = session_.row() < 0 ? nullptr : &session_.document()->rows[session_.row()];
    if (row && row->pair && row->ops[Reference].exists() && row->node.empty())
        session_.setMatch({row->ops[Reference].in(*session_.document()->rows.capture(Reference)).instruction,
                           row->instruction, /*matched=*/false});
}

}  // namespace etscope
