#pragma once

#include <string>

#include <functional>
#include "core/diagnosis/diagnosis.h"
#include "core/diagnosis/info.h"
#include "core/formats/text/json_writer.h"
#include "core/health/health.h"

// What the commands print with --json. json_fields.cpp lists the fields.
namespace etscope {

using JsonFields = std::function<void(JsonWriter&)>;

/// One object, with the schema's number and then the fields that `body` writes.
std::string jsonDocument(const JsonFields& body);
void writeChange(JsonWriter& out, const TimeChange& change);
void writeFindings(JsonWriter& out, const Findings& findings);
void writeCapture(JsonWriter& out, const Capture& capture);
/// The module and the source line, each if it is known.
void writeSource(JsonWriter& out, const Source* source);
/// The field `value`, or `unknown`.
void writeLiteral(JsonWriter& out, const Literal& literal);
void writeSplit(JsonWriter& out, std::string_view name, const TimeSplit& split);
std::optional<std::string> methodName(const Capture& capture, int method);

std::string infoJson(const CaptureInfo& info);
/// The JSON of check, compare, verify, replay and quant.
std::string diagnosisJson(const Diagnosis& diagnosis, const JsonFields& more = {});
/// The JSON of a command that could not run.
std::string errorJson(std::string_view message);

}  // namespace etscope
