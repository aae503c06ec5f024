#include <algorithm>
#include <set>

#include "core/diagnosis/parts.h"
#include "core/tensor/summary.h"

namespace etscope {
namespace {

/// Suspects of a lower tier are listed first.
int tierOf(const Suspect& suspect) {
    using Basis = Suspect::Basis;
    if (suspect.basis == Basis::Stopped) return 0;
    return suspect.basis == Basis::Growth ? 2 : 1;
}

/// Where one run leaves several candidates, another may have named one of them.
void narrowCandidates(const Capture& target, std::vector<Suspect>& suspects) {
    std::set<OpId> named;
    for (const Suspect& suspect : suspects) {
        if (suspect.candidates.empty()) named.insert(suspect.op.id(target));
    }
    std::vector<Suspect> narrowed;
    std::vector<Suspect> kept;
    for (Suspect& suspect : suspects) {
        const auto found =
            std::ranges::find_if(suspect.candidates, [&](OpRef op) { return named.contains(op.id(target)); });
        if (found == suspect.candidates.end()) {
            kept.push_back(std::move(suspect));
        } else {
            suspect.op = *found;
            narrowed.push_back(std::move(suspect));
        }
    }
    std::ranges::move(narrowed, std::back_inserter(kept));
    suspects = std::move(kept);
}

/// Keeps the first suspect for each op, with the earliest run of any.
void mergeRuns(const Capture& target, std::vector<Suspect>& suspects) {
    std::map<OpId, RunId> firstRuns;
    for (const Suspect& suspect : suspects) {
        RunId& first = firstRuns.try_emplace(suspect.op.id(target), suspect.op.run).first->second;
        first = std::min(first, suspect.op.run);
    }
    for (Suspect& suspect : suspects) suspect.firstRun = firstRuns[suspect.op.id(target)];
    std::erase_if(suspects, [&](const Suspect& suspect) { return firstRuns.erase(suspect.op.id(target)) == 0; });
}

}  // namespace

std::vector<Suspect> rankSuspects(const Comparison& comparison, const Evidence& evidence) {
    using Basis = Suspect::Basis;
    const Capture& target = *comparison.target->capture;
    std::vector<Suspect> quantisers = evidence.quantisers.suspects;
    // A fault that the reference shares makes no difference between the sides. Even so, it bars excusing a difference.
    const bool barsExcuse = mayBeExcused(comparison) && evidence.quantisers.status == Detection::Status::Shared &&
                            evidence.kernels.suspects.empty() && evidence.divergence.suspects.empty();
    if (!comparison.options.thorough && !barsExcuse)
        std::erase_if(quantisers, [](const Suspect& suspect) { return suspect.shared; });
    for (Suspect& quantiser : quantisers) quantiser.firstRun = quantiser.op.run;

    std::vector<Suspect> suspects = evidence.kernels.suspects;
    // A narrow dtype that gives a run's outputs leaves nothing for the other ops on the way to explain.
    std::vector<Suspect> overflows = evidence.dryRun.suspects;
    for (Suspect& overflow : overflows) overflow.shared = comparison.comparedAnOutput() && !comparison.outputsFail();
    const auto isExplained = [&](const Suspect& suspect) {
        // The zeros that an overflow leaves fit many mistakes, but a kernel that makes a NaN has a fault of its own.
        if (overflows.empty() || (isMistake(suspect.cause.kind) && holdsNan(suspect.tensors.target))) return false;
        return std::ranges::any_of(overflows, [&](const Suspect& overflow) {
            const bool isInSameCall =
                overflow.op.inner && overflow.op.call().id(target) == suspect.op.call().id(target);
            return isInSameCall || (suspect.fromOutputs && overflow.op.run == suspect.op.run) ||
                   suspect.basis == Basis::Growth;
        });
    };
    std::erase_if(suspects, isExplained);
    suspects.insert(suspects.begin(), overflows.begin(), overflows.end());
    const std::vector<Suspect>& decomposed = evidence.exported.suspects;
    suspects.insert(suspects.end(), decomposed.begin(), decomposed.end());
    const std::vector<Suspect>& miscompiled = evidence.lowering.suspects;
    suspects.insert(suspects.end(), miscompiled.begin(), miscompiled.end());
    // An unsound quantiser explains the growth that a guess rests on, and its own difference from the reference.
    std::ranges::copy_if(evidence.divergence.suspects, std::back_inserter(suspects), [&](const Suspect& suspect) {
        const auto isSameCall = [&](const Suspect& other) {
            return other.op.call().id(target) == suspect.op.call().id(target);
        };
        // A partition that was compiled wrongly differs from the reference's ops for that reason.
        if (std::ranges::any_of(miscompiled, isSameCall) || isExplained(suspect)) return false;
        const auto isSameOp = [&](const Suspect& quantiser) {
            return quantiser.op.id(target) == suspect.op.id(target);
        };
        return suspect.basis == Basis::Growth
                   ? quantisers.empty()
                   : suspect.basis != Basis::Program || std::ranges::none_of(quantisers, isSameOp);
    });
    std::ranges::stable_sort(suspects, {},
                             [](const Suspect& suspect) { return std::pair(tierOf(suspect), -suspect.error); });
    narrowCandidates(target, suspects);
    mergeRuns(target, suspects);

    // Quantisers keep their own order, after the ops that are proven wrong on the device.
    const auto isProven = [](const Suspect& suspect) {
        return suspect.basis == Basis::Stopped || suspect.basis == Basis::Replay ||
               suspect.cause.kind == CauseKind::Miscompiled;
    };
    suspects.insert(std::ranges::find_if_not(suspects, isProven), quantisers.begin(), quantisers.end());
    return suspects;
}

}  // namespace etscope
