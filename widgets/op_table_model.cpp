#include "widgets/op_table_model.h"

#include <fmt/core.h>

#include <QFontMetrics>
#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "core/report/wording.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr std::array headings = {"Op", "Module", "Time", "Change", "SNR", "Result"};

bool isNumeric(int column) {
    return column >= OpTableModel::Time && column <= OpTableModel::Snr;
}

int alignmentOf(int column) {
    return static_cast<int>(Qt::AlignVCenter | (isNumeric(column)                ? Qt::AlignRight
                                                : column == OpTableModel::Result ? Qt::AlignHCenter
                                                                                 : Qt::AlignLeft));
}

std::string moduleOf(const OpRow& row) {
    return row.source ? row.source->module : "";
}

bool isMeasurable(const OpRow& row) {
    return row.timeGroup && row.timeGroup->time.verdict >= TimeChange::Verdict::Faster;
}

/// Sorting by result puts the worst first.
int severityOf(const OpRow& row) {
    const bool fails = row.tensors && row.tensors->diff.fails();
    return row.suspect                                ? 0
           : fails && row.kind == OpRow::Kind::Output ? 1
           : fails                                    ? 2
           : row.unmatched || row.skipped             ? 3
                                                      : 4;
}

/// What is not known sorts last, whichever the order.
bool precedes(double a, double b, Qt::SortOrder order) {
    return std::isnan(a) || std::isnan(b) ? !std::isnan(a) : order == Qt::AscendingOrder ? a < b : a > b;
}

}  // namespace

std::string resultOf(const OpRow& row, const Comparison& comparison) {
    if (row.suspect) return "suspect";
    if (row.weight) return row.weight->change;
    if (row.skipped) return "unjudged";
    if (row.unmatched) return row.side() == 0 ? "ref. only" : "unmatched";
    if (comparison.kind == Comparison::Kind::Replay) return row.pair ? "healthy" : "";
    if (!row.tensors) return {};
    const TensorDiff& diff = row.tensors->diff;
    if (!diff.compared()) return diff.fails() ? "shape" : "no data";
    // Only outputs pass or fail: the other ops explain why.
    return row.kind == OpRow::Kind::Output ? (diff.passes() ? "pass" : "fail")
           : !diff.passes()                ? "differs"
           : diff.maxAbs == 0              ? "equal"
                                           : "close";
}

void OpTableModel::setRows(std::shared_ptr<const OpRows> rows) {
    beginResetModel();
    groups_.clear();
    rows_ = std::move(rows);
    endResetModel();
    rebuild();
}

void OpTableModel::setFilter(const QString& words) {
    words_.clear();
    for (const QString& word : words.split(' ', Qt::SkipEmptyParts)) words_.push_back(lowerCase(word.toStdString()));
    rebuild();
}

void OpTableModel::setGrouping(Grouping grouping) {
    beginResetModel();
    groups_.clear();
    grouping_ = grouping;
    endResetModel();
    rebuild();
}

void OpTableModel::sort(int column, Qt::SortOrder order) {
    sortColumn_ = column;
    order_ = order;
    rebuild();
}

void OpTableModel::total(Group& group) const {
    std::set<const TimeGroup*> counted;
    for (const int index : group.rows) {
        const OpRow& row = (*rows_)[index];
        if (!row.sharesTime && !std::isnan(row.time[1])) group.total += row.time[1];
        if (row.timeGroup && !std::isnan(row.timeGroup->time.change) && counted.insert(row.timeGroup).second) {
            group.time[0] += row.timeGroup->time.reference;
            group.time[1] += row.timeGroup->time.target;
        }
        if (row.tensors && (group.worst < 0 || row.relativeError() > (*rows_)[group.worst].relativeError()))
            group.worst = index;
    }
}

void OpTableModel::rebuild() {
    beginResetModel();
    groups_.clear();
    std::map<std::string, std::size_t> byName;
    for (int index = 0; rows_ && index < rows_->size(); ++index) {
        const OpRow& row = (*rows_)[index];
        if (!words_.empty()) {
            const std::string text =
                lowerCase(fmt::format("{} {} {} {}", row.label(), row.backend == "CPU" ? "" : row.backend,
                                      placeOf(row.source), resultOf(row, rows_->comparison())));
            if (!std::all_of(words_.begin(), words_.end(),
                             [&](const std::string& word) { return contains(text, word); }))
                continue;
        }
        std::string name = row.kind == OpRow::Kind::Output   ? "(outputs)"
                           : row.kind == OpRow::Kind::Weight ? "(weights)"
                           : grouping_ == Grouping::OpType   ? row.name
                                                             : moduleOf(row);
        if (name.empty()) name = row.source ? "(root)" : "(module not known)";
        const auto [entry, isNew] = byName.try_emplace(isGrouped() ? name : "", groups_.size());
        if (isNew) groups_.push_back({name});
        groups_[entry->second].rows.push_back(index);
    }
    const auto keyOf = [&](int index) -> double {
        const OpRow& row = (*rows_)[index];
        switch (sortColumn_) {
        case Time: return row.time[1];
        case Change: return row.leadsTimeGroup ? row.timeGroup->time.change : NAN;
        case Snr: return -row.relativeError();
        case Result: return severityOf(row);
        default: return index;
        }
    };
    const auto byText = [&](const std::string& a, const std::string& b) {
        return order_ == Qt::AscendingOrder ? a < b : a > b;
    };
    for (Group& group : groups_) {
        if (isGrouped()) total(group);
        std::stable_sort(group.rows.begin(), group.rows.end(), [&](int a, int b) {
            return sortColumn_ == Module ? byText(moduleOf((*rows_)[a]), moduleOf((*rows_)[b]))
                                         : precedes(keyOf(a), keyOf(b), order_);
        });
    }
    const auto groupKey = [&](const Group& group) {
        return sortColumn_ == Time     ? group.total
               : sortColumn_ == Change ? group.time[1] / group.time[0]
                                       : keyOf(sortColumn_ == Snr && group.worst >= 0 ? group.worst : group.rows[0]);
    };
    std::stable_sort(groups_.begin(), groups_.end(), [&](const Group& a, const Group& b) {
        return sortColumn_ == Module ? byText(a.name, b.name) : precedes(groupKey(a), groupKey(b), order_);
    });
    endResetModel();
}

// An index's id is 0 for a group, and one more than its group's number for a row.
QModelIndex OpTableModel::index(int row, int column, const QModelIndex& parent) const {
    if (!hasIndex(row, column, parent)) return {};
    return createIndex(row, column, static_cast<quintptr>(parent.isValid() ? parent.row() + 1 : isGrouped() ? 0 : 1));
}

QModelIndex OpTableModel::parent(const QModelIndex& child) const {
    return isGrouped() && child.internalId() > 0 ? createIndex(static_cast<int>(child.internalId()) - 1, 0, quintptr{0})
                                                 : QModelIndex();
}

int OpTableModel::rowCount(const QModelIndex& parent) const {
    if (parent.isValid())
        return parent.internalId() == 0 && parent.column() == 0 ? static_cast<int>(groups_[parent.row()].rows.size())
                                                                : 0;
    return static_cast<int>(isGrouped() || groups_.empty() ? groups_.size() : groups_[0].rows.size());
}

int OpTableModel::columnCount(const QModelIndex& /*parent*/) const {
    return ColumnCount;
}

int OpTableModel::rowAt(const QModelIndex& index) const {
    return index.internalId() > 0 ? groups_[index.internalId() - 1].rows[index.row()] : -1;
}

QModelIndex OpTableModel::indexOf(int row) const {
    for (std::size_t group = 0; group < groups_.size(); ++group) {
        const std::vector<int>& rows = groups_[group].rows;
        if (const auto found = std::find(rows.begin(), rows.end(), row); found != rows.end())
            return createIndex(static_cast<int>(found - rows.begin()), 0, group + 1);
    }
    return {};
}

std::vector<int> OpTableModel::shownRows() const {
    std::vector<int> rows;
    for (const Group& group : groups_) rows.insert(rows.end(), group.rows.begin(), group.rows.end());
    return rows;
}

std::string OpTableModel::textOf(const OpRow& row, int column) const {
    switch (column) {
    case Op: return row.label();
    case Module: return moduleOf(row);
    case Time: return std::isnan(row.time[1]) ? "" : formatTicks(row.time[1], rows_->capture(1)->timeUnit);
    case Change:
        if (!row.leadsTimeGroup || std::isnan(row.timeGroup->time.change)) return {};
        return row.timeGroup->time.verdict == TimeChange::Verdict::NoMeasurableChange
                   ? "≈"
                   : formatChange(row.timeGroup->time.change) + (isMeasurable(row) ? "" : "?");
    case Snr: return row.tensors && row.tensors->diff.compared() ? formatSnr(row.tensors->diff) : "";
    default: return resultOf(row, rows_->comparison());
    }
}

std::string OpTableModel::textOf(const Group& group, int column) const {
    const auto suspects =
        std::count_if(group.rows.begin(), group.rows.end(), [&](int row) { return (*rows_)[row].suspect; });
    switch (column) {
    case Op: return fmt::format("{} ({})", group.name, group.rows.size());
    case Time: return group.total > 0 ? formatTicks(group.total, rows_->capture(1)->timeUnit) : "";
    case Change:
        if (group.time[0] == 0) return {};
        if (std::any_of(group.rows.begin(), group.rows.end(), [&](int row) { return isMeasurable((*rows_)[row]); }))
            return formatChange(group.time[1] / group.time[0] - 1);
        return std::any_of(group.rows.begin(), group.rows.end(),
                           [&](int row) { return textOf((*rows_)[row], Change) == "≈"; })
                   ? "≈"
                   : formatChange(group.time[1] / group.time[0] - 1) + "?";
    case Snr: return group.worst < 0 ? "" : textOf((*rows_)[group.worst], Snr);
    case Result: return suspects > 0 ? counted(suspects, "suspect") : "";
    default: return {};
    }
}

QVariant OpTableModel::data(const QModelIndex& index, int role) const {
    if (!index.isValid()) return {};
    const int column = index.column();
    const OpRow* row = rowAt(index) < 0 ? nullptr : &(*rows_)[rowAt(index)];
    switch (role) {
    case Qt::DisplayRole: return toQt(row ? textOf(*row, column) : textOf(groups_[index.row()], column));
    case Qt::TextAlignmentRole: return alignmentOf(column);
    case Qt::SizeHintRole: return column == Op ? QSize(0, QFontMetrics(QFont()).height() + 4) : QVariant();
    case Qt::ToolTipRole:
        if (row && column == Change && row->timeGroup)
            return plainTip(toQt(fmt::format("{} against {}: {}", counted(std::ssize(row->timeGroup->target), "op"),
                                             row->timeGroup->reference.size(), describe(row->timeGroup->time))));
        return row ? plainTip(toQt(fmt::format("{}\n{}\n{}", row->label(), placeOf(row->source),
                                               resultOf(*row, rows_->comparison())))
                                  .trimmed())
                   : QVariant();
    case Qt::FontRole: {
        QFont font;
        font.setWeight(QFont::DemiBold);
        return !row || row->suspect ? font : QVariant();
    }
    case Qt::ForegroundRole:
        if (!row) return column == Result ? theme().fail : theme().text;
        if (severityOf(*row) <= 1 && (column == Op || column == Result)) return theme().fail;
        if (column == Change && isMeasurable(*row))
            return row->timeGroup->time.change > 0 ? theme().fail : theme().pass;
        if (column == Result && row->output && row->tensors->diff.passes()) return theme().pass;
        return column == Module || column == Change || column == Result || row->side() == 0 ? theme().faint
                                                                                            : theme().text;
    default: return {};
    }
}

QVariant OpTableModel::headerData(int section, Qt::Orientation orientation, int role) const {
    if (orientation != Qt::Horizontal || section < 0 || section >= ColumnCount) return {};
    if (role == Qt::TextAlignmentRole) return alignmentOf(section);
    if (role == Qt::ToolTipRole && section == Change)
        return tr("≈ is no measurable change; ? marks a change seen in too few runs to be sure");
    if (role == Qt::ToolTipRole && section == Time) return tr("The target's median");
    return role == Qt::DisplayRole ? QString(headings[section]) : QVariant();
}

Table OpTableModel::table() const {
    Table table;
    for (int column = 0; column < ColumnCount; ++column)
        table.headings.push_back(fmt::format("{}{}", isNumeric(column) ? ">" : "", headings[column]));
    const auto add = [&](const auto& item) {
        auto& cells = table.rows.emplace_back();
        for (int column = 0; column < ColumnCount; ++column) cells.push_back(textOf(item, column));
    };
    for (const Group& group : groups_) {
        if (isGrouped()) add(group);
        for (const int row : group.rows) add((*rows_)[row]);
    }
    return table;
}

}  // namespace etscope
