#pragma once

#include "core/diagnosis/diagnosis.h"
#include "core/quant/quant_target.h"
#include "core/replay/step_replay.h"

namespace etscope {

/// What is asked about captures that are open.
struct Inquiry {
    Comparison::Kind kind = Comparison::Kind::Bundled;
    StudyHandle reference;  ///< for Replay and Unquantised it only lends its ops or its weights, and may be null
    StudyHandle target;
    CompareOptions options;
    Findings health;  ///< of both sides
    std::vector<Rule> rules;
    Subject subject;
    QuantTarget wanted;  ///< for Unquantised: find the modules to leave in float for it
    /// For a program with no dump, whose target has made-up runs: the program as it was read.
    StudyHandle unrun;
};

/// Measures, runs the detectors that the question and the figures call for, and diagnoses. `previous`, which may be
/// null, answers the same inquiry under other limits, and what it has found is not looked for again.
/// Throws an Error if a capture has no runs, or lacks a run that the options name.
Diagnosis examine(const Inquiry& inquiry, const Diagnosis* previous = nullptr,
                  Progress& progress = Progress::ignored());

/// An op's logged outputs against what its replay kept of the expected ones.
OpPair pairWithReplay(OpRef op, const Graph& graph, const StepReplay& replayed, const TolerancePolicy& tolerance);

}  // namespace etscope
