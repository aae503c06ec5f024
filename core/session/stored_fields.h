#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/text/json.h"
#include "core/tensor/tensor.h"

namespace etscope {

/// The enumerator whose place in `names` has that name.
template <typename Enum>
std::optional<Enum> kindIn(std::span<const std::string_view> names, std::string_view name) {
    const auto found = std::ranges::find(names, name);
    return when(found != names.end(), static_cast<Enum>(found - names.begin()));
}

/// Reads fields strictly: one that is there must make sense, since a tolerance that is skipped changes a verdict.
class Fields {
public:
    explicit Fields(Json object) : object_(object) {}

    Fields operator[](std::string_view name) const {
        check(object_[name].isObject(), name, "an object");
        return Fields(object_[name]);
    }
    bool has(std::string_view name) const { return !object_[name].isNull(); }
    std::vector<Json> list(std::string_view name) const {
        check(object_[name].isArray(), name, "a list");
        return object_[name].items();
    }
    std::string text(std::string_view name) const {
        const Json value = object_[name];
        check(!value.isArray() && !value.isObject() && !value.number() && !value.boolean(), name, "text");
        return std::string(value.text());
    }
    bool flag(std::string_view name) const {
        check(object_[name].boolean().has_value(), name, "true or false");
        return object_[name].boolean().value_or(false);
    }
    std::optional<double> amount(std::string_view name) const {
        const auto value = object_[name].number();
        check(value && std::isfinite(*value) && *value >= 0, name, "a number from 0 up");
        return value;
    }
    std::optional<double> number(std::string_view name) const {
        const auto value = object_[name].number();
        check(value && std::isfinite(*value), name, "a number");
        return value;
    }
    std::optional<int> index(std::string_view name, int lowest = 0) const {
        const auto value = object_[name].integer();
        check(value && *value >= lowest && *value <= INT32_MAX, name, "a whole number");
        return value ? std::optional(static_cast<int>(*value)) : std::nullopt;
    }
    std::optional<std::array<double, 2>> pair(std::string_view name) const {
        const std::vector<Json> items = list(name);
        check(items.size() == 2 && std::isfinite(items[0].number().value_or(NAN) + items[1].number().value_or(NAN)),
              name, "two numbers");
        return has(name) ? std::optional(std::array{*items[0].number(), *items[1].number()}) : std::nullopt;
    }
    std::optional<Shape> integers(std::string_view name) const {
        Shape result;
        for (const Json& item : list(name)) {
            check(item.integer().has_value(), name, "a list of whole numbers");
            result.push_back(*item.integer());
        }
        return has(name) ? std::optional(result) : std::nullopt;
    }
    template <typename Parse>
    auto word(std::string_view name, Parse parse) const {
        const auto value = parse(text(name));
        check(value.has_value(), name, "a known name");
        return value;
    }

private:
    void check(bool holds, std::string_view name, std::string_view wanted) const {
        if (!holds && has(name)) fail("its field \"{}\" is not {}", name, wanted);
    }

    Json object_;
};

}  // namespace etscope
