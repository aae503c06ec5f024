#include "core/formats/json.h"

#include <rapidjson/document.h>
#include <rapidjson/error/en.h>

#include <algorithm>

#include "core/base/error.h"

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

JsonDocument::JsonDocument(std::string_view text) : document_(std::make_shared<rapidjson::Document>()) {
    // The iterative parser keeps deep nesting off the call stack. It skips a byte-order mark.
    constexpr unsigned flags =
        rapidjson::kParseNanAndInfFlag | rapidjson::kParseIterativeFlag | rapidjson::kParseFullPrecisionFlag;
    if (document_->Parse<flags>(text.data(), text.size()).HasParseError()) {
        const std::string_view before = text.substr(0, document_->GetErrorOffset());
        std::string_view reason = rapidjson::GetParseError_En(document_->GetParseError());
        reason.remove_suffix(1);  // its full stop
        fail("line {} is not valid JSON ({})", std::count(before.begin(), before.end(), '\n') + 1, reason);
    }
}

Json JsonDocument::root() const {
    return Json(document_.get());
}

}  // namespace etscope
