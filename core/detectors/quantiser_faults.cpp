#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/detectors/simulation.h"
#include "core/quant/simulated_method.h"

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

Suspect suspectOf(const QuantReport& report, std::size_t place, const Capture& target) {
    const QuantLayer& layer = report.layers[place];
    const SimulatedMethod& model = *report.model;
    const Quantiser& quantiser = model.quantisers()[report.quantisers[place]];
    Suspect suspect{layer.op, Stage::Quantisation, Suspect::Basis::Simulation, *layer.cause, errorAt(layer.aloneSnr)};
    if (suspect.cause.kind == CauseKind::Weights) suspect.stage = Stage::Export;
    // What was simulated from bundled inputs alone is shown in the method's first run.
    if (!suspect.op.run)
        suspect.op.run = RunId(std::ranges::find(target.runs, report.method, &Run::method) - target.runs.begin());
    const NodeId node = quantiser.isWeight ? quantiser.owner : quantiser.quantise[0];
    const ValueId value = model.graph().nodes[node].outputs[0];
    const Tensor* before = model.find(SimulatedMethod::Unquantised, 0, value);
    const Tensor* after = model.find(SimulatedMethod::Quantised, 0, value);
    if (!before || !after) return suspect;
    if (quantiser.isWeight) {
        suspect.tensors = {*before, *after};
    } else {
        suspect.tensors = {*before, after->withQuantisation(quantiser.parameters),
                           std::isnan(layer.scale) ? 0 : layer.scale};
    }
    return suspect;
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
        for (std::size_t place = 0; place < report.layers.size() && report.layers[place].cause; ++place) {
            Suspect& suspect = evidence.suspects.emplace_back(suspectOf(report, place, target));
            // The sides are closer than this fault alone would leave them, so both have it.
            suspect.shared = noiseMargin * observed < suspect.error;
        }
        const double ofQuantisers = errorAt(std::min(report.snr, report.soundSnr));
        evidence.missesReference =
            evidence.missesReference || errorAt(report.referenceSnr) > noiseMargin * ofQuantisers;
    }
    if (!evidence.reports.empty()) evidence.conclude();
    return evidence;
}

}  // namespace etscope
