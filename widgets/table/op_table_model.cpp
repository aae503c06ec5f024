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
    if (column == OpTree::Change && item.changed)
        return item.sides[Target] > item.sides[Reference] ? theme().fail : theme().pass;
    if (column == OpTree::Result && row && row->candidate) return theme().warning;
    if (column == OpTree::Result && row && row->output && row->tensors->diff.passes()) return theme().pass;
    const bool isUnknown = column == OpTree::Snr && (*rows_)[row ? item.row : item.largestError].unverified;
    const bool quiet = isUnknown || column == OpTree::Module || column == OpTree::Change || column == OpTree::Result;
    return quiet || (row && row->side() == Reference) ? theme().faint : theme().text;
}

QString OpTableModel::tipOf(int id, int column) const {
    const OpTree::Item& item = tree_[id];
    const OpRow* row = item.row < 0 ? nullptr : &(*rows_)[item.row];
    if (const double share = tree_.shareOf(id, column); share > 0) {
        const QString text =
            column == OpTree::Time ? tr("%1 of the time of all ops") : tr("%1 of the cycles that are known");
        return text.arg(toQt(formatPercent(share)));
    }
    if (const RowChange* change = row ? row->sharedTime : nullptr; change && column == OpTree::Change) {
        const auto ticks = [&](double time) { return formatTicks(time, rows_->capture(Target)->timeUnit); };
        return toQt(fmt::format("{} of the reference took {}, and {} of the target {}: {}",
                                counted(std::ssize(change->ops[Reference]), "op"), ticks(change->time.reference),
                                counted(std::ssize(change->ops[Target]), "op"), ticks(change->time.target),
                                describe(change->time)));
    }
    if (row && row->unverified && column >= OpTree::Snr)
        return tr("Its partition is wrong and logged nothing inside, so a simulation cannot clear this op.");
    if (!row && column == OpTree::Snr && !tree_.textOf(id, column).empty())
        return tr("The worst in it: %1").arg(toQt((*rows_)[item.largestError].label()));
    if (!row) return toQt(fmt::format("{}, {}", item.name, tree_.textOf(id, OpTree::Module)));
    return toQt(withPlace(row->label(), row->source) + "\n" + resultOf(*row, rows_->comparison())).trimmed();
}

QString OpTableModel::headingTip(int column) const {
    if (!rows_) return {};
    switch (column) {
    case OpTree::Time:
        return rows_->capture(Target)->kind == Capture::Kind::Trace
                   ? tr("The time of all its calls, over its share of all")
                   : tr("The target's median without warm-up, over its share of all");
    case OpTree::Cycles:
        return rows_->times(Target).cyclesAreEstimates()
                   ? tr("The compiler's estimates, which were not measured. An op that it fused has none of its own.")
                   : tr("As the NPU counted them");
    case OpTree::Change:
        return tr(
            "In time, from the reference to the target. “none” is no measurable change. Of ops that do one "
            "layer's work, the costliest shows the change of all.");
    case OpTree::Snr: return tr("A group shows its worst op; ≈ marks a simulated one");
    default: return {};
    }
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
    case shareRole: return tree_.shareOf(id, column) > 0 ? tree_.shareOf(id, column) : QVariant();
    case asideRole: return column == OpTree::Op ? toQt(tree_.asideOf(id)) : QVariant();
    case Qt::ToolTipRole: return plainTip(tipOf(id, column));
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
        return section >= OpTree::Time && section <= OpTree::Change ? Qt::DescendingOrder : Qt::AscendingOrder;
    if (role == Qt::ToolTipRole) return headingTip(section);
    return role == Qt::DisplayRole ? toQt(tree_.headingOf(section)) : QVariant();
}

void ShareDelegate::initStyleOption(QStyleOptionViewItem* option, const QModelIndex& index) const {
    QStyledItemDelegate::initStyleOption(option, index);
    // A colour that has a meaning stays when its row is selected.
    option->palette.setBrush(QPalette::HighlightedText, option->palette.text());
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
    const QString aside = index.data(OpTableModel::asideRole).toString();
    if (aside.isEmpty()) return;
    constexpr int gap = 10;
    constexpr int leastLetters = 5;
    QStyleOptionViewItem own = option;
    initStyleOption(&own, index);
    const QRect rest = option.rect.adjusted(own.fontMetrics.horizontalAdvance(own.text) + gap, 0, 0, 0);
    const QFontMetrics& metrics = option.fontMetrics;
    if (rest.width() < std::min(metrics.horizontalAdvance(aside), leastLetters * metrics.averageCharWidth())) return;
    painter->save();
    painter->setFont(option.font);
    painter->setPen(theme().faint);
    painter->drawText(rest, Qt::AlignVCenter,
                      aside.contains('.') ? shortened(metrics, aside, rest.width())
                                          : metrics.elidedText(aside, Qt::ElideRight, rest.width()));
    painter->restore();
}

}  // namespace etscope
