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
    if (row.suspect) return 0;
    if (row.candidate || (fails && row.kind == OpRow::Kind::Output)) return 1;
    if (fails) return 2;
    return row.unmatched || row.skipped || row.unverified ? 3 : 4;
}

/// A sum of no figures is no figure.
void addKnown(double& sum, double amount) {
    if (!std::isnan(amount)) sum = std::isnan(sum) ? amount : sum + amount;
}

}  // namespace

OpTree::OpTree(const OpRows& rows, Options options)
    : rows_(&rows), options_(std::move(options)), itemOf_(rows.size(), -1), matches_(rows.size()) {
    std::vector<bool> shown(rows.size());
    for (int index = 0; index < rows.size(); ++index) {
        const OpRow& row = rows[index];
        if (row.partition < 0 && !std::isnan(row.time[Target])) wholeTime_ += row.time[Target];
        if (row.partition < 0 && !std::isnan(row.cycles)) wholeCycles_ += row.cycles;
        const bool isMatch =
            (row.side() == Target || options_.referenceOps) && matchesSearch(row, rows.comparison(), options_.filter);
        matches_[index] = isMatch;
        shown[index] = isMatch;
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
    const auto parentFor = [&](const OpRow& row) -> int {
        if (row.kind == OpRow::Kind::Weight) return groupFor("(weights)");
        if (options_.grouping != Grouping::OpType) return row.partition >= 0 ? itemOf_[row.partition] : 0;
        if (row.kind == OpRow::Kind::Output) return groupFor("(outputs)");
        return groupFor(row.opsInside > 0 ? row.backend : row.name);
    };
    for (int index = 0; index < rows.size(); ++index) {
        const OpRow& row = rows[index];
        if (!shown[index] || itemOf_[index] >= 0) continue;
        add(parentFor(row), row.module, index);
    }
    // A filtered module is only the sum of the ops that are left in it.
    const bool isWhole = trimmed(options_.filter).empty();
    if (isWhole) addLooseCycles();
    for (int item = size() - 1; item >= 0; --item) total(item);
    if (isWhole) takeModuleChanges();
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
    for (const Outline::Branch& branch : std::span(outline.branches).subspan(1)) {
        add(branch.parent, branch.name, branch.entry < 0 ? -1 : ops[branch.entry]);
        if (branch.entry < 0) items_.back().module = branch.module;
    }
}

/// A layer that a compiler added, such as a transpose, has no op, and counts with the module that it names.
void OpTree::addLooseCycles() {
    for (const OpTimes::LooseCycles& loose : rows_->times(Target).looseCycles()) {
        const int partition = itemOf(rows_->find(Target, loose.call.method, loose.call.instruction));
        const auto holdsIt = [&](int child) {
            return !items_[child].module.empty() && isWithin(loose.module, items_[child].module);
        };
        int home = partition;
        while (home >= 0 && std::ranges::any_of(items_[home].children, holdsIt))
            home = *std::ranges::find_if(items_[home].children, holdsIt);
        if (home != partition) addKnown(items_[home].cycles, loose.cycles);
    }
}

/// A module's change takes in layers that only one side has, and a backend's own, which have no rows.
void OpTree::takeModuleChanges() {
    std::map<std::string_view, int> places;
    for (const Item& item : items_) ++places[item.module];
    for (Item& item : items_) {
        const ModuleChange* change = places[item.module] == 1 ? rows_->changeOf(item.module) : nullptr;
        if (!change) continue;
        item.sides = change->times;
        // A sum of medians is not quite the median of the sums, which the profile gives.
        const auto takesMore = [&](int child) { return items_[child].time > change->times[Target]; };
        if (item.time > 0 && std::ranges::none_of(item.children, takesMore)) item.time = change->times[Target];
        item.changed = change->changed;
    }
}

void OpTree::total(int index) {
    Item& item = items_[index];
    for (const int each : item.children) {
        const Item& child = items_[each];
        item.first = item.first < 0 ? child.first : std::min(item.first, child.first);
        if (item.worst < 0 || isWorse((*rows_)[child.worst], (*rows_)[item.worst])) item.worst = child.worst;
        if (item.largestError < 0 || hasLargerError((*rows_)[child.largestError], (*rows_)[item.largestError]))
            item.largestError = child.largestError;
        item.ops += child.ops;
        item.calls += child.calls;
        item.suspects += child.suspects;
        addKnown(item.time, child.time);
        addKnown(item.cycles, child.cycles);
        for (const Side side : bothSides) item.sides[side] += child.sides[side];
        item.changed = item.changed || child.changed;
    }
    if (item.row < 0) return;
    // A partition has figures of its own, which take in those of its ops.
    const OpRow& row = (*rows_)[item.row];
    item.first = item.row;
    if (item.worst < 0 || !isWorse((*rows_)[item.worst], row)) item.worst = item.row;
    if (item.largestError < 0 || !hasLargerError((*rows_)[item.largestError], row)) item.largestError = item.row;
    item.ops = std::max(item.ops, 1);
    item.calls = row.calls;
    item.cycles = row.cycles;
    item.suspects += row.suspect ? 1 : 0;
    item.time = row.time[Target];
    if (!row.timeGroup || std::isnan(row.timeGroup->time.change)) return;
    const TimeChange& time = row.timeGroup->time;
    item.sides = {time.reference, time.target};
    item.changed = time.verdict != TimeChange::Verdict::NoMeasurableChange;
}

void OpTree::sort(Item& item) {
    const auto keyOf = [&](const Item& each) -> double {
        switch (options_.sortColumn) {
        case Time: return each.time;
        case Change: return each.sides[Target] / each.sides[Reference];
        case Calls: return static_cast<double>(each.calls);
        case Cycles: return each.cycles;
        case Snr: return -(*rows_)[each.largestError].relativeError();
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
        order.push_back(pending.back());
        const Item& item = items_[order.back()];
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

std::string OpTree::headingOf(int column) const {
    constexpr std::array<const char*, ColumnCount> headings = {"Op",     "Module", "Time", "Calls",
                                                               "Cycles", "Change", "SNR",  "Result"};
    if (rows_ && column == Time && rows_->capture(Target)->kind == Capture::Kind::Trace) return "Total";
    if (rows_ && column == Cycles && rows_->times(Target).cyclesAreEstimates()) return "Est. cycles";
    return headings[column];
}

double OpTree::shareOf(int item, int column) const {
    return column == Time     ? items_[item].time / wholeTime_
           : column == Cycles ? items_[item].cycles / wholeCycles_
                              : NAN;
}

std::string OpTree::asideOf(int index) const {
    const Item& item = items_[index];
    if (item.row < 0) return options_.grouping == Grouping::Module ? "" : textOf(index, Module);
    const OpRow& row = (*rows_)[item.row];
    if (row.partition < 0) return contains(row.name, item.name) ? "" : item.name;
    return item.name.empty() || item.name == row.name || options_.grouping == Grouping::OpType ? "" : row.name;
}

std::string OpTree::snrText(const Item& item) const {
    // A partition's own figure is that of its outputs, which the device gave.
    const OpRow& row = (*rows_)[item.row >= 0 ? item.row : item.largestError];
    if (row.unverified) return "unknown";
    // A weight with a batch norm folded in is meant to differ.
    if (!row.tensors || !row.tensors->diff.compared() || (row.weight && row.weight->change == "folded")) return {};
    return (row.isSimulated() ? "≈" : "") + formatSnr(row.tensors->diff);
}

std::string OpTree::textOf(int index, int column) const {
    const Item& item = items_[index];
    const OpRow* row = item.row < 0 ? nullptr : &(*rows_)[item.row];
    switch (column) {
    case Op:
        if (!row) return item.name;
        if (row->partition < 0) return row->label();
        if (options_.grouping == Grouping::OpType) return row->module.empty() ? row->label() : moduleTitle(row->module);
        return item.name.empty() ? row->name : moduleTitle(item.name);
    case Module:
        return row ? item.name
                   : counted(item.ops,
                             items_[item.children[0]].row >= 0 && (*rows_)[item.first].weight ? "weight" : "op");
    case Time: return std::isnan(item.time) ? "" : formatTicks(item.time, rows_->capture(Target)->timeUnit);
    case Calls: return item.calls > 0 ? grouped(item.calls) : "";
    case Cycles: return std::isnan(item.cycles) ? "" : grouped(std::llround(item.cycles));
    case Change:
        // The ops of a partition that have a change need not be all of it.
        if (!(item.sides[Reference] > 0) || (row && !row->timeGroup)) return {};
        return item.changed ? formatChange(item.sides[Target] / item.sides[Reference] - 1) : "none";
    case Snr: return snrText(item);
    default:
        if (row && item.row == options_.marked) return "marked";
        if (item.suspects > 0 && !(row && row->suspect)) return counted(item.suspects, "suspect");
        return row ? resultOf(*row, rows_->comparison()) : "";
    }
}

Table OpTree::table() const {
    std::vector<int> columns;
    for (int column = 0; column < ColumnCount; ++column) {
        const bool isIdle = (column == Calls && items_[0].calls == 0) || (column == Cycles && !(wholeCycles_ > 0));
        if (!isIdle) columns.push_back(column);
    }
    Table table;
    for (const int column : columns)
        table.headings.push_back(fmt::format("{}{}", column >= Time && column <= Snr ? ">" : "", headingOf(column)));
    for (const int item : inOrder()) {
        TableRow& cells = table.rows.emplace_back();
        for (const int column : columns) cells.emplace_back(textOf(item, column));
        // There is no indentation to say what a row lies in.
        if (const int row = items_[item].row; row >= 0) {
            cells[Op] = (*rows_)[row].label();
            cells[Module] = (*rows_)[row].module;
        }
    }
    return table;
}

}  // namespace etscope
