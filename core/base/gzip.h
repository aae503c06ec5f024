#pragma once

#include <memory>
#include <vector>

#include "core/base/bytes.h"

struct z_stream_s;

namespace etscope {

inline bool looksLikeGzip(Bytes bytes) {
    return hasMagic(bytes, 0, "\x1f\x8b\x08");
}

/// Unpacks a gzip file piece by piece, or several that were joined. The checksum comes last, so no piece can be trusted
/// until the end has been read.
class GzipReader {
public:
    /// `bytes` must outlive the reader.
    explicit GzipReader(Bytes bytes);
    ~GzipReader();
    GzipReader(const GzipReader&) = delete;
    GzipReader& operator=(const GzipReader&) = delete;

    /// The next piece, which lasts until the next call; empty at the end. Once all that precedes a cut or damage has
    /// been returned, it throws an Error that gives the cause. It also throws beyond limits::unpackedBytes.
    Bytes next();
    /// Reads to the end, and so tests the checksum.
    void skipRest();

private:
    std::unique_ptr<z_stream_s> stream_;
    Bytes rest_;
    std::uint64_t limit_;
    std::uint64_t unpacked_ = 0;
    int status_;
    std::vector<std::uint8_t> piece_;
};

}  // namespace etscope
