#include "core/backends/arm/tosa_origins.h"

#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "core/formats/executorch/op_name.h"

namespace etscope {
namespace {

/// Whether the operator does what the op does, by their names.
bool isOperatorOf(const TosaOperator& tosa, const LinkableOp& op) {
    static const std::map<std::string_view, std::string_view> otherNames = {
        {"REDUCE_SUM", "sum"}, {"REDUCE_MAX", "amax"}, {"REDUCE_MIN", "amin"}, {"CONCAT", "cat"}};
    const std::string_view name = baseName(op.node->op);
    if (isOneOf(tosa.name, "CONV2D CONV3D DEPTHWISE_CONV2D TRANSPOSE_CONV2D MATMUL FULLY_CONNECTED"))
        return op.does == WorkClass::Product;
    if (tosa.name == "TABLE") return tabledFunction(tosa) == name;
    const auto other = otherNames.find(tosa.name);
    return other == otherNames.end() ? lowerCase(tosa.name) == name : other->second == name;
}

const TosaTensor* resultOfOperator(const TosaBlock& block, const TosaOperator& op) {
    const auto found = op.outputs.empty() ? block.tensors.end() : block.tensors.find(op.outputs[0]);
    return found == block.tensors.end() ? nullptr : &found->second;
}

/// An op computes in wide integers, so the RESCALE that widens its input and the one that narrows its result are its
/// own.
void addRescales(const TosaBlock& block, std::vector<InnerId>& ops) {
    std::map<std::string_view, InnerId> makers;
    std::map<std::string_view, std::set<InnerId>> readers;
    for (std::size_t i = 0; i < ops.size(); ++i) {
        const TosaOperator& op = block.operators[i];
        if (op.name != "RESCALE" && !op.outputs.empty()) makers[op.outputs[0]] = ops[i];
        for (const std::string& input : op.inputs) readers[input].insert(ops[i]);
    }
    const auto isWide = [&](const std::string& name) {
        return block.tensors.contains(name) && isOneOf(block.tensors.at(name).type, "INT32 INT48");
    };
    for (std::size_t i = 0; i < ops.size(); ++i) {
        const TosaOperator& op = block.operators[i];
        if (ops[i] || op.name != "RESCALE" || op.inputs.empty() || op.outputs.empty()) continue;
        if (isWide(op.inputs[0])) {
            ops[i] = makers[op.inputs[0]];
        } else if (isWide(op.outputs[0]) && readers[op.outputs[0]].size() == 1) {
            ops[i] = *readers[op.outputs[0]].begin();
        }
    }
}

}  // namespace

std::string opNameIn(const TosaDebugRecord& record) {
    const auto parts = split(record.op, '.');
    return std::string(parts.size() < 2 ? "" : baseName(parts[1]));
}

std::string tabledFunction(const TosaOperator& op) {
    constexpr std::string_view prefix = "b_aten_";
    if (op.name != "TABLE" || op.inputs.size() < 2 || !op.inputs[1].starts_with(prefix)) return {};
    const std::string rest = op.inputs[1].substr(prefix.size());
    const std::size_t end = std::min(rest.find("_default"), rest.find("_tensor"));
    return end == std::string::npos ? "" : rest.substr(0, end);
}

InnerId TosaOrigins::onlyOpAt(const Source& source, const std::function<bool(const LinkableOp&)>& fits) const {
    const auto place = byPlace_.find(sourceCells(&source));
    if (place == byPlace_.end()) return {};
    const auto isFitting = [&](const LinkableOp* op) { return fits(*op); };
    const std::vector<const LinkableOp*>& ops = place->second;
    return std::ranges::count_if(ops, isFitting) == 1 ? (*std::ranges::find_if(ops, isFitting))->id : InnerId();
}

InnerId TosaOrigins::ofRecord(const TosaDebugRecord& record, bool movesData) const {
    const std::string name = opNameIn(record);
    const OpRule& rule = ruleOf(name);
    if (movesData && !rule.is(Trait::Copies)) return {};
    return onlyOpAt(record.source, [&](const LinkableOp& op) {
        return rule.is(Trait::Product) ? op.does == WorkClass::Product
                                       : name == baseName(op.node->op) || op.resembles(lettersOf(rule.family));
    });
}

void TosaOrigins::pairInOrder(const TosaBlock& block, const std::vector<int>& operators,
                              std::vector<InnerId>& ops) const {
    const std::set<InnerId> taken(ops.begin(), ops.end());
    std::vector<const LinkableOp*> free;
    for (const LinkableOp& op : partition_.ops) {
        if (!taken.contains(op.id) && op.does != WorkClass::Conversion) free.push_back(&op);
    }
    const std::vector<int> partners = pairBeyondDoubt(operators.size(), free.size(), [&](std::size_t i, std::size_t j) {
        const TosaOperator& tosa = block.operators[operators[i]];
        const TosaTensor* result = resultOfOperator(block, tosa);
        // Arm's passes transpose, so the same shape says no more than as many elements.
        return result && isOperatorOf(tosa, *free[j]) && free[j]->fits(result->shape) > 0 ? 1 : 0;
    });
    for (std::size_t i = 0; i < partners.size(); ++i) {
        if (partners[i] >= 0) ops[operators[i]] = free[partners[i]]->id;
    }
}

std::vector<InnerId> TosaOrigins::ofOperators(const TosaBlock& block,
                                              const std::vector<const TosaDebugRecord*>& records) const {
    std::vector<InnerId> ops(records.size());
    std::vector<int> unplaced;
    for (int i = 0; i < std::ssize(records); ++i) {
        const TosaOperator& tosa = block.operators[i];
        const TosaDebugRecord* record = records[i];
        if (record) ops[i] = ofRecord(*record, /*movesData=*/false);
        if (ops[i] || tosa.name == "RESCALE" || tosa.name.starts_with("CONST")) continue;
        if (!record || !record->source.userFrame()) {
            unplaced.push_back(i);
        } else {
            // The ETRecord has a mean or a softmax in pieces, which keep its module and line.
            ops[i] = onlyOpAt(record->source, [&](const LinkableOp& op) { return isOperatorOf(tosa, op); });
        }
    }
    pairInOrder(block, unplaced, ops);
    addRescales(block, ops);
    return ops;
}

}  // namespace etscope
