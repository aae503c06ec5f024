#pragma once

#include <set>

#include "core/quant/quality.h"

namespace etscope {

/// Finds what each quantiser costs. All are tried on a few inputs, and only those that can matter on more, so that the
/// work does not grow with the product of the two. docs/methods.md gives the method.
class Pricing {
public:
    /// `whole` is the loss of each run with every quantiser in place. All must outlive it.
    Pricing(const SimulatedMethod& model, const Gauge& gauge, std::span<const RunLoss> whole, const Budget& budget,
            Progress& progress);

    /// Tries these on as many inputs as any will get.
    void examine(const std::set<int>& quantisers);
    /// Tries each of these on at least so many inputs, and examines the noisiest.
    void screen(const std::set<int>& quantisers, std::size_t leastRuns);

    /// Whether screening these is within the budget of a command that was not asked to rank them.
    bool isCheapToScreen(const std::set<int>& quantisers) const;
    /// The few that are left when groups of neighbours are tried on one input, and the noisiest split again and again.
    /// A group is dropped if it leaves the outputs at `mostSnr` or more.
    std::set<int> shortlist(const std::set<int>& quantisers, double mostSnr) const;

    /// The runs in the order in which they are taken. Any first few stand for all.
    const std::vector<std::size_t>& order() const { return order_; }
    /// Whether one run has so much of the loss that it is taken first.
    bool isLedByOneRun() const { return ledByOneRun_; }
    /// How many runs a quantiser was tried on.
    std::size_t runsOf(int quantiser) const { return alone_[quantiser].size(); }
    bool wasExamined(int quantiser) const { return !without_[quantiser].empty(); }
    /// The outputs' quality with this quantiser and no other.
    Quality alone(int quantiser) const { return qualityOf(alone_[quantiser]); }
    /// What the outputs gain if this quantiser is left in float.
    Gain gain(int quantiser) const;
    /// The losses of the first `count` runs of order().
    std::vector<RunLoss> sampleOf(std::span<const RunLoss> byRun, std::size_t count) const;

private:
    void orderRuns();
    std::size_t affordableRuns(const std::set<int>& quantisers, std::size_t least) const;
    void extend(Scenario::Base base, const std::set<int>& quantisers, std::size_t count);
    std::set<int> noisiest(const std::set<int>& quantisers, std::size_t count) const;

    const SimulatedMethod& model_;
    const Gauge& gauge_;
    std::span<const RunLoss> whole_;
    const Budget& budget_;
    Progress& progress_;
    std::vector<std::size_t> order_;
    bool ledByOneRun_ = false;
    // By quantiser, in that order.
    std::vector<std::vector<RunLoss>> alone_;
    std::vector<std::vector<RunLoss>> without_;
};

}  // namespace etscope
