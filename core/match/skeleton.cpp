#include "core/match/skeleton.h"

#include <algorithm>
#include <numeric>

#include "core/base/text.h"
#include "core/formats/executorch/export_graph.h"
#include "core/formats/executorch/op_name.h"

namespace etscope {
namespace {

bool hasPartitions(const Graph& graph) {
    return std::any_of(graph.nodes.begin(), graph.nodes.end(),
                       [](const Node& node) { return node.role == Node::Role::Partition; });
}

bool passesThrough(const Graph& graph, const Node& node) {
    if (node.inputs.empty() || node.outputs.size() != 1 || !node.is(Trait::KeepsValues)) return false;
    const Tensor& input = graph.values[node.inputs[0]].tensor;
    const Tensor& output = graph.values[node.outputs[0]].tensor;
    const bool truncates = node.is(Trait::Casts) && input.dtype() != output.dtype() && !isFloat(output.dtype());
    return node.role == Node::Role::View || (input.count() == output.count() && !truncates);
}

/// The members of each stage of each family, in order.
std::vector<std::vector<int>> membersByStage(const Skeleton& side) {
    std::vector<std::vector<int>> members(side.stage.size());
    for (int value = 0; value < std::ssize(side.stage); ++value) members[side.stage[value]].push_back(value);
    return members;
}

class FamilyPairer {
public:
    FamilyPairer(const Skeleton& reference, const Skeleton& target, Alignment& alignment)
        : reference_(reference),
          target_(target),
          alignment_(alignment),
          referenceMembers_(membersByStage(reference)),
          targetMembers_(membersByStage(target)) {}

    void run() {
        alignment_.counterparts.assign(target_.root.size(), ValueId());
        for (int root = 0; root < std::ssize(target_.root); ++root) {
            const int partner = target_.partnerRoot[root];
            if (partner < 0) continue;
            const MatchBasis basis = target_.basis[root];
            const bool both = reference_.normed[partner] >= 0 && target_.normed[root] >= 0;
            const bool folded = !both && (reference_.normed[partner] >= 0 || target_.normed[root] >= 0);
            if (both) pairStage({partner, root, basis});
            const Match last{reference_.finalValue(partner), target_.finalValue(root), basis, folded};
            pairStage(last);
            if ((both || folded) && producer(reference_, last.reference) >= 0 && producer(target_, last.target) >= 0) {
                alignment_.nodes.push_back(
                    {producer(reference_, last.reference), producer(target_, last.target), basis, folded});
            }
            if (isWeight(reference_, partner) && isWeight(target_, root))
                alignment_.weights.push_back({partner, root, basis});
        }
        markFolded();
    }

private:
    static int producer(const Skeleton& side, int value) { return side.graph.values[value].producer; }
    static bool isWeight(const Skeleton& side, int value) {
        return side.graph.values[value].origin == Value::Origin::Constant;
    }
    static const Node& opOf(const Skeleton& side, int value) { return side.graph.nodes[producer(side, value)]; }

    static std::vector<int> seen(const Skeleton& side, const std::vector<int>& members) {
        std::vector<int> result;
        std::copy_if(members.begin(), members.end(), std::back_inserter(result),
                     [&](int value) { return side.graph.values[value].step >= 0; });
        return result;
    }

    /// Integers with no known scale cannot be held against real numbers.
    static bool isReal(const Skeleton& side, int value) {
        return !opOf(side, value).is(Trait::Quantises) || side.graph.values[value].tensor.quantisation();
    }

    /// A quantiser may drop a ReLU, because clamping to the integer range does the same. Returns that op's output.
    static int droppedActivation(const Skeleton& side, int value, bool evenUnseen = false) {
        const std::vector<NodeId>& consumers = side.graph.values[value].consumers;
        if (consumers.size() != 1 || side.partnerNode[consumers[0]] >= 0) return -1;
        const Node& node = side.graph.nodes[consumers[0]];
        return node.is(Trait::Clamps) && (evenUnseen || side.graph.values[node.outputs[0]].step >= 0) ? node.outputs[0]
                                                                                                      : -1;
    }

    /// Nothing inside a partition is logged, so there every member can be simulated and have its twin.
    void pairInside(const Match& stage) {
        if (producer(reference_, stage.reference) < 0 || target_.graph.values[stage.target].constant) return;
        const std::vector<int>& members = referenceMembers_[stage.reference];
        const int activation = droppedActivation(reference_, stage.reference, /*evenUnseen=*/true);
        auto next = members.begin() + 1;
        for (const int target : targetMembers_[stage.target]) {
            if (producer(target_, target) < 0 || opOf(target_, target).role == Node::Role::View) continue;
            const Node& op = opOf(target_, target);
            const auto twin =
                target == stage.target
                    ? members.end()
                    : std::find_if(next, members.end(), [&](int value) { return opOf(reference_, value).op == op.op; });
            int reference = stage.reference;
            if (twin != members.end()) {
                reference = *twin;
                next = twin + 1;
            } else if (activation >= 0 && op.is(Trait::Quantises | Trait::Dequantises)) {
                reference = activation;
            }
            if (op.role == Node::Role::Inner || opOf(reference_, reference).role == Node::Role::Inner)
                alignment_.inner.push_back({reference, target, stage.basis, stage.folded});
        }
    }

    void pairStage(const Match& stage) {
        pairInside(stage);
        for (const int value : targetMembers_[stage.target]) alignment_.counterparts[value] = ValueId(stage.reference);
        const std::vector<int> references = seen(reference_, referenceMembers_[stage.reference]);
        const std::vector<int> targets = seen(target_, targetMembers_[stage.target]);
        if (references.empty() || targets.empty()) return;
        const auto add = [&](int reference, int target) {
            alignment_.values.push_back({reference, target, stage.basis, stage.folded});
        };
        const auto firstReal = [](const Skeleton& side, const std::vector<int>& values) {
            const auto found =
                std::find_if(values.begin(), values.end(), [&](int value) { return isReal(side, value); });
            return found == values.end() ? -1 : *found;
        };
        const bool constant = target_.graph.values[stage.target].constant && producer(target_, stage.target) < 0;
        const int mainReference = constant ? -1 : firstReal(reference_, references);
        const int activation = droppedActivation(reference_, stage.reference);
        std::vector<bool> taken(references.size());
        std::size_t next = 0;
        for (const int target : targets) {
            const Node& op = opOf(target_, target);
            // A twin is the same op at the same place in the family, such as a cast that both sides have.
            std::size_t twin = next;
            const auto isTwin = [&](int reference) {
                if (reference == stage.reference || target == stage.target)
                    return reference == stage.reference && target == stage.target;
                return opOf(reference_, reference).op == op.op &&
                       isReal(reference_, reference) == isReal(target_, target);
            };
            constexpr int mostTwinsTried = 64;
            const std::size_t end = std::min(references.size(), next + mostTwinsTried);
            while (twin < end && (taken[twin] || !isTwin(references[twin]))) ++twin;
            if (twin < end) {
                taken[twin] = true;
                add(references[twin], target);
                while (next < references.size() && taken[next]) ++next;
            } else if (mainReference >= 0 && isReal(target_, target)) {
                const bool quantised = op.is(Trait::Quantises | Trait::Dequantises);
                const bool leavesPartition = target_.graph.nodes[producer(target_, target)].role == Node::Role::Inner;
                if (!quantised && !leavesPartition && target != targets.front()) continue;
                add(quantised && activation >= 0 ? activation : mainReference, target);
                taken[std::find(references.begin(), references.end(), mainReference) - references.begin()] = true;
            }
        }
        if (const int mainTarget = firstReal(target_, targets);
            mainReference >= 0 && mainTarget >= 0 && std::none_of(taken.begin(), taken.end(), std::identity()))
            add(mainReference, mainTarget);
    }

    /// Folding changes a convolution's weights, and a bias may appear.
    void markFolded() {
        std::vector<bool> foldedWeight(target_.root.size());
        for (Match& match : alignment_.nodes) {
            const Node& a = reference_.graph.nodes[match.reference];
            const Node& b = target_.graph.nodes[match.target];
            match.folded =
                match.folded || (reference_.normed[a.outputs[0]] >= 0) != (target_.normed[b.outputs[0]] >= 0);
            for (auto pending = match.folded ? b.inputs : std::vector<ValueId>(); !pending.empty();) {
                const Value& value = target_.graph.values[pending.back()];
                foldedWeight[pending.back()] = true;
                pending.pop_back();
                if (value.constant && value.producer >= 0)
                    pending.insert(pending.end(), target_.graph.nodes[value.producer].inputs.begin(),
                                   target_.graph.nodes[value.producer].inputs.end());
            }
        }
        for (Match& weight : alignment_.weights) weight.folded = foldedWeight[weight.target];
    }

    const Skeleton& reference_;
    const Skeleton& target_;
    Alignment& alignment_;
    std::vector<std::vector<int>> referenceMembers_;
    std::vector<std::vector<int>> targetMembers_;
};

}  // namespace

Skeleton::Skeleton(const Graph& source, const Graph& other)
    : graph(source),
      hasDataflow(source.hasDataflow && other.hasDataflow),
      root(source.values.size()),
      normed(source.values.size(), -1),
      partnerNode(source.nodes.size(), -1),
      partnerRoot(source.values.size(), -1),
      basis(source.values.size()) {
    std::iota(root.begin(), root.end(), 0);
    stage = root;
    // A partition may end before a batch norm or after it, so then both results must stay to be found.
    const bool folds = !hasPartitions(source) && !hasPartitions(other);
    for (int index = 0; index < std::ssize(graph.nodes); ++index) {
        const Node& node = graph.nodes[index];
        if (node.outputs.empty() || (!hasDataflow && node.role == Node::Role::View)) continue;
        const int output = node.outputs[0];
        // A bare dump may show casts of its own, but never those inside the other side's partitions.
        if ((hasDataflow || node.role == Node::Role::Inner) && passesThrough(graph, node)) {
            root[output] = root[node.inputs[0]];
            stage[output] = stage[node.inputs[0]];
            continue;
        }
        int input = -1;
        if (folds && node.actsAsNorm) {
            if (hasDataflow && !node.inputs.empty()) {
                input = root[node.inputs[0]];
            } else if (!core.empty()) {
                // Without dataflow, a batch norm is taken to read the op just before it.
                input = graph.nodes[core.back()].outputs[0];
            }
        }
        const int before = input < 0 ? -1 : graph.values[input].producer;
        if (before >= 0 && normed[input] < 0 && graph.nodes[before].is(Trait::Product) &&
            graph.values[input].consumers.size() <= 1) {
            root[output] = input;
            normed[input] = output;
        } else {
            core.push_back(index);
        }
    }
}

void pairFamilies(const Skeleton& reference, const Skeleton& target, Alignment& alignment) {
    FamilyPairer(reference, target, alignment).run();
}

}  // namespace etscope
