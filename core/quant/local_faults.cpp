#include "core/quant/local_faults.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/executorch/export_graph.h"
#include "core/tensor/summary.h"

namespace etscope {
namespace {

/// A quantiser is unsound if it adds this many times the noise that a sound one of its kind would: two bits' worth.
/// Calibration on other data than these few runs accounts for about one.
constexpr double unsound = 16;

std::string rangeText(Range range) {
    return fmt::format("{} to {}", formatNumber(range[0]), formatNumber(range[1]));
}

std::int64_t levelsUsedBy(const Quantiser& quantiser, const Tensor& integers) {
    std::vector<char> used(quantiser.levels());
    forEachBlock(integers.withQuantisation(nullptr), [&](std::int64_t, std::span<const double> values) {
        for (const double value : values) {
            if (value >= quantiser.lowest && value <= quantiser.highest)
                used[static_cast<std::size_t>(value - quantiser.lowest)] = 1;
        }
    });
    return std::ranges::count(used, 1);
}

double widthOf(Range range) {
    return range[1] - range[0];
}

double reachOf(Range range) {
    return std::max(-range[0], range[1]);
}

/// The range that a quantiser of this scheme needs for those values.
Range fittingRange(const QuantLayer& layer, Range values) {
    // A symmetric scheme spends half of its range on a sign that a tensor may never have.
    return isSymmetric(layer) ? Range{-reachOf(values), reachOf(values)} : widened(values, {0, 0});
}

LocalFault clipping(const QuantLayer& layer, Range cure) {
    return {{CauseKind::Clipped,
             fmt::format("{} of its values are clipped: they run from {}, and its quantiser allows {}",
                         formatPercent(layer.clipped), rangeText(layer.seen), rangeText(layer.allowed))},
            {0, QuantChange::Kind::Refit, cure}};
}

/// Whether a softmax reads a value, perhaps after it was moved or scaled.
bool reachesSoftmax(const Graph& graph, ValueId value, int depth = 0) {
    constexpr int deepest = 8;
    return depth <= deepest && std::ranges::any_of(graph.values[value].consumers, [&](NodeId id) {
               const Node& node = graph.nodes[id];
               if (node.is(Trait::Softmax)) return true;
               return (movesValues(node) || node.is(Trait::Elementwise)) &&
                      reachesSoftmax(graph, node.outputs[0], depth + 1);
           });
}

/// Values far below all others, in front of a softmax. That ignores them, so only the others need a range.
std::optional<LocalFault> maskFault(const Graph& graph, const Quantiser& quantiser, const Tally& tally,
                                    const QuantLayer& layer) {
    constexpr double gap = 8;
    // A score this far below the best has a share of less than a thousandth.
    constexpr double ignored = 8;
    const Range used = {tally.nearLow, tally.seen[1]};
    const auto isRead = [&](NodeId node) { return reachesSoftmax(graph, graph.nodes[node].outputs[0]); };
    if (!(widthOf(used) > 0) || gap * reachOf(used) > -tally.seen[0] ||
        std::ranges::none_of(quantiser.dequantise, isRead))
        return std::nullopt;
    const double mask = -std::ceil(widthOf(used) + ignored);
    const std::string evidence = fmt::format(
        "a mask of about {} sets its scale, so the scores that the softmax uses, from {}, lie on steps of {}",
        formatNumber(tally.seen[0]), rangeText(used), formatNumber(layer.scale));
    const Cure shrink{.action = Cure::Action::ShrinkMask, .range = {mask + used[0], used[1]}, .value = mask};
    return LocalFault{{.kind = CauseKind::Mask, .evidence = evidence, .cure = shrink}, {}, /*inherent=*/true};
}

/// Tensors of very different sizes that must share a scale, since they are concatenated.
std::optional<LocalFault> joinFault(const Graph& graph, const Quantiser& quantiser, const Tally& tally,
                                    const QuantLayer& layer) {
    const auto joins = [&](NodeId node) { return graph.nodes[node].is(Trait::Joins); };
    if (std::ranges::none_of(quantiser.neighbours, joins)) return std::nullopt;
    Range smallest = tally.seen;
    for (const Range& member : tally.members) {
        if (widthOf(member) > 0 && reachOf(member) < reachOf(smallest)) smallest = member;
    }
    if (!(unsound * reachOf(smallest) < reachOf(tally.seen))) return std::nullopt;
    const std::string evidence =
        fmt::format("values from {} are joined with values from {}, and one scale puts both on steps of {}",
                    rangeText(smallest), rangeText(tally.seen), formatNumber(layer.scale));
    return LocalFault{{.kind = CauseKind::Joined, .evidence = evidence, .cure = {Cure::Action::SeparateParts}},
                      {},
                      /*inherent=*/true};
}

/// How many times a typical channel's peak the largest is, if it stands out.
std::optional<double> outlierFactor(std::vector<double> peaks) {
    constexpr std::size_t fewestChannels = 4;
    constexpr double outlying = 8;
    std::erase_if(peaks, [](double peak) { return !(peak > 0); });
    if (peaks.size() < fewestChannels) return std::nullopt;
    std::ranges::sort(peaks);
    const double factor = peaks.back() / peaks[peaks.size() / 2];
    return factor > outlying ? std::optional(factor) : std::nullopt;
}

std::optional<LocalFault> outlierFault(const Tally& tally) {
    std::vector<double> peaks;
    std::ranges::transform(tally.channels, std::back_inserter(peaks), reachOf);
    const std::optional<double> factor = outlierFactor(std::move(peaks));
    if (!factor) return std::nullopt;
    const std::string evidence =
        fmt::format("a few channels set its scale: the largest is {} times a typical one", formatNumber(*factor, 2));
    return LocalFault{{CauseKind::OutlierChannels, evidence}, {}, /*inherent=*/true};
}

std::optional<LocalFault> examineActivation(const Graph& graph, const Quantiser& quantiser, const Tally& tally,
                                            QuantLayer& layer) {
    const Energy& energy = tally.sums.energy;
    layer.levelsUsed = std::ranges::count(tally.levels, 1);
    layer.seen = tally.seen;
    layer.histogram = tally.histogram.counts();
    layer.histogramRange = tally.histogram.range();
    if (energy.signal > 0) layer.ownSnr = snrAt(energy.relativeError());
    if (quantiser.dynamic) layer.clipped = 0;
    if (quantiser.hasOneScale() && energy.count > 0) {
        layer.clipped = tally.sums.clipped / energy.count;
        const Range fitting = fittingRange(layer, tally.seen);
        // Rounding errors are spread evenly over a step, and 0 is on every grid.
        const double soundNoise = std::pow(widthOf(fitting) / quantiser.steps(), 2) / 12 * tally.sums.nonZero;
        const bool isNoisy = energy.noise > unsound * soundNoise;
        if (isNoisy && 2 * tally.sums.clipNoise > energy.noise) return clipping(layer, fitting);
        // A few numbers say little of the range that other inputs need.
        const bool showsItsRange = chanceOfFew(energy.count) == 0;
        if (isNoisy && showsItsRange && widthOf(layer.allowed) > 2 * widthOf(fitting)) {
            const std::string evidence =
                fmt::format("its values use {} of {} levels: they run from {}, and its quantiser allows {}",
                            layer.levelsUsed, layer.levels, rangeText(layer.seen), rangeText(layer.allowed));
            return LocalFault{{CauseKind::Coarse, evidence}, {0, QuantChange::Kind::Refit, fitting}};
        }
        if (auto fault = maskFault(graph, quantiser, tally, layer)) return fault;
        if (auto fault = joinFault(graph, quantiser, tally, layer)) return fault;
    }
    return quantiser.bits() < wideBits ? outlierFault(tally) : std::nullopt;
}

/// Calls `visit(first position, values, group)` for each run of `period` elements, which is part of one group.
template <typename Visit>
void forEachRun(const Tensor& tensor, std::int64_t period, std::int64_t groups, Visit visit) {
    constexpr std::int64_t elementsPerRead = 4096;
    std::vector<double> values(groups == 1 ? std::min<std::int64_t>(tensor.count(), elementsPerRead) : period);
    for (std::int64_t first = 0, run = 0; first < tensor.count(); first += std::ssize(values), ++run) {
        const auto part = std::span(values).first(std::min<std::int64_t>(std::ssize(values), tensor.count() - first));
        tensor.read(first, part);
        visit(first, part, run % groups);
    }
}

std::vector<double> peaksOf(const Tensor& floats, std::int64_t period, std::int64_t groups) {
    std::vector<double> peaks(groups);
    forEachRun(floats, period, groups, [&](std::int64_t, std::span<const double> values, std::int64_t group) {
        for (const double value : values) peaks[group] = std::fmax(peaks[group], std::abs(value));
    });
    return peaks;
}

/// Gives each weight to `change`, with its place and the step of a quantiser whose range is that of its group.
template <typename Change>
Tensor changedByStep(const Tensor& floats, std::int64_t period, std::int64_t groups, double steps, Change change) {
    const std::vector<double> peaks = peaksOf(floats, period, groups);
    std::vector<float> result(floats.count());
    forEachRun(floats, period, groups, [&](std::int64_t at, std::span<const double> values, std::int64_t group) {
        const double scale = 2 * peaks[group] / steps;
        for (const double value : values) {
            result[at] = static_cast<float>(change(value, at, scale));
            ++at;
        }
    });
    return Tensor::owning(DType::Float32, floats.shape(), std::move(result));
}

/// The weights as a quantiser would leave them whose range, in each group, is that of its values.
Tensor requantised(const Tensor& floats, std::int64_t period, std::int64_t groups, double steps) {
    return changedByStep(floats, period, groups, steps, [](double value, std::int64_t /*at*/, double scale) {
        return scale > 0 ? std::nearbyint(value / scale) * scale : 0;
    });
}

Tensor requantised(const Quantiser& quantiser, const QuantChange& change) {
    const Tensor& floats = quantiser.floats;
    const double steps = change.bits > 0 ? std::ldexp(1.0, change.bits) - 2 : quantiser.steps();
    if (change.kind == QuantChange::Kind::PerChannel || !quantiser.parameters)
        return requantised(floats, floats.count() / floats.shape()[0], floats.shape()[0], steps);
    return requantised(floats, quantiser.parameters->period, std::ssize(quantiser.parameters->scales), steps);
}

/// A packed embedding has no grid that could be judged, but its floats can be shown.
void describePackedWeight(const Tensor& floats, QuantLayer& layer) {
    if (floats.count() == 0) return;
    const TensorSummary summary = summarise(floats);
    layer.seen = {summary.min, summary.max};
    Histogram histogram;
    histogram.cover(layer.seen);
    forEachRun(
        floats, floats.count(), 1,
        [&](std::int64_t /*first*/, std::span<const double> values, std::int64_t /*group*/) { histogram.add(values); });
    layer.histogram = histogram.counts();
    layer.histogramRange = histogram.range();
}

std::optional<LocalFault> examineWeight(const Graph& graph, const Quantiser& quantiser, QuantLayer& layer) {
    const Tensor& stored = graph.values[quantiser.stored].tensor;
    const Quantisation* grid = quantiser.parameters.get();
    if (!grid && quantiser.floats.hasData()) describePackedWeight(quantiser.floats, layer);
    if (!grid || !stored.hasData() || stored.count() == 0) return std::nullopt;
    const bool isStored = quantiser.quantise.empty();
    if (isStored) layer.levelsUsed = levelsUsedBy(quantiser, stored);
    if (!quantiser.floats.hasData()) return std::nullopt;
    const TensorSummary summary = summarise(quantiser.floats);
    layer.seen = {summary.min, summary.max};
    Histogram histogram;
    histogram.cover(layer.seen);
    constexpr double overHalfAStep = 0.51;
    double clipped = 0;
    double astray = 0;
    double noise = 0;
    double clipNoise = 0;
    std::vector<double> rounded;
    forEachRun(quantiser.floats, grid->period, std::ssize(grid->scales),
               [&](std::int64_t first, std::span<const double> values, std::int64_t group) {
                   histogram.add(values);
                   const double scale = grid->scales[group];
                   const Range allowed = {(quantiser.lowest - grid->zeroPoints[group]) * scale,
                                          (quantiser.highest - grid->zeroPoints[group]) * scale};
                   rounded.resize(values.size());
                   if (isStored) stored.read(first, rounded);
                   for (std::size_t i = 0; i < values.size(); ++i) {
                       const double error =
                           (isStored ? rounded[i] : onGrid(values[i], allowed, quantiser.steps())) - values[i];
                       const bool outside = values[i] < allowed[0] - overHalfAStep * scale ||
                                            values[i] > allowed[1] + overHalfAStep * scale;
                       noise += error * error;
                       clipped += outside ? 1 : 0;
                       clipNoise += outside ? error * error : 0;
                       astray += !outside && std::abs(error) > scale ? 1 : 0;
                   }
               });
    layer.histogram = histogram.counts();
    layer.histogramRange = histogram.range();
    const auto count = static_cast<double>(stored.count());
    layer.clipped = clipped / count;
    layer.ownSnr = decibelsOf(noise / count / (summary.rms * summary.rms));
    // A weight's range needs no calibration, so one bit's worth is already too much.
    const auto improves = [&](const QuantChange& change) {
        return noise / count > std::sqrt(unsound) * diff(quantiser.floats, requantised(quantiser, change)).mse;
    };
    const std::string loss = fmt::format("which leaves them {:.1f} dB from the float ones", layer.ownSnr);
    if (const QuantChange refit{0, QuantChange::Kind::Refit}; improves(refit)) {
        // Rounding moves no weight by a whole step. Methods that round with a view to the outputs move a few.
        constexpr double fewWeights = 0.05;
        if (astray > fewWeights * count)
            return LocalFault{{CauseKind::Weights,
                               fmt::format("its weights are not the reference's rounded: {} are more than a step away",
                                           formatPercent(astray / count))},
                              refit};
        const Cause cause =
            2 * clipNoise > noise
                ? Cause{CauseKind::Clipped,
                        fmt::format("{} of its weights are clipped, {}", formatPercent(layer.clipped), loss)}
                : Cause{CauseKind::WeightRounding,
                        fmt::format("its weights use {} of {} levels, {}", layer.levelsUsed, layer.levels, loss)};
        return LocalFault{cause, refit};
    }
    // A large channel's own error can hide how much the small ones lose.
    const auto hasOutliers = [&] {
        const std::int64_t channels = quantiser.floats.shape()[0];
        return outlierFactor(peaksOf(quantiser.floats, quantiser.floats.count() / channels, channels)).has_value();
    };
    if (const QuantChange perChannel{0, QuantChange::Kind::PerChannel};
        grid->scales.size() == 1 && stored.rank() > 1 && (improves(perChannel) || hasOutliers()))
        return LocalFault{
            {CauseKind::OutlierChannels, fmt::format("a few channels set the one scale of its weights, {}", loss)},
            perChannel};
    constexpr int usualBits = 8;
    if (quantiser.bits() >= usualBits) return std::nullopt;
    return LocalFault{
        {CauseKind::WeightRounding, fmt::format("its weights have only {} levels, {}", layer.levels, loss)},
        {0, QuantChange::Kind::Refit, {}, usualBits},
        /*inherent=*/true};
}

std::string schemeOf(const Graph& graph, const Quantiser& quantiser) {
    const bool packed = quantiser.quantise.empty() && quantiser.dequantise.empty();
    const NodeId first = quantiser.nodes()[0];
    const Node& node = graph.nodes[first];
    const Tensor& tensor = graph.values[node.inputs[0]].tensor;
    const std::int64_t scales = node.inputs.size() > 1 ? graph.values[node.inputs[1]].tensor.count() : 1;
    const std::int64_t count =
        packed ? tensor.shape()[0] * graph.values[node.outputs[0]].tensor.shape().back() : tensor.count();
    if (quantiser.dynamic && (scales > 1 || node.argument("block_size"))) return "per token";
    if (scales <= 1) return "per tensor";
    return std::ranges::count(tensor.shape(), scales) > 0 ? "per channel"
                                                          : fmt::format("in groups of {}", count / scales);
}

}  // namespace

std::optional<LocalFault> examineQuantiser(const Graph& graph, const Quantiser& quantiser, const Tally& tally,
                                           QuantLayer& layer) {
    layer.members = std::max(1, static_cast<int>(quantiser.quantise.size()));
    layer.scheme = schemeOf(graph, quantiser);
    layer.dynamic = quantiser.dynamic;
    layer.bits = quantiser.bits();
    layer.levels = static_cast<std::int64_t>(quantiser.levels());
    if (const Quantisation* grid = quantiser.parameters.get()) {
        if (grid->scales.size() == 1) {
            layer.scale = grid->scales[0];
            layer.zeroPoint = grid->zeroPoints[0];
        }
        for (std::size_t i = 0; i < grid->scales.size(); ++i)
            layer.allowed = widened(layer.allowed, {(quantiser.lowest - grid->zeroPoints[i]) * grid->scales[i],
                                                    (quantiser.highest - grid->zeroPoints[i]) * grid->scales[i]});
    }
    return quantiser.isWeight ? examineWeight(graph, quantiser, layer)
                              : examineActivation(graph, quantiser, tally, layer);
}

std::optional<LocalFault> slightClipping(const Quantiser& quantiser, const QuantLayer& layer) {
    if (quantiser.isWeight || !(layer.clipped > 0)) return std::nullopt;
    return clipping(layer, fittingRange(layer, widened(layer.seen, layer.allowed)));
}

LocalFault tooFewLevels(const Tally& tally, const QuantLayer& layer) {
    constexpr double fewLevels = 8;
    const std::string loss = fmt::format("alone it leaves the outputs {}", leftAt(layer.alone.snr));
    const auto isStarved = [&](const Range& channel) {
        return widthOf(channel) > 0 && widthOf(channel) < fewLevels * layer.scale;
    };
    const std::int64_t starved = std::ranges::count_if(tally.channels, isStarved);
    if (starved == 0)
        return {{CauseKind::Sensitive, fmt::format("what reads it needs more than {} levels: {}", layer.levels, loss)},
                {},
                /*inherent=*/true};
    const std::string evidence =
        fmt::format("its largest channels set its scale, which leaves {} of its {} with fewer than {} levels, and {}",
                    starved, tally.channels.size(), fewLevels, loss);
    return {{CauseKind::OutlierChannels, evidence}, {}, /*inherent=*/true};
}

bool isSymmetric(const QuantLayer& layer) {
    // Signed integers reach one step further down than up.
    constexpr double oneStep = 1.01;
    return std::abs(layer.allowed[0] + layer.allowed[1]) <= oneStep * layer.scale;
}

Cure cureOf(const QuantChange& change, bool isWeight) {
    using Action = Cure::Action;
    if (change.kind == QuantChange::Kind::Float) return {Action::LeaveInFloat};
    if (change.kind == QuantChange::Kind::PerChannel) return {Action::QuantisePerChannel};
    if (change.bits > 0) return {.action = Action::SetBits, .bits = change.bits};
    return isWeight ? Cure{Action::RefitWeights} : Cure{Action::SetRange, change.range};
}

Setting settingFor(const Quantiser& quantiser, const QuantChange& change) {
    const bool inFloat = change.kind == QuantChange::Kind::Float;
    if (!quantiser.isWeight) {
        return {inFloat ? Setting::Mode::Float : Setting::Mode::Grid, widened(change.range, {0, 0}),
                change.bits > 0 ? std::ldexp(1.0, change.bits) - 1 : quantiser.steps()};
    }
    if (!quantiser.floats.hasData()) fail("The float weights of this layer are not known. Give a float reference.");
    return {Setting::Mode::Weights, {}, 0, inFloat ? quantiser.floats : requantised(quantiser, change)};
}

Setting ditheredWeights(const Graph& graph, const Quantiser& quantiser) {
    const Tensor& stored = graph.values[quantiser.stored].tensor;
    if (!quantiser.parameters || !stored.hasData() || stored.count() == 0) return {};
    const auto moveByUpToHalfAStep = [count = stored.count()](double value, std::int64_t at, double scale) {
        constexpr int offsets = 4096;
        const double offset = static_cast<double>(mixHash(mixHash(1, at), count) % offsets) / offsets - 0.5;
        return value + scale * offset;
    };
    const std::int64_t groups = std::ssize(quantiser.parameters->scales);
    return {Setting::Mode::Weights,
            {},
            0,
            changedByStep(stored, quantiser.parameters->period, groups, quantiser.steps(), moveByUpToHalfAStep)};
}

}  // namespace etscope
