#include "core/capture/run_builder.h"

#include <algorithm>
#include <unordered_map>

#include <array>
#include "core/base/text.h"
#include "core/capture/backend_events.h"
#include "core/capture/event_tree.h"

namespace etscope {
namespace {

constexpr std::string_view kernelPrefix = "native_call_";

/// What an event's name says about it.
struct NameFacts {
    EventRole role = EventRole::Inner;
    OpKind kind = OpKind::Kernel;
    bool isExecute = false;
    std::array<Track, 2> tracks{};  ///< of a backend's event with no metadata, and of one that also starts at 0
    int opName = -1;                ///< the op that it names, as an index into the names
};

Track trackOf(EventMeaning meaning) {
    if (meaning == EventMeaning::Count) return Track::Counter;
    return meaning == EventMeaning::GpuClock || meaning == EventMeaning::Estimate ? Track::Device : Track::Backend;
}

std::vector<NameFacts> classify(std::vector<std::string>& names) {
    static const std::unordered_map<std::string_view, OpKind> calls = {{"OPERATOR_CALL", OpKind::Kernel},
                                                                       {"DELEGATE_CALL", OpKind::Delegate},
                                                                       {"MOVE_CALL", OpKind::Move},
                                                                       {"JF_CALL", OpKind::Jump},
                                                                       {"FREE_CALL", OpKind::Free}};
    std::vector<NameFacts> facts(names.size());
    for (std::size_t i = 0; i < facts.size(); ++i) {
        const std::string name = names[i];
        if (const auto call = calls.find(name); call != calls.end()) {
            facts[i] = {EventRole::Call, call->second};
        } else if (name == "Method::step") {
            facts[i].role = EventRole::Stepping;
        } else if (name == "Method::execute") {
            facts[i].isExecute = true;
        } else if (name.starts_with(kernelPrefix)) {
            facts[i].opName = static_cast<int>(names.size());
            names.push_back(name.substr(kernelPrefix.size()));
        } else if (contains(name, "::") && !contains(name, "(")) {
            facts[i].opName = static_cast<int>(i);
        }
        facts[i].tracks = {trackOf(meaningOf(name, {}, /*startsAtZero=*/false)),
                           trackOf(meaningOf(name, {}, /*startsAtZero=*/true))};
    }
    return facts;
}

/// Groups a block's events and values into steps. Whatever belongs to a step is recorded before its call ends.
class StepBuilder {
public:
    StepBuilder(Run& run, const std::vector<NameFacts>& facts, std::uint32_t unnamed)
        : run_(run), facts_(facts), unnamed_(unnamed) {}

    void addValue(DumpValue& value) {
        if (value.isProgramOutput) return run_.outputs.push_back(std::move(value.tensor));
        if (value.instruction == noInstruction) return;
        enter(value.instruction);
        if (value.backendId.empty()) {
            run_.tensors.push_back(std::move(value.tensor));
        } else {
            run_.backendTensors.push_back(
                {static_cast<int>(run_.steps.size()), value.backendId, std::move(value.tensor)});
        }
    }

    void addEvent(const DumpEvent& source, int index) {
        if (source.instruction == noInstruction) return;
        const NameFacts& facts = facts_[source.name];
        Event& event = run_.events[index];
        if (!source.fromBackend && facts.role == EventRole::Stepping) {
            finish();
            event.step = static_cast<int>(run_.steps.size()) - 1;
            return;
        }
        enter(source.instruction);
        event.step = static_cast<int>(run_.steps.size());
        if (source.fromBackend) {
            step_.kind = OpKind::Delegate;
        } else if (facts.role == EventRole::Call) {
            if (facts.kind != OpKind::Kernel || step_.name == unnamed_) step_.name = source.name;
            step_.kind = facts.kind;
            step_.event = index;
            finish();
        } else if (facts.opName >= 0) {
            step_.name = facts.opName;
            step_.event = index;
        }
    }

    void finish() {
        if (!open_) return;
        const auto logged = static_cast<std::uint32_t>(run_.tensors.size()) - step_.firstTensor;
        step_.outputCount = step_.kind == OpKind::Delegate ? std::min(logged, 1U) : logged;
        step_.inputCount = logged - step_.outputCount;
        run_.structure =
            mixHash(run_.structure, std::uint64_t{step_.name} << 32U | static_cast<std::uint32_t>(step_.instruction));
        run_.steps.push_back(step_);
        open_ = false;
    }

private:
    void enter(int instruction) {
        if (open_ && step_.instruction == instruction) return;
        finish();
        step_ = {.instruction = instruction,
                 .name = unnamed_,
                 .firstTensor = static_cast<std::uint32_t>(run_.tensors.size())};
        open_ = true;
    }

    Run& run_;
    const std::vector<NameFacts>& facts_;
    std::uint32_t unnamed_;
    Step step_;
    bool open_ = false;
};

void numberOccurrences(std::span<Step> steps) {
    const auto repeats = [](const Step& a, const Step& b) { return a.instruction >= b.instruction; };
    if (std::adjacent_find(steps.begin(), steps.end(), repeats) == steps.end()) return;
    std::unordered_map<int, std::uint32_t> seen;
    for (Step& step : steps) step.occurrence = seen[step.instruction]++;
}

Run buildRun(DumpBlock& block, const std::vector<NameFacts>& facts, const std::vector<std::string>& names) {
    const auto unnamed = static_cast<std::uint32_t>(names.size() - 1);
    Run run{block.name};
    run.recordedCase = block.testCase;
    run.events.resize(block.events.size());
    run.steps.reserve(block.events.size() / 2);
    run.tensors.reserve(block.values.size());
    std::vector<EventRole> roles(block.events.size());
    StepBuilder steps(run, facts, unnamed);
    auto value = block.values.begin();
    bool stepping = false;
    for (std::size_t i = 0; i < block.events.size(); ++i) {
        for (; value != block.values.end() && value->eventsBefore <= i; ++value) steps.addValue(*value);
        const DumpEvent& source = block.events[i];
        const NameFacts& name = facts[source.name];
        run.events[i] = {.start = source.start,
                         .end = std::max(source.start, source.end),
                         .name = source.name,
                         .track = source.fromBackend ? name.tracks[source.start == 0] : Track::Host};
        roles[i] = source.instruction == noInstruction ? EventRole::Outer : name.role;
        stepping = stepping || name.role == EventRole::Stepping;
        if (name.isExecute && !source.fromBackend) run.executeEvent = static_cast<int>(i);
        steps.addEvent(source, static_cast<int>(i));
    }
    for (; value != block.values.end(); ++value) steps.addValue(*value);
    steps.finish();
    run.metadata = std::move(block.metadata);
    for (const auto& [index, metadata] : run.metadata) {
        const DumpEvent& source = block.events[index];
        if (source.fromBackend)
            run.events[index].track = trackOf(meaningOf(names[source.name], metadata, source.start == 0));
    }
    numberOccurrences(run.steps);
    run.complete = run.executeEvent >= 0 || stepping || !run.outputs.empty() || run.steps.empty();
    buildEventTree(run, roles);
    for (const DumpAllocation& allocation : block.allocations) {
        std::size_t before = allocation.eventsBefore;
        while (before > 0 && run.events[before - 1].track != Track::Host) --before;
        run.allocations.push_back(
            {allocation.allocator, allocation.bytes, before > 0 ? run.events[before - 1].end : run.start});
    }
    return run;
}

}  // namespace

std::uint64_t bufferBytesNeeded(const Dump& dump) {
    std::uint64_t needed = 0;
    for (const DumpBlock& block : dump.blocks) {
        for (const DumpValue& value : block.values) {
            if (value.tensor.isKnown() && !value.tensor.hasData())
                needed = std::max(needed, value.offset + value.tensor.extent());
        }
    }
    return needed;
}

Recording buildRuns(Dump dump, const FileHandle& buffer) {
    Recording recording{std::move(dump.names)};
    const std::vector<NameFacts> facts = classify(recording.names);
    recording.names.emplace_back("unnamed");
    recording.wrapped = unwrapClock(dump.blocks);
    recording.runs.reserve(dump.blocks.size());
    const Bytes bytes = buffer ? buffer->bytes() : Bytes();
    for (DumpBlock& block : dump.blocks) {
        for (DumpValue& value : block.values) {
            if (!value.tensor.isKnown() || value.tensor.hasData()) continue;
            value.tensor =
                value.tensor.over(subrange(bytes, value.offset, value.tensor.extent()).value_or(Bytes()), buffer);
            recording.tensorsWithoutData += !value.tensor.hasData();
        }
        Run run = buildRun(block, facts, recording.names);
        block = {};  // a large dump is not held twice
        const bool ran = run.executeEvent >= 0 || !run.steps.empty() || !run.outputs.empty();
        (ran ? recording.runs : recording.loads).push_back(std::move(run));
    }
    return recording;
}

}  // namespace etscope
