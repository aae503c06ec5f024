#include "core/capture/join/join_taps.h"

#include <algorithm>
#include <unordered_map>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/executorch/bundle.h"
#include "core/formats/executorch/etrecord.h"
#include "core/formats/executorch/op_name.h"

namespace etscope {
namespace {

void checkTapCount(const MethodInfo& method, const MethodTaps& tapped) {
    const std::int64_t listed = tapped.ownOutputs + std::ssize(tapped.nodes);
    const auto require = [&](std::int64_t real) {
        if (listed != real) fail("it describes {} of {}, which has {}", counted(listed, "output"), method.name, real);
    };
    if (method.plan) require(std::ssize(method.plan->expanded(method.plan->outputs)));
    if (method.graph) require(std::ssize(method.graph->outputs));
    if (!method.plan && !method.graph) require(0);
}

void checkTapsWithRecord(const MethodInfo& method, const MethodTaps& tapped, const Record& record) {
    std::unordered_map<std::string_view, std::string_view> producers;
    for (const ExportNode& node : method.graph->nodes) {
        for (const std::string& tensor : node.outputs) producers.emplace(tensor, node.name);
    }
    for (const auto& [output, node] : tapped.nodes) {
        const std::string_view producer = producers[method.graph->outputs[output]];
        if (producer != node)
            fail("it calls output {} of {} a tap on {}, but in the ETRecord {} gives that output", output, method.name,
                 node, producer.empty() ? "no op" : producer);
    }
    // The model itself may have come to return the very value that was once tapped.
    const auto exported = record.exportedGraph(method.name);
    if (exported && std::ssize(exported->outputs) > tapped.ownOutputs)
        fail("it gives {} {} of its own, but in the ETRecord the model returns {}", method.name,
             counted(tapped.ownOutputs, "output"), exported->outputs.size());
}

/// A node is named after its op, so the kernel that gives an output can refute a tap. It cannot confirm one.
void checkTapsWithProgram(const Method& plan, const MethodTaps& tapped) {
    std::unordered_map<int, const Instruction*> writers;
    for (const Instruction& instruction : plan.instructions) {
        for (const int id : instruction.outputs) writers[id] = &instruction;
    }
    const std::vector<int> outputs = plan.expanded(plan.outputs);
    for (const auto& [output, node] : tapped.nodes) {
        const Instruction* writer = writers[outputs[output]];
        // Only ATen's kernels keep their names in lowering, and an op in place writes to another op's result.
        if (!writer || writer->kind != OpKind::Kernel || !writer->name.starts_with("aten::") || writer->inPlace)
            continue;
        const std::string_view op = withoutNamespace(writer->name);
        if (!contains(node, op.substr(0, op.find('.'))))
            fail("it calls output {} of {} a tap on {}, but in the program {} gives that output", output, plan.name,
                 node, writer->name);
    }
}

bool expectsTappedValues(const TestSuite& suite, const MethodTaps& tapped) {
    return std::ranges::any_of(suite.cases,
                               [&](const TestCase& each) { return std::ssize(each.expected) > tapped.ownOutputs; });
}

}  // namespace

std::vector<std::string> joinTaps(Capture& capture, const Taps& taps) {
    std::vector<std::pair<MethodInfo*, int>> found;
    std::vector<std::string> unconfirmed;
    const bool namesProgram = !taps.program.empty() && capture.program;
    if (namesProgram && taps.program != fingerprintOf(*capture.program)) fail("it was written for another program");
    for (const auto& [name, tapped] : taps.methods) {
        const auto method = std::ranges::find(capture.methods, name, &MethodInfo::name);
        if (capture.methods.empty()) fail("without the program or the ETRecord, no run is known to be of {}", name);
        if (method == capture.methods.end()) fail("it describes the method {}, which the program lacks", name);
        checkTapCount(*method, tapped);
        found.emplace_back(&*method, tapped.ownOutputs);
        if (namesProgram) continue;
        if (method->graph) {
            checkTapsWithRecord(*method, tapped, *capture.record);
        } else if (!tapped.nodes.empty()) {
            checkTapsWithProgram(*method->plan, tapped);
            if (method->suite && expectsTappedValues(*method->suite, tapped))
                fail(
                    "no ETRecord confirms that it is for this model, and the bundle has expected values for the "
                    "outputs of {} that it calls taps",
                    name);
            unconfirmed.push_back(name);
        }
    }
    for (const auto& [method, count] : found) method->ownOutputs = count;
    return unconfirmed;
}

}  // namespace etscope
