#include "core/health/caches.h"

#include <fmt/core.h>

#include "core/formats/executorch/export_graph.h"
#include "core/health/checks.h"
#include "core/replay/state.h"
#include "core/replay/step_replay.h"
#include "core/tensor/diff.h"

namespace etscope {
namespace {

Tensor firstPositions(const Tensor& cache, const CacheWrite& write) {
    Shape shape = cache.shape();
    shape[write.axis] = write.position;
    return cache.restrided(shape, cache.strides());
}

}  // namespace

NodeId CacheCheck::findLoss(const Graph& graph, RunId run, const std::vector<CacheWrite>& writes) const {
    for (std::size_t i = 0; i < writes.size() && left_.size() == writes.size(); ++i) {
        const Tensor& now = graph.values[graph.nodes[writes[i].node].outputs.back()].tensor;
        if (now.hasData() && left_[i].hasData() && now.shape() == left_[i].shape() && now.rank() > writes[i].axis &&
            writes[i].position <= now.shape()[writes[i].axis] &&
            diff(firstPositions(left_[i], writes[i]), firstPositions(now, writes[i])).fails())
            return writes[i].node;
    }
    // A cache that is not logged shows only in what attention makes of it. Only loading the method again clears it.
    const ValueId written = graph.nodes[writes[0].node].outputs.back();
    if (graph.isLogged(written) || study_.capture->loads.size() < 2) return {};
    NodeId reader = writes[0].node;
    if (graph.steps[graph.nodes[reader].step].outputs.empty()) {
        const std::vector<NodeId>& consumers = graph.values[written].consumers;
        reader = consumers.empty() ? NodeId() : consumers[0];
    }
    const bool replayable =
        reader && graph.nodes[reader].step >= 0 && !graph.steps[graph.nodes[reader].step].outputs.empty();
    return replayable && replayStep(study_.graph(run), graph.nodes[reader].step).stateLost ? reader : NodeId();
}

/// A cache that is not logged holds what another method wrote only if the two share it.
NodeId CacheCheck::findLossBetweenMethods(const Graph& graph, RunId run, const std::vector<CacheWrite>& writes) const {
    const CacheWrite& write = writes[0];
    if (left_.empty() || left_[0].shape() != graph.values[write.cache].tensor.shape()) return {};
    const StatePort& port = *std::ranges::find(graph.flow->state, write.cache, &StatePort::before);
    const bool isLogged = graph.isLogged(graph.nodes[write.node].outputs.back());
    if (!isLogged && !isShared(*graph.capture, *graph.run, port)) return write.node;
    return findLoss(graph, run, writes);
}

NodeId CacheCheck::add(const Graph& graph, RunId run, Findings& findings) {
    const std::vector<CacheWrite> writes = cacheWritesOf(graph);
    if (writes.empty()) {
        if (!graph.flow->state.empty()) next_.reset();
        return {};
    }
    const CacheWrite& write = writes[0];
    const auto report = [&](Severity severity, FindingCode code, NodeId node, const std::string& what,
                            const char* fix) {
        findings.push_back({severity, code, fmt::format("In run {}, {}.", int{run}, what), fix, run,
                            graph.run->steps[graph.nodes[node].step].instruction});
    };
    NodeId loss;
    if (write.position + write.length > write.capacity) {
        report(Severity::Error, FindingCode::CacheOverflow, write.node,
               fmt::format("positions {} to {} are written into a cache that holds {}", write.position,
                           write.position + write.length - 1, write.capacity),
               "Export with a longer context, or stop the chat sooner.");
    } else if (write.position == 0 || !next_) {
        lost_ = false;
    } else if (write.position != *next_) {
        // Going back is also how a speculative decoder drops its guesses.
        const bool skips = write.position > *next_;
        report(skips ? Severity::Error : Severity::Warning, FindingCode::PositionGap, write.node,
               fmt::format("the position is {} where {} comes next, so {}", write.position, *next_,
                           skips ? "attention reads slots of the cache that this chat never wrote"
                                 : "earlier tokens in the cache are written over"),
               "Advance the position by the number of tokens that each run was given.");
    } else if (!lost_ && graph.run->method != method_) {
        loss = findLossBetweenMethods(graph, run, writes);
        lost_ = static_cast<bool>(loss);
        if (loss)
            report(Severity::Error, FindingCode::StateLost, loss,
                   fmt::format("the chat goes on at position {}, but the cache of {} does not hold what {} wrote",
                               write.position, study_.capture->methods[graph.run->method].name,
                               study_.capture->methods[method_].name),
                   sharingCure);
    } else if (!lost_) {
        loss = findLoss(graph, run, writes);
        lost_ = static_cast<bool>(loss);
        if (loss)
            report(Severity::Error, FindingCode::StateLost, loss,
                   fmt::format(
                       "the chat goes on at position {}, but the cache no longer holds what the earlier runs wrote",
                       write.position),
                   "Keep the method loaded for the whole chat: loading it again clears its cache.");
    }
    next_ = write.position + write.length;
    method_ = graph.run->method;
    left_.clear();
    for (const CacheWrite& each : writes) left_.push_back(graph.values[graph.nodes[each.node].outputs.back()].tensor);
    return loss;
}

}  // namespace etscope
