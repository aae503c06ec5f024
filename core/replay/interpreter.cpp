#include "core/replay/interpreter.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <numeric>
#include <set>

#include "core/base/error.h"
#include "core/base/parallel.h"
#include "core/base/text.h"
#include "core/formats/executorch/export_graph.h"
#include "core/model/quantisation.h"
#include "core/replay/disturbance.h"

namespace etscope {
namespace {

constexpr int noisyPasses = 3;

/// Whether float32 holds every value exactly. It is written so that it is vectorised.
bool allAreFloats(std::span<const double> values) {
    std::atomic<bool> all = true;
    forEachShare(values.size(), [&](std::size_t first, std::size_t count) {
        std::uint64_t changes = 0;
        for (const double value : values.subspan(first, all ? count : 0))
            changes |=
                std::bit_cast<std::uint64_t>(value) ^ std::bit_cast<std::uint64_t, double>(static_cast<float>(value));
        if (changes != 0) all = false;
    });
    return all;
}

/// For each row of a tensor, the least variance that any of its elements is given. So few passes say little about one
/// element, so that is the tensor's average. Where each row is quantised by itself, one large row must not excuse the
/// others: it is then the row's own average, or that of the median row if that is more.
std::vector<double> leastVariances(std::span<const double> variance, std::size_t rowLength) {
    std::vector<double> rows;
    for (std::size_t first = 0; first < variance.size(); first += rowLength) {
        const std::span row = variance.subspan(first, rowLength);
        rows.push_back(std::accumulate(row.begin(), row.end(), 0.0) / static_cast<double>(rowLength));
    }
    std::vector<double> noisy = rows;
    std::erase(noisy, 0.0);
    if (noisy.empty()) return rows;
    const auto median = noisy.begin() + (std::ssize(noisy) - 1) / 2;
    std::ranges::nth_element(noisy, median);
    for (double& row : rows) row = std::max(row, *median);
    return rows;
}

/// Adds a disturbed pass to the variances of the results. Passes that are missing count as having changed nothing. The
/// first also gives each result the noise of its own op.
void addPass(const std::vector<Array>& pass, bool isFirst, std::vector<Array>& results,
             std::vector<std::vector<double>>& variances) {
    variances.resize(results.size());
    for (std::size_t target = 0; target < results.size(); ++target) {
        Array& result = results[target];
        result.addRoomForNoise();
        variances[target].resize(result.values.size());
        forEachShare(result.values.size(), [&](std::size_t first, std::size_t count) {
            for (std::size_t i = first; i < first + count; ++i) {
                const double change = pass[target].values[i] - result.values[i];
                variances[target][i] += std::isfinite(change) ? change * change / noisyPasses : 0;
                if (isFirst) result.noise[i] = std::max(result.noise[i], pass[target].noiseAt(i));
            }
        });
    }
}

/// Brings an op's result into its dtype: floats get the noise of their last rounding, and integers wrap.
void settle(Array& result, DType dtype, bool isCast, Rounding::Kernel kernel) {
    if (isFloat(dtype)) {
        if (kernel == Rounding::Kernel::Ignored) return;
        const Rounding rounding(dtype, kernel);
        const auto isExact = [dtype](double value) {
            return (dtype == DType::Float32 ? static_cast<float>(value) : roundTo(dtype, value)) == value ||
                   !std::isfinite(value);
        };
        const bool exact = result.noise.empty();
        if (exact &&
            (dtype == DType::Float32 ? allAreFloats(result.values) : std::ranges::all_of(result.values, isExact)))
            return;
        result.addRoomForNoise();
        forEachShare(result.values.size(), [&](std::size_t first, std::size_t count) {
            const double* values = result.values.data() + first;
            double* noise = result.noise.data() + first;
            const double sigma = rounding.sigma;
            const double tiny = rounding.tiny;
            for (std::size_t i = 0; i < count; ++i) noise[i] = combined(noise[i], sigma * values[i], tiny);
            for (std::size_t i = 0; i < count && exact; ++i) noise[i] = isExact(values[i]) ? 0 : noise[i];
        });
        return;
    }
    const double range = std::ldexp(1.0, static_cast<int>(8 * sizeOf(dtype)));
    const double lowest = infoOf(dtype).isSigned ? -range / 2 : 0;
    const double beyond = dtype == DType::Bool ? 2 : lowest + range;
    const auto fits = [=](double value) {
        return value >= lowest && value < beyond && static_cast<std::int32_t>(value) == value;
    };
    if (sizeOf(dtype) < 4 && std::ranges::all_of(result.values, fits)) return;
    for (std::size_t i = 0; i < result.values.size(); ++i) {
        double& value = result.values[i];
        value = dtype == DType::Bool ? static_cast<double>(value != 0) : std::trunc(value);
        if (std::isfinite(value) && std::abs(value) >= 0x1p53 && !isCast) fail("it works on integers beyond 2^53");
        if (value >= lowest && value < lowest + range && std::abs(value) < 0x1p53) continue;
        if (isCast || !std::isfinite(value)) {  // C++ leaves such a conversion undefined
            result.noise.resize(result.values.size());
            result.noise[i] = INFINITY;
        } else {
            value -= std::floor((value - lowest) / range) * range;
        }
    }
}

}  // namespace

/// One way through the nodes. With a seed, each result is disturbed by as much as a correct kernel might.
class Interpreter::Pass : public Descriptions {
public:
    Pass(const Interpreter& plan, std::uint64_t seed, Rounding::Kernel kernel)
        : Descriptions(plan.graph_), plan_(plan), options_(plan.options_), kernel_(kernel) {
        if (seed > 0) disturbance_.emplace(graph_, plan.nodes_, plan.targets_, seed);
    }

    /// For a plan that roundsOnce(): an op's noise goes with its values through the copies after it.
    Pass& carryingNoise() {
        carriesNoise_ = true;
        return *this;
    }

    std::vector<Array> run() {
        std::vector<Array> finished(plan_.targets_.size());
        for (const NodeId id : plan_.nodes_) {
            if (options_.progress) options_.progress->check();
            current_ = id;
            const Node& node = graph_.nodes[id];
            const Call call(node, *this, Rounding(plan_.workingDtype(described(node.outputs[0]).dtype()), kernel_),
                            node.role == Node::Role::Kernel && !options_.bindings && !options_.hook);
            Results results = isViewed(node, call) ? Results() : resultsOf(id, call);
            for (std::size_t i = 0; i < results.size() && i < node.outputs.size(); ++i) {
                const ValueId output = node.outputs[i];
                finish(results[i], node, output);
                const bool restarts = plan_.leaves_.contains(output);
                const bool needed = !restarts && plan_.lastUse_.contains(output);
                if (const auto place = plan_.places_.find(output); place != plan_.places_.end())
                    finished[place->second] = needed ? results[i] : std::move(results[i]);
                if (!needed) continue;
                if (!carriesNoise_) results[i].noise = std::vector<double>();
                arrays_[output] = std::move(results[i]);
            }
            for (const ValueId input : node.inputs) {
                if (plan_.lastUse_.at(input) == id) {
                    arrays_.erase(input);
                    views_.erase(input);
                }
            }
        }
        for (std::size_t i = 0; i < finished.size(); ++i) {
            if (const std::size_t first = plan_.places_.at(plan_.targets_[i]); first != i)
                finished[i] = finished[first];
        }
        return finished;
    }

    const Array& array(ValueId value) const override {
        if (const auto found = arrays_.find(value); found != arrays_.end()) return found->second;
        const std::optional<Tensor> tensor = undecoded(value);
        if (!tensor) {
            plan_.requireComputable(value);
            fail("it reads a result that replay does not compute");
        }
        arrays_[value] = toArray(*tensor);
        Array& array = arrays_[value];
        if (!disturbsOnEntry(value)) return array;
        disturbance_->round(array, Rounding(plan_.workingDtype(tensor->dtype()), kernel_).sigma);
        return array;
    }

    Array spent(ValueId value) const override {
        const Array& own = array(value);
        return plan_.lastUse_.at(value) == current_ ? std::move(arrays_.extract(value).mapped()) : Array(own);
    }

    Tensor stored(ValueId value) const override {
        if (std::optional<Tensor> tensor = undecoded(value); tensor && !disturbsOnEntry(value))
            return std::move(*tensor);
        return viewOf(array(value));
    }

private:
    Results resultsOf(NodeId id, const Call& call) {
        const auto run = [&](const Call& as) { return options_.hook ? options_.hook(id, as) : as.run(); };
        return disturbance_ ? disturbance_->resultsOf(id, call, *this, options_.tf32, run) : run(call);
    }

    bool disturbsOnEntry(ValueId value) const {
        const auto leaf = plan_.leaves_.find(value);
        return disturbance_ && plan_.roundsOnEntry(leaf == plan_.leaves_.end() ? described(value) : leaf->second);
    }

    std::optional<Tensor> undecoded(ValueId value) const {
        if (const auto view = views_.find(value); view != views_.end()) return view->second;
        const auto leaf = plan_.leaves_.find(value);
        if (leaf == plan_.leaves_.end()) return std::nullopt;
        // A stand-in from another capture may be quantised where this graph's own value is not.
        return isFloat(described(value).dtype()) ? leaf->second : leaf->second.withQuantisation(nullptr);
    }

    /// A weight that is only dequantised or turned stays as it is stored.
    bool isViewed(const Node& node, const Call& call) {
        const ValueId output = node.outputs[0];
        if (!node.rule->view || !graph_.values[output].constant || plan_.places_.contains(output) ||
            !std::ranges::all_of(node.inputs,
                                 [&](ValueId input) { return undecoded(input) && !disturbsOnEntry(input); }))
            return false;
        const auto isBound = [&](ValueId input) { return options_.bindings && options_.bindings->contains(input); };
        std::optional<Tensor> view;
        if (std::ranges::none_of(node.inputs, isBound)) view = dequantisedWeight(graph_, current_);
        if (!view) view = node.rule->view(call);
        if (view) views_[output] = std::move(*view);
        return view.has_value();
    }

    void finish(Array& result, const Node& node, ValueId output) {
        const Tensor& declared = described(output);
        if (!declared.isKnown()) {
            if (node.role == Node::Role::View || graph_.values[output].sizes >= 0 ||
                graph_.values[output].followsInputs)
                fail("it reads a tensor whose sizes come from something that was not logged");
            if (graph_.values[output].bounded && graph_.run->tensors.empty())
                fail("the sizes that {} gives in this run are not known", node.name);
            return;
        }
        if (result.count() != declared.count())
            fail("{} gives the shape {} where {} was expected", node.name, formatList(result.shape),
                 formatList(declared.shape()));
        result.shape = declared.shape();
        // A cache of integers has NaN where no run has written, and that must stay.
        const bool isState = node.role == Node::Role::View || !node.rule->writes.empty();
        const bool isUnrounded = options_.unrounded && (*options_.unrounded)[output];
        if ((!isState || isFloat(declared.dtype())) && !isUnrounded)
            settle(result, plan_.workingDtype(declared.dtype()), node.is(Trait::Casts), kernel_);
        if (!disturbance_) {
            if (options_.keep) options_.keep(output, result);
        } else if (!isUnrounded) {
            disturbance_->disturb(result, output, Rounding(plan_.workingDtype(declared.dtype()), kernel_));
        }
    }

    const Interpreter& plan_;
    const EvaluationOptions& options_;
    Rounding::Kernel kernel_;
    NodeId current_;
    bool carriesNoise_ = false;
    mutable std::optional<Disturbance> disturbance_;  ///< if it has a seed
    mutable std::unordered_map<ValueId, Array> arrays_;
    Bindings views_;
};

Interpreter::Interpreter(const Graph& graph, std::vector<ValueId> targets, EvaluationOptions options)
    : graph_(graph), targets_(std::move(targets)), options_(std::move(options)) {
    for (std::size_t i = 0; i < targets_.size(); ++i) places_.emplace(targets_[i], i);
    std::set<NodeId> nodes;
    std::vector<ValueId> pending;
    const auto compute = [&](ValueId value) {
        const NodeId producer = graph.values[value].producer;
        require(producer >= 0);
        if (!nodes.insert(producer).second) return;
        const Node& node = graph.nodes[producer];
        if (node.role == Node::Role::Partition) fail("it is a delegate call, and {}", graph.steps[node.step].whyOpaque);
        if (!node.rule->run) fail("{} is not among the ops that can be replayed", node.name);
        pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
    };
    std::ranges::for_each(targets_, compute);
    while (!pending.empty()) {
        const ValueId value = pending.back();
        pending.pop_back();
        const bool isTarget = places_.contains(value);
        if (const Tensor* tensor = !isTarget || options_.restartsAtTargets ? known(value) : nullptr) {
            leaves_.emplace(value, *tensor);
        } else if (!isTarget && graph.values[value].producer) {  // one that nothing computes fails only if it is read
            requireComputable(value);
            compute(value);
        }
    }
    nodes_.assign(nodes.begin(), nodes.end());
    for (const NodeId id : nodes_) {
        for (const ValueId value : graph.nodes[id].inputs) lastUse_[value] = id;
    }
}

const Tensor* Interpreter::known(ValueId value) const {
    if (options_.bindings) {
        if (const auto bound = options_.bindings->find(value); bound != options_.bindings->end())
            return bound->second.hasData() ? &bound->second : nullptr;
    }
    const Value& own = graph_.values[value];
    // A view is recomputed, so that it follows whatever stands in for its source.
    if (own.producer &&
        (options_.onlyBindings || own.tensor.isSimulated() || graph_.nodes[own.producer].role == Node::Role::View))
        return nullptr;
    return own.tensor.hasData() ? &own.tensor : nullptr;
}

void Interpreter::requireComputable(ValueId id) const {
    const Value& value = graph_.values[id];
    if (value.origin == Value::Origin::Input) fail("it reads the method's {}, whose value is not known", value.name);
    if (value.origin == Value::Origin::State) fail("it reads state that is kept between runs and is not logged");
    if (value.origin == Value::Origin::Constant)
        fail("its weight {} has no data{}", value.name,
             graph_.whyNoWeights.empty() ? "" : ", because " + graph_.whyNoWeights);
    if (value.step >= 0 && !options_.onlyBindings && !graph_.run->tensors.empty() && !graph_.isLeftOut(id))
        fail("the output of #{}, which it reads, has no data", graph_.run->steps[value.step].instruction);
}

DType Interpreter::workingDtype(DType declared) const {
    return isFloat(declared) ? coarserOf(declared, options_.precision.value_or(declared)) : declared;
}

bool Interpreter::accumulatesNoise() const {
    const auto computes = [&](NodeId id) {
        return graph_.nodes[id].role != Node::Role::View && !graph_.nodes[id].is(Trait::NoOutput);
    };
    return std::ranges::count_if(nodes_, computes) > 1 ||
           std::ranges::any_of(nodes_, [&](NodeId id) { return graph_.nodes[id].role == Node::Role::Inner; }) ||
           std::ranges::any_of(leaves_, [&](const auto& leaf) { return roundsOnEntry(leaf.second); });
}

bool Interpreter::roundsOnce() const {
    std::set<ValueId> rounded;
    for (const NodeId id : nodes_) {
        const Node& node = graph_.nodes[id];
        const bool onlyMoves = movesValues(node);
        const bool readsRounded = std::ranges::any_of(
            node.inputs, [&](ValueId input) { return rounded.contains(input) && !leaves_.contains(input); });
        if (readsRounded && !onlyMoves) return false;
        if (readsRounded || !onlyMoves) rounded.insert(node.outputs.begin(), node.outputs.end());
    }
    return std::ranges::none_of(leaves_, [&](const auto& leaf) { return roundsOnEntry(leaf.second); });
}

std::vector<Array> Interpreter::runCarryingNoise() const {
    return Pass(*this, 0, options_.kernel).carryingNoise().run();
}

std::vector<Array> Interpreter::run() const {
    return Pass(*this, 0, options_.kernel).run();
}

std::vector<Array> Interpreter::runDisturbed(std::uint64_t seed) const {
    return Pass(*this, seed, options_.kernel).run();
}

void Interpreter::addSampledNoise(std::vector<Array>& results) const {
    // Larger results take their passes one by one, to save memory.
    constexpr std::int64_t mostElementsTogether = 1 << 21;
    std::int64_t elements = 0;
    for (const Array& result : results) elements += result.count();
    std::array<std::vector<Array>, noisyPasses> passes;
    const bool areTogether = elements <= mostElementsTogether;
    if (areTogether) parallelFor(passes.size(), [&](std::size_t i) { passes[i] = runDisturbed(i + 1); });
    Variances variances;
    for (std::size_t i = 0; i < passes.size(); ++i) {
        const std::vector<Array> pass = areTogether ? std::move(passes[i]) : runDisturbed(i + 1);
        addPass(pass, i == 0, results, variances);
    }
    addSpread(variances, results);
}

void Interpreter::addLeastNoise(std::vector<Array>& results) const {
    Variances variances;
    addPass(Pass(*this, 1, Rounding::Kernel::Ignored).run(), /*isFirst=*/true, results, variances);
    addSpread(variances, results);
}

void Interpreter::addSpread(const Variances& variances, std::vector<Array>& results) const {
    // A shorter row gives too few samples of its noise.
    constexpr std::int64_t shortestRow = 8;
    const bool scalesRows =
        std::ranges::any_of(nodes_, [&](NodeId id) { return graph_.nodes[id].is(Trait::ChoosesScale); });
    const bool givesReals =
        std::ranges::any_of(nodes_,
                            [&](NodeId id) {
                                const Node& node = graph_.nodes[id];
                                return !node.is(Trait::Copies) && graph_.values[node.outputs[0]].tensor.isReal();
                            }) ||
        std::ranges::any_of(leaves_, [&](const auto& leaf) { return roundsOnEntry(leaf.second); });
    for (std::size_t target = 0; target < targets_.size(); ++target) {
        Array& result = results[target];
        const std::vector<double>& variance = variances[target];
        const Value& value = graph_.values[targets_[target]];
        // An index or a comparison can flip on an error of any size.
        const bool discrete = !isFloat(value.tensor.dtype()) && !graph_.nodes[value.producer].is(Trait::Quantises) &&
                              value.quantisationStep == 0 && nodes_.size() > 1 && givesReals;
        result.independent = false;
        const bool hasRows = scalesRows && result.rank() > 1 && result.shape.back() >= shortestRow;
        const std::size_t rowLength = hasRows ? result.shape.back() : variance.size();
        const std::vector<double> least = leastVariances(variance, rowLength);
        for (std::size_t i = 0; i < variance.size(); ++i) {
            result.noise[i] =
                discrete ? INFINITY : std::max(result.noise[i], std::sqrt(std::max(variance[i], least[i / rowLength])));
        }
    }
}

std::vector<Array> evaluate(const Graph& graph, const std::vector<ValueId>& targets, EvaluationOptions options) {
    options.kernel = Rounding::Kernel::Ignored;
    return Interpreter(graph, targets, std::move(options)).run();
}

}  // namespace etscope
