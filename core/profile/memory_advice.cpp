#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/formats/executorch/bundle.h"
#include "core/model/memory.h"
#include "core/profile/stages.h"

namespace etscope {
namespace {

/// Memory is planned for the largest size that a dynamic shape allows, whatever the runs were given.
void adviseOnBounds(TimeProfile& profile, const Graph& calls, int peakStep, std::uint64_t peak) {
    // An input that fills more of its bound than this leaves little to gain.
    constexpr std::int64_t timesTooLarge = 4;
    const Method& plan = *calls.capture->planOf(*calls.run);
    const std::uint64_t bounded = liveBytes(calls, Counted::Bounded)[peakStep];
    if (2 * bounded < peak) return;
    for (std::size_t i = 0; i < calls.inputs.size(); ++i) {
        const ProgramValue& planned = plan.values[plan.inputs[i]];
        if (planned.sizes == ProgramValue::Sizes::Fixed) continue;
        std::vector<Tensor> given = {calls.values[calls.inputs[i]].tensor};
        const TestSuite* suite = calls.capture->suiteOf(*calls.run);
        for (const TestCase& each : suite ? std::span(suite->cases) : std::span<const TestCase>()) {
            if (i < each.inputs.size()) given.push_back(each.inputs[i].tensor);
        }
        std::erase_if(given, [](const Tensor& tensor) { return !tensor.hasData(); });
        const auto largest = std::ranges::max_element(given, {}, &Tensor::count);
        if (largest == given.end() || largest->count() > planned.tensor.count() / timesTooLarge) continue;
        return profile.advice.push_back(
            {"dynamic-bound",
             {profile.method, calls.run->steps[peakStep].instruction},
             std::nullopt,
             fmt::format("The upper bound of a dynamic shape sets {} of the {} at the peak: input {} is planned as {}, "
                         "and here it is {} at most. "
                         "Export with the lowest max that the app needs.",
                         formatBytes(bounded), formatBytes(peak), i, formatList(planned.tensor.shape()),
                         formatList(largest->shape()))});
    }
}

}  // namespace

void adviseOnMemory(TimeProfile& profile, const Graph& calls) {
    const std::vector<std::uint64_t> live = liveBytes(calls);
    const auto peak = std::ranges::max_element(live);
    if (live.empty() || *peak == 0) return;
    const int at = static_cast<int>(peak - live.begin());
    std::vector<int> lastUse(calls.values.size(), -1);
    for (int step = 0; step < std::ssize(calls.steps); ++step) {
        for (const ValueId input : calls.steps[step].inputs) lastUse[calls.flow->viewSource(input)] = step;
    }
    for (const ValueId output : calls.outputs) {
        if (output) lastUse[calls.flow->viewSource(output)] = INT32_MAX;
    }
    const Capture& capture = *calls.capture;
    const Method& plan = *capture.planOf(*calls.run);
    std::vector<std::pair<std::uint64_t, std::string>> held;
    const auto hold = [&](const Tensor& tensor, const std::string& what) {
        held.emplace_back(tensor.extent(),
                          fmt::format("{}, {}: {}", formatBytes(tensor.extent()), tensor.describe(), what));
    };
    const auto holdPlanned = [&](int id, const std::string& what) {
        if (plan.values[id].storage == ProgramValue::Storage::Planned) hold(plan.values[id].tensor, what);
    };
    for (std::size_t i = 0; i < calls.inputs.size(); ++i) {
        if (std::max(0, lastUse[calls.inputs[i]]) >= at) holdPlanned(plan.inputs[i], fmt::format("input {}", i));
    }
    for (std::size_t id = 0; id < calls.values.size(); ++id) {
        const Value& value = calls.values[id];
        if (value.origin == Value::Origin::State)
            hold(value.tensor, value.name.empty() ? "a buffer" : "the buffer " + value.name);
        if (value.step < 0 || value.step > at || (value.step < at && lastUse[id] < at)) continue;
        const int instruction = calls.run->steps[value.step].instruction;
        const Source* source = capture.sourceOf(profile.method, instruction);
        if (const Instruction& call = plan.instructions[instruction]; !call.inPlace)
            holdPlanned(call.outputs[value.slot],
                        fmt::format("the result of #{}{}", instruction,
                                    source && !source->module.empty() ? " in " + source->module : ""));
    }
    const int instruction = calls.run->steps[at].instruction;
    const std::uint64_t scratch = plan.instructions[instruction].scratchBytes;
    const auto tensors = std::ssize(held);
    if (scratch > 0)
        held.emplace_back(scratch, fmt::format("{}: the scratch of #{}", formatBytes(scratch), instruction));
    std::stable_sort(held.begin(), held.end(), [](const auto& a, const auto& b) { return a.first > b.first; });
    const bool hasOwnMemory = std::ranges::any_of(plan.instructions, [](const Instruction& call) {
        return call.kind == OpKind::Delegate && call.scratchBytes == 0;
    });
    SpeedAdvice advice{
        "peak-memory",
        {profile.method, instruction},
        std::nullopt,
        fmt::format("Planned memory peaks at #{}, where {}{} {} {} of the {} that the method plans.{}", instruction,
                    counted(tensors, "tensor"),
                    scratch > 0 ? fmt::format(" and {} of the delegate's scratch", formatBytes(scratch)) : "",
                    held.size() == 1 ? "holds" : "hold", formatBytes(*peak), formatBytes(plan.plannedBytes()),
                    hasOwnMemory ? " A delegate's own memory is not in the plan." : "")};
    constexpr std::size_t mostListed = 4;
    for (std::size_t i = 0; i < std::min(held.size(), mostListed); ++i) advice.evidence.push_back(held[i].second);
    adviseOnBounds(profile, calls, at, *peak);
    profile.advice.push_back(std::move(advice));
}

}  // namespace etscope
