#pragma once

#include "core/quant/quality.h"

// What passes through each quantiser, gathered as the runs go by.
namespace etscope {

/// Counts values of a range that is not known beforehand. Bins are a power of two wide and start at 0, so the result
/// does not depend on the order of the values.
class Histogram {
public:
    /// Makes room for values in that range, in bins of at least two to that power.
    void cover(Range range, int leastExponent = std::numeric_limits<int>::min());
    /// Counts the finite values, all of which must be covered.
    void add(std::span<const double> values);
    void add(const Histogram& other);

    const std::vector<std::int64_t>& counts() const { return counts_; }
    Range range() const;

private:
    int exponent_ = 0;        ///< of a bin's width
    std::int64_t first_ = 0;  ///< the number of the first bin
    std::vector<std::int64_t> counts_;
};

inline constexpr Range noRange = {NAN, NAN};
Range widened(Range a, Range b);
/// The range of the finite values.
Range rangeOf(std::span<const double> values);

/// An activation's values in the float model, which are what calibration sees, over all runs.
struct Tally {
    Range seen = noRange;
    std::vector<Range> members;   ///< for each of the quantise ops that share its parameters
    std::vector<Range> channels;  ///< of the first of those
    double nearLow = NAN;         ///< the least value above half of the lowest that it allows
    Histogram histogram;
    std::vector<char> levels;  ///< whether each is used

    /// What the quantiser's own grid makes of the values.
    struct Sums {
        Energy energy;
        double nonZero = 0;
        double clipped = 0;
        double clipNoise = 0;

        Sums& operator+=(const Sums& other);
    } sums;
};

/// Watches both bases of a model in all of its runs.
class Tallier {
public:
    explicit Tallier(const SimulatedMethod& model);

    /// A scenario that feeds this tallier, which must outlive it.
    Scenario watching(Scenario::Base base);
    /// A tally for each quantiser, which is empty for a weight.
    std::vector<Tally> finish();

private:
    struct Place {
        int quantiser = -1;
        std::size_t member = 0;
    };

    void addFloats(std::size_t run, Place place, const Array& values);
    void addDynamic(std::size_t run, NodeId node, const Call& call, const Results& results);

    const SimulatedMethod& model_;
    std::vector<Place> places_;  ///< by node
    std::mutex mutex_;
    std::vector<Tally> tallies_;
    // By run and quantiser, so that sums are taken in one order however the threads go.
    std::vector<std::map<int, Tally::Sums>> sums_;
    std::vector<std::map<int, Array>> unquantised_;  ///< what a dynamic one was given, until it is dequantised
};

}  // namespace etscope
