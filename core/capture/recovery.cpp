#include "core/capture/recovery.h"

#include <algorithm>
#include <map>
#include <set>
#include "core/base/error.h"
#include "core/base/text.h"

namespace etscope {
namespace {

/// One value that the runtime logged, or tried to.
struct Slot {
    int run = 0;
    int step = -1;  ///< -1 for an output of the program
    Tensor tensor;
    bool inBuffer = false;
    std::int64_t knownOffset = -1;  ///< from a table that survived
    int repeats = -1;               ///< an earlier slot that must hold the same bytes
};

/// What no file says about how the runtime was set up.
struct Guess {
    bool intermediates = true;
    bool listsStop = true;  ///< a list's items after the first that cannot be logged are not copied either
};

class SlotLister {
public:
    SlotLister(const Capture& capture, const std::vector<DumpValue>& survivors, Guess guess)
        : capture_(capture), survivors_(survivors), guess_(guess) {
        for (const DumpValue& value : survivors) loggable_.insert(value.tensor.dtype());
    }

    /// Nothing if the tables that survived contradict the guess.
    std::optional<std::vector<Slot>> list() {
        for (int index = 0; index < std::ssize(capture_.runs); ++index) {
            const Run& run = capture_.runs[index];
            const Method& plan = *capture_.planOf(run);
            latest_.clear();
            for (int step = 0; guess_.intermediates && step < std::ssize(run.steps); ++step) {
                const Instruction& call = plan.instructions[run.steps[step].instruction];
                // Ops on sizes have no event of their own, and log nothing.
                if (call.kind == OpKind::Kernel && capture_.nameOf(run.steps[step]) == "OPERATOR_CALL") continue;
                if (call.kind == OpKind::Delegate) add(plan, call.inputs, false, index, step);
                if (run.steps[step].isOp()) add(plan, call.outputs, call.returnsList && guess_.listsStop, index, step);
            }
            if (run.complete) add(plan, plan.expanded(plan.outputs), false, index, -1);
        }
        return fits_ && next_ == survivors_.size() ? std::optional(std::move(slots_)) : std::nullopt;
    }

private:
    void add(const Method& plan, const std::vector<int>& ids, bool stops, int run, int step) {
        bool stopped = false;
        for (const int id : ids) {
            const ProgramValue value = id < 0 ? ProgramValue() : plan.values[id];
            const bool isTensor = value.kind == ProgramValue::Kind::Tensor;
            Slot slot{run, step, value.tensor.over({}, nullptr), isTensor && !stopped};
            if (!isTensor || stockRuntimeLogs(value.tensor.dtype()) || loggable_.contains(value.tensor.dtype())) {
                const DumpValue* survivor = next_ < survivors_.size() ? &survivors_[next_++] : nullptr;
                fits_ = fits_ && survivor && (!isTensor || survivor->tensor.dtype() == value.tensor.dtype());
                if (survivor) slot.tensor = survivor->tensor, slot.knownOffset = survivor->offset;
            } else {
                stopped = stops;
            }
            slot.inBuffer = slot.inBuffer && slot.tensor.count() > 0;
            // A reshape has another id, but the same address.
            const auto place =
                value.storage == ProgramValue::Storage::Planned ? value.address() : decltype(value.address())(0, id);
            if (const auto before = latest_.find(place); step < 0 && slot.inBuffer && before != latest_.end() &&
                                                         slots_[before->second].inBuffer &&
                                                         slots_[before->second].tensor.extent() == slot.tensor.extent())
                slot.repeats = before->second;
            if (step >= 0) latest_[place] = static_cast<int>(slots_.size());
            slots_.push_back(std::move(slot));
        }
    }

    const Capture& capture_;
    const std::vector<DumpValue>& survivors_;
    Guess guess_;
    std::set<DType> loggable_;  ///< a later runtime may know more dtypes
    std::map<std::pair<std::uint32_t, std::uint64_t>, int> latest_;
    std::vector<Slot> slots_;
    std::size_t next_ = 0;
    bool fits_ = true;
};

bool isZero(Bytes bytes) {
    return std::ranges::all_of(bytes, [](std::uint8_t byte) { return byte == 0; });
}

/// Each slot's offset, or -1, if the buffer bears them out. A sink in memory aligns addresses and zeroes the gaps, so
/// the offsets are `first` past a multiple of `alignment`; it may also save more than it used.
std::optional<std::vector<std::int64_t>> layOut(const std::vector<Slot>& slots, Bytes buffer, std::uint64_t alignment,
                                                std::uint64_t first) {
    std::vector<std::int64_t> offsets;
    std::uint64_t end = 0;
    int confirmedRun = -1;
    for (const Slot& slot : slots) {
        const std::uint64_t start = end + (first + alignment - end % alignment) % alignment;
        offsets.push_back(slot.inBuffer ? static_cast<std::int64_t>(start) : -1);
        if (!slot.inBuffer) continue;
        const auto bytes = subrange(buffer, start, slot.tensor.extent());
        if (!bytes || !isZero(buffer.subspan(end, start - end)) ||
            (slot.knownOffset >= 0 && slot.knownOffset != offsets.back()) ||
            (slot.repeats >= 0 && asText(*bytes) != asText(buffer.subspan(offsets[slot.repeats], bytes->size()))))
            return std::nullopt;
        if (slot.step < 0 && (slot.knownOffset >= 0 || (slot.repeats >= 0 && !isZero(*bytes)))) confirmedRun = slot.run;
        end = start + bytes->size();
    }
    if (end == 0 || (end != buffer.size() && confirmedRun != slots.back().run)) return std::nullopt;
    return offsets;
}

void fill(Capture& capture, const std::vector<Slot>& slots, const std::vector<std::int64_t>& offsets,
          const FileHandle& buffer) {
    for (std::size_t i = 0; i < slots.size(); ++i) {
        const Slot& slot = slots[i];
        Run& run = capture.runs[slot.run];
        const Tensor tensor =
            offsets[i] < 0 ? slot.tensor : slot.tensor.over(buffer->bytes().subspan(offsets[i]), buffer);
        if (slot.step >= 0 && run.steps[slot.step].outputCount++ == 0)
            run.steps[slot.step].firstTensor = static_cast<std::uint32_t>(run.tensors.size());
        (slot.step < 0 ? run.outputs : run.tensors).push_back(tensor);
    }
}

}  // namespace

void recoverTensors(Capture& capture, const std::vector<DumpValue>& survivors, const FileHandle& buffer) {
    if (!capture.program) fail("only the program says what the buffer holds, and none fits");
    if (std::ranges::any_of(capture.runs, [&](const Run& run) { return !capture.planOf(run); }))
        fail("a run fits no method of the program");
    if (!buffer) fail("there is no debug buffer");
    std::vector<Slot> chosen;
    std::vector<std::int64_t> chosenOffsets;
    std::uint64_t expected = 0;
    for (const Guess guess : {Guess{true, true}, Guess{true, false}, Guess{false, true}}) {
        const auto slots = SlotLister(capture, survivors, guess).list();
        if (!slots) continue;
        for (const Slot& slot : expected == 0 ? *slots : std::vector<Slot>())
            expected += slot.inBuffer ? slot.tensor.extent() : 0;
        for (const std::uint64_t alignment : {1, 16, 32, 64, 128}) {
            for (std::uint64_t first = 0; first < alignment; first += 4) {
                auto offsets = layOut(*slots, buffer->bytes(), alignment, first);
                if (!offsets || *offsets == chosenOffsets) continue;
                if (!chosen.empty()) fail("the program's tensors fit {} in more than one way", buffer->path().string());
                chosen = *slots;
                chosenOffsets = std::move(*offsets);
            }
        }
    }
    if (chosen.empty()) {
        fail("the sizes do not add up: {} has {} bytes, {}", buffer->path().string(),
             grouped(std::ssize(buffer->bytes())),
             expected == 0 ? "and what is left of the dump does not agree with the program"
                           : fmt::format("the program's tensors take {} before padding, and no layout of them fits",
                                         grouped(static_cast<std::int64_t>(expected))));
    }
    fill(capture, chosen, chosenOffsets, buffer);
}

}  // namespace etscope
