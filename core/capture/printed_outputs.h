#pragma once

#include "core/capture/capture.h"

// The outputs that a runner printed as text, in a log with no dump.
namespace etscope {

struct PrintedOutputs {
    /// For each time that they were printed. Each is a list in the order of its memory, or not known if it is missing.
    std::vector<std::vector<Tensor>> runs;
    PrintedDigits digits;
};

/// Reads the outputs that a runner printed. Returns nothing if the file is no log of them, or holds a dump. Throws an
/// Error that gives the cause.
std::optional<PrintedOutputs> readPrintedOutputs(Bytes bytes);

/// What the runner can have held that is nearest to `other`: each float moves by up to half of its last digit.
Tensor withinPrintedDigits(const Tensor& printed, PrintedDigits digits, const Tensor& other);

}  // namespace etscope
