#include "core/compare/op_names.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/formats/executorch/op_name.h"

namespace etscope {
namespace {

std::string innerLabel(const Capture& capture, OpId op, const OpAddress& call) {
    const ExportNode& node = *nodeOf(capture, op);
    const std::string kind = capture.methods[op.method].graph ? shortName(node.op) : node.name;
    const Source* source = sourceOf(capture, op);
    if (!source || source->module.empty()) return fmt::format("{} in {}", kind, call.text());
    return layerLabel(source->module, call.method.empty() ? kind : fmt::format("{} in {}", kind, call.method));
}

}  // namespace

std::string shortName(std::string_view name) {
    name = withoutNamespace(name);
    name = name.substr(0, name.find('.'));
    return std::string(ruleOf(name).is(Trait::BatchNorm) ? "batch_norm" : name);
}

std::string shortName(const Capture& capture, OpRef op) {
    const bool isUnrecorded = op.inner && !capture.methodOf(capture.runs[op.run])->graph;
    return isUnrecorded ? nodeOf(capture, op.id(capture))->name : shortName(nameOf(capture, op));
}

std::string opLabel(const Capture& capture, OpRef op) {
    const Step& step = op.in(capture);
    if (!capture.instructionOf(step)) return capture.nameOf(step);
    if (op.inner) return innerLabel(capture, op.id(capture), OpAddress::of(capture, op.call().id(capture)));
    return fmt::format("{} {}{}", OpAddress::of(capture, op.id(capture)).text(), shortName(capture.nameOf(step)),
                       step.occurrence > 0 ? fmt::format(" (turn {})", step.occurrence + 1) : "");
}

std::string opLabel(const Capture& capture, OpId op) {
    const MethodInfo& method = capture.methods[op.method];
    const auto works = [](const MethodInfo& each) { return !each.plan->instructions.empty(); };
    const OpAddress call{std::ranges::count_if(capture.methods, works) > 1 ? method.name : "", op.instruction};
    if (!op.inner) return fmt::format("{} {}", call.text(), shortName(method.plan->instructions[op.instruction].name));
    return innerLabel(capture, op, call);
}

const Source* sourceOf(const Capture& capture, OpRef op) {
    return sourceOf(capture, op.id(capture));
}

std::string placeOf(const Source* source) {
    std::vector<std::string> parts;
    if (source && !source->module.empty()) parts.push_back(source->module);
    if (source && source->userFrame()) parts.push_back(source->userFrame()->location());
    return join(parts, ", ");
}

std::string withPlace(const std::string& label, const Source* source) {
    const std::string place = placeOf(source);
    if (place.empty()) return label;
    if (!label.ends_with(')')) return fmt::format("{} ({})", label, place);
    const bool namesModule = label.starts_with(moduleTitle(source->module) + " (");
    const std::string rest = namesModule ? sourceCells(source)[1] : place;
    return rest.empty() ? label : fmt::format("{}, {})", label.substr(0, label.size() - 1), rest);
}

const Source* bestSourceOf(const Comparison& comparison, OpRef op) {
    const Capture& target = *comparison.target->capture;
    const Source* own = sourceOf(target, op);
    if (own || !comparison.reference || op.in(target).kind != OpKind::Kernel) return own;
    const auto twin = std::find_if(comparison.ops.begin(), comparison.ops.end(),
                                   [&](const OpPair& pair) { return pair.target.id(target) == op.id(target); });
    return twin == comparison.ops.end() ? nullptr : sourceOf(*comparison.reference->capture, twin->reference);
}

}  // namespace etscope
