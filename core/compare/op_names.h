#pragma once

#include "core/compare/comparison.h"

// What an op is called, and where in the model it comes from.
namespace etscope {

/// "convolution" for "aten::convolution.out".
std::string shortName(std::string_view name);
/// An op's short name. With no ETRecord, nothing else tells the ops of a partition apart, so it is "convolution_3".
std::string shortName(const Capture& capture, OpRef op);
/// "#12 convolution".
std::string opLabel(const Capture& capture, OpRef op);
/// The same for an op of a program, which need not have run.
std::string opLabel(const Capture& capture, OpId op);
/// "block2.expand, models.py:17", or as much of it as is known.
std::string placeOf(const Source* source);
const Source* sourceOf(const Capture& capture, OpRef op);
/// For an op of the target. If its capture does not know where it comes from, the reference's may.
const Source* bestSourceOf(const Comparison& comparison, OpRef op);

}  // namespace etscope
