#pragma once

#include <map>
#include <optional>
#include <vector>

#include "core/base/cause.h"
#include "core/model/graph.h"

namespace etscope {

/// The TABLE in which TOSA looks up a function of 16 bits. It has an entry for every 128th input, and draws straight
/// lines between them. docs/replay.md says what that costs.
class WideTable {
public:
    static constexpr int entryCount = 513;
    /// Interpolating costs a smooth function some tens of steps. That is no fault up to a thousandth of the range.
    static constexpr double harmlessSteps = 64;

    /// A node's table; nothing unless it is a function of one 16-bit tensor in a TOSA call.
    static std::optional<WideTable> of(const Graph& graph, const Node& node);

    /// What the table gives for an input, in real numbers.
    double at(double input) const;
    /// The nearest result to `value` within its range.
    double limited(double value) const;
    /// The spacing of its results.
    double step() const { return output_.scale; }

    /// Where it is off by more than is harmless, of the inputs whose right result lies in the range of its own.
    struct Loss {
        double steps = 0;  ///< at worst; 0 if it is nowhere
        double from = 0;
        double to = 0;
    };
    Loss loss() const;

private:
    struct Grid {
        double scale = 0;
        double zeroPoint = 0;

        double real(double integer) const { return (integer - zeroPoint) * scale; }
        double integer(double real) const { return real / scale + zeroPoint; }
    };

    WideTable(const Graph& graph, const Node& node, Grid input, Grid output);
    static std::optional<Grid> gridOf(const Value& integers);
    /// The function's own results for the inputs from the lowest on, so many integers apart.
    std::vector<double> exactResults(int count, int spacing) const;

    const Graph* graph_;
    const Node* node_;
    Grid input_;
    Grid output_;
    std::vector<double> entries_;
};

/// Works out the nodes that have such a table as the device does, and notes which of them loses most.
class TableLookups {
public:
    TableLookups(const Graph& graph, const std::vector<NodeId>& among);

    std::vector<NodeId> nodes;
    NodeId worst;  ///< none until one has lost more than is harmless

    /// What a node's table gives, or with no table what its op gives.
    Results resultsOf(NodeId id, const Call& call);
    /// The cause to report for the worst node.
    Cause cause() const;

private:
    std::map<NodeId, WideTable> tables_;
    double worstSteps_ = WideTable::harmlessSteps;
    double worstInput_ = 0;
};

}  // namespace etscope
