#include "core/quant/pricing.h"

#include <algorithm>

#include "core/quant/local_faults.h"

namespace etscope {
namespace {

/// One round of the contest: so many of the noisiest quantisers go on, to at least so many inputs.
struct Round {
    std::size_t quantisers;
    std::size_t runs;
};
constexpr Round secondRound = {24, 3};
constexpr Round lastRound = {6, 8};
/// The three rounds and the gains each get this share of the budget, for more inputs than the least.
constexpr double shareOfBudget = 0.125;

}  // namespace

Pricing::Pricing(const SimulatedMethod& model, const Gauge& gauge, std::span<const RunLoss> whole, const Budget& budget,
                 Progress& progress)
    : model_(model),
      gauge_(gauge),
      whole_(whole),
      budget_(budget),
      progress_(progress),
      order_(model.allRuns()),
      alone_(model.quantisers().size()),
      without_(model.quantisers().size()) {
    // A later step can only be reached through the earlier ones.
    if (!model.hasState()) orderRuns();
}

/// Sorts the runs by their noise, and takes the middle one, then the quartiles, and so on.
void Pricing::orderRuns() {
    const Quality quality = qualityOf(whole_);
    const auto noiseOf = [&](std::size_t run) {
        return (quality.part ? whole_[run].parts[quality.output][*quality.part] : whole_[run].whole(quality.output))
            .noise;
    };
    std::vector<std::size_t> sorted = order_;
    std::ranges::stable_sort(sorted, {}, noiseOf);
    double others = 0;
    for (const std::size_t run : std::span(sorted).first(sorted.size() - 1)) others += noiseOf(run);
    order_.clear();
    ledByOneRun_ = noiseOf(sorted.back()) > others;
    if (ledByOneRun_) {
        order_.push_back(sorted.back());
        sorted.pop_back();
    }
    std::vector<std::span<const std::size_t>> stretches = {sorted};
    for (std::size_t next = 0; next < stretches.size(); ++next) {
        const std::span<const std::size_t> stretch = stretches[next];
        if (stretch.empty()) continue;
        const std::size_t middle = stretch.size() / 2;
        order_.push_back(stretch[middle]);
        stretches.push_back(stretch.subspan(middle + 1));
        stretches.push_back(stretch.first(middle));
    }
}

std::vector<RunLoss> Pricing::sampleOf(std::span<const RunLoss> byRun, std::size_t count) const {
    std::vector<RunLoss> sample;
    sample.reserve(count);
    for (const std::size_t run : std::span(order_).first(count)) sample.push_back(byRun[run]);
    return sample;
}

Gain Pricing::gain(int quantiser) const {
    const std::vector<RunLoss>& without = without_[quantiser];
    return without.empty() ? Gain() : gainOf(sampleOf(whole_, without.size()), without);
}

std::size_t Pricing::affordableRuns(const std::set<int>& quantisers, std::size_t least) const {
    double work = 1;
    for (const int quantiser : quantisers) work += model_.workAfter(quantiser);
    const double runs = std::max(shareOfBudget * budget_.work() / work, static_cast<double>(least));
    return static_cast<std::size_t>(std::min(runs, static_cast<double>(order_.size())));
}

/// Brings each to `count` runs: alone in the float model, or in float in the quantised one.
void Pricing::extend(Scenario::Base base, const std::set<int>& quantisers, std::size_t count) {
    std::vector<std::vector<RunLoss>>& losses = base == Scenario::Unquantised ? alone_ : without_;
    std::map<std::size_t, std::vector<int>> byRunsDone;
    for (const int quantiser : quantisers) {
        if (losses[quantiser].size() < count) byRunsDone[losses[quantiser].size()].push_back(quantiser);
    }
    for (const auto& [done, group] : byRunsDone) {
        std::vector<Scenario> scenarios;
        for (const int quantiser : group) {
            const Setting setting =
                base == Scenario::Unquantised ? Setting() : settingFor(model_.quantisers()[quantiser], {});
            scenarios.push_back({base, {{quantiser, setting}}});
        }
        progress_.begin("Trying each quantiser", group.size() * (count - done));
        const auto more = gauge_.measure(std::span(order_).subspan(done, count - done), scenarios, progress_);
        for (std::size_t i = 0; i < group.size(); ++i) std::ranges::copy(more[i], std::back_inserter(losses[group[i]]));
    }
}

std::set<int> Pricing::noisiest(const std::set<int>& quantisers, std::size_t count) const {
    std::multimap<double, int> bySnr;
    for (const int quantiser : quantisers) bySnr.emplace(alone(quantiser).snr, quantiser);
    std::set<int> chosen;
    for (const auto& [snr, quantiser] : bySnr) {
        if (chosen.size() < count) chosen.insert(quantiser);
    }
    return chosen;
}

void Pricing::examine(const std::set<int>& quantisers) {
    std::size_t count = affordableRuns(quantisers, lastRound.runs);
    for (const int quantiser : quantisers) count = std::max(count, runsOf(quantiser));
    extend(Scenario::Unquantised, quantisers, count);
    extend(Scenario::Quantised, quantisers, count);
}

void Pricing::screen(const std::set<int>& quantisers, std::size_t leastRuns) {
    if (affordableRuns(quantisers, 0) == order_.size()) return examine(quantisers);
    extend(Scenario::Unquantised, quantisers, affordableRuns(quantisers, leastRuns));
    const std::set<int> second = noisiest(quantisers, secondRound.quantisers);
    extend(Scenario::Unquantised, second, affordableRuns(second, secondRound.runs));
    examine(noisiest(second, lastRound.quantisers));
}

}  // namespace etscope
