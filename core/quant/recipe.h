#pragma once

#include "core/quant/quant.h"

namespace etscope {

/// One change to how a model is quantised, in the terms of its PyTorch modules.
struct RecipeStep {
    enum class Subject { Module, Input, Activation, Weight };

    Cure cure;  ///< its action, and its range or bits
    Subject subject = Subject::Module;
    std::string module;
    int index = 0;  ///< among the model's quantised inputs, or the module's quantised activations
};

/// What etscope.cured() takes. docs/quantisation.md describes it.
using Recipe = std::vector<RecipeStep>;

/// The recipe for some changes. Every recipe is empty if no ETRecord gives the modules.
Recipe recipeOf(const QuantReport& report, const std::vector<QuantChange>& changes);
/// The cures of the quantisers at fault, as far as a quantiser can apply them.
Recipe recipeOfCures(const QuantReport& report);
Recipe recipeOf(const QuantReport& report, const FloatPlan& plan);

}  // namespace etscope
