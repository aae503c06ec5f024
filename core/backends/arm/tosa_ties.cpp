#include "core/backends/arm/tosa_ties.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/base/error.h"
#include "core/formats/executorch/export_graph.h"
#include "core/replay/interpreter.h"

namespace etscope {
namespace {

/// One of TOSA's tensors, read as a value of the ETRecord's graph.
struct Reading {
    int result = -1;
    std::string name;
    Tensor tensor;
    int distance = 0;  ///< from the tensors that the value is computed from
    double error = 0;  ///< the mean, in steps
};

using Readings = std::map<ValueId, Reading>;

/// The ops between a value and the nearest ones before it that have a reading.
struct Approach {
    std::vector<int> sources;  ///< the results that those are read from
    Bindings bindings;
    int skipped = 0;  ///< integer values on the way
    bool onlyRearranges = true;
};

/// One answer to which tensor a value is, with what follows from it.
struct Theory {
    std::optional<Reading> reading;  ///< none says that the graph has no such tensor
    Readings readings;
    double error = 0;  ///< of the later values
};

/// The mean distance of a tensor from what is expected, or nothing as soon as an element is more than `limit` off.
std::optional<double> meanDistance(const std::vector<double>& expected, const Tensor& tensor, double limit) {
    constexpr std::size_t blockSize = 1024;
    std::vector<double> block;
    double sum = 0;
    for (std::size_t first = 0; first < expected.size(); first += blockSize) {
        block.resize(std::min(blockSize, expected.size() - first));
        tensor.read(static_cast<std::int64_t>(first), block);
        for (std::size_t i = 0; i < block.size(); ++i) {
            const double distance = std::abs(block[i] - expected[first + i]);
            if (!(distance <= limit)) return std::nullopt;
            sum += distance;
        }
    }
    return sum / static_cast<double>(expected.size());
}

class TieSearch {
public:
    TieSearch(const Graph& graph, int step, const TosaBlock& block, const TosaTensors& tensors,
              const Progress& progress)
        : graph_(graph), ports_(graph.steps[step]), tensors_(tensors), results_(block, tensors), progress_(progress) {
        if (ports_.outputs.size() != block.outputs.size() || ports_.logged.size() < block.inputs.size()) return;
        for (std::size_t i = 0; i < block.inputs.size(); ++i) {
            if (!ports_.logged[i]) return;
            for (const ValueId value : {ports_.logged[i], graph.flow->viewSource(ports_.logged[i])})
                readings_[value] = argument(value, block.inputs[i]);
        }
        for (std::size_t i = 0; i < block.outputs.size(); ++i)
            outputs_[ports_.outputs[i]] = argument(ports_.outputs[i], block.outputs[i]);
        for (const NodeId id : ports_.inside)
            std::ranges::copy_if(graph.nodes[id].outputs, std::back_inserter(sites_),
                                 [&](ValueId value) { return isSite(value); });
        taken_.insert(block.inputs.begin(), block.inputs.end());
        taken_.insert(block.outputs.begin(), block.outputs.end());
    }

    std::vector<TosaTie> run() {
        std::vector<TosaTie> ties;
        for (std::size_t site = 0; site < sites_.size(); ++site) {
            const ValueId value = sites_[site];
            std::optional<Reading> reading = outputs_.contains(value) ? outputs_.at(value) : agreeing(value, readings_);
            if (!reading) reading = borneOut(site);
            if (!reading) continue;
            readings_[value] = *reading;
            const Node& node = graph_.nodes[graph_.values[value].producer];
            if (!node.inner || !taken_.insert(reading->name).second) continue;
            const auto slot = std::ranges::find(node.outputs, value) - node.outputs.begin();
            ties.push_back({reading->name, node.recorded->outputs[slot], reading->tensor});
        }
        return ties;
    }

private:
    /// Where a value's tensor is looked for: among the rearrangements of its one source, or among later results.
    enum class Among { Rearrangements, Descendants };

    /// An Ethos-U holds only integers, so the floats between two quantisers have no tensor.
    bool isSite(ValueId id) const {
        const Value& value = graph_.values[id];
        return !value.constant && value.tensor.isKnown() && value.tensor.count() > 0 && !isFloat(value.tensor.dtype());
    }

    Reading argument(ValueId value, const std::string& name) const {
        const Tensor stored = graph_.values[value].tensor.withQuantisation(nullptr);
        return {results_.resultOf(name), name, stored.overMemoryOf(tensors_.at(name))};
    }

    /// How many steps rounding may put between a right result and a simulation. Rescaling into 16 bits may use a
    /// multiplier of only 16 bits.
    double roundingOf(ValueId id) const {
        const Value& value = graph_.values[id];
        if (!graph_.nodes[value.producer].is(Trait::Quantises)) return 0;
        return sizeOf(value.tensor.dtype()) == 1 ? 1 : 2;
    }

    Approach approachTo(ValueId target, const Readings& readings) const {
        Approach approach;
        std::set<int> sources;
        std::set<ValueId> seen;
        for (std::vector pending{target}; !pending.empty();) {
            const ValueId id = pending.back();
            pending.pop_back();
            const Value& value = graph_.values[id];
            if (value.constant || !seen.insert(id).second) continue;
            if (const auto known = readings.find(id); known != readings.end()) {
                sources.insert(known->second.result);
                approach.bindings[id] = known->second.tensor;
                continue;
            }
            if (!value.producer) continue;
            const Node& node = graph_.nodes[value.producer];
            if (id != target && isSite(id)) ++approach.skipped;
            const bool rearranges = node.is(Trait::Copies | Trait::KeepsValues) &&
                                    value.tensor.count() == graph_.values[target].tensor.count();
            approach.onlyRearranges = approach.onlyRearranges && rearranges;
            pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
        }
        sources.erase(-1);
        approach.sources.assign(sources.begin(), sources.end());
        const auto keepsCount = [&](const auto& bound) {
            return bound.second.count() == graph_.values[target].tensor.count();
        };
        approach.onlyRearranges =
            approach.onlyRearranges && sources.size() == 1 && std::ranges::all_of(approach.bindings, keepsCount);
        return approach;
    }

    /// The tensors that the value can be, the nearest first, and with no regard to what they hold.
    std::vector<Reading> candidatesFor(ValueId value, const Approach& approach, Among among) const {
        // One op may become a few, as a grouped convolution becomes slices, convolutions and a concatenation.
        constexpr int mostPartsOfOp = 4;
        if (outputs_.contains(value)) return {outputs_.at(value)};
        const bool rearranged = among == Among::Rearrangements;
        const Tensor& described = graph_.values[value].tensor;
        const std::vector<TosaResults::Descendant> near =
            rearranged ? std::vector<TosaResults::Descendant>{{approach.sources[0]}}
                       : results_.descendants(approach.sources, approach.skipped + mostPartsOfOp);
        std::vector<Reading> candidates;
        for (const auto& [result, distance] : near) {
            for (const std::string& name : results_.namesOf(result)) {
                const auto tensor = tensors_.find(name);
                if (tensor == tensors_.end() || tensor->second.dtype() != described.dtype()) continue;
                std::vector<Tensor> views = arrangements(tensor->second, described.shape());
                // Any order of the axes would pass for the result of an op that only chooses their order.
                if (rearranged && !views.empty()) views.resize(1);
                for (Tensor& view : views) candidates.push_back({result, name, std::move(view), distance});
            }
        }
        std::ranges::stable_sort(
            candidates, {}, [&](const Reading& each) { return std::pair(each.distance, taken_.contains(each.name)); });
        return candidates;
    }

    /// The candidates that are nowhere more than `limit` from what the ops give, with their errors.
    std::vector<Reading> measured(ValueId value, const Approach& approach, Among among, double limit) const {
        // After so many untied values, the search would only simulate the same ops over and over.
        constexpr int mostSkipped = 32;
        if (approach.sources.empty() || approach.skipped > mostSkipped) return {};
        std::vector<Reading> candidates = candidatesFor(value, approach, among);
        if (candidates.empty()) return {};
        std::vector<double> expected;
        try {
            const EvaluationOptions options{
                .bindings = &approach.bindings, .onlyBindings = true, .progress = &progress_};
            expected = std::move(evaluate(graph_, {value}, options)[0].values);
        } catch (const Error&) {  // an op that cannot be replayed
            return {};
        }
        std::vector<Reading> within;
        for (Reading& candidate : candidates) {
            if (candidate.tensor.count() != std::ssize(expected)) continue;
            const std::optional<double> error = meanDistance(expected, candidate.tensor, limit);
            if (!error) continue;
            candidate.error = *error;
            within.push_back(std::move(candidate));
        }
        return within;
    }

    /// The tensor that holds what the ops give for a value, but for rounding.
    std::optional<Reading> agreeing(ValueId value, const Readings& readings) const {
        const Approach approach = approachTo(value, readings);
        if (approach.onlyRearranges) {
            const std::vector<Reading> same = measured(value, approach, Among::Rearrangements, 0);
            if (!same.empty()) return same[0];
        }
        std::optional<Reading> best;
        for (Reading& each :
             measured(value, approach, Among::Descendants, approach.onlyRearranges ? 0 : roundingOf(value))) {
            // A later op may change the integers very little, as a product with a number does.
            const double margin = best && each.distance > best->distance ? 2 : 1;
            if (!best || margin * each.error < best->error) best = std::move(each);
        }
        return best;
    }

    /// A theory for each distinct tensor that the value can be, and one that it is none of them.
    std::vector<Theory> theoriesOf(ValueId value) const {
        // An order of the axes with this many times the error of another is not the right one.
        constexpr double clearlyWorse = 4;
        constexpr std::size_t mostTheories = 32;
        const Approach approach = approachTo(value, readings_);
        if (approach.onlyRearranges) return {};
        const std::vector<Reading> candidates = measured(value, approach, Among::Descendants, INFINITY);
        std::vector<Theory> theories = {{std::nullopt, readings_}};
        for (const Reading& candidate : candidates) {
            const auto isFarBetter = [&](const Reading& other) {
                return other.result == candidate.result && clearlyWorse * other.error < candidate.error;
            };
            const auto saysTheSame = [&](const Theory& other) {
                return other.reading && other.reading->result == candidate.result &&
                       other.reading->error == candidate.error &&
                       other.reading->tensor.values() == candidate.tensor.values();
            };
            if (std::ranges::any_of(candidates, isFarBetter) || std::ranges::any_of(theories, saysTheSame)) continue;
            if (theories.size() == mostTheories) return {};
            theories.push_back({candidate, readings_});
            theories.back().readings[value] = candidate;
        }
        return theories;
    }

    std::vector<bool> dependents(ValueId value) const {
        std::vector<bool> reached(graph_.values.size());
        reached[value] = true;
        for (const NodeId id : ports_.inside) {
            const Node& node = graph_.nodes[id];
            if (std::ranges::none_of(node.inputs, [&](ValueId input) -> bool { return reached[input]; })) continue;
            for (const ValueId output : node.outputs) reached[output] = true;
        }
        return reached;
    }

    /// For a value that no tensor agrees with: the only one from which the following ops give the graph's next tensors.
    std::optional<Reading> borneOut(std::size_t site) const {
        constexpr int mostTests = 8;
        std::vector<Theory> theories = theoriesOf(sites_[site]);
        const std::vector<bool> depends = dependents(sites_[site]);
        int tests = 0;
        for (std::size_t next = site + 1; next < sites_.size() && theories.size() > 1 && tests < mostTests; ++next) {
            const ValueId value = sites_[next];
            // A tensor's own rearrangement follows from it, whichever value it is.
            const bool isTest = depends[value] && (outputs_.contains(value) ||
                                                   !approachTo(value, theories.back().readings).onlyRearranges);
            if (depends[value] && !isTest) continue;
            const auto fails = [&](const Theory& theory) { return !theory.readings.contains(value); };
            for (Theory& theory : theories) {
                const std::optional<Reading> reading = agreeing(value, theory.readings);
                if (reading) theory.readings[value] = *reading;
                if (reading && isTest) theory.error += reading->error;
            }
            if (!isTest) continue;
            if (std::ranges::all_of(theories, fails)) break;
            std::erase_if(theories, fails);
            ++tests;
        }
        if (tests == 0) return std::nullopt;
        // A small error may not show in the next ops beyond rounding, and still make them fit worse.
        if (theories.size() == 2 && !theories[0].reading && theories[1].error < theories[0].error)
            return theories[1].reading;
        return theories.size() == 1 ? theories[0].reading : std::nullopt;
    }

    const Graph& graph_;
    const StepPorts& ports_;
    const TosaTensors& tensors_;
    TosaResults results_;
    const Progress& progress_;
    std::vector<ValueId> sites_;  ///< the values that can have a tensor, in order
    Readings readings_;
    Readings outputs_;
    std::set<std::string> taken_;  ///< the arguments, and the tensors that are tied
};

}  // namespace

std::vector<TosaTie> tieTosaTensors(const Graph& graph, int step, const TosaBlock& block, const TosaTensors& tensors,
                                    const Progress& progress) {
    const StepPorts& ports = graph.steps[step];
    if (!ports.expanded) return {};
    return TieSearch(graph, step, block, tensors, progress).run();
}

}  // namespace etscope
