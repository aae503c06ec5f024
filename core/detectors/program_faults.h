#pragma once

#include "core/detectors/evidence.h"

namespace etscope {

enum class Weights : std::uint8_t { Listed, Read };

/// What is wrong with a program whatever it runs on: tokens out of range, a tokenizer that does not fit, weights that
/// are stored twice, and a name that promises another precision. If the weights are read, also those that are not
/// finite.
ProgramEvidence examineProgram(const Capture& capture, Weights weights, Progress& progress = Progress::ignored());

}  // namespace etscope
