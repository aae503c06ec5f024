#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/capture/capture.h"
#include "core/formats/literal.h"

namespace etscope {

/// A tensor in a Graph. Each is written once.
struct Value {
    enum class Origin : std::uint8_t { Computed, Input, Constant, State };

    Tensor tensor;  ///< has data if it was logged, stored or given
    Origin origin = Origin::Computed;
    std::string name;
    int producer = -1;  ///< a node
    std::vector<int> consumers;
    int step = -1;  ///< the step that has it as an output, if any, and which of its outputs it is
    int slot = 0;
    bool constant = false;        ///< it depends on constants alone
    double quantisationStep = 0;  ///< the spacing of its values, if they are or were integers with a scale
};

struct Argument {
    std::string name;  ///< empty where the arguments are all there, in the order of the signature
    Literal literal;
    std::vector<int> values;  ///< one tensor, or a list in which -1 is None
    bool isList = false;
};

struct Node {
    enum class Role : std::uint8_t {
        Kernel,
        View,       ///< a reshape that moves no data
        Partition,  ///< a delegate call whose contents are not known
        Inner,      ///< an op inside a delegate call
    };

    Role role = Role::Kernel;
    std::string name;  ///< "aten::add.out"
    std::string op;    ///< its base name
    std::vector<Argument> arguments;
    std::vector<int> inputs;  ///< every tensor among the arguments
    std::vector<int> outputs;
    int step = -1;  ///< -1 for a view that has no instruction
    const Source* source = nullptr;
    const ExportNode* recorded = nullptr;  ///< its node in the ETRecord
};

/// What one step reads and writes.
struct StepPorts {
    std::vector<int> inputs;
    std::vector<int> outputs;
    int node = -1;          ///< its only node, or -1 if it has none or is expanded
    bool expanded = false;  ///< a delegate call whose ops are nodes
    std::string whyOpaque;  ///< for a delegate call that is not
};

/// The dataflow of one run, as it ran: branches taken and loops unrolled. Nodes are in execution order.
/// It points into its capture, which must outlive it.
struct Graph {
    const Capture* capture = nullptr;
    const Run* run = nullptr;
    bool hasDataflow = false;  ///< without a program, nodes have no arguments
    std::vector<Node> nodes;
    std::vector<Value> values;
    std::vector<int> inputs;
    std::vector<int> outputs;      ///< -1 where no node is known to give that output
    std::vector<StepPorts> steps;  ///< parallel to Run::steps

    int addValue(Value value);
    /// Links the node to the values that it reads and writes.
    int addNode(Node node);
    /// The value that `value` is a view of, or itself.
    int viewSource(int value) const;
    /// The steps that wrote a step's inputs, and those that read its outputs.
    std::vector<int> producersOf(int step) const;
    std::vector<int> consumersOf(int step) const;
};

struct GraphOptions {
    /// The method's inputs, if known.
    std::span<const Tensor> inputs;
    /// Replace delegate calls by the ops inside them, where the ETRecord allows. This reads its weights.
    bool expandPartitions = false;
};

Graph buildGraph(const Capture& capture, const Run& run, const GraphOptions& options = {});

/// A run in which each instruction of a method without control flow runs once, and nothing is timed or logged.
Run plannedRun(const Capture& capture, int method);

}  // namespace etscope
