#include "core/quant/float_plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/formats/executorch/export_graph.h"
#include "core/quant/local_faults.h"
#include "core/quant/narrowing.h"

namespace etscope {
namespace {

using Modules = std::set<std::string>;

std::string moduleOrName(const Node& node) {
    if (hasModule(node)) return node.source->module;
    const ExportNode* named = node.recorded ? node.recorded : node.compiled;
    return named ? named->name : fmt::format("step {}", node.step);
}

/// Whether a value was integers before it was dequantised and moved.
bool comesFromIntegers(const Graph& graph, ValueId value) {
    for (NodeId id = graph.values[value].producer; id; id = graph.values[graph.nodes[id].inputs[0]].producer) {
        const Node& node = graph.nodes[id];
        if (node.is(Trait::Dequantises)) return true;
        if (!node.is(Trait::Copies | Trait::KeepsValues) || node.inputs.empty()) break;
    }
    return false;
}

/// The products with quantised weights, or with no weights and quantised operands.
std::set<NodeId> quantisedProducts(const SimulatedMethod& model) {
    const Graph& graph = model.graph();
    std::set<NodeId> products;
    for (const Quantiser& quantiser : model.quantisers()) {
        for (const NodeId id : quantiser.neighbours) {
            const auto isQuantised = [&](ValueId input) { return comesFromIntegers(graph, input); };
            const Node& node = graph.nodes[id];
            if (node.is(Trait::Product) && (quantiser.isWeight || std::ranges::all_of(node.inputs, isQuantised)))
                products.insert(id);
        }
    }
    return products;
}

class FloatPlanner {
public:
    FloatPlanner(const QuantReport& report, std::vector<Narrowing> narrowings, const Budget& budget, Progress& progress)
        : report_(report),
          model_(*report.model),
          graph_(model_.graph()),
          narrowings_(std::move(narrowings)),
          budget_(budget),
          progress_(progress) {
        for (const NodeId node : quantisedProducts(model_))
            costs_[moduleOrName(graph_.nodes[node])].macs += arithmeticOf(graph_, graph_.nodes[node]);
        for (const Quantiser& quantiser : model_.quantisers()) {
            around_.push_back(modulesAround(graph_, quantiser));
            if (!quantiser.isWeight || !quantiser.owner) continue;
            const Tensor& stored = graph_.values[quantiser.stored].tensor;
            const auto count =
                static_cast<double>(quantiser.floats.hasData() ? quantiser.floats.count() : stored.count());
            const double growth = count * sizeof(float) - static_cast<double>(stored.extent());
            costs_[moduleOrName(graph_.nodes[quantiser.owner])].bytes += growth;
            allBytes_ += growth;
        }
        for (const Modules& own : around_) {
            std::vector<int>& sharing = sharing_.emplace_back();
            for (int other = 0; other < std::ssize(around_); ++other) {
                if (std::ranges::find_first_of(own, around_[other]) != own.end()) sharing.push_back(other);
            }
        }
    }

    /// Takes the best bargains until that is enough, then drops each costly module that the rest can do without.
    FloatPlan run() {
        if (!narrowings_.empty()) {
            if (FloatPlan plan = planOf({}); plan.reached) return plan;
        }
        const std::vector<Modules> steps = bargains();
        FloatPlan plan = planOf(steps.back());
        Modules modules = steps.back();
        // The first step, which has no module, is known to miss.
        for (std::size_t missed = 0, met = steps.size() - 1; plan.reached && missed + 1 < met;) {
            const std::size_t middle = (missed + met) / 2;
            if (FloatPlan tried = planOf(steps[middle]); tried.reached) {
                met = middle;
                plan = std::move(tried);
                modules = steps[middle];
            } else {
                missed = middle;
            }
        }
        if (plan.reached) prune(modules, plan);
        return plan;
    }

private:
    struct Cost {
        double macs = 0;
        double bytes = 0;
    };

    /// A module's share of the multiply-adds and of the bytes. Even one with neither costs the conversions around it.
    double priceOf(const std::string& module) const {
        constexpr double conversions = 0.002;
        const auto found = costs_.find(module);
        if (found == costs_.end()) return conversions;
        return conversions + found->second.macs / std::max(report_.macs, 1.0) +
               found->second.bytes / std::max(allBytes_, 1.0);
    }

    /// Growing sets of modules. Each adds those around the quantiser that does the most harm for their price.
    std::vector<Modules> bargains() const {
        std::map<int, double> harms;
        for (const QuantLayer& layer : report_.layers) {
            if (model_.canVary(layer.quantiser)) harms[layer.quantiser] = report_.wanted.harmOf(layer.alone);
        }
        for (const Narrowing& each : narrowings_) harms[report_.layers[each.change.layer].quantiser] *= each.harmLeft;
        std::vector<Modules> steps(1);
        const auto priceAround = [&](int quantiser) {
            double price = 0;
            for (const std::string& module : around_[quantiser])
                price += steps.back().contains(module) ? 0 : priceOf(module);
            return price;
        };
        // Other quantisers go too if they lie wholly among the modules in float.
        const auto bargainAround = [&](const auto& candidate) {
            const Modules& added = around_[candidate.first];
            const auto goes = [&](const std::string& module) {
                return added.contains(module) || steps.back().contains(module);
            };
            double removed = 0;
            for (const int other : sharing_[candidate.first]) {
                if (harms.contains(other) && std::ranges::all_of(around_[other], goes)) removed += harms.at(other);
            }
            return removed / priceAround(candidate.first);
        };
        while (!harms.empty()) {
            std::vector<double> values;
            std::ranges::transform(harms, std::back_inserter(values), bargainAround);
            const int best = std::next(harms.begin(), std::ranges::max_element(values) - values.begin())->first;
            Modules next = steps.back();
            next.insert(around_[best].begin(), around_[best].end());
            steps.push_back(std::move(next));
            std::erase_if(harms, [&](const auto& harm) { return priceAround(harm.first) == 0; });
        }
        return steps;
    }

    void prune(Modules modules, FloatPlan& plan) const {
        constexpr double leastTrials = 4;
        const double workOfTrial = std::max(report_.macs, 1.0) * report_.runs;
        double trials = std::max(leastTrials, budget_.work() / workOfTrial);
        std::vector<std::string> costliestFirst = plan.modules;
        std::ranges::stable_sort(costliestFirst, std::greater(),
                                 [&](const std::string& module) { return priceOf(module); });
        for (const std::string& module : costliestFirst) {
            --trials;
            if (trials < 0) return;
            modules.erase(module);
            if (FloatPlan tried = planOf(modules); tried.reached) {
                plan = std::move(tried);
            } else {
                modules.insert(module);
            }
        }
    }

    FloatPlan planOf(const Modules& modules) const {
        FloatPlan plan{{modules.begin(), modules.end()}};
        for (const Narrowing& each : narrowings_) {
            if (!std::ranges::includes(modules, around_[report_.layers[each.change.layer].quantiser]))
                plan.ranges.push_back(each.change);
        }
        Scenario scenario = report_.scenarioOf(plan.ranges);
        leaveInFloat(model_, modules, scenario.changes);
        progress_.begin("Choosing the layers to leave in float", model_.runCount());
        plan.quality = qualityOf(report_.gauge->measure(model_.allRuns(), {&scenario, 1}, progress_)[0]);
        plan.reached = report_.wanted.isMetBy(plan.quality);
        for (const auto& [module, cost] : costs_) {
            if (!modules.contains(module)) continue;
            plan.macs += cost.macs;
            plan.bytes += cost.bytes;
        }
        return plan;
    }

    const QuantReport& report_;
    const SimulatedMethod& model_;
    const Graph& graph_;
    std::vector<Narrowing> narrowings_;
    const Budget& budget_;
    Progress& progress_;
    std::vector<Modules> around_;            ///< by quantiser
    std::vector<std::vector<int>> sharing_;  ///< by quantiser: those that have one of its modules around them
    std::map<std::string, Cost> costs_;
    double allBytes_ = 0;
};

}  // namespace

bool hasModule(const Node& node) {
    return node.source && node.source->hasModule;
}

std::set<std::string> modulesAround(const Graph& graph, const Quantiser& quantiser) {
    Modules modules;
    for (const NodeId node : quantiser.neighbours) modules.insert(moduleOrName(graph.nodes[node]));
    return modules;
}

void leaveInFloat(const SimulatedMethod& model, const std::set<std::string>& modules, Settings& settings) {
    for (int index = 0; index < std::ssize(model.quantisers()) && !modules.empty(); ++index) {
        const Quantiser& quantiser = model.quantisers()[index];
        if (model.canVary(index) && std::ranges::includes(modules, modulesAround(model.graph(), quantiser)))
            settings[index] = settingFor(quantiser, {});
    }
}

void countMacs(QuantReport& report) {
    const Graph& graph = report.model->graph();
    const std::set<NodeId> quantised = quantisedProducts(*report.model);
    for (NodeId id(0); id < std::ssize(graph.nodes); ++id) {
        const Node& node = graph.nodes[id];
        if (!node.is(Trait::Product) || graph.values[node.outputs[0]].constant) continue;
        report.macs += arithmeticOf(graph, node);
        if (quantised.contains(id)) report.quantisedMacs += arithmeticOf(graph, node);
    }
}

FloatPlan planForTarget(const QuantReport& report, std::span<const std::size_t> order, const Budget& budget,
                        Progress& progress) {
    const QuantTarget& wanted = report.wanted;
    if (wanted.isMetBy(report.quality)) return {.quality = report.quality, .reached = true};
    std::vector<Narrowing> narrowings;
    if (wanted.narrows || wanted.isOfTask()) narrowings = narrowRanges(report, order, progress);
    return FloatPlanner(report, std::move(narrowings), budget, progress).run();
}

}  // namespace etscope
