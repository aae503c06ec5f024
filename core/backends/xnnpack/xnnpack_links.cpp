// XNNPACK's events name no op. They follow the order of the compiled graph.
#include <algorithm>

#include "core/backends/linking.h"
#include "core/base/text.h"

namespace etscope {
namespace {

// What a pair of an event and an op scores in pairBeyondDoubt().
constexpr int xnnpackProductScore = 12;
constexpr int xnnpackOtherScore = 3;

WorkClass classOfOperator(std::string_view kind) {
    if (isOneOf(kind, "convolution deconvolution fullyconnected dynamicfullyconnected batchmatrixmultiply"))
        return WorkClass::Product;
    if (isOneOf(kind, "transpose staticreshape copy concatenate slice constantpad")) return WorkClass::Movement;
    return kind == "convert" ? WorkClass::Conversion : kind == "clamp" ? WorkClass::Activation : WorkClass::Other;
}

void linkThroughGraph(const CompiledPartition& compiled, std::span<LoggedWork> events,
                      const std::vector<std::string>& kinds) {
    struct Candidate {
        std::string_view usual;
        std::string_view others;
        InnerId op;
        int weight = 0;
    };
    std::vector<Candidate> candidates;
    for (const BackendNode& node : compiled.backendNodes) {
        const std::string_view kind = node.events.substr(0, node.events.find(' '));
        const bool isProduct = classOfOperator(kind) == WorkClass::Product;
        candidates.push_back({kind, node.events.substr(kind.size()), compiled.idOf(node.op),
                              isProduct ? xnnpackProductScore : xnnpackOtherScore});
        // An operator that cannot clamp its own result is followed by one that does.
        if (node.clamp >= 0 && !isProduct) candidates.push_back({"clamp", "", compiled.idOf(node.clamp), 2});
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
            if (op.does == WorkClass::Product)
                return op.resembles(kinds[i]) ? xnnpackProductScore : xnnpackProductScore - 1;
            if (op.does == WorkClass::Activation) return 1;
            return op.resembles(kinds[i]) ? xnnpackOtherScore : 0;
        });
    for (std::size_t i = 0; i < events.size(); ++i) {
        if (partners[i] >= 0) events[i].item.op = partition.ops[partners[i]].id;
    }
}

}  // namespace

void linkXnnpack(const LinkablePartition& partition, std::span<LoggedWork> events) {
    std::vector<std::string> kinds;
    for (LoggedWork& event : events) {
        event.item.kind = trimmed(event.name.substr(0, event.name.find_first_of("(#")));
        kinds.push_back(lettersOf(event.item.kind));
        const WorkClass does = classOfOperator(kinds.back());
        event.item.movesData = does == WorkClass::Movement || does == WorkClass::Conversion;
    }
    if (partition.compiled) return linkThroughGraph(*partition.compiled, events, kinds);
    linkByOrder(partition, events, kinds);
}

}  // namespace etscope
