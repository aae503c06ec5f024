#include "core/detectors/integer_limits.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/capture/backend_table.h"
#include "core/compare/op_names.h"
#include "core/model/model.h"
#include "core/replay/full_biases.h"
#include "core/replay/wide_tables.h"

namespace etscope {
namespace {

OpId opIdOf(const Graph& graph, const Node& node) {
    return {graph.run->method, graph.run->steps[node.step].instruction, node.inner};
}

/// A sentence on the other ops of `count`, with a space before it; empty if there is only one.
std::string soDoOthers(std::int64_t count) {
    return count == 1 ? "" : fmt::format(" The like holds for {}.", counted(count - 1, "other op"));
}

void checkTables(const Graph& graph, Findings& findings) {
    std::vector<std::pair<WideTable::Loss, OpId>> coarse;
    for (const Node& node : graph.nodes) {
        const std::optional<WideTable> table = node.inner ? WideTable::of(graph, node) : std::nullopt;
        const WideTable::Loss loss = table ? table->loss() : WideTable::Loss();
        if (loss.steps > 0) coarse.emplace_back(loss, opIdOf(graph, node));
    }
    if (coarse.empty()) return;
    const auto [loss, op] = std::ranges::max(coarse, {}, [](const auto& each) { return each.first.steps; });
    findings.push_back(
        {Severity::Warning, FindingCode::CoarseTable,
         fmt::format("{} is looked up in a 16-bit TABLE, which interpolates between {} entries. For inputs from {} to "
                     "{} that is up to {} off.{}",
                     opLabel(*graph.capture, op), WideTable::entryCount, formatNumber(loss.from), formatNumber(loss.to),
                     counted(std::llround(loss.steps), "step"), soDoOthers(std::ssize(coarse))),
         "If such inputs occur, avoid them, as with a larger epsilon, or run the op on the CPU.", std::nullopt,
         op.instruction});
}

void checkBiases(const Graph& graph, Findings& findings) {
    std::vector<std::pair<std::int64_t, OpId>> full;
    for (const Node& node : graph.nodes) {
        const auto channels = std::ssize(channelsWithFullBias(graph, node));
        if (node.inner && channels > 0) full.emplace_back(channels, opIdOf(graph, node));
    }
    if (full.empty()) return;
    const auto [channels, op] = std::ranges::max(full, {}, [](const auto& each) { return each.first; });
    findings.push_back(
        {Severity::Warning, FindingCode::FullBias,
         fmt::format(
             "In {} of {}, the weights are so small that the bias fills int32, and a device's sum may overflow.{}",
             counted(channels, "channel"), opLabel(*graph.capture, op), soDoOthers(std::ssize(full))),
         "Give the weights' observer a larger eps, or quantise them per tensor.", std::nullopt, op.instruction});
}

}  // namespace

void checkIntegerLimits(const Capture& capture, Weights weights, Findings& findings) {
    const auto isOnNpu = [](const Delegate& delegate) {
        const Backend& backend = backendOf(delegate.backend);
        return backend.followsTosa() || backend.foldsQuantisers || backend.integers == Backend::Integers::Always;
    };
    for (int index = 0; index < std::ssize(capture.methods); ++index) {
        const MethodInfo& method = capture.methods[index];
        if (!method.graph || method.plan->hasControlFlow() || std::ranges::none_of(method.plan->delegates, isOnNpu))
            continue;
        const Model model(capture, index);
        const Run& run = model.plannedRun();
        const Graph graph(model.dataflow(run), &capture, &run, {.weights = weights == Weights::Read, .atBounds = true});
        checkTables(graph, findings);
        checkBiases(graph, findings);
    }
}

}  // namespace etscope
