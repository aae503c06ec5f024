#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/base/parallel.h"
#include "core/base/text.h"
#include "core/compare/paired_run.h"
#include "core/formats/executorch/op_name.h"
#include "core/ops/call.h"

namespace etscope {
namespace {

bool sameNumber(double a, double b, DType dtype) {
    return storageTolerance(dtype).accepts(a, b) || areBothMasks(a, b);
}

bool sameLiteral(const Literal& a, const Literal& b, std::string_view parameter, const Tensor& input) {
    const auto unstated = [](const Literal& literal) {
        const auto* list = std::get_if<Shape>(&literal);
        return std::holds_alternative<UnknownLiteral>(literal) || (list && list->empty());
    };
    if (a == b || unstated(a) || unstated(b)) return true;
    const auto sameAxis = [&](double x, double y) {
        return x == y || (parameter.starts_with("dim") && std::abs(x - y) == input.rank());
    };
    if (const auto x = numberIn(a), y = numberIn(b); x && y)
        return sameAxis(*x, *y) || sameNumber(*x, *y, DType::Float32);
    const auto* x = std::get_if<Shape>(&a);
    const auto* y = std::get_if<Shape>(&b);
    if (!x || !y) return false;
    // A list of one stands for that number on every axis.
    for (std::size_t i = 0; i < std::max(x->size(), y->size()); ++i) {
        if (!sameAxis(static_cast<double>((*x)[std::min(i, x->size() - 1)]),
                      static_cast<double>((*y)[std::min(i, y->size() - 1)])))
            return false;
    }
    return true;
}

bool isRespelled(const Node& node) {
    return node.compiled && node.compiled->respelled;
}

/// An op as the exporter wrote it. Nothing if only a backend's own way to say it is known.
std::optional<Operation> asExported(const Node& node) {
    if (!isRespelled(node)) return node;
    // Nothing but their order tells several slices of one tensor apart, so such a twin may be another's.
    if (!node.recorded || node.is(Trait::Copies)) return std::nullopt;
    Operation exported = Node(node.role, node.recorded->op, node.step);
    for (const ExportArgument& argument : node.recorded->arguments)
        exported.arguments.push_back({argument.name, argument.literal, std::vector<ValueId>(argument.tensors.size())});
    return exported;
}

/// `reworkedIn` is the dtype in which a backend may have worked on the weight before it stored it, if any.
std::string classify(const TensorPair& pair, bool folded, std::optional<DType> reworkedIn) {
    if (folded) return "folded";
    if (!pair.diff.compared()) return "different";
    // Rounding moves no value by more than half a step; a range that is cut a little may move a few further.
    const bool bothQuantised = pair.reference.quantisation() && pair.target.quantisation();
    if (pair.step > 0)
        return std::sqrt(pair.diff.mse) <= pair.step * (bothQuantised ? 0.5 : 1) ? "quantised" : "different";
    // Folding a norm into a weight rounds it several times.
    constexpr double roundings = 8;
    if (reworkedIn && pair.diff.relativeError() <= roundings * unitRoundoff(*reworkedIn)) return "rounded";
    const DType coarser = coarserOf(pair.reference.dtype(), pair.target.dtype());
    if (!isFloat(coarser) || pair.reference.dtype() == pair.target.dtype()) return "different";
    const TensorDiff beyond = diff(pair.reference, pair.target, storageTolerance(coarser));
    return beyond.passes() || sameNumber(pair.reference.at(beyond.maxAbsAt), pair.target.at(beyond.maxAbsAt), coarser)
               ? "rounded"
               : "different";
}

/// The dtype of the compiled op that reads a weight, which XNNPACK stores in float32 for a float16 convolution.
std::optional<DType> compiledDtypeOf(const Graph& graph, const Value& weight) {
    const Node* reader = weight.consumers.empty() ? nullptr : &graph.nodes[weight.consumers[0]];
    if (!reader || !reader->compiled) return std::nullopt;
    const DType dtype = graph.values[reader->outputs[0]].tensor.dtype();
    return isFloat(dtype) ? std::optional(dtype) : std::nullopt;
}

}  // namespace

bool areBothMasks(double a, double b) {
    return a * b > 0 && std::min(std::abs(a), std::abs(b)) >= infoOf(DType::Float16).largest;
}

std::optional<Cause> programDifference(const Graph& reference, const Graph& target, const Match& nodes) {
    const Node& left = reference.nodes[nodes.reference];
    const Node& right = target.nodes[nodes.target];
    const bool sameBackend = isRespelled(left) && isRespelled(right) &&
                             reference.capture->nameOf(reference.run->steps[left.step]) ==
                                 target.capture->nameOf(target.run->steps[right.step]);
    const std::optional<Operation> first = sameBackend ? left : asExported(left);
    const std::optional<Operation> second = sameBackend ? right : asExported(right);
    if (!first || !second || left.inputs.empty()) return std::nullopt;
    const Operation& a = *first;
    const Operation& b = *second;
    if (!a.rule->run || !b.rule->run || a.is(Trait::KeepsValues) || b.is(Trait::KeepsValues)) return std::nullopt;
    if (a.op != b.op) {
        // Only a lone op that took another's place is matched across kinds; the rest are two spellings of one op.
        const auto isPacked = [](const Operation& node, const Operation& plain) {
            return node.rule->family == plain.op && node.argument("weight_scales");
        };
        if (nodes.basis != MatchBasis::Order || nodes.folded || a.rule == b.rule || isPacked(a, b) || isPacked(b, a) ||
            (a.is(Trait::Product) && !a.rule->family.empty()))
            return std::nullopt;
        return Cause{CauseKind::Operator,
                     fmt::format("the programs differ: the reference has {} here, and the target {}", a.op, b.op)};
    }
    for (const std::string_view parameter : split(a.rule->parameters, ' ')) {
        const Argument* x = a.argument(parameter);
        const Argument* y = b.argument(parameter);
        if (isOneOf(parameter, "dtype momentum half_to_float size end") || (x && !x->values.empty()) ||
            (y && !y->values.empty()))
            continue;
        // A record leaves out arguments that have their default value, and that is "none" for the only one in words.
        const Literal absent = parameter == "approximate" ? Literal("none") : UnknownLiteral();
        const Literal& theirs = x ? x->literal : absent;
        const Literal& ours = y ? y->literal : absent;
        if (sameLiteral(theirs, ours, parameter, reference.values[left.inputs[0]].tensor)) continue;
        return Cause{CauseKind::Arguments,
                     fmt::format("the programs differ: {} is {} in the reference and {} in the target", parameter,
                                 describe(theirs), describe(ours))};
    }
    return std::nullopt;
}

std::vector<WeightPair> changedWeights(const PairedRun& pair, const Progress& progress) {
    std::vector<std::optional<WeightPair>> found(pair.alignment.weights.size());
    parallelFor(found.size(), [&](std::size_t i) {
        const Match& match = pair.alignment.weights[i];
        const Value& a = pair.reference.values[match.reference];
        const Value& b = pair.target.values[match.target];
        if (!a.tensor.hasData() || !b.tensor.hasData() || b.consumers.empty() || identical(a.tensor, b.tensor)) return;
        // Integers whose scale is not known cannot be held against real numbers.
        if (a.tensor.isReal() != b.tensor.isReal()) return;
        const Node& reader = pair.target.nodes[b.consumers[0]];
        // Scales and zero points are part of the weight that they belong to.
        if ((reader.is(Trait::Quantises | Trait::Dequantises)) && reader.inputs[0] != match.target) return;
        // A weight may be dequantised and turned before the op that uses it.
        const Node* user = &reader;
        while (user->role == Node::Role::Inner && pair.target.values[user->outputs[0]].constant &&
               !pair.target.values[user->outputs[0]].consumers.empty())
            user = &pair.target.nodes[pair.target.values[user->outputs[0]].consumers[0]];
        WeightPair weight{a.name.empty() ? b.name : a.name,
                          {pair.runs.target, user->step, user->inner},
                          {a.tensor, b.tensor, std::max(a.quantisationStep, b.quantisationStep)}};
        if (a.tensor.count() == b.tensor.count()) weight.tensors.reference = a.tensor.reshaped(b.tensor.shape());
        weight.tensors.measure(pair.comparison.options.tolerance, progress);
        if (weight.tensors.diff.maxAbs == 0 || reader.step < 0) return;
        if (weight.name.empty()) {
            const auto position =
                std::find(reader.inputs.begin(), reader.inputs.end(), match.target) - reader.inputs.begin();
            weight.name = fmt::format("input {} of #{}", position, pair.target.run->steps[reader.step].instruction);
        }
        const std::optional<DType> theirs = compiledDtypeOf(pair.reference, a);
        const std::optional<DType> ours = compiledDtypeOf(pair.target, b);
        weight.change = classify(weight.tensors, match.folded,
                                 theirs && ours ? coarserOf(*theirs, *ours)
                                 : theirs       ? theirs
                                                : ours);
        found[i] = std::move(weight);
    });
    std::vector<WeightPair> changed;
    for (auto& weight : found) {
        if (weight) changed.push_back(std::move(*weight));
    }
    std::stable_sort(changed.begin(), changed.end(),
                     [](const WeightPair& a, const WeightPair& b) { return a.reader < b.reader; });
    return changed;
}

}  // namespace etscope
