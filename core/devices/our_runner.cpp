// Gives our runner its job. schema/runner.fbs describes that.
#include <cmath>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/devices/remote_shell.h"
#include "core/devices/run_stream.h"
#include "schema/runner_generated.h"

namespace etscope {
namespace {

class JobWriter {
public:
    explicit JobWriter(const RecordingTask& work) : work_(work), request_(work.request) {}

    Path write(const std::string& program, const std::vector<std::string>& data) {
        std::vector<Offset<wire::runner::Call>> calls;
        calls.reserve(work_.plan.calls.size());
        for (const PlannedCall& call : work_.plan.calls)
            calls.push_back(writeCall(call, static_cast<int>(calls.size())));
        std::vector<Offset<wire::runner::Pass>> passes;
        for (const PlannedPass& pass : passesOf(work_))
            passes.push_back(wire::runner::CreatePass(out_, pass.kind, pass.threads, pass.runs, pass.seconds));
        std::vector<Offset<flatbuffers::String>> paths;
        paths.reserve(data.size());
        for (const std::string& path : data) paths.push_back(out_.CreateString(path));
        out_.Finish(wire::runner::CreateJobDirect(out_, program.c_str(), &paths, &calls, &passes, work_.plan.keepsState,
                                                  &request_.loggedOps, &work_.plan.stopTokens, request_.seconds,
                                                  work_.program.program->sharesState()));
        return scratchFile(work_.task, "job", {out_.GetBufferPointer(), out_.GetSize()});
    }

private:
    template <typename Table>
    using Offset = flatbuffers::Offset<Table>;

    Offset<wire::runner::Value> writeInput(const PlannedCall& call, std::size_t slot) {
        using namespace wire::runner;
        const Tensor& input = call.inputs[slot];
        const RuntimeLayout layout(call, slot);
        switch (layout.kind) {
        case ProgramValue::Kind::Int: return CreateValue(out_, ValueKind::Integer, std::llround(input.at(0)));
        case ProgramValue::Kind::Bool: return CreateValue(out_, ValueKind::Flag, input.at(0) != 0 ? 1 : 0);
        case ProgramValue::Kind::Double: return CreateValue(out_, ValueKind::Real, 0, input.at(0));
        case ProgramValue::Kind::Tensor: break;
        default: return CreateValue(out_);
        }
        // The rest of a job is small beside this.
        constexpr std::size_t mostInputBytes = FLATBUFFERS_MAX_BUFFER_SIZE / 2;
        if (out_.GetSize() + input.extent() > mostInputBytes)
            fail("The inputs have more than {} in all. Run them in several parts.", formatBytes(mostInputBytes));
        const auto sizes = out_.CreateVector(layout.sizes);
        const auto order = out_.CreateVector(layout.order);
        const auto bytes = out_.CreateVector(input.bytes().data(), input.bytes().size());
        return CreateValue(out_, ValueKind::Tensor, 0, 0, layout.dtype, sizes, 0, order, bytes);
    }

    Offset<wire::runner::Call> writeCall(const PlannedCall& call, int index) {
        std::vector<Offset<wire::runner::Value>> inputs;
        inputs.reserve(call.inputs.size());
        for (std::size_t slot = 0; slot < call.inputs.size(); ++slot) inputs.push_back(writeInput(call, slot));
        return wire::runner::CreateCallDirect(out_, call.method->name.c_str(), &inputs, call.takesToken,
                                              request_.logsOpsOf(index));
    }

    const RecordingTask& work_;
    const RunRequest& request_;
    flatbuffers::FlatBufferBuilder out_;
};

}  // namespace

std::vector<PlannedPass> passesOf(const RecordingTask& work) {
    using wire::runner::PassKind;
    // Enough for a steady median, unless the model is so slow that a few runs are steady too.
    constexpr int usualRuns = 30;
    constexpr double usualSeconds = 5;
    const RunRequest& request = work.request;
    const std::vector<int> threads = request.threads.empty() ? std::vector{0} : request.threads;
    std::vector<PlannedPass> passes = {{PassKind::Tensors, threads[0]}};
    const int runs = request.repeats.value_or(usualRuns);
    if (runs == 0 || !work.device.emulator().empty()) return passes;
    const double seconds = request.repeats ? 0 : usualSeconds;
    passes.push_back({PassKind::Events, threads[0], runs, seconds});
    for (const int count : threads) passes.push_back({PassKind::Untraced, count, runs, seconds});
    return passes;
}

void recordWithOurs(const RecordingTask& work, Arrivals& arrivals) {
    const Capture& program = work.program;
    const auto provide = [&](const Path& file, const char* name, Bytes bytes) {
        const FileHandle whole = mapFile(file);
        const bool isOwnFile = whole->identity() && whole->bytes().size() == bytes.size();
        return work.device.provide(isOwnFile ? file : scratchFile(work.task, name, bytes), Device::Stay::Kept,
                                   work.task);
    };
    const std::string path = provide(program.files.program, "model.pte", program.program->bytes);
    std::vector<std::string> data;
    data.reserve(program.files.data.size());
    for (const Path& file : program.files.data)
        data.push_back(provide(file, fmt::format("{}.ptd", data.size()).c_str(), mapFile(file)->bytes()));
    const Path job = JobWriter(work).write(path, data);

    work.task.progress.begin("Loading the program");
    RunStream stream(work, arrivals);
    std::string cause;
    try {
        const ProcessResult result =
            work.device.stream(job, AfterGreeting([&](Bytes bytes) { stream.take(bytes); }), work.task);
        if (!stream.hasEnded()) cause = work.device.explain(result, work.task);
    } catch (const Error& error) {
        cause = error.what();
    }
    stream.finish(cause);
}

}  // namespace etscope
