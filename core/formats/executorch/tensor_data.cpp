#include "core/formats/executorch/tensor_data.h"

#include "core/formats/flatbuffer.h"
#include "schema/tensor_data_generated.h"
#include "schema/tensor_data_v06_generated.h"

namespace etscope {
namespace {

template <typename Archive>
Bytes segmentOf(const Archive& archive, std::uint32_t index, Bytes segments) {
    if (index >= lengthOf(archive.segments())) fail("it refers to segment {}, which it does not list", index);
    const auto& segment = *archive.segments()->Get(index);
    const auto bytes = subrange(segments, segment.offset(), segment.size());
    if (!bytes) fail("it is cut short: segment {} runs past its end", index);
    return *bytes;
}

}  // namespace

Tensor rowOfBytes(Bytes bytes, const std::shared_ptr<const void>& owner) {
    return Tensor(DType::UInt8, {std::ssize(bytes)}).over(bytes, owner);
}

bool looksLikeTensorData(Bytes bytes) {
    return hasMagic(bytes, 4, "FT01");
}

NamedTensors readTensorData(Bytes bytes, const std::shared_ptr<const void>& owner) {
    constexpr std::size_t ptdHeaderBytes = 48;
    if (!looksLikeTensorData(bytes) || !hasMagic(bytes, 8, "FH01") || bytes.size() < ptdHeaderBytes)
        fail("it is not a .ptd: the header is missing or cut short");
    const auto offset = load<std::uint64_t>(&bytes[16]);
    const auto size = load<std::uint64_t>(&bytes[24]);
    const auto base = load<std::uint64_t>(&bytes[32]);
    if (!subrange(bytes, offset, size) || base > bytes.size()) fail("it is cut short");
    const Bytes tables = bytes.first(offset + size);
    const Bytes segments = bytes.subspan(base);
    FieldCopier copier(tables);
    NamedTensors tensors;
    // Both layouts have one identifier. Only the old one has a fourth field, and a small number as its second.
    const auto* old = verifies<wire::data06::Archive>(tables) ? wire::data06::GetArchive(tables.data()) : nullptr;
    if (old && old->segments()) {
        forEachTable(old->entries(), [&](const auto& entry) {
            const Bytes segment = segmentOf(*old, entry.segment(), segments);
            tensors[copier.text(entry.key())] = copier.orderedTensor(entry).over(
                segment.subspan(std::min<std::uint64_t>(entry.offset(), segment.size())), owner);
        });
    } else if (verifies<wire::data::Archive>(tables)) {
        const auto& archive = *wire::data::GetArchive(tables.data());
        forEachTable(archive.entries(), [&](const auto& entry) {
            const Bytes segment = segmentOf(archive, entry.segment(), segments);
            tensors[copier.text(entry.key())] = entry.layout()
                                                    ? copier.orderedTensor(*entry.layout()).over(segment, owner)
                                                    : rowOfBytes(segment, owner);
        });
    } else {
        failUnverified();
    }
    return tensors;
}

}  // namespace etscope
