#include "core/detectors/lowering.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/compare/op_names.h"
#include "core/detectors/parting.h"
#include "core/detectors/simulation.h"
#include "core/formats/executorch/bundle.h"
#include "core/model/precision.h"
#include "core/replay/case_finder.h"
#include "core/replay/cause.h"
#include "core/replay/simulate.h"
#include "core/replay/trial.h"

namespace etscope {
namespace {

/// Outputs that are right leave only the question whether the record is another export's, which its first ops answer.
constexpr double workForAGlance = 2e7;

/// One run in both readings, and the outputs that it should have given.
struct Hearing {
    RunId run;
    Graph recorded;
    Graph compiled;
    std::vector<Tensor> expected;
};

/// Where in the tensor the two part, if that is a place with a name.
Cause patternOf(const Parting& parting) {
    const TensorPair& tensors = parting.tensors;
    if (tensors.target.count() > limits::patternElements) return {};
    // What is far below the error itself is the noise that lies on every element.
    constexpr double noiseShare = 1e-3;
    Array meant = toArray(tensors.reference);
    meant.noise.assign(meant.values.size(), noiseShare * std::sqrt(diff(tensors.reference, tensors.target).mse));
    const Cause pattern = nameCause(meant, tensors.target.values(), tensors.target.dtype());
    return pattern.region.empty() ? Cause() : pattern;
}

/// Goes through a run's steps, and keeps both readings on the same values.
class Walk {
public:
    Walk(const Hearing& hearing, const Progress& progress)
        : recorded{hearing.recorded}, compiled{hearing.compiled}, progress_(progress) {}

    Reading recorded;
    Reading compiled;

    /// The step's outputs as one reading gives them; nothing if it cannot.
    std::vector<Array> resultsIn(const Reading& reading, int step) const {
        try {
            return evaluate(reading.graph, reading.graph.steps[step].outputs,
                            {.bindings = &reading.known, .progress = &progress_});
        } catch (const Error&) {  // what was logged then stands in
            return {};
        }
    }

    void take(int step, const std::vector<Array>& results) {
        for (Reading* reading : {&recorded, &compiled}) {
            const std::vector<ValueId>& outputs = reading->graph.steps[step].outputs;
            for (std::size_t slot = 0; slot < std::min(results.size(), outputs.size()); ++slot) {
                const Tensor& own = reading->graph.values[outputs[slot]].tensor;
                if (results[slot].count() == own.count())
                    reading->known[outputs[slot]] = simulatedTensor(results[slot], own.dtype()).reshaped(own.shape());
            }
        }
    }

    void fillIfNotLogged(int step) {
        const auto isLogged = [&](ValueId value) {
            return compiled.graph.isLogged(value) || compiled.graph.isLeftOut(value);
        };
        if (!std::ranges::all_of(compiled.graph.steps[step].outputs, isLogged)) take(step, resultsIn(compiled, step));
    }

    /// The largest relative error of the method's outputs; NaN if none can be compared.
    double errorAgainst(const std::vector<Tensor>& expected) const {
        double worst = NAN;
        const std::vector<ValueId>& outputs = compiled.graph.outputs;
        for (std::size_t slot = 0; slot < std::min(expected.size(), outputs.size()); ++slot) {
            if (!outputs[slot] || !expected[slot].hasData()) continue;
            const Tensor given =
                compiled.valueOf(outputs[slot], progress_).withQuantisation(expected[slot].quantisation());
            if (given.hasData() && given.count() == expected[slot].count())
                worst = std::fmax(worst, diff(expected[slot], given.reshaped(expected[slot].shape())).relativeError());
        }
        return worst;
    }

private:
    const Progress& progress_;
};

class LoweringExaminer {
public:
    LoweringExaminer(const Comparison& comparison, Progress& progress)
        : comparison_(comparison), capture_(*comparison.target->capture), progress_(progress) {}

    LoweringEvidence run() {
        evidence_.whole = true;
        bool looked = false;
        for (int method = 0; method < std::ssize(capture_.methods); ++method) {
            if (!capture_.methods[method].graph || capture_.methods[method].compiled.empty()) continue;
            progress_.begin("Holding the program against the ETRecord");
            try {
                const std::optional<Hearing> hearing = hearingOf(method);
                if (hearing) hear(*hearing);
                looked = looked || hearing;
            } catch (const Error&) {  // the method's inputs or weights are not known
                evidence_.whole = false;
            }
        }
        if (looked) evidence_.conclude();
        evidence_.whole = evidence_.whole && looked;
        return std::move(evidence_);
    }

private:
    /// The first run whose outputs fail, or else the first.
    std::optional<Hearing> hearingOf(int method) const {
        const RunPair* chosen = nullptr;
        for (const RunPair& pair : comparison_.runs) {
            const Run& run = capture_.runs[pair.target];
            if (run.method == method && run.complete && (!chosen || (pair.fails() && !chosen->fails()))) chosen = &pair;
        }
        if (!chosen) return std::nullopt;
        const Study& study = *comparison_.target;
        Hearing hearing{chosen->target, study.graph(chosen->target, Study::Detail::Data, Partitions::Recorded),
                        study.graph(chosen->target)};
        const TestSuite* suite = capture_.methods[method].suite;
        const TestCase* testCase =
            capture_.isPlanned && suite && !suite->cases.empty() ? suite->cases.data() : study.testCase(chosen->target);
        // With no tensor logged, a run is known by its test case.
        if (const Run& run = *hearing.compiled.run; testCase && run.tensors.empty()) {
            const std::vector<Tensor> inputs = inputsOfCase(*testCase, *capture_.planOf(run), /*ownOrder=*/false);
            for (Graph* graph : {&hearing.recorded, &hearing.compiled})
                *graph = Graph(graph->flow, &capture_, &run, {inputs});
        }
        if (testCase) {
            hearing.expected = testCase->expectedTensors();
        } else if (chosen->sameInputs()) {
            hearing.expected = chosen->referenceOutputs();
        }
        return hearing;
    }

    bool gaveWhatIsExpected(const Hearing& hearing) const {
        const std::span<const Tensor> given = hearing.compiled.run->outputs;
        // Integers round this way or that, so they seldom match. A question about the outputs looks closer all the
        // same.
        constexpr double snrOfFlips = 30;
        const bool mayFlip = !comparison_.comparesOutputs() && precisionOf(hearing.compiled).quantised;
        const auto matches = [&](std::size_t slot) {
            TensorPair pair{hearing.expected[slot], given[slot]};
            pair.measure({}, progress_);
            return pair.diff.passes() || (mayFlip && pair.diff.snrDb > snrOfFlips);
        };
        bool all = !given.empty() && given.size() == hearing.expected.size();
        for (std::size_t slot = 0; all && slot < given.size(); ++slot) all = matches(slot);
        return all;
    }

    /// A parting counts only if the partition's outputs then differ by more than rounding, since a backend may spell
    /// several ops in other steps that come to the same.
    bool reachesOutputs(const Walk& walk, int step) const {
        const Graph& graph = walk.recorded.graph;
        const std::vector<Array> given = walk.resultsIn(walk.compiled, step);
        std::vector<TrialOutput> outputs;
        for (int slot = 0; slot < std::ssize(given); ++slot) {
            const ValueId value = graph.steps[step].outputs[slot];
            const Tensor tensor = simulatedTensor(given[slot], graph.values[value].tensor.dtype());
            outputs.push_back({slot, value, tensor, tensor});
        }
        const EvaluationOptions how{.bindings = &walk.recorded.known,
                                    .precision = precisionOf(walk.compiled.graph, step).dtype,
                                    .progress = &progress_};
        Trial trial(graph, std::move(outputs), how, /*sampled=*/true);
        trial.run();
        return trial.isWrong();
    }

    std::map<int, Parting> findPartings(const Hearing& hearing, Walk& walk, PartingTally& tally) {
        const MethodInfo& method = *capture_.methodOf(*hearing.compiled.run);
        std::map<int, Parting> partings;
        for (int step = 0; step < std::ssize(hearing.compiled.steps) && tally.work >= 0; ++step) {
            const StepPorts& ports = hearing.recorded.steps[step];
            if (method.compiledAt(hearing.compiled.run->steps[step].instruction)) {
                try {
                    if (!ports.expanded || ports.inDoubt) fail("the record's tensors cannot be tied to the call's");
                    std::optional<Parting> parting = findParting(walk.recorded, walk.compiled, step, tally, progress_);
                    if (parting && reachesOutputs(walk, step)) partings.emplace(step, std::move(*parting));
                } catch (const Error&) {  // replay says why a partition cannot be simulated
                    evidence_.whole = false;
                }
            }
            walk.fillIfNotLogged(step);
        }
        evidence_.whole = evidence_.whole && tally.work >= 0;
        return partings;
    }

    /// The error of the outputs when every step from the first parting on is worked out anew, those that part as
    /// `reading` has them.
    double errorWith(const Hearing& hearing, Walk walk, const std::map<int, Parting>& partings,
                     Reading Walk::*reading) const {
        for (int step = partings.begin()->first; step < std::ssize(hearing.compiled.steps); ++step)
            walk.take(step, walk.resultsIn(partings.contains(step) ? walk.*reading : walk.compiled, step));
        return walk.errorAgainst(hearing.expected);
    }

    void blame(RunId run, const std::map<int, Parting>& partings, Suspect::Basis basis) {
        const std::string_view doubt =
            basis == Suspect::Basis::Record ? "" : "; or else the ETRecord is another export's";
        for (const auto& [step, parting] : partings) {
            const Cause pattern = patternOf(parting);
            const std::string shown = pattern.evidence.empty() ? "" : ", so that " + pattern.evidence;
            const Cause cause{CauseKind::Miscompiled, fmt::format("{}{}{}", parting.evidence, shown, doubt),
                              pattern.region};
            evidence_.suspects.push_back(
                {{run, step, parting.op}, Stage::Lowering, basis, cause, parting.error, parting.tensors});
        }
    }

    void hear(const Hearing& hearing) {
        Walk walk(hearing, progress_);
        PartingTally tally{gaveWhatIsExpected(hearing) ? workForAGlance : comparison_.options.budget.work()};
        const std::map<int, Parting> partings = findPartings(hearing, walk, tally);
        if (partings.empty()) return;
        const double ofRecord = errorWith(hearing, walk, partings, &Walk::recorded);
        const double ofProgram = errorWith(hearing, walk, partings, &Walk::compiled);
        if (noiseMargin * ofRecord < ofProgram) return blame(hearing.run, partings, Suspect::Basis::Record);

        evidence_.whole = false;
        const OpRef first{hearing.run, partings.begin()->first, partings.begin()->second.op};
        const std::string difference =
            fmt::format("{}: it computes something other than the program does, first at {}",
                        capture_.files.record.string(), withPlace(opLabel(capture_, first), sourceOf(capture_, first)));
        if (noiseMargin * ofProgram < ofRecord) {
            evidence_.foreignRecord = difference + ", and only the program gives the expected outputs.";
            return;
        }
        if (!tally.differsThroughout()) blame(hearing.run, partings, Suspect::Basis::RecordAlone);
        evidence_.findings.push_back(
            {Severity::Error, FindingCode::RecordDiffers,
             difference + ". Either a pass of the backend is wrong, or the ETRecord is another export's.",
             "PyTorch's outputs would tell which: bundle them with the program, or compare with them.",
             int{hearing.run}, first.in(capture_).instruction});
    }

    const Comparison& comparison_;
    const Capture& capture_;
    Progress& progress_;
    LoweringEvidence evidence_;
};

}  // namespace

LoweringEvidence examineLowering(const Comparison& comparison, Progress& progress) {
    return LoweringExaminer(comparison, progress).run();
}

}  // namespace etscope
