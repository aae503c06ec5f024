#pragma once

#include "core/formats/executorch/program.h"

namespace etscope {

/// A program stores each call's arguments as one list. Given a method with all of them in `inputs`, this moves the
/// results to `outputs`.
void separateOutputs(Method& method);

}  // namespace etscope
