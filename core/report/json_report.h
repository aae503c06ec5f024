#pragma once

#include <string>

#include "core/analysis/compare/comparison.h"
#include "core/analysis/health/health.h"

// What the commands print with --json. Released fields keep their name and meaning: docs/commands.md lists them.
namespace etscope {

std::string infoJson(const Study& study, const Health& health);
std::string opsJson(const Capture& capture);
/// For compare, verify and replay.
std::string comparisonJson(const Comparison& comparison);
/// For a command that could not run.
std::string errorJson(std::string_view message);

}  // namespace etscope
