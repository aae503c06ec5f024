#include "core/replay/study.h"

#include <algorithm>
#include <array>
#include <map>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/executorch/bundle.h"
#include "core/formats/executorch/etrecord.h"
#include "core/replay/case_finder.h"
#include "core/replay/state.h"

namespace etscope {
namespace {

using Basis = CaseChoice::Basis;

constexpr std::array<std::pair<std::string_view, std::string_view>, 7> basisWords = {
    {{"unknown", "not known"},
     {"recorded", "recorded in the dump"},
     {"chosen", "chosen by you"},
     {"inputs", "inferred from its inputs"},
     {"outputs", "inferred from its outputs"},
     {"only-case", "assumed: there is no other"},
     {"order", "guessed from the order of the runs"}}};

}  // namespace

std::string_view describe(Basis basis) {
    return basisWords[static_cast<std::size_t>(basis)].second;
}

std::string_view nameOf(Basis basis) {
    return basisWords[static_cast<std::size_t>(basis)].first;
}

const TestCase* Study::testCase(RunId run) const {
    const std::optional<int>& index = cases[run].index;
    return index ? &capture->suiteOf(capture->runs[run])->cases[*index] : nullptr;
}

std::vector<Tensor> Study::inputs(RunId run) const {
    if (capture->isPlanned || capture->runs[run].hasLoggedInputs()) return capture->runs[run].copyOfInputs();
    if (const std::vector<Tensor>& given = capture->givenInputs; !given.empty()) {
        // More than the method takes are those of the following runs.
        const Method* plan = capture->planOf(capture->runs[run]);
        const auto count = plan ? std::ssize(plan->inputs) : std::ssize(given);
        const std::ptrdiff_t first =
            count == std::ssize(given)
                ? 0
                : count * std::count_if(capture->runs.begin(), capture->runs.begin() + run,
                                        [&](const Run& each) { return capture->planOf(each) == plan; });
        return first + count <= std::ssize(given) ? std::vector(given.begin() + first, given.begin() + first + count)
                                                  : std::vector<Tensor>();
    }
    // With only its outputs logged, nothing else could tell a run's case.
    const bool isLikely = capture->runs[run].hasOnlyOutputs();
    if (!testCase(run) || !(cases[run].confirmsInputs() || isLikely)) return {};
    return inputsOfCase(*testCase(run), *capture->planOf(capture->runs[run]), cases[run].storedContiguous);
}

Study::Study(CaptureHandle loaded) : capture(std::move(loaded)), history_(*this) {
    for (int method = -1; method < std::ssize(capture->methods); ++method) models_.emplace_back(*capture, method);
}

Graph Study::graph(RunId run, Detail detail, Partitions partitions, const Progress& progress) const {
    const Run& source = capture->runs[run];
    const auto flow = model(source.method).dataflow(source, detail == Detail::Calls ? Partitions::Folded : partitions);
    const std::vector<Tensor> known = inputs(run);
    const bool carries = detail == Detail::Data && !flow->state.empty() && (!source.tensors.empty() || !known.empty());
    return {flow,
            capture.get(),
            &source,
            {known, carries ? history_.before(run, *flow, progress) : CarriedState(), detail == Detail::Data}};
}

StudyHandle makeStudy(CaptureHandle capture, Progress& progress) {
    const auto made = std::make_shared<Study>(std::move(capture));
    Study& study = *made;
    const SpillVector<Run>& runs = study.capture->runs;
    const std::optional<int> chosen = study.capture->request.testCase;
    if (chosen && !study.capture->bundle && !runs.empty())
        fail("{}: a test case was chosen, but there is no bundled program.", study.capture->request.path.string());
    std::map<int, std::size_t> runsOfMethod;
    std::map<int, int> seen;
    std::map<int, CaseSketches> sketches;
    for (const Run& run : runs) ++runsOfMethod[run.method];
    progress.begin("Finding each run's test case", runs.size());
    for (const Run& run : runs) {
        progress.advance();
        const TestSuite* suite = study.capture->suiteOf(run);
        const auto count = suite ? std::ssize(suite->cases) : 0;
        CaseChoice& choice = study.cases.emplace_back();
        if (count == 0) continue;
        if (chosen && (*chosen < 0 || *chosen >= count))
            fail("{}: it has no test case {}; the method {} has {}.", study.capture->files.program.string(), *chosen,
                 suite->method, count);
        if (chosen) {
            choice = {chosen, Basis::Chosen};
        } else if (run.recordedCase >= 0 && run.recordedCase < count) {
            choice = {run.recordedCase, Basis::Recorded};
        } else {
            choice = findCase(study, run, seen[run.method], runsOfMethod[run.method] == suite->cases.size(),
                              sketches.try_emplace(run.method, *suite).first->second);
        }
        if (choice.index && !choice.isGuess()) choice.storedContiguous = hadOwnOrder(study, run, *choice.index);
        ++seen[run.method];
    }
    return made;
}

StudyHandle openSide(CaptureRequest request, const Path& otherSide, Progress& progress) {
    request.tensors.otherSide = otherSide;
    CaptureHandle capture = loadCapture(request, progress);
    // A folder with no dump is that of a run that failed, whose place the record must not take.
    if (capture->files.dump.empty() && capture->record && capture->record->hasReferenceOutputs() &&
        capture->files.record == request.path) {
        request.tensors.recordedOutputs = true;
        capture = loadCapture(request, progress);
    }
    return makeStudy(std::move(capture), progress);
}

}  // namespace etscope
