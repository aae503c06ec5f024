#pragma once

#include <string>
#include <string_view>
#include <vector>
#include "core/base/bytes.h"
#include "core/base/gzip.h"

namespace etscope {

/// Whether the bytes start with either of UTF-16's byte-order marks.
bool isUtf16(Bytes bytes);
/// Whether the start of a file is text, in UTF-8 or, with a byte-order mark, UTF-16.
bool looksLikeText(Bytes bytes);

/// A file's text as UTF-8: gzip is undone, UTF-16 converted, a byte-order mark dropped, and every line end made "\n".
/// Throws an Error that gives the cause.
std::string readText(Bytes bytes);
/// About the first `size` bytes of what readText() gives. It never throws.
std::string readTextStart(Bytes bytes, std::size_t size);

/// The text without the escapes that colour it in a terminal.
std::string withoutColours(std::string_view text);

/// The text between `before` and the next of the characters in `ends`, trimmed; empty if `before` is not there.
std::string_view textAfter(std::string_view text, std::string_view before, std::string_view ends);

}  // namespace etscope
