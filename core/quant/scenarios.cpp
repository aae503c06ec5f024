#include <algorithm>
#include <atomic>
#include <cmath>

#include "core/base/error.h"
#include "core/base/parallel.h"
#include "core/quant/rewiring.h"
#include "core/quant/simulated_method.h"
#include "core/replay/state.h"

// How SimulatedMethod takes scenarios through its runs.
namespace etscope {

/// One call of simulate(). Its tracks are the scenarios, and after them the two bases.
class SimulatedMethod::Series {
public:
    Series(const SimulatedMethod& model, std::span<const Scenario> scenarios,
           const std::function<void(const Outcome&)>& visit, Progress& progress)
        : model_(model), scenarios_(scenarios), visit_(visit), progress_(progress) {
        const Bindings state = firstState();
        tracks_.reserve(scenarios.size() + bases_.size());
        for (const std::span<const Scenario> list : {scenarios, std::span<const Scenario>(bases_)}) {
            for (const Scenario& scenario : list) tracks_.push_back({scenario, state});
        }
        for (std::size_t index = 0; index < scenarios.size(); ++index) {
            const Scenario& scenario = scenarios[index];
            if (!scenario.changes.empty() && !scenario.watch && scenario.seed == 0)
                branches_[scenario.base].push_back(index);
        }
        for (const Scenario::Base base : {Scenario::Quantised, Scenario::Unquantised}) {
            const std::scoped_lock lock(model.mutex_);
            remembersAll_[base] = model.remembered_.contains({base, model.runCount() - 1});
        }
        // Keeping a base takes a pass of its own, and a scenario that starts from it saves about half of one.
        constexpr std::size_t worthKeeping = 3;
        for (std::vector<std::size_t>& list : branches_) {
            if (list.size() < worthKeeping) list.clear();
        }
        for (std::size_t index = 0; index < scenarios.size(); ++index) {
            if (!std::ranges::binary_search(branches_[scenarios[index].base], index)) whole_.push_back(index);
        }
        measure();
    }

    /// The runs of a method with state, up to the last of `runs`.
    void takeInOrder(std::span<const std::size_t> runs) {
        const std::size_t last = std::ranges::max(runs);
        for (std::size_t run = 0; run <= last; ++run) {
            isLastRun_ = run == last;
            const auto found = std::ranges::find(runs, run);
            take(run, found == runs.end() ? std::nullopt : std::optional<std::size_t>(found - runs.begin()));
        }
    }

    /// With no place, the run only brings the state forward.
    void take(std::size_t run, std::optional<std::size_t> place) {
        const Budget::Turn turn(model_.budget_,
                                keptBytes_ + std::min<std::int64_t>(together_, threadCount()) * passBytes_);
        const Graph graph = graphOf(*model_.target_, model_.method_, model_.run(run));
        std::optional<Outputs> floats;
        const auto report = [&](std::size_t scenario, const Outputs& outputs) {
            if (!place) return;
            visit_({scenario, *place, run, graph, *floats, outputs});
            progress_.advance();
        };
        std::vector<std::size_t> whole = whole_;
        if (const std::optional<std::size_t> source = floatSource()) {
            // The first other scenario goes beside it, and its report waits for the floats.
            std::erase(whole, *source);
            std::vector<std::size_t> first = {*source};
            if (!whole.empty()) first.push_back(whole[0]);
            std::vector<Outputs> outputs(first.size());
            inWaves(first.size(), [&](std::size_t i) { outputs[i] = outputsOf(tracks_[first[i]], run, graph); });
            floats = outputs[0];
            for (std::size_t i = 0; i < first.size(); ++i) {
                std::erase(whole, first[i]);
                if (first[i] < scenarios_.size()) report(first[i], outputs[i]);
            }
        }
        for (const Scenario::Base base : {Scenario::Unquantised, Scenario::Quantised}) {
            const std::vector<std::size_t>& branches = branches_[base];
            if (branches.empty()) continue;
            const auto [kept, outputs] = keep(tracks_[scenarios_.size() + base], run, graph);
            if (!floats) floats = outputs;
            inWaves(branches.size(), [&, from = &kept](std::size_t i) {
                report(branches[i], outputsOf(tracks_[branches[i]], run, graph, from));
            });
        }
        inWaves(whole.size(), [&](std::size_t i) { report(whole[i], outputsOf(tracks_[whole[i]], run, graph)); });
    }

private:
    struct Track {
        const Scenario& scenario;
        Bindings state;  ///< what the last run left
        bool hasRun = false;
    };

    static bool isBase(const Scenario& scenario) { return scenario.changes.empty() && scenario.seed == 0; }

    /// What a quantiser or a view gives is soon worked out again, unless it is small integers.
    bool isWorthKeeping(ValueId value, Scenario::Base base) const {
        const Node& node = model_.graph_.nodes[model_.graph_.values[value].producer];
        if (std::ranges::count(model_.targets_, value) > 0) return true;
        const Value& own = model_.graph_.values[value];
        if (own.derivable || own.tensor.count() >= tooLargeToKeep_) return false;
        if (node.is(Trait::Quantises)) return base == Scenario::Quantised;
        return !node.is(Trait::Dequantises) && node.role != Node::Role::View;
    }

    /// The track that gives the outputs with no quantiser, unless they come from a base that is kept. A scenario that
    /// only watches the float model gives them on its way.
    std::optional<std::size_t> floatSource() const {
        const auto watcher = std::ranges::find_if(scenarios_, [](const Scenario& scenario) {
            return scenario.base == Scenario::Unquantised && isBase(scenario);
        });
        if (watcher != scenarios_.end()) return watcher - scenarios_.begin();
        if (!branches_[Scenario::Unquantised].empty()) return std::nullopt;
        return scenarios_.size() + Scenario::Unquantised;
    }

    /// Fits a run into the budget. The smaller tensors are kept, and a pass holds a few of the largest in float64.
    void measure() {
        constexpr std::int64_t liveTensors = 4;
        const bool keeps = !branches_[Scenario::Quantised].empty() || !branches_[Scenario::Unquantised].empty();
        std::vector<std::int64_t> sizes;
        for (const NodeId id : model_.nodes_) {
            const ValueId output = model_.graph_.nodes[id].outputs[0];
            const Value& value = model_.graph_.values[output];
            if (value.constant) continue;
            if (keeps && isWorthKeeping(output, Scenario::Quantised)) sizes.push_back(value.tensor.count());
            passBytes_ = std::max(passBytes_, liveTensors * value.tensor.count() * std::int64_t{sizeof(double)});
        }
        std::ranges::sort(sizes);
        for (const std::int64_t count : sizes) {
            if (keptBytes_ + count * std::int64_t{sizeof(float)} > model_.budget_.keptBytes()) {
                tooLargeToKeep_ = count;
                break;
            }
            keptBytes_ += count * std::int64_t{sizeof(float)};
        }
        const std::int64_t room = model_.budget_.bytes() - model_.budget_.keptBytes() - keptBytes_;
        together_ = std::clamp<std::int64_t>(room / passBytes_, 1, std::ssize(scenarios_) + 1);
    }

    /// As many passes at once as the budget has room for.
    void inWaves(std::size_t count, const std::function<void(std::size_t)>& body) const {
        std::atomic<std::size_t> next = 0;
        parallelFor(std::min<std::size_t>(count, together_), [&](std::size_t /*lane*/) {
            for (std::size_t index = next++; index < count; index = next++) body(index);
        });
    }

    Bindings firstState() const {
        Bindings state;
        for (const StatePort& port : model_.state_) {
            // What the first run finds in a buffer that no run wrote is what a runner's zeroed memory holds.
            const Tensor& before = model_.graph_.values[port.before].tensor;
            Array values = before.hasData() ? toArray(before) : Array(before.shape());
            std::ranges::replace_if(
                values.values, [](double value) { return std::isnan(value); }, 0.0);
            state[port.before] =
                carriedTensor(std::move(values), model_.graph_.flow->values[port.before].tensor.dtype());
        }
        return state;
    }

    /// The changed nodes, and those that read a buffer which a change has reached in an earlier run.
    std::vector<NodeId> withReadersOfState(std::vector<NodeId> changed, const Graph& graph) const {
        std::vector<StatePort> untouched = model_.state_;
        while (true) {
            const std::vector<bool> reached = reachedBy(graph, model_.nodes_, changed);
            const auto touch = [&](const StatePort& port) {
                if (!reached[graph.values[port.after].producer]) return false;
                std::ranges::copy(graph.values[port.before].consumers, std::back_inserter(changed));
                return true;
            };
            if (std::erase_if(untouched, touch) == 0) return changed;
        }
    }

    Bindings startOf(const Track& track, const Rewiring& rewiring, const Graph& graph, const Simulation* base) const {
        Bindings bindings;
        if (base) {
            bindings = base->unchangedBy(track.hasRun ? withReadersOfState(rewiring.changed, graph) : rewiring.changed);
            // The base may have other weights than this scenario.
            for (const NodeId node : rewiring.changed) bindings.erase(graph.nodes[node].outputs[0]);
        }
        for (const ValueId value : model_.given_) bindings[value] = graph.values[value].tensor;
        for (const auto& [value, tensor] : track.state) bindings[value] = tensor;
        return bindings;
    }

    /// Splits the values of the targets into a run's outputs and the state that it carries on.
    Outputs takeOutputs(Track& track, const Rewiring& rewiring, const Graph& graph, std::vector<Tensor> results) const {
        const std::size_t count = model_.outputs_.size();
        if (model_.hasState()) {
            track.hasRun = true;
            track.state.clear();
        }
        for (std::size_t i = 0; i < model_.state_.size() && !isLastRun_; ++i) {
            const ValueId before = model_.state_[i].before;
            track.state[before] = results[count + i].reshaped(graph.values[before].tensor.shape());
        }
        results.resize(count);
        for (std::size_t i = 0; i < count; ++i) {
            const ValueId value = model_.outputs_[i];
            if (!rewiring.unrounded[value])
                results[i] = results[i].withQuantisation(graph.values[value].tensor.quantisation());
        }
        return results;
    }

    std::pair<Simulation, Outputs> keep(Track& track, std::size_t run, const Graph& graph) const {
        const Rewiring rewiring(graph, model_.quantisers_, track.scenario);
        Bindings bindings = startOf(track, rewiring, graph, nullptr);
        Simulation kept(graph, model_.nodes_, rewiring.options(run, bindings, progress_),
                        [&](ValueId value) { return isWorthKeeping(value, track.scenario.base); });
        std::vector<Tensor> results;
        results.reserve(model_.targets_.size());
        for (const ValueId value : model_.targets_)
            results.push_back(kept.find(value) ? *kept.find(value) : graph.values[value].tensor);
        return {std::move(kept), takeOutputs(track, rewiring, graph, std::move(results))};
    }

    Outputs outputsOf(Track& track, std::size_t run, const Graph& graph, const Simulation* base = nullptr) const {
        const Scenario& scenario = track.scenario;
        const std::pair key(scenario.base, run);
        const bool isRemembered = isBase(scenario);
        // With state, a run that is skipped leaves nothing for the next one.
        if (isRemembered && !scenario.watch && (!model_.hasState() || remembersAll_[scenario.base])) {
            const std::scoped_lock lock(model_.mutex_);
            if (const auto found = model_.remembered_.find(key); found != model_.remembered_.end())
                return found->second;
        }

        const Rewiring rewiring(graph, model_.quantisers_, track.scenario);
        Bindings bindings = startOf(track, rewiring, graph, base);
        const EvaluationOptions options = rewiring.options(run, bindings, progress_);
        std::vector<Array> arrays = scenario.seed > 0
                                        ? Interpreter(graph, model_.targets_, options).runDisturbed(scenario.seed)
                                        : evaluate(graph, model_.targets_, options);
        std::vector<Tensor> results;
        results.reserve(arrays.size());
        for (Array& array : arrays) {
            const DType dtype = graph.values[model_.targets_[results.size()]].tensor.dtype();
            const bool isState = results.size() >= model_.outputs_.size();
            results.push_back(isState ? carriedTensor(std::move(array), dtype) : toTensor(std::move(array)));
        }
        Outputs outputs = takeOutputs(track, rewiring, graph, std::move(results));

        const std::scoped_lock lock(model_.mutex_);
        if (isRemembered && !model_.remembered_.contains(key) && model_.rememberedBytes_ < model_.budget_.keptBytes()) {
            for (const Tensor& output : outputs) model_.rememberedBytes_ += static_cast<std::int64_t>(output.extent());
            model_.remembered_[key] = outputs;
        }
        return outputs;
    }

    const SimulatedMethod& model_;
    std::span<const Scenario> scenarios_;
    const std::array<Scenario, 2> bases_ = {Scenario{Scenario::Quantised}, Scenario{Scenario::Unquantised}};
    const std::function<void(const Outcome&)>& visit_;
    Progress& progress_;
    std::array<bool, 2> remembersAll_{};  ///< by base; the last run of a method with state is remembered last
    std::vector<std::size_t> whole_;      ///< the scenarios that start from the inputs
    std::int64_t passBytes_ = 1;
    std::int64_t keptBytes_ = 0;
    std::int64_t tooLargeToKeep_ = INT64_MAX;  ///< a number of elements
    std::int64_t together_ = 1;
    bool isLastRun_ = false;  ///< so the state that it leaves need not be kept
    std::vector<Track> tracks_;
    std::array<std::vector<std::size_t>, 2> branches_;  ///< by base: the scenarios that start from its tensors
};

void SimulatedMethod::simulate(std::span<const std::size_t> runs, std::span<const Scenario> scenarios,
                               const std::function<void(const Outcome&)>& visit, Progress& progress) const {
    if (runs.empty() || scenarios.empty()) return;
    try {
        if (!hasState()) {
            Series series(*this, scenarios, visit, progress);
            return parallelFor(runs.size(), [&](std::size_t place) { series.take(runs[place], place); });
        }
        // Each scenario carries a state of its own from run to run, so only so many go together.
        std::int64_t bytes = 1;
        for (const StatePort& port : state_)
            bytes += graph_.values[port.before].tensor.count() * std::int64_t{sizeof(float)};
        const std::size_t together =
            std::ranges::max(runs) == 0 ? scenarios.size() : std::max<std::int64_t>(2, budget_.keptBytes() / bytes);
        for (std::size_t first = 0; first < scenarios.size(); first += together) {
            const std::function visitInAll = [&](const Outcome& outcome) {
                Outcome counted = outcome;
                counted.scenario += first;
                visit(counted);
            };
            Series(*this, scenarios.subspan(first, std::min(together, scenarios.size() - first)), visitInAll, progress)
                .takeInOrder(runs);
        }
    } catch (const Error& error) {
        fail("{}: the model cannot be simulated: {}.", target_->capture->request.path.string(), error.what());
    }
}

}  // namespace etscope
