#include "core/replay/hypotheses.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/executorch/export_graph.h"
#include "core/model/precision.h"
#include "core/replay/memory_order.h"
#include "core/replay/simulate.h"
#include "core/replay/wide_tables.h"
#include "core/tensor/diff.h"
#include "core/tensor/encode.h"

namespace etscope {
namespace {

/// A guess that leaves this many times less error than the graph is no matter of chance.
constexpr double clearlyCloser = 4;

/// Values in the wrong places make a larger relative error than this.
constexpr double leastLayoutError = 1e-3;

std::string_view otherOrderName(const Tensor& tensor) {
    return !tensor.isRowMajor() ? "row-major" : tensor.rank() == 2 ? "transposed" : "channels-last";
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
            fmt::format("it mistakes the memory order of {} for {}", join(parts, " and "), order),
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
        tryTables();
        if (!found_.empty()) return {std::move(found_)};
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
        return fitsEach(nodes, [&](NodeId, const Call& call) { return instead(call); });
    }

    bool fitsEach(const std::vector<NodeId>& nodes, const std::function<Results(NodeId, const Call&)>& instead) {
        EvaluationOptions options = trial_.evaluation;
        Bindings kept;
        if (baseline_) {
            if (workLeft_ < 0) return false;
            workLeft_ -= baseline_->workAfter(nodes);
            kept = baseline_->unchangedBy(nodes);
            options.bindings = &kept;
        }
        options.hook = [&](NodeId node, const Call& call) {
            return std::ranges::count(nodes, node) > 0 ? instead(node, call) : call.run();
        };
        return trial_.explains(options);
    }

    /// A device has all its tables at once, so they are tried together.
    void tryTables() {
        TableLookups tables(graph_, candidates_);
        const auto lookUp = [&](NodeId id, const Call& call) { return tables.resultsOf(id, call); };
        if (!tables.nodes.empty() && fitsEach(tables.nodes, lookUp) && tables.worst)
            found_.push_back({{tables.worst}, tables.cause()});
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
                if (!affected.empty()) {
                    found_.resize(before);
                    found_.push_back({affected, cause});
                }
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
        constexpr std::size_t mostInputs = 4;
        const Node& node = graph_.nodes[id];
        std::vector<ValueId> tensors;
        for (const ValueId input : std::set(node.inputs.begin(), node.inputs.end())) {
            if (tensors.size() < mostInputs && graph_.isLogged(input) && otherStrides(graph_.values[input].tensor))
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

void holdToTables(Trial& trial) {
    TableLookups tables(trial.graph, trial.nodes);
    if (tables.nodes.empty()) return;
    EvaluationOptions options = trial.evaluation;
    options.hook = [&](NodeId id, const Call& call) { return tables.resultsOf(id, call); };
    const std::vector<Array> results = evaluate(trial.graph, trial.targets(), options);
    for (std::size_t i = 0; i < results.size() && tables.worst; ++i) {
        TrialOutput& output = trial.outputs[i];
        const double left = diff(viewOf(results[i]).reshaped(output.actual.shape()), output.actual).relativeError();
        output.judgement.wrong = clearlyCloser * left < output.judgement.relativeError;
    }
}

std::vector<NodeId> unstableAmong(const Trial& trial, const std::vector<NodeId>& candidates, double error) {
    // The ops after it may multiply an error, but hardly by more than this.
    constexpr double margin = 16;
    std::vector<NodeId> found;
    EvaluationOptions options = trial.evaluation;
    options.hook = [&](NodeId node, const Call& call) {
        const DType declared = call.dtype();
        if (!isFloat(declared) || isQuantisedAtOnce(trial.graph, trial.graph.nodes[node]) ||
            std::ranges::count(candidates, node) == 0)
            return call.run();
        const DType dtype = coarserOf(declared, trial.evaluation.precision.value_or(declared));
        Results careful = call.with(Rounding(dtype, Rounding::Kernel::Careful)).run();
        const double naive = relativeNoise(call.with(Rounding(dtype)).run()[0]);
        if (naive > margin * std::max(relativeNoise(careful[0]), Rounding(dtype).sigma) &&
            margin * naive > std::min(error, 1.0))
            found.push_back(node);
        return careful;
    };
    evaluate(trial.graph, trial.targets(), options);
    return found;
}

}  // namespace etscope
