#pragma once

#include <memory>
#include <vector>

#include "core/base/cause.h"
#include "core/model/graph.h"

// Limits of integer hardware that a quantised graph does not show. docs/delegates.md describes them.
namespace etscope {

/// Works out some nodes as such hardware does, and notes which of them loses most. One thread uses it at a time.
class IntegerFault {
public:
    virtual ~IntegerFault() = default;

    std::vector<NodeId> nodes;  ///< those that it can befall
    NodeId worst;               ///< none until one has come to harm

    virtual Results resultsOf(NodeId id, const Call& call) = 0;
    /// Of the worst.
    virtual Cause cause() const = 0;
};

/// A function of 16 bits is interpolated from TOSA's table.
std::unique_ptr<IntegerFault> coarseTables(const Graph& graph, const std::vector<NodeId>& among);

/// A product is summed in int32, which its bias all but fills.
std::unique_ptr<IntegerFault> wrappingSums(const Graph& graph, const std::vector<NodeId>& among);

}  // namespace etscope
