#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "core/base/text.h"
#include "core/capture/printed_outputs.h"
#include "core/compare/runs.h"
#include "core/compare/score_outputs.h"
#include "core/compare/tokens.h"
#include "core/formats/executorch/bundle.h"
#include "core/formats/executorch/export_graph.h"

namespace etscope {
namespace {

const Value* outputValue(const Graph* graph, std::size_t index) {
    const bool known = graph && graph->outputs.size() == graph->run->outputs.size() && graph->outputs[index] >= 0;
    return known ? &graph->values[graph->outputs[index]] : nullptr;
}

std::string whyNoData(const Capture& capture) {
    if (const Finding* finding = capture.whyNoData()) return finding->message;
    return fmt::format("{}: an output has no data.", capture.request.path.string());
}

}  // namespace

void compareOutputs(RunPair& pair, std::span<const Tensor> allExpected, const Graph* referenceGraph,
                    const Graph& target, const TolerancePolicy& tolerance, const Progress& progress) {
    // Taps explain a verdict, and take no part in it.
    const auto actual = std::span(target.run->outputs).first(target.capture->ownOutputsOf(*target.run));
    const bool tappedAlike = !referenceGraph && allExpected.size() == target.run->outputs.size();
    std::size_t ownExpected = tappedAlike ? actual.size() : allExpected.size();
    if (referenceGraph)
        ownExpected = std::min(ownExpected, referenceGraph->capture->ownOutputsOf(*referenceGraph->run));
    const auto expected = allExpected.first(ownExpected);
    const auto unlogged = [](const Graph& graph, int run) {
        if (graph.capture->recovered && graph.capture->whyNoData()) return whyNoData(*graph.capture);
        if (graph.capture->kind == Capture::Kind::Trace)
            return fmt::format("{}: a GPU trace holds no tensors.", graph.capture->files.dump.string());
        return fmt::format(
            "{}: run {} {}, so there is nothing to compare.{}", graph.capture->files.dump.string(), run,
            graph.run->complete ? "logged no outputs" : "stopped before it gave outputs",
            graph.run->complete ? " Record with a debug buffer and the debug level kProgramOutputs or above." : "");
    };
    if (!target.run->complete) {
        pair.unmatchable = true;
        pair.problem = fmt::format("Run {} stopped before it gave outputs.", pair.target);
    } else if (actual.empty() || expected.empty()) {
        pair.problem = actual.empty() || !referenceGraph ? unlogged(target, pair.target)
                                                         : unlogged(*referenceGraph, pair.reference);
    } else if (actual.size() != expected.size()) {
        pair.unmatchable = true;
        pair.problem =
            fmt::format("Run {} has {} where {} expected.", pair.target, counted(std::ssize(actual), "output"),
                        expected.size() == 1 ? "1 was" : fmt::format("{} were", expected.size()));
    }
    for (std::size_t i = 0; i < std::min(actual.size(), expected.size()); ++i)
        compareOutput(pair, expected[i], {i, i}, referenceGraph, target, tolerance, progress);
}

void compareOutput(RunPair& pair, const Tensor& expected, std::array<std::size_t, 2> slots, const Graph* referenceGraph,
                   const Graph& target, const TolerancePolicy& tolerance, const Progress& progress) {
    const Tensor& actual = target.run->outputs[slots[1]];
    OutputPair& output = pair.outputs.emplace_back(OutputPair{{expected, actual, 0, static_cast<int>(slots[1])}});
    TensorPair& tensors = output.tensors;
    const Value* own = outputValue(&target, slots[1]);
    const Value* other = outputValue(referenceGraph, slots[0]);
    if (own) output.targetStep = target.values[target.flow->viewSource(target.outputs[slots[1]])].step;
    tensors.step = own && own->quantisationStep > 0 ? own->quantisationStep : other ? other->quantisationStep : 0;
    if (own && own->tensor.quantisation()) {
        tensors.target = actual.withQuantisation(own->tensor.quantisation());
        // Stored integers that come with no parameters of their own are on the target's grid.
        if (!isFloat(expected.dtype()) && expected.shape() == actual.shape())
            tensors.reference = expected.withQuantisation(own->tensor.quantisation());
    }
    if (other && other->tensor.quantisation() && (isFloat(actual.dtype()) || tensors.target.quantisation()))
        tensors.reference = expected.withQuantisation(other->tensor.quantisation());
    if (const auto& digits = target.capture->printed)
        tensors.target = withinPrintedDigits(tensors.target, *digits, tensors.reference);
    if (const auto digits = referenceGraph ? referenceGraph->capture->printed : std::nullopt)
        tensors.reference = withinPrintedDigits(tensors.reference, *digits, tensors.target);
    tensors.measure(tolerance, progress);
    measureScores(output, referenceGraph, slots[0], target);
    if (tensors.diff.status == TensorDiff::Status::NoData)
        pair.problem = whyNoData(actual.hasData() && referenceGraph ? *referenceGraph->capture : *target.capture);
}

Comparison compareWithBundle(StudyHandle target, const CompareOptions& options, Progress& progress) {
    Comparison result{Comparison::Kind::Bundled, nullptr, std::move(target), options};
    const Study& study = *result.target;
    const Capture& capture = *study.capture;
    const std::vector<RunId> runs = chosenRuns(capture, options.targetRun);
    const std::string path = capture.request.path.string();
    progress.begin("Verifying outputs", runs.size());
    FeedReader feeds;
    for (const RunId run : runs) {
        progress.advance();
        RunPair& pair = result.runs.emplace_back(RunPair{{}, run});
        const TestCase* testCase = study.testCase(run);
        const TestSuite* suite = capture.suiteOf(capture.runs[run]);
        if (!suite || suite->cases.empty()) {
            pair.problem = fmt::format("{}: {}, so there are no expected outputs to verify against.", path,
                                       capture.bundle ? fmt::format("the bundle has no test cases for run {}", run)
                                                      : "there is no bundled program (.bpte) that fits");
        } else if (!testCase && capture.whyNoData()) {
            pair.problem = capture.whyNoData()->message;
        } else if (!testCase && !capture.runs[run].outputs.empty()) {
            pair.problem =
                fmt::format("{}: it is not clear which of the {} test cases run {} ran. Choose one with --case.", path,
                            suite->cases.size(), run);
        } else if (testCase && testCase->expected.empty()) {
            pair.problem = fmt::format("{}: test case {} has no expected outputs.", capture.files.program.string(),
                                       *study.cases[run].index);
        } else {
            std::vector<Tensor> expected;
            if (testCase) expected = testCase->expectedTensors();
            const Run& source = capture.runs[run];
            const Graph graph =
                source.hasValues() ? study.graph(run, Study::Detail::Ops) : Graph::bare(capture, source);
            compareOutputs(pair, expected, nullptr, graph, options.tolerance, progress);
            if (takesTokens(graph))
                pair.tokens = std::make_shared<const TokenStep>(TokenStep{{Feed(), feeds.read(graph)}});
        }
    }
    // One method's runs can be verified while another has no test cases; those are then listed as unpaired.
    if (std::any_of(runs.begin(), runs.end(), [&](int run) { return capture.suiteOf(capture.runs[run]); })) {
        std::erase_if(result.runs, [&](const RunPair& pair) {
            const bool unpaired = !capture.suiteOf(capture.runs[pair.target]);
            if (unpaired) result.unpairedRuns[Target].push_back(pair.target);
            return unpaired;
        });
    }
    judgeScores(result);
    loadVocabulary(result);
    return result;
}

}  // namespace etscope
