#include "core/quant/inspection.h"

#include <algorithm>

namespace etscope {
namespace {

/// The op whose result shows a quantiser's effect in real numbers; none if its integers leave the model.
NodeId shownNode(const Quantiser& quantiser) {
    if (quantiser.isWeight) return quantiser.owner;
    return quantiser.dequantise.empty() ? NodeId() : quantiser.dequantise[0];
}

}  // namespace

std::map<NodeId, Tensor> resultsIn(const SimulatedMethod& model, std::size_t run, Scenario scenario,
                                   const std::vector<NodeId>& nodes, Progress& progress) {
    std::map<NodeId, Tensor> tensors;
    for (const NodeId node : nodes) tensors.try_emplace(node);
    scenario.watch = [&](std::size_t current, NodeId node, const Call& /*call*/, const Results& results) {
        if (const auto found = tensors.find(node); current == run && found != tensors.end())
            found->second = simulatedTensor(results[0], DType::Float32);
    };
    model.simulate(
        {&run, 1}, {&scenario, 1}, [](const Outcome&) {}, progress);
    return tensors;
}

Inspection inspect(const QuantReport& report, std::size_t run, int layer, const std::vector<QuantChange>& changes,
                   Progress& progress) {
    const SimulatedMethod& model = *report.model;
    std::map<NodeId, int> layers;
    for (int place = 0; place < std::ssize(report.layers); ++place) {
        const Quantiser& quantiser = report.quantiserOf(report.layers[place]);
        if (!quantiser.isWeight && shownNode(quantiser)) layers[shownNode(quantiser)] = place;
    }
    const NodeId chosen = shownNode(report.quantiserOf(report.layers[layer]));
    std::vector<NodeId> nodes = {chosen};
    for (const auto& entry : layers) nodes.push_back(entry.first);

    const auto floats = resultsIn(model, run, {Scenario::Unquantised}, nodes, progress);
    const auto quantised = resultsIn(model, run, {Scenario::Quantised}, nodes, progress);
    const auto changed =
        changes.empty() ? quantised : resultsIn(model, run, report.scenarioOf(changes), nodes, progress);
    Inspection inspection{.tensors = {floats.at(chosen), changed.at(chosen)}};
    for (const auto& [node, place] : layers) {
        if (!floats.at(node).hasData()) continue;
        inspection.curve.push_back({place, snrAt(energyBetween(floats.at(node), quantised.at(node)).relativeError()),
                                    snrAt(energyBetween(floats.at(node), changed.at(node)).relativeError())});
    }
    return inspection;
}

}  // namespace etscope
