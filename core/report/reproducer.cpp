#include <fmt/core.h>

#include <set>

#include "core/base/text.h"
#include "core/formats/executorch/export_graph.h"
#include "core/formats/text/json_writer.h"
#include "core/ops/call.h"
#include "core/replay/simulate.h"
#include "core/report/bug_report.h"
#include "core/report/json_report.h"
#include "core/report/save_tensors.h"
#include "core/report/wording.h"

namespace etscope {
std::vector<std::string> writeReproducer(const Diagnosis& diagnosis, const MarkedOp& marked, const Path& folder,
                                         Progress& progress) {
    if (diagnosis.suspects.empty() && !marked.op.exists()) return {};
    const Suspect suspect = !marked.op.exists() ? diagnosis.suspects[0]
                                                : Suspect{.op = marked.op,
                                                          .cause = {.evidence = marked.reason},
                                                          .tensors = marked.tensors ? *marked.tensors : TensorPair(),
                                                          .inReference = marked.side == Reference,
                                                          .twin = marked.op};
    const bool inReference = suspect.inReference && suspect.twin.exists();
    const OpRef op = inReference ? suspect.twin : suspect.op;
    Graph graph = (inReference ? diagnosis.reference : diagnosis.target)->graph(op.run);
    const NodeId inner = op.inner ? graph.flow->find(op.step, op.inner) : NodeId();
    if (inner) {
        std::vector<ValueId> wanted = graph.nodes[inner].inputs;
        wanted.insert(wanted.end(), graph.nodes[inner].outputs.begin(), graph.nodes[inner].outputs.end());
        simulate(graph, diagnosis.options.budget, progress, wanted);
    }
    createFolder(folder);
    std::vector<std::string> files = {"op.json"};
    const auto save = [&](const std::string& name, const Tensor& tensor) {
        if (!tensor.hasData()) return std::optional<std::string>();
        files.push_back(name + ".npy");
        saveTensor(folder / files.back(), tensor.withQuantisation(nullptr));
        return std::optional(files.back());
    };
    const auto nameOfValue = [](int value) { return fmt::format("t{}", value); };

    // A delegate call is the ops inside it.
    std::vector<const Node*> nodes;
    std::set<int> values;
    for (const Node& node : graph.nodes) {
        // An op inside a partition brings along the ops that dequantise its weights.
        const bool givesWeight = inner && !node.outputs.empty() && graph.values[node.outputs[0]].constant &&
                                 std::ranges::count(graph.nodes[inner].inputs, node.outputs[0]) > 0;
        if (inner ? &node != &graph.nodes[inner] && !givesWeight : node.step != op.step) continue;
        nodes.push_back(&node);
        values.insert(node.inputs.begin(), node.inputs.end());
        values.insert(node.outputs.begin(), node.outputs.end());
    }
    JsonWriter out;
    out.object([&] {
        out.field("schema", 1);
        out.field("instruction", op.in(*graph.capture).instruction);
        if (inner) out.field("node", OpAddress::of(*graph.capture, op.id(*graph.capture)).node);
        out.field("cause", nameOf(suspect.cause.kind));
        out.field("evidence", suspect.cause.evidence);
        out.objects("ops", nodes, [&](const Node* node) {
            out.field("name", node->name);
            std::size_t position = 0;
            out.objects("arguments", node->arguments, [&](const Argument& argument) {
                out.field("name", parameterName(*node, position++));
                std::vector<std::optional<std::string>> tensors;
                tensors.reserve(argument.values.size());
                for (const int value : argument.values) tensors.push_back(when(value >= 0, nameOfValue(value)));
                argument.isList   ? out.field("tensors", tensors)
                : tensors.empty() ? writeLiteral(out, argument.literal)
                                  : out.field("tensor", tensors[0]);
            });
            std::vector<std::string> outputs;
            outputs.reserve(node->outputs.size());
            for (const int value : node->outputs) outputs.push_back(nameOfValue(value));
            out.field("outputs", outputs);
        });
        out.objects("tensors", values, [&](int id) {
            const Value& value = graph.values[id];
            const bool computedHere = value.producer && std::ranges::count(nodes, &graph.nodes[value.producer]) > 0;
            out.field("name", nameOfValue(id));
            out.field("role", (inner ? value.producer == inner : value.step == op.step) ? "output"
                              : computedHere                                            ? "inner"
                              : value.constant                                          ? "weight"
                                                                                        : "input");
            out.field("dtype", nameOf(value.tensor.dtype()));
            out.field("shape", value.tensor.shape());
            out.field("strides", value.tensor.strides());
            out.field("simulated", value.tensor.isSimulated());
            out.field("file", save(nameOfValue(id), value.tensor));
        });
        // Inside a partition, the suspect's tensors may be those of the whole partition.
        const bool fits = !inner || std::ranges::any_of(graph.nodes[inner].outputs, [&](ValueId value) {
            return graph.isLogged(value) ||
                   (marked.op.exists() && graph.values[value].tensor.count() == suspect.tensors.reference.count());
        });
        out.field("expected", save("expected", fits ? suspect.tensors.reference : Tensor()));
    });
    writeFile(folder / files[0], out.text());
    return files;
}

}  // namespace etscope
