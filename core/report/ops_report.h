#pragma once

#include <string>

#include "core/capture/capture.h"

// What `ops` prints: each instruction, and under each partition its ops. With a `run`, only that one counts.
namespace etscope {

std::string opsText(const Capture& capture, std::optional<int> run = {});
std::string opsJson(const Capture& capture, std::optional<int> run = {});
/// The ops as CSV, with full precision, times in ticks, and empty cells for what is not known.
std::string opsCsv(const Capture& capture, std::optional<int> run = {});

}  // namespace etscope
