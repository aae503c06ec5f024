#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace etscope {

/// Writes indented JSON. Numbers that are not finite become the strings "inf", "-inf" and "nan".
class JsonWriter {
public:
    JsonWriter();
    ~JsonWriter();

    /// Each calls `body` to write the contents.
    template <typename Body>
    void object(Body body) {
        open('{');
        body();
        close('}');
    }
    template <typename Body>
    void object(std::string_view name, Body body) {
        key(name);
        object(body);
    }
    /// An array of one object for each item.
    template <typename Items, typename Body>
    void objects(std::string_view name, const Items& items, Body body) {
        key(name);
        open('[');
        for (const auto& item : items) object([&] { body(item); });
        close(']');
    }

    template <typename T>
    void field(std::string_view name, const T& content) {
        key(name);
        value(content);
    }

    /// The document, with a final newline.
    std::string text() const;

private:
    friend std::string quoteJson(std::string_view text);

    template <typename T>
    void value(const T& content) {
        if constexpr (std::is_same_v<T, std::nullopt_t>) {
            null();
        } else if constexpr (std::is_same_v<T, bool>) {
            boolean(content);
        } else if constexpr (std::is_integral_v<T> || requires { content.operator int(); }) {
            integer(static_cast<std::int64_t>(content));
        } else if constexpr (std::is_floating_point_v<T>) {
            real(content);
        } else if constexpr (std::is_convertible_v<T, std::string_view>) {
            string(content);
        } else if constexpr (requires { content.has_value(); }) {
            content ? value(*content) : null();
        } else {
            open('[');
            for (const auto& item : content) value(item);
            close(']');
        }
    }

    void key(std::string_view name);
    void open(char bracket);
    void close(char bracket);
    void null();
    void boolean(bool content);
    void integer(std::int64_t content);
    void real(double content);
    void string(std::string_view content);

    struct State;
    std::unique_ptr<State> state_;
};

/// `text` as a JSON string, with its quotes.
std::string quoteJson(std::string_view text);

/// `content` if `known`, else null.
template <typename T>
std::optional<T> when(bool known, T content) {
    return known ? std::optional<T>(std::move(content)) : std::nullopt;
}

}  // namespace etscope
