#include "core/quant/quant_model.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/error.h"
#include "core/compare/runs.h"
#include "core/formats/executorch/bundle.h"
#include "core/formats/executorch/export_graph.h"
#include "core/replay/case_finder.h"

namespace etscope {
namespace {

/// Runs are added while their multiply-adds and their tensors stay within these.
constexpr double runsBudget = 1e10;
constexpr double runsBytes = 4e8;

Results rowsOf(const Tensor& table, const Call& call) {
    const std::int64_t width = table.shape()[1];
    Array result(call.shape());
    const std::vector<double>& indices = call.tensor("indices").values;
    require(std::ssize(indices) * width == result.count());
    for (std::size_t i = 0; i < indices.size(); ++i) {
        require(indices[i] >= 0 && indices[i] < static_cast<double>(table.shape()[0]));
        table.read(static_cast<std::int64_t>(indices[i]) * width, std::span(result.values).subspan(i * width, width));
    }
    return one(std::move(result));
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

double noiseOf(const Outcome& reference, const Outcome& other, std::optional<std::size_t> run) {
    double signal = 0;
    double noise = 0;
    for (std::size_t i = run.value_or(0); i < (run ? *run + 1 : reference.size()); ++i) {
        for (std::size_t k = 0; k < reference[i].size(); ++k) {
            const TensorDiff gap = diff(reference[i][k], other[i][k]);
            if (!gap.compared()) return NAN;
            signal += gap.referenceRms * gap.referenceRms * static_cast<double>(gap.count);
            noise += gap.mse * static_cast<double>(gap.count);
        }
    }
    return noise / signal;
}

QuantModel::QuantModel(const Study* reference, StudyHandle target, std::optional<int> onlyRun, Progress& progress)
    : target_(std::move(target)) {
    chooseRuns(onlyRun);
    quantisers_ = findQuantisers(graph());
    if (quantisers_.empty())
        fail("{}: no quantiser is to be seen in it.{}", target_->capture->request.path.string(),
             target_->capture->record ? ""
                                      : " If they are inside a delegate call, put the ETRecord beside the program.");
    if (reference)
        findFloatWeights(quantisers_, anyGraph(*reference, graph().capture->methodOf(*graph().run)->name), graph());
    plan();
    for (const Quantiser& quantiser : quantisers_) {
        scenarios_[Quantised].emplace_back();
        scenarios_[Unquantised].push_back(!quantiser.isWeight ? Setting{Setting::Mode::Float}
                                          : quantiser.floats.hasData()
                                              ? Setting{Setting::Mode::Weights, {}, 0, quantiser.floats}
                                              : Setting());
    }
    progress.begin("Simulating the quantised model", 2 * runs_.size());
    try {
        for (const Base base : {Quantised, Unquantised}) keep(base, progress);
    } catch (const Error& error) {
        fail("{}: the model cannot be simulated: {}.", target_->capture->request.path.string(), error.what());
    }
}

void QuantModel::chooseRuns(std::optional<int> onlyRun) {
    const Capture& capture = *target_->capture;
    const std::string path = capture.request.path.string();
    if (!capture.program) fail("{}: there is no program here, so its quantisers are not known.", path);
    double work = 0;
    double bytes = 0;
    const auto add = [&](RunId id, Graph graph) {
        if (!runs_.empty() && graph.flow != runs_[0].graph.flow) return true;
        for (const Node& node : graph.nodes) {
            const Value& result = graph.values[node.outputs[0]];
            if (!result.constant)
                work += arithmeticOf(graph, node), bytes += 2 * static_cast<double>(result.tensor.extent());
        }
        if (!runs_.empty() && (work > runsBudget || bytes > runsBytes)) return false;
        return runs_.push_back({id, std::move(graph)}), true;
    };
    for (const RunId run : capture.runs.empty() ? std::vector<RunId>() : chosenRuns(capture, onlyRun)) {
        const Run& source = capture.runs[run];
        if (!source.complete || source.method < 0 ||
            (source.tensors.empty() && target_->inputs(run).empty() && !target_->testCase(run)))
            continue;
        Graph graph = target_->graph(run);
        // With only its outputs logged, a run is known by its test case.
        if (source.tensors.empty() && target_->testCase(run))
            graph = Graph(graph.flow, &capture, &source,
                          {inputsOfCase(*target_->testCase(run), *capture.planOf(source), false)});
        if (!add(run, std::move(graph))) break;
    }
    for (int method = 0; method < std::ssize(capture.methods) && runs_.empty(); ++method) {
        const MethodInfo& info = capture.methods[method];
        if (info.plan->instructions.empty() || (!capture.request.method.empty() && info.name != capture.request.method))
            continue;
        const Model& model = target_->model(method);
        std::vector<std::vector<Tensor>> cases;
        const auto count = std::ssize(info.plan->inputs);
        for (auto first = capture.givenInputs.begin(); count > 0 && capture.givenInputs.end() - first >= count;
             first += count)
            cases.emplace_back(first, first + count);
        for (std::size_t i = 0; capture.givenInputs.empty() && info.suite && i < info.suite->cases.size(); ++i)
            cases.push_back(inputsOfCase(info.suite->cases[i], *info.plan, false));
        for (const std::vector<Tensor>& inputs : cases) {
            if (!add({}, Graph(model.dataflow(model.plannedRun()), &capture, &model.plannedRun(), {inputs}))) break;
        }
    }
    if (runs_.empty())
        fail(
            "{}: no input of the model is known. Record with intermediate tensors, bundle a test case, or give "
            "--input.",
            path);
}

void QuantModel::plan() {
    const Graph& first = graph();
    const MethodInfo& method = *first.capture->methodOf(*first.run);
    for (std::size_t i = 0; i < first.outputs.size() && std::cmp_less(i, method.ownOutputs.value_or(INT32_MAX)); ++i) {
        const Value* value = first.outputs[i] ? &first.values[first.outputs[i]] : nullptr;
        if (value && value->producer && !value->constant &&
            (isFloat(value->tensor.dtype()) || value->tensor.quantisation()))
            outputs_.push_back(first.outputs[i]);
    }
    std::vector<bool> known(first.values.size());
    for (std::size_t i = 0; i < known.size(); ++i)
        known[i] = !first.values[i].producer && first.values[i].tensor.hasData();
    for (const StatePort& port : first.flow->state) {
        if (port.after && port.after != port.before) state_.push_back(port), known[port.before] = true;
    }
    std::vector<bool> computed(first.nodes.size());
    for (NodeId id(0); id < std::ssize(first.nodes); ++id) {
        const Node& node = first.nodes[id];
        computed[id] =
            node.rule->run && std::ranges::all_of(node.inputs, [&](ValueId input) -> bool { return known[input]; });
        for (const ValueId output : node.outputs) known[output] = computed[id] || first.isLogged(output);
        if (!node.rule->run && node.role != Node::Role::View) gaps_.push_back(id);
        for (SimulatedRun& run : runs_) {
            for (const ValueId output : node.outputs) {
                if (!computed[id] && run.graph.isLogged(output)) run.given[output] = run.graph.values[output].tensor;
            }
        }
    }
    std::erase_if(outputs_, [&](ValueId value) { return !computed[first.values[value].producer]; });
    std::erase_if(state_, [&](const StatePort& port) { return !computed[first.values[port.after].producer]; });
    if (outputs_.empty()) {
        fail("{}: no output in real numbers can be simulated{}.", first.capture->request.path.string(),
             !first.whyNoWeights.empty() ? ", because the ETRecord cannot be read: " + first.whyNoWeights
             : gaps_.empty()             ? ""
                                         : fmt::format(", because {} cannot", first.nodes[gaps_.back()].name));
    }
    std::vector<ValueId> targets = outputs_;
    for (const StatePort& port : state_) targets.push_back(port.after);
    nodes_ = Interpreter(first, targets, {.bindings = &runs_[0].given, .onlyBindings = true}).nodes();
}

std::vector<NodeId> QuantModel::nodesOf(const Quantiser& quantiser) const {
    std::vector<NodeId> nodes = quantiser.quantise;
    nodes.insert(nodes.end(), quantiser.dequantise.begin(), quantiser.dequantise.end());
    if (nodes.empty()) nodes.push_back(quantiser.owner);
    return nodes;
}

bool QuantModel::reachesOutputs(const Quantiser& quantiser) const {
    return std::ranges::any_of(nodesOf(quantiser),
                               [&](NodeId node) { return std::ranges::binary_search(nodes_, node); });
}

const Tensor* QuantModel::find(Base base, std::size_t run, ValueId value) const {
    const SimulatedRun& simulated = runs_[run];
    if (const Tensor* result = simulated.kept[base]->find(value)) return result;
    const Value& own = simulated.graph.values[value];
    return (!own.producer && own.tensor.hasData()) || simulated.given.contains(value) ? &own.tensor : nullptr;
}

EvaluationOptions QuantModel::optionsFor(const Scenario& scenario, Bindings& bindings,
                                         std::vector<bool>& unrounded) const {
    std::map<NodeId, std::size_t> changed;
    unrounded.assign(graph().values.size(), false);
    for (std::size_t i = 0; i < scenario.size(); ++i) {
        const Quantiser& quantiser = quantisers_[i];
        if (scenario[i].mode == Setting::Mode::Own) continue;
        if (quantiser.isWeight && !quantiser.dequantise.empty()) {
            for (const NodeId node : quantiser.dequantise)
                bindings[graph().nodes[node].outputs[0]] = scenario[i].weights;
            continue;
        }
        for (const NodeId node : nodesOf(quantiser)) changed[node] = i;
        for (const ValueId value : quantiser.integers) unrounded[value] = true;
    }
    const auto hook = [this, &scenario, changed = std::move(changed)](NodeId node, const Call& call) {
        const auto found = changed.find(node);
        if (found == changed.end()) return call.run();
        const Setting& setting = scenario[found->second];
        if (setting.mode == Setting::Mode::Weights) return rowsOf(setting.weights, call);
        Array values = call.tensor("input");
        if (graph().nodes[node].is(Trait::Dequantises)) return one(std::move(values));
        const auto [low, high] = quantisers_[found->second].clamps;
        for (double& value : values.values) {
            value = std::min(std::max(value, low), high);
            if (setting.mode == Setting::Mode::Grid) value = onGrid(value, setting.range, setting.steps);
        }
        return one(std::move(values));
    };
    return {.bindings = &bindings, .onlyBindings = true, .hook = hook, .unrounded = &unrounded};
}

Tensor QuantModel::realOutput(const Graph& graph, ValueId value, Tensor result,
                              const std::vector<bool>& unrounded) const {
    return unrounded[value] ? std::move(result) : result.withQuantisation(graph.values[value].tensor.quantisation());
}

void QuantModel::keep(Base base, Progress& progress) {
    Bindings carried;
    for (const StatePort& port : state_) {
        // What the first run finds in a buffer that no run wrote is what a runner's zeroed memory holds.
        const Tensor& before = graph().values[port.before].tensor;
        std::vector<double> values = before.hasData() ? before.values() : std::vector<double>(before.count());
        std::ranges::replace_if(
            values, [](double value) { return std::isnan(value); }, 0.0);
        carried[port.before] = Tensor::owning(DType::Float64, before.shape(), std::move(values));
    }
    for (SimulatedRun& run : runs_) {
        Bindings bindings = run.given;
        bindings.insert(carried.begin(), carried.end());
        std::vector<bool> unrounded;
        EvaluationOptions options = optionsFor(scenarios_[base], bindings, unrounded);
        options.progress = &progress;
        const Simulation& kept = run.kept[base].emplace(run.graph, nodes_, options);
        std::vector<Tensor>& outputs = outcomes_[base].emplace_back();
        for (const ValueId value : outputs_)
            outputs.push_back(realOutput(run.graph, value, *kept.find(value), unrounded));
        for (const StatePort& port : state_) {
            if (const Tensor* after = kept.find(port.after))
                carried[port.before] = after->reshaped(carried[port.before].shape());
        }
        progress.advance();
    }
}

Outcome QuantModel::simulate(Base base, const std::map<int, Setting>& changes, const Progress& progress) const {
    Scenario scenario = scenarios_[base];
    std::vector<NodeId> changed;
    for (const auto& [index, setting] : changes) {
        scenario[index] = setting;
        std::ranges::copy(nodesOf(quantisers_[index]), std::back_inserter(changed));
    }
    std::vector<ValueId> targets = outputs_;
    for (const StatePort& port : state_) targets.push_back(port.after);
    Outcome outcome;
    Bindings carried;
    for (const SimulatedRun& run : runs_) {
        Bindings bindings = run.kept[base]->unchangedBy(changed);
        // The base may have other weights than this scenario.
        for (const auto& [index, setting] : changes) {
            for (const NodeId node : quantisers_[index].dequantise) bindings.erase(graph().nodes[node].outputs[0]);
        }
        for (const auto& [value, tensor] : carried) bindings[value] = tensor;
        std::vector<bool> unrounded;
        EvaluationOptions options = optionsFor(scenario, bindings, unrounded);
        options.progress = &progress;
        std::vector<Array> results = evaluate(run.graph, targets, options);
        std::vector<Tensor>& outputs = outcome.emplace_back();
        for (std::size_t i = 0; i < outputs_.size(); ++i)
            outputs.push_back(realOutput(run.graph, outputs_[i], toTensor(std::move(results[i])), unrounded));
        for (std::size_t i = 0; i < state_.size(); ++i) {
            const Value& before = run.graph.values[state_[i].before];
            if (!carried.contains(state_[i].before))
                changed.insert(changed.end(), before.consumers.begin(), before.consumers.end());
            carried[state_[i].before] =
                toTensor(std::move(results[outputs_.size() + i])).reshaped(before.tensor.shape());
        }
    }
    return outcome;
}

}  // namespace etscope
