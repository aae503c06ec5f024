#pragma once

#include <string>
#include <vector>

namespace etscope::runner {

/// For the arguments `--ethos-u PROGRAM ARGUMENT...`, registers an EthosUBackend that has that program compute its
/// calls.
void registerStandIn(const std::vector<std::string>& arguments);

}  // namespace etscope::runner
