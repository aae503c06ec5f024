#include "core/formats/text/json.h"

#include <rapidjson/document.h>
#include <rapidjson/error/en.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/parallel.h"

namespace etscope {
namespace {

/// Fills a document, and converts the numbers itself: RapidJSON's exact conversion reads outside its tables when a
/// number is too small for a double.
struct DocumentFiller : rapidjson::BaseReaderHandler<> {
    rapidjson::Document& into;
    int depth = 0;

    bool RawNumber(const char* text, rapidjson::SizeType length, bool) {
        const char* end = text + length;
        std::int64_t integer = 0;
        if (const auto [stop, error] = std::from_chars(text, end, integer); stop == end && error == std::errc())
            return into.Int64(integer);
        double real = 0;
        if (std::from_chars(text, end, real).ec == std::errc::result_out_of_range) {
            const std::string_view digits(text + (*text == '-'), end);
            const bool tiny = digits.starts_with('0') || digits.find('-') != std::string_view::npos;
            real = std::copysign(tiny ? 0 : INFINITY, *text == '-' ? -1 : 1);
        }
        return into.Double(real);
    }
    bool Null() { return into.Null(); }
    bool Bool(bool value) { return into.Bool(value); }
    bool String(const char* text, rapidjson::SizeType length, bool copy) { return into.String(text, length, copy); }
    bool Key(const char* text, rapidjson::SizeType length, bool copy) { return into.Key(text, length, copy); }
    // The parser recurses, and this limit keeps it within the stack.
    bool StartObject() { return ++depth <= limits::jsonNesting && into.StartObject(); }
    bool EndObject(rapidjson::SizeType count) {
        --depth;
        return into.EndObject(count);
    }
    bool StartArray() { return ++depth <= limits::jsonNesting && into.StartArray(); }
    bool EndArray(rapidjson::SizeType count) {
        --depth;
        return into.EndArray(count);
    }
};

/// Stops the parser at the start of the root's array `key`.
struct ArrayFinder : DocumentFiller {
    std::string_view key;
    bool atKey = false;
    bool found = false;

    bool Key(const char* text, rapidjson::SizeType length, bool copy) {
        atKey = depth == 1 && std::string_view(text, length) == key;
        return DocumentFiller::Key(text, length, copy);
    }
    bool StartArray() {
        found = atKey && depth == 1;
        return !found && DocumentFiller::StartArray();
    }
};

template <unsigned Flags, typename Filler, typename Stream>
rapidjson::ParseResult fill(Filler& filler, rapidjson::Reader& reader, Stream& input) {
    constexpr unsigned flags = Flags | rapidjson::kParseNanAndInfFlag | rapidjson::kParseNumbersAsStringsFlag;
    rapidjson::ParseResult result;
    auto parse = [&](rapidjson::Document&) {
        result = reader.Parse<flags>(input, filler);
        return !result.IsError();
    };
    filler.into.Populate(parse);
    return result;
}

/// The stream skips a byte-order mark.
template <typename Filler>
rapidjson::ParseResult fill(Filler& filler, std::string_view text) {
    rapidjson::MemoryStream bytes(text.data(), text.size());
    rapidjson::EncodedInputStream<rapidjson::UTF8<>, rapidjson::MemoryStream> input(bytes);
    rapidjson::Reader reader;
    return fill<0>(filler, reader, input);
}

void failIfInvalid(rapidjson::ParseErrorCode error, std::string_view before) {
    if (error == rapidjson::kParseErrorNone) return;
    if (error == rapidjson::kParseErrorTermination)
        fail("its JSON is nested more than {} deep, which is the limit", limits::jsonNesting);
    std::string_view reason = rapidjson::GetParseError_En(error);
    reason.remove_suffix(1);  // its full stop
    fail("line {} is not valid JSON ({})", std::count(before.begin(), before.end(), '\n') + 1, reason);
}

std::size_t pastSpace(std::string_view text, std::size_t at) {
    return rapidjson::SkipWhitespace(text.data() + at, text.data() + text.size()) - text.data();
}

/// A guess at where an item starts: the next "{" that follows "},", or else `end`.
std::size_t likelyItem(std::string_view text, std::size_t at, std::size_t end) {
    while (true) {
        at = text.substr(0, end).find("},", at);
        if (at == std::string_view::npos) return end;
        at = pastSpace(text, at + 2);
        if (text.substr(at).starts_with('{')) return at;
    }
}

struct ItemsRead {
    JsonDocument::Stretch stretch;
    std::size_t start = 0;
    std::size_t end = 0;  ///< at the next item, the closing bracket or the error
    bool closed = false;
    rapidjson::ParseErrorCode error = rapidjson::kParseErrorNone;
};

/// Reads the items that start from `start` on and before `limit`.
ItemsRead readItems(std::string_view text, std::size_t start, std::size_t limit, JsonDocument::Stretch stretch) {
    constexpr std::size_t itemPoolBytes = 1 << 14;
    constexpr std::size_t parserStackBytes = 1024;
    constexpr std::size_t copiedBeyondLimit = 1024;
    ItemsRead read{std::move(stretch), start, start};
    rapidjson::Reader reader;
    rapidjson::CrtAllocator heap;
    std::vector<char> room(itemPoolBytes);
    rapidjson::MemoryPoolAllocator<> allocator(room.data(), room.size());
    // Parsing a copy in place is much faster than copying each string out of the text.
    std::string copy;
    std::size_t copied = start;
    for (std::size_t& at = read.end; at < limit;) {
        allocator.Clear();
        rapidjson::Document item(&allocator, parserStackBytes, &heap);
        DocumentFiller filler{{}, item, 2};
        rapidjson::InsituStringStream input(copy.data() + std::min(at - copied, copy.size()));
        const rapidjson::ParseResult result =
            fill<rapidjson::kParseInsituFlag | rapidjson::kParseStopWhenDoneFlag>(filler, reader, input);
        if (const std::size_t copyEnd = copied + copy.size(); at + input.Tell() >= copyEnd && copyEnd < text.size()) {
            // The item may go on beyond the copy.
            copy = text.substr(at, std::max(2 * (copyEnd - std::min(at, copyEnd)), limit - at + copiedBeyondLimit));
            copied = at;
            continue;
        }
        at += result.IsError() ? result.Offset() : input.Tell();
        read.error =
            result.Code() == rapidjson::kParseErrorDocumentEmpty ? rapidjson::kParseErrorValueInvalid : result.Code();
        if (result.IsError()) break;
        read.stretch.read(Json(&item));
        at = pastSpace(text, at);
        read.closed = text.substr(at).starts_with(']');
        if (!text.substr(at).starts_with(',')) {
            if (!read.closed) read.error = rapidjson::kParseErrorArrayMissCommaOrSquareBracket;
            break;
        }
        at = pastSpace(text, at + 1);
    }
    return read;
}

/// Reads an array from its first item, and gives the place of its closing bracket, unless a stretch says to stop. A
/// guessed start is right if the stretch before it ends there.
std::optional<std::size_t> readArray(std::string_view text, std::size_t at,
                                     const std::function<JsonDocument::Stretch()>& newStretch,
                                     std::size_t stretchBytes) {
    constexpr std::size_t stretchesAtOnce = 32;
    if (text.substr(at).starts_with(']')) return at;
    while (true) {
        std::vector<ItemsRead> reads(stretchesAtOnce);
        const auto limitOf = [&, first = at](std::size_t i) { return first + (i + 1) * stretchBytes; };
        parallelFor(reads.size(), [&](std::size_t i) {
            if (i > 0 && limitOf(i - 1) >= text.size()) return;
            const std::size_t start = i == 0 ? at : likelyItem(text, limitOf(i - 1), std::min(limitOf(i), text.size()));
            reads[i] = readItems(text, start, limitOf(i), newStretch());
        });
        for (std::size_t i = 0; i < reads.size(); ++i) {
            if (reads[i].start != at) reads[i] = readItems(text, at, limitOf(i), newStretch());
            at = reads[i].end;
            failIfInvalid(reads[i].error, text.substr(0, at));
            if (!reads[i].stretch.keep(at)) return std::nullopt;
            if (reads[i].closed) return at;
        }
    }
}

}  // namespace

JsonDocument::JsonDocument(std::string_view text) : document_(std::make_shared<rapidjson::Document>()) {
    DocumentFiller filler{{}, *document_};
    const rapidjson::ParseResult result = fill(filler, text);
    failIfInvalid(result.Code(), text.substr(0, result.Offset()));
}

JsonDocument::JsonDocument(std::string_view text, std::string_view key, const std::function<Stretch()>& newStretch,
                           std::size_t stretchBytes)
    : document_(std::make_shared<rapidjson::Document>()) {
    ArrayFinder finder{{{}, *document_}, key};
    rapidjson::ParseResult result = fill(finder, text);
    const std::size_t open = result.Offset();
    std::size_t close = open;
    if (finder.found) {
        const std::optional<std::size_t> end = readArray(text, pastSpace(text, open), newStretch, stretchBytes);
        if (!end) return;
        close = *end;
        DocumentFiller filler{{}, *document_};
        result = fill(filler, std::string(text.substr(0, open)).append(text.substr(close)));
    }
    failIfInvalid(result.Code(), text.substr(0, result.Offset() + close - open));
}

Json JsonDocument::root() const {
    return Json(document_.get());
}

}  // namespace etscope
