#include <algorithm>

#include "core/backends/linking.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/executorch/op_name.h"

namespace etscope {
namespace {

/// The dispatches of one of the backend's ops.
struct DispatchGroup {
    const VulkanDispatch* first = nullptr;
    std::string name;  ///< without its namespace and overload
    const OpRule* rule = nullptr;
    bool isProduct = false;
    InnerId op;
    std::vector<std::size_t> events;
};

/// The backend squeezes the inputs of some ops, and adds views to do so. So any shape of as many elements fits, but an
/// op that only moves data must have both of the record's shapes.
int dispatchLikeness(const DispatchGroup& group, const LinkableOp& op) {
    constexpr int knownOpScore = 100;
    constexpr int productScore = 8;
    constexpr int sameKindScore = 3;
    if (group.op) return group.op == op.id ? knownOpScore : 0;
    const int size = op.fits(group.first->outputShape);
    if (size == 0) return 0;
    if (group.isProduct) return op.does == WorkClass::Product ? productScore + size : 0;
    if (group.name != baseName(op.node->op) && (group.rule->family.empty() || group.rule->family != op.rule->family))
        return 0;
    if (op.does != WorkClass::Movement) return sameKindScore + size;
    const auto agree = [](const std::optional<Shape>& a, const std::optional<Shape>& b) {
        return !a || !b || *a == *b;
    };
    return agree(op.shape, group.first->outputShape) && agree(op.inputShape, group.first->inputShape) ? 1 : 0;
}

void linkThroughGraph(const CompiledPartition& compiled, std::span<const VulkanDispatch> dispatches,
                      std::span<LoggedWork> events) {
    std::map<std::int64_t, int> ops;
    for (const BackendNode& node : compiled.backendNodes) ops.emplace(node.id, node.op);
    for (std::size_t i = 0; i < events.size(); ++i) {
        const auto found = dispatches[i].node ? ops.find(*dispatches[i].node) : ops.end();
        const int op = found == ops.end() ? -1 : found->second;
        WorkItem& item = events[i].item;
        item.op = compiled.idOf(op);
        item.exact = item.exact && item.op;
        if (op >= 0) item.movesData = ruleOf(compiled.graph.nodes[op].op).is(Trait::Copies);
    }
}

}  // namespace

void completeDispatches(std::span<VulkanDispatch> dispatches, const std::vector<VulkanCall>& calls) {
    auto next = calls.begin();
    const VulkanDispatch* previous = nullptr;
    for (VulkanDispatch& dispatch : dispatches) {
        if (previous && dispatch.group && dispatch.group == previous->group) {
            dispatch.node = previous->node;
            dispatch.op = previous->op;
            continue;
        }
        // Until its id was logged, an op is the next call of that name in the blob.
        const auto same = std::find_if(next, calls.end(), [&](const VulkanCall& each) {
            return dispatch.node ? each.node == *dispatch.node : each.op == dispatch.op;
        });
        if (same != calls.end()) {
            next = same + (dispatch.node ? 0 : 1);
            dispatch.op = same->op;
            dispatch.node = same->node;
        }
        previous = &dispatch;
    }
}

void linkVulkan(const DelegateCall& call, const LinkablePartition& partition, std::span<LoggedWork> events) {
    std::vector<VulkanDispatch> dispatches;
    for (LoggedWork& event : events) {
        const VulkanDispatch& dispatch = dispatches.emplace_back(*readVulkanDispatch(event.name, event.metadata));
        event.item.name = dispatch.shader;
        event.item.kind = dispatch.shader;
        event.item.unit = TimeUnit::Nanoseconds;
        event.item.exact = dispatch.node.has_value();
        event.item.movesData = dispatch.isCopy();
    }
    try {
        if (call.delegate) completeDispatches(dispatches, readVulkanGraph(call.delegate->blob).calls);
    } catch (const Error&) {  // the table of dispatches says so
        completeDispatches(dispatches, {});
    }
    if (partition.compiled) return linkThroughGraph(*partition.compiled, dispatches, events);
    std::vector<DispatchGroup> groups;
    for (std::size_t i = 0; i < dispatches.size(); ++i) {
        const VulkanDispatch& dispatch = dispatches[i];
        if (dispatch.op.empty() && !dispatch.node) continue;
        const VulkanDispatch* last = groups.empty() ? nullptr : groups.back().first;
        if (!last || (dispatch.group ? dispatch.group != last->group : !dispatch.node || dispatch.node != last->node)) {
            const auto parts = split(dispatch.op, '.');
            const std::string name(parts.size() < 2 ? "" : baseName(parts[1]));
            const OpRule& rule = ruleOf(name);
            // The backend's own ops, such as conv_with_clamp and linear_q4gsw, say in their names what they fuse.
            const bool fused =
                !dispatch.op.starts_with("aten.") && (contains(name, "conv") || contains(name, "linear"));
            groups.push_back({&dispatch, name, &rule, fused || rule.is(Trait::Product),
                              dispatch.node ? partition.byId(std::to_string(*dispatch.node)) : InnerId()});
        }
        groups.back().events.push_back(i);
    }
    const std::vector<int> partners =
        pairBeyondDoubt(groups.size(), partition.ops.size(),
                        [&](std::size_t i, std::size_t j) { return dispatchLikeness(groups[i], partition.ops[j]); });
    for (std::size_t i = 0; i < groups.size(); ++i) {
        for (const std::size_t event : groups[i].events) {
            WorkItem& item = events[event].item;
            item.op = groups[i].op || partners[i] < 0 ? groups[i].op : partition.ops[partners[i]].id;
            item.exact = item.exact && groups[i].op;
            item.movesData = groups[i].rule->is(Trait::Copies);
        }
    }
}

}  // namespace etscope
