#pragma once

#include "core/detectors/evidence.h"
#include "core/quant/quant.h"

// The detectors that simulate whole methods, from their inputs to their outputs.
namespace etscope {

/// Two samples of one noise, as in two runs or on a device and in a simulation, differ by up to a bit.
constexpr double noiseMargin = 2;

/// What the outputs in those places of a run of the target are held against. One that has no partner has no data.
std::vector<Tensor> expectedOutputsOf(const Comparison& comparison, RunId run, const std::vector<int>& slots);

/// Judges the quantisers of each method of `simulated`. That is the comparison's target, or for a program with no dump
/// the program as it was read. `lender`, which may be null, has the float weights.
QuantiserEvidence examineQuantisers(const Comparison& comparison, const StudyHandle& simulated,
                                    const StudyHandle& lender, const QuantOptions& options, Progress& progress);

/// Estimates what rounding and sound quantisers make of each output. docs/methods.md gives the method.
NoiseEvidence estimateNoise(const Comparison& comparison, const KernelEvidence& kernels,
                            const QuantiserEvidence& quantisers, Progress& progress);

}  // namespace etscope
