#include "core/formats/executorch/program.h"

#include "core/base/zip.h"
#include "core/formats/executorch/program_roles.h"
#include "core/formats/flatbuffer.h"
#include "core/formats/tensors/safetensors.h"
#include "core/formats/tensors/torch_save.h"
#include "schema/program_generated.h"

namespace etscope {
namespace {

namespace stored = wire::program;
using Kind = ProgramValue::Kind;

class ProgramReader {
public:
    ProgramReader(const stored::Program& root, Bytes tables, Bytes segments, std::shared_ptr<const void> owner)
        : root_(root), segments_(segments), owner_(std::move(owner)), copier_(tables) {}

    Program read() {
        forEachTable(root_.plans(), [&](const stored::Plan& plan) { program_.methods.push_back(readMethod(plan)); });
        forEachTable(root_.named(), [&](const stored::NamedSegment& entry) {
            const Bytes bytes = segmentAt(entry.segment());
            program_.named[copier_.text(entry.key())] = rowOfBytes(bytes, owner_);
            program_.missingConstants += bytes.data() == nullptr;
        });
        program_.owner = owner_;
        program_.inlineConstants = hasInlineConstants();
        return std::move(program_);
    }

private:
    bool hasInlineConstants() const { return !root_.constants() || lengthOf(root_.constants()->offsets()) == 0; }

    Bytes indexed(const stored::SegmentIndex& index, std::uint32_t entry) const {
        if (index.segment() >= lengthOf(root_.segments()) || entry >= lengthOf(index.offsets())) return {};
        const stored::Segment& segment = *root_.segments()->Get(index.segment());
        const auto tail = [](Bytes bytes, std::uint64_t from) {
            return bytes.subspan(std::min<std::uint64_t>(from, bytes.size()));
        };
        const Bytes rest = tail(segments_, segment.offset());
        return tail(rest.first(std::min<std::uint64_t>(rest.size(), segment.size())),
                    load<std::uint64_t>(index.offsets()->Data() + std::size_t{8} * entry));
    }

    Bytes blobOf(const stored::BlobRef& blob) const {
        if (blob.in_segment() == 0) {
            const auto* blobs = root_.inline_delegate_blobs();
            return blob.index() < lengthOf(blobs) ? bytesOf(blobs->Get(blob.index())->bytes()) : Bytes();
        }
        return segmentAt(blob.index());
    }

    /// The bytes of a segment, which are empty unless all of it is there.
    Bytes segmentAt(std::uint32_t index) const {
        if (index >= lengthOf(root_.segments())) return {};
        const stored::Segment& segment = *root_.segments()->Get(index);
        return subrange(segments_, segment.offset(), segment.size()).value_or(Bytes());
    }

    Bytes storedBytes(const stored::TensorSlot& slot) const {
        const std::uint32_t entry = slot.data_index();
        if (slot.placement()) {
            const std::uint64_t which = slot.extras() ? slot.extras()->mutable_segment() : 0;
            return which < lengthOf(root_.initial_state()) ? indexed(*root_.initial_state()->Get(which), entry)
                                                           : Bytes();
        }
        if (!hasInlineConstants()) return indexed(*root_.constants(), entry);
        return entry < lengthOf(root_.inline_constants()) ? bytesOf(root_.inline_constants()->Get(entry)->bytes())
                                                          : Bytes();
    }

    ProgramValue readTensor(const stored::TensorSlot& slot) {
        using Storage = ProgramValue::Storage;
        ProgramValue value{Kind::Tensor};
        value.tensor = copier_.orderedTensor(slot);
        value.sizes = static_cast<ProgramValue::Sizes>(std::clamp<int>(slot.dynamism(), 0, 2));
        if (slot.extras()) value.text = copier_.text(slot.extras()->name());
        if (const auto* placement = slot.placement()) {
            value.storage = Storage::Planned;
            value.arena = placement->arena();
            value.offset = std::uint64_t{placement->offset_high()} << 32U | placement->offset_low();
        } else if (slot.extras() && slot.extras()->location() == 1) {
            value.storage = Storage::External;
            return value;
        } else if (slot.data_index() > 0) {
            value.storage = Storage::Constant;
        }
        if (slot.data_index() > 0) {
            value.tensor = value.tensor.over(storedBytes(slot), owner_);
            program_.missingConstants += !value.tensor.hasData();
        }
        return value;
    }

    ProgramValue readValue(const stored::Slot& slot) {
        if (const auto* v = slot.content_as_TensorSlot()) return readTensor(*v);
        if (const auto* v = slot.content_as_Integer()) return {.kind = Kind::Int, .integer = v->value()};
        if (const auto* v = slot.content_as_Flag()) return {.kind = Kind::Bool, .integer = v->value()};
        if (const auto* v = slot.content_as_Real()) return {.kind = Kind::Double, .real = v->value()};
        if (const auto* v = slot.content_as_Text()) return {.kind = Kind::String, .text = copier_.text(v->value())};
        if (const auto* v = slot.content_as_IntegerIds()) return {.kind = Kind::IntList, .ids = ids(v->ids())};
        if (const auto* v = slot.content_as_TensorIds()) return {.kind = Kind::TensorList, .ids = ids(v->ids())};
        if (const auto* v = slot.content_as_OptionalTensorIds())
            return {.kind = Kind::TensorList, .ids = ids(v->ids(), -1)};
        if (const auto* v = slot.content_as_Reals())
            return {.kind = Kind::DoubleList, .items = copier_.list<double>(v->values())};
        if (const auto* v = slot.content_as_Flags())
            return {.kind = Kind::BoolList, .items = copier_.list<double>(v->values())};
        return {};
    }

    int checked(int id, int lowest = 0) const {
        if (id < lowest || id >= valueCount_) fail("it refers to value {}, and the method has {}", id, valueCount_);
        return id;
    }

    template <typename T>
    std::vector<int> ids(const flatbuffers::Vector<T>* vector, int lowest = 0) {
        std::vector<int> result = copier_.list<int>(vector);
        for (const int id : result) checked(id, lowest);
        return result;
    }

    Instruction readInstruction(const stored::Step& step, const stored::Plan& plan, const Method& method) {
        if (const auto* call = step.action_as_RunKernel()) {
            if (static_cast<std::uint32_t>(call->kernel()) >= lengthOf(plan.kernels()))
                fail("it calls operator {}, which it does not list", call->kernel());
            const stored::Kernel& kernel = *plan.kernels()->Get(call->kernel());
            const std::string overload = copier_.text(kernel.overload());
            return {OpKind::Kernel, copier_.text(kernel.name()) + (overload.empty() ? "" : "." + overload),
                    ids(call->args())};
        }
        if (const auto* call = step.action_as_RunDelegate()) {
            if (static_cast<std::size_t>(call->delegate()) >= method.delegates.size())
                fail("it calls delegate {}, which it does not list", call->delegate());
            std::uint64_t scratchBytes = 0;
            forEachTable(call->scratch(), [&](const stored::Scratch& scratch) { scratchBytes += scratch.bytes(); });
            return {.kind = OpKind::Delegate,
                    .name = copier_.text(plan.delegates()->Get(call->delegate())->backend()),
                    .inputs = ids(call->args()),
                    .delegate = call->delegate(),
                    .scratchBytes = scratchBytes};
        }
        if (const auto* move = step.action_as_Move())
            return {OpKind::Move, "MOVE_CALL", {checked(move->source())}, {checked(move->destination())}};
        if (const auto* jump = step.action_as_JumpUnless())
            return {OpKind::Jump, "JF_CALL", {checked(jump->condition())}};
        if (step.action_as_Free()) return {OpKind::Free, "FREE_CALL"};
        fail("it has an instruction of the unknown kind {}", static_cast<int>(step.action_type()));
    }

    Method readMethod(const stored::Plan& plan) {
        Method method;
        method.name = copier_.text(plan.name());
        valueCount_ = static_cast<int>(lengthOf(plan.values()));
        method.values.reserve(valueCount_);
        forEachTable(plan.values(), [&](const auto& slot) { method.values.push_back(readValue(slot)); });
        method.inputs = ids(plan.inputs());
        method.outputs = ids(plan.outputs());
        method.arenaBytes = copier_.list<std::int64_t>(plan.arena_sizes());
        forEachTable(plan.delegates(), [&](const stored::Delegate& source) {
            Delegate& delegate = method.delegates.emplace_back();
            delegate.backend = copier_.text(source.backend());
            if (source.blob()) delegate.blob = blobOf(*source.blob());
            forEachTable(source.options(), [&](const stored::Option& option) {
                delegate.compileSpecs.emplace_back(copier_.text(option.key()),
                                                   asText(copier_.list<std::uint8_t>(option.value())));
            });
        });
        if (lengthOf(plan.chains()) > 1)
            fail("the method {} has several instruction chains, which no exporter writes", method.name);
        forEachTable(plan.chains(), [&](const stored::Chain& chain) {
            forEachTable(chain.steps(),
                         [&](const auto& step) { method.instructions.push_back(readInstruction(step, plan, method)); });
            // Some kinds of instruction add no trace, and then the list cannot be lined up.
            if (lengthOf(chain.traces()) != method.instructions.size()) return;
            auto instruction = method.instructions.begin();
            forEachTable(chain.traces(), [&](const stored::Trace& trace) {
                forEachTable(trace.frames(), [&](const stored::Frame& frame) {
                    instruction->source.stack.push_back({copier_.text(frame.file()), frame.line(),
                                                         copier_.text(frame.function()), copier_.text(frame.text())});
                });
                ++instruction;
            });
        });
        separateOutputs(method);
        return method;
    }

    const stored::Program& root_;
    Bytes segments_;
    std::shared_ptr<const void> owner_;
    FieldCopier copier_;
    Program program_;
    int valueCount_ = 0;
};

/// What people find under a name that ends in .pte; empty if it is none of those.
std::string_view otherKindOfModel(Bytes bytes) {
    // A ZIP names its first entry near its start.
    constexpr std::size_t startBytes = 512;
    const std::string_view start = asText(bytes).substr(0, startBytes);
    if (looksLikeTorchSave(bytes))
        return "a PyTorch file, from torch.save, TorchScript or torch.export. The model has yet to go through "
               "to_executorch()";
    if (looksLikeZip(bytes) && (contains(start, "archive_format") || contains(start, "/data/") ||
                                contains(start, "serialized_exported_program")))
        return "a PyTorch file, from torch.export. The model has yet to go through to_executorch()";
    if (looksLikeZip(bytes)) return "a ZIP archive";
    if (looksLikeSafetensors(bytes)) return "weights in the safetensors format";
    if (hasMagic(bytes, 0, "GGUF")) return "a GGUF file";
    if (hasMagic(bytes, 4, "TFL3")) return "a LiteRT model";
    if (start.starts_with("version https://git-lfs")) return "a Git LFS pointer. Fetch the file with git lfs pull";
    if (contains(lowerCase(start), "<html") || contains(lowerCase(start), "<!doctype html"))
        return "a web page. Download the file itself";
    return {};
}

}  // namespace

void Instruction::setOutputCount(std::size_t count) {
    inputs.insert(inputs.end(), outputs.begin(), outputs.end());
    const auto first = inputs.end() - static_cast<std::ptrdiff_t>(std::min(count, inputs.size()));
    outputs.assign(first, inputs.end());
    inputs.erase(first, inputs.end());
}

std::uint64_t Method::plannedBytes() const {
    std::uint64_t total = 0;
    for (std::size_t arena = 1; arena < arenaBytes.size(); ++arena)
        total += std::max<std::int64_t>(arenaBytes[arena], 0);
    return total;
}

bool Method::hasControlFlow() const {
    return std::ranges::count(instructions, OpKind::Jump, &Instruction::kind) > 0;
}

std::vector<std::string> Method::backends() const {
    std::vector<std::string> names;
    for (const Delegate& delegate : delegates) {
        if (std::find(names.begin(), names.end(), delegate.backend) == names.end()) names.push_back(delegate.backend);
    }
    return names;
}

std::vector<int> Method::expanded(const std::vector<int>& ids) const {
    std::vector<int> result;
    for (const int id : ids) {
        if (values[id].kind == Kind::TensorList) {
            result.insert(result.end(), values[id].ids.begin(), values[id].ids.end());
        } else {
            result.push_back(id);
        }
    }
    return result;
}

bool Program::sharesState() const {
    std::vector<std::int64_t> sizes;
    for (const Method& method : methods) {
        if (method.arenaBytes.size() == stateArena + 1) sizes.push_back(method.arenaBytes[stateArena]);
    }
    return sizes.size() > 1 && sizes[0] > 0 && std::ranges::count(sizes, sizes[0]) == std::ssize(sizes);
}

bool looksLikeProgram(Bytes bytes) {
    return hasMagic(bytes, 4, "ET12");
}

Program readProgram(Bytes bytes, const std::shared_ptr<const void>& owner) {
    if (!looksLikeProgram(bytes)) {
        const std::string_view other = otherKindOfModel(bytes);
        if (!other.empty()) fail("it is not an ExecuTorch program, but {}", other);
        fail("it is not an ExecuTorch program: the identifier ET12 is missing");
    }
    if (reinterpret_cast<std::uintptr_t>(bytes.data()) % 8 != 0) fail("its program is not aligned");
    Bytes tables = bytes;
    Bytes segments;
    if (hasMagic(bytes, ProgramHeader::magicAt, ProgramHeader::magic)) {
        if (bytes.size() < ProgramHeader::segmentsSizeAt ||
            load<std::uint32_t>(&bytes[ProgramHeader::lengthAt]) < ProgramHeader::shortest)
            fail("its header is cut short");
        const auto size = load<std::uint64_t>(&bytes[ProgramHeader::tablesSizeAt]);
        if (size > bytes.size()) fail("it is cut short: its tables need {} bytes and it has {}", size, bytes.size());
        tables = bytes.first(size);
        const auto base = load<std::uint64_t>(&bytes[ProgramHeader::segmentsAt]);
        if (base > 0 && base <= bytes.size()) segments = bytes.subspan(base);
    }
    if (!verifies<stored::Program>(tables)) failUnverified();
    Program program = ProgramReader(*stored::GetProgram(tables.data()), tables, segments, owner).read();
    program.bytes = bytes;
    program.tables = tables;
    return program;
}

}  // namespace etscope
