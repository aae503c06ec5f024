#include "core/session/outline.h"

#include <algorithm>
#include <map>
#include <queue>
#include <set>
#include <unordered_map>

#include "core/base/text.h"
#include "core/formats/executorch/export_graph.h"

namespace etscope {
namespace {

std::string_view commonModule(std::span<const Outline::Entry> entries, const std::vector<int>& members) {
    std::string_view common = entries[members[0]].module;
    for (const int member : members) {
        while (!isWithin(entries[member].module, common)) common = parentOf(common);
    }
    return common;
}

std::string_view below(std::string_view module, std::string_view outer) {
    return outer.empty() || !isWithin(module, outer) ? module
                                                     : module.substr(std::min(module.size(), outer.size() + 1));
}

std::vector<const Source*> homesIn(const ExportGraph& graph, std::vector<int>& places) {
    const auto count = static_cast<int>(graph.nodes.size());
    std::unordered_map<std::string_view, int> producerOf;
    std::vector<int> producers(count, -1);
    std::vector<int> consumers(count, -1);
    std::vector<const Source*> homes(count);
    std::vector<bool> followsReader(count);
    for (int i = 0; i < count; ++i) {
        const ExportNode& node = graph.nodes[i];
        int computedInputs = 0;
        for (const ExportArgument& argument : node.arguments) {
            for (const std::string& name : argument.tensors) {
                const auto found = producerOf.find(name);
                if (found == producerOf.end()) continue;
                if (computedInputs++ == 0) producers[i] = found->second;
                if (consumers[found->second] < 0) consumers[found->second] = i;
            }
        }
        for (const std::string& name : node.outputs) producerOf[name] = i;
        homes[i] = &node.source;
        const OpRule& rule = ruleOf(node.op);
        if (!node.source.module.empty() ||
            (node.source.hasModule && !rule.is(Trait::Quantises | Trait::Dequantises | Trait::ChoosesScale)))
            continue;
        if (producers[i] >= 0) homes[i] = homes[producers[i]];
        // A quantiser whose scale is chosen as it runs is there for the op that reads it.
        followsReader[i] = rule.is(Trait::Dequantises | Trait::ChoosesScale) ||
                           (rule.is(Trait::Quantises) ? computedInputs > 1 : producers[i] < 0);
    }
    places.resize(count);
    for (int i = count - 1; i >= 0; --i) {
        places[i] = followsReader[i] && producers[i] < 0 && consumers[i] >= 0 ? places[consumers[i]] : i;
        if (followsReader[i] && consumers[i] >= 0) homes[i] = homes[consumers[i]];
    }
    return homes;
}

/// For each vertex, those that it reads.
using ReadLists = std::vector<std::vector<int>>;

/// The vertices, each after those that it reads, and otherwise in their own order. A loop is entered at its first.
std::vector<int> inFlowOrder(const ReadLists& reads) {
    const auto count = static_cast<int>(reads.size());
    ReadLists readers(count);
    std::vector<std::ptrdiff_t> awaited(count);
    std::priority_queue<int, std::vector<int>, std::greater<>> ready;
    for (int vertex = 0; vertex < count; ++vertex) {
        for (const int source : reads[vertex]) readers[source].push_back(vertex);
        awaited[vertex] = std::ssize(reads[vertex]);
        if (awaited[vertex] == 0) ready.push(vertex);
    }
    std::vector<int> order;
    for (int firstWaiting = 0; std::ssize(order) < count;) {
        if (ready.empty()) {
            while (awaited[firstWaiting] <= 0) ++firstWaiting;
            awaited[firstWaiting] = 0;
            ready.push(firstWaiting);
        }
        order.push_back(ready.top());
        ready.pop();
        for (const int reader : readers[order.back()]) {
            if (--awaited[reader] == 0) ready.push(reader);
        }
    }
    return order;
}

/// Siblings in the making, with the tensors that pass between them.
class SiblingGroups {
public:
    int add() {
        members_.emplace_back();
        readers_.emplace_back();
        return static_cast<int>(members_.size()) - 1;
    }

    /// Whether a group feeds, however indirectly, any other among `sources`.
    bool feedsAny(int group, const std::set<int>& sources) const {
        if (sources.size() == sources.count(group)) return false;
        std::set<int> seen;
        for (std::vector pending = {group}; !pending.empty();) {
            const int next = pending.back();
            pending.pop_back();
            for (const int reader : readers_[next]) {
                if (sources.contains(reader)) return true;
                if (seen.insert(reader).second) pending.push_back(reader);
            }
        }
        return false;
    }

    void join(int group, int member, const std::set<int>& sources) {
        members_[group].push_back(member);
        for (const int source : sources) {
            if (source != group) readers_[source].insert(group);
        }
    }

    std::vector<std::vector<int>> inOrder() const {
        ReadLists reads(members_.size());
        for (int group = 0; group < std::ssize(members_); ++group) {
            for (const int reader : readers_[group]) reads[reader].push_back(group);
        }
        std::vector<std::vector<int>> groups;
        for (const int group : inFlowOrder(reads)) groups.push_back(members_[group]);
        return groups;
    }

private:
    std::vector<std::vector<int>> members_;
    std::vector<std::set<int>> readers_;
};

class OutlineBuilder {
public:
    OutlineBuilder(std::span<const Outline::Entry> entries, std::vector<Outline::Branch>& branches)
        : entries_(entries), branches_(branches), reads_(entries.size()), inside_(entries.size() + 1) {
        const auto outermost = [&](int entry) {
            return entries[entry].partition < 0 ? entry : entries[entry].partition;
        };
        for (int reader = 0; reader < std::ssize(entries); ++reader) {
            for (const int source : entries[reader].reads) {
                const bool areSiblings = entries[source].partition == entries[reader].partition;
                const int from = areSiblings ? source : outermost(source);
                const int to = areSiblings ? reader : outermost(reader);
                if (from != to) reads_[to].push_back(from);
            }
        }
        for (const int entry : inFlowOrder(reads_)) inside_[entries[entry].partition + 1].push_back(entry);
    }

    void build() { grow(0, inside_[0], {}); }

private:
    /// Groups `members`, which are in the order of their flow, by the first name of their modules under `outer`.
    std::vector<std::vector<int>> groupsOf(const std::vector<int>& members, std::string_view outer) const {
        constexpr std::size_t longestModule = 512;  // which bounds the depth, since names come from a file
        SiblingGroups groups;
        std::map<std::string_view, int> latestByName;
        std::unordered_map<int, int> groupOf;
        for (const int member : members) {
            std::set<int> sources;
            for (const int source : reads_[member]) {
                if (const auto found = groupOf.find(source); found != groupOf.end()) sources.insert(found->second);
            }
            const std::string_view rest = below(entries_[member].module, outer);
            const std::string_view name = rest.substr(0, rest.find('.'));
            const auto latest = latestByName.find(name);
            const bool joins = !name.empty() && outer.size() <= longestModule && latest != latestByName.end() &&
                               !groups.feedsAny(latest->second, sources);
            const int group = joins ? latest->second : groups.add();
            latestByName[name] = group;
            groupOf[member] = group;
            groups.join(group, member, sources);
        }
        return groups.inOrder();
    }

    void grow(int parent, const std::vector<int>& members, std::string_view outer) {
        for (const std::vector<int>& group : groupsOf(members, outer)) {
            const std::string_view module = commonModule(entries_, group);
            const auto branch = static_cast<int>(branches_.size());
            const int entry = group.size() == 1 ? group[0] : -1;
            // A bare number says little, so it keeps the name of its list.
            const std::string_view name = below(module, outer);
            const bool isNumbered = !name.empty() && name[0] >= '0' && name[0] <= '9';
            branches_.push_back(
                {std::string(isNumbered ? below(module, parentOf(outer)) : name), std::string(module), entry, parent});
            branches_[parent].children.push_back(branch);
            const std::vector<int>& children = entry < 0 ? group : inside_[entry + 1];
            if (!children.empty()) grow(branch, children, commonModule(entries_, children));
        }
    }

    std::span<const Outline::Entry> entries_;
    std::vector<Outline::Branch>& branches_;
    ReadLists reads_;                       ///< between siblings: a partition stands for its ops to all outside it
    std::vector<std::vector<int>> inside_;  ///< the root's entries, then each entry's
};

}  // namespace

Outline::Outline(std::span<const Entry> entries) : branches(1) {
    OutlineBuilder(entries, branches).build();
}

Homes::Homes(const Capture& capture) : capture_(capture) {
    for (const MethodInfo& method : capture.methods) {
        std::vector<int>& places = places_.emplace_back();
        nodes_.push_back(method.graph ? homesIn(*method.graph, places) : std::vector<const Source*>());
    }
}

int Homes::placeOf(OpId op) const {
    const MethodInfo& method = capture_.methods[op.method];
    if (op.inner < method.recordedCount()) return places_[op.method][op.inner];
    if (!method.graph) return op.inner;
    // An op that the record lacks goes with the last one before it that the record has.
    const std::vector<int>& twins = method.compiled.at(op.instruction).recorded;
    int node = op.inner - method.recordedCount();
    while (node >= 0 && twins[node] < 0) --node;
    return node < 0 ? 0 : places_[op.method][twins[node]];
}

std::string Homes::of(OpId op) const {
    return placed(op, [](const Source& source) -> const std::string& { return source.module; });
}

std::string Homes::callOf(OpId op) const {
    return placed(op, [](const Source& source) -> const std::string& { return source.call(); });
}

std::string Homes::placed(OpId op, const std::string& (*nameOf)(const Source&)) const {
    if (op.inner && op.inner < std::ssize(nodes_[op.method])) return nameOf(*nodes_[op.method][op.inner]);
    if (op.inner) return nameOf(nodeOf(capture_, op)->source);
    const Source* source = sourceOf(capture_, op);
    if (!source || op.method < 0 || nodes_[op.method].empty()) return source ? nameOf(*source) : "";
    const auto& origins = capture_.methods[op.method].origins;
    const auto origin = origins.find(op.instruction);
    if (!source->module.empty() || origin == origins.end() || origin->second.nodes.empty()) return nameOf(*source);
    std::string_view common = nameOf(*nodes_[op.method][origin->second.nodes[0]]);
    for (const int node : origin->second.nodes) {
        while (!isWithin(nameOf(*nodes_[op.method][node]), common)) common = parentOf(common);
    }
    return std::string(common);
}

std::vector<std::string> shortenings(std::string_view name, std::string_view other) {
    constexpr std::size_t mostWords = 64;
    std::vector<std::string_view> words;  // each with the mark that ends it
    for (std::string_view rest = name; !rest.empty(); rest.remove_prefix(words.back().size())) {
        const bool takesTheRest = words.size() + 1 == mostWords;
        words.push_back(takesTheRest ? rest : rest.substr(0, std::min(rest.find_first_of(".-/ "), rest.size()) + 1));
    }
    const auto worth = [&](std::size_t i) {
        const bool isLast = i + 1 == words.size();
        const std::string_view word = words[i].substr(0, words[i].size() - (isLast ? 0 : 1));
        return std::tuple(!other.empty() && !contains(other, word), isLast,
                          word.find_first_of("0123456789") != std::string_view::npos, i);
    };
    std::vector<std::size_t> order;
    order.reserve(words.size());
    for (std::size_t i = 0; i < words.size(); ++i) order.push_back(i);
    std::ranges::sort(order, {}, worth);
    std::vector<bool> dropped(words.size());
    std::vector<std::string> forms = {std::string(name)};
    for (std::size_t turn = 0; turn + 1 < order.size(); ++turn) {
        dropped[order[turn]] = true;
        std::string& form = forms.emplace_back();
        for (std::size_t i = 0; i < words.size(); ++i) {
            if (!dropped[i])
                form += words[i].substr(0, words[i].size() - (i + 1 < words.size() && dropped[i + 1] ? 1 : 0));
            if (dropped[i] && (i == 0 || !dropped[i - 1])) form += "…";
        }
    }
    return forms;
}

}  // namespace etscope
