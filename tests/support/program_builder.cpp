#include "tests/support/program_builder.h"

#include <algorithm>
#include <numeric>

#include "schema/bundle_generated.h"
#include "schema/program_generated.h"
#include "schema/tensor_data_generated.h"
#include "schema/tensor_data_v06_generated.h"

namespace etscope::test {
namespace {

namespace fb = wire::program;
using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;
using Kind = ProgramValue::Kind;
using Storage = ProgramValue::Storage;

/// A tensor's description in the types that the files use.
struct Layout {
    std::int8_t dtype;
    std::vector<int> sizes;
    std::vector<std::uint8_t> order;

    explicit Layout(const Tensor& tensor)
        : dtype(static_cast<std::int8_t>(tensor.dtype())),
          sizes(tensor.shape().begin(), tensor.shape().end()),
          order(sizes.size()) {
        std::iota(order.begin(), order.end(), 0);
        std::stable_sort(order.begin(), order.end(),
                         [&](int a, int b) { return tensor.strides()[a] > tensor.strides()[b]; });
    }
};

std::string finished(const FlatBufferBuilder& out) {
    return std::string(asText({out.GetBufferPointer(), out.GetSize()}));
}

/// Puts a header of 64-bit fields after the identifier. Its length keeps what follows aligned.
std::string withHeader(std::string tables, const char* magic, const std::vector<std::uint64_t>& fields) {
    const auto length = static_cast<std::uint32_t>(8 + 8 * fields.size());
    std::string header(magic);
    header.append(reinterpret_cast<const char*>(&length), 4);
    header.append(reinterpret_cast<const char*>(fields.data()), 8 * fields.size());
    const std::uint32_t root = load<std::uint32_t>(asBytes(tables).data()) + length;
    std::memcpy(tables.data(), &root, 4);
    return tables.insert(8, header);
}

Offset<fb::Slot> writeSlot(FlatBufferBuilder& out, const ProgramValue& value, std::vector<Bytes>& constants) {
    const auto slot = [&](fb::Content kind, auto content) { return fb::CreateSlot(out, kind, content.Union()); };
    if (value.kind == Kind::Int) return slot(fb::Content::Integer, fb::CreateInteger(out, value.integer));
    if (value.kind == Kind::Bool) return slot(fb::Content::Flag, fb::CreateFlag(out, value.integer != 0));
    if (value.kind == Kind::Double) return slot(fb::Content::Real, fb::CreateReal(out, value.real));
    if (value.kind != Kind::Tensor) return slot(fb::Content::Nothing, fb::CreateNothing(out));
    const Layout layout(value.tensor);
    const bool stored = value.storage == Storage::Constant;
    if (stored) constants.push_back(value.tensor.bytes());
    const auto placement =
        value.storage == Storage::Planned ? fb::CreatePlacement(out, 1, value.offset, value.offset >> 32U) : 0;
    const auto extras =
        value.storage == Storage::External ? fb::CreateTensorExtrasDirect(out, 0, value.text.c_str(), 1) : 0;
    return slot(fb::Content::TensorSlot, fb::CreateTensorSlotDirect(out, layout.dtype, 0, &layout.sizes, &layout.order,
                                                                    false, stored ? constants.size() - 1 : 0, placement,
                                                                    0, static_cast<std::int8_t>(value.sizes), extras));
}

Offset<fb::Plan> writePlan(FlatBufferBuilder& out, const MethodBuilder& builder, std::vector<Bytes>& constants,
                           std::vector<Offset<fb::Blob>>& blobs) {
    const Method& method = builder.method;
    std::vector<Offset<fb::Slot>> slots(method.values.size());
    for (std::size_t i = 0; i < slots.size(); ++i) slots[i] = writeSlot(out, method.values[i], constants);
    std::vector<Offset<fb::Step>> steps;
    std::vector<Offset<fb::Kernel>> kernels;
    std::vector<Offset<fb::Delegate>> delegates;
    for (const Instruction& call : method.instructions) {
        if (call.kind == OpKind::Delegate) {
            steps.push_back(fb::CreateStep(out, fb::Action::RunDelegate,
                                           fb::CreateRunDelegateDirect(out, delegates.size(), &call.inputs).Union()));
            const std::string& text = builder.blobs.at(delegates.size());
            const std::vector<std::uint8_t> bytes(text.begin(), text.end());
            blobs.push_back(fb::CreateBlobDirect(out, &bytes));
            delegates.push_back(
                fb::CreateDelegateDirect(out, call.name.c_str(), fb::CreateBlobRef(out, 0, blobs.size() - 1)));
        } else {
            const std::size_t dot = call.name.find('.');
            steps.push_back(fb::CreateStep(out, fb::Action::RunKernel,
                                           fb::CreateRunKernelDirect(out, kernels.size(), &call.inputs).Union()));
            kernels.push_back(fb::CreateKernelDirect(out, call.name.substr(0, dot).c_str(), &call.name[dot + 1]));
        }
    }
    const std::vector chains = {fb::CreateChainDirect(out, &method.inputs, &method.outputs, &steps)};
    return fb::CreatePlanDirect(out, method.name.c_str(), 0, &slots, &method.inputs, &method.outputs, &chains, &kernels,
                                &delegates, &method.arenaBytes);
}

Offset<wire::bundle::Item> writeItem(FlatBufferBuilder& out, const BundledValue& value) {
    namespace bundle = wire::bundle;
    const auto item = [&](bundle::Content kind, auto content) {
        return bundle::CreateItem(out, kind, content.Union());
    };
    const Tensor& tensor = value.tensor;
    if (value.isTensor) {
        const Layout layout(tensor);
        std::vector bytes(tensor.bytes().begin(), tensor.bytes().end());
        bytes.resize(value.storedBytes > 0 ? value.storedBytes : tensor.extent());
        return item(bundle::Content::Dense,
                    bundle::CreateDenseDirect(out, layout.dtype, &layout.sizes, &bytes, &layout.order));
    }
    if (tensor.dtype() == DType::Int64)
        return item(bundle::Content::Integer, bundle::CreateInteger(out, load<std::int64_t>(tensor.bytes().data())));
    if (tensor.dtype() == DType::Bool) return item(bundle::Content::Flag, bundle::CreateFlag(out, tensor.at(0) != 0));
    return item(bundle::Content::Real, bundle::CreateReal(out, tensor.at(0)));
}

}  // namespace

int MethodBuilder::add(ProgramValue value) {
    method.values.push_back(std::move(value));
    return static_cast<int>(method.values.size()) - 1;
}

int MethodBuilder::planned(const Tensor& layout, ProgramValue::Sizes sizes) {
    method.arenaBytes.resize(2);
    const std::uint64_t offset = method.arenaBytes[1];
    method.arenaBytes[1] += static_cast<std::int64_t>(layout.extent());
    return add({.kind = Kind::Tensor, .storage = Storage::Planned, .sizes = sizes, .tensor = layout, .offset = offset});
}

int MethodBuilder::alias(int source, const Tensor& layout) {
    ProgramValue value = method.values[source];
    value.tensor = layout;
    return add(std::move(value));
}

int MethodBuilder::input(const Tensor& layout, ProgramValue::Sizes sizes) {
    return method.inputs.emplace_back(planned(layout, sizes));
}

int MethodBuilder::constant(const Tensor& tensor) {
    return add({.kind = Kind::Tensor, .storage = Storage::Constant, .tensor = tensor});
}

int MethodBuilder::external(std::string key, const Tensor& layout) {
    return add({.kind = Kind::Tensor, .storage = Storage::External, .text = std::move(key), .tensor = layout});
}

int MethodBuilder::kernel(const std::string& op, std::vector<int> inputs, const Tensor& layout) {
    const int output = planned(layout);
    inputs.resize(inputs.size() + 2, output);
    method.instructions.push_back({OpKind::Kernel, "aten::" + op, std::move(inputs)});
    return output;
}

void MethodBuilder::delegate(const std::string& backend, std::vector<int> arguments, std::string blob) {
    blobs.push_back(std::move(blob));
    method.instructions.push_back({OpKind::Delegate, backend, std::move(arguments)});
}

std::string buildProgram(const std::vector<MethodBuilder>& methods, Constants constants) {
    FlatBufferBuilder out;
    std::vector<Bytes> stored(1);
    std::vector<Offset<fb::Plan>> plans(methods.size());
    std::vector<Offset<fb::Blob>> delegated;
    for (std::size_t i = 0; i < plans.size(); ++i) plans[i] = writePlan(out, methods[i], stored, delegated);
    if (constants == Constants::Inline) {
        std::vector<Offset<fb::Blob>> blobs(stored.size());
        for (std::size_t i = 0; i < blobs.size(); ++i) {
            const std::vector bytes(stored[i].begin(), stored[i].end());
            blobs[i] = fb::CreateBlobDirect(out, &bytes);
        }
        fb::FinishProgramBuffer(out, fb::CreateProgramDirect(out, 0, &plans, &blobs, &delegated));
        return finished(out);
    }
    std::string segment;
    std::vector<std::uint64_t> offsets;
    for (const Bytes bytes : stored) {
        offsets.push_back(segment.size());
        segment += asText(bytes);
    }
    const std::vector segments = {fb::CreateSegment(out, 0, segment.size())};
    fb::FinishProgramBuffer(out, fb::CreateProgramDirect(out, 0, &plans, nullptr, &delegated, &segments,
                                                         fb::CreateSegmentIndexDirect(out, 0, &offsets)));
    const std::uint64_t size = out.GetSize() + 32;
    return withHeader(finished(out), "eh00", {size, size, segment.size()}) + segment;
}

std::string buildBundle(const std::string& program, const TestSuite& suite, const char* identifier) {
    namespace bundle = wire::bundle;
    FlatBufferBuilder out;
    const auto items = [&](const SpillVector<BundledValue>& values) {
        std::vector<Offset<bundle::Item>> written(values.size());
        for (std::size_t i = 0; i < values.size(); ++i) written[i] = writeItem(out, values[i]);
        return out.CreateVector(written);
    };
    std::vector<Offset<bundle::Case>> cases(suite.cases.size());
    for (std::size_t i = 0; i < cases.size(); ++i)
        cases[i] = bundle::CreateCase(out, items(suite.cases[i].inputs), items(suite.cases[i].expected));
    const auto suites = out.CreateVector(std::vector{bundle::CreateSuiteDirect(out, suite.method.c_str(), &cases)});
    out.ForceVectorAlignment(program.size(), 1, 16);
    out.Finish(bundle::CreateBundle(out, 2, suites, out.CreateVector(asBytes(program).data(), program.size())),
               identifier);
    return finished(out);
}

std::string buildTensorData(const NamedTensors& tensors, bool oldLayout) {
    namespace now = wire::data;
    namespace old = wire::data06;
    FlatBufferBuilder out;
    std::string data;
    std::vector<Offset<now::Segment>> segments;
    std::vector<Offset<now::Entry>> entries;
    std::vector<Offset<old::Entry>> oldEntries;
    for (const auto& [key, tensor] : tensors) {
        const Layout layout(tensor);
        if (oldLayout) {
            oldEntries.push_back(
                old::CreateEntryDirect(out, key.c_str(), layout.dtype, &layout.sizes, &layout.order, 0, data.size()));
        } else {
            entries.push_back(
                now::CreateEntryDirect(out, key.c_str(), segments.size(),
                                       now::CreateLayoutDirect(out, layout.dtype, &layout.sizes, &layout.order)));
            segments.push_back(now::CreateSegment(out, data.size(), tensor.extent()));
        }
        data += asText(tensor.bytes());
    }
    if (oldLayout) {
        const std::vector whole = {old::CreateSegment(out, 0, data.size())};
        old::FinishArchiveBuffer(out, old::CreateArchiveDirect(out, 0, 16, &oldEntries, &whole));
    } else {
        now::FinishArchiveBuffer(out, now::CreateArchiveDirect(out, 0, &segments, &entries));
    }
    const std::uint64_t size = out.GetSize() - 8;
    return withHeader(finished(out), "FH01", {48, size, 48 + size, data.size()}) + data;
}

}  // namespace etscope::test
