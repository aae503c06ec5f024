#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/executorch/etrecord.h"
#include "core/health/checks.h"
#include "core/tensor/summary.h"

namespace etscope {

void checkSharedBuffers(const Graph& graph, Findings& findings) {
    const MethodInfo* method = graph.capture->methodOf(*graph.run);
    if (!method || !method->plan || !method->graph) return;
    const ExportGraph& exported = *method->graph;
    std::set<std::string> frozen;
    for (const auto& [name, key] : exported.weights) {
        const auto described = exported.tensors.find(name);
        if (!method->writtenBuffers.contains(key) || exported.mutated.contains(key) ||
            described == exported.tensors.end())
            continue;
        const auto isIt = [&](const StatePort& port) {
            return graph.flow->values[port.before].tensor.count() == described->second.count();
        };
        const auto readsIt = [&, &wanted = name](const ExportNode& node) {
            return std::ranges::any_of(node.arguments, [&](const ExportArgument& argument) {
                return std::ranges::count(argument.tensors, wanted) > 0;
            });
        };
        if (std::ranges::none_of(graph.flow->state, isIt) && std::ranges::any_of(exported.nodes, readsIt))
            frozen.insert(key);
    }
    if (frozen.empty()) return;
    findings.push_back(
        {Severity::Warning, FindingCode::StateLost,
         fmt::format("Another method writes to {}, but {} has that as a constant, and never sees it change.",
                     joinSome(std::vector(frozen.begin(), frozen.end()), 4), method->name),
         std::string(sharingCure) + " A backend may still take a buffer that a method only reads for a weight."});
}

void checkInitialState(const Graph& graph, Findings& findings) {
    const Capture& capture = *graph.capture;
    const MethodInfo* method = capture.methodOf(*graph.run);
    if (!method || !method->plan || !method->graph || method->graph->mutated.empty()) return;
    std::vector<std::string> names;
    std::optional<int> reader;
    try {
        for (const StatePort& port : graph.flow->state) {
            const Value& buffer = graph.values[port.before];
            if (port.id < 0 || method->plan->values[port.id].tensor.hasData() ||
                !method->graph->mutated.contains(buffer.name))
                continue;
            // Runners start with zeroed memory, so a buffer that should start so is not missed.
            const auto weights = capture.record->weights(method->name);
            const auto first = weights->find(buffer.name);
            if (first == weights->end() || !first->second.hasData() || summarise(first->second).rms == 0) continue;
            names.push_back(buffer.name);
            const auto readers = graph.flow->readersOf(port.before);
            if (!reader && !readers.empty()) reader = graph.run->steps[graph.nodes[readers[0].first].step].instruction;
        }
    } catch (const Error&) {  // replay says why the weights cannot be read
        return;
    }
    if (names.empty()) return;
    findings.push_back(
        {Severity::Error, FindingCode::UninitialisedState,
         fmt::format("The model writes to {}, so the export did not store {} first value, which is not zero. The first "
                     "run reads whatever the memory held.",
                     joinSome(names, 4), names.size() == 1 ? "its" : "their"),
         fmt::format("Export with ExecutorchBackendConfig(passes=[InitializedMutableBufferPass([\"{}\"])]).",
                     split(names[0], '.').back()),
         std::nullopt, reader});
}

}  // namespace etscope
