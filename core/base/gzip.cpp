#include "core/base/gzip.h"

#include <zlib.h>

#include <algorithm>
#include <limits>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/text.h"

namespace etscope {
namespace {

constexpr std::size_t gzipPieceBytes = 1 << 16;
/// Added to the size of the window, this makes zlib read gzip's header and test its trailer.
constexpr int gzipFraming = 16;

}  // namespace

GzipReader::GzipReader(Bytes bytes)
    : stream_(std::make_unique<z_stream>()),
      rest_(bytes),
      limit_(limits::unpackedBytes(bytes.size())),
      status_(inflateInit2(stream_.get(), gzipFraming + MAX_WBITS)),
      piece_(gzipPieceBytes) {}

GzipReader::~GzipReader() {
    inflateEnd(stream_.get());
}

Bytes GzipReader::next() {
    stream_->next_out = piece_.data();
    stream_->avail_out = gzipPieceBytes;
    while (status_ == Z_OK && stream_->avail_out > 0) {
        stream_->next_in = const_cast<std::uint8_t*>(rest_.data());
        stream_->avail_in = static_cast<uInt>(std::min<std::size_t>(rest_.size(), std::numeric_limits<uInt>::max()));
        status_ = inflate(stream_.get(), Z_NO_FLUSH);
        rest_ = rest_.subspan(stream_->next_in - rest_.data());
        if (status_ == Z_STREAM_END && looksLikeGzip(rest_)) status_ = inflateReset(stream_.get());
    }
    const Bytes piece = Bytes(piece_).first(gzipPieceBytes - stream_->avail_out);
    unpacked_ += piece.size();
    if (unpacked_ > limit_)
        fail("it expands to more than {}, which is the limit for a gzip file of its size", formatBytes(limit_));
    if (!piece.empty() || status_ == Z_STREAM_END) return piece;
    if (status_ == Z_BUF_ERROR) fail("it is cut short: its gzip data end early");
    fail("it is damaged: its gzip data fail a check ({})", stream_->msg ? stream_->msg : zError(status_));
}

void GzipReader::skipRest() {
    while (!next().empty()) continue;
}

}  // namespace etscope
