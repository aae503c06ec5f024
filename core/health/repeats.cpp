#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "core/formats/executorch/bundle.h"
#include "core/formats/executorch/export_graph.h"
#include "core/formats/executorch/op_name.h"
#include "core/health/checks.h"

namespace etscope {
namespace {

std::string listRuns(const std::vector<int>& runs) {
    std::vector<std::string> numbers;
    numbers.reserve(runs.size());
    for (const int run : runs) numbers.push_back(std::to_string(run));
    return (runs.size() == 1 ? "run " : "runs ") + joinSome(numbers, 8);
}

bool holdsStateOrChance(const MethodInfo& method, int instruction) {
    if (const CompiledPartition* compiled = method.compiledAt(instruction)) return !compiled->graph.mutated.empty();
    const auto origin = method.origins.find(instruction);
    if (origin == method.origins.end()) return false;
    const ExportGraph& graph = *method.graph;
    return std::any_of(origin->second.nodes.begin(), origin->second.nodes.end(), [&](int index) {
        for (const ExportArgument& argument : graph.nodes[index].arguments) {
            for (const std::string& name : argument.tensors) {
                if (const auto weight = graph.weights.find(name);
                    weight != graph.weights.end() && method.writtenBuffers.contains(weight->second))
                    return true;
            }
        }
        return ruleOf(graph.nodes[index].op).is(Trait::Random);
    });
}

}  // namespace

void RepeatCheck::add(const Graph& graph, RunId run) {
    if (study_.cases.size() < 2) {
        equalTo_[run] = run;
        return;
    }
    constexpr int unknownHash = 0;
    // A constant is the same in every run, so its bytes need no reading.
    constexpr int constantHash = 1;
    std::vector<std::uint64_t> hashes(graph.values.size());
    RunHashes whole{run, graph.run->structure};
    for (std::size_t i = 0; i < hashes.size(); ++i) {
        const Value& value = graph.values[i];
        if (value.origin == Value::Origin::Constant) {
            hashes[i] = constantHash;
        } else {
            hashes[i] = value.tensor.hasData() ? contentHash(value.tensor) | 1U : unknownHash;
        }
        if (value.step >= 0) whole.all = mixHash(whole.all, hashes[i]);
    }
    for (const Node& node : graph.nodes) {
        if (!graph.hasDataflow || node.role == Node::Role::View || node.is(Trait::Random)) continue;
        std::uint64_t key = mixHash(graph.run->method, graph.run->steps[node.step].instruction);
        bool known = true;
        for (const Argument& argument : node.arguments) {
            known = known && !std::holds_alternative<UnknownLiteral>(graph.literalOf(argument));
            if (const auto* integer = std::get_if<std::int64_t>(&graph.literalOf(argument)))
                key = mixHash(key, *integer);
        }
        for (const int input : node.inputs) {
            known = known && hashes[input] != unknownHash;
            // In a branch or a loop, one instruction can read different constants.
            key = mixHash(key, hashes[input] == constantHash
                                   ? reinterpret_cast<std::uintptr_t>(graph.values[input].tensor.bytes().data())
                                   : hashes[input]);
        }
        std::uint64_t outputs = 0;
        for (const int output : node.outputs) {
            known = known && hashes[output] != unknownHash;
            outputs = mixHash(outputs, hashes[output]);
            key = mixHash(key, graph.values[output].tensor.count());
        }
        if (known) executions_.push_back({key, run, node.step, outputs});
    }

    std::uint64_t outputs = graph.run->method;
    bool informative = !graph.run->outputs.empty();
    constexpr int mostLabelElements = 8;
    std::int64_t floats = 0;
    for (const Tensor& output : graph.run->outputs) {
        outputs = mixHash(outputs, contentHash(output));
        informative = informative && output.hasData();
        floats += isFloat(output.dtype()) || output.count() > mostLabelElements ? output.count() : 0;
    }
    equalTo_[run] = firstWithValues_.try_emplace(mixHash(whole.all, outputs), run).first->second;
    if (const TestCase* testCase = study_.testCase(run)) {
        for (const BundledValue& input : testCase->inputs)
            whole.inputs = mixHash(whole.inputs, contentHash(input.tensor));
    }
    // Different inputs may well give the same label.
    if (informative && floats > 0) byOutputs_[outputs].push_back(whole);
}

void RepeatCheck::report(Health& health) {
    const Capture& capture = *study_.capture;
    health.equalTo = equalTo_;
    std::map<int, std::pair<int, std::vector<int>>> oddRuns;  // run to its first odd step and the runs that outvote it
    std::ranges::sort(executions_, {},
                      [](const Execution& each) { return std::tie(each.opAndInputs, each.run, each.step); });
    for (auto next = executions_.begin(); next != executions_.end();) {
        const auto first = next;
        next = std::find_if(first, executions_.end(),
                            [&](const Execution& each) { return each.opAndInputs != first->opAndInputs; });
        const std::span alike(first, next);
        std::map<std::uint64_t, std::vector<int>> votes;
        for (const Execution& execution : alike) votes[execution.outputs].push_back(execution.run);
        const auto usual = std::max_element(votes.begin(), votes.end(), [](const auto& a, const auto& b) {
            return std::pair(a.second.size(), b.second[0]) < std::pair(b.second.size(), a.second[0]);
        });
        for (const Execution& execution : alike) {
            if (execution.outputs == usual->first || execution.run == usual->second[0]) continue;
            const auto known = oddRuns.find(execution.run);
            if (known == oddRuns.end() || execution.step < known->second.first)
                oddRuns[execution.run] = {execution.step, usual->second};
        }
    }
    for (const auto& [run, odd] : oddRuns) {
        const Step& step = capture.runs[run].steps[odd.first];
        const bool isDelegate = step.kind == OpKind::Delegate;
        if (isDelegate && holdsStateOrChance(*capture.methodOf(capture.runs[run]), step.instruction)) continue;
        health.findings.push_back(
            {Severity::Error, FindingCode::Nondeterministic,
             fmt::format("In run {}, {} gave a different output than in {}, from the same inputs.{}", run,
                         describeStep(capture, capture.runs[run], odd.first), listRuns(odd.second),
                         isDelegate ? " State kept inside the delegate would also explain that." : ""),
             fmt::format("Compare the capture with itself: --reference-run {} --target-run {}.", odd.second[0], run),
             run, step.instruction});
    }
    for (const auto& entry : byOutputs_) {
        const std::vector<RunHashes>& runs = entry.second;
        const auto other = std::find_if(runs.begin(), runs.end(), [&](const RunHashes& run) {
            return run.inputs != 0 && runs[0].inputs != 0
                       ? run.inputs != runs[0].inputs
                       : run.all != runs[0].all && !oddRuns.contains(run.run) && !oddRuns.contains(runs[0].run);
        });
        if (other == runs.end()) continue;
        health.findings.push_back(
            {Severity::Warning, FindingCode::SameOutputs,
             fmt::format("Runs {} and {} seem to have had different inputs, yet their outputs are the same to the bit.",
                         runs[0].run, other->run),
             "Look for an op that saturates or ignores its input, or for inputs that were not set.", other->run});
    }
}

}  // namespace etscope
