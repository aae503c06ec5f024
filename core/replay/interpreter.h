#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "core/model/graph.h"

namespace etscope {

using Bindings = std::unordered_map<ValueId, Tensor>;

struct EvaluationOptions {
    /// Tensors to use in place of these values' own. If `onlyBindings`, no other logged value is used.
    const Bindings* bindings = nullptr;
    bool onlyBindings = false;
    /// What follows a target that was logged goes on from the logged tensor, so that each stretch is judged alone.
    bool restartsAtTargets = false;
    /// The device worked in this dtype wherever the graph names a finer one.
    std::optional<DType> precision;
    /// The factors of its convolutions and products of matrices may have been cut to TF32.
    bool tf32 = false;
    /// Inputs and weights were rounded on their way into the dtype that the graph names for them.
    bool leavesRounded = false;
    Rounding::Kernel kernel = Rounding::Kernel::Naive;
    /// Called at each node in place of Call::run(), so that it can replace or change the results. Several passes may
    /// call it at once. Weights that are only viewed do not pass through it: bind those.
    std::function<Results(NodeId, const Call&)> hook;
    /// Sees each result once it has been brought into its dtype.
    std::function<void(ValueId, const Array&)> keep;
    /// By value: integers that a hook fills with real numbers, which must then not be rounded.
    const std::vector<bool>* unrounded = nullptr;
    const Progress* progress = nullptr;
};

/// Runs the nodes that lie between some values and the nearest ones before them that have data, in float64.
/// Every error is a clause that starts in lower case, and says why that cannot be done.
class Interpreter {
public:
    /// Only plans the work. Throws an Error.
    Interpreter(const Graph& graph, std::vector<ValueId> targets, EvaluationOptions options = {});

    /// The nodes that it runs, in order.
    const std::vector<NodeId>& nodes() const { return nodes_; }
    /// The known values that its nodes start from.
    const Bindings& leaves() const { return leaves_; }
    /// Whether more than one op's rounding reaches a target, so that only addSampledNoise() can tell how much.
    bool accumulatesNoise() const;

    /// Whether each target has at most one op that rounds on its way, and else only ops that move data.
    bool roundsOnce() const;
    /// For a plan that roundsOnce(): the targets, each with the noise of its one op. Throws an Error.
    std::vector<Array> runCarryingNoise() const;

    /// The targets, each with the noise of its own op. Quantised results are the stored integers. A target that its op
    /// does not compute comes back with no values. Throws an Error.
    std::vector<Array> run() const;
    /// The targets from a pass that disturbs each op's result as rounding may. Each seed from 1 up gives another
    /// sample.
    std::vector<Array> runDisturbed(std::uint64_t seed) const;
    /// Gives `results` the noise of the whole way, from a few disturbed passes.
    void addSampledNoise(std::vector<Array>& results) const;
    /// Estimates the noise of the whole way in one quick pass. It is a lower bound, since it leaves out the noise that
    /// arises within ops.
    void addLeastNoise(std::vector<Array>& results) const;

private:
    class Pass;

    using Variances = std::vector<std::vector<double>>;

    void addSpread(const Variances& variances, std::vector<Array>& results) const;
    const Tensor* known(ValueId value) const;
    void requireComputable(ValueId id) const;
    DType workingDtype(DType declared) const;
    bool roundsOnEntry(const Tensor& leaf) const {
        return workingDtype(leaf.dtype()) != leaf.dtype() || (options_.leavesRounded && isFloat(leaf.dtype()));
    }

    const Graph& graph_;
    std::vector<ValueId> targets_;
    EvaluationOptions options_;
    std::unordered_map<ValueId, std::size_t> places_;  ///< of the targets
    Bindings leaves_;
    std::vector<NodeId> nodes_;
    std::unordered_map<ValueId, NodeId> lastUse_;
};

/// The values alone, without the work of estimating their noise.
std::vector<Array> evaluate(const Graph& graph, const std::vector<ValueId>& targets, EvaluationOptions options = {});

}  // namespace etscope
