#include "core/quant/recipe.h"

#include <algorithm>

#include "core/quant/float_plan.h"
#include "core/quant/local_faults.h"

namespace etscope {
namespace {

bool knowsModules(const QuantReport& report) {
    return std::ranges::any_of(report.model->graph().nodes, hasModule);
}

RecipeStep inFloat(const std::string& module) {
    return {.cure = {Cure::Action::LeaveInFloat}, .module = module};
}

/// How many static quantisers of the same module, or of inputs, come before it.
int indexOf(const QuantReport& report, const QuantLayer& layer) {
    return static_cast<int>(std::ranges::count_if(report.layers, [&](const QuantLayer& other) {
        return other.kind == QuantLayer::Kind::Activation && !other.dynamic && other.quantiser < layer.quantiser &&
               other.isInput == layer.isInput && other.module == layer.module;
    }));
}

}  // namespace

Recipe recipeOf(const QuantReport& report, const std::vector<QuantChange>& changes) {
    using Subject = RecipeStep::Subject;
    if (!knowsModules(report)) return {};
    Recipe recipe;
    std::set<std::string> floated;
    for (const QuantChange& change : changes) {
        const QuantLayer& layer = report.layers[change.layer];
        const Quantiser& quantiser = report.quantiserOf(layer);
        if (change.kind == QuantChange::Kind::Float) {
            floated.merge(modulesAround(report.model->graph(), quantiser));
        } else if (quantiser.isWeight) {
            recipe.push_back({cureOf(change, /*isWeight=*/true), Subject::Weight, layer.module});
        } else {
            recipe.push_back({cureOf(change, /*isWeight=*/false), layer.isInput ? Subject::Input : Subject::Activation,
                              layer.module, indexOf(report, layer)});
        }
    }
    std::ranges::transform(floated, std::back_inserter(recipe), inFloat);
    return recipe;
}

Recipe recipeOfCures(const QuantReport& report) {
    std::vector<QuantChange> changes;
    for (const QuantLayer& layer : report.layers) {
        if (!layer.cause || !layer.cause->cure) continue;
        // Every range is then off, and only other data mends that.
        if (layer.cause->cure.action == Cure::Action::Recalibrate) return {};
        changes.push_back(layer.cure);
    }
    return recipeOf(report, changes);
}

Recipe recipeOf(const QuantReport& report, const FloatPlan& plan) {
    Recipe recipe = recipeOf(report, plan.ranges);
    if (knowsModules(report)) std::ranges::transform(plan.modules, std::back_inserter(recipe), inFloat);
    return recipe;
}

}  // namespace etscope
