#include "core/analysis/replay/evaluate.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/analysis/replay/call.h"
#include "core/base/error.h"
#include "core/base/parallel.h"
#include "core/base/text.h"
#include "core/formats/op_name.h"

namespace etscope {
namespace {

constexpr int noisyPasses = 3;

/// Uniform noise of variance 1, the same on every platform.
class Dither {
public:
    explicit Dither(std::uint64_t seed) : state_(seed) {}
    double next() {
        state_ = state_ * 6364136223846793005U + 1442695040888963407U;
        return (static_cast<double>(state_ >> 40U) * 0x1p-23 - 1) * 1.7320508075688772;
    }

private:
    std::uint64_t state_;
};

/// Brings an op's result into its dtype: floats get the noise of their last rounding, and integers wrap.
void settle(Array& result, DType dtype, bool isCast) {
    if (isFloat(dtype)) {
        const Rounding rounding(dtype);
        const bool exact = result.noise.empty();
        for (std::size_t i = 0; i < result.values.size(); ++i) {
            const double value = result.values[i];
            if (exact && (!std::isfinite(value) || roundTo(dtype, value) == value)) continue;
            result.noise.resize(result.values.size());
            result.noise[i] = combined(result.noise[i], rounding.sigma * value, rounding.tiny);
        }
        return;
    }
    const double range = std::ldexp(1.0, static_cast<int>(8 * sizeOf(dtype)));
    const double lowest = infoOf(dtype).isSigned ? -range / 2 : 0;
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

class Evaluator {
public:
    Evaluator(const Graph& graph, const std::vector<int>& targets, const EvaluationOptions& options)
        : graph_(graph), targets_(targets), options_(options), isTarget_(targets.begin(), targets.end()) {
        std::set<int> nodes;
        for (std::vector<int> pending = targets; !pending.empty();) {
            const int value = pending.back();
            pending.pop_back();
            if (!isTarget_.contains(value) && known(value)) {
                leaves_.insert(value);
                continue;
            }
            const int producer = graph.values[value].producer;
            if (!isTarget_.contains(value)) requireComputable(value);
            require(producer >= 0);
            if (!nodes.insert(producer).second) continue;
            const Node& node = graph.nodes[producer];
            if (node.role == Node::Role::Partition)
                fail("it is a delegate call, and {}", graph.steps[node.step].whyOpaque);
            if (!findRule(node.name)) fail("{} is not among the ops that can be replayed", node.name);
            pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
        }
        nodes_.assign(nodes.begin(), nodes.end());
        for (const int index : nodes_) {
            for (const int value : graph.nodes[index].inputs) lastUse_[value] = index;
        }
    }

    std::vector<int> leaves() const { return {leaves_.begin(), leaves_.end()}; }

    std::vector<Array> run() const {
        const auto computing = std::count_if(nodes_.begin(), nodes_.end(),
                                             [&](int index) { return graph_.nodes[index].role != Node::Role::View; });
        const bool rounded = std::any_of(leaves_.begin(), leaves_.end(), [&](int leaf) { return roundsOnEntry(leaf); });
        const bool inner = std::any_of(nodes_.begin(), nodes_.end(),
                                       [&](int index) { return graph_.nodes[index].role == Node::Role::Inner; });
        if (!options_.propagateNoise || (computing <= 1 && !rounded && !inner)) return pass(0);

        std::vector<std::vector<Array>> passes(1 + noisyPasses);
        parallelFor(passes.size(), [&](std::size_t seed) { passes[seed] = pass(seed); });
        for (std::size_t target = 0; target < targets_.size(); ++target) addSpread(passes, target);
        return std::move(passes[0]);
    }

private:
    const Tensor* known(int value) const {
        if (options_.bindings) {
            if (const auto bound = options_.bindings->find(value); bound != options_.bindings->end())
                return &bound->second;
        }
        const Value& own = graph_.values[value];
        // A view is recomputed, so that it follows whatever stands in for its source.
        if (own.producer >= 0 && (options_.onlyBindings || graph_.nodes[own.producer].role == Node::Role::View))
            return nullptr;
        return own.tensor.hasData() ? &own.tensor : nullptr;
    }

    void requireComputable(int id) const {
        const Value& value = graph_.values[id];
        if (value.origin == Value::Origin::Input)
            fail("it reads the method's {}, whose value is not known", value.name);
        if (value.origin == Value::Origin::State) fail("it reads state that is kept between runs and is not logged");
        if (value.origin == Value::Origin::Constant) fail("its weight {} has no data", value.name);
        if (value.step >= 0 && !options_.onlyBindings)
            fail("the output of #{}, which it reads, has no data", graph_.run->steps[value.step].instruction);
    }

    DType workingDtype(DType declared) const {
        return isFloat(declared) ? coarserOf(declared, options_.precision.value_or(declared)) : declared;
    }
    bool roundsOnEntry(int leaf) const { return workingDtype(known(leaf)->dtype()) != known(leaf)->dtype(); }

    /// A noisy pass disturbs each result by as much as a correct kernel might. Pass 0 does not.
    std::vector<Array> pass(std::uint64_t seed) const {
        std::unordered_map<int, Array> arrays;
        Dither dither(seed);
        const auto lookup = [&](int value) -> const Array& {
            const auto [entry, isNew] = arrays.try_emplace(value);
            if (!isNew) return entry->second;
            if (!leaves_.contains(value)) fail("it reads a result that replay does not compute");
            const Tensor& tensor = *known(value);
            // A stand-in from another capture may be quantised where this graph's own value is not.
            Array& array = entry->second =
                toArray(isFloat(graph_.values[value].tensor.dtype()) ? tensor : tensor.withQuantisation(nullptr));
            const double sigma = seed > 0 && roundsOnEntry(value) ? Rounding(*options_.precision).sigma : 0;
            for (double& element : array.values) element *= sigma > 0 ? 1 + sigma * dither.next() : 1;
            return array;
        };
        for (const int index : nodes_) {
            if (options_.progress) options_.progress->check();
            const Node& node = graph_.nodes[index];
            Results results = runNode(node, lookup);
            for (std::size_t i = 0; i < results.size() && i < node.outputs.size(); ++i) {
                const int output = node.outputs[i];
                if (leaves_.contains(output)) continue;
                if (seed > 0) disturb(results[i], node, output, dither);
                if (!isTarget_.contains(output)) results[i].noise = {};
                arrays[output] = std::move(results[i]);
            }
            for (const int value : node.inputs) {
                if (lastUse_.at(value) == index && !isTarget_.contains(value)) arrays.erase(value);
            }
        }
        std::vector<Array> results;
        results.reserve(targets_.size());
        for (const int target : targets_) results.push_back(std::move(arrays[target]));
        return results;
    }

    Results runNode(const Node& node, const Call::Lookup& lookup) const {
        const OpRule& rule = *findRule(node.name);
        const Call call(graph_, node, rule, lookup, workingDtype(graph_.values[node.outputs[0]].tensor.dtype()),
                        node.role == Node::Role::Kernel && !options_.bindings);
        Results results = rule.run(call);
        for (std::size_t i = 0; i < results.size() && i < node.outputs.size(); ++i) {
            const Tensor& declared = graph_.values[node.outputs[i]].tensor;
            if (!declared.isKnown()) continue;
            if (results[i].count() != declared.count())
                fail("{} gives the shape {} where {} was expected", node.name, formatList(results[i].shape),
                     formatList(declared.shape()));
            results[i].shape = declared.shape();
            settle(results[i], workingDtype(declared.dtype()), node.op == "_to_copy");
        }
        return results;
    }

    void disturb(Array& result, const Node& node, int output, Dither& dither) const {
        if (isQuantise(node.op) && !graph_.values[output].constant) {
            // Once any value has rounded the other way, later ones are as likely to as in an unrelated run.
            for (double& value : result.values) value += std::trunc(dither.next() / 1.3);
        } else if (isFloat(graph_.values[output].tensor.dtype())) {
            for (std::size_t i = 0; i < result.noise.size(); ++i)
                result.values[i] += std::isfinite(result.noise[i]) ? result.noise[i] * dither.next() : 0;
        }
    }

    /// So few passes say little about one element, so none gets less noise than the tensor's average.
    void addSpread(std::vector<std::vector<Array>>& passes, std::size_t target) const {
        Array& result = passes[0][target];
        std::vector<double> variance(result.values.size());
        double total = 0;
        for (std::size_t i = 0; i < variance.size(); ++i) {
            for (int seed = 1; seed <= noisyPasses; ++seed) {
                const double change = passes[seed][target].values[i] - result.values[i];
                variance[i] += std::isfinite(change) ? change * change / noisyPasses : 0;
            }
            total += variance[i];
        }
        const Value& value = graph_.values[targets_[target]];
        // An index or a comparison can flip on an error of any size.
        const bool discrete = !isFloat(value.tensor.dtype()) && !isQuantise(graph_.nodes[value.producer].op) &&
                              value.quantisationStep == 0 && nodes_.size() > 1;
        result.noise.resize(variance.size());
        result.independent = false;
        for (std::size_t i = 0; i < variance.size(); ++i) {
            result.noise[i] =
                discrete ? INFINITY
                         : std::max(result.noise[i],
                                    std::sqrt(std::max(variance[i], total / static_cast<double>(variance.size()))));
        }
    }

    const Graph& graph_;
    const std::vector<int>& targets_;
    const EvaluationOptions& options_;
    std::set<int> isTarget_;
    std::set<int> leaves_;
    std::vector<int> nodes_;
    std::unordered_map<int, int> lastUse_;
};

}  // namespace

std::vector<Array> evaluate(const Graph& graph, const std::vector<int>& targets, const EvaluationOptions& options) {
    return Evaluator(graph, targets, options).run();
}

std::vector<int> leavesOf(const Graph& graph, const std::vector<int>& targets, const EvaluationOptions& options) {
    return Evaluator(graph, targets, options).leaves();
}

}  // namespace etscope
