#pragma once

#include <string>

#include <functional>
#include "core/analysis/compare/comparison.h"
#include "core/analysis/health/health.h"
#include "core/report/json_writer.h"

// What the commands print with --json. Released fields keep their name and meaning: docs/commands.md lists them.
namespace etscope {

using JsonFields = std::function<void(JsonWriter&)>;

/// One object, with the schema's number and then the fields that `body` writes.
std::string jsonDocument(const JsonFields& body);
void writeChange(JsonWriter& out, const TimeChange& change);
void writeFindings(JsonWriter& out, const Findings& findings);

std::string infoJson(const Study& study, const Health& health);
std::string opsJson(const Capture& capture);
/// For compare, verify and replay.
std::string comparisonJson(const Comparison& comparison, const JsonFields& more = {});
/// For a command that could not run.
std::string errorJson(std::string_view message);

}  // namespace etscope
