#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/base/cause.h"
#include "core/match/match.h"

#include "core/base/budget.h"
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
    SpillVector<std::pair<RunId, double>> errors;  ///< the relative error in each run of the target that compared them

    /// The pair of tensors with the largest relative error, or null. An unread one counts only if the others show no
    /// error.
    const TensorPair* worst() const;
    /// The error of the worst pair of tensors; NaN if nothing was compared.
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
    bool excused = false;  ///< it misses the plain limits, and is held to the noise that explains that

    bool isScores() const { return agreement && agreement->scores; }
    /// Whether both sides hold nothing but NaN, so that nothing was compared.
    bool isAllNan() const {
        const TensorDiff& diff = tensors.diff;
        return diff.count > 0 && diff.referenceNans == diff.count && diff.targetNans == diff.count;
    }
};

struct TokenStep;
class Vocabulary;

enum class Verdict { Pass, Fail, NothingCompared };

/// How the inputs of two runs differ, as far as can be told.
struct InputDifference {
    std::string clause;  ///< empty if they do not
    std::string cure;    ///< a sentence, if a known mistake turns the reference's into the target's
    TensorPair tensors;  ///< the two inputs, if the target logged its own and they have one shape
    OpRef reader;        ///< with those, the first of the target's steps that reads it

    bool isNamed() const { return !cure.empty(); }
};

struct RunPair {
    RunId reference;  ///< none when the reference is the bundle or replay
    RunId target;
    SpillVector<OutputPair> outputs;
    std::string problem;       ///< what stood in the way, if anything
    std::string whyNotHeld;    ///< why its scores cannot be held to their limits, if so
    bool unmatchable = false;  ///< the target's outputs are missing or too many, which fails it
    InputDifference inputDifference;
    bool samePast = true;  ///< false once a language model's sides were fed differently, until a new chat begins
    std::shared_ptr<const TokenStep> tokens;  ///< null unless it is a step of a generation

    /// The reference's outputs, by the target's slots. One that was not compared is not known.
    std::vector<Tensor> referenceOutputs() const;
    bool sameInputs() const { return inputDifference.clause.empty(); }
    /// The verdict from the outputs alone.
    Verdict verdict() const;
    bool fails() const { return verdict() == Verdict::Fail; }
    bool lacksData() const;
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
    /// If false, ops are examined only where the verdict depends on them.
    bool findSuspects = true;
    /// Look at every stage, even if the outputs are within their limits or there are no expected ones.
    bool thorough = false;
    /// Judge the outputs and the times, match the ops, and read no other tensor. For replay that leaves no verdict.
    bool outputsOnly = false;
    /// For replay: keep what every op should have given, not just the suspects.
    bool keepReplayed = false;
    std::optional<double> minJudged;  ///< the least share of the work on which a pass may rest, if not the usual one
    Budget budget{};

    bool operator==(const CompareOptions&) const = default;
};

/// The figures of a target capture, held against a reference under some limits. What they mean is a Diagnosis.
struct Comparison {
    enum class Kind {
        Captures,     ///< against another capture
        Bundled,      ///< against its own expected outputs
        Replay,       ///< each op against what its inputs give
        Unquantised,  ///< against its own graph with no quantiser
    };

    Kind kind = Kind::Captures;
    StudyHandle reference;  ///< null unless the kind is Captures
    StudyHandle target;
    CompareOptions options;

    SpillVector<RunPair> runs;
    std::array<std::vector<RunId>, 2> unpairedRuns;  ///< reference, target
    std::vector<OpPair> ops;                         ///< in the target's order
    /// Pairs in which either op lies inside a partition. Most of their tensors are simulated.
    std::vector<OpPair> innerOps;
    std::array<std::vector<OpRef>, 2> unmatched;
    std::array<int, 2> opCounts{};
    std::vector<WeightPair> weights;          ///< those that differ
    std::vector<BackendPair> backendTensors;  ///< each in the pair of runs where it differs most
    std::vector<TimeComparison> times;
    std::shared_ptr<const Vocabulary> vocabulary;  ///< null unless a side has a tokenizer
    Findings findings;

    bool comparesOutputs() const { return kind == Kind::Captures || kind == Kind::Bundled; }
    bool comparedAnOutput() const;
    /// A run that stopped has failed, whether or not the reference has one like it.
    bool outputsFail() const;
    /// The first run of the target whose outputs fail.
    RunId firstBadRun() const;
    /// False for a program with no dump, which is given a run for each method.
    bool ran() const { return !target->capture->isPlanned; }
    /// Whether a side is loose tensors, which have no ops behind them.
    bool isLoose() const;
    /// Of a model's inner tensors that were saved by name on both sides: the first that fails, or null.
    const OutputPair* firstBadLayer() const;
    /// The output that fails by most, or else differs most. Both are null if there is none.
    std::pair<const RunPair*, const OutputPair*> worstOutput() const;
};

struct PairedRun;

// Each of these throws an Error if a capture has no runs, or lacks a run that the options name.
/// `visit`, which may be empty, sees each pair of runs while its graphs and all its tensors are at hand.
Comparison compareSides(StudyHandle reference, StudyHandle target, const CompareOptions& options,
                        const std::function<void(const PairedRun&)>& visit, Progress& progress);
Comparison compareWithBundle(StudyHandle target, const CompareOptions& options, Progress& progress);

/// Measures a comparison again under other limits. Matches do not depend on them.
Comparison withTolerance(Comparison comparison, const TolerancePolicy& tolerance,
                         Progress& progress = Progress::ignored());

}  // namespace etscope
