#include <fmt/core.h>
#include <algorithm>
#include <set>
#include <utility>
#include "core/base/text.h"
#include "core/capture/tensor_capture.h"
#include "core/compare/runs.h"
#include "core/formats/executorch/export_graph.h"

namespace etscope {
namespace {

using Slots = std::vector<std::array<std::size_t, 2>>;

constexpr std::size_t mostOutputsNamed = 4;

bool isLoose(const Graph& graph) {
    return graph.capture->kind == Capture::Kind::Tensors;
}

const std::string& nameOfSlot(const Graph& loose, std::size_t slot) {
    return loose.capture->nameOf(loose.run->steps[slot]);
}

/// Pairs outputs by name. It is empty unless both sides are loose, with names of their own of which they share some.
Slots slotsByName(const Graph& reference, const Graph& target, std::vector<std::string>& missing) {
    if (!isLoose(reference) || !isLoose(target) || nameOfSlot(reference, 0) == "output 0") return {};
    std::map<std::string_view, std::size_t> own;
    for (std::size_t slot = 0; slot < target.outputs.size(); ++slot) own[nameOfSlot(target, slot)] = slot;
    Slots slots;
    for (std::size_t slot = 0; slot < reference.outputs.size(); ++slot) {
        const auto found = own.find(nameOfSlot(reference, slot));
        if (found == own.end()) {
            missing.push_back(nameOfSlot(reference, slot));
        } else {
            slots.push_back({slot, found->second});
        }
    }
    return slots;
}

/// One loose tensor against several outputs stands for the only one of its shape, or for the one that its file's name
/// ends in, as "out-1.bin" does.
Slots slotOfLone(const Graph& reference, const Graph& target) {
    const int side = isLoose(target) && target.run->outputs.size() == 1 ? 1 : 0;
    const Graph& lone = side == 1 ? target : reference;
    const std::span<const Tensor> others = (side == 1 ? reference : target).run->outputs;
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
    comparison.findings.push_back({Severity::Warning, FindingCode::PairedByOrder,
                                   fmt::format("The sides share no names, so they are paired in order, as a guess: {}.",
                                               joinSome(pairs, mostOutputsNamed)),
                                   "If that is wrong, save both under the same names, or in the same order."});
}

}  // namespace

std::vector<OpPair> compareLoose(Comparison& comparison, RunPair& pair, const Graph& reference, const Graph& target,
                                 const Progress& progress) {
    const std::span<const Tensor> expected = reference.run->outputs;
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
        if (pair.unmatchable) pair.problem = fmt::format("The target lacks {}.", joinSome(missing, mostOutputsNamed));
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
                       /*folded=*/false,
                       {pair.outputs[i].tensors}});
        const int own = target.flow->viewSource(target.outputs[slots[i][1]]);
        ops.back().tensors[0].slot = target.values[own].slot;
    }
    return ops;
}

}  // namespace etscope
