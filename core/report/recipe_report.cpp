#include "core/report/recipe_report.h"

#include <fmt/format.h>

#include "core/formats/text/json_writer.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

/// Calls `field(name, value)` for each field that the step has.
template <typename Field>
void forEachField(const RecipeStep& step, Field field) {
    using Subject = RecipeStep::Subject;
    field("action", nameOf(step.cure.action));
    if (step.subject == Subject::Input) {
        field("input", step.index);
    } else {
        field("module", std::string_view(step.module));
    }
    if (step.subject == Subject::Activation) field("activation", step.index);
    if (step.cure.action == Cure::Action::SetRange) field("range", step.cure.range);
    if (step.cure.action == Cure::Action::SetBits) field("bits", step.cure.bits);
}

/// A string of JSON is one of Python too, so a name from a file stays text.
std::string pythonValue(std::string_view text) {
    return quoteJson(text);
}
std::string pythonValue(int number) {
    return std::to_string(number);
}
std::string pythonValue(const Range& range) {
    return fmt::format("[{:.6g}, {:.6g}]", range[0], range[1]);
}

}  // namespace

std::string recipePython(const Recipe& recipe) {
    if (recipe.empty()) return {};
    std::string text = "import etscope\nquantizer = etscope.cured(quantizer, [\n";
    for (const RecipeStep& step : recipe) {
        std::vector<std::string> fields;
        forEachField(step, [&](std::string_view name, const auto& value) {
            fields.push_back(fmt::format("\"{}\": {}", name, pythonValue(value)));
        });
        text += fmt::format("    {{{}}},\n", fmt::join(fields, ", "));
    }
    return text + "])\n";
}

void writeRecipe(JsonWriter& out, const Recipe& recipe) {
    if (recipe.empty()) return out.field("recipe", std::nullopt);
    out.object("recipe", [&] {
        out.objects("changes", recipe, [&](const RecipeStep& step) {
            forEachField(step, [&](std::string_view name, const auto& value) { out.field(name, value); });
        });
        out.field("python", recipePython(recipe));
    });
}

}  // namespace etscope
