#pragma once

#include "core/taps/tap.h"

namespace etscope {

/// What was written, and what to do with it.
std::string tapText(const Capture& capture, const TapResult& result, const Path& folder);
std::string tapJson(const Capture& capture, const TapResult& result, const Path& folder);

}  // namespace etscope
