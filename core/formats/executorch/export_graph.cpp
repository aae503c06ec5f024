#include "core/formats/executorch/export_graph.h"

#include <array>
#include <cmath>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/executorch/graph_rewrites.h"
#include "core/formats/text/json.h"

namespace etscope {
namespace {

/// The export schema numbers dtypes in its own way, from 1.
std::optional<DType> exportedDtype(const Json& code) {
    using enum DType;
    constexpr std::array order = {UInt8,     Int8,      Int16,      Int32, Int64,    Float16, Float32,    Float64,
                                  Complex32, Complex64, Complex128, Bool,  BFloat16, UInt16,  Float8E5M2, Float8E4M3Fn};
    const std::int64_t number = code.integer().value_or(0);
    return number >= 1 && number <= std::ssize(order) ? std::optional(order[number - 1]) : std::nullopt;
}

/// A union is an object with one key; in the oldest dialect it has every key, and all but one are null.
std::pair<std::string_view, Json> chosen(const Json& variant) {
    for (const auto& member : variant.members()) {
        if (!member.second.isNull()) return member;
    }
    return {"", Json()};
}

/// Finds the name in {"name": ...} or {"as_tensor": {"name": ...}}.
std::string tensorName(const Json& argument) {
    const Json tensor = argument["as_tensor"].isNull() ? argument : argument["as_tensor"];
    return printable(tensor.isObject() ? tensor["name"].text() : tensor.text());
}

/// Python's encoder writes non-finite floats bare; newer exporters write them as strings.
double realOf(const Json& value) {
    const std::string_view text = value.text();
    if (text == "Infinity") return INFINITY;
    if (text == "-Infinity") return -INFINITY;
    return value.number().value_or(NAN);
}

Literal literalOf(std::string_view key, const Json& value) {
    if (key == "as_none") return {};
    if (key == "as_string") return printable(value.text());
    if (key == "as_float") return realOf(value);
    if (key == "as_scalar_type") {
        const auto dtype = exportedDtype(value);
        return dtype ? Literal(static_cast<std::int64_t>(*dtype)) : UnknownLiteral();
    }
    if (key == "as_sym_int" || key == "as_sym_bool") {
        const auto [innerKey, inner] = chosen(value);
        return innerKey == "as_int" || innerKey == "as_bool" ? literalOf(innerKey, inner) : UnknownLiteral();
    }
    if (key == "as_floats") {
        std::vector<double> reals;
        for (const Json& item : value.items()) reals.push_back(realOf(item));
        return reals;
    }
    if (key == "as_ints" || key == "as_sym_ints" || key == "as_bools") {
        std::vector<std::int64_t> integers;
        for (const Json& item : value.items()) {
            const auto integer = item.boolean()    ? std::optional<std::int64_t>(*item.boolean())
                                 : item.isObject() ? item["as_int"].integer()
                                                   : item.integer();
            if (!integer) return UnknownLiteral();
            integers.push_back(*integer);
        }
        return integers;
    }
    if (const auto flag = value.boolean()) return *flag;
    if (const auto integer = value.integer()) return *integer;
    return UnknownLiteral();
}

/// A size, or a symbolic argument, which names an entry of `symbols`.
std::string expressionOf(const Json& number, const Json& symbols = Json()) {
    const Json value = number["as_name"].isNull() ? number : symbols[std::string(number["as_name"].text())];
    const auto integer = value["as_int"].integer();
    return integer ? std::to_string(*integer) : std::string(value["as_expr"]["expr_str"].text());
}

ExportArgument argumentOf(const Json& variant, const Json& symbols) {
    const auto [key, value] = chosen(variant);
    ExportArgument argument;
    argument.isTensorList = key == "as_tensors" || key == "as_optional_tensors";
    if (argument.isTensorList) {
        for (const Json& item : value.items()) argument.tensors.push_back(tensorName(item));
    } else if (key == "as_tensor") {
        argument.tensors.push_back(tensorName(value));
    } else {
        argument.literal = literalOf(key, value);
    }
    if (std::holds_alternative<UnknownLiteral>(argument.literal) && key.starts_with("as_sym_int")) {
        argument.isIntegerList = key == "as_sym_ints";
        for (const Json& item : argument.isIntegerList ? value.items() : std::vector{value})
            argument.expressions.push_back(expressionOf(item, symbols));
    }
    return argument;
}

/// "executorch.exir.dialects.edge.ops.aten.add.Tensor" gives "aten::add.Tensor".
std::string opName(std::string_view target) {
    if (const std::size_t at = target.find(".ops."); at != std::string_view::npos) target.remove_prefix(at + 5);
    std::string name = printable(target);
    if (const std::size_t dot = name.find('.'); dot != std::string::npos) name.replace(dot, 1, "::");
    return name;
}

void readTensors(const Json& values, ExportGraph& graph) {
    for (const auto& [key, entry] : values.members()) {
        const Json meta = entry["meta"].isNull() ? entry : entry["meta"];
        const std::string name = printable(key);
        Shape shape;
        std::vector<std::string> expressions;
        bool isDynamic = false;
        for (const Json& size : meta["sizes"].items()) {
            expressions.push_back(expressionOf(size));
            isDynamic = isDynamic || !size["as_int"].integer();
            const Json hint = size["as_expr"]["hint"];
            shape.push_back(
                size["as_int"].integer().value_or(hint["as_int"].integer().value_or(hint.integer().value_or(1))));
        }
        if (isDynamic) graph.dynamic[name] = std::move(expressions);
        if (const auto dtype = exportedDtype(meta["dtype"])) graph.tensors[name] = Tensor(*dtype, shape);
    }
}

using LoweredPartitions = std::map<int, LoweredPartition>;

ExportGraph readModule(const Json& module, bool isPartition);

/// From the first argument of a delegate call, which is a JSON document of its own. Nothing if it holds no graph.
std::optional<LoweredPartition> readLowered(std::string_view json) {
    if (!json.starts_with('{')) return std::nullopt;
    const JsonDocument document(json);
    const Json module = document.root()["original_module"]["graph_module"];
    if (!module["graph"]["nodes"].isArray()) return std::nullopt;
    LoweredPartition partition{readModule(module, /*isPartition=*/true)};
    for (const Json& output : module["graph"]["outputs"].items()) partition.results.push_back(tensorName(output));
    for (const char* key : {"original_state_dict", "original_constants"})
        partition.graph.partitionWeights.emplace_back(document.root()[key].text());
    return partition;
}

/// Returns the bodies of the graph's branches and loops. Delegate calls are looked into if `partitions` is given.
std::vector<Json> readNodes(const Json& source, ExportGraph& graph, LoweredPartitions* partitions) {
    std::vector<Json> bodies;
    const Json symbols = source["sym_int_values"];
    for (const Json& stored : source["nodes"].items()) {
        ExportNode& node = graph.nodes.emplace_back();
        node.op = opName(stored["target"].text());
        std::vector<Json> inputs = stored["inputs"].items();
        const Json first = inputs.empty() ? Json() : inputs[0]["arg"];
        if (node.op.ends_with("executorch_call_delegate") && !inputs.empty()) {
            if (auto partition = partitions ? readLowered(first["as_string"].text()) : std::nullopt)
                partitions->emplace(graph.nodes.size() - 1, std::move(*partition));
            inputs.erase(inputs.begin());
        }
        for (const Json& input : inputs) {
            if (const Json body = input["arg"]["as_graph"]["graph"]; !body.isNull()) bodies.push_back(body);
            node.arguments.push_back(argumentOf(input["arg"], symbols));
            node.arguments.back().name = printable(input["name"].text());
        }
        for (const Json& output : stored["outputs"].items()) {
            ExportArgument result = argumentOf(output, symbols);
            for (std::string& name : result.tensors) node.outputs.push_back(std::move(name));
            if (contains(node.op, "::_local_scalar_dense") && result.expressions.size() == 1 &&
                !node.arguments.empty() && !node.arguments[0].tensors.empty())
                graph.items[node.arguments[0].tensors[0]] = result.expressions[0];
        }
        if (contains(node.op, "::auto_functionalized") && !first["as_operator"].text().empty() &&
            !node.arguments.empty())
            unwrapFunctionalised(node, opName(first["as_operator"].text()));
        // Before 1.0 a node has no name of its own.
        node.name =
            stored["name"].isNull() && !node.outputs.empty() ? node.outputs[0] : printable(stored["name"].text());
        const Json metadata = stored["metadata"];
        node.handle = parseInteger(metadata["debug_handle"].text()).value_or(0);
        node.lineage = metadata["from_node"].text();
        node.source.stack = parseTraceback(metadata["stack_trace"].text());
        parseModuleStack(metadata["nn_module_stack"].text(), node.source);
    }
    return bodies;
}

void readSignature(const Json& module, ExportGraph& graph) {
    const Json signature = module["signature"];
    for (const Json& entry : signature["input_specs"].items()) {
        const auto [kind, spec] = chosen(entry);
        if (kind == "user_input" || kind == "constant_input") graph.inputs.push_back(tensorName(spec["arg"]));
        if (isOneOf(kind, "parameter buffer tensor_constant"))
            graph.weights[tensorName(spec["arg"])] = printable(spec[std::string(kind) + "_name"].text());
    }
    for (const Json& entry : signature["output_specs"].items()) {
        const auto [kind, spec] = chosen(entry);
        // The runtime returns an input that the model wrote to, but not a buffer.
        if (kind == "user_output" || kind == "user_input_mutation") {
            graph.outputs.push_back(tensorName(spec["arg"]));
        } else {
            graph.mutations.insert(tensorName(spec["arg"]));
            graph.mutated.insert(printable(spec["buffer_name"].text()));
        }
    }
    if (!signature["input_specs"].isNull()) return;
    // The oldest dialect has plain lists and maps.
    for (const Json& name : signature["user_inputs"].items()) graph.inputs.push_back(tensorName(name));
    for (const Json& output : module["graph"]["outputs"].items()) graph.outputs.push_back(tensorName(output));
    for (const char* map : {"inputs_to_parameters", "inputs_to_buffers"}) {
        for (const auto& [name, key] : signature[map].members()) graph.weights[printable(name)] = printable(key.text());
    }
}

ExportGraph readModule(const Json& module, bool isPartition) {
    ExportGraph graph;
    LoweredPartitions partitions;
    readTensors(module["graph"]["tensor_values"], graph);
    readSignature(module, graph);
    for (std::vector pending = {module["graph"]}; !pending.empty();) {
        const Json body = pending.back();
        pending.pop_back();
        for (const Json& inner : readNodes(body, graph, isPartition ? nullptr : &partitions)) pending.push_back(inner);
    }
    splicePartitions(graph, std::move(partitions));
    return graph;
}

}  // namespace

ExportGraph readExportGraph(std::string_view json) {
    const JsonDocument document(json);
    const Json module = document.root()["graph_module"];
    if (!module["graph"]["nodes"].isArray()) fail("it holds no graph");
    return readModule(module, /*isPartition=*/false);
}

std::string ancestorOf(const ExportNode& node, std::int64_t graphId) {
    if (node.lineage.empty()) return {};
    try {
        const JsonDocument document(node.lineage);
        for (std::vector<Json> parents = document.root().items(); !parents.empty();) {
            const Json parent = parents.back();
            if (parent["graph_id"].integer() == graphId) return printable(parent["name"].text());
            parents = parent["from_node"].items();
        }
    } catch (const Error&) {  // the graph is usable without it
        return {};
    }
    return {};
}

}  // namespace etscope
