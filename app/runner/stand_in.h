#pragma once

#include <string>
#include <vector>

namespace etscope::runner {

/// Acts on the runner's arguments.
void registerStandIn(const std::vector<std::string>& arguments);

}  // namespace etscope::runner
