#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/base/cause.h"
#include "core/match/match.h"

#include "core/model/op_address.h"
#include "core/profile/statistics.h"
#include "core/profile/timing.h"
#include "core/replay/study.h"
#include "core/tensor/diff.h"

namespace etscope {

struct TensorPair {
    Tensor reference;  ///< viewed in the target's shape, if the two differ only by a reshape
    Tensor target;
    double step = 0;  ///< the quantisation step, or 0
    int slot = 0;     ///< which of the target op's or program's outputs it is
    TensorDiff diff;
    int referenceSlot = 0;
    bool unread = false;  ///< a further output that nothing uses, such as a norm's mean

    void measure(const TolerancePolicy& policy, const Progress& progress = Progress::ignored());
};

/// Two ops that should compute the same. Its tensors are those of the pair of runs where they differ most.
struct OpPair {
    OpRef reference;  ///< the target's own, when replay is the reference
    OpRef target;
    MatchBasis basis = MatchBasis::Instruction;
    bool folded = false;
    std::vector<TensorPair> tensors;
    std::vector<std::pair<RunId, double>> errors;  ///< the relative error in each run of the target that compared them

    /// The one with the largest relative error, or null. An unread one counts only if the others show no error.
    const TensorPair* worst() const;
    /// NaN if nothing was compared.
    double relativeError() const;
    /// Takes in the same two ops from a later pair of runs.
    void merge(OpPair later);
};

/// How far two tensors of scores agree on the best choices along their last axis.
struct Agreement {
    std::int64_t positions = 0;
    double top1 = 0;             ///< the share of positions with the same best choice
    std::optional<double> top5;  ///< the mean overlap of the best five, if there are more than five
    std::int64_t firstDifference = -1;
    std::int64_t referenceChoice = 0;  ///< at that position
    std::int64_t targetChoice = 0;
    double kl = 0;        ///< the mean divergence of the target's softmax from the reference's, in nats
    bool scores = false;  ///< a guess; if not, they only have that shape, as a hidden state has
};

struct OutputPair {
    TensorPair tensors;
    int targetStep = -1;  ///< the op that gives it, if known
    std::optional<Agreement> agreement;

    bool isScores() const { return agreement && agreement->scores; }
};

struct TokenStep;
class Vocabulary;

enum class Verdict { Pass, Fail, NothingCompared };

struct RunPair {
    RunId reference;  ///< none when the reference is the bundle or replay
    RunId target;
    std::vector<OutputPair> outputs;
    Verdict verdict = Verdict::NothingCompared;
    std::string problem;       ///< what stood in the way, if anything
    bool unmatchable = false;  ///< the target's outputs are missing or too many, which fails it
    bool sameInputs = true;    ///< as far as can be told

    std::string inputDifference;  ///< a clause, unless `sameInputs`
    bool samePast = true;         ///< false once a language model's sides were fed differently, until a new chat begins
    std::shared_ptr<const TokenStep> tokens;  ///< null unless it is a step of a generation

    /// From the outputs.
    void decide();
    bool lacksData() const;
};

/// An op that introduces error.
struct Suspect {
    enum class Basis {
        Stopped,           ///< the run ended there
        Replay,            ///< its output is not what its own inputs give
        ReferenceProgram,  ///< its output is not what the reference's ops give for its inputs
        Program,           ///< the two programs differ there
        Growth,            ///< a guess: it has far more error than its inputs
        Simulation,        ///< its quantiser costs the outputs far more than a sound one would
    };

    OpRef op;  ///< the target's
    Basis basis = Basis::Replay;
    bool inReference = false;  ///< it is the reference's matching op that is wrong
    Cause cause;
    double error = 0;    ///< relative, of what it introduces
    TensorPair tensors;  ///< what it should have given, and what it gave
    std::string precision;
    OpRef twin;                       ///< the reference's op, if that is the wrong one
    std::vector<InnerId> candidates;  ///< where a partition is wrong and the op in it is not known: those that can be
    RunId firstRun;                   ///< the first in which it is wrong
};

struct WeightPair {
    std::string name;
    OpRef reader;  ///< the target's first op that reads it
    TensorPair tensors;
    /// "rounded", "quantised", "folded", or "different" if nothing explains the change.
    std::string change;
};

/// A tensor that the target's backend logged from inside a partition, and the reference's of that name.
struct BackendPair {
    std::string name;
    OpRef op;  ///< the target's delegate call
    TensorPair tensors;
};

/// Ops of the two sides that do the same work, with how their time changed.
struct TimeGroup {
    std::vector<OpRef> reference;
    std::vector<OpRef> target;
    TimeChange time;
};

struct TimeComparison {
    int method = -1;  ///< the target's
    TimeChange whole;
    std::array<TimeSplit, 2> splits;  ///< reference, target
    std::vector<TimeGroup> groups;
    bool logsTensors = false;
};

struct SkippedOp {
    OpRef op;
    std::string reason;
};

struct ReplayCoverage {
    int replayed = 0;
    int total = 0;
    std::vector<SkippedOp> skipped;
    /// The shares that were judged: of the ops that give a tensor, and of their arithmetic.
    double ops = 0;
    double work = 0;
    std::string remedy;  ///< what would judge the most of the rest, as a sentence

    bool isPartial() const { return work < 0.9; }
};

/// How a partition's logged outputs stand against a simulation of its ops, in the run where they differ most.
struct PartitionCheck {
    OpRef op;
    std::optional<bool> agrees;  ///< to rounding; none if it could not be simulated
    double relativeError = NAN;
    std::string reason;  ///< why not
};

struct QuantReport;

/// The user's word on whether two instructions match.
struct ManualMatch {
    int reference = 0;
    int target = 0;
    bool matched = true;
    std::string method;  ///< the target's; empty for every method

    bool operator==(const ManualMatch&) const = default;
};

struct CompareOptions {
    TolerancePolicy tolerance;
    std::optional<int> referenceRun;
    std::optional<int> targetRun;
    std::vector<ManualMatch> manualMatches;
    bool findSuspects = true;
    /// Judge the outputs and the times, match the ops, and read no other tensor. For replay that leaves no verdict.
    bool outputsOnly = false;
    /// For replay: keep what every op should have given, not just the suspects.
    bool keepReplayed = false;
    std::optional<double> minJudged;  ///< for replay: with a smaller share of the work judged, there is no verdict

    bool operator==(const CompareOptions&) const = default;
};

/// A target capture held against a reference: another capture, its own bundled outputs, or replay.
struct Comparison {
    enum class Kind { Captures, Bundled, Replay };

    Kind kind = Kind::Captures;
    StudyHandle reference;  ///< null unless the kind is Captures
    StudyHandle target;
    CompareOptions options;

    std::vector<RunPair> runs;
    std::array<std::vector<RunId>, 2> unpairedRuns;  ///< reference, target
    std::vector<OpPair> ops;                         ///< in the target's order
    /// Pairs in which either op lies inside a partition. Most of their tensors are simulated.
    std::vector<OpPair> innerOps;
    std::array<std::vector<OpRef>, 2> unmatched;
    std::array<int, 2> opCounts{};
    std::vector<WeightPair> weights;          ///< those that differ
    std::vector<BackendPair> backendTensors;  ///< each in the pair of runs where it differs most
    std::vector<Suspect> suspects;            ///< likeliest first
    std::vector<TimeComparison> times;
    ReplayCoverage replay;
    std::vector<PartitionCheck> partitions;           ///< the target's
    std::shared_ptr<const QuantReport> quantisation;  ///< null unless the target's quantisers were looked into
    std::shared_ptr<const Vocabulary> vocabulary;     ///< null unless a side has a tokenizer
    Findings findings;
    Findings health;  ///< what each side shows by itself, where that was checked

    /// Outputs decide it; for replay, suspects do.
    Verdict verdict() const;
    /// Why the verdict cannot be trusted to be whole, or why there is none. Empty if all is well.
    std::string shortfall() const;
    /// The first run of the target whose outputs fail.
    RunId firstBadRun() const;
    /// Whether a side is loose tensors, which have no ops behind them.
    bool isLoose() const;
    /// Of a model's inner tensors that were saved by name on both sides: the first that fails, or null.
    const OutputPair* firstBadLayer() const;
    /// The output that fails by most, or else differs most. Both are null if there is none.
    std::pair<const RunPair*, const OutputPair*> worstOutput() const;
};

/// Each of these throws an Error if a capture has no runs, or lacks a run that the options name.
Comparison compare(StudyHandle reference, StudyHandle target, const CompareOptions& options = {},
                   Progress& progress = Progress::ignored());
Comparison verify(StudyHandle target, const CompareOptions& options = {}, Progress& progress = Progress::ignored());
/// `program`, which may be null, lends its ops to delegate calls that the target's own files do not explain.
Comparison replay(StudyHandle target, const CompareOptions& options = {}, const StudyHandle& program = nullptr,
                  Progress& progress = Progress::ignored());

/// The same comparison under other tolerances. Matches and suspects do not depend on them.
Comparison withTolerance(Comparison comparison, const TolerancePolicy& tolerance,
                         Progress& progress = Progress::ignored());

}  // namespace etscope
