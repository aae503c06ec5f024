#pragma once

#include <map>

#include "core/detectors/suspect.h"
#include "core/model/precision.h"
#include "core/program/inventory.h"

// What the detectors find. None of it depends on a tolerance or a rule, and nothing changes it afterwards.
namespace etscope {

/// What one detector has to say.
struct Detection {
    enum class Status {
        NotLookedFor,
        Clear,
        Shared,  ///< it found only faults that the reference has too
        Found,
    };

    Status status = Status::NotLookedFor;
    std::string reason;  ///< why it was not looked for, as a sentence; empty if the question did not call for it
    std::vector<Suspect> suspects;
    Findings findings;

    bool looked() const { return status != Status::NotLookedFor; }
    /// For the end of a search: sets the status by the suspects.
    void conclude();
};

struct SkippedOp {
    OpRef op;
    std::string reason;
};

struct ReplayCoverage {
    /// A pass rests on this share of the work at least, unless the user names another.
    static constexpr double enough = 0.9;

    int replayed = 0;
    int total = 0;
    std::vector<SkippedOp> skipped;
    /// The shares that were judged: of the ops that give a tensor, and of their arithmetic.
    double ops = 0;
    double work = 0;
    std::string remedy;  ///< what would judge the most of the rest, as a sentence

    bool isPartial() const { return work < enough; }
    /// "89%": rounded down, so that it never reads as enough when it is not.
    std::string workText() const;
};

/// How a partition's logged outputs stand against a simulation of its ops, in the run where they differ most.
struct PartitionCheck {
    OpRef op;
    std::optional<bool> agrees;  ///< to rounding; none if it could not be simulated
    double relativeError = NAN;
    std::string reason;  ///< why not
};

/// Whether each op gave what its own inputs give.
struct KernelEvidence : Detection {
    ReplayCoverage coverage;
    std::vector<PartitionCheck> partitions;
    std::string assumption;    ///< as StepReplay has it
    bool fromOutputs = false;  ///< a run logged only its outputs, which were held against a simulation
    double outputError = 0;    ///< the largest relative error of those that were right
};

/// How the error against a reference builds up from op to op.
struct ErrorTrend {
    enum class Kind {
        Unknown,    ///< the sides have no ops' tensors to compare
        Unmatched,  ///< too few ops have a partner
        Hidden,     ///< it leaps in a partition whose ops are not known
        FewOps,
        Even,
        Leap,
    };

    Kind kind = Kind::Unknown;
    OpRef op;           ///< for Hidden and Leap
    double factor = 0;  ///< by which it grows there
    int measured = 0;   ///< ops
};

/// Where the target leaves the reference, although replay does not find the op wrong.
struct DivergenceEvidence : Detection {
    ErrorTrend trend;  ///< in the pair of runs that differs most
};

/// Whether the compiled graphs compute what the ETRecord's does.
struct LoweringEvidence : Detection {
    bool whole = false;  ///< every compiled partition was held against the record
    /// Set if they do not, and the expected outputs side with the program: a sentence that names the record.
    std::string foreignRecord;
};

/// Whether the edge graph computes what the model did as PyTorch exported it.
struct ExportEvidence : Detection {};

struct QuantReport;

/// Whether a quantiser is unsound.
struct QuantiserEvidence : Detection {
    std::vector<std::shared_ptr<const QuantReport>> reports;  ///< one for each method that could be simulated
    bool missesReference = false;  ///< without its quantisers, the graph does not give the reference's outputs
};

/// How large a difference rounding and sound quantisers make at the outputs. It names no suspect.
struct NoiseEvidence : Detection {
    /// By method and output: the largest relative error that is explained.
    std::map<std::pair<int, int>, double> explained;
    PartitionPrecision precision;  ///< the coarsest on either side
    bool quantised = false;        ///< on either side
    int bits = 0;                  ///< the fewest of any quantiser that was simulated
    bool carriesState = false;     ///< the simulation took what earlier runs left, which the reference may not have had
    bool whole = false;            ///< every op was simulated, from the inputs to the outputs
    /// PyTorch chose one scale for each tensor where the backend has one for each row. The difference may then lie
    /// below the floor, which the target's own loss does not.
    bool coarserBundle = false;
    /// The bundled outputs are a quantised generation's, which is above the floor as a whole. A step whose logits
    /// happen to be small may then lie below it.
    bool wholeAboveFloor = false;
    /// Set if the device's outputs are further from the simulation's than noise explains: their SNR.
    std::optional<double> missesDevice;
    OpRef unsoundInReference;  ///< the reference's op that shows the damage of its own unsound quantiser, if it has one

    bool isReduced() const { return quantised || precision.isReduced(); }
};

/// Whether a simulation of the whole method loses its result to a narrow dtype, or gives what is not a number.
struct DryRunEvidence : Detection {
    int runs = 0;  ///< that were simulated
};

/// What is wrong with a program's weights and constants, whatever it is run on. It names no suspect.
struct ProgramEvidence : Detection {
    std::shared_ptr<const Inventory> inventory;
};

struct Evidence {
    ProgramEvidence program;
    DryRunEvidence dryRun;
    KernelEvidence kernels;
    DivergenceEvidence divergence;
    ExportEvidence exported;
    LoweringEvidence lowering;
    QuantiserEvidence quantisers;
    NoiseEvidence noise;
    Findings health;  ///< what each side shows by itself, the findings of its files included
};

}  // namespace etscope
