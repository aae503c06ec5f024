#include "app/runner/stand_in.h"

namespace etscope::runner {

void registerStandIn(const std::vector<std::string>&) {}

}  // namespace etscope::runner
