#include "core/capture/damage/recovery.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/capture/damage/dynamic_sizes.h"

namespace etscope {
namespace {

using Choice = DynamicSizes::Choice;

/// One value that the runtime logged, or tried to.
struct Slot {
    int step = -1;  ///< -1 for an output of the program
    int id = -1;
    Tensor tensor;
    bool inBuffer = false;
    bool survived = false;          ///< its table did
    bool sizeUnknown = false;       ///< `tensor` is only its bound
    std::int64_t knownOffset = -1;  ///< from that table
    int repeats = -1;               ///< an earlier slot of the run that must hold the same bytes
};

struct RunSlots {
    std::vector<Slot> slots;
    const DynamicSizes* sizes = nullptr;
    std::vector<const Choice*> choices = {nullptr};  ///< null stands for every size at its bound
    bool sizesKnown = true;                          ///< they are fixed, or the tables that survived leave one choice

    Tensor describe(const Slot& slot, const Choice* choice) const {
        return slot.sizeUnknown && choice ? sizes->describe(*choice, slot.id) : slot.tensor;
    }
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
        for (const DumpValue& value : survivors) loggable_.emplace(value.tensor.dtype(), value.tensor.isComplex());
    }

    /// Nothing if the tables that survived contradict the guess.
    std::optional<std::vector<RunSlots>> list() {
        std::vector<RunSlots> runs;
        for (const Run& run : capture_.runs) {
            const Method& plan = *capture_.planOf(run);
            latest_.clear();
            for (int step = 0; guess_.intermediates && step < std::ssize(run.steps); ++step) {
                const Instruction& call = plan.instructions[run.steps[step].instruction];
                // Ops on sizes have no event of their own, and log nothing.
                if (call.kind == OpKind::Kernel && capture_.nameOf(run.steps[step]) == "OPERATOR_CALL") continue;
                if (call.kind == OpKind::Delegate) add(plan, call.inputs, /*stops=*/false, step);
                if (run.steps[step].isOp()) add(plan, call.outputs, call.returnsList && guess_.listsStop, step);
            }
            if (run.complete) add(plan, plan.expanded(plan.outputs), /*stops=*/false, -1);
            runs.push_back({std::exchange(slots_, {})});
        }
        return fits_ && next_ == survivors_.size() ? std::optional(std::move(runs)) : std::nullopt;
    }

private:
    void add(const Method& plan, const std::vector<int>& ids, bool stops, int step) {
        bool stopped = false;
        for (const int id : ids) {
            const ProgramValue value = id < 0 ? ProgramValue() : plan.values[id];
            const bool isTensor = value.kind == ProgramValue::Kind::Tensor;
            Slot slot{step, id, value.tensor.over({}, nullptr), isTensor && !stopped};
            slot.survived = !isTensor || !damagesDump(value.tensor) ||
                            loggable_.contains({value.tensor.dtype(), value.tensor.isComplex()});
            if (slot.survived) {
                const DumpValue* survivor = next_ < survivors_.size() ? &survivors_[next_++] : nullptr;
                fits_ = fits_ && survivor && (!isTensor || survivor->tensor.dtype() == value.tensor.dtype());
                if (survivor) {
                    slot.tensor = survivor->tensor;
                    slot.knownOffset = survivor->offset;
                }
            } else {
                stopped = stops;
                slot.sizeUnknown = value.sizes != ProgramValue::Sizes::Fixed;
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
    std::set<std::pair<DType, bool>> loggable_;  ///< a later runtime may know more dtypes
    std::map<std::pair<std::uint32_t, std::uint64_t>, int> latest_;
    std::vector<Slot> slots_;
    std::size_t next_ = 0;
    bool fits_ = true;
};

/// Gives each run the choices of sizes that its surviving tables allow.
void offerSizes(const Capture& capture, std::vector<RunSlots>& runs, std::map<int, DynamicSizes>& byMethod) {
    std::map<int, std::vector<int>> needed;
    for (std::size_t index = 0; index < runs.size(); ++index) {
        for (const Slot& slot : runs[index].slots) {
            if (slot.sizeUnknown) needed[capture.runs[index].method].push_back(slot.id);
        }
    }
    for (const auto& [method, ids] : needed) byMethod.try_emplace(method, capture.methods[method], ids);
    for (std::size_t index = 0; index < runs.size(); ++index) {
        RunSlots& run = runs[index];
        if (std::ranges::none_of(run.slots, &Slot::sizeUnknown)) continue;
        run.sizes = &byMethod.at(capture.runs[index].method);
        for (const Choice& choice : run.sizes->choices()) {
            const auto agrees = [&](const Slot& slot) {
                return !slot.survived || run.sizes->allows(choice, slot.id, slot.tensor.shape());
            };
            if (std::ranges::all_of(run.slots, agrees)) run.choices.push_back(&choice);
        }
        run.sizesKnown = run.choices.size() == 2;
        if (run.sizesKnown) run.choices.erase(run.choices.begin());
    }
}

/// A sink in memory aligns addresses and zeroes the gaps, so the offsets are `first` past a multiple of `alignment`.
/// It may also save more than it used.
struct Sink {
    std::uint64_t alignment = 1;
    std::uint64_t first = 0;
};

/// One run, placed in the buffer after the runs before it.
struct Placement {
    std::shared_ptr<const Placement> before;
    const Choice* choice = nullptr;
    std::vector<Bytes> places;  ///< by slot
    std::uint64_t end = 0;
    bool confirmed = false;  ///< an output lies where its table says, or equals the op's result that it repeats
};

/// What speaks for a way to read the whole buffer, from least to most.
enum class Support { None, Zeros, ZerosAtUsualAlignment, Length, Confirmed };

class LayoutSearch {
public:
    explicit LayoutSearch(const FileHandle& buffer) : buffer_(buffer), bytes_(buffer->bytes()) {}

    void search(const std::vector<RunSlots>& runs) {
        for (const std::uint64_t alignment : {1, 16, 32, 64, 128}) {
            for (std::uint64_t first = 0; first < alignment; first += 4) {
                for (const auto& last : placeAll(runs, {alignment, first})) consider(runs, *last, alignment);
            }
        }
    }

    /// The tensor of each slot, by run. Empty if nothing fits.
    std::vector<std::vector<Slot>> take() {
        if (ambiguous_) fail("the program's tensors fit {} in more than one way", buffer_->path().string());
        return std::move(best_);
    }

private:
    std::vector<std::shared_ptr<const Placement>> placeAll(const std::vector<RunSlots>& runs, Sink sink) {
        std::vector<std::shared_ptr<const Placement>> open = {nullptr};
        for (const RunSlots& run : runs) {
            for (const auto& before : std::exchange(open, {})) {
                for (const Choice* choice : run.choices) {
                    Placement placed{before, choice, {}, before ? before->end : 0};
                    const auto isSame = [&](const std::shared_ptr<const Placement>& other) {
                        return other->before == before && std::ranges::all_of(run.slots, [&](const Slot& slot) {
                                   return run.describe(slot, choice).shape() ==
                                          run.describe(slot, other->choice).shape();
                               });
                    };
                    if (!place(run, sink, placed) || std::ranges::any_of(open, isSame)) continue;
                    if (open.size() == mostOpen) return {};
                    open.push_back(std::make_shared<const Placement>(std::move(placed)));
                }
            }
        }
        return open;
    }

    /// Whether the buffer bears it out.
    bool place(const RunSlots& run, Sink sink, Placement& placed) {
        bool telling = false;
        for (const Slot& slot : run.slots) {
            if (++steps_ > mostSteps)
                fail("there are too many sizes to try; the limit is {} steps", grouped(mostSteps));
            const std::uint64_t size = !slot.inBuffer                      ? 0
                                       : slot.sizeUnknown && placed.choice ? run.sizes->bytesOf(*placed.choice, slot.id)
                                                                           : slot.tensor.extent();
            Bytes& bytes = placed.places.emplace_back();
            if (size == 0) continue;
            const std::uint64_t gap = (sink.first + sink.alignment - placed.end % sink.alignment) % sink.alignment;
            const std::uint64_t start = placed.end + gap;
            bytes = subrange(bytes_, start, size).value_or(Bytes());
            if (bytes.empty() || !holdsOnlyZeros(bytes_.subspan(placed.end, gap)) ||
                (slot.knownOffset >= 0 && std::cmp_not_equal(slot.knownOffset, start)) ||
                (slot.repeats >= 0 && asText(bytes) != asText(placed.places[slot.repeats])))
                return false;
            placed.end = start + size;
            if (slot.step >= 0) continue;

            placed.confirmed =
                placed.confirmed || slot.knownOffset >= 0 || (slot.repeats >= 0 && !holdsOnlyZeros(bytes));
            // Among many sizes, one would match a short or a constant value by chance.
            constexpr std::uint64_t shortestTelling = 8;
            const std::size_t element = sizeOf(slot.tensor.dtype());
            telling = telling || slot.knownOffset >= 0 ||
                      (slot.repeats >= 0 && size >= shortestTelling &&
                       asText(bytes.subspan(element)) != asText(bytes.first(size - element)));
        }
        return run.sizesKnown || !placed.choice || telling;
    }

    Support supportOf(const std::vector<RunSlots>& runs, const Placement& last, std::uint64_t alignment) const {
        if (last.end == 0) return Support::None;
        if (last.confirmed) return Support::Confirmed;
        if (last.end == bytes_.size()) return Support::Length;
        // Zeros would bear out sizes that are too large just as well. A sink that does not align saves no spare room.
        if (alignment == 1 || !std::ranges::all_of(runs, &RunSlots::sizesKnown) ||
            holdsOnlyZeros(bytes_.first(last.end)) || !holdsOnlyZeros(bytes_.subspan(last.end)))
            return Support::None;
        constexpr std::uint64_t usualAlignment = 64;
        return alignment == usualAlignment ? Support::ZerosAtUsualAlignment : Support::Zeros;
    }

    void consider(const std::vector<RunSlots>& runs, const Placement& last, std::uint64_t alignment) {
        const Support support = supportOf(runs, last, alignment);
        if (support == Support::None || support < support_) return;
        std::vector<std::vector<Slot>> filled(runs.size());
        const Placement* placed = &last;
        for (std::size_t index = runs.size(); index-- > 0; placed = placed->before.get()) {
            filled[index] = runs[index].slots;
            for (std::size_t i = 0; i < filled[index].size(); ++i) {
                Slot& slot = filled[index][i];
                slot.tensor = runs[index].describe(slot, placed->choice);
                if (slot.inBuffer) slot.tensor = slot.tensor.over(placed->places[i], buffer_);
            }
        }
        const auto same = [](const Slot& a, const Slot& b) {
            return a.tensor.shape() == b.tensor.shape() && a.inBuffer == b.inBuffer &&
                   (a.tensor.bytes().data() == b.tensor.bytes().data() || identical(a.tensor, b.tensor));
        };
        if (support > support_) {
            support_ = support;
            best_ = std::move(filled);
            ambiguous_ = false;
        } else if (!std::ranges::equal(filled, best_,
                                       [&](auto& a, auto& b) { return std::ranges::equal(a, b, same); })) {
            ambiguous_ = true;
        }
    }

    static constexpr std::size_t mostOpen = 32;
    static constexpr std::int64_t mostSteps = 100'000'000;

    FileHandle buffer_;
    Bytes bytes_;
    std::int64_t steps_ = 0;
    Support support_ = Support::None;
    std::vector<std::vector<Slot>> best_;
    bool ambiguous_ = false;
};

}  // namespace

bool damagesDump(const Tensor& tensor) {
    return tensor.isComplex() || !stockRuntimeLogs(tensor.dtype());
}

void recoverTensors(Capture& capture, const std::vector<DumpValue>& survivors, const FileHandle& buffer) {
    if (!capture.program) fail("only the program says what the buffer holds, and none fits");
    if (capture.runs.empty()) fail("it records no inference");
    if (std::ranges::any_of(capture.runs, [&](const Run& run) { return !capture.planOf(run); }))
        fail("a run fits no method of the program");
    if (!buffer) fail("there is no debug buffer");
    LayoutSearch search(buffer);
    std::uint64_t expected = 0;
    bool untold = false;
    for (const Guess guess : {Guess{}, Guess{.listsStop = false}, Guess{.intermediates = false}}) {
        auto runs = SlotLister(capture, survivors, guess).list();
        if (!runs) continue;
        std::map<int, DynamicSizes> sizes;
        offerSizes(capture, *runs, sizes);
        search.search(*runs);
        if (expected > 0) continue;
        for (const RunSlots& run : *runs) {
            for (const Slot& slot : run.slots) expected += slot.inBuffer ? slot.tensor.extent() : 0;
            untold = untold || (run.sizes && run.sizes->choices().empty());
        }
    }
    std::vector<std::vector<Slot>> filled = search.take();
    if (filled.empty() && untold)
        fail("some sizes are dynamic, and {}", capture.record
                                                   ? "do not follow from those of the inputs by sums and products"
                                                   : "only the ETRecord says which");
    if (filled.empty()) {
        fail("the sizes do not add up: {} has {} bytes, {}", buffer->path().string(),
             grouped(std::ssize(buffer->bytes())),
             expected == 0 ? "and what is left of the dump does not agree with the program"
                           : fmt::format("the program's tensors take {} before padding, and no layout of them fits",
                                         grouped(static_cast<std::int64_t>(expected))));
    }
    for (std::size_t index = 0; index < filled.size(); ++index) {
        Run& run = capture.runs[index];
        for (Slot& slot : filled[index]) {
            if (slot.step < 0) {
                run.outputs.push_back(std::move(slot.tensor));
                continue;
            }
            Step& step = run.steps[slot.step];
            if (step.outputCount == 0) step.firstTensor = static_cast<std::uint32_t>(run.tensors.size());
            ++step.outputCount;
            run.tensors.push_back(std::move(slot.tensor));
        }
    }
}

}  // namespace etscope
