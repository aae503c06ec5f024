#pragma once

#include <mutex>

#include "core/quant/method_runs.h"
#include "core/quant/quantisers.h"
#include "core/replay/simulate.h"

namespace etscope {

/// How one quantiser works in a scenario.
struct Setting {
    /// `Fitted` is a grid that each run lays over the whole tensor.
    enum class Mode { Own, Float, Grid, Fitted, Weights };

    Mode mode = Mode::Own;
    Range range{};  ///< for Grid, with `steps` between its ends
    double steps = 0;
    Tensor weights;  ///< for Weights: real numbers to use in their place
};

/// By quantiser.
using Settings = std::map<int, Setting>;

/// The model with all of its quantisers or with none, and some of them set otherwise.
struct Scenario {
    enum Base { Quantised, Unquantised };

    Base base = Quantised;
    Settings changes;
    /// Sees each op of each run. Several runs may call it at once.
    std::function<void(std::size_t run, NodeId, const Call&, const Results&)> watch;
    /// With a seed, each op is disturbed as rounding may. `rounding` gives the precision and the kernel.
    std::uint64_t seed = 0;
    EvaluationOptions rounding;
};

/// The model's own outputs of one run, as real numbers.
using Outputs = std::vector<Tensor>;

/// What one scenario gave in one run.
struct Outcome {
    std::size_t scenario;
    std::size_t place;  ///< of the run, among those that were asked for
    std::size_t run;
    const Graph& graph;
    const Outputs& floats;  ///< with no quantiser
    const Outputs& outputs;
};

/// A method from its inputs to its outputs, across kernels and partitions alike. It holds the tensors of a run only
/// while it works on that, so the number of inputs costs no memory.
class SimulatedMethod {
public:
    /// `reference`, which may be null, lends float weights. Throws an Error if nothing can be simulated.
    SimulatedMethod(const Study* reference, StudyHandle target, int method, const RunChoice& choice,
                    const Budget& budget);

    /// The first run's graph.
    const Graph& graph() const { return graph_; }
    const MethodRuns& chosen() const { return chosen_; }
    std::size_t runCount() const { return chosen_.runs.size(); }
    const MethodRun& run(std::size_t index) const { return chosen_.runs[index]; }
    std::vector<std::size_t> allRuns() const;
    /// Whether each run starts from what the one before it left.
    bool hasState() const { return !state_.empty(); }
    const std::vector<Quantiser>& quantisers() const { return quantisers_; }
    /// The values that Outputs holds.
    const std::vector<ValueId>& outputs() const { return outputs_; }
    /// The ops whose logged results stand in for them, so that no error passes through.
    const std::vector<NodeId>& gaps() const { return gaps_; }
    /// Whether a quantiser reaches the outputs, and what it rounds is known.
    bool canVary(int quantiser) const;
    /// The arithmetic of a run from that quantiser on.
    double workAfter(int quantiser) const;

    /// Calls `visit` for each scenario in each of those runs, from several threads. Where many scenarios share a base,
    /// each starts at its first change. Throws an Error if an op cannot be evaluated.
    void simulate(std::span<const std::size_t> runs, std::span<const Scenario> scenarios,
                  const std::function<void(const Outcome&)>& visit, Progress& progress) const;

    /// For each of a run's simulated outputs, its place among those that `graph` logged; -1 if it has none. They go by
    /// their order among those of the same shape.
    static std::vector<int> slotsIn(const Graph& graph, const Outputs& simulated);
    /// The outputs that `graph` logged for the simulated ones, as real numbers.
    static Outputs loggedIn(const Graph& graph, const Outputs& simulated);

private:
    class Series;

    void plan();

    StudyHandle target_;
    int method_;
    Budget budget_;
    MethodRuns chosen_;
    Graph graph_;
    std::vector<Quantiser> quantisers_;
    std::vector<NodeId> nodes_;
    std::vector<NodeId> gaps_;
    std::vector<ValueId> given_;  ///< the results that are taken from the dump
    std::vector<ValueId> outputs_;
    std::vector<ValueId> targets_;  ///< the outputs, and then the state that a run leaves
    std::vector<StatePort> state_;

    /// The outputs of both bases by run, as far as the budget goes.
    mutable std::mutex mutex_;
    mutable std::map<std::pair<Scenario::Base, std::size_t>, Outputs> remembered_;
    mutable std::int64_t rememberedBytes_ = 0;
};

/// A value on a grid that has zero among its points.
double onGrid(double value, Range range, double steps);

}  // namespace etscope
