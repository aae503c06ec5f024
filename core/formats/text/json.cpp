#include "core/formats/text/json.h"

#include <fmt/core.h>
#include <rapidjson/document.h>

#include <cmath>

#include "core/base/error.h"
#include "core/base/text.h"

namespace etscope {

bool Json::isNull() const {
    return !value_ || value_->IsNull();
}

bool Json::isArray() const {
    return value_ && value_->IsArray();
}

bool Json::isObject() const {
    return value_ && value_->IsObject();
}

Json Json::operator[](std::string_view key) const {
    if (!isObject()) return Json();
    const auto found = value_->FindMember(rapidjson::Value(key.data(), static_cast<rapidjson::SizeType>(key.size())));
    return Json(found.operator->() == value_->MemberEnd().operator->() ? nullptr : &found->value);
}

std::vector<Json> Json::items() const {
    std::vector<Json> result;
    for (rapidjson::SizeType i = 0; isArray() && i < value_->Size(); ++i) result.emplace_back(&(*value_)[i]);
    return result;
}

std::vector<std::pair<std::string_view, Json>> Json::members() const {
    std::vector<std::pair<std::string_view, Json>> result;
    for (int i = 0; isObject() && i < static_cast<int>(value_->MemberCount()); ++i) {
        const auto& member = value_->MemberBegin()[i];
        result.emplace_back(Json(&member.name).text(), Json(&member.value));
    }
    return result;
}

std::vector<std::int64_t> Json::integers(std::int64_t otherwise) const {
    std::vector<std::int64_t> result;
    for (const Json& item : items()) result.push_back(item.integer().value_or(otherwise));
    return result;
}

std::optional<double> Json::looseNumber() const {
    const std::optional<double> value = number() ? number() : parseReal(text());
    return value && std::isfinite(*value) ? value : std::nullopt;
}

std::string Json::looseText() const {
    if (boolean()) return *boolean() ? "true" : "false";
    if (integer()) return std::to_string(*integer());
    return number() ? fmt::format("{}", *number()) : printable(text());
}

std::string_view Json::text() const {
    return value_ && value_->IsString() ? std::string_view(value_->GetString(), value_->GetStringLength()) : "";
}

std::optional<std::int64_t> Json::integer() const {
    return value_ && value_->IsInt64() ? std::optional(value_->GetInt64()) : std::nullopt;
}

std::optional<double> Json::number() const {
    return value_ && value_->IsNumber() ? std::optional(value_->GetDouble()) : std::nullopt;
}

std::optional<bool> Json::boolean() const {
    return value_ && value_->IsBool() ? std::optional(value_->GetBool()) : std::nullopt;
}

void requireVersion(const Json& root, int newest) {
    const std::int64_t version = root["version"].integer().value_or(0);
    if (version < 1) fail("it has no version");
    if (version > newest) fail("it has version {}, and this etscope reads up to version {}", version, newest);
}

}  // namespace etscope
