#include "core/report/report_facts.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "core/base/text.h"
#include "core/capture/backend_table.h"
#include "core/formats/executorch/run_facts.h"
#include "core/report/run_report.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

constexpr const char* notInTheFiles = "the files do not tell";
constexpr const char* ownKernels = "ExecuTorch's own kernels";

std::string backendWithId(const std::string& id) {
    const std::string_view title = backendOf(id).title;
    return title.empty() ? id : fmt::format("{} ({})", title, id);
}

/// The compile specs that are text, without any word that may name a folder of the machine that exported the model.
std::string compileSpecsText(const Delegate& delegate) {
    constexpr std::size_t longest = 400;
    std::vector<std::string> specs;
    for (const auto& [key, value] : delegate.compileSpecs) {
        if (value.size() > longest || printable(value) != value || contains(key, "path")) continue;
        // A path may have spaces in it, so it ends only where the next flag starts.
        std::vector<std::string> words;
        bool isInPath = false;
        for (const std::string_view word : wordsIn(value)) {
            isInPath = word.find_first_of("/\\") != std::string_view::npos || (isInPath && !word.starts_with("--"));
            if (!isInPath) words.emplace_back(word);
        }
        if (!words.empty()) specs.push_back(printable(key) + " " + join(words, " "));
    }
    return join(specs, "; ");
}

/// "XNNPACK (XnnpackBackend): 2 partitions; ExecuTorch's own kernels: 3 ops", over one run of each method.
std::string backendsText(const Capture& capture) {
    if (capture.kind == Capture::Kind::PyTorch) return "PyTorch";
    if (capture.kind != Capture::Kind::Dump) return notInTheFiles;
    std::map<std::string, int> partitions;
    std::set<std::pair<int, int>> seen;
    int kernels = 0;
    for (const Run& run : capture.runs) {
        for (const Step& step : run.steps) {
            if (!step.isOp() || !seen.emplace(run.method, step.instruction).second) continue;
            const std::string& name = capture.nameOf(step);
            if (step.kind == OpKind::Kernel) {
                ++kernels;
            } else {
                ++partitions[isPlaceholder(name) ? "a backend that the files do not name" : backendWithId(name)];
            }
        }
    }
    std::vector<std::string> parts;
    parts.reserve(partitions.size() + 1);
    for (const auto& [name, count] : partitions) parts.push_back(name + ": " + counted(count, "partition"));
    if (kernels > 0) parts.push_back(fmt::format("{}: {}", ownKernels, counted(kernels, "op")));
    return parts.empty() ? notInTheFiles : join(parts, "; ");
}

std::map<std::string, std::string> environmentOf(const Capture& capture, const std::string& tracedDevice) {
    if (capture.kind == Capture::Kind::Trace)
        return {{"capture", capture.label}, {"device", tracedDevice.empty() ? notInTheFiles : printable(tracedDevice)}};
    std::map<std::string, std::string> facts;
    for (const TableRow& row : deviceTable(capture).rows) facts[row[0].text] = row[1].text;
    const bool ran = !capture.isPlanned;
    facts.try_emplace("device", ran ? notInTheFiles : "it was not run");
    facts.try_emplace("runtime", capture.kind == Capture::Kind::PyTorch ? "none: PyTorch ran it" : notInTheFiles);
    facts["capture"] = capture.label;
    facts["backends"] = backendsText(capture);
    std::set<std::string> specs;
    for (const MethodInfo& method : capture.methods) {
        if (!method.plan) continue;
        for (const Delegate& delegate : method.plan->delegates) specs.insert(compileSpecsText(delegate));
    }
    specs.erase("");
    facts["specs"] = joinSome({specs.begin(), specs.end()}, 3);
    if (ran) facts["runs"] = std::to_string(capture.runs.size());
    return facts;
}

std::string dimOrderText(const Tensor& tensor) {
    if (tensor.isRowMajor() || tensor.isPacked()) return {};
    Shape order(tensor.shape().size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::int64_t axis) { return tensor.strides()[axis]; });
    return fmt::format(", in the dim order {}", formatList(order));
}

std::string scalesText(const Tensor& tensor) {
    const Quantisation* parameters = tensor.quantisation().get();
    if (!parameters || parameters->scales.empty()) return {};
    if (parameters->scales.size() > 1) return fmt::format(" with {} scales", parameters->scales.size());
    return fmt::format(" with scale {} and zero point {}", formatNumber(parameters->scales[0], 6),
                       parameters->zeroPoints[0]);
}

enum class OpPortSide { Input, Output };

/// A tensor's dtype, shape and order, and how it is stored on either side of the op.
std::string tensorFacts(const Graph& graph, ValueId id, OpPortSide side) {
    if (!id) return "None";
    const Value& value = graph.values[id];
    if (!value.tensor.isKnown()) return notInTheFiles;
    std::string text = value.tensor.describe() + scalesText(value.tensor) + dimOrderText(value.tensor);
    const auto stored = [&](ValueId other) {
        const Tensor& tensor = graph.values[other].tensor;
        return (tensor.isPacked() ? "int4" : std::string(nameOf(tensor.dtype()))) + scalesText(tensor);
    };
    const Node* maker = value.producer ? &graph.nodes[value.producer] : nullptr;
    const bool isWorkedOut = maker && value.step >= 0 && !maker->is(Trait::KeepsValues);
    if (value.constant) text += isWorkedOut ? ", computed from constants in each run" : ", constant";
    if (side == OpPortSide::Input && maker && maker->is(Trait::Dequantises) && !maker->inputs.empty())
        text += ", dequantised from " + stored(maker->inputs[0]);
    const Node* reader = value.consumers.size() == 1 ? &graph.nodes[value.consumers[0]] : nullptr;
    if (side == OpPortSide::Output && reader && reader->is(Trait::Quantises) && !reader->outputs.empty())
        text += ", then quantised to " + stored(reader->outputs[0]);
    return text;
}

std::string argumentFacts(const Graph& graph, const Argument& argument, std::string_view name) {
    constexpr std::size_t mostListed = 8;
    std::vector<std::string> tensors;
    tensors.reserve(argument.values.size());
    for (const ValueId value : argument.values) tensors.push_back(tensorFacts(graph, value, OpPortSide::Input));
    if (!tensors.empty()) return joinSome(tensors, mostListed);
    return argumentText(name, graph.literalOf(argument));
}

void addPortFacts(Table& table, const Graph& graph, const std::vector<ValueId>& values, OpPortSide side) {
    constexpr std::size_t mostPorts = 12;
    const std::string word = side == OpPortSide::Output ? "output" : "input";
    for (std::size_t i = 0; i < std::min(values.size(), mostPorts); ++i) {
        table.rows.push_back(
            {values.size() > 1 ? fmt::format("{} {}", word, i) : word, tensorFacts(graph, values[i], side)});
    }
    if (values.size() > mostPorts)
        table.rows.push_back({word + "s", fmt::format("{} more", values.size() - mostPorts)});
}

}  // namespace

Table environmentTable(const Comparison& comparison, const std::array<std::string, 2>& tracedDevices) {
    static constexpr std::array<std::pair<const char*, const char*>, 11> rows = {{{"capture", "Capture"},
                                                                                  {"device", "Device"},
                                                                                  {"processor", "Processor"},
                                                                                  {"features", "Features"},
                                                                                  {"cores", "Cores"},
                                                                                  {"threads", "Threads"},
                                                                                  {"system", "System"},
                                                                                  {"runtime", "ExecuTorch's version"},
                                                                                  {"backends", "Backends"},
                                                                                  {"specs", "Compile specs"},
                                                                                  {"runs", "Runs"}}};
    Table table{{"", "Target"}};
    std::vector sides = {environmentOf(*comparison.target->capture, tracedDevices[Target])};
    if (comparison.reference) {
        table.headings.emplace_back("Reference");
        sides.push_back(environmentOf(*comparison.reference->capture, tracedDevices[Reference]));
    }
    for (const auto& [key, title] : rows) {
        TableRow row = {title};
        for (auto& side : sides) row.emplace_back(side[key]);
        if (!row[1].text.empty() || !row.back().text.empty()) table.rows.push_back(row);
    }
    return table;
}

Table opFactsTable(const Study& study, OpRef op) {
    constexpr std::size_t mostInside = 30;
    const Capture& capture = *study.capture;
    const Graph graph = study.graph(op.run, Study::Detail::Ops);
    const Step& step = op.in(capture);
    const StepPorts& ports = graph.steps[op.step];
    const bool isCall = step.kind == OpKind::Delegate;
    Table table{{"Op", printable(nameOf(capture, op))}};
    table.rows.push_back({"runs on", isCall ? backendWithId(capture.nameOf(step)) : ownKernels});

    const NodeId id = op.inner ? graph.flow->find(op.step, op.inner) : isCall ? NodeId() : ports.node;
    if (id && graph.hasDataflow) {
        const Node& node = graph.nodes[id];
        for (std::size_t i = 0; i < node.arguments.size(); ++i) {
            const std::string name = parameterName(node, i);
            table.rows.push_back({name, argumentFacts(graph, node.arguments[i], name)});
        }
        addPortFacts(table, graph, node.outputs, OpPortSide::Output);
        return table;
    }
    if (op.inner) {
        table.rows.push_back({"arguments", "the backend folded this op away; these tensors are its partition's"});
    } else if (!graph.hasDataflow) {
        table.rows.push_back({"arguments", "not known without the program"});
    }
    addPortFacts(table, graph, ports.inputs, OpPortSide::Input);
    if (const std::vector<std::string> inside = workInside(capture, op.call().id(capture)); !inside.empty())
        table.rows.push_back({"holds", joinSome(inside, mostInside)});
    addPortFacts(table, graph, ports.outputs, OpPortSide::Output);
    return table;
}

}  // namespace etscope
