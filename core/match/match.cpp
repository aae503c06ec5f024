#include "core/match/match.h"

#include <algorithm>
#include <array>
#include <deque>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "core/formats/executorch/export_graph.h"
#include "core/formats/executorch/op_name.h"
#include "core/match/identical.h"
#include "core/match/opaque.h"
#include "core/match/sequence.h"
#include "core/match/skeleton.h"
#include "core/tensor/diff.h"

namespace etscope {
namespace {

using Key = std::uint64_t;

Key hashOf(std::string_view text) {
    return std::hash<std::string_view>()(text);
}

std::string_view kindOf(const Node& node) {
    if (node.actsAsNorm) return "batch_norm";
    return node.rule->family.empty() ? std::string_view(node.op) : node.rule->family;
}

const Tensor& resultOf(const Skeleton& side, int node) {
    return side.graph.values[side.graph.nodes[node].outputs[0]].tensor;
}

bool sameSize(const Tensor& a, const Tensor& b) {
    return !a.isKnown() || !b.isKnown() || a.count() == b.count();
}

/// Partitioning changes the order in which ops run, but not their order in the record.
void sortAsExported(const Graph& graph, std::vector<int>& nodes) {
    std::stable_sort(nodes.begin(), nodes.end(),
                     [&](int a, int b) { return std::less()(graph.nodes[a].recorded, graph.nodes[b].recorded); });
}

/// False if ops that descend from one, and so share a debug handle, are spread over the steps of a delegated graph.
/// Which of the record's nodes each is can then only be guessed.
bool hasKnownOrder(const Graph& graph, const std::vector<int>& nodes) {
    const MethodInfo* method = graph.capture->methodOf(*graph.run);
    if (nodes.size() < 2 || !method || !method->plan || method->plan->delegates.empty()) return true;
    std::unordered_map<std::int64_t, int> steps;
    return std::ranges::all_of(nodes, [&](int id) {
        const Node& node = graph.nodes[id];
        return node.recorded && steps.try_emplace(node.recorded->handle, node.step).first->second == node.step;
    });
}

/// Where along its axis a slice or a selection starts; nothing for any other op.
std::optional<double> startOf(const Graph& graph, const Node& node) {
    const Argument* start = node.argument("start") ? node.argument("start") : node.argument("index");
    return start && node.is(Trait::Copies) ? numberIn(graph.literalOf(*start)) : std::nullopt;
}

/// The relative error up to which the outputs of two runs count as agreeing.
constexpr double agreeingOutputError = 1e-4;

/// Matches two skeletons in passes, from the surest evidence to the weakest.
class Matcher {
public:
    Matcher(const Graph& reference, const Graph& target) : reference_(reference, target), target_(target, reference) {
        const std::span<const Tensor> wanted = reference.run->outputs;
        const std::span<const Tensor> found = target.run->outputs;
        outputError_ = wanted.empty() || wanted.size() != found.size() ? INFINITY : 0;
        for (std::size_t i = 0; i < wanted.size() && wanted.size() == found.size(); ++i) {
            if (!identical(wanted[i], found[i]))
                outputError_ = std::max(outputError_, sampledError(wanted[i], found[i]));
        }
        for (const Skeleton* side : {&reference_, &target_}) {
            for (const int node : side->core) {
                opaque_ += side->graph.nodes[node].role == Node::Role::Partition ? 1 : 0;
                sized_ = sized_ && (resultOf(*side, node).isKnown() || side->graph.run->hasValues());
            }
        }
    }

    Alignment run() {
        // A match is never undone, and later passes build on it, so the surest evidence goes first. The inputs and the
        // source lines need no other match.
        linkEnds(reference_.graph.inputs, target_.graph.inputs);
        bySource(SourcePairs::OfOneKind);
        bySource(SourcePairs::LastResults);

        // Dataflow spreads those matches. It stops at a partition whose ops are not known, so then the outputs are
        // pinned first, and values bridge the gaps from both sides before the order can guess wrongly.
        if (opaque_ > 0) linkEnds(reference_.graph.outputs, target_.graph.outputs);
        forward(target_, reference_, Likeness::NearlyEqual);
        if (opaque_ > 0) {
            forward(reference_, target_, Likeness::NearlyEqual);
            forward(target_, reference_, Likeness::Best);
        }

        // The order is the weakest evidence. Each match that it makes lets the dataflow go on, in both directions.
        byOrder();
        linkEnds(reference_.graph.outputs, target_.graph.outputs);
        backward();
        forward(target_, reference_, Likeness::Best);
        forward(reference_, target_, Likeness::Best);
        backward();
        pairFamilies(reference_, target_, result_);
        return std::move(result_);
    }

private:
    enum class SourcePairs {
        OfOneKind,    ///< ops of one kind from one line pair in order
        LastResults,  ///< the last results of a line pair, which ties an op to the end of its decomposition
    };
    /// How alike two values must be for a match by values alone.
    enum class Likeness { NearlyEqual, Best };

    bool linkRoots(int reference, int target, MatchBasis basis) {
        if (reference_.partnerRoot[reference] >= 0 || target_.partnerRoot[target] >= 0) return false;
        reference_.partnerRoot[reference] = target;
        target_.partnerRoot[target] = reference;
        target_.basis[target] = basis;
        return true;
    }

    void linkNodes(int reference, int target, MatchBasis basis) {
        reference_.partnerNode[reference] = target;
        target_.partnerNode[target] = reference;
        result_.nodes.push_back({reference, target, basis});
        const Node& a = reference_.graph.nodes[reference];
        const Node& b = target_.graph.nodes[target];
        for (std::size_t i = 0; i < std::min(a.outputs.size(), b.outputs.size()); ++i) {
            if (i == 0 ||
                sameSize(reference_.graph.values[a.outputs[i]].tensor, target_.graph.values[b.outputs[i]].tensor))
                linkRoots(a.outputs[i], b.outputs[i], basis);
        }
    }

    /// Two values are known to be the same; if the same kind of op made them, so are those ops.
    void linkValues(int reference, int target, MatchBasis basis) {
        const int a = reference_.root[reference];
        const int b = target_.root[target];
        if (!sameSize(reference_.graph.values[a].tensor, target_.graph.values[b].tensor) || !linkRoots(a, b, basis))
            return;
        const int x = reference_.graph.values[a].producer;
        const int y = target_.graph.values[b].producer;
        if (x < 0 || y < 0 || reference_.partnerNode[x] >= 0 || target_.partnerNode[y] >= 0 ||
            reference_.graph.nodes[x].role == Node::Role::Partition)
            return;
        if (kindOf(reference_.graph.nodes[x]) == kindOf(target_.graph.nodes[y])) linkNodes(x, y, basis);
    }

    void linkEnds(std::span<const ValueId> reference, std::span<const ValueId> target) {
        for (std::size_t i = 0; i < reference.size() && reference.size() == target.size(); ++i) {
            if (reference[i] >= 0 && target[i] >= 0) linkValues(reference[i], target[i], MatchBasis::Dataflow);
        }
    }

    static bool isFree(const Skeleton& side, int node) {
        return side.partnerNode[node] < 0 && side.partnerRoot[side.graph.nodes[node].outputs[0]] < 0;
    }

    Key keyOf(const Skeleton& side, int node) const {
        return mixHash(hashOf(kindOf(side.graph.nodes[node])), sized_ ? resultOf(side, node).count() : 0);
    }

    void bySource(SourcePairs pairs) {
        const bool exact = pairs == SourcePairs::OfOneKind;
        std::unordered_map<Key, std::array<std::vector<int>, 2>> groups;
        std::vector<Key> order;
        for (const Skeleton* side : {&reference_, &target_}) {
            for (const int index : side->core) {
                const Node& node = side->graph.nodes[index];
                const SourceFrame* frame =
                    node.source && node.role != Node::Role::Partition ? node.source->userFrame() : nullptr;
                if (!frame || (exact && !isFree(*side, index)) ||
                    (!exact && side->graph.values[node.outputs[0]].constant))
                    continue;
                const Key key =
                    mixHash(mixHash(mixHash(hashOf(node.source->module), hashOf(frame->fileName())), frame->line),
                            exact ? keyOf(*side, index) : 0);
                if (!groups.contains(key)) order.push_back(key);
                groups[key][side == &target_ ? 1 : 0].push_back(index);
            }
        }
        for (const Key key : order) {
            auto& [left, right] = groups[key];
            sortAsExported(reference_.graph, left);
            sortAsExported(target_.graph, right);
            if (!exact && !left.empty() && !right.empty() && isFree(reference_, left.back()) &&
                isFree(target_, right.back())) {
                linkValues(reference_.graph.nodes[left.back()].outputs[0], target_.graph.nodes[right.back()].outputs[0],
                           MatchBasis::Source);
            }
            const bool inOrder = hasKnownOrder(reference_.graph, left) && hasKnownOrder(target_.graph, right);
            for (std::size_t i = 0; exact && inOrder && left.size() == right.size() && i < left.size(); ++i) {
                const ExportNode* a = reference_.graph.nodes[left[i]].recorded;
                const ExportNode* b = target_.graph.nodes[right[i]].recorded;
                linkNodes(left[i], right[i],
                          a && b && a->handle > 0 && a->handle == b->handle ? MatchBasis::Handle : MatchBasis::Source);
            }
        }
    }

    /// The op and the roots that it reads, named as on the other side if `translate`. None if any is unmatched.
    std::optional<Key> flowKey(const Skeleton& side, int index, bool translate) const {
        std::optional<Key> key;
        for (const int input : side.graph.nodes[index].inputs) {
            const Value& value = side.graph.values[input];
            if (!side.hasDataflow || value.constant ||
                side.graph.values[side.root[input]].origin == Value::Origin::State)
                continue;
            const int root = translate ? side.partnerRoot[side.root[input]] : side.root[input];
            if (root < 0) return std::nullopt;
            key = mixHash(key.value_or(keyOf(side, index)), root);
        }
        return key;
    }

    static const Tensor* storedWeight(const Skeleton& side, int node) {
        const ValueId weight = weightOf(side.graph, side.graph.nodes[node]);
        return weight ? &side.graph.values[weight].tensor : nullptr;
    }

    /// Of ops of one kind on the same inputs, such as the query, key and value projections, the one with like weights,
    /// or the slice with the same start.
    static std::size_t breakTie(const Skeleton& own, int node, const Skeleton& other,
                                const std::deque<int>& candidates) {
        const std::optional<double> start =
            candidates.size() > 1 ? startOf(own.graph, own.graph.nodes[node]) : std::nullopt;
        for (std::size_t i = 0; start && i < candidates.size(); ++i) {
            if (isFree(other, candidates[i]) && startOf(other.graph, other.graph.nodes[candidates[i]]) == start)
                return i;
        }
        const Tensor* weight = candidates.size() > 1 ? storedWeight(own, node) : nullptr;
        constexpr int mostWeightsTried = 8;
        constexpr double likeWeightError = 0.3;
        for (std::size_t i = 0; weight && i < std::min<std::size_t>(candidates.size(), mostWeightsTried); ++i) {
            const Tensor* rival = isFree(other, candidates[i]) ? storedWeight(other, candidates[i]) : nullptr;
            if (rival && diff(*rival, *weight).relativeError() < likeWeightError) return i;
        }
        return 0;
    }

    /// Calls `link` with the reference's first, whichever side `own` is.
    template <typename Link>
    void oriented(Link link, const Skeleton& own, int mine, int theirs, MatchBasis basis) {
        const bool ownIsTarget = &own == &target_;
        (this->*link)(ownIsTarget ? theirs : mine, ownIsTarget ? mine : theirs, basis);
    }

    /// Ops of one kind that read matched values match. What names and dataflow cannot place is looked for by its
    /// values.
    void forward(Skeleton& own, Skeleton& other, Likeness likeness) {
        const bool last = likeness == Likeness::Best;
        std::unordered_map<Key, std::deque<int>> readers;
        std::unordered_set<std::string_view> kinds;
        for (const int node : other.core) {
            kinds.insert(kindOf(other.graph.nodes[node]));
            const bool named = other.graph.nodes[node].role != Node::Role::Partition;
            if (const auto key =
                    isFree(other, node) && named ? flowKey(other, node, /*translate=*/false) : std::nullopt)
                readers[*key].push_back(node);
        }
        OpaqueSearch search(other, own.core.size());
        std::vector<int> reached(own.root.size(), -1);  // by root: a node of the other side that it comes after
        int latest = -1;
        for (const int index : own.core) {
            const Node& node = own.graph.nodes[index];
            const auto key = isFree(own, index) ? flowKey(own, index, /*translate=*/true) : std::nullopt;
            if (const auto found = key ? readers.find(*key) : readers.end(); found != readers.end()) {
                std::deque<int>& candidates = found->second;
                while (!candidates.empty() && !isFree(other, candidates.front())) candidates.pop_front();
                if (!candidates.empty())
                    oriented(&Matcher::linkNodes, own, index, candidates[breakTie(own, index, other, candidates)],
                             MatchBasis::Dataflow);
            }
            int after = own.hasDataflow ? -1 : latest;
            for (const int input : node.inputs) after = std::max(after, reached[own.root[input]]);
            const bool foreign = node.role == Node::Role::Partition || (last && !kinds.contains(kindOf(node)));
            for (const int output : node.outputs) {
                if (own.partnerRoot[output] < 0 && (foreign || opaque_ > 0))
                    lookFor(own, output, search, after, foreign, last);
                const int partner = own.partnerRoot[output];
                reached[output] =
                    partner < 0 || own.graph.values[output].constant ? after : other.graph.values[partner].producer;
                latest = reached[output];
            }
        }
    }

    void lookFor(Skeleton& own, int output, OpaqueSearch& search, int after, bool foreign, bool last) {
        const Node& node = own.graph.nodes[own.graph.values[output].producer];
        const Tensor& result = own.graph.values[own.finalValue(output)].tensor;
        // Unrelated tensors are about 1.4 apart, and a ReLU is about 0.7 from its input.
        constexpr double limitIfBroken = 0.6;
        // Where the outputs agree closely, nothing before them can be far off.
        constexpr int timesOutputError = 30;
        constexpr double tightestLimit = 1e-3;
        constexpr double loosestLimit = 0.3;
        const bool mayBeBroken = last && node.role == Node::Role::Partition && outputError_ > agreeingOutputError;
        const double limit =
            mayBeBroken ? limitIfBroken : std::clamp(timesOutputError * outputError_, tightestLimit, loosestLimit);
        if (const int root = search.closest(result, after, limit, foreign ? "" : node.op); root >= 0)
            return oriented(&Matcher::linkValues, own, output, root, MatchBasis::Values);
        if (!last || node.role != Node::Role::Partition || node.outputs.size() > 1 ||
            (!mayBeBroken && result.hasData()))
            return;
        std::vector<int> inputs;
        for (const int input : node.inputs) {
            if (const int partner = own.partnerRoot[own.root[input]]; partner >= 0) inputs.push_back(partner);
        }
        if (const int root = search.following(result, inputs); root >= 0)
            oriented(&Matcher::linkValues, own, output, root, MatchBasis::Order);
    }

    /// Ops match by kind, size and order between those that have matched already. What then lies alone between two
    /// matches, with the same kind or the same shape, is one op that was changed.
    void byOrder() {
        const auto keysOf = [&](const Skeleton& side) {
            std::vector<Key> keys;
            for (const int node : side.core) {
                const int output = side.graph.nodes[node].outputs[0];
                const int anchor = &side == &reference_ ? output : side.partnerRoot[output];
                // Which of several look-alikes was left out of a partition cannot be told from the order.
                const bool floats =
                    opaque_ > 0 && (side.graph.values[output].constant || (outputError_ <= agreeingOutputError &&
                                                                           side.graph.values[output].tensor.hasData()));
                if (side.partnerRoot[output] >= 0) {
                    keys.push_back(mixHash(1, anchor));
                } else if (floats) {
                    keys.push_back(mixHash(&side == &target_ ? 2 : 3, node));
                } else {
                    keys.push_back(keyOf(side, node));
                }
            }
            return keys;
        };
        auto pairs = alignSequences(keysOf(reference_), keysOf(target_));
        pairs.emplace_back(reference_.core.size(), target_.core.size());
        std::pair previous(-1, -1);
        for (const auto& [i, j] : pairs) {
            for (int k = 1; opaque_ == 0 && i - previous.first == j - previous.second && previous.first + k < i; ++k) {
                const int a = reference_.core[previous.first + k];
                const int b = target_.core[previous.second + k];
                const bool sameShape = resultOf(reference_, a).isKnown() &&
                                       resultOf(reference_, a).shape() == resultOf(target_, b).shape();
                const bool alike = kindOf(reference_.graph.nodes[a]) == kindOf(target_.graph.nodes[b]) ||
                                   (sameShape && i - previous.first == 2);
                if (alike && isFree(reference_, a) && isFree(target_, b)) linkNodes(a, b, MatchBasis::Order);
            }
            if (i < std::ssize(reference_.core) && isFree(reference_, reference_.core[i]) &&
                isFree(target_, target_.core[j]))
                linkNodes(reference_.core[i], target_.core[j], MatchBasis::Order);
            previous = {i, j};
        }
    }

    /// What matched ops read matches too, whatever made it: a weight, a fused op or the end of a decomposition.
    void backward() {
        for (auto index = target_.core.rbegin(); target_.hasDataflow && index != target_.core.rend(); ++index) {
            if (const int partner = target_.partnerNode[*index]; partner >= 0) linkInputs(partner, *index);
            const int root = target_.graph.nodes[*index].outputs[0];
            const int partner = target_.partnerRoot[root];
            if (partner >= 0 && target_.normed[root] >= 0 && reference_.normed[partner] >= 0) {
                linkInputs(reference_.graph.values[reference_.normed[partner]].producer,
                           target_.graph.values[target_.normed[root]].producer);
            }
        }
    }

    void linkInputs(int reference, int target) {
        const Node& a = reference_.graph.nodes[reference];
        const Node& b = target_.graph.nodes[target];
        if (a.role == Node::Role::Partition) return;
        if (a.op != b.op || a.inputs.size() != b.inputs.size()) {
            // The arguments come in another order, but a lone activation is still the same one.
            const auto activation = [](const Skeleton& side, const Node& node) {
                const auto varies = [&](int value) { return !side.graph.values[value].constant; };
                return std::count_if(node.inputs.begin(), node.inputs.end(), varies) == 1
                           ? *std::find_if(node.inputs.begin(), node.inputs.end(), varies)
                           : -1;
            };
            if (activation(reference_, a) >= 0 && activation(target_, b) >= 0)
                linkValues(activation(reference_, a), activation(target_, b), MatchBasis::Dataflow);
            // So is the weight, however each side turns it first.
            const ValueId x = weightOf(reference_.graph, a);
            const ValueId y = weightOf(target_.graph, b);
            if (x && y && a.is(Trait::Product) &&
                reference_.graph.values[x].tensor.shape() == target_.graph.values[y].tensor.shape())
                linkValues(x, y, MatchBasis::Dataflow);
            return;
        }
        for (std::size_t i = 0; i < a.inputs.size(); ++i) {
            if (reference_.graph.values[a.inputs[i]].constant == target_.graph.values[b.inputs[i]].constant)
                linkValues(a.inputs[i], b.inputs[i], MatchBasis::Dataflow);
        }
    }

    Skeleton reference_;
    Skeleton target_;
    std::size_t opaque_ = 0;
    double outputError_ = 0;
    bool sized_ = true;  ///< a timing dump with no program has no shapes
    Alignment result_;
};

constexpr std::array<std::pair<std::string_view, std::string_view>, 8> basisWords = {
    {{"manual", "your choice"},
     {"instruction", "the same instruction of the same op list"},
     {"handle", "the same debug handle, module and source line"},
     {"source", "the same module and source line"},
     {"dataflow", "the same place in the dataflow"},
     {"order", "name, shape and order (a guess)"},
     {"values", "shape and dataflow, with the tie broken by values (a guess)"},
     {"name", "the same name"}}};

}  // namespace

std::string_view nameOf(MatchBasis basis) {
    return basisWords[static_cast<std::size_t>(basis)].first;
}

std::string_view describe(MatchBasis basis) {
    return basisWords[static_cast<std::size_t>(basis)].second;
}

ValueId weightOf(const Graph& graph, const Node& node) {
    ValueId largest;
    for (ValueId value : node.inputs) {
        if (!graph.values[value].constant) continue;
        while (graph.values[value].producer && !graph.nodes[graph.values[value].producer].inputs.empty())
            value = graph.nodes[graph.values[value].producer].inputs[0];
        const Tensor& tensor = graph.values[value].tensor;
        if (tensor.hasData() && (!largest || tensor.count() > graph.values[largest].tensor.count())) largest = value;
    }
    return largest;
}

Alignment align(const Graph& reference, const Graph& target) {
    if (auto identical = alignIdentical(reference, target)) return std::move(*identical);
    return Matcher(reference, target).run();
}

}  // namespace etscope
