#include "core/formats/text_file.h"

#include <zlib.h>
#include <algorithm>
#include <memory>
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/text.h"

namespace etscope {
namespace {

bool isUtf16(Bytes bytes) {
    return hasMagic(bytes, 0, "\xff\xfe") || hasMagic(bytes, 0, "\xfe\xff");
}

/// Appends to `out` until that has more than `most` bytes. Returns whether the stream ended properly.
bool inflateInto(std::string& out, Bytes bytes, std::size_t most) {
    z_stream stream{};
    if (inflateInit2(&stream, 16 + MAX_WBITS) != Z_OK) return false;
    const std::unique_ptr<z_stream, int (*)(z_stream*)> guard(&stream, inflateEnd);
    stream.next_in = const_cast<std::uint8_t*>(bytes.data());
    stream.avail_in = static_cast<uInt>(std::min(bytes.size(), limits::textBytes));
    std::string chunk(1 << 16, '\0');
    while (out.size() <= most) {
        stream.next_out = reinterpret_cast<Bytef*>(chunk.data());
        stream.avail_out = static_cast<uInt>(chunk.size());
        const int status = inflate(&stream, Z_NO_FLUSH);
        out.append(chunk, 0, chunk.size() - stream.avail_out);
        // A gzip file may be several, joined.
        if (status == Z_STREAM_END && !looksLikeGzip({stream.next_in, stream.avail_in})) return true;
        if ((status == Z_STREAM_END ? inflateReset(&stream) : status) != Z_OK) break;
    }
    return false;
}

std::string fromUtf16(Bytes bytes) {
    const bool big = bytes[0] == 0xfe;
    const auto unit = [&](std::size_t at) -> unsigned { return bytes[at + !big] * 256U + bytes[at + big]; };
    std::string text;
    for (std::size_t at = 2; at + 1 < bytes.size(); at += 2) {
        unsigned code = unit(at);
        if (code >> 10U == 0x36 && at + 3 < bytes.size())
            code = 0x10000 + ((code & 0x3ffU) << 10U) + (unit(at += 2) & 0x3ffU);
        const unsigned more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
        text += static_cast<char>(more == 0 ? code : 0xff80U >> more | code >> (6 * more));
        for (unsigned i = more; i-- > 0;) text += static_cast<char>(0x80U | (code >> (6 * i) & 0x3fU));
    }
    return text;
}

std::string normalised(Bytes bytes) {
    std::string text = isUtf16(bytes) ? fromUtf16(bytes)
                                      : std::string(asText(bytes.subspan(hasMagic(bytes, 0, "\xef\xbb\xbf") ? 3 : 0)));
    if (!contains(text, "\r")) return text;
    // Python on Windows writes CR CR LF, which is one line end.
    std::size_t kept = 0;
    for (std::size_t at = 0; at < text.size(); ++at) {
        const std::string_view next = std::string_view(text).substr(at + 1, 2);
        if (text[at] != '\r' || !(next.starts_with('\n') || next == "\r\n"))
            text[kept++] = text[at] == '\r' ? '\n' : text[at];
    }
    text.resize(kept);
    return text;
}

}  // namespace

bool looksLikeText(Bytes bytes) {
    const Bytes start = bytes.first(std::min<std::size_t>(bytes.size(), 512));
    if (isUtf16(start) && start.size() >= 8 && !isUtf16(asBytes(fromUtf16(start)))) {
        const std::string text = fromUtf16(start);
        return text.size() < start.size() && looksLikeText(asBytes(text));
    }
    const auto isControl = [](std::uint8_t byte) { return byte < ' ' && !contains("\n\r\t\x1b", asText({&byte, 1})); };
    // A few bytes of another encoding are fine.
    std::size_t odd = 0;
    for (std::size_t at = 0; at < start.size(); ++at) {
        const bool leads = start[at] >= 0xc2 && start[at] <= 0xf4 && at + 1 < start.size() && start[at + 1] >> 6U == 2;
        at += leads ? (start[at] >= 0xf0 ? 3 : start[at] >= 0xe0 ? 2 : 1) : 0;
        odd += !leads && start[at] >= 0x7f ? 1 : 0;
    }
    return std::none_of(start.begin(), start.end(), isControl) && odd * 8 <= start.size();
}

bool looksLikeGzip(Bytes bytes) {
    return hasMagic(bytes, 0, "\x1f\x8b\x08");
}

std::string readText(Bytes bytes) {
    if (bytes.size() > limits::textBytes) fail("it is text of more than {}", formatBytes(limits::textBytes));
    if (!looksLikeGzip(bytes)) return normalised(bytes);
    const std::size_t most = std::clamp(limits::compressionRatio * bytes.size(), limits::smallFile, limits::textBytes);
    std::string plain;
    if (inflateInto(plain, bytes, most)) return normalised(asBytes(plain));
    if (plain.size() > most) fail("it expands to more than {}", formatBytes(most));
    fail("its gzip data is damaged or cut short");
}

std::string readTextStart(Bytes bytes, std::size_t size) {
    std::string plain;
    if (looksLikeGzip(bytes)) {
        inflateInto(plain, bytes, size);
        bytes = asBytes(plain);
    }
    return normalised(bytes.first(std::min(bytes.size(), size)));
}

std::string_view textAfter(std::string_view text, std::string_view before, std::string_view ends) {
    const std::size_t at = text.find(before);
    if (at == std::string_view::npos) return {};
    text.remove_prefix(at + before.size());
    return trimmed(text.substr(0, text.find_first_of(ends)));
}

}  // namespace etscope
