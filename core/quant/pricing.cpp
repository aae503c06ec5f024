#include "core/quant/pricing.h"

#include <algorithm>

#include "core/quant/local_faults.h"
#include "core/quant/quant.h"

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
    // With state, the model itself must be taken through each run too.
    double work = model_.hasState() ? arithmeticOf(model_.graph()) : 1;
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

bool Pricing::isCheapToScreen(const std::set<int>& quantisers) const {
    constexpr double budgets = 4;
    double work = 0;
    for (const int quantiser : quantisers) work += model_.workAfter(quantiser);
    return work <= budgets * budget_.work();
}

std::set<int> Pricing::shortlist(const std::set<int>& quantisers, double mostSnr) const {
    constexpr std::size_t laterParts = 4;
    // So many groups go on, if they are within a bit of the noisiest.
    constexpr std::size_t mostGroups = 2;
    const std::vector<int> all(quantisers.begin(), quantisers.end());
    const auto isSplittable = [](std::span<const int> group) { return group.size() > 1; };
    std::vector<std::span<const int>> groups = {all};
    // Most often all of them together do too little harm.
    for (std::size_t parts = 1; parts == 1 || std::ranges::any_of(groups, isSplittable); parts = laterParts) {
        std::vector<std::span<const int>> split;
        std::vector<Scenario> scenarios;
        for (std::span rest : groups) {
            const std::size_t size = (rest.size() + parts - 1) / parts;
            for (; !rest.empty(); rest = rest.subspan(split.back().size())) {
                split.push_back(rest.first(std::min(size, rest.size())));
                Scenario& alone = scenarios.emplace_back(Scenario{Scenario::Unquantised});
                for (const int quantiser : split.back()) alone.changes[quantiser] = {};
            }
        }
        progress_.begin("Trying groups of quantisers", split.size());
        const auto losses = gauge_.measure(std::span(order_).first(1), scenarios, progress_);
        std::multimap<double, std::span<const int>> bySnr;
        for (std::size_t i = 0; i < split.size(); ++i) {
            if (const double snr = qualityOf(losses[i]).snr; snr < mostSnr) bySnr.emplace(snr, split[i]);
        }
        groups.clear();
        for (const auto& [snr, group] : bySnr) {
            if (groups.size() < mostGroups && snr <= bySnr.begin()->first + bitOfSnr) groups.push_back(group);
        }
    }
    std::set<int> left;
    for (const std::span<const int> group : groups) left.insert(group.begin(), group.end());
    return left;
}

void Pricing::examine(const std::set<int>& quantisers) {
    std::size_t count = affordableRuns(quantisers, lastRound.runs);
    for (const int quantiser : quantisers) count = std::max(count, runsOf(quantiser));
    extend(Scenario::Unquantised, quantisers, count);
    extend(Scenario::Quantised, quantisers, count);
}

void Pricing::screen(const std::set<int>& quantisers, std::size_t leastRuns) {
    if (quantisers.size() <= lastRound.quantisers || affordableRuns(quantisers, 0) == order_.size())
        return examine(quantisers);
    extend(Scenario::Unquantised, quantisers, affordableRuns(quantisers, leastRuns));
    const std::set<int> second = noisiest(quantisers, secondRound.quantisers);
    extend(Scenario::Unquantised, second, affordableRuns(second, secondRound.runs));
    examine(noisiest(second, lastRound.quantisers));
}

}  // namespace etscope
