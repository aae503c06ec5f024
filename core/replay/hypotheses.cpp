#include "core/replay/hypotheses.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/executorch/export_graph.h"
#include "core/replay/simulate.h"
#include "core/tensor/encode.h"

namespace etscope {
namespace {

/// Values in the wrong places make a larger relative error than this.
constexpr double leastLayoutError = 1e-3;

/// The strides of the one other order that kernels know for a tensor; nothing if it makes no difference.
std::optional<Shape> otherStrides(const Tensor& tensor) {
    if (!tensor.isRowMajor()) return rowMajorStrides(tensor.shape());
    if (tensor.rank() < 2) return std::nullopt;
    std::vector<std::uint8_t> order(tensor.rank());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + (tensor.rank() > 2 ? 1 : 0), order.begin() + (tensor.rank() > 2 ? 2 : 1), order.end());
    const Shape strides = stridesForOrder(tensor.shape(), order);
    return Tensor(tensor.dtype(), tensor.shape(), strides).isRowMajor() ? std::nullopt : std::optional(strides);
}

std::string_view otherOrderName(const Tensor& tensor) {
    return !tensor.isRowMajor() ? "row-major" : tensor.rank() == 2 ? "transposed" : "channels-last";
}

/// What is seen when an array is stored with one set of dense strides and read with another.
Array reread(const Array& array, const Shape& shape, const Shape& written, const Shape& read) {
    Shape order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::int64_t axis) { return written[axis]; });
    Array source = array;
    source.shape = shape;
    return strided(permuted(source, order), shape, read);
}

Array misread(const Array& array, const Tensor& stored) {
    const auto other = otherStrides(stored);
    return other ? reread(array, stored.shape(), stored.strides(), *other) : array;
}

Array miswritten(const Array& array, const Tensor& stored) {
    const auto other = otherStrides(stored);
    return other && array.count() == stored.count() ? reread(array, stored.shape(), *other, stored.strides()) : array;
}

std::string roleOf(const Graph& graph, const Node& node, ValueId value) {
    const auto parameters = split(node.rule->parameters, ' ');
    for (std::size_t i = 0; i < node.arguments.size(); ++i) {
        if (std::ranges::count(node.arguments[i].values, value) == 0) continue;
        const std::string_view name = !node.arguments[i].name.empty() ? node.arguments[i].name
                                      : i < parameters.size()         ? parameters[i]
                                                                      : "";
        if (!name.empty() && name != "self" && name != "input") return fmt::format("its argument {}", name);
    }
    return graph.values[value].constant ? "its weight" : "its input";
}

const Array& inputOf(const Call& call, const Node& node, ValueId value) {
    const auto named = std::ranges::find(node.arguments, std::vector{value}, &Argument::values);
    require(named != node.arguments.end());
    const auto parameters = split(node.rule->parameters, ' ');
    const auto position = named - node.arguments.begin();
    require(!named->name.empty() || position < std::ssize(parameters));
    return call.tensor(named->name.empty() ? parameters[position] : named->name);
}

Cause layoutCause(const std::vector<std::string>& parts, std::string_view order) {
    return {CauseKind::Layout,
            fmt::format("it treats {} as {}", join(parts, " and "), order),
            {},
            {Cure::Action::MakeInputContiguous}};
}

class Search {
public:
    Search(const Trial& trial, const std::vector<NodeId>& candidates, const Budget& budget)
        : trial_(trial), graph_(trial.graph), candidates_(candidates), workLeft_(budget.work()) {
        if (trial.sampledNoise) baseline_.emplace(graph_, trial.nodes, trial.evaluation);
    }

    Explanations run() {
        tryVariants();
        const bool large = std::ranges::any_of(trial_.outputs, [&](const TrialOutput& output) {
            // Along a chain of ops, almost any disorder can end in a NaN.
            return !(output.judgement.relativeError < leastLayoutError) &&
                   !(trial_.sampledNoise && holdsNan(output.actual));
        });
        for (std::size_t i = 0;
             large && i < candidates_.size() && (found_.empty() || found_[0].cause.kind == CauseKind::Layout); ++i) {
            if (trial_.sampledNoise) {
                tryInnerOrders(candidates_[i]);
            } else {
                tryStoredOrders(candidates_[i]);
            }
        }
        return {std::move(found_), workLeft_ < 0};
    }

private:
    bool fits(const std::vector<NodeId>& nodes, const std::function<Results(const Call&)>& instead) {
        EvaluationOptions options = trial_.evaluation;
        Bindings kept;
        if (baseline_) {
            if (workLeft_ < 0) return false;
            workLeft_ -= baseline_->workAfter(nodes);
            kept = baseline_->unchangedBy(nodes);
            options.bindings = &kept;
        }
        options.hook = [&](NodeId node, const Call& call) {
            return std::ranges::count(nodes, node) > 0 ? instead(call) : call.run();
        };
        return trial_.explains(options);
    }

    void tryVariants() {
        std::map<std::string_view, std::vector<NodeId>> kinds;
        for (const NodeId node : candidates_) kinds[graph_.nodes[node].op].push_back(node);
        for (const auto& [op, nodes] : kinds) {
            for (const Variant& variant : graph_.nodes[nodes[0]].rule->variants) {
                const Cause cause{CauseKind::Variant, std::string(variant.clause)};
                const std::size_t before = found_.size();
                // A backend has one kernel for each kind of op, so all of a kind are likeliest to share a mistake.
                std::vector<NodeId> affected;
                const bool together =
                    nodes.size() > 1 && fits(nodes, [&](const Call& call) { return orUnchanged(variant, call); });
                for (const NodeId node : nodes) {
                    if (fits({node}, variant.run)) found_.push_back({{node}, cause});
                    if (together && changes(variant, node)) affected.push_back(node);
                }
                if (!affected.empty()) found_.resize(before), found_.push_back({affected, cause});
                if (found_.size() > before) break;
            }
        }
    }

    static Results orUnchanged(const Variant& variant, const Call& call) {
        try {
            return variant.run(call);
        } catch (const Error&) {
            return call.run();
        }
    }

    /// Whether the variant makes any difference to what this node gives.
    bool changes(const Variant& variant, NodeId node) const {
        EvaluationOptions options = trial_.evaluation;
        const Bindings kept = baseline_ ? baseline_->unchangedBy({node}) : Bindings();
        options.bindings = &kept;
        const std::vector<Array> right = evaluate(graph_, graph_.nodes[node].outputs, options);
        options.hook = [&](NodeId each, const Call& call) {
            return each == node ? orUnchanged(variant, call) : call.run();
        };
        return evaluate(graph_, graph_.nodes[node].outputs, options)[0].values != right[0].values;
    }

    /// A kernel's tensors have a memory order of their own. It may ignore that of any of them, or assume another.
    void tryStoredOrders(NodeId id) {
        const Node& node = graph_.nodes[id];
        std::vector<ValueId> tensors;
        for (const ValueId input : std::set(node.inputs.begin(), node.inputs.end())) {
            if (tensors.size() < 4 && graph_.isLogged(input) && otherStrides(graph_.values[input].tensor))
                tensors.push_back(input);
        }
        const Tensor& result = trial_.outputs[0].logged;
        if (otherStrides(result)) tensors.emplace_back();
        for (unsigned chosen = 1; chosen < 1U << tensors.size(); ++chosen) {
            Bindings misreadings;
            std::vector<std::string> parts;
            std::set<std::string_view> orders;
            bool output = false;
            for (std::size_t i = 0; i < tensors.size(); ++i) {
                if ((chosen >> i & 1U) == 0) continue;
                const Tensor& tensor = tensors[i] ? graph_.values[tensors[i]].tensor : result;
                orders.insert(otherOrderName(tensor));
                parts.push_back(tensors[i] ? roleOf(graph_, node, tensors[i]) : "its output");
                output = output || !tensors[i];
                if (tensors[i]) misreadings[tensors[i]] = tensor.restrided(tensor.shape(), *otherStrides(tensor));
            }
            EvaluationOptions options = trial_.evaluation;
            options.bindings = &misreadings;
            if (orders.size() == 1 && trial_.explains(options, output ? miswritten : nullptr))
                return found_.push_back({{id}, layoutCause(parts, *orders.begin())});
        }
    }

    /// Inside a partition no order is known, so a tensor may be written in either and read in the other.
    void tryInnerOrders(NodeId id) {
        const Node& node = graph_.nodes[id];
        for (const auto reorder : {misread, miswritten}) {
            for (const ValueId input : node.inputs) {
                const Tensor& tensor = graph_.values[input].tensor;
                const auto instead = [&](const Call& call) {
                    const Array moved = reorder(inputOf(call, node, input), tensor);
                    return call.with(input, moved).run();
                };
                if (otherStrides(tensor) && fits({id}, instead))
                    return found_.push_back(
                        {{id}, layoutCause({roleOf(graph_, node, input)}, "if it had another memory order")});
            }
            const Tensor& result = graph_.values[node.outputs[0]].tensor;
            const auto instead = [&](const Call& call) {
                Results results = call.run();
                results[0] = reorder(results[0], result);
                return results;
            };
            if (otherStrides(result) && fits({id}, instead))
                return found_.push_back({{id}, layoutCause({"its output"}, "if it had another memory order")});
        }
    }

    const Trial& trial_;
    const Graph& graph_;
    const std::vector<NodeId>& candidates_;
    double workLeft_;
    std::optional<Simulation> baseline_;
    std::vector<Explanation> found_;
};

}  // namespace

Explanations explain(const Trial& trial, const std::vector<NodeId>& candidates, const Budget& budget) {
    return Search(trial, candidates, budget).run();
}

std::optional<OtherInput> findOtherInput(const Trial& trial, ValueId input) {
    constexpr std::int64_t colours = 3;
    constexpr double whitePixel = 255;
    const Tensor& given = trial.graph.values[input].tensor;
    const Tensor stored = inOrderOf(trial.graph.flow->values[input].tensor, given);
    const Array values = toArray(given);
    const auto scaled = [&](double factor) {
        Array array = values;
        for (double& value : array.values) value *= factor;
        return array;
    };
    std::vector<std::pair<std::string_view, std::function<Array()>>> guesses;
    constexpr std::string_view otherOrder = "is filled in another memory order than the method reads";
    if (otherStrides(stored)) {
        guesses.emplace_back(otherOrder, [&] { return miswritten(values, stored); });
        guesses.emplace_back(otherOrder, [&] { return misread(values, stored); });
    }
    if (given.rank() == 4 && given.shape()[1] == colours) {
        guesses.emplace_back("has red and blue swapped", [&] {
            Shape strides = rowMajorStrides(given.shape());
            const std::int64_t plane = std::exchange(strides[1], -strides[1]);
            return strided(values, given.shape(), strides, (colours - 1) * plane);
        });
    }
    if (isFloat(given.dtype())) {
        guesses.emplace_back("is 255 times as large", [&] { return scaled(whitePixel); });
        guesses.emplace_back("is divided by 255", [&] { return scaled(1 / whitePixel); });
    }
    guesses.emplace_back("is all zeros, as if it was never set", [&] { return scaled(0); });
    for (const auto& [clause, make] : guesses) {
        Array changed = make();
        if (changed.values == values.values) continue;
        for (double& value : changed.values) value = isFloat(given.dtype()) ? roundTo(given.dtype(), value) : value;
        OtherInput other{{{input, toTensor(std::move(changed))}}, clause, clause == otherOrder};
        EvaluationOptions options = trial.evaluation;
        options.bindings = &other.bindings;
        // Another input has another noise, so only what comes close is worth a whole trial.
        Trial again = trial;
        again.evaluation = options;
        try {
            if (!trial.comesCloser(options)) continue;
            again.run();
        } catch (const Error&) {  // an index is out of range, say
            continue;
        }
        if (!again.isWrong()) return other;
    }
    return std::nullopt;
}

std::vector<NodeId> unstableAmong(const Trial& trial, const std::vector<NodeId>& candidates, double error) {
    // The ops after it may multiply an error, but hardly by more than this.
    constexpr double margin = 16;
    std::vector<NodeId> found;
    EvaluationOptions options = trial.evaluation;
    options.hook = [&](NodeId node, const Call& call) {
        const DType declared = call.dtype();
        if (!isFloat(declared) || std::ranges::count(candidates, node) == 0) return call.run();
        const DType dtype = coarserOf(declared, trial.evaluation.precision.value_or(declared));
        Results careful = call.with(Rounding(dtype, Rounding::Kernel::Careful)).run();
        const double naive = relativeNoise(call.with(Rounding(dtype)).run()[0]);
        if (naive > margin * std::max(relativeNoise(careful[0]), Rounding(dtype).sigma) &&
            margin * naive > std::min(error, 1.0))
            found.push_back(node);
        return careful;
    };
    std::vector<ValueId> targets;
    targets.reserve(trial.outputs.size());
    for (const TrialOutput& output : trial.outputs) targets.push_back(output.target);
    evaluate(trial.graph, targets, options);
    return found;
}

}  // namespace etscope
