#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "core/base/error.h"
#include "core/detectors/simulation.h"
#include "core/quant/inspection.h"

namespace etscope {
namespace {

/// The largest relative error of any output in real numbers; NaN if none was compared.
double worstOutputError(const Comparison& comparison) {
    double worst = NAN;
    for (const RunPair& pair : comparison.runs) {
        for (const OutputPair& output : pair.outputs) {
            if (pair.samePast && output.tensors.target.isReal())
                worst = std::fmax(worst, output.tensors.diff.relativeError());
        }
    }
    return worst;
}

/// The largest relative error of the expected outputs from a simulation with all quantisers; NaN if none has a partner.
/// It is small if they come from the quantised model, whatever the device made of that.
double expectedAgainstSimulation(const Comparison& comparison, const SimulatedMethod& model, Progress& progress) {
    std::vector<double> errors(model.runCount(), NAN);
    const auto visit = [&](const Outcome& outcome) {
        const std::vector<int> slots = SimulatedMethod::slotsIn(outcome.graph, outcome.outputs);
        const std::vector<Tensor> expected = expectedOutputsOf(comparison, model.run(outcome.run).id, slots);
        for (std::size_t i = 0; i < expected.size(); ++i) {
            if (!expected[i].isReal() || !expected[i].hasData()) continue;
            errors[outcome.run] = std::fmax(errors[outcome.run], diff(expected[i], outcome.outputs[i]).relativeError());
        }
    };
    const Scenario quantised{Scenario::Quantised};
    model.simulate(model.allRuns(), {&quantised, 1}, visit, progress);
    return std::accumulate(errors.begin(), errors.end(), double{NAN},
                           [](double a, double b) { return std::fmax(a, b); });
}

/// The op whose result shows a layer's fault.
NodeId faultyNode(const QuantReport& report, const QuantLayer& layer) {
    const Quantiser& quantiser = report.quantiserOf(layer);
    return quantiser.isWeight ? quantiser.owner : quantiser.quantise[0];
}

std::vector<Suspect> suspectsOf(const QuantReport& report, const Capture& target, Progress& progress) {
    std::vector<NodeId> nodes;
    for (const QuantLayer& layer : report.layers) {
        if (layer.cause) nodes.push_back(faultyNode(report, layer));
    }
    if (nodes.empty()) return {};
    const auto before = resultsIn(*report.model, report.shownRun, {Scenario::Unquantised}, nodes, progress);
    const auto after = resultsIn(*report.model, report.shownRun, {Scenario::Quantised}, nodes, progress);

    std::vector<Suspect> suspects;
    for (const QuantLayer& layer : std::span(report.layers).first(nodes.size())) {
        Suspect& suspect = suspects.emplace_back(
            Suspect{layer.op, Stage::Quantisation, Suspect::Basis::Simulation, *layer.cause, errorAt(layer.alone.snr)});
        if (suspect.cause.kind == CauseKind::Weights) suspect.stage = Stage::Export;
        // A program with no dump has a run for each input. Further inputs of a dump are shown in its first run.
        if (!suspect.op.run) {
            const auto first = std::ranges::find(target.runs, report.method, &Run::method) - target.runs.begin();
            suspect.op.run = RunId(first + (target.isPlanned ? report.model->run(report.shownRun).number : 0));
        }
        suspect.shownAt = {suspect.op.run, layer.shownAt.step, layer.shownAt.inner};
        const Quantiser& quantiser = report.quantiserOf(layer);
        const NodeId node = faultyNode(report, layer);
        if (!before.at(node).hasData() || !after.at(node).hasData()) continue;
        suspect.tensors = {before.at(node), after.at(node)};
        if (quantiser.isWeight) continue;
        const Graph& graph = report.model->graph();
        const DType stored = graph.values[graph.nodes[node].outputs[0]].tensor.dtype();
        suspect.tensors.target =
            simulatedTensor(toArray(after.at(node)), stored).withQuantisation(quantiser.parameters);
        suspect.tensors.step = std::isnan(layer.scale) ? 0 : layer.scale;
    }
    return suspects;
}

}  // namespace

QuantiserEvidence examineQuantisers(const Comparison& comparison, const StudyHandle& simulated,
                                    const StudyHandle& lender, const QuantOptions& options, Progress& progress) {
    const Capture& target = *comparison.target->capture;
    const double observed = worstOutputError(comparison);
    QuantiserEvidence evidence;
    for (const int method : quantisedMethods(target)) {
        const auto ranIt = [&](const RunPair& pair) { return target.runs[pair.target].method == method; };
        if (std::ranges::none_of(comparison.runs, ranIt)) continue;
        try {
            evidence.reports.push_back(
                std::make_shared<const QuantReport>(analyseQuantisation(lender, simulated, method, options, progress)));
        } catch (const Error& error) {
            evidence.reason = error.what();
            evidence.findings.push_back({Severity::Note, FindingCode::PartlySimulated,
                                         fmt::format("The quantisers are not judged. {}", error.what())});
            continue;
        }
        const QuantReport& report = *evidence.reports.back();
        std::ranges::copy(report.findings, std::back_inserter(evidence.findings));
        // A part of an output can be lost while the whole of it, which is what was compared, hardly moves.
        const double ofWholes = report.quality.part ? std::ranges::max(worstErrors(report.losses)) : INFINITY;
        std::vector<Suspect> suspects = suspectsOf(report, target, progress);
        const bool mayBeShared = !suspects.empty() && comparison.outputsFail();
        const double apart = mayBeShared
                                 ? std::fmin(observed, expectedAgainstSimulation(comparison, *report.model, progress))
                                 : observed;
        for (Suspect& suspect : suspects) {
            // The reference is closer to the quantised model than this fault alone would leave it, so both have it.
            suspect.shared = noiseMargin * apart < std::min(suspect.error, ofWholes);
            evidence.suspects.push_back(std::move(suspect));
        }
        const double ofQuantisers = errorAt(std::min(report.snr(), report.soundSnr));
        evidence.missesReference =
            evidence.missesReference || errorAt(report.referenceSnr) > noiseMargin * ofQuantisers;
    }
    if (!evidence.reports.empty()) evidence.conclude();
    return evidence;
}

}  // namespace etscope
