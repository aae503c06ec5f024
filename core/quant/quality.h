#pragma once

#include "core/quant/simulated_method.h"

// How much of a model's outputs is left: by SNR, and for scores by the user's task.
namespace etscope {

/// Sums of squares over some elements.
struct Energy {
    double signal = 0;
    double noise = 0;
    double count = 0;

    Energy& operator+=(const Energy& other);
    double relativeError() const { return noise == 0 ? 0 : std::sqrt(noise / signal); }
};

/// How far one run's outputs are from the float model's.
struct RunLoss {
    /// By output, and by the tensors that were joined into it.
    std::vector<std::vector<Energy>> parts;

    // These are sums over the positions of the first output, if that is scores.
    double positions = 0;
    double kl = 0;
    double agreeing = 0;
    double labelled = 0;
    double right = 0;
    double rightInFloat = 0;

    RunLoss& operator+=(const RunLoss& other);
    Energy whole(std::size_t output) const;
};

/// The figures of some runs together. Each is NaN where it does not apply.
struct Quality {
    double snr = NAN;         ///< of the worst output, or of a quiet part of one if that is worse
    double values = 0;        ///< how many numbers that rests on
    std::size_t output = 0;   ///< which that is
    std::optional<int> part;  ///< and which of its parts
    double kl = NAN;
    double agreement = NAN;  ///< the share of positions with the float model's best choice
    double accuracy = NAN;   ///< and with the labelled one
    double floatAccuracy = NAN;

    /// The accuracy if there are labels, and else the agreement.
    double top1() const { return std::isnan(accuracy) ? agreement : accuracy; }
    /// The noise over the signal.
    double noise() const { return std::pow(10, -snr / 10); }
};

Quality qualityOf(std::span<const RunLoss> runs);

/// For each output as a whole, its relative error in the run where that is largest.
std::vector<double> worstErrors(std::span<const RunLoss> runs);

/// A rise in SNR, with its 95% interval over the runs. Each is NaN if it cannot be told.
struct Gain {
    double decibels = NAN;
    Range interval = {NAN, NAN};
};

/// The rise in SNR between two sets of losses, which must be of the same runs.
Gain gainOf(std::span<const RunLoss> before, std::span<const RunLoss> after);

/// By how many dB the size of so few numbers can fall short of the usual by chance, once in a hundred times.
double chanceOfFew(double values);

/// Holds outputs against the float model's.
class Gauge {
public:
    /// With `asScores`, the first output is taken for scores if its shape allows. Throws an Error if the capture's
    /// labels do not fit the runs.
    Gauge(const SimulatedMethod& model, bool asScores);

    /// The op that gives a part of an output; none if it is an input or a constant.
    NodeId sourceOf(std::size_t output, int part) const;
    /// How far an outcome is from the float model's. Any thread may call it.
    RunLoss lossOf(const Outcome& outcome) const;
    /// Simulates the scenarios, and gives their losses by scenario and by the place of each run.
    std::vector<std::vector<RunLoss>> measure(std::span<const std::size_t> runs, std::span<const Scenario> scenarios,
                                              Progress& progress) const;

private:
    std::vector<Energy> partsOf(const Outcome& outcome, std::size_t output) const;
    void addScores(const Outcome& outcome, RunLoss& loss) const;
    void shareOutLabels();

    const SimulatedMethod& model_;
    bool hasScores_ = false;
    std::vector<std::vector<ValueId>> sources_;          ///< by output; empty unless several were joined
    std::vector<std::span<const std::int64_t>> labels_;  ///< by run
};

inline double decibelsOf(double noise) {
    return -10 * std::log10(noise);
}

/// Positions where both have the same NaN or infinity are left out, and any other makes the noise infinite.
/// The noise is NaN if the two cannot be compared.
Energy energyBetween(const Tensor& reference, const Tensor& other);
/// The loss between two sets of outputs, each taken as a whole.
RunLoss lossBetween(const Outputs& reference, const Outputs& other);

}  // namespace etscope
