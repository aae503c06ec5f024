#pragma once

#include <string>

#include "core/capture/backend_table.h"
#include "core/capture/float_format.h"
#include "core/formats/executorch/program.h"

// What a delegate's compile specs say of how it computes. docs/methods.md lists them.
namespace etscope {

struct StatedFloats {
    FloatFormat format = FloatFormat::Float32;
    std::string basis;
    bool assumed = false;
};

/// What a delegate computes its floats in, by its compile specs or else by the backend's default. `delegate` is null
/// for a capture with no program.
StatedFloats floatsOf(const Backend& backend, const Delegate* delegate);

/// Whether its backend quantises weights that the ETRecord has as floats.
bool quantisesItsWeights(const Delegate& delegate);

std::vector<std::string> velaFlagsOf(const Delegate& delegate);
/// Whether Vela compiled it for the Ethos-U's Linux driver.
bool isForLinux(const Delegate& delegate);

}  // namespace etscope
