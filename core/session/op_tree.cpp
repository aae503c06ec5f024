#include "core/session/op_tree.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

/// Sorting by result puts the worst first.
int severityOf(const OpRow& row) {
    const bool fails = row.tensors && row.tensors->diff.fails();
    return row.suspect                                                   ? 0
           : row.candidate || (fails && row.kind == OpRow::Kind::Output) ? 1
           : fails                                                       ? 2
           : row.unmatched || row.skipped                                ? 3
                                                                         : 4;
}

}  // namespace

OpTree::OpTree(const OpRows& rows, Options options)
    : rows_(&rows), options_(std::move(options)), itemOf_(rows.size(), -1), matches_(rows.size()) {
    std::vector<bool> shown(rows.size());
    for (int index = 0; index < rows.size(); ++index) {
        const OpRow& row = rows[index];
        if (row.partition < 0 && !std::isnan(row.time[Target])) wholeTime_ += row.time[Target];
        shown[index] = matches_[index] =
            (row.side() == Target || options_.referenceOps) && matchesSearch(row, rows.comparison(), options_.filter);
        if (shown[index] && row.partition >= 0 && options_.grouping != Grouping::OpType) shown[row.partition] = true;
    }
    std::vector<int> ops;
    for (int index = 0; index < rows.size() && options_.grouping == Grouping::Module; ++index) {
        if (shown[index] && rows[index].kind == OpRow::Kind::Op) ops.push_back(index);
    }
    addModules(ops);
    std::map<std::string, int> groups;
    const auto groupFor = [&](const std::string& name) {
        if (!groups.contains(name)) groups[name] = add(0, name, -1);
        return groups[name];
    };
    for (int index = 0; index < rows.size(); ++index) {
        const OpRow& row = rows[index];
        if (!shown[index] || itemOf_[index] >= 0) continue;
        const bool byType = options_.grouping == Grouping::OpType;
        add(row.kind == OpRow::Kind::Weight ? groupFor("(weights)")
            : byType                        ? groupFor(row.kind == OpRow::Kind::Output ? "(outputs)"
                                                       : row.opsInside > 0             ? row.backend
                                                                                       : row.name)
            : row.partition >= 0            ? itemOf_[row.partition]
                                            : 0,
            row.module, index);
    }
    for (int item = size() - 1; item >= 0; --item) total(item);
    for (Item& item : items_) sort(item);
}

int OpTree::add(int parent, std::string name, int row) {
    items_[parent].children.push_back(size());
    if (row >= 0) itemOf_[row] = size();
    items_.push_back({std::move(name), row, parent});
    return size() - 1;
}

void OpTree::addModules(const std::vector<int>& ops) {
    std::vector<Outline::Entry> entries;
    entries.reserve(ops.size());
    for (const int index : ops) {
        const OpRow& row = (*rows_)[index];
        entries.push_back(
            {row.module,
             row.partition < 0 ? -1 : static_cast<int>(std::ranges::lower_bound(ops, row.partition) - ops.begin())});
    }
    const Outline outline(entries);
    for (const Outline::Branch& branch : std::span(outline.branches).subspan(1))
        add(branch.parent, branch.name, branch.entry < 0 ? -1 : ops[branch.entry]);
}

void OpTree::total(int index) {
    Item& item = items_[index];
    for (const int each : item.children) {
        const Item& child = items_[each];
        item.first = item.first < 0 ? child.first : std::min(item.first, child.first);
        if (item.worst < 0 || isWorse((*rows_)[child.worst], (*rows_)[item.worst])) item.worst = child.worst;
        item.ops += child.ops;
        item.suspects += child.suspects;
        if (!std::isnan(child.time)) item.time = std::isnan(item.time) ? child.time : item.time + child.time;
        for (const Side side : bothSides) item.sides[side] += child.sides[side];
        item.measurable = item.measurable || child.measurable;
        item.steady = item.steady || child.steady;
    }
    if (item.row < 0) return;
    // A partition has figures of its own, which take in those of its ops.
    const OpRow& row = (*rows_)[item.row];
    item.first = item.row;
    if (item.worst < 0 || !isWorse((*rows_)[item.worst], row)) item.worst = item.row;
    item.ops = std::max(item.ops, 1);
    item.suspects += row.suspect ? 1 : 0;
    item.time = row.time[Target];
    if (!row.leadsTimeGroup || std::isnan(row.timeGroup->time.change)) return;
    const TimeChange& time = row.timeGroup->time;
    item.sides = {time.reference, time.reference * (1 + time.change)};
    item.measurable = time.verdict >= TimeChange::Verdict::Faster;
    item.steady = time.verdict == TimeChange::Verdict::NoMeasurableChange;
}

void OpTree::sort(Item& item) {
    const auto keyOf = [&](const Item& each) -> double {
        switch (options_.sortColumn) {
        case Time: return each.time;
        case Change: return each.sides[Target] / each.sides[Reference];
        case Snr: return -(*rows_)[each.worst].relativeError();
        case Result: return severityOf((*rows_)[each.worst]);
        default: return each.first;
        }
    };
    std::ranges::stable_sort(item.children, [&](int first, int second) {
        const Item& a = items_[options_.descending ? second : first];
        const Item& b = items_[options_.descending ? first : second];
        if (options_.sortColumn == Module) return naturalLess(a.name, b.name);
        // What is not known sorts last, whichever the order.
        return std::isnan(keyOf(a)) || std::isnan(keyOf(b)) ? !std::isnan(keyOf(items_[first])) : keyOf(a) < keyOf(b);
    });
    for (int i = 0; i < std::ssize(item.children); ++i) items_[item.children[i]].position = i;
}

std::vector<int> OpTree::inOrder() const {
    std::vector<int> order;
    for (std::vector pending = {0}; !pending.empty();) {
        const Item& item = items_[order.emplace_back(pending.back())];
        pending.pop_back();
        pending.insert(pending.end(), item.children.rbegin(), item.children.rend());
    }
    order.erase(order.begin());
    return order;
}

std::vector<int> OpTree::shownRows() const {
    std::vector<int> rows;
    for (const int item : inOrder()) {
        if (items_[item].row >= 0 && matches_[items_[item].row]) rows.push_back(items_[item].row);
    }
    if (options_.sortColumn == Op && !options_.descending && options_.grouping == Grouping::Module)
        std::ranges::sort(rows);
    return rows;
}

std::string OpTree::textOf(int index, int column) const {
    const Item& item = items_[index];
    const OpRow* row = item.row < 0 ? nullptr : &(*rows_)[item.row];
    const TensorPair* tensors = row ? row->tensors : (*rows_)[item.worst].tensors;
    switch (column) {
    case Op:
        if (!row) return item.name;
        return row->partition >= 0 && options_.grouping != Grouping::OpType ? row->name : row->label();
    case Module:
        return row ? item.name
                   : counted(item.ops,
                             items_[item.children[0]].row >= 0 && (*rows_)[item.first].weight ? "weight" : "op");
    case Time: return std::isnan(item.time) ? "" : formatTicks(item.time, rows_->capture(Target)->timeUnit);
    case Change:
        if (item.sides[Reference] == 0) return {};
        if (item.steady && !item.measurable) return "≈";
        return formatChange(item.sides[Target] / item.sides[Reference] - 1) + (item.measurable ? "" : "?");
    case Snr:
        // A weight with a batch norm folded in is meant to differ.
        if (const WeightPair* weight = (row ? *row : (*rows_)[item.worst]).weight; weight && weight->change == "folded")
            return {};
        if (!tensors || !tensors->diff.compared()) return {};
        return ((row ? *row : (*rows_)[item.worst]).isSimulated() ? "≈" : "") + formatSnr(tensors->diff);
    default:
        if (row && item.row == options_.marked) return "marked";
        return item.suspects > 0 && !(row && row->suspect) ? counted(item.suspects, "suspect")
               : row                                       ? resultOf(*row, rows_->comparison())
                                                           : "";
    }
}

Table OpTree::table() const {
    Table table;
    for (int column = 0; column < ColumnCount; ++column)
        table.headings.push_back(fmt::format("{}{}", column >= Time && column <= Snr ? ">" : "", headings[column]));
    for (const int item : inOrder()) {
        TableRow& cells = table.rows.emplace_back();
        for (int column = 0; column < ColumnCount; ++column) cells.emplace_back(textOf(item, column));
        // There is no indentation to say what a row lies in.
        if (const int row = items_[item].row; row >= 0)
            cells[Op] = (*rows_)[row].label(), cells[Module] = (*rows_)[row].module;
    }
    return table;
}

}  // namespace etscope
