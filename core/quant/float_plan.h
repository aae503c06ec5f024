#pragma once

#include <set>

#include "core/quant/quant.h"

// What to leave in float for a target, and what that costs.
namespace etscope {

/// Whether the ETRecord says which module an op is in.
bool hasModule(const Node& node);
/// The modules that must all be in float for a quantiser to go, since a tensor stays quantised while any op beside it
/// computes in integers. An op with no module goes by its own name.
std::set<std::string> modulesAround(const Graph& graph, const Quantiser& quantiser);

/// Sets every quantiser to float that lies wholly among these modules.
void leaveInFloat(const SimulatedMethod& model, const std::set<std::string>& modules, Settings& settings);

/// Sets the report's multiply-adds.
void countMacs(QuantReport& report);

/// Plans for the report's target. The report's layers must be ranked, on the runs in that order.
FloatPlan planForTarget(const QuantReport& report, std::span<const std::size_t> order, const Budget& budget,
                        Progress& progress);

}  // namespace etscope
