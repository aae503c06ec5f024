#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "core/model/memory.h"
#include "core/profile/stages.h"

namespace etscope {
namespace {

using Layers = std::vector<const TimedLayer*>;

constexpr double leastSaving = 0.005;  ///< as a share of a run
constexpr double farSlower = 2;

/// The like of a product are the others of its name on its backend, with about as many multiply-adds for each byte.
void findLikes(TimeProfile& profile) {
    std::vector<TimedLayer*> products;
    for (TimedLayer& layer : std::span(profile.layers).first(profile.counted().size())) {
        // Shorter events are lost in the rounding of their clock.
        const bool resolved = layer.events.empty() || layer.unit == TimeUnit::Cycles ||
                              layer.p50 * nanosecondsPerTick(layer.unit) >= 5000;
        if (layer.is(Trait::Product) && layer.macs > 0 && layer.bytes > 0 && layer.p50 > 0 && resolved)
            products.push_back(&layer);
    }
    for (TimedLayer* layer : products) {
        std::vector<double> perMac;
        std::vector<double> perByte;
        for (const TimedLayer* other : products) {
            const double intensities = *other->macs / *other->bytes / (*layer->macs / *layer->bytes);
            if (other == layer || other->name != layer->name || other->backend != layer->backend ||
                other->output.dtype() != layer->output.dtype() || intensities > 4 || intensities < 0.25)
                continue;
            perMac.push_back(other->p50 / *other->macs);
            perByte.push_back(other->p50 / *other->bytes);
        }
        if (perMac.size() >= 3) layer->like = std::max(*layer->macs * median(perMac), *layer->bytes * median(perByte));
    }
}

class Adviser {
public:
    Adviser(TimeProfile& profile, const Graph& calls) : profile_(profile), calls_(calls) {
        for (const Step& step : calls.run->steps) {
            if (step.kind == OpKind::Delegate) delegates_.insert(step.instruction);
        }
    }

    void run() {
        std::map<std::string, Layers> fallbacks;
        std::map<std::string, Layers> constants;
        Layers edges;
        Layers kernels;
        for (const TimedLayer& layer : profile_.counted()) {
            if (layer.constant) {
                constants[layer.source.module].push_back(&layer);
            } else if (layer.atEdge) {
                edges.push_back(&layer);
            } else if (layer.role == TimedLayer::Role::Kernel) {
                (delegates_.empty() ? kernels : fallbacks[layer.name]).push_back(&layer);
            }
            if (layer.like && layer.p50 >= farSlower * *layer.like) adviseOnSlowLayer(layer);
        }
        for (const auto& entry : fallbacks) adviseOnFallback(entry.second);
        for (const auto& [module, layers] : constants) {
            add("constant-work", layers, sumOf(layers),
                fmt::format("{}{} nothing but constants in every run. Fold that before export: remove parametrisations "
                            "such as weight_norm, or run constant_prop_pass.",
                            counted(std::ssize(layers), "op") + (module.empty() ? "" : " of " + module),
                            layers.size() == 1 ? " reads" : " read"));
        }
        add("partition-edges", edges, sumOf(edges),
            "Tensors are quantised, copied or transposed on their way into and out of partitions. Give the model its "
            "inputs in the backend's dtype and memory order, and make fewer partitions.");
        if (calls_.capture->kind == Capture::Kind::Dump &&
            std::ranges::any_of(kernels, [](const TimedLayer* layer) { return layer->is(Trait::Product); })) {
            std::erase_if(kernels, [](const TimedLayer* layer) { return !layer->is(Trait::Product); });
            add("undelegated", kernels, sumOf(kernels),
                "No op is delegated, so the convolutions and matrix products run on the runtime's own kernels. Lower "
                "the model with a partitioner, such as XNNPACK's.");
        }
        std::stable_sort(profile_.advice.begin(), profile_.advice.end(),
                         [](const SpeedAdvice& a, const SpeedAdvice& b) { return a.saving > b.saving; });
        adviseOnMemory();
    }

private:
    static double sumOf(const Layers& layers) {
        double sum = 0;
        for (const TimedLayer* layer : layers) sum += layer->p50;
        return sum;
    }

    std::string timeText(double ticks) const { return formatTicks(ticks, profile_.unit); }

    /// Null if it would save too little to be worth a word.
    SpeedAdvice* add(std::string_view code, const Layers& layers, double saving, std::string message) {
        if (layers.empty() || !(saving > leastSaving * profile_.total())) return nullptr;
        std::vector<std::string> parts;
        for (const TimedLayer* layer : layers) {
            const std::string title = layer->title();
            parts.push_back(fmt::format("{}{}: {}",
                                        contains(title, fmt::format("#{}", layer->op.instruction))
                                            ? ""
                                            : fmt::format("#{} ", layer->op.instruction),
                                        title, timeText(layer->p50)));
        }
        return &profile_.advice.emplace_back(
            SpeedAdvice{code, layers[0]->op, saving, std::move(message), {joinSome(parts, 4)}});
    }

    void adviseOnSlowLayer(const TimedLayer& layer) {
        SpeedAdvice* advice =
            add("slow-layer", {&layer}, layer.p50 - *layer.like,
                fmt::format("{} takes {} times what its size explains. Its shape may miss the backend's fast kernels: "
                            "try more usual numbers of channels, groups or kernel sizes.",
                            layer.title(), formatNumber(layer.p50 / *layer.like, 2)));
        if (!advice) return;
        advice->evidence.push_back(
            fmt::format("At the rates of similar layers, its {} multiply-adds and {} would take {}",
                        grouped(static_cast<std::int64_t>(std::min(*layer.macs, 1e18))),
                        formatBytes(static_cast<std::uint64_t>(std::min(*layer.bytes, 1e18))), timeText(*layer.like)));
    }

    void adviseOnFallback(const Layers& layers) {
        std::set<std::pair<int, int>> splits;
        for (const TimedLayer* layer : layers) {
            const auto after = delegates_.upper_bound(layer->op.instruction);
            if (after != delegates_.begin() && after != delegates_.end()) splits.emplace(*std::prev(after), *after);
        }
        const bool one = layers.size() == 1;
        const std::string place = layers[0]->source.module.empty() ? ""
                                                                   : (one ? " of " : ", the costliest in ") +
                                                                         layers[0]->source.module + (one ? "" : ",");
        SpeedAdvice* advice =
            add("fallback", layers, sumOf(layers),
                fmt::format(
                    "{}{} fell back to the runtime's own kernels. {}",
                    one ? "The " + layers[0]->name : counted(std::ssize(layers), layers[0]->name + " op"), place,
                    hasComputedWeight(*layers[0])
                        ? "Its weight is computed in every run, and backends take only constant weights: fold that "
                          "before export."
                        : fmt::format("The partitioner's debug log says why; write {} with ops that the backend takes.",
                                      one ? "it" : "them")));
        if (!advice || splits.empty()) return;
        std::vector<std::string> parts;
        parts.reserve(splits.size());
        for (const auto& [before, after] : splits) parts.push_back(fmt::format("#{} and #{}", before, after));
        advice->evidence.push_back(fmt::format("{} the model between the partitions {}",
                                               one ? "It splits" : "They split", joinSome(parts, 4)));
    }

    /// Whether another instruction gives a product's weight, from constants alone or, for a convolution, from anything.
    bool hasComputedWeight(const TimedLayer& layer) const {
        const auto step = std::ranges::find(calls_.run->steps, layer.op.instruction, &Step::instruction);
        if (!layer.is(Trait::Product) || step == calls_.run->steps.end() || !calls_.hasDataflow) return false;
        const NodeId node = calls_.steps[step - calls_.run->steps.begin()].node;
        const Argument* weight = node ? calls_.nodes[node].argument("weight") : nullptr;
        return weight && weight->values.size() == 1 && weight->values[0] &&
               calls_.values[calls_.flow->viewSource(weight->values[0])].producer;
    }

    void adviseOnMemory() {
        const std::vector<std::uint64_t> live = liveBytes(calls_);
        const auto peak = std::ranges::max_element(live);
        if (live.empty() || *peak == 0) return;
        const int at = static_cast<int>(peak - live.begin());
        std::vector<int> lastUse(calls_.values.size(), -1);
        for (int step = 0; step < std::ssize(calls_.steps); ++step) {
            for (const ValueId input : calls_.steps[step].inputs) lastUse[calls_.flow->viewSource(input)] = step;
        }
        for (const ValueId output : calls_.outputs) {
            if (output) lastUse[calls_.flow->viewSource(output)] = INT32_MAX;
        }
        const Capture& capture = *calls_.capture;
        const Method& plan = *capture.planOf(*calls_.run);
        std::vector<std::pair<std::uint64_t, std::string>> held;
        const auto hold = [&](const Tensor& tensor, const std::string& what) {
            held.emplace_back(tensor.extent(),
                              fmt::format("{}, {}: {}", formatBytes(tensor.extent()), tensor.describe(), what));
        };
        const auto holdPlanned = [&](int id, const std::string& what) {
            if (plan.values[id].storage == ProgramValue::Storage::Planned) hold(plan.values[id].tensor, what);
        };
        for (std::size_t i = 0; i < calls_.inputs.size(); ++i) {
            if (std::max(0, lastUse[calls_.inputs[i]]) >= at) holdPlanned(plan.inputs[i], fmt::format("input {}", i));
        }
        for (std::size_t id = 0; id < calls_.values.size(); ++id) {
            const Value& value = calls_.values[id];
            if (value.origin == Value::Origin::State)
                hold(value.tensor, value.name.empty() ? "a buffer" : "the buffer " + value.name);
            if (value.step < 0 || value.step > at || (value.step < at && lastUse[id] < at)) continue;
            const int instruction = calls_.run->steps[value.step].instruction;
            const Source* source = capture.sourceOf(profile_.method, instruction);
            if (const Instruction& call = plan.instructions[instruction]; !call.inPlace)
                holdPlanned(call.outputs[value.slot],
                            fmt::format("the result of #{}{}", instruction,
                                        source && !source->module.empty() ? " in " + source->module : ""));
        }
        std::stable_sort(held.begin(), held.end(), [](const auto& a, const auto& b) { return a.first > b.first; });
        const int instruction = calls_.run->steps[at].instruction;
        SpeedAdvice advice{
            "peak-memory",
            {profile_.method, instruction},
            std::nullopt,
            fmt::format("Planned memory peaks at #{}, where {} {} {} of the {} that the method plans.{}", instruction,
                        counted(std::ssize(held), "tensor"), held.size() == 1 ? "holds" : "hold", formatBytes(*peak),
                        formatBytes(plan.plannedBytes()),
                        delegates_.empty() ? "" : " A delegate's own memory is not in the plan.")};
        for (std::size_t i = 0; i < std::min<std::size_t>(held.size(), 4); ++i)
            advice.evidence.push_back(held[i].second);
        profile_.advice.push_back(std::move(advice));
    }

    TimeProfile& profile_;
    const Graph& calls_;
    std::set<int> delegates_;
};

}  // namespace

void advise(TimeProfile& profile, const Graph& calls) {
    findLikes(profile);
    Adviser(profile, calls).run();
}

}  // namespace etscope
