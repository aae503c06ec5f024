#include "core/quant/narrowing.h"

#include <algorithm>

#include "core/quant/local_faults.h"

namespace etscope {
namespace {

/// A range is chosen on so many runs, and must then hold on as many others.
constexpr std::size_t runsOfSearch = 8;
/// A range must leave less than this share of the harm, on the searched runs and on the others.
constexpr double worthNarrowing = 0.8;

/// The layers that do most of the harm, as far as they have a range to set.
std::vector<int> layersToNarrow(const QuantReport& report) {
    constexpr std::size_t mostLayers = 40;
    constexpr double negligible = 0.003;
    std::multimap<double, int, std::greater<>> noisiestFirst;
    for (int index = 0; index < std::ssize(report.layers); ++index) {
        const QuantLayer& layer = report.layers[index];
        const double harm = report.wanted.harmOf(layer.alone);
        const bool hasRange = layer.kind == QuantLayer::Kind::Activation && !std::isnan(layer.allowed[0]);
        if (hasRange && std::isfinite(harm)) noisiestFirst.emplace(harm, index);
    }
    // One that is at fault would make all others seem harmless.
    double soundHarm = 0;
    for (const auto& [harm, index] : noisiestFirst) soundHarm += report.layers[index].cause ? 0 : harm;
    std::vector<int> layers;
    for (const auto& [harm, index] : noisiestFirst) {
        if (layers.size() < mostLayers && harm > negligible * soundHarm) layers.push_back(index);
    }
    return layers;
}

class Narrower {
public:
    Narrower(const QuantReport& report, std::span<const std::size_t> order, Progress& progress)
        : report_(report), progress_(progress) {
        const std::size_t half = std::min(runsOfSearch, order.size() / 2);
        searched_ = order.first(half);
        heldOut_ = order.subspan(half, half);
    }

    std::vector<Narrowing> run() {
        for (const int layer : layersToNarrow(report_))
            best_.push_back({layer, QuantChange::Kind::Refit, report_.layers[layer].allowed});
        const std::vector<QuantChange> own = best_;
        harms_ = harmsOf(own, searched_);
        const std::vector<double> before = harms_;
        shrink(End::Far);
        shrink(End::Near);

        std::vector<QuantChange> pairs;
        for (std::size_t i = 0; i < best_.size(); ++i) {
            if (harms_[i] < worthNarrowing * before[i]) pairs.insert(pairs.end(), {own[i], best_[i]});
        }
        const std::vector<double> checked = harmsOf(pairs, heldOut_);
        std::vector<Narrowing> found;
        for (std::size_t i = 0; i < pairs.size(); i += 2) {
            if (checked[i + 1] < worthNarrowing * checked[i])
                found.push_back({pairs[i + 1], checked[i + 1] / checked[i]});
        }
        std::ranges::sort(found, {},
                          [&](const Narrowing& each) { return report_.layers[each.change.layer].quantiser; });
        return found;
    }

private:
    /// An end of a range, by its distance from 0.
    enum class End { Far, Near };

    /// The harm that each change does alone in the float model.
    std::vector<double> harmsOf(const std::vector<QuantChange>& changes, std::span<const std::size_t> runs) const {
        std::vector<Scenario> scenarios;
        for (const QuantChange& change : changes) {
            scenarios.push_back(report_.scenarioOf({change}));
            scenarios.back().base = Scenario::Unquantised;
        }
        progress_.begin("Narrowing the ranges", scenarios.size() * runs.size());
        std::vector<double> harms;
        for (const std::vector<RunLoss>& losses : report_.gauge->measure(runs, scenarios, progress_))
            harms.push_back(report_.wanted.harmOf(qualityOf(losses)));
        return harms;
    }

    /// The range with one end drawn in; nothing if that end has too little of it to matter.
    std::optional<Range> shrunk(const QuantChange& change, End end, double factor) const {
        constexpr double leastShare = 0.1;
        const QuantLayer& layer = report_.layers[change.layer];
        Range range = change.range;
        if (isSymmetric(layer))
            return end == End::Far ? std::optional(Range{factor * range[0], factor * range[1]}) : std::nullopt;
        const bool reachesUp = layer.allowed[1] >= -layer.allowed[0];
        double& moved = range[reachesUp == (end == End::Far) ? 1 : 0];
        if (std::abs(moved) < leastShare * (range[1] - range[0])) return std::nullopt;
        moved *= factor;
        return range;
    }

    /// Draws that end of every range in, for as long as that helps. Rounding can spoil one try by chance.
    void shrink(End end) {
        constexpr double factor = 0.6;
        constexpr int mostSteps = 6;
        constexpr int mostMisses = 2;
        std::vector<QuantChange> last = best_;
        std::vector<int> misses(best_.size());
        for (int step = 0; step < mostSteps; ++step) {
            std::vector<std::size_t> places;
            std::vector<QuantChange> tries;
            for (std::size_t i = 0; i < last.size(); ++i) {
                const std::optional<Range> range = shrunk(last[i], end, factor);
                if (!range || misses[i] >= mostMisses) continue;
                last[i].range = *range;
                places.push_back(i);
                tries.push_back(last[i]);
            }
            const std::vector<double> harms = harmsOf(tries, searched_);
            for (std::size_t i = 0; i < tries.size(); ++i) {
                const std::size_t place = places[i];
                if (harms[i] < harms_[place]) {
                    harms_[place] = harms[i];
                    best_[place] = tries[i];
                } else {
                    // Twice the harm is no chance.
                    misses[place] += harms[i] > 2 * harms_[place] ? mostMisses : 1;
                }
            }
        }
    }

    const QuantReport& report_;
    Progress& progress_;
    std::span<const std::size_t> searched_;
    std::span<const std::size_t> heldOut_;
    std::vector<QuantChange> best_;
    std::vector<double> harms_;  ///< of each of those
};

}  // namespace

std::vector<Narrowing> narrowRanges(const QuantReport& report, std::span<const std::size_t> order, Progress& progress) {
    // Fewer say too little of which values are rare.
    if (order.size() < runsOfSearch) return {};
    return Narrower(report, order, progress).run();
}

}  // namespace etscope
