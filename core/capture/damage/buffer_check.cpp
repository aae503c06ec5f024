#include "core/capture/damage/buffer_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "core/base/text.h"

namespace etscope {
namespace {

/// Opening a capture reads only so much of each tensor, in so many runs at either end.
constexpr std::size_t sampledBytes = 16 << 10;
constexpr std::size_t sampledRuns = 3;

std::string_view sampleOf(const Tensor& tensor) {
    return asText(tensor.bytes()).substr(0, sampledBytes);
}

bool liesIn(const Tensor& tensor, Bytes buffer) {
    const std::uint8_t* start = tensor.bytes().data();
    return !tensor.bytes().empty() && !std::less()(start, buffer.data()) &&
           std::less()(start, buffer.data() + buffer.size());
}

/// Whether one of them could be the other, spoilt: bytes from the wrong place bear no likeness at all.
bool isSpoiltCopy(const Tensor& a, const Tensor& b) {
    constexpr int fewestToCentre = 8;
    constexpr double alikeCorrelation = 0.9;
    const auto count = std::ssize(sampleOf(a)) / static_cast<std::int64_t>(sizeOf(a.dtype()));
    const auto read = [&](const Tensor& tensor) { return Tensor(a.dtype(), {count}).overMemoryOf(tensor).values(); };
    std::vector<double> x = read(a);
    std::vector<double> y = read(b);
    const auto equal = std::transform_reduce(x.begin(), x.end(), y.begin(), std::int64_t{0}, std::plus(),
                                             [](double p, double q) { return p == q && p != 0 ? 1 : 0; });
    if (2 * equal >= count) return true;
    for (std::vector<double>* values : {&x, &y}) {
        const double mean =
            count < fewestToCentre ? 0 : std::reduce(values->begin(), values->end()) / static_cast<double>(count);
        for (double& value : *values) value -= mean;
    }
    const auto dot = [](const auto& p, const auto& q) {
        return std::inner_product(p.begin(), p.end(), q.begin(), 0.0);
    };
    return std::abs(dot(x, y)) > alikeCorrelation * std::sqrt(dot(x, x) * dot(y, y));
}

/// A value that the runtime copied into the buffer twice, with nothing that could change it in between.
struct Repeat {
    const Tensor* first;
    const Tensor* again;
    int instruction;
    std::string as;
};

class RepeatFinder {
public:
    RepeatFinder(const Run& run, const Method* plan) : run_(run), plan_(plan) {}

    std::vector<Repeat> find() {
        if (!plan_) return withoutProgram();
        for (const Step& step : run_.steps) {
            const Instruction& call = plan_->instructions[step.instruction];
            // A delegate's arguments are logged after the call, which may have reused or changed them.
            for (const int id : call.outputs) forget(id);
            if (call.inPlace && !call.inputs.empty()) forget(call.inputs[0]);
            note(run_.inputsOf(step), call.inputs, step.instruction);
            const std::span<const Tensor> outputs = run_.outputsOf(step);
            for (std::size_t i = 0; i < outputs.size() && outputs.size() == call.outputs.size(); ++i)
                live_[placeOf(call.outputs[i])] = {&outputs[i], step.instruction};
        }
        note(run_.outputs, plan_->expanded(plan_->outputs), -1);
        return std::move(repeats_);
    }

private:
    using Place = std::pair<std::int64_t, std::uint64_t>;

    /// A reshape has another id, but the same address.
    Place placeOf(int id) const {
        const ProgramValue& value = plan_->values[id];
        return value.storage == ProgramValue::Storage::Planned ? Place(value.address()) : Place(-1, id);
    }

    void forget(int id) {
        const auto [arena, start] = placeOf(id);
        const std::uint64_t end = start + (arena < 0 ? 1 : plan_->values[id].tensor.extent());
        auto from = live_.lower_bound({arena, start});
        if (const auto before = from == live_.begin() ? live_.end() : std::prev(from);
            arena >= 0 && before != live_.end() && before->first.first == arena &&
            before->first.second + before->second.first->extent() > start)
            from = before;
        live_.erase(from, live_.lower_bound({arena, std::max(start, end)}));
    }

    void note(std::span<const Tensor> logged, const std::vector<int>& ids, int reader) {
        for (std::size_t i = 0; i < logged.size() && logged.size() == ids.size(); ++i) {
            const auto found = ids[i] < 0 ? live_.end() : live_.find(placeOf(ids[i]));
            if (found == live_.end()) continue;
            const auto [first, instruction] = found->second;
            if (first->dtype() == logged[i].dtype() && first->extent() == logged[i].extent())
                repeats_.push_back({first, &logged[i], instruction,
                                    reader < 0 ? fmt::format("output {}", i) : fmt::format("an input of #{}", reader)});
        }
    }

    /// The last op's result is very likely the output that looks like it.
    std::vector<Repeat> withoutProgram() const {
        const auto last = std::find_if(run_.steps.rbegin(), run_.steps.rend(), std::mem_fn(&Step::isOp));
        if (last == run_.steps.rend() || last->outputCount != 1 || run_.outputs.size() != 1) return {};
        const Tensor& result = run_.outputsOf(*last)[0];
        if (result.describe() != run_.outputs[0].describe()) return {};
        return {{&result, run_.outputs.data(), last->instruction, "output 0"}};
    }

    const Run& run_;
    const Method* plan_;
    std::map<Place, std::pair<const Tensor*, int>> live_;
    std::vector<Repeat> repeats_;
};

/// What the repeats of one run say.
struct RunEvidence {
    int agreeing = 0;
    int unrelated = 0;       ///< those that differ as no fault of an op explains
    std::string difference;  ///< names one that differs; an unrelated one if there is any
    bool hasRepeats = false;
};

RunEvidence weighRepeats(const Capture& capture, std::size_t index, Bytes buffer) {
    const Run& run = capture.runs[index];
    RunEvidence evidence;
    for (const Repeat& repeat : RepeatFinder(run, capture.planOf(run)).find()) {
        if (!liesIn(*repeat.first, buffer) || !liesIn(*repeat.again, buffer)) continue;
        evidence.hasRepeats = true;
        const std::string_view again = sampleOf(*repeat.again);
        if (again == sampleOf(*repeat.first)) {
            evidence.agreeing += holdsOnlyZeros(asBytes(again)) ? 0 : 1;
            continue;
        }
        if (evidence.unrelated == 0)
            evidence.difference = fmt::format("in run {}, {} is not the result of #{}, of which it is a copy", index,
                                              repeat.as, repeat.instruction);
        const auto isItsSource = [&](const Tensor& other) {
            return &other != repeat.again && sampleOf(other) == again;
        };
        if (!isSpoiltCopy(*repeat.first, *repeat.again) &&
            (holdsOnlyZeros(asBytes(again)) || std::ranges::none_of(run.tensors, isItsSource)))
            ++evidence.unrelated;
    }
    return evidence;
}

std::vector<Bytes> extentsIn(const Run& run, Bytes buffer) {
    std::vector<Bytes> extents;
    for (const std::span<const Tensor> tensors :
         {std::span(run.inputs), std::span(run.tensors), std::span(run.outputs)}) {
        for (const Tensor& tensor : tensors) {
            if (liesIn(tensor, buffer)) extents.push_back(tensor.bytes());
        }
    }
    for (const BackendTensor& logged : run.backendTensors) {
        if (liesIn(logged.tensor, buffer)) extents.push_back(logged.tensor.bytes());
    }
    std::ranges::sort(extents, {}, &Bytes::data);
    return extents;
}

bool hasDirtyPadding(const std::vector<Bytes>& extents) {
    const auto hasDataBetween = [](Bytes a, Bytes b) {
        constexpr int widestAlignment = 128;
        const auto gap = b.data() - (a.data() + a.size());
        return gap > 0 && gap < widestAlignment && !holdsOnlyZeros(Bytes(a.data() + a.size(), gap));
    };
    return std::ranges::adjacent_find(extents, hasDataBetween) != extents.end();
}

/// Whether the data break off, and all the many tensors after that are blank, as a smaller model leaves them.
bool breaksOff(const Capture& capture, Bytes buffer) {
    // These count blank tensors.
    constexpr int fewestInOwnRun = 4;
    constexpr int fewestInLaterRuns = 8;
    constexpr int fewestAfterDenseData = 4;
    constexpr int fewestAfterSparseData = 16;
    // These count bytes of the last tensor that has data.
    constexpr std::size_t shortestDenseData = 32;
    constexpr std::size_t shortestBlankEnd = 64;
    std::ptrdiff_t inLaterRuns = 0;
    for (auto run = capture.runs.rbegin(); run != capture.runs.rend(); ++run) {
        const std::vector<Bytes> extents = extentsIn(*run, buffer);
        const auto last =
            std::find_if(extents.rbegin(), extents.rend(), [](Bytes each) { return !holdsOnlyZeros(each); });
        const std::ptrdiff_t blank = last - extents.rbegin();
        if (last == extents.rend()) {
            inLaterRuns += blank;
            continue;
        }
        // A faulty op may blank the rest of its run, but not the start of the next.
        if (blank >= fewestInOwnRun && inLaterRuns >= fewestInLaterRuns) return true;
        const std::string_view data = asText(*last).substr(0, asText(*last).find_last_not_of('\0') + 1);
        const bool dense = data.size() >= shortestDenseData && std::ranges::count(data, '\0') * 2 < std::ssize(data);
        return last->size() - data.size() >= shortestBlankEnd && blank >= 2 &&
               blank + inLaterRuns >= (dense ? fewestAfterDenseData : fewestAfterSparseData);
    }
    return false;
}

/// How many line feeds there are, if each of them follows a carriage return; else 0.
std::size_t crlfCount(Bytes bytes) {
    const std::string_view text = asText(bytes);
    std::size_t count = 0;
    for (std::size_t at = text.find('\n'); at != std::string_view::npos; at = text.find('\n', at + 1)) {
        if (at == 0 || text[at - 1] != '\r') return 0;
        ++count;
    }
    return count;
}

/// A buffer is as long as what was used of it, or as the memory that was set aside, which is a round number.
bool grewByLineEnds(Bytes bytes, std::size_t used) {
    const std::size_t before = bytes.size() - crlfCount(bytes);
    return before < bytes.size() && used != bytes.size() &&
           (before == used || std::countr_zero(before) > std::countr_zero(bytes.size()));
}

constexpr std::string_view tooLong = "it is one byte too long for each line feed";

Finding bufferMismatch(const MappedFile& buffer, std::string_view evidence) {
    const std::size_t lineEnds = crlfCount(buffer.bytes());
    const std::string cause =
        lineEnds > 0 ? fmt::format(
                           "Its line feeds ({}) all follow a carriage return, so it was likely copied as text, "
                           "LF to CRLF, as `adb shell cat` does",
                           grouped(static_cast<std::int64_t>(lineEnds)))
        : hasMagic(buffer.bytes(), 0, "\xff\xfe")
            ? "It starts as UTF-16 does, so it was likely saved as text, as `>` in PowerShell does"
            : "";
    return {
        Severity::Error, FindingCode::BufferMismatch,
        fmt::format("{}: it is not the debug buffer that was written with this dump: {}. {}.", buffer.path().string(),
                    evidence, cause.empty() ? "It likely comes from another model or another recording" : cause),
        cause.empty() ? "Copy the dump and its buffer from the same recording."
                      : "Copy it again, with `adb pull` or scp."};
}

}  // namespace

std::optional<Finding> checkBuffer(const Capture& capture, const MappedFile& buffer) {
    const Bytes bytes = buffer.bytes();
    const bool copiedAsText = crlfCount(bytes) > 0;
    RunEvidence evidence;
    std::size_t used = 0;
    for (std::size_t index = 0; index < capture.runs.size(); ++index) {
        if (index >= sampledRuns && index + sampledRuns < capture.runs.size()) continue;
        evidence = weighRepeats(capture, index, bytes);
        if (evidence.unrelated > evidence.agreeing || (copiedAsText && !evidence.difference.empty()))
            return bufferMismatch(buffer, evidence.difference);
        // Older runtimes do not clear the padding, so it counts only where something else is amiss.
        if (!copiedAsText && (!evidence.hasRepeats || (evidence.agreeing > 0 && evidence.unrelated == 0))) continue;
        const std::vector<Bytes> extents = extentsIn(capture.runs[index], bytes);
        if (hasDirtyPadding(extents))
            return bufferMismatch(buffer, fmt::format("in run {}, there are data where the dump has padding", index));
        if (!extents.empty()) used = extents.back().data() + extents.back().size() - bytes.data();
    }
    if (copiedAsText && asText(bytes).find('\n') < used && grewByLineEnds(bytes, used))
        return bufferMismatch(buffer, tooLong);
    if (evidence.hasRepeats && evidence.agreeing == 0 && breaksOff(capture, bytes))
        return bufferMismatch(buffer, "its data break off within a run, and all the tensors after that are zeros");
    return std::nullopt;
}

std::optional<Finding> checkLineEnds(const MappedFile& buffer) {
    constexpr std::size_t fewestLineEnds = 4;
    if (grewByLineEnds(buffer.bytes(), 0)) return bufferMismatch(buffer, tooLong);
    if (crlfCount(buffer.bytes()) < fewestLineEnds) return std::nullopt;
    return bufferMismatch(buffer, "the program's tensors do not fit it");
}

void dropValues(Capture& capture, const MappedFile& buffer) {
    const auto drop = [&](Tensor& tensor) {
        if (liesIn(tensor, buffer.bytes())) tensor = tensor.over({}, nullptr);
    };
    for (SpillVector<Run>* runs : {&capture.runs, &capture.loads}) {
        for (Run& run : *runs) {
            std::ranges::for_each(run.inputs, drop);
            std::ranges::for_each(run.tensors, drop);
            std::ranges::for_each(run.outputs, drop);
            for (BackendTensor& logged : run.backendTensors) drop(logged.tensor);
        }
    }
}

}  // namespace etscope
