#pragma once

#include <array>
#include <memory>

#include "core/compare/comparison.h"
#include "core/quant/quality.h"
#include "core/quant/quant_target.h"

// Which quantiser costs a model its accuracy, why, and what to change. Every figure here comes from a simulation of the
// target's graph on its own inputs. docs/quantisation.md gives the method.
namespace etscope {

/// What to do with one quantiser in a what-if run.
struct QuantChange {
    enum class Kind { Float, Refit, PerChannel };

    int layer = 0;  ///< index into QuantReport::layers
    Kind kind = Kind::Float;
    Range range{};  ///< of an activation; a weight is always given the range that it has
    int bits = 0;   ///< 0 keeps its own
};

/// One quantiser, or several that must share their parameters.
struct QuantLayer {
    enum class Kind { Activation, Weight };

    Kind kind = Kind::Activation;
    int quantiser = 0;  ///< its place in the model
    OpRef op;           ///< whose output or weight it quantises; for an input, the quantiser itself
    OpRef shownAt;      ///< whose result shows its effect: the op that rounds an activation, or that uses a weight
    bool isInput = false;
    std::string module;  ///< that op's; empty for an input
    std::string node;    ///< the quantiser's own name in the ETRecord or in a compiled graph
    std::string opName;  ///< that op's name, if it has no module to go by
    int members = 1;
    std::string scheme;  ///< "per tensor", "per channel", "per token" or "in groups of 32"
    bool dynamic = false;
    int bits = 8;
    std::int64_t levels = 0;
    std::int64_t levelsUsed = 0;

    // Each of these is NaN where it is not known, or where there is no single one.
    double scale = NAN;
    double zeroPoint = NAN;
    Range allowed = {NAN, NAN};
    Range seen = {NAN, NAN};
    double clipped = NAN;  ///< the share of the values that lie outside what is allowed
    double ownSnr = NAN;

    int runs = 0;   ///< how many the next two were simulated on
    Gain gain;      ///< of the outputs' SNR, with this one left in float
    Quality alone;  ///< of the outputs with this one and no other
    bool gainIsSure = false;

    /// Of the values before quantising, over `histogramRange`. Empty if those are not known.
    std::vector<std::int64_t> histogram;
    Range histogramRange{};

    std::optional<Cause> cause;  ///< none if it is sound, or does no harm
    QuantChange cure;            ///< the one that can be applied without changing the model
};

/// An output below this SNR, in dB, has lost too much for any noise to excuse: its error is a tenth of its size.
constexpr double leastSnr = 20;
/// The least SNR, in dB, against bundled outputs that were quantised more coarsely than the device's.
constexpr double leastSnrOfCoarserBundle = 10;
/// One bit, in dB.
constexpr double bitOfSnr = 6;

/// The modules to leave in float and the ranges to narrow for a target, and what that gives and costs.
struct FloatPlan {
    std::vector<std::string> modules;  ///< where no ETRecord gives modules, the names of ops
    std::vector<QuantChange> ranges;
    Quality quality;
    bool reached = false;
    double macs = 0;   ///< that it takes out of integers
    double bytes = 0;  ///< by which the weights grow
};

struct QuantReport {
    enum class Standing {
        Good,
        Unsure,  ///< below the floor, but so few numbers can be that by chance
        Poor,
    };

    StudyHandle target;
    int method = 0;
    std::vector<QuantLayer> layers;  ///< those at fault first, and the costliest first
    bool ranked = false;             ///< every layer was tried; otherwise only those with a fault of their own
    int runs = 0;
    bool ofBundledInputs = false;  ///< or of given ones: no dump has them
    int weightsWithoutFloats = 0;  ///< these stay quantised on both sides of every figure
    double macs = 0;               ///< of the model's products
    double quantisedMacs = 0;

    Quality quality;  ///< of the outputs, against the same graph with no quantiser
    Standing standing = Standing::Good;
    std::vector<RunLoss> losses;  ///< by run
    std::size_t shownRun = 0;     ///< the first, unless another has most of the loss
    /// With every unsound quantiser cured, and with an estimate for weights whose floats are not known.
    std::vector<RunLoss> soundLosses;
    double soundSnr = NAN;
    Quality cured;              ///< with those at fault and every unsound one cured, or with `narrowWeights` in float
    int narrowWeights = 0;      ///< of fewer than eight bits, if none is at fault but together they make the loss
    double deviceSnr = NAN;     ///< of the logged outputs against the simulation's; NaN if none were logged
    double referenceSnr = NAN;  ///< of the reference's outputs against the simulation with no quantiser

    QuantTarget wanted;
    std::optional<FloatPlan> plan;
    Findings findings;

    std::shared_ptr<const SimulatedMethod> model;
    std::shared_ptr<const Gauge> gauge;

    double snr() const { return quality.snr; }
    /// Whether the weights whose floats are not known seem to take the outputs below the floor.
    bool weightsSeemCostly() const { return weightsWithoutFloats > 0 && soundSnr < leastSnr && soundSnr < snr(); }
    /// Says what those weights are estimated to cost, which no other figure holds. Empty if there are none.
    std::string weightEstimate() const;
    const Quantiser& quantiserOf(const QuantLayer& layer) const { return model->quantisers()[layer.quantiser]; }
    /// The runs, the worst first: by the answers that quantising lost, then by KL, then by SNR.
    std::vector<std::size_t> worstRuns() const;
    /// A tensor is left in float with the modules around it. Throws an Error for a weight whose floats are not known.
    Scenario scenarioOf(const std::vector<QuantChange>& changes) const;
    /// The outputs of all runs with these changes. Any thread may call it.
    Quality whatIf(const std::vector<QuantChange>& changes, Progress& progress = Progress::ignored()) const;
};

struct QuantOptions {
    /// If false, only quantisers with a fault of their own are simulated, unless the loss is large. That is far
    /// quicker.
    bool rank = true;
    RunChoice runs;
    QuantTarget target;
    Budget budget{};
};

/// The methods that quantise or dequantise, as far as the program and the ETRecord tell. Those that ran come first.
std::vector<int> quantisedMethods(const Capture& capture);

/// `reference`, which may be null, lends the float weights. Throws an Error if nothing can be simulated.
QuantReport analyseQuantisation(const StudyHandle& reference, const StudyHandle& target, int method,
                                const QuantOptions& options = {}, Progress& progress = Progress::ignored());

}  // namespace etscope
