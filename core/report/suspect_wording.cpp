#include "core/report/suspect_wording.h"

#include <fmt/core.h>

#include "core/base/text.h"
#include "core/report/quant_report.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

/// Bad quantisers can hide each other, so that curing the first alone gains nothing.
std::string otherQuantisersSentence(const Diagnosis& diagnosis) {
    const bool isQuantiser = diagnosis.suspects[0].basis == Suspect::Basis::Simulation;
    return isQuantiser ? alsoAtFaultSentence(*diagnosis.quantisation()) : "";
}

}  // namespace

std::string suspectTitle(const Comparison& comparison, const Suspect& suspect) {
    const Source source = suspectSource(comparison, suspect);
    return withPlace(suspectLabel(*comparison.target->capture, suspect), &source);
}

std::string suspectLead(const Diagnosis& diagnosis) {
    const Suspect& suspect = diagnosis.suspects[0];
    const bool outputsPass = diagnosis.comparesOutputs() && diagnosis.comparedAnOutput() && !diagnosis.outputsFail();
    const std::string enters = suspect.basis == Suspect::Basis::Growth ? "probably enters at" : "enters at";
    const std::string sharing = diagnosis.reference ? "Both sides" : "The program and its bundled outputs";
    std::string lead;
    if (suspect.inReference) {
        lead = "The reference is wrong at";
    } else if (suspect.shared) {
        lead = sharing + " share a fault at";
    } else {
        lead = (outputsPass ? "Though within the tolerance, some error " : "Error ") + enters;
    }
    const std::string among = suspect.candidates.empty() || suspect.isSpread()
                                  ? ""
                                  : fmt::format(", in one of {} ops", suspect.candidates.size());
    return fmt::format("{} {}{}", lead, suspectTitle(diagnosis, suspect), among);
}

std::string suspectRemedy(const Diagnosis& diagnosis) {
    const Suspect& suspect = diagnosis.suspects[0];
    return joinSentences(
        {cureSentence(suspect.cause), otherQuantisersSentence(diagnosis),
         suspect.fromOutputs && !suspect.candidates.empty() && !diagnosis.target->capture->hasTappedInputs
             ? "Or the device had other inputs. One run with taps tells which."
             : ""});
}

std::string suspectSentence(const Diagnosis& diagnosis) {
    const std::string& evidence = diagnosis.suspects[0].cause.evidence;
    return joinSentences({fmt::format("{}{}{}.", suspectLead(diagnosis), evidence.empty() ? "" : ": ", evidence),
                          suspectRemedy(diagnosis)});
}

std::string_view nameOf(Suspect::Basis basis) {
    return std::array{
        "stopped",    "replay", "reference-program", "program",  "growth",
        "simulation", "record", "record-alone",      "overflow", "exported"}[static_cast<std::size_t>(basis)];
}

std::string evidenceSentence(const Suspect& suspect) {
    const std::string size =
        std::isfinite(suspect.error) ? fmt::format(" by {}% of its norm", formatNumber(100 * suspect.error, 2)) : "";
    const std::string precision =
        suspect.precision.empty() ? "" : fmt::format(" Rounding was allowed for as {}.", suspect.precision);
    if (suspect.cause.kind == CauseKind::StaleState) return "Its kernel is right for what the buffer held.";
    if (suspect.cause.kind == CauseKind::Overwritten)
        return "The values that it left there give the wrong results that were logged after it.";
    if (suspect.cause.kind == CauseKind::CoarseTable)
        return fmt::format("What the device gave is off{} from the graph, and is what a simulation of the table gives.",
                           size);
    if (suspect.basis == Suspect::Basis::Replay && suspect.stage == Stage::Lowering)
        return fmt::format("Its TOSA operators are off{} on Arm's reference model, before Vela or an NPU has any part.",
                           size);
    if (suspect.fromInside)
        return fmt::format("What the backend logged after it is off{} from what its logged inputs give.{}", size,
                           precision);
    if (suspect.fromOutputs) {
        return fmt::format("What the device gave is off{} from a simulation of the ops that lead to it{}.{}", size,
                           suspect.candidates.empty() ? "" : ", if it had these inputs", precision);
    }
    if (suspect.basis == Suspect::Basis::Replay && !suspect.inReference &&
        (suspect.op.inner || !suspect.candidates.empty()))
        return fmt::format("The partition's output is off{} from a simulation of its ops, so the backend is wrong.{}",
                           size, precision);
    switch (suspect.basis) {
    case Suspect::Basis::Simulation: return "Found by simulating the model with each quantiser left in float.";
    case Suspect::Basis::Overflow: return "Found by simulating the model with and without its narrow dtype.";
    case Suspect::Basis::Exported:
        return fmt::format(
            "The edge graph is off{} from the graph that PyTorch exported here, so no backend is at fault.", size);
    case Suspect::Basis::Record:
        return fmt::format(
            "The compiled graph is off{} from the ETRecord's here, and only the ETRecord's gives the expected outputs. "
            "So a pass of the backend is wrong.",
            size);
    case Suspect::Basis::RecordAlone:
        return fmt::format("The compiled graph is off{} from the ETRecord's here, and no outputs say which is right.",
                           size);
    case Suspect::Basis::Stopped: return "The run has no later events and no outputs.";
    case Suspect::Basis::Replay:
        return fmt::format("Replayed from its own inputs, {} output is off{}, more than rounding explains.{}",
                           suspect.inReference ? "the reference's" : "its", size, precision);
    case Suspect::Basis::ReferenceProgram:
        return fmt::format("The reference's ops, given this op's inputs, give a result that differs{}.{}", size,
                           precision);
    case Suspect::Basis::Program: return fmt::format("Its output differs from the reference's{}.", size);
    default:
        return fmt::format("A guess: {} output is off{}, far more than its inputs are.",
                           suspect.op.inner ? "its simulated" : "it could not be replayed, and its", size);
    }
}

}  // namespace etscope
