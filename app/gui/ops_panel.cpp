#include "app/gui/ops_panel.h"

#include <QHeaderView>
#include <QInputDialog>
#include <QLineEdit>
#include <QShortcut>
#include <QTreeView>

#include "app/gui/controls.h"
#include "core/report/wording.h"
#include "widgets/theme.h"

namespace etscope {

OpsPanel::OpsPanel(Session& session, QWidget* parent)
    : QWidget(parent), session_(session), filter_(new QLineEdit), view_(new QTreeView) {
    filter_->setPlaceholderText(tr("Filter ops  ( / )"));
    filter_->setAccessibleName(tr("Filter ops"));
    filter_->setClearButtonEnabled(true);
    QComboBox* grouping = makeCombo(tr("Group ops"), {tr("No groups"), tr("By module"), tr("By op type")});
    view_->setAccessibleName(tr("Ops"));
    view_->setModel(&model_);
    view_->setFrameShape(QFrame::NoFrame);
    view_->setUniformRowHeights(true);
    view_->setRootIsDecorated(false);
    view_->setIndentation(12);
    view_->setTextElideMode(Qt::ElideMiddle);
    view_->setAllColumnsShowFocus(true);
    view_->sortByColumn(OpTableModel::Op, Qt::AscendingOrder);
    view_->setSortingEnabled(true);
    view_->header()->setMinimumSectionSize(36);
    view_->header()->setStretchLastSection(false);
    view_->header()->setResizeContentsPrecision(100);
    QVBoxLayout* column = makeColumn(this);
    column->addLayout(makeRow({filter_, grouping}));
    column->addWidget(view_);

    connect(filter_, &QLineEdit::textChanged, &model_, &OpTableModel::setFilter);
    connect(filter_, &QLineEdit::returnPressed, this, [this] {
        if (!model_.indexOf(session_.row()).isValid()) step(1);
        view_->setFocus();
    });
    connect(new QShortcut(Qt::Key_Escape, filter_, nullptr, nullptr, Qt::WidgetShortcut), &QShortcut::activated, this,
            [this] {
                filter_->clear();
                view_->setFocus();
            });
    connect(grouping, &QComboBox::currentIndexChanged, this, [this](int index) {
        view_->setRootIsDecorated(index > 0);

        model_.setGrouping(static_cast<OpTableModel::Grouping>(index));
        fitModules();
    });
    connect(view_->selectionModel(), &QItemSelectionModel::selectionChanged, this,
            [this](const QItemSelection& chosen) {
                if (!chosen.isEmpty() && model_.rowAt(chosen.first().topLeft()) >= 0)
                    session_.select(model_.rowAt(chosen.first().topLeft()));
            });
    connect(&model_, &QAbstractItemModel::modelReset, this, &OpsPanel::showRow);
    connect(&session, &Session::documentChanged, this, &OpsPanel::showDocument);
    connect(&session, &Session::rowChanged, this, &OpsPanel::showRow);
}

void OpsPanel::showDocument() {
    const DocumentHandle& document = session_.document();
    model_.setRows({document, &document->rows});
    const auto anyRow = [&](auto test) {
        for (int row = 0; row < document->rows.size(); ++row) {
            if (test(document->rows[row])) return true;
        }
        return false;
    };
    hasModules_ = anyRow([](const OpRow& row) { return row.source && !row.source->module.empty(); });

    view_->setColumnHidden(OpTableModel::Change, document->comparison.times.empty());
    view_->setColumnHidden(OpTableModel::Snr, !anyRow([](const OpRow& row) { return row.tensors; }));
    view_->setColumnHidden(OpTableModel::Result,
                           !anyRow([&](const OpRow& row) { return !resultOf(row, document->comparison).empty(); }));
    const auto fit = [&](int column, const char* sample) {
        view_->setColumnWidth(column, fontMetrics().horizontalAdvance(sample) + 10);
    };
    fit(OpTableModel::Time, "88.8 ms");
    fit(OpTableModel::Change, "Change ");
    fit(OpTableModel::Snr, "188.8 dB");
    fit(OpTableModel::Result, "unmatched");
    view_->header()->setSectionResizeMode(OpTableModel::Op, QHeaderView::Stretch);
    fitModules();
}

void OpsPanel::fitModules() {
    // The op's name comes first: the module gets most of what that leaves, or gives way altogether.
    int spare = width() - style()->pixelMetric(QStyle::PM_ScrollBarExtent) -
                fontMetrics().horizontalAdvance("#100 convolution  ");
    for (int column = OpTableModel::Time; column < OpTableModel::ColumnCount; ++column)
        spare -= view_->columnWidth(column);
    const int usual = fontMetrics().horizontalAdvance("block1.depthwise  ");
    view_->setColumnHidden(OpTableModel::Module, !hasModules_ || model_.grouping() == OpTableModel::Grouping::Module ||
                                                     spare < usual * 2 / 3);
    if (spare > 0) view_->setColumnWidth(OpTableModel::Module, std::min(spare, (spare + usual) / 2));
}

void OpsPanel::resizeEvent(QResizeEvent* /*event*/) {
    fitModules();
}

void OpsPanel::showRow() {
    const QModelIndex index = model_.indexOf(session_.row());
    if (!index.isValid()) return view_->clearSelection();
    view_->setCurrentIndex(index);
    view_->scrollTo(index);
    // Again once the docks have their sizes.
    QTimer::singleShot(0, view_, [this] { view_->scrollTo(view_->currentIndex()); });
}

void OpsPanel::focusFilter() {
    filter_->setFocus();
    filter_->selectAll();
}

void OpsPanel::step(int places) {
    const std::vector<int> rows = model_.shownRows();
    if (rows.empty()) return;
    const auto current = std::find(rows.begin(), rows.end(), session_.row());
    session_.select(rows[current == rows.end()
                             ? 0
                             : std::clamp<std::ptrdiff_t>(current - rows.begin() + places, 0, std::ssize(rows) - 1)]);
}

void OpsPanel::askForMatch() {
    const DocumentHandle document = session_.document();
    if (session_.row() < 0 || !document->sides[0]) return;
    const OpRow& row = document->rows[session_.row()];
    if (row.kind != OpRow::Kind::Op) return;
    // A row that only the reference has is matched with an op of the target.
    const int other = 1 - row.side();
    const Capture& capture = *document->rows.capture(other);
    const int run = std::max(0, document->runsOf(session_.row())[other]);
    QStringList labels;
    QList<int> instructions;
    for (int step = 0; step < std::ssize(capture.runs[run].steps); ++step) {
        const OpRef op{run, step};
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
                              other == 0 ? tr("The reference's op to compare #%1 with:").arg(row.instruction)
                                         : tr("The target's op to compare #%1 with:").arg(row.instruction),
                              labels, static_cast<int>(current), false, &accepted);
    if (!accepted || !labels.contains(chosen)) return;
    const int instruction = instructions[labels.indexOf(chosen)];
    session_.setMatch(other == 0 ? ManualMatch{instruction, row.instruction}
                                 : ManualMatch{row.instruction, instruction});
}

void OpsPanel::unmatch() {
    const OpRow* row = session_.row() < 0 ? nullptr : &session_.document()->rows[session_.row()];
    if (row && row->pair && row->ops[0].exists())
        session_.setMatch({row->ops[0].in(*session_.document()->rows.capture(0)).instruction, row->instruction, false});
}

}  // namespace etscope
