#include "core/devices/run_stream.h"

#include <cstring>

#include "core/base/child_process.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/executorch/op_name.h"
#include "core/formats/executorch/runtime_log.h"
#include "core/formats/flatbuffer.h"
#include "core/profile/statistics.h"

namespace etscope {
namespace {

namespace runner = wire::runner;

[[noreturn]] void failGarbled() {
    fail("what the runner sent is garbled");
}

std::string textOf(const flatbuffers::String* text) {
    return text ? printable(text->string_view()) : "";
}

template <typename Number>
Shape shapeOf(const flatbuffers::Vector<Number>* numbers) {
    return numbers ? Shape(numbers->begin(), numbers->end()) : Shape();
}

Tensor tensorOf(const runner::Value& value) {
    switch (value.kind()) {
    case runner::ValueKind::Integer: return Tensor::scalar(value.integer());
    case runner::ValueKind::Flag: return Tensor::scalar(value.integer() != 0);
    case runner::ValueKind::Real: return Tensor::scalar(value.real());
    case runner::ValueKind::Tensor:
        return {requireDtype(value.dtype()), shapeOf(value.sizes()), shapeOf(value.strides())};
    default: return {};
    }
}

}  // namespace

RunStream::RunStream(const RecordingTask& work, Arrivals& arrivals)
    : work_(work), arrivals_(arrivals), passes_(passesOf(work)), thinning_(work.program, work.request.derivableBytes) {}

void RunStream::take(Bytes bytes) {
    constexpr std::size_t prefix = sizeof(flatbuffers::uoffset_t);
    constexpr std::size_t largestRecord = 256 << 20;
    waiting_.insert(waiting_.end(), bytes.begin(), bytes.end());
    Bytes rest = waiting_;
    while (rest.size() >= prefix && !hasEnded_) {
        const std::size_t size = prefix + load<flatbuffers::uoffset_t>(rest.data());
        if (size > largestRecord) failGarbled();
        if (size > rest.size()) break;
        const AlignedCopy record(rest.first(size));
        if (!verifies<runner::Record>(record.bytes(), /*sizePrefixed=*/true)) failGarbled();
        read(*flatbuffers::GetSizePrefixedRoot<runner::Record>(record.bytes().data()));
        rest = rest.subspan(size);
    }
    waiting_.erase(waiting_.begin(), waiting_.end() - std::ssize(rest));
}

void RunStream::read(const runner::Record& record) {
    if (const auto* machine = record.content_as_Machine()) readMachine(*machine);
    if (const auto* started = record.content_as_PassStarted()) startPass(*started);
    if (const auto* started = record.content_as_BlockStarted()) startBlock(started->call());
    if (const auto* span = record.content_as_Span()) addSpan(*span);
    if (const auto* logged = record.content_as_Logged()) addValue(*logged);
    if (const auto* ended = record.content_as_PassEnded()) endPass(*ended);
    if (const auto* ended = record.content_as_Ended()) end(*ended);
    if (const auto* data = record.content_as_Data()) {
        if (tensorStart_ < 0) tensorStart_ = arrivals_.startTensor();
        arrivals_.append(bytesOf(data->bytes()));
    }
}

void RunStream::readMachine(const runner::Machine& machine) {
    RunFacts::Machine& facts = arrivals_.facts.machine;
    facts.runtime = textOf(machine.runtime());
    for (std::uint32_t i = 0; i < lengthOf(machine.features()); ++i)
        facts.features.push_back(textOf(machine.features()->Get(i)));
    // Under an emulator, the rest is about the machine that runs that.
    if (!facts.emulator.empty()) return;
    facts.system = textOf(machine.system());
    facts.cpu = textOf(machine.cpu());
    facts.cores = machine.cores();
}

void RunStream::startPass(const runner::PassStarted& started) {
    if (started.pass() < 0 || started.pass() >= std::ssize(passes_)) failGarbled();
    hasStarted_ = true;
    pass_ = started.pass();
    threads_ = started.threads();
    call_ = -1;
    if (logsTensors()) arrivals_.facts.machine.threads = threads_;
    const bool isTraced = passes_[pass_].kind != runner::PassKind::Untraced;
    const char* stage = logsTensors() ? "Running" : isTraced ? "Timing each op" : "Timing whole runs";
    const auto calls = std::ssize(work_.plan.calls);
    work_.task.progress.begin(stage,
                              logsTensors() && calls == 1 ? 0 : roundedUp(std::max(passes_[pass_].runs, 1), calls));
}

void RunStream::startBlock(int call) {
    if (call >= std::ssize(work_.plan.calls)) failGarbled();
    if (call_ >= 0) work_.task.progress.advance();
    endBlock();
    call_ = call;
    if (call < 0) {
        block_.name = DumpBlock::loadName;
        return;
    }
    block_.name = logsTensors() ? DumpBlock::runName : DumpBlock::timingName;
    block_.testCase = work_.plan.calls[call].number;
    facts_.method = work_.plan.calls[call].method->name;
    if (!logsTensors()) facts_.repeats = call;
}

/// A block counts as a run if any op began. Of the timing pass, only whole runs of calls that were logged are kept.
void RunStream::endBlock() {
    DumpBlock block = std::exchange(block_, {});
    RunFacts::Call facts = std::exchange(facts_, {});
    const auto isWhole = [&](const DumpEvent& event) { return arrivals_.dump.names[event.name] == "Method::execute"; };
    const bool isLoad = call_ < 0;
    const bool isKept = logsTensors() ? !block.events.empty()
                                      : !isLoad && call_ < loggedRuns_ && std::ranges::any_of(block.events, isWhole);
    if (!isKept) return;
    arrivals_.dump.blocks.push_back(std::move(block));
    if (isLoad) return;
    arrivals_.facts.runs.push_back(std::move(facts));
    if (logsTensors()) ++loggedRuns_;
}

void RunStream::addSpan(const runner::Span& span) {
    // Times are capped so that no sum of them overflows.
    static constexpr std::uint64_t latestTick = std::uint64_t{1} << 60U;
    const auto ticks = [](std::uint64_t time) { return static_cast<std::int64_t>(std::min(time, latestTick)); };
    const std::string name = span.name() ? textOf(span.name()) : std::to_string(span.backend_number());
    if (lengthOf(span.metadata()) > 0)
        block_.metadata.emplace_back(block_.events.size(), asText(bytesOf(span.metadata())));
    block_.events.push_back({ticks(span.start()), ticks(span.end()), arrivals_.nameIndex(name),
                             std::max(span.instruction(), noInstruction), span.from_backend()});
}

void RunStream::addValue(const runner::Logged& logged) {
    if (!logged.value()) failGarbled();
    const Tensor tensor = tensorOf(*logged.value());
    const std::int64_t offset = std::exchange(tensorStart_, -1);
    if (logged.role() == runner::Role::Input) {
        facts_.inputs.push_back(offset < 0 ? arrivals_.addTensor(tensor) : RunFacts::Input{tensor, offset});
        return;
    }
    const bool isOutput = logged.role() == runner::Role::Output;
    DumpValue value{.tensor = tensor,
                    .offset = offset,
                    .instruction = isOutput ? noInstruction : std::max(logged.instruction(), noInstruction),
                    .eventsBefore = static_cast<std::uint32_t>(block_.events.size()),
                    .isProgramOutput = isOutput,
                    .backendId = textOf(logged.backend_id())};
    if (offset >= 0 && isLeftOut(value)) {
        arrivals_.dropFrom(offset);
        value.tensor = {};
    }
    block_.values.push_back(std::move(value));
}

bool RunStream::isLeftOut(const DumpValue& value) {
    if (call_ < 0 || !value.backendId.empty()) return false;
    std::size_t place = 0;
    for (auto before = block_.values.rbegin(); before != block_.values.rend(); ++before) {
        if (before->instruction != value.instruction) break;
        place += before->backendId.empty() ? 1 : 0;
    }
    return thinning_.leavesOut(*work_.plan.calls[call_].method, value.instruction, place, value.tensor);
}

void RunStream::endPass(const runner::PassEnded& ended) {
    endBlock();
    if (passes_[pass_].kind != runner::PassKind::Untraced || lengthOf(ended.runs()) == 0) return;
    const std::vector<double> times(ended.runs()->begin(), ended.runs()->end());
    const auto known = [](double celsius) { return std::isfinite(celsius) ? std::optional(celsius) : std::nullopt; };
    // The first run pays for cold caches.
    const std::vector<double> warm(times.begin() + (times.size() > 1 ? 1 : 0), times.end());
    arrivals_.facts.speeds.push_back({.threads = threads_,
                                      .runs = static_cast<int>(warm.size()),
                                      .load = static_cast<double>(ended.load()),
                                      .first = times[0],
                                      .median = median(warm),
                                      .peakMemory = static_cast<std::int64_t>(ended.peak_memory()),
                                      .celsiusBefore = known(ended.celsius_before()),
                                      .celsiusAfter = known(ended.celsius_after())});
}

std::string RunStream::moment(int call) const {
    if (!hasStarted_) return "before the runner started";
    if (call < 0) return "while the program was loading";
    return logsTensors() ? fmt::format("in run {}", call) : fmt::format("while run {} was repeated to be timed", call);
}

void RunStream::end(const runner::Ended& ended) {
    hasEnded_ = true;
    if (ended.outcome() == runner::Outcome::Done) return;
    if (ended.call() >= std::ssize(work_.plan.calls)) failGarbled();
    RunFacts::Failure failure;
    std::string what;
    std::string advice;
    const std::string signal = describeSignal(ended.code());
    if (ended.outcome() == runner::Outcome::Crashed) {
        what = "the runner crashed with " + signal;
        failure.isModels = true;
    } else if (ended.outcome() == runner::Outcome::Refused) {
        what = ended.code() == 0 ? "a library ended the runner"
                                 : "the runtime gave the error " + describeRuntimeError(ended.code());
        failure.isModels = true;
    } else if (ended.outcome() == runner::Outcome::TimedOut) {
        what = fmt::format("the time of {} s was up", work_.request.seconds);
        advice = "--timeout allows more.";
    } else {
        what = "the runner was killed by " + signal;
        advice = "The device may have run out of memory.";
    }

    std::string op;
    const Method* method = ended.call() < 0 ? nullptr : work_.plan.calls[ended.call()].method;
    if (method && ended.instruction() >= 0 && ended.instruction() < std::ssize(method->instructions)) {
        failure.instruction = ended.instruction();
        op = fmt::format(", while #{} {} was running", ended.instruction(),
                         withoutNamespace(method->instructions[ended.instruction()].name));
        // An op that returned an error has its event. One that never returned gets one of no length.
        const bool returned = ended.outcome() == runner::Outcome::Refused && ended.code() != 0;
        if (logsTensors() && !returned) {
            const std::int64_t now = block_.events.empty() ? 0 : block_.events.back().end;
            const std::uint32_t name = arrivals_.nameIndex(ended.in_delegate() ? "DELEGATE_CALL" : "OPERATOR_CALL");
            block_.events.push_back({now, now, name, ended.instruction()});
        }
    }
    failure.message =
        joinSentences({fmt::format("On {}, {} {}{}.", work_.device.name(), what, moment(ended.call()), op), advice});
    failure.whileTiming = !logsTensors();
    arrivals_.facts.failure = failure;
}

void RunStream::finish(const std::string& cause) {
    endBlock();
    arrivals_.trim();
    if (cause.empty()) return;
    arrivals_.facts.failure = brokeOff(work_.device, moment(call_), cause);
    arrivals_.facts.failure->whileTiming = !logsTensors();
}

}  // namespace etscope
