#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "core/capture/backend_table.h"
#include "core/model/layer_label.h"
#include "core/profile/stages.h"

namespace etscope {
namespace {

using Layers = std::vector<const TimedLayer*>;

constexpr double leastSaving = 0.005;  ///< as a share of a run
constexpr double farSlower = 2;

/// Sets each product's `like` from similar layers: those of its name, backend and dtype that have about as many
/// multiply-adds for each byte.
void findLikes(TimeProfile& profile) {
    constexpr double intensityFactor = 4;
    constexpr std::size_t fewestSimilar = 3;
    std::vector<TimedLayer*> products;
    for (TimedLayer& layer : std::span(profile.layers).first(profile.counted().size())) {
        // Short events are lost in the rounding of their clock.
        const bool resolved = layer.unit == TimeUnit::Cycles || layer.hasSoundRate();
        if (layer.is(Trait::Product) && layer.macs > 0 && layer.bytes > 0 && layer.p50 > 0 && resolved)
            products.push_back(&layer);
    }
    for (TimedLayer* layer : products) {
        std::vector<double> perMac;
        std::vector<double> perByte;
        for (const TimedLayer* other : products) {
            const double intensities = *other->macs / *other->bytes / (*layer->macs / *layer->bytes);
            if (other == layer || other->name != layer->name || other->backend != layer->backend ||
                other->output.dtype() != layer->output.dtype() || intensities > intensityFactor ||
                intensities < 1 / intensityFactor)
                continue;
            perMac.push_back(other->p50 / *other->macs);
            perByte.push_back(other->p50 / *other->bytes);
        }
        if (perMac.size() >= fewestSimilar)
            layer->like = std::max(*layer->macs * median(perMac), *layer->bytes * median(perByte));
    }
}

class Adviser {
public:
    Adviser(TimeProfile& profile, const Graph& ops, const Graph& calls) : profile_(profile), ops_(ops), calls_(calls) {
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
            } else if (layer.role == TimedLayer::Role::Kernel && layer.name != "et_view") {  // the runtime adds those
                (delegates_.empty() ? kernels : fallbacks[layer.name]).push_back(&layer);
            }
            if (layer.like && layer.p50 >= farSlower * *layer.like) adviseOnSlowLayer(layer);
        }
        for (const auto& entry : fallbacks) adviseOnFallback(entry.second);
        for (const auto& [module, layers] : constants) {
            add("constant-work", layers, sumOf(layers),
                fmt::format("{}{} nothing but constants in every run. Fold that before export: remove parametrisations "
                            "such as weight_norm, or run constant_prop_pass.",
                            counted(std::ssize(layers), "op") + (module.empty() ? "" : " of " + moduleTitle(module)),
                            layers.size() == 1 ? " reads" : " read"));
        }
        add("partition-edges", edges, sumOf(edges),
            "Tensors are quantised, copied or transposed on their way into and out of partitions. Give the model its "
            "inputs in the backend's dtype and memory order, and make fewer partitions.");
        if (calls_.capture->kind == Capture::Kind::Dump &&
            std::ranges::any_of(kernels, [](const TimedLayer* layer) { return layer->is(Trait::Product); })) {
            std::erase_if(kernels, [](const TimedLayer* layer) { return !layer->is(Trait::Product); });
            const std::optional<DType> refused = refusedDtypeOf(*kernels[0]);
            add("undelegated", kernels, sumOf(kernels),
                "No op is delegated, so the convolutions and matrix products run on the runtime's own kernels. " +
                    (refused ? fmt::format("They work in {}, which XNNPACK's partitioner refuses by default: export "
                                           "the model in float32 or float16, and lower that.",
                                           nameOf(*refused))
                             : "Lower the model with a partitioner, such as XNNPACK's."));
        }
        adviseOnAttention();
        adviseOnStalls();
        std::stable_sort(profile_.advice.begin(), profile_.advice.end(),
                         [](const SpeedAdvice& a, const SpeedAdvice& b) { return a.saving > b.saving; });
        // A run or two cannot tell an op's own time from a hiccup, so then only what the program shows is said.
        if (profile_.hasFewRuns() && calls_.capture->kind == Capture::Kind::Dump) {
            std::erase_if(profile_.advice, [](const SpeedAdvice& advice) {
                return isOneOf(advice.code, "slow-layer partition-edges fused-attention");
            });
            for (SpeedAdvice& advice : profile_.advice) advice.saving.reset();
        }
    }

private:
    static double sumOf(const Layers& layers) {
        double sum = 0;
        for (const TimedLayer* layer : layers) sum += layer->p50;
        return sum;
    }

    std::string timeText(double ticks) const { return formatTicks(ticks, profile_.unit); }

    /// Adds a piece of advice and returns it, or returns null if it would save too little to be worth a word.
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

    void adviseOnStalls() {
        if (!profile_.keepsStalling()) return;
        const Stall& worst = profile_.stalls[0];
        const double lost = median(profile_.durations) - profile_.total();
        profile_.advice.push_back(
            {"stalls",
             profile_.layers[worst.layer].op,
             lost > leastSaving * profile_.total() ? std::optional(lost) : std::nullopt,
             fmt::format("{} of {} runs stall, now in one op and now in another, as when threads wait for a core. Use "
                         "no more threads than there are fast cores free.",
                         profile_.stalledRuns(), profile_.runs.size()),
             {fmt::format("In run {}, {} took {} and not {}", worst.run, profile_.layers[worst.layer].title(),
                          timeText(worst.duration), timeText(profile_.layers[worst.layer].p50))}});
    }

    /// ExecuTorch's fused op runs on the CPU, so it is no cure for the ops of a GPU or an NPU.
    void adviseOnAttention() {
        // Less of a run is not worth changing the model for.
        constexpr double leastShare = 0.1;
        const std::vector<std::vector<NodeId>> attentions = spelledAttentions(ops_);
        std::set<OpId> parts;
        for (const std::vector<NodeId>& nodes : attentions) {
            for (const NodeId id : nodes) {
                const Node& node = ops_.nodes[id];
                if (node.step < 0) continue;
                const Step& step = ops_.run->steps[node.step];
                const bool isOnCpu = step.kind == OpKind::Kernel ||
                                     backendOf(ops_.capture->nameOf(step)).graphs == Backend::Graphs::Xnnpack;
                if (isOnCpu) parts.insert({profile_.method, step.instruction, node.inner});
            }
        }
        Layers layers;
        for (const TimedLayer& layer : profile_.counted()) {
            if (parts.contains(layer.op)) layers.push_back(&layer);
        }
        if (!(sumOf(layers) > leastShare * profile_.total())) return;
        add("fused-attention", layers, sumOf(layers),
            fmt::format("The export spells attention out as products and a softmax, in {}. The fused op "
                        "llama::custom_sdpa does that in "
                        "one pass: export with use_sdpa_with_kv_cache in export_llm, or with use_custom_sdpa in "
                        "optimum-executorch.",
                        counted(std::ssize(attentions), "place")));
    }

    /// The dtype of a kernel's result, if few backends take it and none in this method does.
    std::optional<DType> refusedDtypeOf(const TimedLayer& layer) const {
        const auto step = std::ranges::find(calls_.run->steps, layer.op.instruction, &Step::instruction);
        if (step == calls_.run->steps.end() || !calls_.hasDataflow) return std::nullopt;
        const std::vector<ValueId>& outputs = calls_.steps[step - calls_.run->steps.begin()].outputs;
        const DType dtype = outputs.empty() ? DType::Float32 : calls_.values[outputs[0]].tensor.dtype();
        const auto isDelegated = [&](const Value& value) {
            return value.step >= 0 && calls_.run->steps[value.step].kind == OpKind::Delegate &&
                   value.tensor.dtype() == dtype;
        };
        const bool isRare =
            dtype == DType::BFloat16 || dtype == DType::Float64 || dtype == DType::Int64 || dtype == DType::Int32;
        return isRare && std::ranges::none_of(calls_.values, isDelegated) ? std::optional(dtype) : std::nullopt;
    }

    /// What the partitioners said of the op when it was exported, if that was captured.
    std::vector<std::string> refusalsOf(const TimedLayer& layer) const {
        const MethodInfo* method = calls_.capture->methodOf(*calls_.run);
        if (!method || !method->origins.contains(layer.op.instruction)) return {};
        for (const int node : method->origins.at(layer.op.instruction).nodes) {
            const auto found = method->refusals.find(method->graph->nodes[node].handle);
            if (found != method->refusals.end()) return found->second;
        }
        return {};
    }

    std::string whyRefused(const Layers& layers) const {
        const bool one = layers.size() == 1;
        if (hasComputedWeight(*layers[0]))
            return "Its weight is computed in every run, and backends take only constant weights: fold that before "
                   "export.";
        constexpr std::size_t mostReasons = 3;
        if (const std::vector<std::string> reasons = refusalsOf(*layers[0]); !reasons.empty())
            return fmt::format("The partitioner refused {}: {}.", one ? "it" : "the costliest",
                               joinSome(reasons, mostReasons));
        if (const std::optional<DType> dtype = refusedDtypeOf(*layers[0]))
            return fmt::format(
                "{} in {}, which no partition here does, so the partitioner probably refuses that dtype: compute it in "
                "float32.",
                one ? "It works" : "They work", nameOf(*dtype));
        return fmt::format(
            "`python -m etscope export` keeps the partitioner's reason; write {} with ops that the backend takes.",
            one ? "it" : "them");
    }

    void adviseOnFallback(const Layers& layers) {
        std::set<std::pair<int, int>> splits;
        for (const TimedLayer* layer : layers) {
            const auto after = delegates_.upper_bound(layer->op.instruction);
            if (after != delegates_.begin() && after != delegates_.end()) splits.emplace(*std::prev(after), *after);
        }
        const bool one = layers.size() == 1;
        const std::string place =
            layers[0]->source.module.empty()
                ? ""
                : (one ? " of " : ", the costliest in ") + moduleTitle(layers[0]->source.module) + (one ? "" : ",");
        SpeedAdvice* advice =
            add("fallback", layers, sumOf(layers),
                fmt::format("{}{} fell back to the runtime's own kernels. {}",
                            one ? "The " + layers[0]->name : counted(std::ssize(layers), layers[0]->name + " op"),
                            place, whyRefused(layers)));
        if (!advice || splits.empty()) return;
        std::vector<std::string> parts;
        parts.reserve(splits.size());
        for (const auto& [before, after] : splits) parts.push_back(fmt::format("#{} and #{}", before, after));
        advice->evidence.push_back(fmt::format("{} the model between the partitions {}",
                                               one ? "It splits" : "They split", joinSome(parts, 4)));
    }

    /// Whether a layer is a product whose weight another instruction computes.
    bool hasComputedWeight(const TimedLayer& layer) const {
        const auto step = std::ranges::find(calls_.run->steps, layer.op.instruction, &Step::instruction);
        if (!layer.is(Trait::Product) || step == calls_.run->steps.end() || !calls_.hasDataflow) return false;
        const NodeId node = calls_.steps[step - calls_.run->steps.begin()].node;
        const Argument* weight = node ? calls_.nodes[node].argument("weight") : nullptr;
        return weight && weight->values.size() == 1 && weight->values[0] &&
               calls_.values[calls_.flow->viewSource(weight->values[0])].producer;
    }

    TimeProfile& profile_;
    const Graph& ops_;
    const Graph& calls_;
    std::set<int> delegates_;
};

}  // namespace

void advise(TimeProfile& profile, const Graph& ops, const Graph& calls) {
    findLikes(profile);
    Adviser(profile, ops, calls).run();
    adviseOnMemory(profile, calls);
}

}  // namespace etscope
