#include "core/base/text.h"
#include "core/formats/executorch/etdump.h"
#include "schema/etdump_generated.h"

namespace etscope {
namespace {

class DumpWriter {
public:
    explicit DumpWriter(const Dump& dump) : dump_(dump) {}

    std::string write() {
        std::vector<Offset<wire::dump::Block>> blocks;
        blocks.reserve(dump_.blocks.size());
        for (const DumpBlock& block : dump_.blocks) blocks.push_back(writeBlock(block));
        wire::dump::FinishSizePrefixedDumpBuffer(out_, wire::dump::CreateDumpDirect(out_, 0, &blocks));
        return {reinterpret_cast<const char*>(out_.GetBufferPointer()), out_.GetSize()};
    }

private:
    template <typename Table>
    using Offset = flatbuffers::Offset<Table>;

    /// The format gives what lies outside any instruction the chain -1 and the instruction 0.
    static int chainOf(int instruction) { return instruction == noInstruction ? -1 : 0; }

    /// A backend names its events and values by a number or by a text.
    std::pair<int, Offset<flatbuffers::String>> backendId(const std::string& id) {
        const std::optional<std::int64_t> number = parseInteger(id);
        if (number && std::to_string(static_cast<int>(*number)) == id && *number >= 0) return {*number, 0};
        return {-1, id.empty() ? 0 : out_.CreateSharedString(id)};
    }

    Offset<wire::dump::Block> writeBlock(const DumpBlock& block) {
        std::vector<Offset<wire::dump::Entry>> entries;
        auto value = block.values.begin();
        auto metadata = block.metadata.begin();
        for (std::size_t index = 0; index < block.events.size(); ++index) {
            for (; value != block.values.end() && value->eventsBefore <= index; ++value)
                entries.push_back(writeValue(*value));
            std::string_view attached;
            if (metadata != block.metadata.end() && metadata->first == index) attached = (metadata++)->second;
            entries.push_back(writeEvent(block.events[index], attached));
        }
        for (; value != block.values.end(); ++value) entries.push_back(writeValue(*value));
        return wire::dump::CreateBlockDirect(out_, block.name.c_str(), block.testCase, nullptr, &entries);
    }

    Offset<wire::dump::Entry> writeEvent(const DumpEvent& event, std::string_view metadata) {
        const std::string& name = dump_.names[event.name];
        const auto ownName = event.fromBackend ? 0 : out_.CreateSharedString(name);
        const auto [number, backendName] = backendId(event.fromBackend ? name : "");
        const auto* bytes = reinterpret_cast<const std::uint8_t*>(metadata.data());
        const auto attached = metadata.empty() ? 0 : out_.CreateVector(bytes, metadata.size());
        return wire::dump::CreateEntry(
            out_, wire::dump::CreateSpan(out_, ownName, chainOf(event.instruction), std::max(event.instruction, 0),
                                         number, backendName, attached, event.start, event.end));
    }

    Offset<wire::dump::Payload> writePayload(const DumpValue& value) {
        using namespace wire::dump;
        const Tensor& tensor = value.tensor;
        if (!tensor.isKnown()) return CreatePayload(out_);
        if (!tensor.hasData() || tensor.count() == 0) {
            const auto place = CreateTensorRefDirect(out_, static_cast<std::int8_t>(tensor.dtype()), &tensor.shape(),
                                                     &tensor.strides(), value.offset);
            const auto isOutput = value.isProgramOutput ? CreateBoxedBool(out_, true) : 0;
            return CreatePayload(out_, TensorPayload, place, 0, 0, 0, 0, 0, isOutput);
        }
        if (tensor.dtype() == DType::Int64)
            return CreatePayload(out_, IntPayload, 0, 0,
                                 CreateBoxedInt(out_, load<std::int64_t>(tensor.bytes().data())));
        if (tensor.dtype() == DType::Bool)
            return CreatePayload(out_, BoolPayload, 0, 0, 0, 0, 0, CreateBoxedBool(out_, tensor.at(0) != 0));
        return CreatePayload(out_, DoublePayload, 0, 0, 0, 0, CreateBoxedDouble(out_, tensor.at(0)));
    }

    Offset<wire::dump::Entry> writeValue(const DumpValue& value) {
        const Offset<wire::dump::Payload> payload = writePayload(value);
        const auto [number, backendName] = backendId(value.backendId);
        const auto logged = wire::dump::CreateLogged(out_, chainOf(value.instruction), std::max(value.instruction, 0),
                                                     payload, number, backendName);
        return wire::dump::CreateEntry(out_, 0, 0, logged);
    }

    const Dump& dump_;
    flatbuffers::FlatBufferBuilder out_;
};

}  // namespace

std::string writeDump(const Dump& dump) {
    return DumpWriter(dump).write();
}

}  // namespace etscope
