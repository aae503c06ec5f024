#include "widgets/op_rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/analysis/compare/runs.h"
#include "core/analysis/graph/partition.h"
#include "core/base/text.h"
#include "core/report/wording.h"

namespace etscope {

std::string OpRow::label() const {
    return kind == Kind::Op ? fmt::format("#{} {}", instruction, name) : name;
}

OpRows::OpRows(const Comparison& comparison)
    : comparison_(comparison),
      captures_{comparison.reference ? comparison.reference->capture.get() : nullptr,
                comparison.target->capture.get()} {
    // Loose tensors are outputs, and nothing more.
    if (captures_[1]->kind != Capture::Kind::Tensors) addOps();
    addOutputs();
    for (const WeightPair& weight : comparison.weights) {
        rows_.push_back({.kind = OpRow::Kind::Weight,
                         .key = "weight " + weight.name,
                         .ops = {OpRef(), weight.reader},
                         .name = weight.name,
                         .source = sourceOf(*captures_[1], weight.reader),
                         .tensors = &weight.tensors,
                         .weight = &weight});
    }
    for (const OpRef op : comparison.unmatched[0]) {
        if (!comparison.isLoose()) add({.ops = {op, OpRef()}, .unmatched = true});
    }
    for (const Suspect& suspect : comparison.suspects) {
        if (const int row = find(1, suspect.op); row >= 0) rows_[row].suspect = &suspect;
    }
    for (const SkippedOp& skipped : comparison.replay.skipped) {
        if (const int row = find(1, skipped.op); row >= 0) rows_[row].skipped = &skipped;
    }
    addTimes();
}

OpRow& OpRows::add(OpRow row) {
    const int side = row.side();
    const Capture& capture = *captures_[side];
    const Step& step = row.ops[side].in(capture);
    const MethodInfo* method = capture.methodOf(capture.runs[row.ops[side].run]);
    row.instruction = step.instruction;
    row.name = shortName(capture.nameOf(step));
    row.backend = step.kind == OpKind::Delegate ? row.name : "CPU";
    row.source = sourceOf(capture, row.ops[side]);
    // A partition of one op, perhaps with its activation, is best known by that op.
    if (const auto inner = opsInside(capture, capture.runs[row.ops[side].run], step);
        !inner.empty() && inner.size() <= 2)
        row.name = "[" + shortName(inner[0]) + (inner.size() > 1 ? ", " + shortName(inner[1]) : "") + "]";
    if (side == 1 && row.ops[0].exists() && (!row.source || step.kind == OpKind::Delegate) &&
        sourceOf(*captures_[0], row.ops[0]))
        row.source = sourceOf(*captures_[0], row.ops[0]);
    row.key = fmt::format("{} {} #{}.{}", side == 0 ? "reference" : "target", method ? method->name : "",
                          step.instruction, step.occurrence);
    for (const int each : {0, 1}) {
        if (!row.ops[each].exists()) continue;
        const Step& own = row.ops[each].in(*captures_[each]);
        const auto [entry, isNew] = byOp_.try_emplace(
            {each, captures_[each]->runs[row.ops[each].run].method, own.instruction, own.occurrence}, size());
        if (!isNew && each == 1)
            row.sharesTime = true,
            row.key += fmt::format(" from #{}", row.ops[0].exists() ? row.ops[0].in(*captures_[0]).instruction : -1);
        if (!isNew && each == 1 && row.relativeError() > rows_[entry->second].relativeError()) entry->second = size();
    }
    return rows_.emplace_back(std::move(row));
}

void OpRows::addOps() {
    const Capture& target = *captures_[1];
    std::map<OpKey, std::vector<OpRow>> inOrder;
    for (const OpPair& pair : comparison_.ops) {
        inOrder[keyOf(target, pair.target)].push_back(
            {.ops = {captures_[0] ? pair.reference : OpRef(), pair.target}, .pair = &pair, .tensors = pair.worst()});
    }
    for (const OpRef op : comparison_.unmatched[1])
        inOrder[keyOf(target, op)].push_back({.ops = {OpRef(), op}, .unmatched = true});
    // A capture by itself shows the run that is furthest from what was expected.
    const RunPair* worst = comparison_.worstOutput().first;
    std::vector<int> runs = {worst ? worst->target : comparison_.options.targetRun.value_or(0)};
    for (const RunPair& pair : comparison_.runs) runs.push_back(pair.target);
    runs.insert(runs.end(), comparison_.unpairedRuns[1].begin(), comparison_.unpairedRuns[1].end());
    std::set<std::uint64_t> seen;
    for (const int run : runs) {
        if (!seen.insert(target.runs[run].structure).second) continue;
        for (int step = 0; step < std::ssize(target.runs[run].steps); ++step) {
            const OpRef op{run, step};
            // A trace calls the same op or kernel over and over, and one row stands for all of that.
            if (target.kind == Capture::Kind::Trace && op.in(target).occurrence > 0) continue;
            if (op.in(target).isOp() && !inOrder.contains(keyOf(target, op)))
                inOrder[keyOf(target, op)].push_back({.ops = {OpRef(), op}});
        }
    }
    for (auto& entry : inOrder) {
        for (OpRow& row : entry.second) add(std::move(row));
    }
}

void OpRows::addOutputs() {
    const Capture& target = *captures_[1];
    std::map<std::pair<int, int>, OpRow> worst;
    const auto note = [&](int referenceRun, int run, int slot, const OutputPair* output) {
        const int method = target.runs[run].method;
        const std::string of = method >= 0 && target.methods.size() > 1 ? " of " + target.methods[method].name : "";
        OpRow row{.kind = OpRow::Kind::Output,
                  .ops = {OpRef{referenceRun}, OpRef{run, output ? output->targetStep : -1}},
                  .instruction = slot,
                  .name = outputName(target, run, slot) + of,
                  .tensors = output ? &output->tensors : nullptr,
                  .output = output};
        row.key = row.name;
        if (row.ops[1].exists()) row.source = sourceOf(target, row.ops[1]);
        const auto rank = [](const OpRow& each) {
            return std::pair(each.tensors && each.tensors->diff.fails(),
                             std::isnan(each.relativeError()) ? -1 : each.relativeError());
        };
        if (const auto [entry, isNew] = worst.try_emplace({method, slot}, row);
            !isNew && rank(row) > rank(entry->second))
            entry->second = row;
    };
    for (const RunPair& pair : comparison_.runs) {
        std::vector<const OutputPair*> bySlot(target.runs[pair.target].outputs.size());
        for (const OutputPair& output : pair.outputs) bySlot[output.tensors.slot] = &output;
        for (int slot = 0; slot < std::ssize(bySlot); ++slot) note(pair.reference, pair.target, slot, bySlot[slot]);
    }
    for (auto& entry : worst) rows_.push_back(std::move(entry.second));
}

void OpRows::addTimes() {
    for (const int side : {0, 1}) {
        if (!captures_[side]) continue;
        const Capture& capture = *captures_[side];
        const std::optional<int> chosen = side == 0 ? comparison_.options.referenceRun : comparison_.options.targetRun;
        std::map<std::pair<int, int>, double> medians;
        for (const OpTiming& op : chosen ? std::vector<OpTiming>() : opTimings(capture))
            medians[{op.method, op.instruction}] = op.time.p50;
        for (OpRow& row : rows_) {
            const OpRef op = row.ops[side];
            if (row.kind != OpRow::Kind::Op || !op.exists() || op.in(capture).event < 0) continue;
            row.time[side] = chosen ? static_cast<double>(capture.runs[op.run].events[op.in(capture).event].duration())
                                    : medians[{capture.runs[op.run].method, op.in(capture).instruction}];
        }
    }
    std::map<std::pair<int, int>, const TimeGroup*> groups;
    std::map<const TimeGroup*, OpRow*> mains;
    for (const TimeComparison& time : comparison_.times) {
        for (const TimeGroup& group : time.groups) {
            for (const OpRef op : group.target) groups[{time.method, op.in(*captures_[1]).instruction}] = &group;
        }
    }
    for (OpRow& row : rows_) {
        if (row.kind != OpRow::Kind::Op || row.side() == 0) continue;
        if (const auto group = groups.find({captures_[1]->runs[row.ops[1].run].method, row.instruction});
            group != groups.end())
            row.timeGroup = group->second;
        if (!row.timeGroup) continue;
        // The figures of a row must agree, and the change leaves warm-up out.
        if (row.timeGroup->target.size() == 1 && !std::isnan(row.timeGroup->time.target))
            row.time[1] = row.timeGroup->time.target;
        OpRow*& main = mains[row.timeGroup];
        if (!main || row.time[1] > main->time[1]) main = &row;
    }
    for (const auto& entry : mains) entry.second->leadsTimeGroup = true;
    // An op inside a partition, or before a folded batch norm, has no pair: it leads to the op that does its work.
    for (const auto& [key, group] : groups) {
        const int row = find(1, key.first, key.second);
        if (group->target[0].in(*captures_[1]).instruction != key.second || row < 0) continue;
        for (const OpRef op : group->reference)
            byOp_.try_emplace({0, captures_[0]->runs[op.run].method, op.in(*captures_[0]).instruction, 0}, row);
    }
}

int OpRows::find(int side, int method, int instruction, std::uint32_t occurrence) const {
    const auto found = byOp_.find({side, method, instruction, occurrence});
    return found != byOp_.end() ? found->second : occurrence > 0 ? find(side, method, instruction) : -1;
}

int OpRows::find(int side, OpRef op) const {
    const Step& step = op.in(*captures_[side]);
    return find(side, captures_[side]->runs[op.run].method, step.instruction, step.occurrence);
}

int OpRows::find(const std::string& key) const {
    const auto found = std::find_if(rows_.begin(), rows_.end(), [&](const OpRow& row) { return row.key == key; });
    return found == rows_.end() ? -1 : static_cast<int>(found - rows_.begin());
}

int OpRows::answer() const {
    if (!comparison_.suspects.empty()) return find(1, comparison_.suspects[0].op);
    const auto rank = [](const OpRow& row) {
        const bool compared = row.output && row.tensors->diff.status != TensorDiff::Status::NoData;
        return std::tuple(compared, compared && row.tensors->diff.fails(),
                          compared                  ? row.relativeError()
                          : std::isnan(row.time[1]) ? -1
                                                    : row.time[1]);
    };
    const auto best =
        std::max_element(rows_.begin(), rows_.end(), [&](const OpRow& a, const OpRow& b) { return rank(a) < rank(b); });
    return best == rows_.end() ? -1 : static_cast<int>(best - rows_.begin());
}

}  // namespace etscope
