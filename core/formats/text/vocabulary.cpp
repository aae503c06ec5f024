#include "core/formats/text/vocabulary.h"

#include <utf8.h>

#include <algorithm>
#include <charconv>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/formats/text/json.h"
#include "core/formats/text/text_file.h"

namespace etscope {
namespace {

/// The byte that a character of a byte-level vocabulary stands for. The 68 bytes that do not print are numbered from
/// U+0100 to U+0143, and the others stand for themselves.
char byteOfByteLevelCode(char32_t code) {
    if (code < 0x100) return static_cast<char>(code);
    if (code < 0x121) return static_cast<char>(code - 0x100);
    if (code < 0x143) return static_cast<char>(code - 0x121 + 0x7f);
    return '\xad';
}

/// How the file's decoder turns an entry into text.
struct Spelling {
    bool byteLevel = false;
    bool byteFallback = false;
    std::string space;         ///< what stands for one
    std::string continuation;  ///< marks an entry that does not start a word

    void learn(Json decoder) {
        const std::string_view type = decoder["type"].text();
        byteLevel = byteLevel || type == "ByteLevel";
        byteFallback = byteFallback || type == "ByteFallback";
        if (type == "Metaspace") space = decoder["replacement"].text();
        if (type == "Replace" && decoder["content"].text() == " ") space = decoder["pattern"]["String"].text();
        if (type == "WordPiece") continuation = decoder["prefix"].text();
        for (const Json& part : decoder["decoders"].items()) learn(part);
    }

    std::string decode(std::string_view entry) const {
        if (unsigned byte = 0; byteFallback && entry.size() == 6 && entry.starts_with("<0x") && entry.ends_with('>') &&
                               std::from_chars(&entry[3], &entry[5], byte, 16).ptr == &entry[5])
            return {static_cast<char>(byte)};
        if (!continuation.empty())
            return entry.starts_with(continuation) ? std::string(entry.substr(continuation.size()))
                                                   : " " + std::string(entry);
        std::string text;
        if (byteLevel && utf8::is_valid(entry.begin(), entry.end())) {
            for (const auto* at = entry.begin(); at != entry.end();) {
                const char32_t code = utf8::unchecked::next(at);
                if (code > 0x143) return std::string(entry);
                text += byteOfByteLevelCode(code);
            }
            return text;
        }
        while (!entry.empty()) {
            const bool isSpace = !space.empty() && entry.starts_with(space);
            text += isSpace ? ' ' : entry[0];
            entry.remove_prefix(isSpace ? space.size() : 1);
        }
        return text;
    }
};

}  // namespace

Vocabulary::Vocabulary(Bytes file) {
    if (file.size() > limits::tokenizerBytes) fail("it is larger than {}", formatBytes(limits::tokenizerBytes));
    const std::string text = readText(file);
    if (!trimmed(text).starts_with('{'))
        fail("it is not a tokenizer.json; SentencePiece's and tiktoken's own files are not read");
    const JsonDocument document(text);
    const Json root = document.root();
    Spelling spelling;
    spelling.learn(root["decoder"]);
    const auto idOf = [](std::optional<std::int64_t> id, std::string_view entry) {
        if (!id || *id < 0 || *id >= limits::tokens)
            fail("its token {} has no id from 0 to {}", quotedToken(entry), grouped(limits::tokens - 1));
        return *id;
    };
    const auto add = [&](std::optional<std::int64_t> id, std::string_view entry) {
        if (!tokens_.try_emplace(idOf(id, entry), spelling.decode(entry.substr(0, limits::tokenBytes))).second)
            fail("it has two tokens with the id {}", *id);
    };
    const Json entries = root["model"]["vocab"];
    for (const auto& [entry, id] : entries.members()) add(id.integer(), entry);
    // A unigram model lists its entries in order, each with its score.
    for (const Json& scored : entries.items()) {
        if (scored.items().size() != 2) fail("entry {} of its vocabulary is not a token with a score", tokens_.size());
        add(std::ssize(tokens_), scored.items()[0].text());
    }
    size_ = std::ssize(tokens_);
    if (size_ == 0) fail("it is not a tokenizer.json, since it has no model.vocab");
    for (const Json& added : root["added_tokens"].items()) {
        const std::string_view content = added["content"].text();
        const std::int64_t id = idOf(added["id"].integer(), content);
        tokens_[id] = content.substr(0, limits::tokenBytes);
        added_.insert(id);
    }
}

const std::string* Vocabulary::bytesOf(std::int64_t token) const {
    const auto found = tokens_.find(token);
    return found == tokens_.end() ? nullptr : &found->second;
}

std::string quotedToken(std::string_view bytes) {
    constexpr std::size_t longest = 48;
    std::string text = "\"";
    while (!bytes.empty() && text.size() < longest) {
        const auto* end = bytes.begin();
        const bool whole = utf8::find_invalid(end, end + std::min<std::size_t>(bytes.size(), 4)) != end;
        const char32_t code = whole ? utf8::unchecked::next(end) : static_cast<std::uint8_t>(*end++);
        // Odd spaces, and the marks that join characters or change the direction of the text.
        const bool unseen = (code >= 0x7f && code <= 0xa0) || code == 0xad || code == 0x61c ||
                            (code >= 0x2000 && code <= 0x200f) || (code >= 0x2028 && code <= 0x202f) ||
                            (code >= 0x205f && code <= 0x206f) || code == 0xfeff || code == 0xfffe || code == 0xffff;
        const std::size_t named = code < 0x80 ? std::string_view("\n\r\t\"\\").find(bytes[0]) : std::string_view::npos;
        if (named != std::string_view::npos) {
            text += fmt::format("\\{}", "nrt\"\\"[named]);
        } else if (!whole || code < 0x20) {
            text += fmt::format("\\x{:02x}", std::uint32_t{code});
        } else if (unseen) {
            text += fmt::format("\\u{:04x}", std::uint32_t{code});
        } else {
            text += std::string(bytes.begin(), end);
        }
        bytes.remove_prefix(end - bytes.begin());
    }
    return text + (bytes.empty() ? "\"" : "\"…");
}

}  // namespace etscope
