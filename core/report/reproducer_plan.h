#pragma once

#include "core/detectors/suspect.h"

namespace etscope {

/// The ops and the tensors that show one suspect's fault.
struct ReproducerPlan {
    enum class Question {
        Kernel,      ///< is the output what these ops give for these inputs?
        Quantiser,   ///< does the one op, a quantiser, keep its input?
        Difference,  ///< is the output the expected one, which came from other ops or inputs?
    };

    Graph graph;
    Question question = Question::Kernel;
    NodeId suspect;             ///< none for a whole partition
    std::vector<NodeId> nodes;  ///< in order, from values that have data to the output
    ValueId output;             ///< none if the op gives no tensor
    Tensor actual;              ///< the output's values; it may have no data
    Tensor expected;            ///< what the output should be; it may have no data
    std::string expectedFrom;
    std::string whyNotComputed;  ///< a clause, if the nodes do not lead to the output
    /// For each element of the output, the deviation of the error that a correct kernel may make. Its values are empty
    /// if the ops cannot be replayed.
    Array rounding;
    bool isRoundingSampled = false;
    Tolerance tolerance;  ///< for where there is no rounding to go by, or the expected output had other inputs
};

/// `study` is that of the side whose op `suspect.op` is.
ReproducerPlan planReproducer(const Study& study, const Suspect& suspect, const Budget& budget,
                              const Progress& progress);

}  // namespace etscope
