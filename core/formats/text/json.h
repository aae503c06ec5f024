#pragma once

#include <rapidjson/fwd.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace etscope {

/// A value in a JsonDocument. Whatever is missing or of another type reads as null, so look-ups can be chained.
class Json {
public:
    explicit Json(const rapidjson::Value* value = nullptr) : value_(value) {}

    bool isNull() const;
    bool isArray() const;
    bool isObject() const;
    Json operator[](std::string_view key) const;
    std::vector<Json> items() const;
    std::vector<std::pair<std::string_view, Json>> members() const;
    /// The items as integers, with `otherwise` for those that are not.
    std::vector<std::int64_t> integers(std::int64_t otherwise = 0) const;
    /// Empty unless it is a string.
    std::string_view text() const;
    std::optional<std::int64_t> integer() const;
    std::optional<double> number() const;
    std::optional<bool> boolean() const;
    /// A finite number, or a string that holds one, as some profilers write.
    std::optional<double> looseNumber() const;
    /// A string, number or bool as text; else empty.
    std::string looseText() const;

private:
    const rapidjson::Value* value_;
};

/// Throws an Error that gives the cause, unless a stored file's field `version` is from 1 to `newest`.
void requireVersion(const Json& root, int newest);

/// Parses JSON as Python writes it: with bare Infinity and NaN, and integers over the whole of int64.
class JsonDocument {
public:
    /// Throws an Error that gives the line and the cause.
    explicit JsonDocument(std::string_view text);

    /// Takes a stretch of a long array. Several `read` at once, each on a thread, and each its items in order. Then
    /// `keep` is called for one stretch after another, but not for one that was begun at a wrong guess. It is told how
    /// far into the text that reaches. If it returns false, the rest is left unread and the root is null.
    struct Stretch {
        std::function<void(const Json&)> read;
        std::function<bool(std::size_t)> keep;
    };
    /// For a text too long to hold as a document. The items of the root's array `key` go to stretches of about
    /// `stretchBytes` and are then dropped, so that array reads as empty.
    JsonDocument(std::string_view text, std::string_view key, const std::function<Stretch()>& newStretch,
                 std::size_t stretchBytes = 1 << 18);

    Json root() const;

private:
    std::shared_ptr<rapidjson::Document> document_;
};

}  // namespace etscope
