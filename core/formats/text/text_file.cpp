#include "core/formats/text/text_file.h"

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/text.h"

namespace etscope {
namespace {

/// Appends to `out` until that has more than `most` bytes. It keeps what precedes any damage, for which it throws.
void inflateInto(std::string& out, Bytes bytes, std::size_t most) {
    GzipReader reader(bytes);
    while (out.size() <= most) {
        const Bytes piece = reader.next();
        if (piece.empty()) return;
        out += asText(piece);
    }
}

/// The byte-order mark says which way round it is. Half a character is left out.
std::string fromUtf16(Bytes bytes) {
    const std::size_t highByte = bytes.front() == 0xfe ? 0 : 1;
    std::u16string units;
    for (std::size_t at = 2; at + 1 < bytes.size(); at += 2)
        units.push_back(static_cast<char16_t>(bytes[at + highByte] << 8U | bytes[at + 1 - highByte]));
    return boost::locale::conv::utf_to_utf<char>(units);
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

bool isUtf16(Bytes bytes) {
    return hasMagic(bytes, 0, "\xff\xfe") || hasMagic(bytes, 0, "\xfe\xff");
}

bool looksLikeText(Bytes bytes) {
    constexpr std::size_t sampleBytes = 512;
    constexpr std::size_t shortestUtf16 = 8;
    const Bytes start = bytes.first(std::min(bytes.size(), sampleBytes));
    const bool wide = isUtf16(start) && start.size() >= shortestUtf16;
    std::string text = wide ? fromUtf16(start) : std::string(asText(start));
    // Nearly any bytes are valid UTF-16, but they are not mostly ASCII.
    if (wide && text.size() >= start.size()) return false;
    std::ranges::replace_if(
        text,
        [](char letter) {
            return contains("\n\r\t\x1b", {&letter, 1});
        },
        ' ');
    // A few bytes of another encoding are fine.
    constexpr std::size_t bytesPerOddOne = 8;
    const std::string shown = printable(text);
    std::size_t odd = 0;
    for (std::size_t at = shown.find("\uFFFD"); at != std::string::npos; at = shown.find("\uFFFD", at + 1)) ++odd;
    return std::ranges::none_of(asBytes(text), [](std::uint8_t byte) { return byte < ' '; }) &&
           odd * bytesPerOddOne <= text.size();
}

std::string readText(Bytes bytes) {
    std::string plain;
    if (looksLikeGzip(bytes)) {
        inflateInto(plain, bytes, limits::textBytes);
        bytes = asBytes(plain);
    }
    if (bytes.size() > limits::textBytes)
        fail("it is text of more than {}, which is the limit", formatBytes(limits::textBytes));
    return normalised(bytes);
}

std::string readTextStart(Bytes bytes, std::size_t size) {
    if (!looksLikeGzip(bytes)) return normalised(bytes.first(std::min(bytes.size(), size)));
    std::string plain;
    try {
        inflateInto(plain, bytes, size);
    } catch (const Error&) {  // the start still shows what it is, and readText() tells of the damage
        size = plain.size();
    }
    return normalised(asBytes(std::string_view(plain).substr(0, size)));
}

std::string withoutColours(std::string_view text) {
    std::string plain;
    for (std::size_t at = text.find("\x1b["); at != std::string_view::npos; at = text.find("\x1b[")) {
        plain += text.substr(0, at);
        text.remove_prefix(std::min(text.find_first_not_of("0123456789;?", at + 2), text.size() - 1) + 1);
    }
    return plain.append(text);
}

std::string_view textAfter(std::string_view text, std::string_view before, std::string_view ends) {
    const std::size_t at = text.find(before);
    if (at == std::string_view::npos) return {};
    text.remove_prefix(at + before.size());
    return trimmed(text.substr(0, text.find_first_of(ends)));
}

}  // namespace etscope
