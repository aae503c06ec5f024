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
    return kept.report = report;
}

int rowOfLayer(const Document& document, const QuantLayer& layer) {
    const OpRef op{document.ran() ? layer.op.run : RunId(0), layer.op.step, layer.op.inner};
    const Capture& target = document.target();
    return op.run && op.exists() && op.step < std::ssize(target.runs[op.run].steps) ? document.rows.find(Target, op)
                                                                                    : -1;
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
