#pragma once

#include "core/compare/comparison.h"
#include "core/model/layer_label.h"

// What an op is called, and where in the model it comes from.
namespace etscope {

/// "convolution" for "aten::convolution.out".
std::string shortName(std::string_view name);
/// An op's short name. With no ETRecord, nothing else tells the ops of a partition apart, so it is "convolution_3".
std::string shortName(const Capture& capture, OpRef op);
/// "#12 convolution". An op inside a partition has its layerLabel(), or with no module is "relu in #0".
std::string opLabel(const Capture& capture, OpRef op);
/// The label of an op of a program, which need not have run.
std::string opLabel(const Capture& capture, OpId op);
/// "block2.expand, models.py:17", or as much of it as is known.
std::string placeOf(const Source* source);
/// An op's label with its place, which names no module twice: "#12 convolution (block2.expand, models.py:17)", or
/// "block2.expand (convolution, models.py:17)".
std::string withPlace(const std::string& label, const Source* source);
const Source* sourceOf(const Capture& capture, OpRef op);
/// Where an op of the target comes from. If its own capture does not know, the reference's may.
const Source* bestSourceOf(const Comparison& comparison, OpRef op);

}  // namespace etscope
