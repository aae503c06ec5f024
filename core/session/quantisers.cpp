#include "core/session/quantisers.h"

#include "core/base/error.h"
#include "core/report/quant_report.h"

namespace etscope {
namespace {

std::pair<StudyHandle, std::optional<int>> rankingBasis(const Document& document) {
    return {document.diagnosis.reference, document.setup.options.targetRun};
}

}  // namespace

std::shared_ptr<const QuantReport> knownQuantisers(const Document& document) {
    LoadedSide::Ranking& kept = document.sides[Target]->ranking;
    const std::scoped_lock lock(kept.mutex);
    return kept.report && kept.basis == rankingBasis(document) ? kept.report : document.diagnosis.quantisation();
}

std::shared_ptr<const QuantReport> rankedQuantisers(const Document& document, Progress& progress) {
    if (auto known = knownQuantisers(document); known && known->ranked) return known;
    // The runs that a program with no dump is given here are no inputs to simulate.
    const auto studyOf = [&](Side side) {
        const auto& loaded = document.sides[side];
        return !loaded ? nullptr : loaded->ran() ? loaded->study : openStudy(loaded->opened->request, progress);
    };
    const std::vector<int> methods = quantisedMethods(document.target());
    if (methods.empty()) fail("{}: no quantiser is to be seen in it.", document.target().label);
    const CompareOptions& options = document.setup.options;
    const auto report = std::make_shared<const QuantReport>(analyseQuantisation(
        studyOf(Reference), studyOf(Target), methods[0],
        {.runs = {options.targetRun, options.targetRun.has_value()}, .budget = options.budget}, progress));
    LoadedSide::Ranking& kept = document.sides[Target]->ranking;
    const std::scoped_lock lock(kept.mutex);
    kept.basis = rankingBasis(document);
    kept.report = report;
    return report;
}

std::array<int, 2> rowsOfLayer(const Document& document, const QuantLayer& layer) {
    const auto rowOf = [&](OpRef op) {
        if (!document.ran()) op.run = RunId(0);
        const bool isThere = op.run && op.exists() && op.step < std::ssize(document.target().runs[op.run].steps);
        return isThere ? document.rows.find(Target, op) : -1;
    };
    const int shown = rowOf(layer.shownAt);
    return {shown >= 0 ? shown : rowOf(layer.op), rowOf(layer.op)};
}

const QuantLayer* layerToCure(const Document& document, const QuantReport& report) {
    const std::vector<Suspect>& suspects = document.diagnosis.suspects;
    const auto suspect = std::ranges::find(suspects, Suspect::Basis::Simulation, &Suspect::basis);
    const auto isSuspected = [&](const QuantLayer& layer) {
        return suspect != suspects.end() && layer.cause && layer.cause->kind == suspect->cause.kind &&
               layer.shownAt.step == suspect->shownAt.step && layer.shownAt.inner == suspect->shownAt.inner;
    };
    if (const auto found = std::ranges::find_if(report.layers, isSuspected); found != report.layers.end())
        return &*found;
    return !report.layers.empty() && report.layers[0].cause ? report.layers.data() : nullptr;
}

std::string keyOfLayer(const QuantLayer& layer) {
    return layerLabel(layer) + " " + (layer.node.empty() ? std::to_string(layer.op.step) : layer.node);
}

std::vector<QuantChange> changesOf(const QuantReport& report, const std::vector<QuantTrial>& trials) {
    std::vector<QuantChange> changes;
    for (const QuantTrial& trial : trials) {
        const auto layer = std::ranges::find(report.layers, trial.layer, keyOfLayer);
        if (layer == report.layers.end()) continue;
        changes.push_back(trial.kind == QuantTrial::Kind::Cure ? layer->cure
                          : trial.kind == QuantTrial::Kind::Dragged
                              ? QuantChange{0, QuantChange::Kind::Refit, trial.range}
                              : QuantChange());
        changes.back().layer = static_cast<int>(layer - report.layers.begin());
    }
    return changes;
}

}  // namespace etscope
