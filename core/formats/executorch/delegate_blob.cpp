#include "core/formats/executorch/delegate_blob.h"

#include "core/base/error.h"

namespace etscope {
namespace {

/// Where a blob's header has its fields.
struct BlobHeader {
    static constexpr std::size_t magic = 4;
    static constexpr std::size_t length = 8;
    static constexpr std::size_t tables = 10;
    static constexpr std::size_t tablesSize = 14;
    static constexpr std::size_t weights = 18;
    static constexpr std::size_t weightsSize = 22;
    static constexpr std::size_t size = 30;
};

bool hasBlobHeader(Bytes blob, std::string_view magic) {
    return hasMagic(blob, BlobHeader::magic, magic) && blob.size() >= BlobHeader::size;
}

}  // namespace

BlobParts partsOfBlob(Bytes blob, std::string_view magic) {
    if (!hasBlobHeader(blob, magic)) return {blob, {}};
    const auto tables = subrange(blob, load<std::uint32_t>(&blob[BlobHeader::tables]),
                                 load<std::uint32_t>(&blob[BlobHeader::tablesSize]));
    const auto weights = subrange(blob, load<std::uint32_t>(&blob[BlobHeader::weights]),
                                  load<std::uint64_t>(&blob[BlobHeader::weightsSize]));
    return {tables.value_or(Bytes()), weights.value_or(Bytes())};
}

std::vector<std::uint8_t> blobWithTablesInFront(Bytes blob, std::string_view magic, Bytes front) {
    std::vector<std::uint8_t> result(blob.begin(), blob.end());
    const std::uint32_t tablesAt = hasBlobHeader(blob, magic) ? load<std::uint32_t>(&blob[BlobHeader::tables]) : 0;
    result.insert(result.begin() + tablesAt, front.begin(), front.end());
    if (!hasBlobHeader(blob, magic)) return result;
    if (load<std::uint16_t>(&blob[BlobHeader::length]) != BlobHeader::size || tablesAt < BlobHeader::size ||
        load<std::uint32_t>(&blob[BlobHeader::weights]) < tablesAt)
        fail("a compiled graph has a header that this etscope does not know, and could not keep");
    for (const std::size_t field : {BlobHeader::tablesSize, BlobHeader::weights})
        store(&result[field], static_cast<std::uint32_t>(load<std::uint32_t>(&blob[field]) + front.size()));
    return result;
}

}  // namespace etscope
