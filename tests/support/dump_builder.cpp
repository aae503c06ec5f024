#include "tests/support/dump_builder.h"

#include "core/base/text.h"
#include "schema/etdump_generated.h"
#include "schema/etdump_v01_generated.h"

namespace etscope::test {
namespace {

namespace now = wire::dump;
namespace old = wire::dump01;
using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;
using Entry = DumpBuilder::Entry;
using EntryKind = Entry::Kind;

int chainOf(const Entry& entry) {
    return entry.instruction == noInstruction ? -1 : 0;
}

int backendNumber(const Entry& entry) {
    return static_cast<int>(parseInteger(entry.backendId).value_or(-1));
}

const char* backendName(const Entry& entry) {
    return entry.backendId.empty() || backendNumber(entry) != -1 ? nullptr : entry.backendId.c_str();
}

/// Both layouts have a span with the same fields.
template <typename Create, typename Metadata = std::nullptr_t>
auto writeSpan(FlatBufferBuilder& out, const Entry& entry, Create create, Metadata metadata = nullptr) {
    return create(out, entry.name.empty() ? nullptr : entry.name.c_str(), chainOf(entry),
                  std::max(entry.instruction, 0), backendNumber(entry), backendName(entry), metadata, entry.start,
                  entry.end);
}

Offset<now::Payload> writePayload(FlatBufferBuilder& out, const Entry& entry) {
    if (entry.kind == EntryKind::Scalar) {
        const std::uint8_t* bytes = entry.scalar.bytes().data();
        switch (entry.scalar.dtype()) {
        case DType::Int64: return now::CreatePayload(out, 1, 0, 0, now::CreateBoxedInt(out, load<std::int64_t>(bytes)));
        case DType::Bool: return now::CreatePayload(out, 2, 0, 0, 0, 0, 0, now::CreateBoxedBool(out, *bytes != 0));
        case DType::Float32: return now::CreatePayload(out, 3, 0, 0, 0, now::CreateBoxedFloat(out, load<float>(bytes)));
        default: return now::CreatePayload(out, 4, 0, 0, 0, 0, now::CreateBoxedDouble(out, load<double>(bytes)));
        }
    }
    std::vector<Offset<now::TensorRef>> items;
    items.reserve(entry.tensors.size());
    for (const auto& item : entry.tensors)
        items.push_back(now::CreateTensorRefDirect(out, item.dtype, &item.sizes, &item.strides, item.offset));
    const auto isOutput = entry.instruction == noInstruction ? now::CreateBoxedBool(out, true) : 0;
    if (entry.kind == EntryKind::Tensor) return now::CreatePayload(out, 5, items[0], 0, 0, 0, 0, 0, isOutput);
    return now::CreatePayload(out, 6, 0, now::CreateTensorRefsDirect(out, &items), 0, 0, 0, 0, isOutput);
}

Offset<now::Entry> writeEntry(FlatBufferBuilder& out, const Entry& entry) {
    const std::vector<std::uint8_t> metadata(entry.metadata.begin(), entry.metadata.end());
    if (entry.kind == EntryKind::Span)
        return now::CreateEntry(out,
                                writeSpan(out, entry, now::CreateSpanDirect, metadata.empty() ? nullptr : &metadata));
    if (entry.kind == EntryKind::Allocation)
        return now::CreateEntry(out, 0, now::CreateAllocation(out, entry.instruction, entry.end));
    return now::CreateEntry(
        out, 0, 0,
        now::CreateLoggedDirect(out, chainOf(entry), std::max(entry.instruction, 0), writePayload(out, entry),
                                backendNumber(entry), backendName(entry)));
}

std::string dumpBytes(const FlatBufferBuilder& out) {
    return std::string(asText({out.GetBufferPointer(), out.GetSize()}));
}

}  // namespace

Tensor floats(std::vector<float> values) {
    const auto count = std::ssize(values);
    return Tensor::owning(DType::Float32, {count}, std::move(values));
}

DumpBuilder& DumpBuilder::block(std::string name, int testCase, std::vector<std::string> allocators) {
    blocks_.push_back({std::move(name), testCase, std::move(allocators)});
    blockStart_ = clock_++;
    return *this;
}

DumpBuilder& DumpBuilder::add(Entry entry) {
    blocks_.back().entries.push_back(std::move(entry));
    return *this;
}

DumpBuilder::Reference DumpBuilder::store(const Tensor& tensor) {
    buffer_ += '\0';  // the runtime's file sink does not align
    const std::int64_t offset = tensor.count() == 0 ? -1 : std::ssize(buffer_);
    buffer_ += asText(tensor.bytes());
    return {static_cast<int>(tensor.dtype()), tensor.shape(), tensor.strides(), offset};
}

DumpBuilder& DumpBuilder::span(std::string name, int instruction, std::uint64_t start, std::uint64_t end) {
    return add({EntryKind::Span, instruction, std::move(name), "", start, end});
}

DumpBuilder& DumpBuilder::backendSpan(std::string id, int instruction, std::uint64_t start, std::uint64_t end,
                                      std::string metadata) {
    return add({EntryKind::Span, instruction, "", std::move(id), start, end, {}, {}, std::move(metadata)});
}

DumpBuilder& DumpBuilder::allocation(int allocator, std::uint64_t bytes) {
    return add({.kind = EntryKind::Allocation, .instruction = allocator, .end = bytes});
}

DumpBuilder& DumpBuilder::tensor(int instruction, const Tensor& tensor, std::string backendId) {
    return add({EntryKind::Tensor, instruction, "", std::move(backendId), 0, 0, {store(tensor)}});
}

DumpBuilder& DumpBuilder::list(int instruction, const std::vector<Tensor>& tensors) {
    Entry entry{EntryKind::List, instruction};
    for (const Tensor& item : tensors) entry.tensors.push_back(store(item));
    return add(std::move(entry));
}

DumpBuilder& DumpBuilder::scalar(int instruction, const Tensor& value) {
    return add({.kind = EntryKind::Scalar, .instruction = instruction, .scalar = value});
}

DumpBuilder& DumpBuilder::reference(int instruction, Reference reference) {
    return add({.kind = EntryKind::Tensor, .instruction = instruction, .tensors = {std::move(reference)}});
}

DumpBuilder& DumpBuilder::kernel(int instruction, const std::string& op, const std::vector<Tensor>& outputs) {
    for (const Tensor& output : outputs) tensor(instruction, output);
    clock_ += 10;
    return span("native_call_" + op, instruction, clock_ - 9, clock_ - 2)
        .span("OPERATOR_CALL", instruction, clock_ - 10, clock_ - 1);
}

DumpBuilder& DumpBuilder::delegate(int instruction, const std::vector<Tensor>& arguments) {
    for (const Tensor& argument : arguments) tensor(instruction, argument);
    clock_ += 10;
    return span("DELEGATE_CALL", instruction, clock_ - 10, clock_ - 1);
}

DumpBuilder& DumpBuilder::finishRun(const std::vector<Tensor>& outputs) {
    span("Method::execute", noInstruction, blockStart_, clock_++);
    for (const Tensor& output : outputs) tensor(noInstruction, output);
    return *this;
}

std::string DumpBuilder::dump(bool sizePrefix) const {
    FlatBufferBuilder out;
    std::vector<Offset<now::Block>> blocks;
    for (const Block& block : blocks_) {
        std::vector<Offset<now::AllocatorName>> names(block.allocators.size());
        for (std::size_t i = 0; i < names.size(); ++i)
            names[i] = now::CreateAllocatorNameDirect(out, block.allocators[i].c_str());
        std::vector<Offset<now::Entry>> entries(block.entries.size());
        for (std::size_t i = 0; i < entries.size(); ++i) entries[i] = writeEntry(out, block.entries[i]);
        blocks.push_back(now::CreateBlockDirect(out, block.name.c_str(), block.testCase,
                                                names.empty() ? nullptr : &names,
                                                entries.empty() ? nullptr : &entries));
    }
    const auto root = now::CreateDumpDirect(out, 0, &blocks);
    if (sizePrefix) {
        now::FinishSizePrefixedDumpBuffer(out, root);
    } else {
        now::FinishDumpBuffer(out, root);
    }
    return dumpBytes(out);
}

std::string DumpBuilder::oldDump() const {
    FlatBufferBuilder out;
    std::vector<Offset<old::Block>> blocks;
    for (const Block& block : blocks_) {
        std::vector<Offset<old::AllocatorName>> names(block.allocators.size());
        for (std::size_t i = 0; i < names.size(); ++i)
            names[i] = old::CreateAllocatorNameDirect(out, block.allocators[i].c_str());
        std::vector<Offset<old::Entry>> entries;
        for (const Entry& entry : block.entries) {
            if (entry.kind == EntryKind::Span)
                entries.push_back(old::CreateEntry(out, writeSpan(out, entry, old::CreateSpanDirect)));
            if (entry.kind == EntryKind::Allocation)
                entries.push_back(old::CreateEntry(out, 0, old::CreateAllocation(out, entry.instruction, entry.end)));
        }
        blocks.push_back(old::CreateBlockDirect(out, block.name.c_str(), names.empty() ? nullptr : &names, &entries));
    }
    old::FinishSizePrefixedDumpBuffer(out, old::CreateDumpDirect(out, 0, &blocks));
    return dumpBytes(out);
}

void DumpBuilder::save(const Path& folder) const {
    writeFile(folder / "etdump.etdp", dump());
    writeFile(folder / "debug_output.bin", buffer_);
}

}  // namespace etscope::test
