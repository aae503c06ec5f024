#pragma once

#include "core/quant/recipe.h"

namespace etscope {

class JsonWriter;

/// Statements that turn the variable `quantizer` into one that applies the recipe. Empty if it has no step.
std::string recipePython(const Recipe& recipe);
/// The field "recipe", with the steps as data and as Python; null if it has no step.
void writeRecipe(JsonWriter& out, const Recipe& recipe);

}  // namespace etscope
