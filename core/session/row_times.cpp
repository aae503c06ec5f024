// The times of an OpRows, and their changes. Those are the figures of `profile` wherever it pairs an op, so that the
// table, the timeline and the flame graph agree.
#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/profile/flame.h"
#include "core/session/op_rows.h"

namespace etscope {
namespace {

bool isKernelPair(const TimeGroup& group, const std::array<const Capture*, 2>& captures) {
    return group.reference.size() == 1 && group.target.size() == 1 &&
           group.reference[0].in(*captures[Reference]).kind == OpKind::Kernel &&
           group.target[0].in(*captures[Target]).kind == OpKind::Kernel;
}

}  // namespace

double OpRows::timeOf(Side side, OpRef op) const {
    const Capture& capture = *captures_[side];
    const int event = op.in(capture).event;
    if (event < 0) return NAN;
    if (!op.inner && (side == Reference ? diagnosis_.options.referenceRun : diagnosis_.options.targetRun))
        return static_cast<double>(capture.runs[op.run].events[event].duration());
    return times_[side]->of(op.id(capture)).p50;
}

InnerId OpRows::opOfEvent(Side side, const Run& run, int event) const {
    const BackendWork* work = times_[side]->work();
    const WorkItem* item = work ? work->of(run, event) : nullptr;
    return item ? item->op : InnerId();
}

const ModuleChange* OpRows::changeOf(const std::string& module) const {
    const auto found = moduleChanges_.find(module);
    return found == moduleChanges_.end() ? nullptr : &found->second;
}

bool OpRows::hasTooFewRuns() const {
    return std::ranges::any_of(diagnosis_.times, [](const TimeComparison& time) {
        return time.whole.verdict == TimeChange::Verdict::TooFewRuns && !std::isnan(time.whole.change);
    });
}

std::array<std::vector<double>, 2> OpRows::durationsOf(const OpRow& row) const {
    std::array<std::vector<double>, 2> durations;
    if (row.kind != OpRow::Kind::Op) return durations;
    for (const Side side : bothSides) {
        if (const RowChange* change = row.timeGroup) {
            durations[side] = times_[side]->sumsOf(change->runs[side], change->ops[side]);
        } else if (side == row.side()) {
            durations[side] = times_[side]->executionsOf(row.ops[side].run, row.ops[side].id(*captures_[side]));
        }
        if (durations[side].empty()) continue;
        const std::optional<double> scale = tickRatio(captures_[side]->timeUnit, captures_[Target]->timeUnit);
        if (!scale) durations[side].clear();
        for (double& duration : durations[side]) duration *= *scale;
    }
    return durations;
}

void OpRows::addTimes() {
    for (OpRow& row : rows_) {
        for (const Side side : bothSides) {
            if (row.kind != OpRow::Kind::Op || !captures_[side] || !row.ops[side].exists()) continue;
            const Capture& capture = *captures_[side];
            const OpId op = row.ops[side].id(capture);
            if (side == Target) row.cycles = times_[side]->cyclesOf(op);
            if (capture.isEmulated()) continue;
            row.time[side] = timeOf(side, row.ops[side]);
            if (capture.kind != Capture::Kind::Trace) continue;
            // One row stands for all the calls of an op, which may differ in size by far.
            const Distribution calls = times_[side]->of(op);
            row.time[side] = calls.mean * static_cast<double>(calls.count);
            if (side == row.side()) row.calls = calls.count;
        }
    }
    addLayerChanges();
    for (const TimeComparison& time : diagnosis_.times) {
        for (const TimeGroup& group : time.groups) addGroupChange(group);
    }
}

void OpRows::attach(RowChange change, int lead) {
    change.row = lead;
    const RowChange& kept = changes_.emplace_back(std::move(change));
    for (const OpId op : kept.ops[Target]) {
        if (const int row = rowOf(Target, op); row >= 0 && !rows_[row].sharedTime) rows_[row].sharedTime = &kept;
    }
    if (lead >= 0) rows_[lead].timeGroup = &kept;
}

void OpRows::addLayerChanges() {
    std::map<OpId, OpId> twins;  // of the target's kernels that were matched one to one
    for (const TimeComparison& time : diagnosis_.times) {
        for (const TimeGroup& group : time.groups) {
            if (isKernelPair(group, captures_))
                twins[group.target[0].id(*captures_[Target])] = group.reference[0].id(*captures_[Reference]);
        }
    }
    const auto isDump = [](const Capture* capture) { return capture->kind == Capture::Kind::Dump; };
    if (diagnosis_.times.empty() || !diagnosis_.ran() || !std::ranges::all_of(captures_, isDump)) return;
    // With nothing but twins, the profiles would give the same figures again.
    const auto lacksTwin = [&](const OpRow& row) {
        return row.kind == OpRow::Kind::Op &&
               (row.side() == Reference || !twins.contains(row.ops[Target].id(*captures_[Target])));
    };
    if (std::ranges::none_of(rows_, lacksTwin)) return;
    std::array<std::vector<TimeProfile>, 2> profiles;
    std::vector<ProfileChange> changes;
    try {
        const BackendWork none;
        for (const Side side : bothSides) {
            const ProfileOptions options{
                .run = side == Target ? diagnosis_.options.targetRun : diagnosis_.options.referenceRun,
                .study = (side == Target ? diagnosis_.target : diagnosis_.reference).get(),
                .advises = false};
            profiles[side] =
                profileTime(*captures_[side], times_[side]->work() ? *times_[side]->work() : none, options);
        }
        changes = compareProfiles(profiles[Reference], profiles[Target]);
    } catch (const Error&) {  // the Profile panel says why, and the instructions still have their changes
        return;
    }
    for (const TimeComparison& time : diagnosis_.times) {
        const auto change =
            std::ranges::find(changes, typicalProfile(profiles[Target], time.method), &ProfileChange::target);
        if (change == changes.end() || change->isEstimate() || time.groups.empty()) continue;
        const RunIds runs = {time.groups[0].reference[0].run, time.groups[0].target[0].run};
        for (const LayerChange& layers : change->layers) addLayerChange(*change, layers, runs, twins);
        // Several methods may each have a module of one name.
        if (diagnosis_.times.size() > 1) continue;
        for (const FlameFrame& frame : flameOf(*change->target, &*change)) {
            // A module with one layer has no frame but that layer's, and any other's comes before its layers.
            for (std::string_view module = frame.module; frame.time > 0 && !module.empty(); module = parentOf(module))
                moduleChanges_.try_emplace(std::string(module), ModuleChange{frame.named, frame.changed});
        }
    }
}

void OpRows::addLayerChange(const ProfileChange& profiles, const LayerChange& layers, RunIds runs,
                            const std::map<OpId, OpId>& twins) {
    RowChange change{.time = layers.time, .runs = runs};
    const std::array sides = {profiles.reference, profiles.target};
    for (const Side side : bothSides) {
        if (layers.members[side].empty()) return;
        for (const int index : layers.members[side]) {
            const TimedLayer& layer = sides[side]->layers[index];
            if (layer.role != TimedLayer::Role::Kernel && layer.role != TimedLayer::Role::Inner) return;
            change.ops[side].push_back(layer.op);
        }
    }
    // A profile pairs by names and order, so a match in the graphs, or one by hand, comes first.
    for (const OpId op : change.ops[Target]) {
        const auto twin = twins.find(op);
        if (twin == twins.end()) continue;
        if (change.ops[Target].size() > 1 || change.ops[Reference] != std::vector{twin->second}) return;
    }
    const int lead = rowOf(Target, profiles.target->layers[layers.layers[Target]].op);
    if (lead < 0 || rows_[lead].sharedTime) return;
    attach(std::move(change), lead);
    const OpId before = profiles.reference->layers[layers.layers[Reference]].op;
    byOp_.try_emplace({Reference, before.method, before.instruction, 0, before.inner}, lead);
}

void OpRows::addGroupChange(const TimeGroup& group) {
    RowChange change{.time = group.time, .runs = {group.reference[0].run, group.target[0].run}};
    for (const OpRef op : group.reference) change.ops[Reference].push_back(op.id(*captures_[Reference]));
    for (const OpRef op : group.target) change.ops[Target].push_back(op.id(*captures_[Target]));
    // An op inside a partition, or before a folded batch norm, has no pair: it leads to the op that does its work.
    int next = rowOf(Target, change.ops[Target][0]);
    for (auto op = change.ops[Reference].rbegin(); next >= 0 && op != change.ops[Reference].rend(); ++op) {
        const int known = byOp_.try_emplace({Reference, op->method, op->instruction, 0, -1}, next).first->second;
        if (rows_[known].partition >= 0) next = known;
    }
    // The change of many ops is no one's, unless the others only convert for one of them.
    std::vector<int> working;
    for (const OpRef op : group.target) {
        constexpr Trait converting = Trait::Copies | Trait::Quantises | Trait::Dequantises | Trait::ChoosesScale;
        if (group.target.size() == 1 || !ruleOf(nameOf(*captures_[Target], op)).is(converting))
            working.push_back(rowOf(Target, op.id(*captures_[Target])));
    }
    const bool isFree = working.size() == 1 && working[0] >= 0 && !rows_[working[0]].sharedTime;
    attach(std::move(change), isFree ? working[0] : -1);
}

}  // namespace etscope
