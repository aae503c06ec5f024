#include "core/devices/bisect.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/devices/run_plan.h"
#include "core/devices/run_program.h"
#include "core/formats/executorch/run_facts.h"
#include "core/taps/tap.h"

namespace etscope {
namespace {

const Suspect* firstOfDevice(const Diagnosis& diagnosis) {
    const auto found = std::ranges::find(diagnosis.suspects, Stage::Kernel, &Suspect::stage);
    return found == diagnosis.suspects.end() ? nullptr : &*found;
}

bool clearsKernels(const Diagnosis& diagnosis) {
    return diagnosis.stage(Stage::Kernel).status == StageCheck::Status::Clear;
}

std::vector<OpId> candidatesOf(const Suspect& suspect, const Capture& capture) {
    std::vector<OpId> ops;
    ops.reserve(suspect.candidates.size());
    for (const OpRef op : suspect.candidates) ops.push_back(op.id(capture));
    return ops;
}

/// Runs a program and then tapped copies of it. It leaves the ETRecord out, so that an op has the same id in them all.
class Bisector {
public:
    Bisector(const RunRequest& request, std::uint64_t tapBytes, Progress& progress)
        : request_(request), tapBytes_(tapBytes), progress_(progress), recorded_(loadProgramToRun(request, progress)) {
        request_.repeats = 0;
    }

    Bisection run() {
        RunRequest first = request_;
        first.folder = nextFolder();
        // Only the compiled graphs can be tapped, and with those the record is not needed.
        const auto isCompiled = [](const MethodInfo& method) { return !method.compiled.empty(); };
        const bool dropsRecord = recorded_->record && std::ranges::any_of(recorded_->methods, isCompiled);
        const char* whyNoRecord = dropsRecord ? "The search goes by the compiled graphs, and not by the ETRecord." : "";
        result_.analysis = runAndJudge(first, whyNoRecord);
        original_ = result_.analysis.diagnosis.target->capture;
        result_.end = search();
        if (result_.end == Bisection::End::Found) findSource();
        return std::move(result_);
    }

private:
    Path nextFolder() const { return request_.folder / fmt::format("run-{}", result_.captures.size() + 1); }

    Analysis runAndJudge(const RunRequest& request, const char* whyNoRecord = "") {
        const CaptureHandle capture = runOnDevice(request, progress_);
        const auto& failure = capture->runFacts->failure;
        if (failure && !failure->isModels) fail("{} What arrived is in {}.", failure->message, request.folder.string());
        result_.captures.push_back(request.folder);
        Setup setup = setupOf({request.folder});
        setup.options.thorough = true;
        setup.target.whyNoRecord = whyNoRecord;
        return analyse(setup, {}, progress_);
    }

    /// Nothing if the program cannot be tapped there.
    std::optional<Analysis> runTapped(std::vector<OpId> suspects) {
        RunRequest tapped{.folder = nextFolder(),
                          .device = request_.device,
                          .runner = request_.runner,
                          .repeats = 0,
                          .seconds = request_.seconds};
        try {
            writeTappedProgram(*original_, {.suspects = std::move(suspects), .mostBytes = tapBytes_}, tapped.folder);
        } catch (const Error& error) {
            result_.obstacle = error.what();
            return std::nullopt;
        }
        tapped.program = {.path = tapped.folder,
                          .files = {.data = original_->files.data},
                          .method = request_.program.method,
                          .inputs = {result_.captures[0]}};
        return runAndJudge(tapped);
    }

    Bisection::End search() {
        using enum Bisection::End;
        // A fault can hide in the rounding of a whole partition, so it takes taps to clear one.
        if (!result_.suspect()) {
            const Diagnosis& first = result_.analysis.diagnosis;
            std::optional<Analysis> tapped = first.partitions().empty() ? std::nullopt : runTapped({});
            const Diagnosis& last = tapped ? tapped->diagnosis : first;
            const bool isUnexplained = first.verdict() == Verdict::Fail &&
                                       first.stage(Stage::Quantisation).status != StageCheck::Status::Fault &&
                                       first.suspects.empty();
            const bool isFound = firstOfDevice(last) != nullptr;
            const bool isClear = clearsKernels(last) && !isUnexplained;
            // A tapped program has no expected outputs, so a run that failed by those says more.
            if (tapped && (isFound || first.verdict() != Verdict::Fail)) result_.analysis = std::move(*tapped);
            if (!isFound) return isClear ? Clear : Unsettled;
        }
        while (true) {
            const Suspect& suspect = *result_.suspect();
            const std::vector<OpId> candidates = candidatesOf(suspect, *result_.analysis.diagnosis.target->capture);
            if (result_.op()) return Found;
            if (candidates.empty()) return Narrowed;
            std::optional<Analysis> tapped = runTapped(candidates);
            if (!tapped) return Narrowed;
            const Suspect* narrower = firstOfDevice(tapped->diagnosis);
            if (!narrower) return clearsKernels(tapped->diagnosis) ? Hidden : Narrowed;
            if (narrower->candidates.size() >= candidates.size()) return Narrowed;
            result_.analysis = std::move(*tapped);
        }
    }

    void findSource() {
        if (!recorded_->record) return;
        OpId op = result_.op()->id(*result_.analysis.diagnosis.target->capture);
        if (const CompiledPartition* compiled = recorded_->methods[op.method].compiledAt(op.instruction)) {
            op.inner = compiled->idOf(op.inner);
            if (!op.inner) return;
        }
        if (const Source* source = sourceOf(*recorded_, op)) result_.source = *source;
    }

    RunRequest request_;
    std::uint64_t tapBytes_;
    Progress& progress_;
    CaptureHandle recorded_;
    CaptureHandle original_;
    Bisection result_;
};

}  // namespace

const Suspect* Bisection::suspect() const {
    return firstOfDevice(analysis.diagnosis);
}

std::optional<OpRef> Bisection::op() const {
    return suspect() ? soleOpOf(*analysis.diagnosis.target->capture, *suspect()) : std::nullopt;
}

Bisection bisectOnDevice(const RunRequest& request, std::uint64_t tapBytes, Progress& progress) {
    std::error_code error;
    if (std::filesystem::exists(request.folder, error) &&
        !(isFolder(request.folder) && std::filesystem::is_empty(request.folder, error)))
        fail("{}: bisect needs a new or empty folder.", request.folder.string());
    return Bisector(request, tapBytes, progress).run();
}

}  // namespace etscope
