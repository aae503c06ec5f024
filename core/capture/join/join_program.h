#pragma once

#include <string>

#include "core/capture/capture.h"

namespace etscope {

/// Why no run of the capture can have come from `program`; empty if one can, or if there are no runs.
std::string programMisfit(const Capture& capture, const Program& program);

/// A runner first asks `capture.program` for constants, such as its longest sequence. Those calls are part of loading.
void setGetterCallsAside(Capture& capture);

/// Lists the methods of `capture.program`, and finds each run's.
void assignMethods(Capture& capture);

/// Gives the steps their full names, and divides each delegate's logged arguments into inputs and outputs.
void describeSteps(Capture& capture);

}  // namespace etscope
