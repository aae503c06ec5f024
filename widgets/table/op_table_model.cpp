#include "widgets/table/op_table_model.h"

#include <fmt/core.h>

#include <QFontMetrics>
#include <QPainter>

#include "core/base/text.h"
#include "core/report/wording.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

int alignmentOf(int column) {
    return static_cast<int>(Qt::AlignVCenter | (column == OpTree::Result ? Qt::AlignHCenter
                                                : column >= OpTree::Time ? Qt::AlignRight
                                                                         : Qt::AlignLeft));
}

}  // namespace

void OpTableModel::setRows(std::shared_ptr<const OpRows> rows, const OpTree::Options& options) {
    beginResetModel();
    options_ = options;
    tree_ = rows ? OpTree(*rows, options) : OpTree();
    rows_ = std::move(rows);
    endResetModel();
}

void OpTableModel::sort(int column, Qt::SortOrder order) {
    OpTree::Options sorted = options_;
    sorted.sortColumn = column;
    sorted.descending = order == Qt::DescendingOrder;
    setOptions(sorted);
}

// An index's id is its item, and the root's is 0, as is that of an invalid index.
QModelIndex OpTableModel::indexOfItem(int item) const {
    return item <= 0 ? QModelIndex() : createIndex(tree_[item].position, 0, static_cast<quintptr>(item));
}

QModelIndex OpTableModel::index(int row, int column, const QModelIndex& parent) const {
    if (!hasIndex(row, column, parent)) return {};
    return createIndex(row, column, static_cast<quintptr>(tree_[static_cast<int>(parent.internalId())].children[row]));
}

QModelIndex OpTableModel::parent(const QModelIndex& child) const {
    return indexOfItem(tree_[static_cast<int>(child.internalId())].parent);
}

int OpTableModel::rowCount(const QModelIndex& parent) const {
    return parent.column() > 0 ? 0 : static_cast<int>(tree_[static_cast<int>(parent.internalId())].children.size());
}

QColor OpTableModel::inkOf(const OpTree::Item& item, int column) const {
    const OpRow* row = item.row < 0 ? nullptr : &(*rows_)[item.row];
    const bool accused =
        row && (row->suspect || item.row == options_.marked || (row->output && row->tensors->diff.fails()));
    if ((column == OpTree::Op && accused) || (column == OpTree::Result && (accused || item.suspects > 0)))
        return theme().fail;
    if (column == OpTree::Change && item.measurable)
        return item.sides[Target] > item.sides[Reference] ? theme().fail : theme().pass;
    if (column == OpTree::Result && row && row->candidate) return theme().warning;
    if (column == OpTree::Result && row && row->output && row->tensors->diff.passes()) return theme().pass;
    const bool quiet = column == OpTree::Module || column == OpTree::Change || column == OpTree::Result;
    return quiet || (row && row->side() == Reference) ? theme().faint : theme().text;
}

QVariant OpTableModel::data(const QModelIndex& index, int role) const {
    if (!index.isValid()) return {};
    const int column = index.column();
    const auto id = static_cast<int>(index.internalId());
    const OpTree::Item& item = tree_[id];
    const OpRow* row = item.row < 0 ? nullptr : &(*rows_)[item.row];
    switch (role) {
    case Qt::DisplayRole: return toQt(tree_.textOf(id, column));
    case Qt::TextAlignmentRole: return alignmentOf(column);
    case Qt::SizeHintRole: return column == OpTree::Op ? QSize(0, QFontMetrics(QFont()).height() + 4) : QVariant();
    case shareRole: return column == OpTree::Time && tree_.shareOf(id) > 0 ? tree_.shareOf(id) : QVariant();
    case Qt::ToolTipRole:
        if (column == OpTree::Time && tree_.shareOf(id) > 0)
            return tr("%1 of the time of all ops").arg(toQt(formatPercent(tree_.shareOf(id))));
        if (row && column == OpTree::Change && row->timeGroup)
            return plainTip(toQt(fmt::format("{} against {}: {}", counted(std::ssize(row->timeGroup->target), "op"),
                                             row->timeGroup->reference.size(), describe(row->timeGroup->time))));
        return plainTip(toQt(!row ? item.name
                                  : fmt::format("{}\n{}\n{}", row->label(), placeOf(row->source),
                                                resultOf(*row, rows_->comparison())))
                            .trimmed());
    case Qt::FontRole: {
        QFont font;
        font.setWeight(QFont::DemiBold);
        return (row ? row->suspect != nullptr : column == OpTree::Op) ? font : QVariant();
    }
    case Qt::ForegroundRole: return inkOf(item, column);
    default: return {};
    }
}

QVariant OpTableModel::headerData(int section, Qt::Orientation orientation, int role) const {
    if (orientation != Qt::Horizontal || section < 0 || section >= OpTree::ColumnCount) return {};
    if (role == Qt::TextAlignmentRole) return alignmentOf(section);
    if (role == Qt::InitialSortOrderRole)
        return section == OpTree::Time || section == OpTree::Change ? Qt::DescendingOrder : Qt::AscendingOrder;
    if (role == Qt::ToolTipRole && section == OpTree::Change)
        return tr("≈ is no measurable change; ? marks a change seen in too few runs to be sure");
    if (role == Qt::ToolTipRole && section == OpTree::Time) return tr("The target's median, over its share of all");
    if (role == Qt::ToolTipRole && section == OpTree::Snr)
        return tr("A group shows its worst op; ≈ marks a simulated one");
    return role == Qt::DisplayRole ? QString(OpTree::headings[section]) : QVariant();
}

void ShareDelegate::initStyleOption(QStyleOptionViewItem* option, const QModelIndex& index) const {
    QStyledItemDelegate::initStyleOption(option, index);
    // An op's name is no path, and keeps its start. So does the number before a partition's module.
    const qsizetype path = option->text.contains(" [") ? option->text.indexOf(" [") + 2 : 0;
    const QString start = option->text.left(path);
    if (option->rect.width() > 0 && option->text.indexOf(' ', path) < 0)
        option->text = start + shortened(option->fontMetrics, option->text.mid(path),
                                         option->rect.width() - 6 - option->fontMetrics.horizontalAdvance(start));
}

void ShareDelegate::paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const {
    QStyledItemDelegate::paint(painter, option, index);
    const double width = std::min(1.0, index.data(OpTableModel::shareRole).toDouble()) * (option.rect.width() - 6);
    painter->fillRect(QRectF(option.rect.right() - 2 - width, option.rect.top() + 2, width, option.rect.height() - 4),
                      withAlpha(theme().target, 55));
}

}  // namespace etscope
