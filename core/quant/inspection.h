#pragma once

#include "core/quant/quant.h"

namespace etscope {

/// One run from inside, as it is and with some changes.
struct Inspection {
    /// An activation's SNR against the float model's.
    struct Point {
        int layer;
        double snr;
        double changedSnr;
    };

    std::vector<Point> curve;  ///< in the order of the graph
    /// The chosen layer's values in the float model, and with the changes. They have no data if it is not simulated.
    std::array<Tensor, 2> tensors;
};

/// By node, its first result in one run of a scenario. Integers are given as they are stored.
std::map<NodeId, Tensor> resultsIn(const SimulatedMethod& model, std::size_t run, Scenario scenario,
                                   const std::vector<NodeId>& nodes, Progress& progress);

/// Simulates one run with and without the changes. Any thread may call it. Throws an Error for a change to a weight
/// whose floats are not known.
Inspection inspect(const QuantReport& report, std::size_t run, int layer, const std::vector<QuantChange>& changes,
                   Progress& progress);

}  // namespace etscope
