#include "core/formats/text/json_writer.h"

#include <rapidjson/prettywriter.h>
#include <rapidjson/stringbuffer.h>

#include <cmath>

#include "core/base/text.h"

namespace etscope {

struct JsonWriter::State {
    rapidjson::StringBuffer buffer;
    rapidjson::PrettyWriter<rapidjson::StringBuffer> writer{buffer};
};

JsonWriter::JsonWriter() : state_(std::make_unique<State>()) {
    state_->writer.SetIndent(' ', 2);
}

JsonWriter::~JsonWriter() = default;

std::string JsonWriter::text() const {
    return std::string(state_->buffer.GetString(), state_->buffer.GetSize()) + "\n";
}

void JsonWriter::key(std::string_view name) {
    string(name);
}

void JsonWriter::open(char bracket) {
    bracket == '{' ? state_->writer.StartObject() : state_->writer.StartArray();
}

void JsonWriter::close(char bracket) {
    bracket == '}' ? state_->writer.EndObject() : state_->writer.EndArray();
}

void JsonWriter::null() {
    state_->writer.Null();
}

void JsonWriter::boolean(bool content) {
    state_->writer.Bool(content);
}

void JsonWriter::integer(std::int64_t content) {
    state_->writer.Int64(content);
}

void JsonWriter::real(double content) {
    if (std::isfinite(content)) {
        state_->writer.Double(content);
    } else {
        string(formatNumber(content));
    }
}

void JsonWriter::string(std::string_view content) {
    // A path can hold bytes that are not UTF-8, which JSON cannot. Notes keep their lines and tabs.
    std::string valid;
    for (std::size_t end = content.find_first_of("\n\t"); end != std::string_view::npos;
         end = content.find_first_of("\n\t")) {
        valid += printable(content.substr(0, end)) + content[end];
        content.remove_prefix(end + 1);
    }
    valid += printable(content);
    state_->writer.String(valid.data(), static_cast<rapidjson::SizeType>(valid.size()));
}

std::string quoteJson(std::string_view text) {
    JsonWriter out;
    out.string(text);
    return out.state_->buffer.GetString();
}

}  // namespace etscope
