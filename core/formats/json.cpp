#include "core/formats/json.h"

#include <rapidjson/document.h>
#include <rapidjson/error/en.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/text.h"

namespace etscope {
namespace {

/// Fills a document, and converts the numbers itself: RapidJSON's exact conversion reads outside its tables when a
/// number is too small for a double.
struct DocumentFiller : rapidjson::BaseReaderHandler<> {
    rapidjson::Document& document;
    int depth = 0;

    bool RawNumber(const char* text, rapidjson::SizeType length, bool) {
        const char* end = text + length;
        std::int64_t integer = 0;
        if (const auto [stop, error] = std::from_chars(text, end, integer); stop == end && error == std::errc())
            return document.Int64(integer);
        double real = 0;
        if (std::from_chars(text, end, real).ec == std::errc::result_out_of_range) {
            const std::string_view digits(text + (*text == '-'), end);
            const bool tiny = digits.starts_with('0') || digits.find('-') != std::string_view::npos;
            real = std::copysign(tiny ? 0 : INFINITY, *text == '-' ? -1 : 1);
        }
        return document.Double(real);
    }
    bool Null() { return document.Null(); }
    bool Bool(bool value) { return document.Bool(value); }
    bool String(const char* text, rapidjson::SizeType length, bool copy) { return document.String(text, length, copy); }
    bool Key(const char* text, rapidjson::SizeType length, bool copy) { return document.Key(text, length, copy); }
    bool StartObject() { return ++depth <= limits::jsonNesting && document.StartObject(); }
    bool EndObject(rapidjson::SizeType count) { return --depth, document.EndObject(count); }
    bool StartArray() { return ++depth <= limits::jsonNesting && document.StartArray(); }
    bool EndArray(rapidjson::SizeType count) { return --depth, document.EndArray(count); }
};

}  // namespace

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
    return integer() ? std::to_string(*integer()) : number() ? fmt::format("{}", *number()) : printable(text());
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
        rapidjson::kParseNanAndInfFlag | rapidjson::kParseIterativeFlag | rapidjson::kParseNumbersAsStringsFlag;
    rapidjson::ParseResult result;
    auto parse = [&](rapidjson::Document& document) {
        rapidjson::MemoryStream bytes(text.data(), text.size());
        rapidjson::EncodedInputStream<rapidjson::UTF8<>, rapidjson::MemoryStream> input(bytes);
        DocumentFiller filler{{}, document};
        result = rapidjson::Reader().Parse<flags>(input, filler);
        return !result.IsError();
    };
    document_->Populate(parse);
    if (result.IsError()) {
        const std::string_view before = text.substr(0, result.Offset());
        if (result.Code() == rapidjson::kParseErrorTermination)
            fail("its JSON is nested more than {} deep", limits::jsonNesting);
        std::string_view reason = rapidjson::GetParseError_En(result.Code());
        reason.remove_suffix(1);  // its full stop
        fail("line {} is not valid JSON ({})", std::count(before.begin(), before.end(), '\n') + 1, reason);
    }
}

Json JsonDocument::root() const {
    return Json(document_.get());
}

}  // namespace etscope
