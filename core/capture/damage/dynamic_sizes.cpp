#include "core/capture/damage/dynamic_sizes.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/formats/executorch/export_graph.h"

namespace etscope {
namespace {

using Size = DynamicSizes::Size;

constexpr std::int64_t mostChoices = 1 << 17;

bool isDynamic(const ProgramValue& value) {
    return value.kind == ProgramValue::Kind::Tensor && value.sizes != ProgramValue::Sizes::Fixed;
}

/// Reads such as "2*s0**2 + s1 - 1". Nothing for any other expression, or one with other symbols.
std::optional<Size> parseSize(std::string_view text, const std::vector<std::string>& symbols) {
    Size size;
    std::int64_t sign = 1;
    for (const std::string_view word : split(text, ' ')) {
        if (word == "+" || word == "-") {
            sign = word == "+" ? 1 : -1;
            continue;
        }
        DynamicSizes::Term& term = size.emplace_back(DynamicSizes::Term{sign});
        bool isPower = false;
        for (const std::string_view part : split(word, '*')) {
            const auto number = parseInteger(part);
            const auto symbol = std::ranges::find(symbols, part);
            // Splitting "**" leaves an empty part before the exponent.
            const bool isExponent = isPower;
            isPower = part.empty();
            if (isExponent) {
                if (number != 2 || term.symbols.empty()) return std::nullopt;
                term.symbols.push_back(term.symbols.back());
            } else if (number && term.factor == sign && *number >= 0 && *number <= limits::elements) {
                term.factor *= *number;
            } else if (symbol != symbols.end()) {
                term.symbols.push_back(symbol - symbols.begin());
            } else if (!isPower) {
                return std::nullopt;
            }
        }
    }
    return size;
}

std::int64_t evaluateSize(const Size& size, const std::vector<std::int64_t>& symbols) {
    double sum = 0;
    for (const DynamicSizes::Term& term : size) {
        auto product = static_cast<double>(term.factor);
        for (const std::size_t symbol : term.symbols) product *= static_cast<double>(symbols[symbol]);
        sum += product;
    }
    return sum > 0 ? static_cast<std::int64_t>(std::min(sum, static_cast<double>(limits::elements))) : 0;
}

/// The axes of each of the record's dynamic tensors, as far as they can be read.
class RecordedShapes {
public:
    RecordedShapes(const ExportGraph& graph, const std::vector<std::string>& symbols, const Shape& bounds) {
        for (const auto& [name, expressions] : graph.dynamic) {
            std::vector<Size> axes;
            Shape largest;
            for (const std::string& expression : expressions) {
                const std::optional<Size> size = parseSize(expression, symbols);
                axes.push_back(size.value_or(Size()));
                largest.push_back(size ? evaluateSize(*size, bounds) : -1);
            }
            if (const auto found = graph.tensors.find(name);
                found != graph.tensors.end() && found->second.isComplex()) {
                axes.push_back({{2}});
                largest.push_back(2);
            }
            byBound_[largest][name] = std::move(axes);
        }
    }

    /// The axes on which the tensors with that bound agree: all of them, or else those among `likely`.
    const std::vector<Size>* find(const Shape& bound, const std::set<std::string>& likely) {
        for (const bool all : {true, false}) {
            const std::vector<Size>* agreed = nullptr;
            bool agree = true;
            for (const auto& [name, axes] : byBound_[bound]) {
                if (!all && !likely.contains(name)) continue;
                agree = agree && (!agreed || *agreed == axes);
                agreed = &axes;
            }
            if (agreed && agree) return agreed;
        }
        return nullptr;
    }

private:
    std::map<Shape, std::map<std::string, std::vector<Size>>> byBound_;
};

}  // namespace

DynamicSizes::Reading DynamicSizes::fromRecord(const MethodInfo& method) {
    const ExportGraph& graph = *method.graph;
    const Method& plan = *method.plan;
    Reading reading;
    std::vector<std::string> symbols;
    std::map<int, std::set<std::string>> names;
    for (std::size_t i = 0; i < plan.inputs.size() && plan.inputs.size() == graph.inputs.size(); ++i) {
        names[plan.inputs[i]].insert(graph.inputs[i]);
        const auto axes = graph.dynamic.find(graph.inputs[i]);
        const Shape& bound = plan.values[plan.inputs[i]].tensor.shape();
        for (std::size_t axis = 0; axes != graph.dynamic.end() && axis < std::min(bound.size(), axes->second.size());
             ++axis) {
            const std::string& word = axes->second[axis];
            if (!word.starts_with('s') || !parseInteger(word.substr(1)) || std::ranges::count(symbols, word) > 0)
                continue;
            symbols.push_back(word);
            reading.bounds.push_back(bound[axis]);
        }
    }
    for (const auto& [instruction, origin] : method.origins) {
        for (const int node : origin.nodes) {
            for (const int id : plan.instructions[instruction].outputs)
                names[id].insert(graph.nodes[node].outputs.begin(), graph.nodes[node].outputs.end());
        }
    }
    RecordedShapes shapes(graph, symbols, reading.bounds);
    // Passes that ran after the record was saved make tensors that it does not know.
    if (reading.bounds.size() == 1) reading.axes = fromMultiples(plan, reading.bounds[0]).axes;
    for (int id = 0; id < std::ssize(plan.values); ++id) {
        const ProgramValue& value = plan.values[id];
        if (const auto* axes = isDynamic(value) ? shapes.find(value.tensor.shape(), names[id]) : nullptr)
            reading.axes[id] = *axes;
    }
    return reading;
}

DynamicSizes::Reading DynamicSizes::fromMultiples(const Method& plan, std::int64_t bound) {
    Reading reading{{bound}};
    for (int id = 0; id < std::ssize(plan.values) && bound > 1; ++id) {
        const Shape& shape = plan.values[id].tensor.shape();
        const auto isMultiple = [&](std::int64_t size) { return size % bound == 0; };
        // With two such axes, either or both may be dynamic, and the buffer cannot tell which.
        if (!isDynamic(plan.values[id]) || std::ranges::count_if(shape, isMultiple) != 1) continue;
        for (const std::int64_t size : shape)
            reading.axes[id].emplace_back().push_back(isMultiple(size) ? Term{size / bound, {0}} : Term{size});
    }
    return reading;
}

DynamicSizes::DynamicSizes(const MethodInfo& method, const std::vector<int>& needed) : plan_(*method.plan) {
    if (method.graph) add(fromRecord(method), needed);
    std::set<std::int64_t> bounds;
    for (const int id : choices_.empty() ? plan_.inputs : std::vector<int>()) {
        const ProgramValue& input = plan_.values[id];
        if (isDynamic(input)) bounds.insert(input.tensor.shape().begin(), input.tensor.shape().end());
    }
    for (const std::int64_t bound : bounds) add(fromMultiples(plan_, bound), needed);
}

void DynamicSizes::add(Reading reading, const std::vector<int>& needed) {
    std::int64_t count = 1;
    for (const std::int64_t bound : reading.bounds)
        count = std::min(count, mostChoices + 1) * std::min(bound, mostChoices + 1);
    if (reading.bounds.empty() || count + std::ssize(choices_) > mostChoices ||
        !std::ranges::all_of(needed, [&](int id) { return reading.axes.contains(id); }))
        return;
    for (std::int64_t index = 0; index < count; ++index) {
        Choice& choice =
            choices_.emplace_back(Choice{static_cast<int>(readings_.size()), unravel(index, reading.bounds)});
        for (std::int64_t& symbol : choice.symbols) ++symbol;
    }
    readings_.push_back(std::move(reading));
}

Shape DynamicSizes::shapeOf(const Choice& choice, int id) const {
    Shape shape = plan_.values[id].tensor.shape();
    const std::vector<Size>& axes = readings_[choice.reading].axes.at(id);
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        shape[axis] = std::min(shape[axis], evaluateSize(axes[axis], choice.symbols));
    return shape;
}

bool DynamicSizes::allows(const Choice& choice, int id, const Shape& shape) const {
    return !readings_[choice.reading].axes.contains(id) || shapeOf(choice, id) == shape;
}

std::uint64_t DynamicSizes::bytesOf(const Choice& choice, int id) const {
    return elementCount(shapeOf(choice, id)) * sizeOf(plan_.values[id].tensor.dtype());
}

Tensor DynamicSizes::describe(const Choice& choice, int id) const {
    const Tensor& bound = plan_.values[id].tensor;
    Shape shape = shapeOf(choice, id);
    DType dtype = bound.dtype();
    if (bound.isComplex()) {
        shape.pop_back();
        dtype = dtype == DType::Float16   ? DType::Complex32
                : dtype == DType::Float32 ? DType::Complex64
                                          : DType::Complex128;
    }
    std::vector<std::uint8_t> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::uint8_t axis) { return bound.strides()[axis]; });
    return {dtype, shape, stridesForOrder(shape, order)};
}

}  // namespace etscope
