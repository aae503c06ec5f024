#include "core/formats/executorch/program_edit.h"

#include <ostream>

#include "core/formats/flatbuffer_patch.h"
#include "schema/program_generated.h"

namespace etscope {
namespace {

namespace pte = wire::program;
template <typename T>
using Written = flatbuffers::Offset<T>;

constexpr std::uint64_t segmentAlignment = 128;

class ProgramEditor {
public:
    ProgramEditor(const Program& program, const ProgramEdit& edit)
        : program_(program),
          edit_(edit),
          root_(*pte::GetProgram(program.tables.data())),
          patch_(program.tables),
          builder_(patch_.builder),
          segments_(patch_.keptEach(root_.segments())),
          hasHeader_(hasMagic(program.bytes, ProgramHeader::magicAt, ProgramHeader::magic)),
          oldBase_(hasHeader_ ? load<std::uint64_t>(&program.bytes[ProgramHeader::segmentsAt]) : 0),
          base_(oldBase_ > 0 ? oldBase_ : roundedUp(program.bytes.size(), segmentAlignment)),
          end_(std::max(base_, program.bytes.size())) {}

    EditedProgram run() {
        const std::uint32_t headerSize =
            hasHeader_ ? load<std::uint32_t>(&program_.bytes[ProgramHeader::lengthAt]) : ProgramHeader::longest;
        if (root_.version() != 0 || headerSize > ProgramHeader::longest)
            fail("it is of a newer format than this etscope can keep whole");
        if (program_.missingConstants > 0 || oldBase_ > program_.bytes.size()) fail("it is cut short");
        // A loader may map the segments, so they keep their place within a page.
        constexpr std::uint64_t largestPage = 16384;
        const std::uint64_t alignment = std::clamp(oldBase_ & (~oldBase_ + 1), segmentAlignment, largestPage);
        std::vector<std::uint8_t> front = patch_.finish(newRoot(), alignment, headerSize);
        const bool hasSegments = oldBase_ > 0 || !back_.empty();
        std::ranges::copy(ProgramHeader::magic, &front[ProgramHeader::magicAt]);
        store(&front[ProgramHeader::lengthAt], headerSize);
        store<std::uint64_t>(&front[ProgramHeader::tablesSizeAt], front.size() + program_.tables.size());
        store<std::uint64_t>(&front[ProgramHeader::segmentsAt], hasSegments ? front.size() + base_ : 0);
        if (headerSize == ProgramHeader::longest)
            store<std::uint64_t>(&front[ProgramHeader::segmentsSizeAt], hasSegments ? end_ - base_ : 0);
        return {std::move(front), program_.bytes, std::move(back_)};
    }

private:
    Written<pte::Program> newRoot() {
        FlatBufferPatch::requireKnownFields(root_, pte::Program::VT_NAMED, "its main table");
        auto plans = patch_.keptEach(root_.plans());
        plans[edit_.method] = newPlan(*root_.plans()->Get(edit_.method));
        const auto allPlans = builder_.CreateVector(plans);
        const auto segments = builder_.CreateVector(segments_);
        return pte::CreateProgram(builder_, root_.version(), allPlans, patch_.kept(root_.inline_constants()),
                                  patch_.kept(root_.inline_delegate_blobs()), segments, patch_.kept(root_.constants()),
                                  patch_.kept(root_.initial_state()), patch_.kept(root_.named()));
    }

    Written<pte::Plan> newPlan(const pte::Plan& plan) {
        FlatBufferPatch::requireKnownFields(plan, pte::Plan::VT_ARENA_DEVICES, "the method");
        forEachTable(plan.arena_devices(), [](const pte::ArenaDevice& arena) {
            if (arena.device() != 0) fail("the method plans memory on another device than the CPU");
        });
        auto slots = patch_.keptEach(plan.values());
        for (const auto& [id, place] : edit_.moved) slots[id] = movedSlot(*plan.values()->Get(id), place);
        for (const ProgramEdit::NewTensor& tensor : edit_.added) slots.push_back(newSlot(tensor));
        delegates_ = patch_.keptEach(plan.delegates());
        const auto chains = builder_.CreateVector(std::vector{newChain(plan, *plan.chains()->Get(0))});
        const auto allSlots = builder_.CreateVector(slots);
        const auto outputs = patch_.extended(plan.outputs(), edit_.moreOutputs);
        const auto delegates = builder_.CreateVector(delegates_);
        const auto arenas = builder_.CreateVector(edit_.arenaBytes);
        return pte::CreatePlan(builder_, patch_.kept(plan.name()), patch_.kept(plan.nesting()), allSlots,
                               patch_.kept(plan.inputs()), outputs, chains, patch_.kept(plan.kernels()), delegates,
                               arenas, patch_.kept(plan.arena_devices()));
    }

    Written<pte::Placement> placement(ArenaPlace place) {
        return pte::CreatePlacement(builder_, place.arena, static_cast<std::uint32_t>(place.offset),
                                    static_cast<std::uint32_t>(place.offset >> 32U));
    }

    Written<pte::Slot> movedSlot(const pte::Slot& slot, ArenaPlace place) {
        const pte::TensorSlot& tensor = *slot.content_as_TensorSlot();
        FlatBufferPatch::requireKnownFields(slot, pte::Slot::VT_CONTENT, "a value");
        FlatBufferPatch::requireKnownFields(tensor, pte::TensorSlot::VT_EXTRAS, "a tensor");
        FlatBufferPatch::requireKnownFields(*tensor.placement(), pte::Placement::VT_OFFSET_HIGH, "a tensor's place");
        const auto moved =
            pte::CreateTensorSlot(builder_, tensor.dtype(), tensor.storage_offset(), patch_.kept(tensor.sizes()),
                                  patch_.kept(tensor.dim_order()), tensor.requires_grad(), tensor.data_index(),
                                  placement(place), tensor.layout(), tensor.dynamism(), patch_.kept(tensor.extras()));
        return pte::CreateSlot(builder_, pte::Content::TensorSlot, moved.Union());
    }

    Written<pte::Slot> newSlot(const ProgramEdit::NewTensor& tensor) {
        const Shape& shape = tensor.layout.shape();
        const auto sizes = builder_.CreateVector(std::vector<std::int32_t>(shape.begin(), shape.end()));
        const auto order = builder_.CreateVector(tensor.order);
        const auto place = placement(tensor.place);
        pte::TensorSlotBuilder slot(builder_);
        slot.add_dtype(static_cast<std::int8_t>(tensor.layout.dtype()));
        slot.add_sizes(sizes);
        slot.add_dim_order(order);
        slot.add_placement(place);
        slot.add_dynamism(
            static_cast<std::int8_t>(tensor.bounded ? ProgramValue::Sizes::UpperBound : ProgramValue::Sizes::Fixed));
        return pte::CreateSlot(builder_, pte::Content::TensorSlot, slot.Finish().Union());
    }

    Written<pte::Chain> newChain(const pte::Plan& plan, const pte::Chain& chain) {
        FlatBufferPatch::requireKnownFields(chain, pte::Chain::VT_TRACES, "the list of instructions");
        std::map<int, int> callers;
        for (const Instruction& call : program_.methods[edit_.method].instructions) ++callers[call.delegate];
        auto steps = patch_.keptEach(chain.steps());
        for (const auto& [instruction, change] : edit_.calls) {
            const pte::Step& step = *chain.steps()->Get(instruction);
            const pte::RunDelegate& call = *step.action_as_RunDelegate();
            FlatBufferPatch::requireKnownFields(step, pte::Step::VT_ACTION, "an instruction");
            FlatBufferPatch::requireKnownFields(call, pte::RunDelegate::VT_ARGS, "a delegate call");
            // Calls with equal blobs share one entry, which the others still need.
            int index = call.delegate();
            if (--callers[index] > 0) {
                index = static_cast<int>(delegates_.size());
                delegates_.emplace_back();
            }
            delegates_[index] = newDelegate(*plan.delegates()->Get(call.delegate()), change.blob);
            const auto longer =
                pte::CreateRunDelegate(builder_, index, patch_.extended(call.args(), change.moreArguments));
            steps[instruction] = pte::CreateStep(builder_, pte::Action::RunDelegate, longer.Union());
        }
        const auto outputs = patch_.extended(chain.outputs(), edit_.moreOutputs);
        return pte::CreateChain(builder_, patch_.kept(chain.inputs()), outputs, builder_.CreateVector(steps),
                                patch_.kept(chain.traces()));
    }

    /// Its blob becomes a segment at the end of the file.
    Written<pte::Delegate> newDelegate(const pte::Delegate& delegate, Bytes blob) {
        FlatBufferPatch::requireKnownFields(delegate, pte::Delegate::VT_OPTIONS, "a delegate");
        FlatBufferPatch::requireKnownFields(*delegate.blob(), pte::BlobRef::VT_INDEX, "a delegate");
        const std::uint64_t start = roundedUp(end_, segmentAlignment);
        back_.resize(start - program_.bytes.size());
        back_.insert(back_.end(), blob.begin(), blob.end());
        end_ = start + blob.size();
        const auto reference = pte::CreateBlobRef(builder_, 1, static_cast<std::uint32_t>(segments_.size()));
        segments_.push_back(pte::CreateSegment(builder_, start - base_, blob.size()));
        return pte::CreateDelegate(builder_, patch_.kept(delegate.backend()), reference,
                                   patch_.kept(delegate.options()));
    }

    const Program& program_;
    const ProgramEdit& edit_;
    const pte::Program& root_;
    FlatBufferPatch patch_;
    flatbuffers::FlatBufferBuilder& builder_;
    std::vector<Written<pte::Segment>> segments_;
    std::vector<Written<pte::Delegate>> delegates_;
    std::vector<std::uint8_t> back_;
    bool hasHeader_;
    // These count from the start of the original.
    std::uint64_t oldBase_;
    std::uint64_t base_;
    std::uint64_t end_;
};

}  // namespace

void EditedProgram::write(std::ostream& out) const {
    out << asText(front) << asText(original) << asText(back);
}

EditedProgram editProgram(const Program& program, const ProgramEdit& edit) {
    return ProgramEditor(program, edit).run();
}

}  // namespace etscope
