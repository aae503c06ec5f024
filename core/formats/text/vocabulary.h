#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include <unordered_set>
#include "core/base/bytes.h"

namespace etscope {

/// What each token of a language model stands for, from Hugging Face's tokenizer.json.
class Vocabulary {
public:
    /// Throws an Error that gives the cause.
    explicit Vocabulary(Bytes file);

    /// The number of tokens, without those that were added to the tokenizer's model afterwards.
    std::int64_t size() const { return size_; }
    /// Whether it can be that of a model with so many tokens. A model pads their number, but never to twice as many.
    bool fits(std::int64_t tokens) const { return size_ <= tokens && 2 * size_ >= tokens; }
    /// Whether it is known to be text, unlike the tokens that start and end one.
    bool isOrdinary(std::int64_t token) const { return !added_.empty() && !added_.contains(token) && bytesOf(token); }
    /// The token's bytes, which may be part of a character. Null if it has no such token.
    const std::string* bytesOf(std::int64_t token) const;

private:
    std::unordered_map<std::int64_t, std::string> tokens_;
    std::unordered_set<std::int64_t> added_;
    std::int64_t size_ = 0;
};

/// A token in quotes, with an escape for whatever would not show or would disturb the text around it.
std::string quotedToken(std::string_view bytes);

}  // namespace etscope
