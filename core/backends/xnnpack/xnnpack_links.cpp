// XNNPACK's events name no op. They follow the order of the graph in the blob, whose nodes have debug handles.
#include <algorithm>
#include <map>

#include "core/backends/linking.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/executorch/xnnpack.h"

namespace etscope {
namespace {

WorkClass classOfOperator(std::string_view kind) {
    if (isOneOf(kind, "convolution deconvolution fullyconnected dynamicfullyconnected batchmatrixmultiply"))
        return WorkClass::Product;
    if (isOneOf(kind, "transpose staticreshape copy concatenate slice constantpad")) return WorkClass::Movement;
    return kind == "convert" ? WorkClass::Conversion : kind == "clamp" ? WorkClass::Activation : WorkClass::Other;
}

int likeness(const XnnpackNode& node, WorkClass does, const LinkableOp& op) {
    const bool classFits = does == WorkClass::Conversion
                               ? op.rule->is(Trait::Casts | (node.givesFloats ? Trait::Dequantises : Trait::Quantises))
                               : does == op.does;
    const int size = op.fits(node.shape);
    if (!classFits || size == 0 || node.events.empty()) return 0;
    // A view that moves nothing is never a transpose.
    if (node.kind() == "transpose" && op.rule->is(Trait::Reshapes)) return 0;
    const bool named = node.kind() == "staticreshape" ? op.rule->is(Trait::Reshapes) : op.resembles(node.kind());
    return (does == WorkClass::Product ? 8 : 1) + size + (named ? 2 : 0);
}

/// The op that each node of the blob came from. Ops that descend from one share a handle, and keep their order.
std::vector<InnerId> opsBehind(const std::vector<XnnpackNode>& nodes, const LinkablePartition& partition) {
    using Group = std::pair<std::vector<std::size_t>, std::vector<std::size_t>>;
    std::vector<InnerId> found(nodes.size());
    std::vector<bool> taken(partition.ops.size());
    std::vector<WorkClass> classes;
    classes.reserve(nodes.size());
    for (const XnnpackNode& node : nodes) classes.push_back(classOfOperator(node.kind()));
    const auto pairUp = [&](const Group& group) {
        const std::vector<int> partners =
            pairBeyondDoubt(group.first.size(), group.second.size(), [&](std::size_t i, std::size_t j) {
                return likeness(nodes[group.first[i]], classes[group.first[i]], partition.ops[group.second[j]]);
            });
        for (std::size_t i = 0; i < partners.size(); ++i) {
            if (partners[i] < 0) continue;
            found[group.first[i]] = partition.ops[group.second[partners[i]]].id;
            taken[group.second[partners[i]]] = true;
        }
    };
    std::map<std::int64_t, Group> byHandle;
    for (std::size_t i = 0; i < nodes.size(); ++i) byHandle[nodes[i].handle].first.push_back(i);
    for (std::size_t i = 0; i < taken.size(); ++i) byHandle[partition.ops[i].node->handle].second.push_back(i);
    for (const auto& entry : byHandle) pairUp(entry.second);
    // A pass that rebuilds a product may drop its handle.
    Group products;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
        if (!found[i] && classes[i] == WorkClass::Product) products.first.push_back(i);
    }
    for (std::size_t i = 0; i < taken.size(); ++i) {
        if (!taken[i] && partition.ops[i].does == WorkClass::Product) products.second.push_back(i);
    }
    pairUp(products);
    return found;
}

void linkThroughBlob(const std::vector<XnnpackNode>& nodes, const LinkablePartition& partition,
                     std::span<LoggedWork> events, const std::vector<std::string>& kinds) {
    struct Candidate {
        std::string_view usual;
        std::string_view others;
        InnerId op;
        int weight = 0;
    };
    const std::vector<InnerId> behind = opsBehind(nodes, partition);
    std::vector<Candidate> candidates;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
        const std::string_view kind = nodes[i].kind();
        const bool isProduct = classOfOperator(kind) == WorkClass::Product;
        candidates.push_back({kind, nodes[i].events.substr(kind.size()), behind[i], isProduct ? 12 : 3});
        // An operator that cannot clamp its own result is followed by one that does.
        if (nodes[i].clamps && !isProduct) candidates.push_back({"clamp", "", partition.activationAfter(behind[i]), 2});
    }
    const std::vector<int> partners =
        pairBeyondDoubt(events.size(), candidates.size(), [&](std::size_t i, std::size_t j) {
            const Candidate& each = candidates[j];
            if (kinds[i] == each.usual) return each.weight;
            return contains(each.others, kinds[i]) && isOneOf(kinds[i], each.others) ? each.weight - 1 : 0;
        });
    for (std::size_t i = 0; i < events.size(); ++i) {
        if (partners[i] >= 0) events[i].item.op = candidates[partners[i]].op;
    }
}

/// With no sizes to go by, a copy or a conversion cannot be told from one that the backend added.
void linkByOrder(const LinkablePartition& partition, std::span<LoggedWork> events,
                 const std::vector<std::string>& kinds) {
    std::vector<WorkClass> classes;
    classes.reserve(kinds.size());
    for (const std::string& kind : kinds) classes.push_back(classOfOperator(kind));
    const std::vector<int> partners =
        pairBeyondDoubt(events.size(), partition.ops.size(), [&](std::size_t i, std::size_t j) {
            const LinkableOp& op = partition.ops[j];
            if (classes[i] != op.does || events[i].item.movesData) return 0;
            if (op.does == WorkClass::Product) return op.resembles(kinds[i]) ? 12 : 11;
            return op.does == WorkClass::Activation ? 1 : op.resembles(kinds[i]) ? 3 : 0;
        });
    for (std::size_t i = 0; i < events.size(); ++i) {
        if (partners[i] >= 0) events[i].item.op = partition.ops[partners[i]].id;
    }
}

}  // namespace

void linkXnnpack(const DelegateCall& call, const LinkablePartition& partition, std::span<LoggedWork> events) {
    std::vector<std::string> kinds;
    for (LoggedWork& event : events) {
        event.item.kind = trimmed(event.name.substr(0, event.name.find_first_of("(#")));
        const WorkClass does = classOfOperator(kinds.emplace_back(lettersOf(event.item.kind)));
        event.item.movesData = does == WorkClass::Movement || does == WorkClass::Conversion;
    }
    if (partition.ops.empty()) return;
    std::vector<XnnpackNode> nodes;
    try {
        if (call.delegate) nodes = readXnnpackNodes(call.delegate->blob);
    } catch (const Error&) {  // the record's order still tells most
        nodes.clear();
    }
    nodes.empty() ? linkByOrder(partition, events, kinds) : linkThroughBlob(nodes, partition, events, kinds);
}

}  // namespace etscope
