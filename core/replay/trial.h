#pragma once

#include "core/ops/judge.h"
#include "core/replay/interpreter.h"

namespace etscope {

/// One logged output, and how it stands against what it should be.
struct TrialOutput {
    int slot = 0;
    ValueId target;  ///< in the graph that is evaluated
    Tensor logged;
    Tensor actual;   ///< what was logged, in the graph's numbers: real ones, or stored integers
    Array expected;  ///< where an element has no single right value, it equals the actual one
    Judgement judgement;
    bool nanInputs = false;  ///< a NaN is among what it is computed from
    bool sureNans = false;   ///< it lacks NaNs that every correct kernel gives
};

/// The outputs of one step, held against a graph's ops and against changes to them.
class Trial {
public:
    Trial(const Graph& source, std::vector<TrialOutput> logged, EvaluationOptions options, bool sampled);

    const Graph& graph;
    std::vector<TrialOutput> outputs;
    EvaluationOptions evaluation;
    bool sampledNoise;  ///< it holds several ops, whose noise comes from a few noisy passes
    std::vector<NodeId> nodes;
    Bindings leaves;

    /// Evaluates and judges every output. Throws an Error that says why that cannot be done.
    void run();
    bool isWrong() const;
    std::vector<ValueId> targets() const;
    /// A trial of only some of the outputs.
    Trial only(const std::vector<std::size_t>& chosen) const;
    /// Whether these options give every output but for rounding, NaN for NaN. `reorder`, if given, changes each result
    /// before it is judged.
    bool explains(const EvaluationOptions& changed,
                  const std::function<Array(const Array&, const Tensor&)>& reorder = {}) const;
    /// The output with the largest error.
    const TrialOutput& worst() const;
    /// The largest share of its error that these options leave a wrong output with; or the worst one, if none is wrong.
    /// Throws an Error.
    double errorLeftBy(const EvaluationOptions& changed) const;
    /// Another wrong output whose expected values that one holds, or null.
    const TrialOutput* twinOf(const TrialOutput& output) const;
    /// Whether `result` is that output but for rounding.
    bool matches(Array result, const TrialOutput& output) const;

private:
    Judgement judged(Array& result, const TrialOutput& output) const;
    void noteNans(const std::vector<Array>& results);
    bool areNansSure(const Interpreter& interpreter, std::size_t output, const std::vector<std::size_t>& places) const;
    void noteLostNans(const Interpreter& interpreter, const std::vector<Array>& results);
    /// Gives each element at least the noise of rounding a typical one.
    std::vector<Array> withOneRounding(std::vector<Array> results) const;
    void judgeAll(std::vector<Array> results);
};

}  // namespace etscope
