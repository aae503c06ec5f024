#include "core/detectors/growth.h"

#include <algorithm>

#include "core/formats/executorch/export_graph.h"
#include "core/model/precision.h"

namespace etscope {

ErrorGrowth::ErrorGrowth(const PairedRun& pair)
    : pair_(pair),
      quantised_(precisionOf(pair.target).quantised || precisionOf(pair.reference).quantised),
      ofReference_(storedPrecisionOf(pair.reference)),
      steps_(pair.target.steps.size()) {
    linkSteps();
    linkNodes();
}

/// What the dtypes of a step explain. This stands in for the noise that replay derives, for ops that may be beyond it.
double ErrorGrowth::roundingOf(int step) const {
    // A delegate call is taken for a chain of 16 ops, whose roundings add up as the root of their number.
    constexpr double roundingsInCall = 4;
    const Graph& graph = pair_.target;
    const bool isDelegate = graph.run->steps[step].kind == OpKind::Delegate;
    const PartitionPrecision precision = isDelegate ? precisionOf(graph, step) : PartitionPrecision();
    // TF32 has as many significant bits as float16.
    DType dtype =
        isDelegate ? coarserOf(precision.tf32 ? DType::Float16 : precision.dtype, ofReference_) : DType::Float32;
    for (const ValueId output : graph.steps[step].outputs)
        dtype = coarserOf(dtype, graph.values[output].tensor.dtype());
    return std::max(negligibleError, storageTolerance(dtype).rtol * (isDelegate ? roundingsInCall : 1));
}

/// What the dtypes and grids of two compared tensors explain.
double ErrorGrowth::roundingOf(const TensorPair& tensors) const {
    // Half a step of 8 bits, over a range of 16 times the root mean square.
    constexpr double unknownGrid = 16.0 / 255 / 2;
    const double ofFloats = storageTolerance(coarserOf(tensors.reference.dtype(), tensors.target.dtype())).rtol;
    const double ofGrid = tensors.step > 0 ? tensors.step / 2 / tensors.diff.referenceRms : 0;
    return std::max({ofFloats, ofGrid, quantised_ ? unknownGrid : 0});
}

void ErrorGrowth::linkSteps() {
    const Graph& graph = pair_.target;
    for (const OpPair& op : pair_.ops) {
        Link& link = steps_[op.target.step];
        if (!std::isnan(op.relativeError()) && !(link.error() >= op.relativeError())) link.pair = &op;
    }
    for (int step = 0; step < std::ssize(steps_); ++step) {
        Link& link = steps_[step];
        if (!graph.hasDataflow && step > 0)
            link.inherited = std::max(steps_[step - 1].inherited, steps_[step - 1].passedOn());
        for (const int producer : graph.flow->producersOf(step)) {
            link.inherited = std::max(link.inherited, steps_[producer].passedOn());
            link.unseenInput = link.unseenInput || !graph.values[graph.steps[producer].outputs[0]].tensor.hasData();
        }
        link.rounding = std::max(roundingOf(step), link.pair ? roundingOf(*link.pair->worst()) : 0);
    }
}

void ErrorGrowth::linkNodes() {
    const Graph& graph = pair_.target;
    std::vector<double> errors(graph.values.size());
    for (std::size_t step = 0; step < steps_.size(); ++step) {
        for (const ValueId output : graph.steps[step].outputs) errors[output] = steps_[step].passedOn();
    }
    for (const OpPair& op : pair_.ops) {
        for (const TensorPair& tensors : op.tensors) {
            if (tensors.diff.compared())
                errors[graph.steps[op.target.step].outputs[tensors.slot]] = tensors.diff.relativeError();
        }
    }
    std::map<std::pair<int, int>, const OpPair*> pairs;
    for (const OpPair& op : pair_.innerOps) {
        if (!std::isnan(op.relativeError())) pairs[{op.target.step, op.target.inner}] = &op;
    }
    for (int step = 0; step < std::ssize(graph.steps); ++step) {
        for (const NodeId id : graph.steps[step].inside) {
            const Node& node = graph.nodes[id];
            Link& link = nodes_[id];
            link.rounding = roundingOf(step);
            for (const ValueId input : node.inputs)
                link.inherited = std::max(link.inherited, errors[graph.flow->viewSource(input)]);
            if (const auto found = pairs.find({step, node.inner}); node.inner && found != pairs.end()) {
                link.pair = found->second;
                link.rounding = std::max(link.rounding, roundingOf(*link.pair->worst()));
                // A logged tensor has the rounding of all the ops before it, which their simulated ones lack.
                if (!link.pair->worst()->target.isSimulated()) link.rounding = std::max(link.rounding, link.error());
            }
            for (const ValueId output : node.outputs) errors[output] = std::max(errors[output], link.passedOn());
        }
    }
}

ErrorTrend ErrorGrowth::trend() const {
    // Fewer points than this make no curve.
    constexpr int fewestOps = 3;
    const Graph& graph = pair_.target;
    const Capture& capture = *graph.capture;
    if (graph.run->tensors.empty() || pair_.reference.run->tensors.empty()) return {};
    ErrorTrend trend{ErrorTrend::Kind::Even};
    const auto note = [&](const Link& link) {
        if (!link.pair) return;
        ++trend.measured;
        if (!(link.factor() > trend.factor)) return;
        trend.op = link.pair->target;
        trend.factor = link.factor();
    };
    for (int step = 0; step < std::ssize(steps_); ++step) {
        const int before = trend.measured;
        for (const NodeId id : graph.steps[step].inside) note(ofNode(id));
        if (trend.measured > before) continue;
        const Link& link = steps_[step];
        const OpRef op{pair_.runs.target, step};
        const bool hidesOps =
            op.in(capture).kind == OpKind::Delegate && workInside(capture, op.id(capture)).size() != 1;
        // Where nothing is known inside a call, nothing is known of its rounding either.
        if (hidesOps && link.error() > leap * std::max(link.inherited, negligibleError))
            return {ErrorTrend::Kind::Hidden, op, link.factor()};
        note(link);
    }
    if (trend.measured == 0) {
        trend.kind = ErrorTrend::Kind::Unmatched;
    } else if (trend.measured < fewestOps) {
        trend.kind = ErrorTrend::Kind::FewOps;
    } else if (trend.factor > leap) {
        trend.kind = ErrorTrend::Kind::Leap;
    }
    return trend;
}

}  // namespace etscope
