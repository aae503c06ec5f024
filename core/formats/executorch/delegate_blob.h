#pragma once

#include <string>
#include <string_view>

#include <vector>
#include "core/base/bytes.h"

// What the blobs of XNNPACK and Vulkan share.
namespace etscope {

/// A header says where the graph's tables lie, and where its inline weights do.
struct BlobParts {
    Bytes tables;
    Bytes weights;
};

/// A blob without the header that `magic` marks is all tables. A part that runs past the end is empty.
BlobParts partsOfBlob(Bytes blob, std::string_view magic);

/// What is put in front of a blob's tables must be a multiple of this, so that its weights stay aligned.
constexpr std::size_t blobAlignment = 128;

/// A copy of a blob, with more bytes at the start of its tables. Throws an Error that gives the cause.
std::vector<std::uint8_t> blobWithTablesInFront(Bytes blob, std::string_view magic, Bytes front);

/// Where the bytes of a weight are.
struct BlobData {
    Bytes inside;     ///< of the blob
    std::string key;  ///< or, if this is not empty, among the named data of the program or of a .ptd
};

}  // namespace etscope
