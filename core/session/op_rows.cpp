#include "core/session/op_rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "core/compare/runs.h"
#include "core/formats/executorch/export_graph.h"
#include "core/ops/op_table.h"
#include "core/report/wording.h"

namespace etscope {

std::string OpRow::label() const {
    if (kind != Kind::Op) return name;
    if (node.empty()) return fmt::format("#{} {}", instruction, name);
    return module.empty() ? fmt::format("{} in #{}", name, instruction) : layerLabel(module, name);
}

std::string resultOf(const OpRow& row, const Comparison& comparison) {
    if (row.suspect) return row.suspect->isSpread() ? "differs" : "suspect";
    if (row.candidate) return "candidate";
    if (row.weight) return row.weight->change;
    if (row.skipped || row.unverified) return "unjudged";
    if (row.unmatched) return row.side() == Reference ? "ref. only" : "unmatched";
    if (comparison.kind == Comparison::Kind::Replay && row.partition < 0) return row.pair ? "healthy" : "";
    if (!row.tensors) return {};
    const TensorDiff& diff = row.tensors->diff;
    if (!diff.compared()) return diff.fails() ? "shape" : "no data";
    if (row.isSimulated()) return "simulated";
    // Until the ops have been examined, noise may yet excuse it.
    if (comparison.options.outputsOnly && !diff.passes()) return "differs";
    // Only outputs pass or fail: the other ops explain why.
    if (row.kind == OpRow::Kind::Output) return diff.passes() ? "pass" : "fail";
    if (!diff.passes()) return "differs";
    return diff.maxAbs == 0 ? "equal" : "close";
}

bool matchesSearch(const OpRow& row, const Comparison& comparison, std::string_view words) {
    if (trimmed(words).empty()) return true;
    const std::string text = lowerCase(fmt::format("{} {} {} {} {} {}", row.label(), row.node,
                                                   row.backend == "CPU" || row.partition >= 0 ? "" : row.backend,
                                                   row.module, placeOf(row.source), resultOf(row, comparison)));
    return std::ranges::all_of(split(words, ' '),
                               [&](std::string_view word) { return contains(text, lowerCase(word)); });
}

bool hasLargerError(const OpRow& a, const OpRow& b) {
    const auto errorOf = [](const OpRow& row) {
        const bool meant = row.weight && row.weight->change == "folded";
        return meant || std::isnan(row.relativeError()) ? -1 : row.relativeError();
    };
    return errorOf(a) > errorOf(b);
}

bool isWorse(const OpRow& a, const OpRow& b) {
    return (a.suspect != nullptr) == (b.suspect != nullptr) ? hasLargerError(a, b) : a.suspect != nullptr;
}

OpRows::OpRows(const Diagnosis& comparison) : OpRows(comparison, {nullptr, nullptr}) {}

OpRows::OpRows(const Diagnosis& comparison, std::array<const BackendWork*, 2> work)
    : diagnosis_(comparison),
      captures_{comparison.reference ? comparison.reference->capture.get() : nullptr,
                comparison.target->capture.get()} {
    for (const Side side : bothSides) {
        if (captures_[side]) homes_[side].emplace(*captures_[side]);
    }
    if (comparison.reference)
        times_[Reference].emplace(*comparison.reference, work[Reference], comparison.options.referenceRun);
    times_[Target].emplace(*comparison.target, work[Target], comparison.options.targetRun);
    // Loose tensors are outputs, and nothing more.
    if (captures_[Target]->kind != Capture::Kind::Tensors) addOps();
    addOutputs();
    for (const WeightPair& weight : comparison.weights) {
        rows_.push_back({.kind = OpRow::Kind::Weight,
                         .key = "weight " + weight.name,
                         .ops = {OpRef(), weight.reader},
                         .name = weight.name,
                         .source = sourceOf(*captures_[Target], weight.reader),
                         .tensors = &weight.tensors,
                         .weight = &weight});
    }
    for (const OpRef op : comparison.unmatched[0]) {
        if (!comparison.isLoose() && find(Reference, op) < 0) add({.ops = {op, OpRef()}, .unmatched = true});
    }
    leadFoldedLayersToTheirNorms();
    addSuspects();
    const bool isOnlyTimed = comparison.ran() && std::ranges::none_of(captures_[Target]->runs, &Run::hasValues);
    for (const SkippedOp& skipped : comparison.coverage().skipped) {
        if (isOnlyTimed) break;
        // Against another capture, an op that was not replayed still has its figures.
        if (const int row = find(Target, skipped.op); row >= 0 && !comparison.reference) rows_[row].skipped = &skipped;
    }
    for (const PartitionCheck& check : comparison.partitions()) {
        if (const int row = find(Target, check.op); row >= 0) rows_[row].check = &check;
    }
    markUnverified();
    addTimes();
}

/// A simulation of a partition that is wrong shows what the graph says. Its figures would clear ops that may be at
/// fault.
void OpRows::markUnverified() {
    std::set<int> wrong;
    for (int index = 0; index < size(); ++index) {
        const OpRow& row = rows_[index];
        const bool ofBackend = row.suspect && row.suspect->stage == Stage::Kernel &&
                               row.suspect->basis == Suspect::Basis::Replay && !row.suspect->shared;
        if (ofBackend || (row.check && row.check->agrees == false))
            wrong.insert(row.partition >= 0 ? row.partition : index);
    }
    for (OpRow& row : rows_) {
        if (!wrong.contains(row.partition) || !row.tensors || !row.tensors->target.isSimulated()) continue;
        row.unverified = true;
        row.tensors = nullptr;
    }
}

void OpRows::addSuspects() {
    for (const Suspect& suspect : diagnosis_.suspects) {
        if (const int row = find(Target, suspect.op); row >= 0 && !rows_[row].suspect) rows_[row].suspect = &suspect;
        for (const OpRef op : suspect.candidates) {
            const int row = find(Target, op);
            if (row >= 0 && (rows_[row].partition >= 0 || !op.inner)) rows_[row].candidate = true;
        }
    }
}

void OpRows::add(OpRow row) {
    const Side side = row.side();
    const Capture& capture = *captures_[side];
    const OpRef op = row.ops[side];
    const Step& step = op.in(capture);
    const MethodInfo* method = capture.methodOf(capture.runs[op.run]);
    row.instruction = step.instruction;
    row.name = shortName(capture, op);
    row.backend = step.kind == OpKind::Delegate ? shortName(capture.nameOf(step)) : "CPU";
    row.source = sourceOf(capture, op);
    row.module = homes_[side]->of(op.id(capture));
    row.key = fmt::format("{} {} #{}.{}", side == Reference ? "reference" : "target", method ? method->name : "",
                          step.instruction, step.occurrence);
    if (op.inner) {
        row.node = nodeOf(capture, op.id(capture))->name;
        row.key += "/" + row.node;
        row.partition = side == Target ? find(side, op.call()) : -1;
        if (row.partition >= 0) ++rows_[row.partition].opsInside;
    }
    // A partition of one op, perhaps with its activation, is best known by that op, and a larger one by its module.
    if (const auto inner = workInside(capture, op.id(capture)); !inner.empty() && inner.size() <= 2) {
        row.name = "[" + shortName(inner[0]) + (inner.size() > 1 ? ", " + shortName(inner[1]) : "") + "]";
    } else if (!inner.empty() && !row.module.empty()) {
        row.name = "[" + row.module + "]";
    }
    // The reference's op for a partition is only the last of those that it holds.
    if (!row.source && step.kind != OpKind::Delegate && side == Target && row.ops[Reference].exists()) {
        row.source = sourceOf(*captures_[Reference], row.ops[Reference]);
        row.module = homes_[Reference]->of(row.ops[Reference].id(*captures_[Reference]));
    }
    const auto index = [&](Side each, OpRef own) {
        const Step& call = own.in(*captures_[each]);
        const auto [entry, isNew] = byOp_.try_emplace(
            {each, captures_[each]->runs[own.run].method, call.instruction, call.occurrence, own.inner}, size());
        if (!isNew && each == Reference && op.inner && rows_[entry->second].opsInside > 0) entry->second = size();
    };
    for (const OpPair* pair : row.pairs) {
        if (captures_[Reference]) index(Reference, pair->reference);
    }
    index(side, op);
    rows_.push_back(std::move(row));
}

void OpRows::addOps() {
    const Capture& target = *captures_[Target];
    std::map<OpKey, OpRow> inOrder;
    const auto rowFor = [&](OpRef op) -> OpRow& {
        return inOrder.try_emplace(keyOf(target, op), OpRow{.ops = {OpRef(), op}}).first->second;
    };
    for (const auto* pairs : {&diagnosis_.ops, &diagnosis_.innerOps}) {
        for (const OpPair& pair : *pairs) {
            rowFor(pair.target.call());
            OpRow& row = rowFor(pair.target);
            row.pairs.push_back(&pair);
            // What was logged comes before what was simulated.
            const bool stays = row.tensors && !row.isSimulated() && pairs == &diagnosis_.innerOps;
            if (row.pair && (stays || (row.tensors && !(pair.relativeError() > row.relativeError())))) continue;
            row.ops = {captures_[Reference] ? pair.reference : OpRef(), pair.target};
            row.pair = &pair;
            row.tensors = pair.worst();
        }
    }
    for (const OpRef op : diagnosis_.unmatched[Target]) rowFor(op).unmatched = !rowFor(op).pair;
    // A capture by itself shows the run that is furthest from what was expected.
    const RunPair* worst = diagnosis_.worstOutput().first;
    std::vector<RunId> runs = {worst ? worst->target : RunId(diagnosis_.options.targetRun.value_or(0))};
    for (const RunPair& pair : diagnosis_.runs) runs.push_back(pair.target);
    runs.insert(runs.end(), diagnosis_.unpairedRuns[1].begin(), diagnosis_.unpairedRuns[1].end());
    std::set<std::uint64_t> seen;
    for (const RunId run : runs) {
        if (!seen.insert(target.runs[run].structure).second) continue;
        for (int step = 0; step < std::ssize(target.runs[run].steps); ++step) {
            const OpRef op{run, step};
            // A trace calls the same op or kernel over and over, and one row stands for all of that.
            if (target.kind == Capture::Kind::Trace && op.in(target).occurrence > 0) continue;
            if (!op.in(target).isOp()) continue;
            const OpRef call = rowFor(op).ops[Target];
            for (const InnerId inner : opsInside(target, op.id(target))) rowFor({call.run, call.step, inner});
        }
    }
    std::vector<std::pair<OpKey, OpRow*>> placed;
    for (auto& [key, row] : inOrder) {
        const OpRef op = row.ops[Target];
        placed.emplace_back(key, &row);
        std::get<4>(placed.back().first) = op.inner ? homes_[Target]->placeOf(op.id(target)) : -1;
    }
    std::ranges::stable_sort(placed, {}, &std::pair<OpKey, OpRow*>::first);
    for (const auto& entry : placed) add(std::move(*entry.second));
}

/// A layer whose batch norm the target folded into it has no pair, since the target's op gives the norm's result.
void OpRows::leadFoldedLayersToTheirNorms() {
    for (int row = 0; row < size(); ++row) {
        const OpRef op = rows_[row].ops[Reference];
        if (!op.exists() || !op.inner || !rows_[row].ops[Target].inner) continue;
        const Capture& reference = *captures_[Reference];
        const OpId call = op.call().id(reference);
        const ExportNode& norm = *nodeOf(reference, op.id(reference));
        if (!ruleOf(norm.op).is(Trait::BatchNorm) || norm.arguments.empty()) continue;
        for (const InnerId layer : opsInside(reference, call)) {
            if (nodeOf(reference, {call.method, call.instruction, layer})->outputs == norm.arguments[0].tensors)
                byOp_.try_emplace({Reference, call.method, call.instruction, op.in(reference).occurrence, layer}, row);
        }
    }
}

void OpRows::addOutputs() {
    const Capture& target = *captures_[Target];
    std::map<std::pair<int, int>, OpRow> worst;
    const auto note = [&](RunId referenceRun, RunId run, int slot, const OutputPair* output) {
        const int method = target.runs[run].method;
        const std::string of = method >= 0 && target.methods.size() > 1 ? " of " + target.methods[method].name : "";
        OpRow row{.kind = OpRow::Kind::Output,
                  .ops = {OpRef{referenceRun}, OpRef{run, output ? output->targetStep : -1}},
                  .instruction = slot,
                  .name = outputName(target, run, slot) + of,
                  .tensors = output ? &output->tensors : nullptr,
                  .output = output};
        row.key = row.name;
        if (row.ops[Target].exists()) row.source = sourceOf(target, row.ops[Target]);
        const auto rank = [](const OpRow& each) {
            return std::pair(each.tensors && each.tensors->diff.fails(),
                             std::isnan(each.relativeError()) ? -1 : each.relativeError());
        };
        if (const auto [entry, isNew] = worst.try_emplace({method, slot}, row);
            !isNew && rank(row) > rank(entry->second))
            entry->second = row;
    };
    for (const RunPair& pair : diagnosis_.runs) {
        std::vector<const OutputPair*> bySlot(target.runs[pair.target].outputs.size());
        for (const OutputPair& output : pair.outputs) bySlot[output.tensors.slot] = &output;
        for (int slot = 0; slot < std::ssize(bySlot); ++slot) note(pair.reference, pair.target, slot, bySlot[slot]);
    }
    for (auto& entry : worst) rows_.push_back(std::move(entry.second));
}

int OpRows::find(Side side, int method, int instruction, std::uint32_t occurrence, InnerId inner) const {
    const auto found = byOp_.find({side, method, instruction, occurrence, inner});
    if (found != byOp_.end()) return found->second;
    return occurrence > 0 ? find(side, method, instruction, 0, inner) : -1;
}

int OpRows::find(Side side, OpRef op) const {
    const Step& step = op.in(*captures_[side]);
    return find(side, captures_[side]->runs[op.run].method, step.instruction, step.occurrence, op.inner);
}

int OpRows::find(const std::string& key) const {
    // Workspaces up to version 2 told an op's pairs apart in this way.
    const std::string own = key.starts_with("target ") ? key.substr(0, key.find(" from #")) : key;
    const auto found = std::ranges::find(rows_, own, &OpRow::key);
    return found == rows_.end() ? -1 : static_cast<int>(found - rows_.begin());
}

int OpRows::find(const OpAddress& op) const {
    const auto found = std::ranges::find_if(rows_, [&](const OpRow& row) {
        return row.kind == OpRow::Kind::Op && row.ops[Target].exists() &&
               op.names(*captures_[Target], row.ops[Target].id(*captures_[Target]));
    });
    return found == rows_.end() ? -1 : find(Target, found->ops[Target]);
}

int OpRows::answer() const {
    const Focus& focus = diagnosis_.focus;
    if (focus.op.exists()) return find(Target, find(Target, focus.op) >= 0 ? focus.op : focus.op.call());
    const auto isFocus = [&](const OpRow& row) {
        return row.output && row.output->tensors.slot == focus.output && row.ops[Target].run == focus.op.run;
    };
    auto best = std::ranges::find_if(rows_, isFocus);
    if (best == rows_.end())
        best = std::ranges::max_element(
            rows_, {}, [](const OpRow& row) { return std::isnan(row.time[Target]) ? -1 : row.time[Target]; });
    return best == rows_.end() ? -1 : static_cast<int>(best - rows_.begin());
}

}  // namespace etscope
