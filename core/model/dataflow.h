#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/formats/executorch/source.h"
#include "core/ops/call.h"

namespace etscope {

struct ExportNode;

/// What a Dataflow has for a delegate call.
enum class Partitions : std::uint8_t {
    Folded,    ///< one node
    Expanded,  ///< the ops of its compiled graph, or else those that the ETRecord lists
    Recorded,  ///< the ops that the ETRecord lists: what was meant
};

/// A tensor in a Dataflow. Each is written once.
struct Value {
    enum class Origin : std::uint8_t { Computed, Input, Constant, State };

    Tensor tensor;  ///< has data if it was stored; in a Graph, also if it was logged, given or simulated
    Origin origin = Origin::Computed;
    std::string name;
    NodeId producer;
    std::vector<NodeId> consumers;
    int step = -1;  ///< the step that has it as an output, if any, and which of its outputs it is
    int slot = 0;
    int sizes = -1;              ///< the Scalar that gives its shape, if each run chooses that
    bool followsInputs = false;  ///< its op works out its shape from those of its inputs
    bool bounded = false;        ///< a kernel's result, whose shape in the program is only the largest
    int planned = -1;            ///< for a view with no instruction, its id in the program
    bool constant = false;       ///< it depends on constants alone
    /// It follows from weights or from a whole cache by cheap ops, so a recording may leave it out.
    bool derivable = false;
    double quantisationStep = 0;  ///< the spacing of its values, if they are or were integers with a scale
};

/// A number, or a list of them, that each run works out for itself.
struct Scalar {
    std::string op;  ///< for computeScalar(); empty for a constant or a list
    std::vector<int> operands;
    ValueId tensor;
    Literal constant = UnknownLiteral();
    bool isList = false;
};

struct Node : Operation {
    enum class Role : std::uint8_t {
        Kernel,
        View,       ///< a reshape that moves no data
        Partition,  ///< a delegate call whose contents are not known
        Inner,      ///< an op inside a delegate call
    };

    Node(Role kind, const std::string& fullName, int atStep);

    Role role;
    std::vector<ValueId> inputs;  ///< every tensor among the arguments
    int step;                     ///< -1 for a view that has no instruction
    InnerId inner;                ///< none unless the partition itself holds it
    const Source* source = nullptr;
    const ExportNode* recorded = nullptr;  ///< its node in the ETRecord
    const ExportNode* compiled = nullptr;  ///< its node in a compiled graph, if that is where it comes from
    bool actsAsNorm = false;               ///< see actsAsBatchNorm()
};

/// Whether an op only hands values on, or picks among them.
bool movesValues(const Node& node);

/// Whether the op puts values into a part of that tensor.
bool writesPartOf(const Node& node, ValueId tensor);

/// What one step reads and writes.
struct StepPorts {
    std::vector<ValueId> inputs;
    std::vector<ValueId> outputs;
    NodeId node;                  ///< its only node; none if it has no node or is expanded
    bool expanded = false;        ///< a delegate call whose ops are nodes
    std::string whyOpaque;        ///< for a delegate call that is not expanded
    bool inDoubt = false;         ///< its ops come from the ETRecord, which may be tied to the wrong tensors
    bool followsTosa = false;     ///< a delegate call whose integer arithmetic is TOSA's
    std::vector<NodeId> inside;   ///< the nodes of an expanded delegate call
    std::vector<ValueId> logged;  ///< for each input that a delegate call logs, its value if it is a tensor
};

/// A buffer that outlives a run.
struct StatePort {
    int id = -1;  ///< of its value in the program; negative for one that a backend keeps to itself
    ValueId before;
    ValueId after;
};

/// The scales of stored weights, by the op that dequantises them. They are decoded once for all runs.
struct WeightGrids {
    struct Grid {
        std::shared_ptr<const Quantisation> parameters;  ///< null if they are not usable
        double step = 0;
    };

    std::mutex mutex;
    std::unordered_map<NodeId, Grid> byNode;
};

/// One path through a method, with branches taken and loops unrolled. Nodes are in execution order.
/// It holds nothing of any run, and points into its capture, which must outlive it.
struct Dataflow {
    bool hasEdges = false;  ///< without a program, nodes have no arguments
    std::vector<Node> nodes;
    std::vector<Value> values;
    std::vector<Scalar> scalars;  ///< each after its operands
    std::vector<ValueId> inputs;
    std::vector<ValueId> outputs;  ///< none where no node is known to give that output
    std::vector<StepPorts> steps;  ///< parallel to Run::steps
    std::vector<StatePort> state;
    std::vector<ValueId> recordedWeights;  ///< those whose data is in the ETRecord, under their name
    std::shared_ptr<WeightGrids> grids = std::make_shared<WeightGrids>();

    ValueId addValue(Value value);
    int addScalar(Scalar scalar);
    /// Links the node to the values that it reads and writes.
    NodeId addNode(Node node);
    /// The value that `value` is a view of, or itself.
    ValueId viewSource(ValueId value) const;
    /// The nodes that read a value or a view of it, each with the value as it reads it.
    std::vector<std::pair<NodeId, ValueId>> readersOf(ValueId value) const;
    /// The steps that wrote a step's inputs, and those that read its outputs.
    std::vector<int> producersOf(int step) const;
    std::vector<int> consumersOf(int step) const;
    /// None if the partition has no such node.
    NodeId find(int step, InnerId inner) const;
};

}  // namespace etscope
