#include "core/report/quant_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/base/text.h"
#include "core/formats/executorch/export_graph.h"
#include "core/report/recipe_report.h"
#include "core/report/text_report.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

std::string spanText(Range range) {
    return std::isnan(range[0]) ? "" : fmt::format("{} to {}", formatNumber(range[0]), formatNumber(range[1]));
}

std::string klText(double kl) {
    return std::isnan(kl) ? "" : formatNumber(kl, 2);
}

std::string targetText(const QuantTarget& target) {
    std::vector<std::string> parts;
    if (target.snr) parts.push_back(formatNumber(*target.snr) + " dB");
    if (target.top1) parts.push_back("a top-1 of " + formatPercent(*target.top1));
    if (target.kl) parts.push_back("a KL of " + formatNumber(*target.kl));
    return join(parts, " and ");
}

/// "have 31.2 dB", or "are exact".
std::string outcomeWords(const Quality& quality) {
    return quality.snr == INFINITY ? "are exact" : "have " + qualityText(quality);
}

/// What the SNR is that of.
std::string measuredPart(const QuantReport& report) {
    const Quality& quality = report.quality;
    const bool hasSeveral = report.model->outputs().size() > 1;
    if (!quality.part) return hasSeveral ? "the worst output" : "the outputs";
    const NodeId source = report.gauge->sourceOf(quality.output, *quality.part);
    if (!source) return "a part of an output";
    const Node& node = report.model->graph().nodes[source];
    const bool hasName = node.source && !node.source->module.empty();
    return fmt::format("the part of an output that {} gives", hasName ? node.source->module : node.op);
}

std::string lossClause(const QuantReport& report) {
    return fmt::format("In simulation, quantising leaves {} {}", measuredPart(report), leftAt(report.snr()));
}

std::string taskSentence(const QuantReport& report) {
    const Quality& quality = report.quality;
    if (!std::isnan(quality.accuracy))
        return fmt::format("Top-1 goes from {} to {}, with a KL of {}.", formatPercent(quality.floatAccuracy),
                           formatPercent(quality.accuracy), klText(quality.kl));
    if (!report.wanted.isOfTask() && !(quality.agreement < 1)) return {};
    return fmt::format("The best choice stays the same in {} of cases, with a KL of {}.",
                       formatPercent(quality.agreement), klText(quality.kl));
}

std::string soundSentences(const QuantReport& report) {
    const QuantLayer& first = report.layers[0];
    std::string costliest;
    if (first.gainIsSure) {
        costliest = fmt::format(
            "The costliest is {}, and leaving it in float would {}.", layerLabel(first),
            std::isinf(first.gain.decibels) ? "make the outputs exact" : "gain " + formatDecibels(first.gain.decibels));
    } else if (report.ranked && std::isfinite(first.alone.snr)) {
        costliest = fmt::format("The noisiest is {}, which alone leaves {}.", layerLabel(first),
                                formatDecibels(first.alone.snr));
    }
    return joinSentences({report.weightsWithoutFloats > 0 ? "No quantiser that could be judged is at fault."
                                                          : "No quantiser is at fault.",
                          costliest});
}

std::string planSentences(const QuantReport& report) {
    const FloatPlan& plan = *report.plan;
    const std::string wanted = targetText(report.wanted);
    const std::string reached = plan.quality.snr == INFINITY ? "exact outputs" : qualityText(plan.quality);
    if (!plan.reached)
        return fmt::format("It cannot reach {}: with all that can be left in float, the outputs {}.", wanted,
                           outcomeWords(plan.quality));
    const std::string ranges = "narrow " + counted(std::ssize(plan.ranges), "range");
    if (plan.modules.empty() && plan.ranges.empty())
        return fmt::format("It has {} already, with no layer in float.", wanted);
    if (plan.modules.empty())
        return fmt::format("For {}, {}. That gives {}, with no layer in float.", wanted, ranges, reached);
    std::vector<std::string> modules = plan.modules;
    std::ranges::replace(modules, std::string(), std::string("the model's own ops"));
    return fmt::format(
        "For {}, {}leave these in float: {}. That gives {}. It takes {} of the multiply-adds out of integers, and adds "
        "{} of weights.",
        wanted, plan.ranges.empty() ? "" : ranges + " and ", join(modules, ", "), reached,
        formatPercent(plan.macs / std::max(report.macs, 1.0)),
        formatBytes(static_cast<std::uint64_t>(std::max(plan.bytes, 0.0))));
}

Table rangesTable(const QuantReport& report) {
    Table table{{"layer", "allowed", "narrowed"}};
    for (const QuantChange& change : report.plan->ranges) {
        const QuantLayer& layer = report.layers[change.layer];
        table.rows.push_back({layerLabel(layer), spanText(layer.allowed), spanText(change.range)});
    }
    return table;
}

Table worstRunsTable(const QuantReport& report) {
    Table table{{"", ">SNR", ">KL", ">same choice", ">right", ">right in float"}};
    const auto share = [](double value) { return std::isnan(value) ? std::string() : formatPercent(value); };
    for (const std::size_t run : report.worstRuns()) {
        const Quality quality = qualityOf({&report.losses[run], 1});
        table.rows.push_back({runLabel(report, run), formatDecibels(quality.snr), klText(quality.kl),
                              share(quality.agreement), share(quality.accuracy), share(quality.floatAccuracy)});
    }
    return table;
}

/// A recipe as Python, which is not indented so that it can be pasted.
std::string pythonSection(std::string_view title, const Recipe& recipe) {
    return section(fmt::format("{}, as Python for before the model is quantised", title), recipePython(recipe));
}

}  // namespace

std::string layerLabel(const QuantLayer& layer) {
    if (layer.isInput) return "the input";
    const std::string& name = !layer.module.empty() ? layer.module : !layer.opName.empty() ? layer.opName : layer.node;
    const std::string label = name.empty() ? fmt::format("step {}", layer.op.step) : name;
    if (layer.kind == QuantLayer::Kind::Weight) return label + " (weights)";
    return label + (layer.dynamic ? " (input)" : "");
}

std::string qualityText(const Quality& quality) {
    std::string text = formatDecibels(quality.snr);
    if (!std::isnan(quality.kl))
        text += fmt::format(", top-1 {}{}, KL {}", std::isnan(quality.accuracy) ? "agreement " : "",
                            formatPercent(quality.top1()), klText(quality.kl));
    return text;
}

std::string runLabel(const QuantReport& report, std::size_t run) {
    return fmt::format("{} {}", report.ofBundledInputs ? "input" : "run", report.model->run(run).number);
}

std::string intervalText(const Gain& gain) {
    const auto tenths = [](double value) { return std::round(10 * value) / 10 + 0.0; };
    return std::isnan(gain.interval[0])
               ? ""
               : fmt::format("{:.1f} to {:.1f}", tenths(gain.interval[0]), tenths(gain.interval[1]));
}

std::string quantHeadline(const QuantReport& report) {
    std::string verdict;
    if (report.layers[0].cause) {
        const QuantLayer& first = report.layers[0];
        verdict = joinSentences({fmt::format("The fault is at {}: {}.", layerLabel(first), first.cause->evidence),
                                 cureSentence(*first.cause), alsoAtFaultSentence(report)});
    } else if (report.standing == QuantReport::Standing::Good) {
        verdict = joinSentences({report.weightEstimate(), soundSentences(report)});
    } else if (report.standing == QuantReport::Standing::Unsure) {
        verdict = fmt::format(
            "So few numbers can be below the floor of {} dB by chance. Give more inputs with --input.", leastSnr);
    } else if (report.wanted.isOfTask()) {
        verdict = fmt::format("That misses {}. {}", targetText(report.wanted), costliestSentence(report));
    } else {
        verdict = fmt::format("The floor is {} dB. {}", leastSnr, costliestSentence(report));
    }
    return joinSentences({lossClause(report) + ".", taskSentence(report), verdict});
}

std::string alsoAtFaultSentence(const QuantReport& report) {
    constexpr std::size_t named = 4;
    std::vector<std::string> others;
    for (const QuantLayer& layer : std::span(report.layers).subspan(1)) {
        if (layer.cause && report.layers[0].cause->kind != CauseKind::InputScale) others.push_back(layerLabel(layer));
    }
    if (others.empty()) return {};
    const bool needsMore = !report.plan && report.cured.snr < leastSnr;
    return fmt::format("Also at fault: {}. With all cured, the outputs {}{}.", joinSome(others, named),
                       outcomeWords(report.cured), needsMore ? "; for more, give quant a target" : "");
}

std::string costliestSentence(const QuantReport& report) {
    constexpr std::size_t listed = 3;
    std::vector<std::string> layers;
    // In the order of the list, each with the figure that gave it its place.
    for (const QuantLayer& layer : report.layers) {
        if (layers.size() == listed || !report.ranked || !std::isfinite(layer.alone.snr)) continue;
        const bool byGain = layer.gainIsSure && std::isfinite(layer.gain.decibels);
        layers.push_back(fmt::format("{} ({} {})", layerLabel(layer),
                                     formatDecibels(byGain ? layer.gain.decibels : layer.alone.snr),
                                     byGain ? "to gain" : "alone"));
    }
    const std::string costliest = layers.empty() ? "" : fmt::format(" The costliest are {}.", join(layers, ", "));
    const std::string unjudged = report.weightsWithoutFloats == 0
                                     ? ""
                                     : fmt::format(" With their floats from a reference, {} could be judged too.",
                                                   counted(report.weightsWithoutFloats, "weight"));
    const std::string spread =
        report.narrowWeights == 0
            ? ""
            : fmt::format(
                  " The loss is spread over {} of fewer than 8 bits, and with those in float the outputs {}. Give "
                  "them 8 bits, or let `etscope quant --target-kl` choose which to leave in float.",
                  counted(report.narrowWeights, "weight"), outcomeWords(report.cured));
    return "No one quantiser is shown to be unsound." + spread + costliest + unjudged;
}

std::string agreementSentence(const QuantReport& report) {
    const auto closeness = [](double snr) {
        // Float32 holds no more than about this many decibels.
        constexpr double exact = 140;
        if (snr == -INFINITY) return leftAt(snr);
        return snr > exact ? std::string("exactly") : "with an SNR of " + formatDecibels(snr);
    };
    std::string text =
        fmt::format("The simulation covers {}.", counted(report.runs, report.ofBundledInputs ? "input" : "run"));
    text += std::isnan(report.deviceSnr)
                ? " No output of the device is known to check the simulation against."
                : fmt::format(" It gives the device's outputs {}.", closeness(report.deviceSnr));
    if (!std::isnan(report.referenceSnr))
        text += fmt::format(" Without quantisers it gives the reference's outputs {}.", closeness(report.referenceSnr));
    return text;
}

Table quantTable(const QuantReport& report) {
    Table table{{"layer", ">gain", ">interval", ">alone", ">KL", ">runs", ">own SNR", ">bits", "scheme", "allowed",
                 "seen", ">clipped", ">levels", "cause"}};
    const auto isSampled = [&](const QuantLayer& layer) { return layer.runs > 0 && layer.runs < report.runs; };
    const bool showsRuns = std::ranges::any_of(report.layers, isSampled);
    for (const QuantLayer& layer : report.layers) {
        table.rows.push_back({layerLabel(layer), formatDecibels(layer.gain.decibels), intervalText(layer.gain),
                              formatDecibels(layer.alone.snr), klText(layer.alone.kl),
                              showsRuns && layer.runs > 0 ? std::to_string(layer.runs) : "",
                              formatDecibels(layer.ownSnr), std::to_string(layer.bits), layer.scheme,
                              spanText(layer.allowed), spanText(layer.seen),
                              std::isnan(layer.clipped) ? "" : formatPercent(layer.clipped),
                              layer.levelsUsed > 0 ? fmt::format("{}/{}", layer.levelsUsed, layer.levels) : "",
                              layer.cause ? std::string(nameOf(layer.cause->kind)) : ""});
    }
    return table;
}

std::string quantText(const Diagnosis& diagnosis, bool everything) {
    constexpr std::size_t mostFaults = 4;
    constexpr std::size_t mostLayers = 8;
    constexpr std::size_t mostRuns = 3;
    const QuantReport& report = *diagnosis.quantisation();
    std::string faults;
    for (std::size_t i = 1; i < report.layers.size() && report.layers[i].cause && (everything || i < mostFaults); ++i)
        faults += fmt::format("  {}: {}.\n    {}\n", layerLabel(report.layers[i]), report.layers[i].cause->evidence,
                              cureSentence(*report.layers[i].cause));
    std::string text = fmt::format("{}  {}\n", verdictWord(diagnosis), headline(diagnosis));
    text += section("Also at fault", faults);
    text += section(
        "Quantisers (gain: the rise in the outputs' SNR with this one in float; alone: their SNR with only this one)",
        firstRows(quantTable(report), everything ? SIZE_MAX : mostLayers));
    if (report.runs > 1)
        text += section("Worst inputs", firstRows(worstRunsTable(report), everything ? SIZE_MAX : mostRuns));
    if (report.plan) text += section("Layers to leave in float", "  " + planSentences(report) + "\n");
    const Recipe recipe = report.plan ? recipeOf(report, *report.plan) : recipeOfCures(report);
    // With no modules to name there is no Python, which would hold the ranges.
    if (report.plan && recipe.empty() && !report.plan->ranges.empty())
        text += section("Ranges to narrow", firstRows(rangesTable(report), SIZE_MAX));
    text += pythonSection(report.plan ? "Those changes" : "The cure", recipe);
    return fmt::format("{}\n{}\n{}\n{}", text, quantOrder, agreementSentence(report),
                       findingsText(findingsOf(diagnosis)));
}

}  // namespace etscope
