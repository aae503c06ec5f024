#pragma once

#include "core/session/selection.h"

// The tensors that show a fault best. Each goes before a selection's others if it shows more than they do.
namespace etscope {

/// The quantiser that gave a value, or the one before the dequantiser that did, or else one that takes it.
std::optional<Clipping> clippingAt(const Graph& graph, ValueId value);

/// Adds what the row's suspect was judged by. `moved` if the runs are others than the row's own.
void addFaultChoices(Selection& selection, const Graph& graph, const std::vector<ValueId>& outputs, bool moved);
/// Adds the input that differs between the sides, if the row's op is the first to read it.
void addOtherInputChoice(Selection& selection);
/// Adds what a quantiser does to the row's result, after the row's own outputs have been added. Where that comes first,
/// it gives the selection's figures too.
void addQuantiserChoices(Selection& selection, const Graph& graph, const Node& node, const Progress& progress);

}  // namespace etscope
