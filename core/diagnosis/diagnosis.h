#pragma once

#include "core/detectors/evidence.h"
#include "core/rules/rules.h"

namespace etscope {

/// Why a verdict is what it is.
enum class Reason : std::uint8_t {
    // It passes.
    WithinLimits,
    Noise,    ///< rounding and sound quantisers explain the difference
    NoFault,  ///< there are no expected outputs, and nothing is wrong
    // It fails.
    Incomparable,  ///< a run stopped, or has other outputs than it should
    Fault,         ///< there is a suspect
    OtherInputs,
    ErrorFound,    ///< a finding is an error
    LargeLoss,     ///< too much is lost for any noise to excuse
    StrictLimits,  ///< noise explains the difference, but the user's limits do not allow for it
    Unexplained,
    // There is no verdict.
    NoData,
    TooLittleJudged,
    SimulationMisses,
    TooFewInputs,  ///< the loss is large, but so few numbers can show that by chance
    Pending,       ///< the ops have not been examined yet
};

/// A reason's name. It is stable, since scripts test it.
std::string_view nameOf(Reason reason);
Verdict verdictOf(Reason reason);

struct StageCheck {
    enum class Status { Clear, Fault, NotChecked };

    Stage stage = Stage::Input;
    Status status = Status::NotChecked;
    std::string reason;  ///< a sentence
};

/// "clear", "fault" or "not-checked".
std::string_view nameOf(StageCheck::Status status);

/// What to show first.
struct Focus {
    OpRef op;         ///< the target's; does not exist if an output is shown. Its run is set if one is known
    int output = -1;  ///< its place among the run's outputs, or -1
};

/// The figures of a comparison under the limits that decided, and what they mean. The commands, the window, the matrix,
/// reports and both APIs only render it.
struct Diagnosis : Comparison {
    Diagnosis() = default;
    Diagnosis(Comparison figures, std::shared_ptr<const Evidence> found)
        : Comparison(std::move(figures)), evidence(std::move(found)) {}

    std::shared_ptr<const Evidence> evidence = std::make_shared<const Evidence>();
    Reason reason = Reason::NoData;
    /// Why the verdict cannot be trusted to be whole, or why there is none. Empty if all is well.
    std::string shortfall;
    std::vector<Suspect> suspects;  ///< likeliest first
    std::vector<StageCheck> stages;
    Focus focus;
    Findings allFindings;  ///< those of the comparison, the detectors and both sides, the gravest first
    Ruling ruling;         ///< the last word: with no rules, the verdict

    Verdict verdict() const { return verdictOf(reason); }
    const StageCheck& stage(Stage which) const { return stages.at(static_cast<std::size_t>(which)); }
    const ReplayCoverage& coverage() const { return evidence->kernels.coverage; }
    const std::vector<PartitionCheck>& partitions() const { return evidence->kernels.partitions; }
    /// The first method's report; null unless the target's quantisers were looked into.
    std::shared_ptr<const QuantReport> quantisation() const;
    /// For a large loss: the report whose quantisers, as simulated, account for it; or null.
    const QuantReport* costlyQuantisers() const;
    /// The first finding that is an error, the target's before the reference's; or null.
    const Finding* error() const;
    /// Whether any detector looked, so that the stages say something.
    bool checkedAStage() const {
        return evidence->kernels.coverage.replayed > 0 || evidence->quantisers.looked() || evidence->dryRun.looked();
    }
    /// Whether something is known to be wrong, so that no wider limit may be suggested.
    bool hasKnownFault() const;
    /// The ops that may be wrong on the device: each suspect, or its candidates.
    std::vector<OpId> suspectedOps() const;
    /// The first run in which the likeliest suspect is wrong; none if it is a quantiser, which is wrong in all.
    RunId suspectRun() const;
    /// The least SNR of any output in real numbers; NaN if none was compared.
    double worstSnr() const;
    /// The SNR below which no difference counts as noise.
    double snrFloor() const;
};

/// Whether outputs miss their limits, and would pass if noise were found to explain that.
bool mayBeExcused(const Comparison& comparison);

/// The one place where a verdict is made. It reads no file and runs no op: the same arguments give the same result.
/// The limits are the comparison's. docs/verdicts.md gives the method.
Diagnosis diagnose(Comparison figures, std::shared_ptr<const Evidence> evidence, const std::vector<Rule>& rules = {},
                   const Subject& subject = {}, Progress& progress = Progress::ignored());

}  // namespace etscope
