#include <algorithm>
#include <cmath>

#include "core/base/parallel.h"
#include "core/compare/paired_run.h"
#include "core/formats/executorch/export_graph.h"

namespace etscope {

std::vector<OpPair> pairInnerOps(const PairedRun& pair, const Progress& progress) {
    std::map<NodeId, OpPair> byNode;
    for (const Match& match : pair.alignment.inner) {
        const Value& a = pair.reference.values[match.reference];
        const Value& b = pair.target.values[match.target];
        const Node& left = pair.reference.nodes[a.producer];
        const Node& right = pair.target.nodes[b.producer];
        // Integers with no known scale cannot be held against real numbers.
        if (b.constant || left.step < 0 || (right.role == Node::Role::Inner && !right.inner) ||
            a.tensor.isReal() != b.tensor.isReal())
            continue;
        const OpPair fresh{{pair.runs.reference, left.step, left.inner},
                           {pair.runs.target, right.step, right.inner},
                           match.basis,
                           match.folded};
        TensorPair& tensors =
            byNode.try_emplace(b.producer, fresh).first->second.tensors.emplace_back(pairOf(a, b, /*mayReshape=*/true));
        tensors.slot = static_cast<int>(std::ranges::find(right.outputs, match.target) - right.outputs.begin());
        tensors.unread = isUnread(pair.target, b);
        tensors.referenceSlot =
            static_cast<int>(std::ranges::find(left.outputs, match.reference) - left.outputs.begin());
    }
    std::vector<OpPair> ops;
    ops.reserve(byNode.size());
    for (auto& entry : byNode) ops.push_back(std::move(entry.second));
    parallelFor(ops.size(), [&](std::size_t i) {
        for (TensorPair& tensors : ops[i].tensors) tensors.measure(pair.comparison.options.tolerance, progress);
    });
    return ops;
}

}  // namespace etscope
