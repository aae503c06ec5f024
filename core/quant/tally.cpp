#include "core/quant/tally.h"

#include <algorithm>
#include <cmath>

namespace etscope {
namespace {

constexpr int mostBins = 192;

/// The range of no values, which any value replaces.
constexpr Range emptyRange = {INFINITY, -INFINITY};

Range withFinite(Range range, std::span<const double> values) {
    for (const double value : values) {
        if (std::isfinite(value)) range = {std::min(range[0], value), std::max(range[1], value)};
    }
    return range;
}

/// Images have their channels second, and everything else has them last.
std::vector<Range> channelRanges(const Array& values) {
    if (values.rank() < 2) return {};
    const bool isImage = values.rank() == 4;
    std::vector<Range> ranges(values.shape[isImage ? 1 : values.rank() - 1], emptyRange);
    const std::size_t plane = isImage ? values.shape[2] * values.shape[3] : 1;
    std::size_t channel = 0;
    for (std::span rest = values.values; !rest.empty(); rest = rest.subspan(plane)) {
        ranges[channel] = withFinite(ranges[channel], rest.first(plane));
        ++channel;
        if (channel == ranges.size()) channel = 0;
    }
    std::ranges::replace(ranges, emptyRange, noRange);
    return ranges;
}

/// Rounds finite values as a static quantiser with one scale does.
void holdToGrid(const Quantiser& quantiser, std::span<const double> values, Tally& tally) {
    const double scale = quantiser.parameters->scales[0];
    const double inverse = 1 / scale;
    const double lowest = quantiser.lowest - quantiser.parameters->zeroPoints[0];
    const double highest = lowest + quantiser.steps();
    const double far = lowest * scale / 2;
    char* const levels = tally.levels.data();
    Tally::Sums sums;
    double nearLow = INFINITY;
    for (const double value : values) {
        if (!std::isfinite(value)) continue;
        const double whole = nearestWhole(value * inverse);
        const double level = std::min(highest, std::max(lowest, whole));
        const double error = level * scale - value;
        sums.energy.signal += value * value;
        sums.energy.noise += error * error;
        ++sums.energy.count;
        sums.nonZero += static_cast<double>(value != 0);
        nearLow = std::min(nearLow, value > far ? value : INFINITY);
        levels[static_cast<std::int64_t>(level - lowest)] = 1;
        if (level == whole) continue;
        ++sums.clipped;
        sums.clipNoise += error * error;
    }
    tally.sums = sums;
    tally.nearLow = nearLow;
}

}  // namespace

Range widened(Range a, Range b) {
    // These two ignore a NaN, so a range that is not set gives way.
    return {std::fmin(a[0], b[0]), std::fmax(a[1], b[1])};
}

Range rangeOf(std::span<const double> values) {
    const Range range = withFinite(emptyRange, values);
    return range == emptyRange ? noRange : range;
}

Range Histogram::range() const {
    return {std::ldexp(first_, exponent_), std::ldexp(first_ + std::ssize(counts_), exponent_)};
}

void Histogram::cover(Range range, int leastExponent) {
    if (std::isnan(range[0])) return;
    // Bins that are finer than float32's last place show nothing.
    constexpr int precision = 24;
    const double largest = std::max({-range[0], range[1], double{std::numeric_limits<float>::min()}});
    int exponent = std::max(leastExponent, std::ilogb(largest) - precision);
    if (!counts_.empty()) {
        exponent = std::max(exponent, exponent_);
        range =
            widened(range, {std::ldexp(first_, exponent_), std::ldexp(first_ + std::ssize(counts_) - 1, exponent_)});
    }
    const auto binOf = [&](double value) {
        return static_cast<std::int64_t>(std::floor(std::ldexp(value, -exponent)));
    };
    while (std::floor(std::ldexp(range[1], -exponent)) - std::floor(std::ldexp(range[0], -exponent)) >= mostBins)
        ++exponent;
    std::vector<std::int64_t> counts(binOf(range[1]) - binOf(range[0]) + 1);
    for (std::int64_t bin = 0; bin < std::ssize(counts_); ++bin)
        counts[binOf(std::ldexp(first_ + bin, exponent_)) - binOf(range[0])] += counts_[bin];
    first_ = binOf(range[0]);
    exponent_ = exponent;
    counts_ = std::move(counts);
}

void Histogram::add(std::span<const double> values) {
    const double inverse = std::ldexp(1.0, -exponent_);
    const auto first = static_cast<double>(first_);
    const std::int64_t last = std::ssize(counts_) - 1;
    for (const double value : values) {
        if (std::isfinite(value)) ++counts_[std::min(static_cast<std::int64_t>(value * inverse - first), last)];
    }
}

void Histogram::add(const Histogram& other) {
    if (other.counts_.empty()) return;
    const auto startOf = [&](std::int64_t bin) { return std::ldexp(other.first_ + bin, other.exponent_); };
    cover({startOf(0), startOf(std::ssize(other.counts_) - 1)}, other.exponent_);
    for (std::int64_t bin = 0; bin < std::ssize(other.counts_); ++bin)
        counts_[static_cast<std::int64_t>(std::floor(std::ldexp(startOf(bin), -exponent_))) - first_] +=
            other.counts_[bin];
}

Tallier::Tallier(const SimulatedMethod& model)
    : model_(model),
      places_(model.graph().nodes.size()),
      tallies_(model.quantisers().size()),
      sums_(model.runCount()),
      unquantised_(model.runCount()) {
    for (int index = 0; index < std::ssize(tallies_); ++index) {
        const Quantiser& quantiser = model.quantisers()[index];
        if (quantiser.isWeight) continue;
        tallies_[index].members.assign(quantiser.quantise.size(), noRange);
        tallies_[index].levels.resize(quantiser.levels());
        for (std::size_t member = 0; member < quantiser.quantise.size(); ++member)
            places_[quantiser.quantise[member]] = {index, member};
        if (!quantiser.dequantise.empty()) places_[quantiser.dequantise[0]] = {index};
    }
}

Scenario Tallier::watching(Scenario::Base base) {
    const auto watch = [this, base](std::size_t run, NodeId node, const Call& call, const Results& results) {
        const Place place = places_[node];
        if (place.quantiser < 0) return;
        if (base == Scenario::Quantised) {
            if (!model_.quantisers()[place.quantiser].hasOneScale()) addDynamic(run, node, call, results);
        } else if (model_.graph().nodes[node].is(Trait::Quantises)) {
            addFloats(run, place, results[0]);
        }
    };
    return {.base = base, .watch = watch};
}

void Tallier::addFloats(std::size_t run, Place place, const Array& values) {
    if (values.values.empty()) return;
    const Quantiser& quantiser = model_.quantisers()[place.quantiser];
    Tally own{.channels = channelRanges(values), .levels = std::vector<char>(quantiser.levels())};
    for (const Range& channel : own.channels) own.seen = widened(own.seen, channel);
    if (own.channels.empty()) own.seen = rangeOf(values.values);
    own.histogram.cover(own.seen);
    own.histogram.add(values.values);
    if (quantiser.hasOneScale()) holdToGrid(quantiser, values.values, own);

    const std::scoped_lock lock(mutex_);
    Tally& tally = tallies_[place.quantiser];
    tally.seen = widened(tally.seen, own.seen);
    tally.members[place.member] = widened(tally.members[place.member], own.seen);
    tally.nearLow = std::fmin(tally.nearLow, own.nearLow);
    tally.histogram.add(own.histogram);
    std::ranges::transform(tally.levels, own.levels, tally.levels.begin(), std::bit_or<char>());
    sums_[run][place.quantiser] += own.sums;
    if (place.member > 0) return;
    tally.channels.resize(std::max(tally.channels.size(), own.channels.size()), noRange);
    std::ranges::transform(own.channels, tally.channels, tally.channels.begin(), widened);
}

void Tallier::addDynamic(std::size_t run, NodeId node, const Call& call, const Results& results) {
    const int index = places_[node].quantiser;
    const Quantiser& quantiser = model_.quantisers()[index];
    const std::vector<double>& values = results[0].values;
    const std::scoped_lock lock(mutex_);
    if (node == quantiser.quantise[0]) {
        if (!quantiser.dequantise.empty()) unquantised_[run][index] = call.tensor("input");
        for (const double level : values) {
            if (level >= quantiser.lowest && level <= quantiser.highest)
                tallies_[index].levels[static_cast<std::size_t>(level - quantiser.lowest)] = 1;
        }
    } else if (const auto before = unquantised_[run].extract(index)) {
        sums_[run][index].energy += energyBetween(viewOf(before.mapped()), viewOf(results[0]));
    }
}

std::vector<Tally> Tallier::finish() {
    for (const std::map<int, Tally::Sums>& run : sums_) {
        for (const auto& [index, sums] : run) tallies_[index].sums += sums;
    }
    return std::move(tallies_);
}

Tally::Sums& Tally::Sums::operator+=(const Sums& other) {
    energy += other.energy;
    nonZero += other.nonZero;
    clipped += other.clipped;
    clipNoise += other.clipNoise;
    return *this;
}

}  // namespace etscope
