#include "core/session/fault_choices.h"
#include "core/report/wording.h"

#include <fmt/core.h>

namespace etscope {
namespace {

enum class ChoicePlace { First, Last };

void addChoice(Selection& selection, TensorChoice choice, ChoicePlace place) {
    selection.tensors.insert(place == ChoicePlace::First ? selection.tensors.begin() : selection.tensors.end(),
                             std::move(choice));
}

const char* replayedChoiceName(const Suspect& suspect, bool ofPartition) {
    if (suspect.inReference) return "reference's output against replay";
    if (suspect.fromOutputs) return "device's output against the simulation";
    if (suspect.fromInside) return "logged output against replay";
    return ofPartition ? "output of the partition against replay" : "output against replay";
}

void addReplayedChoice(Selection& selection, const Graph& graph, const std::vector<ValueId>& outputs, bool moved) {
    const OpRow& row = selection.op();
    const Suspect& suspect = *row.suspect;
    const Diagnosis& diagnosis = selection.document->diagnosis;
    // An op inside a partition is mostly judged by what the partition gave, and any op by what the method did.
    const bool ofPartition =
        (suspect.op.inner || suspect.fromOutputs) && !outputs.empty() && !graph.isLogged(outputs[0]);
    // A cache that was lost shows in the cache itself.
    if (suspect.cause.kind == CauseKind::StaleState && diagnosis.reference) return;
    const bool sameRun = row.pair && row.pair->target.run == selection.runs[Target];
    if (diagnosis.kind == Comparison::Kind::Replay && sameRun && !ofPartition) return;
    // Where inherited error would drown the op's own, replay shows it best.
    constexpr double drowningRatio = 1.5;
    const bool isDrowned = !suspect.inReference && row.relativeError() > drowningRatio * suspect.error;
    const bool elsewhere = moved && suspect.op.run != selection.runs[Target];
    TensorChoice choice{replayedChoiceName(suspect, ofPartition),
                        suspect.tensors,
                        suspect.fromOutputs ? "simulation" : "replay",
                        suspect.cause.region,
                        Value::Origin::Computed,
                        suspect.inReference};
    if (elsewhere) choice.name += fmt::format(", in run {}", int{suspect.op.run});
    const bool showsMost = !elsewhere && (selection.tensors.empty() || ofPartition || isDrowned);
    addChoice(selection, std::move(choice), showsMost ? ChoicePlace::First : ChoicePlace::Last);
}

/// Puts a tensor first, with its figures, unless the first one already shows most of the same damage.
void addDamageChoice(Selection& selection, TensorChoice choice) {
    constexpr double mostOfIt = 0.5;
    const TensorDiff* shown = selection.tensors.empty() ? nullptr : &selection.tensors[0].tensors.diff;
    const bool isShown = shown && shown->compared() && selection.tensors[0].tensors.target.hasData() &&
                         !(shown->relativeError() < mostOfIt * choice.tensors.diff.relativeError());
    if (!isShown) selection.figures = choice.tensors;
    addChoice(selection, std::move(choice), isShown ? ChoicePlace::Last : ChoicePlace::First);
}

}  // namespace

std::optional<Clipping> clippingAt(const Graph& graph, ValueId value) {
    NodeId id = graph.values[value].producer;
    if (id && graph.nodes[id].is(Trait::Dequantises) && !graph.nodes[id].inputs.empty())
        id = graph.values[graph.nodes[id].inputs[0]].producer;
    for (const NodeId reader : graph.values[value].consumers) {
        if ((!id || !graph.nodes[id].is(Trait::Quantises)) && graph.nodes[reader].inputs[0] == value) id = reader;
    }
    if (!id || !graph.nodes[id].is(Trait::Quantises) || graph.nodes[id].inputs.empty()) return std::nullopt;
    const Node& node = graph.nodes[id];
    const auto number = [&](std::string_view name) {
        return node.argument(name) ? numberIn(graph.literalOf(*node.argument(name))).value_or(NAN) : NAN;
    };
    const double scale = number("scale");
    const Clipping clipping{graph.values[node.inputs[0]].tensor, (number("quant_min") - number("zero_point")) * scale,
                            (number("quant_max") - number("zero_point")) * scale, scale};
    const bool usable = clipping.low < clipping.high && clipping.given.hasData() &&
                        clipping.given.count() == graph.values[value].tensor.count();
    return usable ? std::optional(clipping) : std::nullopt;
}

void addFaultChoices(Selection& selection, const Graph& graph, const std::vector<ValueId>& outputs, bool moved) {
    using Basis = Suspect::Basis;
    const Suspect* suspect = selection.op().suspect;
    if (!suspect) return;
    if (suspect->basis == Basis::Replay || suspect->basis == Basis::ReferenceProgram)
        addReplayedChoice(selection, graph, outputs, moved);
    if (suspect->cause.kind == CauseKind::Miscompiled && suspect->tensors.diff.compared())
        addChoice(selection, {"compiled against the ETRecord", suspect->tensors, "ETRecord"}, ChoicePlace::First);
    if (suspect->basis == Basis::Overflow)
        addChoice(selection, {"output in its narrow dtype", suspect->tensors, "float32"}, ChoicePlace::First);
    if (suspect->basis == Basis::Exported && suspect->tensors.diff.compared())
        addChoice(selection, {"edge graph against the exported one", suspect->tensors, "exported"}, ChoicePlace::First);
}

void addOtherInputChoice(Selection& selection) {
    const Diagnosis& diagnosis = selection.document->diagnosis;
    const auto runs = std::ranges::find(diagnosis.runs, selection.runs[Target], &RunPair::target);
    if (runs == diagnosis.runs.end()) return;
    const InputDifference& difference = runs->inputDifference;
    if (!difference.reader.exists() || selection.document->rows.find(Target, difference.reader) != selection.row)
        return;
    addChoice(selection, {"input that differs", difference.tensors, referenceLabel(diagnosis)},
              selection.suspect ? ChoicePlace::Last : ChoicePlace::First);
}

void addQuantiserChoices(Selection& selection, const Graph& graph, const Node& node, const Progress& progress) {
    if (node.outputs.empty()) return;
    const Document& document = *selection.document;
    const Value& result = graph.values[node.outputs[0]];
    const std::optional<Clipping> clipping = clippingAt(graph, node.outputs[0]);
    const Suspect* suspect = selection.suspect;
    const bool isUnsound = suspect && suspect->basis == Suspect::Basis::Simulation;
    if (node.is(Trait::Quantises) && !node.inputs.empty() && graph.values[node.inputs[0]].tensor.hasData() &&
        result.tensor.hasData() && result.tensor.quantisation()) {
        TensorChoice choice{"output against its input",
                            {graph.values[node.inputs[0]].tensor, result.tensor, result.quantisationStep},
                            "unquantised"};
        choice.tensors.measure(document.diagnosis.options.tolerance, progress);
        choice.clipping = clipping;
        // Replay finds an unsound quantiser exact, and so does a reference that has the same one.
        if (isUnsound || selection.tensors.empty() || !selection.tensors[0].tensors.diff.compared()) {
            addDamageChoice(selection, std::move(choice));
        } else {
            addChoice(selection, std::move(choice), ChoicePlace::Last);
        }
    }
    if (!isUnsound || !suspect->tensors.diff.compared() || suspect->op.run != selection.runs[Target]) return;
    TensorChoice choice{"quantised output", suspect->tensors, "no quantisers"};
    choice.clipping = clipping;
    // The result of the op before a quantiser is still right, and its figures are those of its row.
    if (const int damaged = document.rows.find(Target, suspect->shownAt); damaged >= 0 && damaged != selection.row) {
        addChoice(selection, std::move(choice), ChoicePlace::Last);
    } else {
        addDamageChoice(selection, std::move(choice));
    }
}

}  // namespace etscope
