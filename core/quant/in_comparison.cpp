#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/compare/paired_run.h"
#include "core/quant/quant.h"

namespace etscope {
namespace {

/// One run's noise differs from another's, and from the device's, by about one bit.
constexpr double ordinaryMargin = 6;

double worstOutputSnr(const Comparison& comparison) {
    double worst = INFINITY;
    for (const RunPair& pair : comparison.runs) {
        if (!pair.samePast) continue;
        for (const OutputPair& output : pair.outputs) {
            const double error = output.tensors.diff.relativeError();
            if (isFloat(output.tensors.target.dtype()) || output.tensors.target.quantisation())
                worst = std::fmin(worst, -20 * std::log10(error));
        }
    }
    return worst;
}

void addSuspects(Comparison& comparison, const QuantReport& report) {
    const Capture& target = *comparison.target->capture;
    std::vector<Suspect> found;
    // A fault that the reference shares makes no difference between them.
    std::ranges::copy_if(report.suspects, std::back_inserter(found), [&](const Suspect& suspect) {
        return suspect.op.run && worstOutputSnr(comparison) < -20 * std::log10(suspect.error) + ordinaryMargin;
    });
    std::vector<Suspect>& suspects = comparison.suspects;
    std::erase_if(suspects, [&](const Suspect& other) {
        return (other.basis == Suspect::Basis::Growth && !found.empty()) ||
               (other.basis == Suspect::Basis::Program && std::ranges::any_of(found, [&](const Suspect& own) {
                    return own.op.id(target) == other.op.id(target);
                }));
    });
    const auto proven = [](const Suspect& suspect) {
        return suspect.basis == Suspect::Basis::Stopped || suspect.basis == Suspect::Basis::Replay;
    };
    suspects.insert(std::ranges::find_if_not(suspects, proven), found.begin(), found.end());
}

}  // namespace

double ordinarySnr(const QuantReport& report) {
    return std::floor(report.leastSoundSnr - ordinaryMargin);
}

bool isOrdinaryNoise(const Comparison& comparison) {
    if (!comparison.quantisation || !comparison.suspects.empty() ||
        !(worstOutputSnr(comparison) >= ordinarySnr(*comparison.quantisation)))
        return false;
    return std::ranges::all_of(comparison.runs, [](const RunPair& pair) {
        return pair.sameInputs && !pair.unmatchable && std::ranges::all_of(pair.outputs, [](const OutputPair& output) {
                   const Tensor& tensor = output.tensors.target;
                   return isFloat(tensor.dtype()) || tensor.quantisation() || !output.tensors.diff.fails();
               });
    });
}

void explainQuantisation(Comparison& comparison, Progress& progress) {
    TolerancePolicy policy = comparison.options.tolerance;
    const bool allows = policy.preset == Preset::Quantised;
    const bool wanted =
        allows || (comparison.options.findSuspects && (comparison.reference || comparison.verdict() == Verdict::Fail));
    if (!comparison.quantisation && wanted && comparison.kind != Comparison::Kind::Replay &&
        !comparison.target->capture->runs.empty() && worstOutputSnr(comparison) < -20 * std::log10(negligibleError) &&
        hasQuantisers(*comparison.target->capture)) {
        try {
            const StudyHandle lender = comparison.reference && !comparison.reference->capture->methods.empty() &&
                                               (comparison.reference->capture->program ||
                                                comparison.reference->capture->kind == Capture::Kind::PyTorch)
                                           ? comparison.reference
                                           : nullptr;
            comparison.quantisation = std::make_shared<const QuantReport>(
                analyseQuantisation(lender, comparison.target, {false, comparison.options.targetRun}, progress));
            addSuspects(comparison, *comparison.quantisation);
        } catch (const Error& error) {
            comparison.findings.push_back({allows ? Severity::Warning : Severity::Note, FindingCode::PartlySimulated,
                                           fmt::format("The quantisers are not judged. {}", error.what())});
        }
    }
    // With a suspect there is more than noise to allow for, so the plain tolerance stands.
    if (!allows || policy.minSnr || !comparison.quantisation || !comparison.suspects.empty() ||
        !std::isfinite(ordinarySnr(*comparison.quantisation)))
        return;
    policy.minSnr = ordinarySnr(*comparison.quantisation);
    comparison = withTolerance(std::move(comparison), policy, progress);
}

}  // namespace etscope
