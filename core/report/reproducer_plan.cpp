#include "core/report/reproducer_plan.h"

#include <algorithm>
#include <set>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/model/precision.h"
#include "core/replay/simulate.h"
#include "core/replay/wide_tables.h"

namespace etscope {
namespace {

/// A reproducer is sent to others, so it does not take the weights of a whole large model along.
constexpr std::uint64_t mostReproducerBytes = std::uint64_t{256} << 20U;

std::string originOfExpected(const Suspect& suspect) {
    using enum Suspect::Basis;
    switch (suspect.basis) {
    case Replay: return "replay";
    case ReferenceProgram: return "the reference's ops, run on these inputs";
    case Simulation: return "the model with no quantisers";
    case Record:
    case RecordAlone: return "the ETRecord's graph";
    case Exported: return "the op as PyTorch exported it";
    case Overflow: return "a simulation in float32";
    default: return "the reference, whose op had inputs of its own";
    }
}

/// The limit that shows the suspect's fault, and that a mended output meets.
Tolerance toleranceFor(const Suspect& suspect, const Tensor& output) {
    // This allows for float32's own rounding. A narrow dtype's can be this small, and still ruin a later op.
    constexpr Tolerance asInFloat32{.rtol = 1e-6, .atol = 0};
    // Only a value that left the range of a 16-bit float loses more.
    constexpr Tolerance keepsItsDigits{.rtol = 1e-2, .atol = 0};

    if (suspect.basis == Suspect::Basis::Overflow)
        return suspect.cause.kind == CauseKind::Rounding ? asInFloat32 : keepsItsDigits;
    if (suspect.cause.kind == CauseKind::CoarseTable && output.quantisation())
        return {.rtol = 0, .atol = WideTable::harmlessSteps * output.quantisation()->scales.front()};
    return suspect.tensors.diff.tolerance;
}

class ReproducerPlanner {
public:
    ReproducerPlanner(const Study& study, const Suspect& suspect, const Budget& budget, const Progress& progress)
        : suspect_(suspect), budget_(budget), progress_(progress), plan_{study.graph(suspect.op.run)} {}

    ReproducerPlan plan() {
        const OpRef op = suspect_.op;
        plan_.suspect = op.inner ? graph_.flow->find(op.step, op.inner) : graph_.steps[op.step].node;
        if (const NodeId quantiser = faultyQuantiser()) {
            plan_.question = ReproducerPlan::Question::Quantiser;
            plan_.suspect = quantiser;
            takeSuspectAlone(graph_.nodes[quantiser].outputs[0]);
            return std::move(plan_);
        }
        if (const ValueId logged = loggedEvidence()) {
            takeWayTo(logged);
        } else {
            takeOwnOutput();
        }
        const Tensor& expected = suspect_.tensors.reference;
        if (expected.hasData() && plan_.actual.hasData() && expected.count() == plan_.actual.count())
            plan_.expected = expected.reshaped(plan_.actual.shape());
        plan_.expectedFrom = originOfExpected(suspect_);
        using enum Suspect::Basis;
        const bool blamesKernel = suspect_.basis == Replay || suspect_.basis == ReferenceProgram ||
                                  (suspect_.basis == Growth && suspect_.stage == Stage::Kernel);
        if (!blamesKernel || plan_.actual.isSimulated()) plan_.question = ReproducerPlan::Question::Difference;
        plan_.tolerance = toleranceFor(suspect_, plan_.actual);
        // A coarse table hides in the rounding that its op may pass on, since the op is steep there.
        const bool goesByRounding = suspect_.cause.kind != CauseKind::CoarseTable;
        if (goesByRounding && plan_.actual.hasData() && plan_.whyNotComputed.empty()) estimateRounding();
        return std::move(plan_);
    }

private:
    /// The op's own node or else the first of its partition, from which later nodes are searched.
    int firstNode() const {
        if (plan_.suspect) return plan_.suspect;
        return static_cast<int>(std::ranges::find(graph_.nodes, suspect_.op.step, &Node::step) - graph_.nodes.begin());
    }

    /// Of the quantisers that have the suspect's scales, the one that loses most. Later ones get values that are on
    /// those steps already.
    NodeId faultyQuantiser() {
        const Quantisation* faulty = suspect_.tensors.target.quantisation().get();
        if (suspect_.basis != Suspect::Basis::Simulation || !faulty) return {};
        std::vector<NodeId> sharing;
        std::vector<ValueId> wanted;
        for (NodeId id(0); id < std::ssize(graph_.nodes); ++id) {
            const Node& node = graph_.nodes[id];
            if (!node.is(Trait::Quantises) || node.inputs.empty() || node.outputs.empty()) continue;
            const Quantisation* own = graph_.values[node.outputs[0]].tensor.quantisation().get();
            if (!own || own->scales != faulty->scales || own->zeroPoints != faulty->zeroPoints) continue;
            sharing.push_back(id);
            wanted.insert(wanted.end(), {node.inputs[0], node.outputs[0]});
        }
        fillIn(wanted);
        const auto lossOf = [&](NodeId id) {
            const Node& node = graph_.nodes[id];
            const Tensor& given = graph_.values[node.inputs[0]].tensor;
            return std::fmax(diff(given, graph_.values[node.outputs[0]].tensor, {}, progress_).relativeError(), 0);
        };
        return sharing.empty() ? NodeId() : std::ranges::max(sharing, {}, lossOf);
    }

    /// Simulates those values, where no file holds them.
    void fillIn(const std::vector<ValueId>& wanted) {
        const auto isLacking = [&](ValueId id) {
            return !graph_.values[id].constant && !graph_.values[id].tensor.hasData();
        };
        if (std::ranges::any_of(wanted, isLacking)) simulate(graph_, budget_, progress_, wanted);
    }

    /// The logged value in which the fault was seen. For an op that logs nothing, that is a later one's.
    ValueId loggedEvidence() const {
        for (const Node& node : graph_.nodes.subspan(firstNode())) {
            for (const ValueId value : node.outputs) {
                if (graph_.isLogged(value) && identical(graph_.values[value].tensor, suspect_.tensors.target))
                    return value;
            }
        }
        return {};
    }

    /// Takes the ops that lead to a value from the nearest ones that have data. Returns the bytes of those.
    std::uint64_t walkBackFrom(ValueId output) {
        std::set<NodeId> nodes;
        std::set<ValueId> seen = {output};
        std::uint64_t bytes = 0;
        for (std::vector open = {output}; !open.empty();) {
            const ValueId id = open.back();
            const Value& value = graph_.values[id];
            open.pop_back();
            if (!value.producer || (id != output && value.tensor.hasData())) {
                bytes += value.tensor.bytes().size();
                continue;
            }
            nodes.insert(value.producer);
            for (const ValueId input : graph_.nodes[value.producer].inputs) {
                if (seen.insert(input).second) open.push_back(input);
            }
        }
        plan_.nodes.assign(nodes.begin(), nodes.end());
        plan_.output = output;
        plan_.actual = graph_.values[output].tensor;
        return bytes;
    }

    void takeWayTo(ValueId logged) {
        const std::uint64_t bytes = walkBackFrom(logged);
        const auto computes = [&](NodeId id) { return !graph_.nodes[id].is(Trait::KeepsValues); };
        if (bytes <= mostReproducerBytes || std::ranges::count_if(plan_.nodes, computes) <= 1) return;
        const std::string reason = fmt::format("the {} that lead to the output need {}, which is too much to send",
                                               counted(std::ssize(plan_.nodes), "op"), formatBytes(bytes));
        plan_.nodes.clear();
        if (plan_.suspect) takeSuspectAlone(graph_.nodes[plan_.suspect].outputs[0]);
        plan_.output = logged;
        plan_.actual = graph_.values[logged].tensor;
        plan_.whyNotComputed = reason;
    }

    void takeSuspectAlone(ValueId output) {
        std::vector<ValueId> wanted = graph_.nodes[plan_.suspect].inputs;
        wanted.push_back(output);
        fillIn(wanted);
        walkBackFrom(output);
    }

    void takeOwnOutput() {
        const std::vector<ValueId>& outputs =
            plan_.suspect ? graph_.nodes[plan_.suspect].outputs : graph_.steps[suspect_.op.step].outputs;
        if (outputs.empty()) {
            if (plan_.suspect) plan_.nodes = {plan_.suspect};
            return;
        }
        const ValueId output = outputs[suspect_.tensors.slot < std::ssize(outputs) ? suspect_.tensors.slot : 0];
        if (plan_.suspect) {
            takeSuspectAlone(output);
        } else {
            takeWayTo(output);
        }
        // A detector's own simulation, such as one in float16, is what shows its fault.
        const Tensor& shown = suspect_.tensors.target;
        if (shown.hasData() && shown.count() == plan_.actual.count() && !graph_.isLogged(output))
            plan_.actual = shown.reshaped(plan_.actual.shape()).asSimulated();
    }

    void estimateRounding() {
        EvaluationOptions options{.progress = &progress_};
        if (suspect_.cause.kind == CauseKind::Unstable) options.kernel = Rounding::Kernel::Careful;
        std::set<int> calls;
        for (const NodeId id : plan_.nodes) {
            if (graph_.nodes[id].role == Node::Role::Inner) calls.insert(graph_.nodes[id].step);
        }
        for (const int step : calls) {
            const DType dtype = precisionOf(graph_, step).dtype;
            options.precision = coarserOf(dtype, options.precision.value_or(dtype));
        }
        try {
            const Interpreter interpreter(graph_, {plan_.output}, options);
            plan_.isRoundingSampled = interpreter.accumulatesNoise();
            std::vector<Array> results =
                plan_.isRoundingSampled ? evaluate(graph_, {plan_.output}, options) : interpreter.run();
            if (plan_.isRoundingSampled) interpreter.addSampledNoise(results);
            Array& result = results[0];
            if (result.count() != plan_.actual.count()) return;
            result.addRoomForNoise();
            plan_.rounding.shape = plan_.actual.shape();
            plan_.rounding.values = std::move(result.noise);
            plan_.rounding.independent = result.independent;
        } catch (const Error&) {  // the script then goes by the tolerance
            plan_.rounding = {};
        }
    }

    const Suspect& suspect_;
    const Budget& budget_;
    const Progress& progress_;
    ReproducerPlan plan_;
    Graph& graph_ = plan_.graph;
};

}  // namespace

ReproducerPlan planReproducer(const Study& study, const Suspect& suspect, const Budget& budget,
                              const Progress& progress) {
    return ReproducerPlanner(study, suspect, budget, progress).plan();
}

}  // namespace etscope
