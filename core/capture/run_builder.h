#pragma once

#include <string>
#include <vector>

#include "core/base/file.h"
#include "core/capture/run.h"
#include "core/formats/executorch/etdump.h"

namespace etscope {

struct Recording {
    std::vector<std::string> names;
    SpillVector<Run> runs;
    SpillVector<Run> loads;
    bool wrapped = false;        ///< the clock was a 32-bit counter that wrapped
    int tensorsWithoutData = 0;  ///< because the buffer is missing or too short
};

/// How long a debug buffer must be to hold every tensor of the dump.
std::uint64_t bufferBytesNeeded(const Dump& dump);

/// Turns a dump's flat blocks into event trees and steps, with tensors that view `buffer`, which may be null.
/// All of a delegate's arguments but the last are taken as inputs until a program says better.
Recording buildRuns(Dump dump, const FileHandle& buffer);

}  // namespace etscope
