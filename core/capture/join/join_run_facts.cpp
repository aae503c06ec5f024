#include "core/capture/join/join_run_facts.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/formats/executorch/etdump.h"
#include "core/formats/executorch/run_facts.h"

namespace etscope {
namespace {

void requireFit(const RunFacts& facts, const Capture& capture, const MappedFile& dump) {
    if (facts.dump != checksumOf(dump.bytes())) fail("it was written with another dump");
    if (facts.runs.size() != capture.runs.size())
        fail("it lists {} runs, and the dump has {}", facts.runs.size(), capture.runs.size());
    for (int index = 0; index < std::ssize(facts.runs); ++index) {
        if (facts.runs[index].repeats >= index) fail("its run {} repeats no earlier one", index);
    }
}

void describeRuns(Capture& capture, const RunFacts& facts, const FileHandle& buffer) {
    const Bytes bytes = buffer ? buffer->bytes() : Bytes();
    for (std::size_t index = 0; index < facts.runs.size(); ++index) {
        const RunFacts::Call& call = facts.runs[index];
        Run& run = capture.runs[index];
        run.recordedMethod = call.method;
        run.interrupted = !run.complete && facts.failure && !facts.failure->isModels;
        if (call.repeats) run.inputs = capture.runs[*call.repeats].inputs;
        run.inputs.reserve(call.inputs.size());
        for (const auto& [layout, offset] : call.inputs)
            run.inputs.push_back(layout.over(subrange(bytes, offset, layout.extent()).value_or(Bytes()), buffer));
    }
}

void addFindingsOfRun(Capture& capture, const RunFacts& facts) {
    if (const auto& failure = facts.failure) {
        Finding finding{Severity::Warning, FindingCode::RunInterrupted,
                        failure->message,  "The runner's log is runner.log, beside the dump.",
                        std::nullopt,      failure->instruction};
        if (failure->isModels) {
            finding.severity = Severity::Error;
            finding.code = FindingCode::RunFailed;
        } else if (failure->whileTiming) {
            finding.code = FindingCode::FewRuns;
        }
        capture.findings.push_back(std::move(finding));
    }
    capture.noteLeftOut(facts.leftOutBytes);
    if (capture.isEmulated())
        capture.findings.push_back({Severity::Note, FindingCode::EmulatedTimes,
                                    fmt::format("It ran on {}, so its times mean nothing.", facts.machine.emulator)});
}

}  // namespace

void joinRunFacts(Capture& capture, const Candidates& candidates, const FileHandle& buffer) {
    const FileHandle& file = candidates.runFacts;
    if (!file) return;
    try {
        std::optional<RunFacts> facts = readRunFacts(file->bytes());
        if (!facts) return;
        requireFit(*facts, capture, *candidates.dump);
        capture.runFacts = std::make_shared<const RunFacts>(std::move(*facts));
    } catch (const Error& error) {
        capture.findings.push_back({Severity::Warning, FindingCode::UnusableRunFacts,
                                    fmt::format("{}: {}.", file->path().string(), error.what()), "It is left out."});
        return;
    }
    capture.files.runFacts = file->path();
    capture.timeUnit = capture.request.timeUnit.value_or(TimeUnit::Nanoseconds);
    describeRuns(capture, *capture.runFacts, buffer);
    if (!candidates.outdatedMark.empty() && !capture.request.mayBeOutdated)
        fail(
            "{}: a later run into this folder has not finished, so this is the capture from before that. Run it again. "
            "To use it all the same, delete {}.",
            capture.folder().string(), candidates.outdatedMark.string());
    addFindingsOfRun(capture, *capture.runFacts);
}

void setTimingPassAside(Capture& capture) {
    const auto first = std::ranges::find(capture.runs, DumpBlock::timingName, &Run::name);
    if (first == capture.runs.begin() || first == capture.runs.end()) return;
    SpillVector<Run> timed(std::make_move_iterator(first), std::make_move_iterator(capture.runs.end()));
    capture.runs.erase(first, capture.runs.end());
    Capture pass = capture;
    pass.runs = std::move(timed);
    capture.timingPass = std::make_shared<const Capture>(std::move(pass));
}

}  // namespace etscope
