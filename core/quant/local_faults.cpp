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
constexpr std::size_t histogramBins = 128;

void addToHistogram(QuantLayer& layer, std::span<const double> values) {
    const auto [low, high] = layer.histogramRange;
    layer.histogram.resize(histogramBins);
    for (const double value : values) {
        if (std::isfinite(value) && high > low)
            ++layer.histogram[static_cast<std::size_t>(
                std::clamp((value - low) / (high - low) * histogramBins, 0.0, histogramBins - 1.0))];
    }
}

Range widened(Range a, Range b) {
    return {std::fmin(a[0], b[0]), std::fmax(a[1], b[1])};
}

std::string rangeText(Range range) {
    return fmt::format("{} to {}", formatNumber(range[0]), formatNumber(range[1]));
}

/// Which integers a quantiser gives.
class LevelCount {
public:
    explicit LevelCount(const Quantiser& quantiser)
        : lowest_(quantiser.lowest),
          used_(static_cast<std::size_t>(std::max(1.0, quantiser.highest - quantiser.lowest + 1))) {}

    void add(const Tensor& integers) {
        forEachBlock(integers.withQuantisation(nullptr), [&](std::int64_t, std::span<const double> values) {
            for (const double value : values) {
                if (value >= lowest_ && value - lowest_ < static_cast<double>(used_.size()))
                    used_[static_cast<std::size_t>(value - lowest_)] = 1;
            }
        });
    }
    std::int64_t count() const { return std::ranges::count(used_, 1); }

private:
    double lowest_;
    std::vector<char> used_;
};

/// The middle channel's largest magnitude over the largest of all.
double typicalChannelShare(const std::vector<const Tensor*>& tensors) {
    const Tensor& first = *tensors[0];
    const int axis = first.rank() == 4 ? 1 : first.rank() - 1;
    if (first.rank() < 2 || first.shape()[axis] < 4) return 1;
    std::vector<double> peaks(first.shape()[axis]);
    for (const Tensor* tensor : tensors) {
        if (tensor->rank() != first.rank() || tensor->shape()[axis] != first.shape()[axis]) continue;
        const std::int64_t stride = rowMajorStrides(tensor->shape())[axis];
        forEachBlock(*tensor, [&](std::int64_t at, std::span<const double> values) {
            for (const double value : values) {
                double& peak = peaks[at++ / stride % std::ssize(peaks)];
                peak = std::fmax(peak, std::abs(value));
            }
        });
    }
    std::erase(peaks, 0.0);
    std::ranges::sort(peaks);
    return peaks.empty() ? 1 : peaks[peaks.size() / 2] / peaks.back();
}

std::optional<LocalFault> examineActivation(const SimulatedMethod& model, const Quantiser& quantiser,
                                            QuantLayer& layer) {
    std::vector<const Tensor*> floats;
    LevelCount levels(quantiser);
    Outcome before(1);
    Outcome after(1);
    for (std::size_t run = 0; run < model.runCount(); ++run) {
        for (const NodeId id : quantiser.quantise) {
            const Node& node = model.graph().nodes[id];
            // In float, what a quantiser hands on is what calibration would have seen.
            const Tensor* seen = model.find(SimulatedMethod::Unquantised, run, node.outputs[0]);
            if (seen && seen->isSimulated() && seen->count() > 0) floats.push_back(seen);
            if (const Tensor* integers = model.find(SimulatedMethod::Quantised, run, node.outputs[0]))
                levels.add(*integers);
        }
        const Tensor* in =
            model.find(SimulatedMethod::Quantised, run, model.graph().nodes[quantiser.quantise[0]].inputs[0]);
        const Tensor* out =
            quantiser.dequantise.empty()
                ? nullptr
                : model.find(SimulatedMethod::Quantised, run, model.graph().nodes[quantiser.dequantise[0]].outputs[0]);
        if (in && out) before[0].push_back(*in), after[0].push_back(*out);
    }
    layer.levelsUsed = levels.count();
    layer.ownSnr = decibelsOf(noiseOf(before, after));
    if (floats.empty()) return std::nullopt;
    for (const Tensor* tensor : floats) {
        const TensorSummary summary = summarise(*tensor);
        layer.seen = widened(layer.seen, {summary.min, summary.max});
    }
    layer.histogramRange = widened(layer.seen, layer.allowed);
    const double steps = quantiser.highest - quantiser.lowest;
    const Range needed = widened(layer.seen, {0, 0});
    // A symmetric scheme spends half of its range on a sign that a tensor may never have.
    const double reach = std::max(-needed[0], needed[1]);
    const bool symmetric = std::abs(layer.allowed[0] + layer.allowed[1]) <= 1.01 * layer.scale;
    const Range fitting = symmetric ? Range{-reach, reach} : needed;
    double count = 0, clipped = 0, signal = 0, noise = 0, clipNoise = 0, soundNoise = 0;
    for (const Tensor* tensor : floats) {
        forEachBlock(*tensor, [&](std::int64_t, std::span<const double> values) {
            addToHistogram(layer, values);
            for (const double value : std::isnan(layer.scale) ? values.first(0) : values) {
                if (!std::isfinite(value)) continue;
                const double error = onGrid(value, layer.allowed, steps) - value;
                const double sound = onGrid(value, fitting, steps) - value;
                const bool outside = std::abs(error) > 0.501 * layer.scale;
                ++count, signal += value * value, noise += error * error, soundNoise += sound * sound;
                clipped += outside ? 1 : 0, clipNoise += outside ? error * error : 0;
            }
        });
    }
    if (quantiser.dynamic) layer.clipped = 0;
    if (count > 0) layer.clipped = clipped / count, layer.ownSnr = decibelsOf(noise / signal);
    const QuantChange refit{0, QuantChange::Kind::Refit, fitting};
    if (noise > unsound * soundNoise && 2 * clipNoise > noise) {
        return LocalFault{{CauseKind::Clipped,
                           fmt::format("{} of its values are clipped: they run from {}, and its quantiser allows {}",
                                       formatPercent(layer.clipped), rangeText(layer.seen), rangeText(layer.allowed))},
                          refit};
    }
    if (noise > unsound * soundNoise && layer.allowed[1] - layer.allowed[0] > 2 * (fitting[1] - fitting[0])) {
        return LocalFault{
            {CauseKind::Coarse,
             fmt::format("its values use {} of {} levels: they run from {}, and its quantiser allows {}",
                         layer.levelsUsed, layer.levels, rangeText(layer.seen), rangeText(layer.allowed))},
            refit};
    }
    if (const double share = typicalChannelShare(floats); share * share * unsound * 4 < 1 && quantiser.bits() < 16) {
        return LocalFault{{CauseKind::OutlierChannels,
                           fmt::format("a few channels set its scale: the largest is {} times a typical one",
                                       formatNumber(1 / share, 2))},
                          {0, quantiser.dynamic ? QuantChange::Kind::Float : QuantChange::Kind::Refit, fitting, 16},
                          true};
    }
    return std::nullopt;
}

/// Calls `visit(first position, values, group)` for each run of `period` elements, which is part of one group.
template <typename Visit>
void forEachRun(const Tensor& tensor, std::int64_t period, std::int64_t groups, Visit visit) {
    std::vector<double> values(groups == 1 ? std::min<std::int64_t>(tensor.count(), 4096) : period);
    for (std::int64_t first = 0, run = 0; first < tensor.count(); first += std::ssize(values), ++run) {
        const auto part = std::span(values).first(std::min<std::int64_t>(std::ssize(values), tensor.count() - first));
        tensor.read(first, part);
        visit(first, part, run % groups);
    }
}

/// The weights as a quantiser would leave them whose range, in each group, is that of its values.
Tensor requantised(const Tensor& floats, std::int64_t period, std::int64_t groups, double steps, bool dither = false) {
    std::vector<double> peaks(groups);
    forEachRun(floats, period, groups, [&](std::int64_t, std::span<const double> values, std::int64_t group) {
        for (const double value : values) peaks[group] = std::fmax(peaks[group], std::abs(value));
    });
    std::vector<float> result(floats.count());
    forEachRun(floats, period, groups, [&](std::int64_t at, std::span<const double> values, std::int64_t group) {
        const double scale = 2 * peaks[group] / steps;
        for (const double value : values) {
            const double offset =
                dither ? static_cast<double>(mixHash(mixHash(1, at), floats.count()) % 4096) / 4096 - 0.5 : 0;
            result[at++] = static_cast<float>(dither      ? value + scale * offset
                                              : scale > 0 ? std::nearbyint(value / scale) * scale
                                                          : 0);
        }
    });
    return Tensor::owning(DType::Float32, floats.shape(), std::move(result));
}

Tensor requantised(const Quantiser& quantiser, const QuantChange& change) {
    const Tensor& floats = quantiser.floats;
    const double steps = change.bits > 0 ? std::ldexp(1.0, change.bits) - 2 : quantiser.highest - quantiser.lowest;
    if (change.kind == QuantChange::Kind::PerChannel || !quantiser.parameters)
        return requantised(floats, floats.count() / floats.shape()[0], floats.shape()[0], steps);
    return requantised(floats, quantiser.parameters->period, std::ssize(quantiser.parameters->scales), steps);
}

std::optional<LocalFault> examineWeight(const Graph& graph, const Quantiser& quantiser, QuantLayer& layer) {
    const Tensor& stored = graph.values[quantiser.stored].tensor;
    const Quantisation* grid = quantiser.parameters.get();
    if (!grid || !stored.hasData() || stored.count() == 0) return std::nullopt;
    const bool isStored = quantiser.quantise.empty();
    LevelCount levels(quantiser);
    if (isStored) levels.add(stored);
    layer.levelsUsed = levels.count();
    if (!quantiser.floats.hasData()) return std::nullopt;
    const TensorSummary summary = summarise(quantiser.floats);
    layer.seen = {summary.min, summary.max};
    layer.histogramRange = widened(layer.seen, layer.allowed);
    double clipped = 0;
    double astray = 0;
    double noise = 0;
    double clipNoise = 0;
    std::vector<double> rounded;
    forEachRun(quantiser.floats, grid->period, std::ssize(grid->scales),
               [&](std::int64_t first, std::span<const double> values, std::int64_t group) {
                   addToHistogram(layer, values);
                   const double scale = grid->scales[group];
                   const Range allowed = {(quantiser.lowest - grid->zeroPoints[group]) * scale,
                                          (quantiser.highest - grid->zeroPoints[group]) * scale};
                   rounded.resize(values.size());
                   if (isStored) stored.read(first, rounded);
                   for (std::size_t i = 0; i < values.size(); ++i) {
                       const double error =
                           (isStored ? rounded[i] : onGrid(values[i], allowed, quantiser.highest - quantiser.lowest)) -
                           values[i];
                       const bool outside =
                           values[i] < allowed[0] - 0.51 * scale || values[i] > allowed[1] + 0.51 * scale;
                       noise += error * error;
                       clipped += outside ? 1 : 0;
                       clipNoise += outside ? error * error : 0;
                       astray += !outside && std::abs(error) > scale ? 1 : 0;
                   }
               });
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
    if (const QuantChange perChannel{0, QuantChange::Kind::PerChannel};
        grid->scales.size() == 1 && stored.rank() > 1 && improves(perChannel))
        return LocalFault{
            {CauseKind::OutlierChannels, fmt::format("a few channels set the one scale of its weights, {}", loss)},
            perChannel};
    if (quantiser.bits() >= 8) return std::nullopt;
    return LocalFault{
        {CauseKind::WeightRounding, fmt::format("its weights have only {} levels, {}", layer.levels, loss)},
        {0, QuantChange::Kind::Refit, {}, 8},
        true};
}

std::string schemeOf(const Graph& graph, const Quantiser& quantiser) {
    const bool packed = quantiser.quantise.empty() && quantiser.dequantise.empty();
    const Node& node = graph.nodes[packed                       ? quantiser.owner
                                   : quantiser.quantise.empty() ? quantiser.dequantise[0]
                                                                : quantiser.quantise[0]];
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

std::optional<LocalFault> examineQuantiser(const SimulatedMethod& model, const Quantiser& quantiser,
                                           QuantLayer& layer) {
    layer.members = std::max(1, static_cast<int>(quantiser.quantise.size()));
    layer.scheme = schemeOf(model.graph(), quantiser);
    layer.dynamic = quantiser.dynamic;
    layer.bits = quantiser.bits();
    layer.levels = static_cast<std::int64_t>(quantiser.highest - quantiser.lowest + 1);
    if (const Quantisation* grid = quantiser.parameters.get()) {
        if (grid->scales.size() == 1) layer.scale = grid->scales[0], layer.zeroPoint = grid->zeroPoints[0];
        for (std::size_t i = 0; i < grid->scales.size(); ++i)
            layer.allowed = widened(layer.allowed, {(quantiser.lowest - grid->zeroPoints[i]) * grid->scales[i],
                                                    (quantiser.highest - grid->zeroPoints[i]) * grid->scales[i]});
    }
    return quantiser.isWeight ? examineWeight(model.graph(), quantiser, layer)
                              : examineActivation(model, quantiser, layer);
}

Setting settingFor(const Quantiser& quantiser, const QuantChange& change) {
    const bool inFloat = change.kind == QuantChange::Kind::Float;
    if (!quantiser.isWeight) {
        return {inFloat ? Setting::Mode::Float : Setting::Mode::Grid, widened(change.range, {0, 0}),
                change.bits > 0 ? std::ldexp(1.0, change.bits) - 1 : quantiser.highest - quantiser.lowest};
    }
    if (!quantiser.floats.hasData()) fail("The float weights of this layer are not known. Give a float reference.");
    return {Setting::Mode::Weights, {}, 0, inFloat ? quantiser.floats : requantised(quantiser, change)};
}

Setting ditheredWeights(const Graph& graph, const Quantiser& quantiser) {
    const Tensor& stored = graph.values[quantiser.stored].tensor;
    if (!quantiser.parameters || !stored.hasData() || stored.count() == 0) return {};
    return {Setting::Mode::Weights,
            {},
            0,
            requantised(stored, quantiser.parameters->period, std::ssize(quantiser.parameters->scales),
                        quantiser.highest - quantiser.lowest, true)};
}

}  // namespace etscope
