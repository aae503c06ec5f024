// ExecuTorch's example_runner runs one test case of a bundled program, and writes a dump and a buffer of a given size.
#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/devices/recording.h"
#include "schema/bundle_generated.h"

namespace etscope {
namespace {

flatbuffers::Offset<wire::bundle::Item> bundledItem(flatbuffers::FlatBufferBuilder& out, const PlannedCall& call,
                                                    std::size_t slot) {
    using namespace wire::bundle;
    const Tensor& input = call.inputs[slot];
    const RuntimeLayout layout(call, slot);
    switch (layout.kind) {
    case ProgramValue::Kind::Int:
        return CreateItem(out, Content::Integer, CreateInteger(out, std::llround(input.at(0))).Union());
    case ProgramValue::Kind::Bool: return CreateItem(out, Content::Flag, CreateFlag(out, input.at(0) != 0).Union());
    case ProgramValue::Kind::Double: return CreateItem(out, Content::Real, CreateReal(out, input.at(0)).Union());
    default: break;
    }
    constexpr std::size_t tensorAlignment = 16;
    out.ForceVectorAlignment(input.bytes().size(), 1, tensorAlignment);
    const auto bytes = out.CreateVector(input.bytes().data(), input.bytes().size());
    const auto sizes = out.CreateVector(layout.sizes);
    const auto order = out.CreateVector(layout.order);
    return CreateItem(out, Content::Dense, CreateDense(out, layout.dtype, sizes, bytes, order).Union());
}

/// The program with the plan's inputs, whose bytes are in the order in which the method reads them.
Path writeBundle(const RecordingTask& work) {
    using namespace wire::bundle;
    constexpr std::uint32_t schemaVersion = 2;
    constexpr std::size_t programAlignment = 32;
    const Bytes program = work.program.program->bytes;
    flatbuffers::FlatBufferBuilder out;
    out.ForceVectorAlignment(program.size(), 1, programAlignment);
    const auto stored = out.CreateVector(program.data(), program.size());
    std::vector<flatbuffers::Offset<Case>> cases;
    for (const PlannedCall& call : work.plan.calls) {
        std::vector<flatbuffers::Offset<Item>> inputs;
        inputs.reserve(call.inputs.size());
        for (std::size_t slot = 0; slot < call.inputs.size(); ++slot) inputs.push_back(bundledItem(out, call, slot));
        const std::vector<flatbuffers::Offset<Item>> expected;
        cases.push_back(CreateCaseDirect(out, &inputs, &expected));
    }
    const std::vector suites = {CreateSuiteDirect(out, work.plan.calls[0].method->name.c_str(), &cases)};
    out.Finish(CreateBundle(out, schemaVersion, out.CreateVector(suites), stored), "BP08");
    return scratchFile(work.task, "model.bpte", {out.GetBufferPointer(), out.GetSize()});
}

/// The most that one run can log. The runtime aborts if its buffer is smaller.
std::uint64_t bytesLoggedBy(const Method& method) {
    constexpr std::uint64_t alignment = 64;
    constexpr std::uint64_t turnsOfALoop = 64;
    std::uint64_t bytes = alignment;
    const auto add = [&](const std::vector<int>& ids) {
        for (const int id : method.expanded(ids)) bytes += id < 0 ? 0 : method.values[id].tensor.extent() + alignment;
    };
    for (const Instruction& call : method.instructions) {
        if (call.kind == OpKind::Delegate) add(call.inputs);
        add(call.outputs);
    }
    add(method.outputs);
    return std::min<std::uint64_t>(bytes * (method.hasControlFlow() ? turnsOfALoop : 1), INT32_MAX);
}

/// The values are the run's and not the dump's, since those of float16 have to be recovered first.
void addValues(const Run& run, DumpBlock& block, Arrivals& arrivals) {
    const auto add = [&](const Tensor& tensor, const Step* step, const std::string& backendId = {}) {
        if (!tensor.hasData()) fail("its debug buffer lacks some tensors");
        const RunFacts::Input stored = arrivals.addTensor(tensor);
        block.values.push_back(
            {.tensor = stored.layout.over({}, nullptr),
             .offset = stored.offset,
             .instruction = step ? step->instruction : noInstruction,
             .eventsBefore = static_cast<std::uint32_t>(step ? step->event : std::ssize(block.events)),
             .isProgramOutput = !step,
             .backendId = backendId});
    };
    auto inner = run.backendTensors.begin();
    for (const Step& step : run.steps) {
        for (; inner != run.backendTensors.end() && &run.steps[inner->step] == &step; ++inner)
            add(inner->tensor, &step, inner->name);
        for (const Tensor& tensor : run.inputsOf(step)) add(tensor, &step);
        for (const Tensor& tensor : run.outputsOf(step)) add(tensor, &step);
    }
    for (const Tensor& output : run.outputs) add(output, nullptr);
}

/// Adds what the runner left in a folder to what has arrived.
void addRun(const Path& folder, const Path& bundle, const PlannedCall& call, Arrivals& arrivals) {
    const CaptureHandle capture = loadCapture({.path = folder / "etdump.etdp", .files = {.program = bundle}});
    capture->requireRuns();
    if (capture->runs.size() > 1) fail("it made more than the one run that was asked for");
    if (const Finding* lack = capture->whyNoData()) fail("{}", lack->message);
    const FileHandle file = mapFile(capture->files.dump);
    Dump dump = capture->recovered ? salvageDump(file->bytes()) : readDump(file->bytes());
    DumpBlock& inference = dump.blocks.back();
    inference.testCase = call.number;
    inference.values.clear();
    RunFacts::Call facts{call.method->name};
    for (const Tensor& input : call.inputs) facts.inputs.push_back(arrivals.addTensor(input));
    addValues(capture->runs.back(), inference, arrivals);
    arrivals.facts.runs.push_back(std::move(facts));
    for (DumpBlock& block : dump.blocks) {
        block.name = &block == &inference ? DumpBlock::runName : DumpBlock::loadName;
        for (DumpEvent& event : block.events) event.name = arrivals.nameIndex(dump.names[event.name]);
        arrivals.dump.blocks.push_back(std::move(block));
    }
}

}  // namespace

void requireExampleCan(const Capture& program, const RunRequest& request, const RunPlan& plan) {
    const auto refuse = [&](std::string_view cause) {
        fail("{}: example_runner {}. A build of etscope's runner can.", request.runner.string(), cause);
    };
    const auto isOfAnother = [&](const PlannedCall& call) { return call.method != program.program->methods.data(); };
    // The inputs need room in the bundle too.
    constexpr std::size_t largestProgram = FLATBUFFERS_MAX_BUFFER_SIZE / 4 * 3;
    if (std::ranges::any_of(plan.calls, isOfAnother)) refuse("cannot run any method but a program's first");
    if (plan.keepsState && plan.calls.size() > 1) refuse("cannot carry a cache from one run to the next");
    if (!program.files.data.empty()) refuse("cannot load weights from a .ptd");
    if (program.program->bytes.size() > largestProgram) refuse("cannot take a program of this size");
    if (!request.threads.empty() || request.repeats > 0) refuse("cannot repeat a run, or choose its threads");
    if (!request.loggedOps.empty()) refuse("cannot keep only some ops");
}

void recordWithExample(const RecordingTask& work, Arrivals& arrivals) {
    const Path bundle = writeBundle(work);
    const std::string onDevice = work.device.provide(bundle, Device::Stay::Once, work.task);
    arrivals.facts.machine.runtime = "example_runner";
    work.task.progress.begin("Running", work.plan.calls.size());
    for (int index = 0; index < std::ssize(work.plan.calls) && !arrivals.facts.failure; ++index) {
        const PlannedCall& call = work.plan.calls[index];
        const auto [result, folder] =
            work.device.collect({"--bundled_program_path=" + onDevice, fmt::format("--testset_idx={}", index),
                                 work.request.logsOpsOf(index) ? "--dump_intermediate_outputs" : "--dump_outputs",
                                 fmt::format("--debug_buffer_size={}", bytesLoggedBy(*call.method))},
                                work.task);
        try {
            if (!result.succeeded()) fail("{}", work.device.explain(result, work.task));
            addRun(folder, bundle, call, arrivals);
        } catch (const Error& error) {
            arrivals.facts.failure = brokeOff(work.device, fmt::format("in run {}", index), error.what());
        }
        work.task.progress.advance();
    }
}

}  // namespace etscope
