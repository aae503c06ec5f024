#include "core/formats/arm/arm_blobs.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/text/json.h"

namespace etscope {
namespace {

std::vector<EthosStream::Port> readPorts(Bytes payload) {
    const std::size_t count = payload.size() < 4 ? 0 : load<std::uint32_t>(payload.data());
    // A shape has four numbers up to ExecuTorch 0.7, and six since.
    constexpr std::size_t oldPortBytes = 28;
    constexpr std::size_t newPortBytes = 36;
    const std::size_t size = count == 0 ? oldPortBytes : (payload.size() - 4) / count;
    if (size != oldPortBytes && size != newPortBytes) fail("its list of inputs or outputs has an unknown layout");
    std::vector<EthosStream::Port> ports(count);
    for (std::size_t i = 0; i < count; ++i) {
        const auto field = [&](std::size_t at) { return load<std::int32_t>(&payload[4 + i * size + 4 * at]); };
        const std::size_t rank = size / 4 - 3;
        ports[i] = {{}, field(rank), field(rank + 1), field(rank + 2)};
        for (std::size_t axis = 0; axis < rank && field(axis) > 0; ++axis) ports[i].shape.push_back(field(axis));
    }
    return ports;
}

}  // namespace

bool looksLikeEthosStream(Bytes bytes) {
    return hasMagic(bytes, 0, "vela_bin_stream");
}

EthosStream readEthosStream(Bytes bytes) {
    // Each block has a header that starts with its name.
    constexpr std::size_t blockHeaderBytes = 32;
    constexpr std::size_t blockNameBytes = 16;
    constexpr std::size_t payloadSizeAt = 16;
    constexpr std::size_t isExternalAt = 20;
    constexpr std::size_t payloadAlignment = 16;
    EthosStream stream;
    for (std::uint64_t at = 0; stream.blocks.empty() || stream.blocks.back().name != "vela_end_stream";) {
        const auto header = subrange(bytes, at, blockHeaderBytes);
        const auto payload =
            header ? subrange(bytes, at + blockHeaderBytes, load<std::uint32_t>(&(*header)[payloadSizeAt]))
                   : std::nullopt;
        if (!payload) fail("its Ethos-U stream is cut short after {}", counted(std::ssize(stream.blocks), "block"));
        const std::string_view padded = asText(header->first(blockNameBytes));
        const std::string name = printable(padded.substr(0, padded.find('\0')));
        stream.blocks.push_back({name, *payload});
        at += blockHeaderBytes + roundedUp(payload->size(), payloadAlignment);
        if ((*header)[isExternalAt] == 1) {
            stream.external.push_back(name);
            continue;
        }
        if (name == "cmd_data") stream.commands = *payload;
        if (name == "scratch_data") stream.scratchBytes = payload->size();
        if (name == "scratch_size" && payload->size() >= 4) stream.scratchBytes = load<std::uint32_t>(payload->data());
        if (name == "inputs") stream.inputs = readPorts(*payload);
        if (name == "outputs") stream.outputs = readPorts(*payload);
    }
    return stream;
}

bool looksLikeVgf(Bytes bytes) {
    return hasMagic(bytes, 0, "VGF1") || hasMagic(bytes, 0, "\xc3\xd2\xe1\xf0");
}

Vgf readVgf(Bytes bytes) {
    constexpr std::size_t vgfHeaderBytes = 128;
    if (!looksLikeVgf(bytes) || bytes.size() < vgfHeaderBytes) fail("its VGF header is cut short");
    Vgf vgf{fmt::format("{}.{}.{}", bytes[8], bytes[9], bytes[10])};
    for (const char* name : {"modules", "model sequence", "resources", "constants"}) {
        const std::uint8_t* entry = &bytes[16 + 16 * vgf.sections.size()];
        const auto section = subrange(bytes, load<std::uint64_t>(entry), load<std::uint64_t>(entry + 8));
        if (!section) fail("it is cut short within its {}", name);
        vgf.sections.push_back({name, *section});
    }
    return vgf;
}

VgfStatistics readVgfStatistics(std::string_view json) {
    const JsonDocument document(json);
    const Json root = document.root();
    if (root["schema"].text() != "executorch.vgf.neural_statistics") fail("its VGF statistics have an unknown schema");
    VgfStatistics statistics{root["available"].boolean().value_or(false), root["reason"].looseText()};
    for (const Json& segment : root["segments"].items()) {
        for (const char* name : {"debug_database", "statistics_info", "statistics_memory"}) {
            const Json blob = segment[name];
            statistics.blobs.push_back({segment["segment_id"].looseText(), name,
                                        blob["available"].boolean().value_or(false) ? blob["size"].looseText() : "",
                                        blob["reason"].looseText()});
        }
    }
    return statistics;
}

}  // namespace etscope
