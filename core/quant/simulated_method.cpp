#include "core/quant/simulated_method.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/base/error.h"

namespace etscope {
namespace {

/// A logged output, with the scale that its graph gives it.
Tensor realOutputOf(const Graph& graph, int slot) {
    const bool linked = graph.outputs.size() == graph.run->outputs.size() && graph.outputs[slot];
    return graph.run->outputs[slot].withQuantisation(linked ? graph.values[graph.outputs[slot]].tensor.quantisation()
                                                            : nullptr);
}

/// Any run of a reference has its weights, and so has a program that never ran.
Graph anyGraph(const Study& study, const std::string& method) {
    const Capture& capture = *study.capture;
    const auto named = std::ranges::find(capture.methods, method, &MethodInfo::name);
    const int index = named == capture.methods.end() ? 0 : static_cast<int>(named - capture.methods.begin());
    const auto run = std::ranges::find(capture.runs, index, &Run::method);
    if (run != capture.runs.end()) return study.graph(RunId(run - capture.runs.begin()));
    if (capture.methods.empty())
        fail("{}: there is no program or ETRecord here to take float weights from.", capture.request.path.string());
    const Model& model = study.model(index);
    return {model.dataflow(model.plannedRun()), &capture, &model.plannedRun()};
}

}  // namespace

double onGrid(double value, Range range, double steps) {
    const double scale = (range[1] - range[0]) / steps;
    const double lowest = std::nearbyint(range[0] / scale);
    return scale > 0 ? std::min(std::max(std::nearbyint(value / scale), lowest), lowest + steps) * scale : 0;
}

SimulatedMethod::SimulatedMethod(const Study* reference, StudyHandle target, int method, const RunChoice& choice,
                                 const Budget& budget)
    : target_(std::move(target)),
      method_(method),
      budget_(budget),
      chosen_(chooseRuns(*target_, method, choice, budget)),
      graph_(graphOf(*target_, method, chosen_.runs[0])),
      quantisers_(findQuantisers(graph_)) {
    if (reference && !quantisers_.empty())
        findFloatWeights(quantisers_, anyGraph(*reference, target_->capture->methods[method].name), graph_);
    plan();
}

void SimulatedMethod::plan() {
    const Graph& first = graph();
    const MethodInfo& method = *first.capture->methodOf(*first.run);
    for (std::size_t i = 0; i < first.outputs.size() && !method.isTap(i); ++i) {
        const Value* value = first.outputs[i] ? &first.values[first.outputs[i]] : nullptr;
        if (value && value->producer && !value->constant && value->tensor.isReal())
            outputs_.push_back(first.outputs[i]);
    }
    std::vector<bool> known(first.values.size());
    for (std::size_t i = 0; i < known.size(); ++i)
        known[i] = !first.values[i].producer && first.values[i].tensor.hasData();
    for (const StatePort& port : first.flow->state) {
        if (port.after && port.after != port.before) {
            state_.push_back(port);
            known[port.before] = true;
        }
    }
    std::vector<bool> computed(first.nodes.size());
    for (NodeId id(0); id < std::ssize(first.nodes); ++id) {
        const Node& node = first.nodes[id];
        computed[id] =
            node.rule->run && std::ranges::all_of(node.inputs, [&](ValueId input) -> bool { return known[input]; });
        for (const ValueId output : node.outputs) known[output] = computed[id] || first.isLogged(output);
        if (!node.rule->run && node.role != Node::Role::View) gaps_.push_back(id);
        for (const ValueId output : node.outputs) {
            if (!computed[id] && first.isLogged(output)) given_.push_back(output);
        }
    }
    std::erase_if(outputs_, [&](ValueId value) { return !computed[first.values[value].producer]; });
    std::erase_if(state_, [&](const StatePort& port) { return !computed[first.values[port.after].producer]; });
    if (outputs_.empty()) {
        fail("{}: no output in real numbers can be simulated{}.", first.capture->request.path.string(),
             !first.whyNoWeights.empty() ? ", because " + first.whyNoWeights
             : gaps_.empty()             ? ""
                                         : fmt::format(", because {} cannot", first.nodes[gaps_.back()].name));
    }
    targets_ = outputs_;
    for (const StatePort& port : state_) targets_.push_back(port.after);
    Bindings given;
    for (const ValueId value : given_) given[value] = first.values[value].tensor;
    nodes_ = Interpreter(first, targets_, {.bindings = &given, .onlyBindings = true}).nodes();
}

std::vector<std::size_t> SimulatedMethod::allRuns() const {
    std::vector<std::size_t> runs(runCount());
    std::iota(runs.begin(), runs.end(), 0);
    return runs;
}

bool SimulatedMethod::canVary(int quantiser) const {
    const Quantiser& own = quantisers_[quantiser];
    const auto isSimulated = [&](NodeId node) { return std::ranges::binary_search(nodes_, node); };
    return std::ranges::any_of(own.nodes(), isSimulated) && (!own.isWeight || own.floats.hasData());
}

double SimulatedMethod::workAfter(int quantiser) const {
    return arithmeticAfter(graph_, nodes_, quantisers_[quantiser].nodes());
}

std::vector<int> SimulatedMethod::slotsIn(const Graph& graph, const Outputs& simulated) {
    const std::span<const Tensor> logged = graph.run->outputs;
    std::vector<int> slots;
    for (int slot = 0; slot < std::ssize(logged) && slots.size() < simulated.size(); ++slot) {
        const Tensor output = realOutputOf(graph, slot);
        if (output.shape() == simulated[slots.size()].shape() && output.isReal()) slots.push_back(slot);
    }
    slots.resize(simulated.size(), -1);
    return slots;
}

Outputs SimulatedMethod::loggedIn(const Graph& graph, const Outputs& simulated) {
    Outputs outputs;
    for (const int slot : slotsIn(graph, simulated)) outputs.push_back(slot < 0 ? Tensor() : realOutputOf(graph, slot));
    return outputs;
}

}  // namespace etscope
