#include <fmt/core.h>
#include <algorithm>
#include <set>
#include <utility>
#include "core/base/text.h"
#include "core/capture/tensor_capture.h"
#include "core/compare/runs.h"
#include "core/formats/executorch/export_graph.h"
#include "core/replay/inner_replay.h"

namespace etscope {
namespace {

using Slots = std::vector<std::array<std::size_t, 2>>;

bool isLoose(const Graph& graph) {
    return graph.capture->kind == Capture::Kind::Tensors;
}

const std::string& nameOfSlot(const Graph& loose, std::size_t slot) {
    return loose.capture->nameOf(loose.run->steps[slot]);
}

/// Empty unless both sides are loose, with names of their own of which they share some.
Slots slotsByName(const Graph& reference, const Graph& target, std::vector<std::string>& missing) {
    if (!isLoose(reference) || !isLoose(target) || nameOfSlot(reference, 0) == "output 0") return {};
    std::map<std::string_view, std::size_t> own;
    for (std::size_t slot = 0; slot < target.outputs.size(); ++slot) own[nameOfSlot(target, slot)] = slot;
    Slots slots;
    for (std::size_t slot = 0; slot < reference.outputs.size(); ++slot) {
        const auto found = own.find(nameOfSlot(reference, slot));
        found == own.end() ? missing.push_back(nameOfSlot(reference, slot)) : slots.push_back({slot, found->second});
    }
    return slots;
}

/// One loose tensor against several outputs stands for the only one of its shape, or for the one that its file's name
/// ends in, as "out-1.bin" does.
Slots slotOfLone(const Graph& reference, const Graph& target) {
    const int side = isLoose(target) && target.run->outputs.size() == 1 ? 1 : 0;
    const Graph& lone = side == 1 ? target : reference;
    const std::vector<Tensor>& others = (side == 1 ? reference : target).run->outputs;
    if (!isLoose(lone) || lone.run->outputs.size() != 1 || others.size() < 2) return {};
    const auto number = outputNumberOf(lone.capture->files.dump);
    Slots slots;
    for (std::size_t slot = 0; slot < others.size(); ++slot) {
        if (others[slot].shape() == lone.run->outputs[0].shape())
            slots.push_back({side == 1 ? slot : 0, side == 1 ? 0 : slot});
    }
    if (slots.size() > 1)
        std::erase_if(slots, [&](const auto& each) { return !number || std::cmp_not_equal(each[1 - side], *number); });
    return slots;
}

/// Says which went with which, if either side has names that played no part.
void noteOrder(Comparison& comparison, const Slots& slots, const Graph& reference, const Graph& target) {
    std::vector<std::string> pairs;
    bool named = false;
    for (const auto& each : slots) {
        const auto nameIn = [&](const Graph& side) {
            const std::string position = fmt::format("output {}", each[0]);
            std::string name = isLoose(side) ? nameOfSlot(side, each[0]) : position;
            named = named || name != position;
            return name;
        };
        pairs.push_back(nameIn(reference) + " with " + nameIn(target));
    }
    if (!named || pairs.size() < 2) return;
    comparison.findings.push_back(
        {Severity::Warning, FindingCode::PairedByOrder,
         fmt::format("The sides share no names, so they are paired in order, as a guess: {}.", joinSome(pairs, 4)),
         "If that is wrong, save both under the same names, or in the same order."});
}

/// QNN may put "output_" before a node's name, and puts the output's position after it: after "@", or in 1.0 after "_".
/// No node's own name ends in "_0".
std::pair<std::string_view, std::size_t> nodeAndSlot(std::string_view name) {
    if (name.starts_with("output_")) name.remove_prefix(7);
    const std::size_t at = name.ends_with("_0") ? name.size() - 2 : name.rfind('@');
    const auto slot = at == std::string_view::npos ? std::nullopt : parseInteger(name.substr(at + 1));
    return slot ? std::pair(name.substr(0, at), static_cast<std::size_t>(*slot)) : std::pair(name, std::size_t{0});
}

}  // namespace

std::vector<OpPair> compareLoose(Comparison& comparison, RunPair& pair, const Graph& reference, const Graph& target,
                                 const Progress& progress) {
    const std::vector<Tensor>& expected = reference.run->outputs;
    const TolerancePolicy& tolerance = comparison.options.tolerance;
    std::vector<std::string> missing;
    Slots slots = slotsByName(reference, target, missing);
    const MatchBasis basis = slots.empty() ? MatchBasis::Order : MatchBasis::Name;
    if (slots.empty()) slots = slotOfLone(reference, target);
    if (slots.empty()) {
        compareOutputs(pair, expected, &reference, target, tolerance, progress);
        for (std::size_t slot = 0; slot < pair.outputs.size(); ++slot) slots.push_back({slot, slot});
        if (&pair == comparison.runs.data()) noteOrder(comparison, slots, reference, target);
    } else {
        for (const auto& each : slots)
            compareOutput(pair, expected[each[0]], each, &reference, target, tolerance, progress);
        pair.unmatchable = basis == MatchBasis::Name && !missing.empty();
        if (pair.unmatchable) pair.problem = fmt::format("The target lacks {}.", joinSome(missing, 4));
        if (basis == MatchBasis::Order && &pair == comparison.runs.data()) {
            comparison.findings.push_back({Severity::Warning, FindingCode::OneOutput,
                                           fmt::format("One side has a single tensor, so only output {} of the other "
                                                       "is compared: a guess from the shapes.",
                                                       std::max(slots[0][0], slots[0][1]))});
        }
    }
    std::vector<OpPair> ops;
    for (std::size_t i = 0; i < slots.size(); ++i) {
        const ValueId value = slots[i][0] < reference.outputs.size() ? reference.outputs[slots[i][0]] : ValueId();
        const int step = value < 0 ? -1 : reference.values[reference.flow->viewSource(value)].step;
        if (step < 0 || pair.outputs[i].targetStep < 0) continue;
        ops.push_back({{pair.reference, step},
                       {pair.target, pair.outputs[i].targetStep},
                       basis,
                       false,
                       {pair.outputs[i].tensors}});
        const int own = target.flow->viewSource(target.outputs[slots[i][1]]);
        ops.back().tensors[0].slot = target.values[own].slot;
    }
    return ops;
}

void compareBackendTensors(Comparison& comparison, const RunPair& pair, const Graph& reference, const Graph& target,
                           const Progress& progress) {
    if (target.run->backendTensors.empty()) return;
    std::map<std::pair<std::string_view, std::size_t>, std::vector<Tensor>> known;
    for (const BackendTensor& logged : reference.run->backendTensors)
        known[nodeAndSlot(logged.name)].push_back(logged.tensor);
    for (const Node& node :
         reference.run->backendTensors.empty() ? std::span(reference.nodes) : std::span<const Node>()) {
        if (isLoose(reference)) known[nodeAndSlot(node.name)].push_back(reference.values[node.outputs[0]].tensor);
        // The graph's tensors are named after their nodes, as a backend's are.
        if (node.recorded && !node.compiled && node.recorded->outputs.size() == 1 && node.outputs.size() == 1)
            known[{node.recorded->outputs[0], 0}].push_back(reference.values[node.outputs[0]].tensor);
    }
    std::map<std::pair<OpId, std::string>, std::size_t> places;
    const Capture& capture = *target.capture;
    for (std::size_t i = 0; i < comparison.backendTensors.size(); ++i)
        places[{comparison.backendTensors[i].op.id(capture), comparison.backendTensors[i].name}] = i;
    std::map<std::string_view, std::size_t> seen;
    std::vector<std::string> unscaled;
    std::vector<std::string> unmatched;
    // Those that became values of the graph are compared as its ops are.
    std::set<const std::uint8_t*> bound;
    for (int step = 0; step < std::ssize(target.steps); ++step) {
        for (const ValueId value : loggedInside(target, step)) bound.insert(target.values[value].tensor.bytes().data());
    }
    for (const BackendTensor& logged : target.run->backendTensors) {
        if (bound.contains(logged.tensor.bytes().data())) continue;
        const std::vector<Tensor>& twins = known[nodeAndSlot(logged.name)];
        const std::size_t turn = seen[logged.name]++;
        if (turn >= twins.size() || !twins[turn].hasData() || logged.step >= std::ssize(target.steps)) {
            unmatched.push_back(logged.name);
            continue;
        }
        BackendPair fresh{
            logged.name, {pair.target, logged.step}, {twins[turn].withQuantisation(nullptr), logged.tensor}};
        if (isFloat(twins[turn].dtype()) != isFloat(logged.tensor.dtype())) {
            unscaled.push_back(logged.name);
            continue;
        }
        fresh.tensors.measure(comparison.options.tolerance, progress);
        const auto [place, isNew] =
            places.try_emplace({fresh.op.id(capture), logged.name}, comparison.backendTensors.size());
        if (isNew) {
            comparison.backendTensors.push_back(std::move(fresh));
        } else if (fresh.tensors.diff.relativeError() >
                   comparison.backendTensors[place->second].tensors.diff.relativeError()) {
            comparison.backendTensors[place->second] = std::move(fresh);
        }
    }
    if (!unmatched.empty() && &pair == comparison.runs.data()) {
        comparison.findings.push_back(
            {Severity::Note, FindingCode::UnmatchedBackendTensors,
             fmt::format("The reference has no tensor of the same name for these, which the backend logged: {}.",
                         joinSome(unmatched, 4))});
    }
    if (!unscaled.empty() && &pair == comparison.runs.data()) {
        comparison.findings.push_back(
            {Severity::Note, FindingCode::UnscaledBackendTensors,
             fmt::format("These are integers on one side, logged with no scale, and are not compared: {}.",
                         joinSome(unscaled, 4))});
    }
}

}  // namespace etscope
