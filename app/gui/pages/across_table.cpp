#include "app/gui/pages/across_table.h"

#include <QApplication>
#include <QClipboard>
#include <QHeaderView>
#include <QLabel>
#include <QLineEdit>
#include <QMenu>
#include <QMetaMethod>
#include <QTableView>

#include "app/gui/shell/controls.h"
#include "core/base/text.h"
#include "core/gate/history_report.h"
#include "widgets/theme.h"

namespace etscope {

/// After the ops' names, each result has a column for the SNR and one for the time.
class AcrossTable::Model : public QAbstractTableModel {
public:
    using QAbstractTableModel::QAbstractTableModel;

    static int resultAt(int column) { return (column - 1) / 2; }
    static bool isTime(int column) { return column % 2 == 0; }

    void reset(const QList<Column>& shown, const QString& filter) {
        beginResetModel();
        columns = shown;
        rows = OpsAcross(results()).rows;
        std::erase_if(rows, [&](const OpsAcross::Row& row) {
            return !toQt(anyOf(row).label()).contains(filter.trimmed(), Qt::CaseInsensitive);
        });
        endResetModel();
    }
    std::vector<const ModelResult*> results() const {
        std::vector<const ModelResult*> all;
        for (const Column& column : columns) all.push_back(column.result.get());
        return all;
    }
    static const OpResult& anyOf(const OpsAcross::Row& row) { return **std::ranges::find_if(row, std::identity()); }
    const OpResult* opAt(const QModelIndex& index) const {
        return index.column() > 0 ? rows[index.row()][resultAt(index.column())] : nullptr;
    }

    int rowCount(const QModelIndex& /*parent*/) const override { return static_cast<int>(rows.size()); }
    int columnCount(const QModelIndex& /*parent*/) const override { return 1 + 2 * static_cast<int>(columns.size()); }

    QVariant headerData(int section, Qt::Orientation /*orientation*/, int role) const override {
        if (role != Qt::DisplayRole || section >= columnCount({})) return {};
        if (section == 0) return tr("Op");
        const Column& column = columns[resultAt(section)];
        const bool logged = column.result && column.result->logsTensors;
        return column.name + "\n" + (!isTime(section) ? tr("SNR") : logged ? tr("time, with logging") : tr("time"));
    }

    QVariant data(const QModelIndex& index, int role) const override {
        if (index.column() == 0) return role == Qt::DisplayRole ? toQt(anyOf(rows[index.row()]).label()) : QVariant();
        const OpResult* op = opAt(index);
        if (role == Qt::TextAlignmentRole) return QVariant(Qt::AlignRight | Qt::AlignVCenter);
        if (!op) return role == Qt::ToolTipRole ? tr("It has no such op.") : QVariant();
        if (role == Qt::ToolTipRole) return plainTip(toQt(op->address + (op->simulated ? ", simulated" : "")));
        if (isTime(index.column()))
            return role == Qt::DisplayRole ? toQt(timeText(op->time, columns[resultAt(index.column())].result->unit))
                                           : QVariant();
        if (role == Qt::DisplayRole) return toQt(joinSentences({op->suspect ? "suspect" : "", snrText(*op)}));
        if (role != Qt::BackgroundRole || (!op->suspect && std::isnan(op->snr))) return {};
        constexpr double suspectTint = 0.4;
        constexpr double errorTint = 0.3;
        return blend(theme().surface, op->suspect ? theme().fail : errorColour(op->snr),
                     op->suspect ? suspectTint : errorTint);
    }

    QList<Column> columns;
    std::vector<OpsAcross::Row> rows;
};

AcrossTable::AcrossTable(const QString& name)
    : model_(new Model(this)), title_(lineLabel()), filter_(new QLineEdit), view_(new QTableView) {
    constexpr int filterWidth = 220;
    constexpr int rowsMeasured = 200;
    QFont bold = font();
    bold.setWeight(QFont::DemiBold);
    title_->setFont(bold);
    filter_->setPlaceholderText(tr("Filter ops"));
    filter_->setAccessibleName(tr("Filter of %1").arg(name));
    filter_->setMaximumWidth(filterWidth);
    view_->setAccessibleName(name);
    view_->setModel(model_);
    view_->setFrameShape(QFrame::NoFrame);
    view_->setSelectionMode(QAbstractItemView::SingleSelection);
    view_->setTabKeyNavigation(false);
    view_->setWordWrap(false);
    view_->setTextElideMode(Qt::ElideMiddle);
    view_->horizontalHeader()->setResizeContentsPrecision(rowsMeasured);
    view_->setContextMenuPolicy(Qt::CustomContextMenu);
    view_->verticalHeader()->hide();
    view_->verticalHeader()->setDefaultSectionSize(fontMetrics().lineSpacing() + 8);
    view_->horizontalHeader()->setHighlightSections(false);
    view_->horizontalHeader()->setMinimumSectionSize(fontMetrics().horizontalAdvance("≈188.8 dB    "));
    QHBoxLayout* row = makeRow({title_, filter_});
    row->setStretch(0, 1);
    QVBoxLayout* column = makeColumn(this);
    column->addLayout(row);
    column->addWidget(view_, 1);
    setFocusProxy(view_);
    connect(filter_, &QLineEdit::textChanged, this, [this] { model_->reset(model_->columns, filter_->text()); });
    connect(view_, &QTableView::activated, this, &AcrossTable::choose);
    connect(view_, &QWidget::customContextMenuRequested, this, &AcrossTable::showMenu);
}

void AcrossTable::setColumns(const QString& title, const QList<Column>& columns, const std::string& key) {
    title_->setText(title);
    model_->reset(columns, filter_->text());
    for (int column = 1; column < model_->columnCount({}); ++column) {
        const ModelResult* result = columns[Model::resultAt(column)].result.get();
        const auto hasFigure = [&](const OpResult& op) {
            return Model::isTime(column) ? op.time.count > 0 : op.suspect || !std::isnan(op.snr);
        };
        view_->setColumnHidden(column, !result || std::ranges::none_of(result->ops, hasFigure));
    }
    fitColumns();
    for (int row = 0; row < model_->rowCount({}); ++row) {
        const OpsAcross::Row& ops = model_->rows[row];
        const auto isWanted = [&](const OpResult* op) { return op && (key.empty() ? op->suspect : op->key == key); };
        if (std::ranges::none_of(ops, isWanted)) continue;
        view_->setCurrentIndex(model_->index(row, 0));
        view_->scrollTo(view_->currentIndex(), QAbstractItemView::PositionAtCenter);
        break;
    }
}

void AcrossTable::fitColumns() {
    // The names give way to the figures, down to this many letters.
    constexpr int leastLetters = 24;
    view_->resizeColumnsToContents();
    const int figures = view_->horizontalHeader()->length() - view_->columnWidth(0);
    const int spare = width() - figures - style()->pixelMetric(QStyle::PM_ScrollBarExtent);
    view_->setColumnWidth(
        0, std::min(view_->columnWidth(0), std::max(spare, leastLetters * fontMetrics().averageCharWidth())));
}

void AcrossTable::resizeEvent(QResizeEvent* /*event*/) {
    fitColumns();
}

Table AcrossTable::table() const {
    std::vector<std::string> names;
    for (const Column& column : model_->columns) names.push_back(column.name.toStdString());
    return acrossTable(names, model_->results());
}

void AcrossTable::choose(const QModelIndex& index) {
    if (const OpResult* op = model_->opAt(index))
        Q_EMIT chosen(Model::resultAt(index.column()), OpAddress::parse(op->address));
}

void AcrossTable::showMenu(QPoint point) {
    auto* menu = new QMenu(this);
    menu->setAttribute(Qt::WA_DeleteOnClose);
    const QPersistentModelIndex index = view_->indexAt(point);
    if (model_->opAt(index) && isSignalConnected(QMetaMethod::fromSignal(&AcrossTable::chosen)))
        menu->addAction(tr("&Open this op"), this, [this, index] { choose(index); });
    menu->addAction(tr("Copy the table as &Markdown"), this,
                    [this] { QApplication::clipboard()->setText(toQt(table().markdown())); });
    menu->addAction(tr("Copy the table as &CSV"), this,
                    [this] { QApplication::clipboard()->setText(toQt(table().csv())); });
    menu->popup(view_->viewport()->mapToGlobal(point));
}

}  // namespace etscope
