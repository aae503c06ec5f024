#pragma once

#include "core/diagnosis/diagnosis.h"

// The steps of diagnose(). Each reads what the ones before it have filled in.
namespace etscope {

/// Every detector's suspects, each op once. Proofs come first and guesses last, and among equals the largest error.
std::vector<Suspect> rankSuspects(const Comparison& comparison, const Evidence& evidence);

struct Decision {
    Reason reason = Reason::NoData;
    std::string shortfall;
    bool excusesOutputs = false;  ///< those that miss the plain limits are held to the noise instead
};

Decision decide(const Diagnosis& diagnosis);
/// The least SNR at which noise explains that output, or nothing if that is not known.
std::optional<double> explainedSnr(const Diagnosis& diagnosis, const RunPair& pair, const OutputPair& output);

/// What PyTorch's assert_close allows float32 near zero.
constexpr double residueAtol = 1e-5;
/// Whether an output should be zero, and holds only what float32 leaves when terms cancel. It has no signal to lose.
bool isResidue(const Diagnosis& diagnosis, const RunPair& pair, const OutputPair& output);

std::vector<StageCheck> checkStages(const Diagnosis& diagnosis);

}  // namespace etscope
