#pragma once

// Every kind of finding: its name in the code, its stable name for scripts, and what it means.
// clang-format off
#define ETSCOPE_FINDING_CODES(ROW) \
    /* The files of a capture */ \
    ROW(DamagedDump, "damaged-dump", "The ETDump cannot be read whole") \
    ROW(DamagedTensor, "damaged-tensor", "A tensor's entry in the dump makes no sense") \
    ROW(SeveralChains, "several-chains", "The dump has more than one chain of instructions") \
    ROW(Recovered, "recovered", "Tensors were pieced together from a damaged dump") \
    ROW(NotRecovered, "not-recovered", "The tensors of a damaged dump could not be pieced together") \
    ROW(NoBuffer, "no-buffer", "The debug buffer is missing") \
    ROW(ShortBuffer, "short-buffer", "The debug buffer is cut short") \
    ROW(AmbiguousBuffer, "ambiguous-buffer", "Several files could be the debug buffer") \
    ROW(BufferGuessed, "buffer-guessed", "Which file is the debug buffer is a guess") \
    ROW(BufferMismatch, "buffer-mismatch", "The debug buffer does not belong to the dump, or was changed on its way") \
    ROW(DamagedProgram, "damaged-program", "The program cannot be read whole") \
    ROW(UnreadablePartition, "unreadable-partition", "The compiled graph of a delegate call cannot be read") \
    ROW(ProgramMismatch, "program-mismatch", "A program is not the one that wrote the dump") \
    ROW(AmbiguousProgram, "ambiguous-program", "Several programs fit the dump") \
    ROW(DamagedWeights, "damaged-weights", "Stored weights cannot be read") \
    ROW(MissingWeights, "missing-weights", "The file with some weights is missing") \
    ROW(DamagedRecord, "damaged-record", "The ETRecord cannot be read") \
    ROW(RecordMismatch, "record-mismatch", "An ETRecord was made with another program") \
    ROW(RecordDiffers, "record-differs", "The program and the ETRecord compute different things, and nothing says which is right") \
    ROW(AmbiguousRecord, "ambiguous-record", "Several ETRecords fit the program") \
    ROW(EmptyRecord, "empty-record", "The ETRecord ties no instruction to the source") \
    ROW(UnusableTaps, "unusable-taps", "The list of tapped values cannot be read, or is not known to fit the model") \
    ROW(UnconfirmedTaps, "unconfirmed-taps", "The list of tapped values is used, but no ETRecord confirms it") \
    ROW(UnusableRunFacts, "unusable-run-facts", "The run.json beside the dump cannot be read, or is another dump's") \
    ROW(RunFailed, "run-failed", "The model crashed, or the runtime refused it, while etscope ran it") \
    ROW(RunInterrupted, "run-interrupted", "A recording was stopped from outside, so it is not whole") \
    ROW(UnusableTokenizer, "unusable-tokenizer", "The tokenizer cannot be read, or is another model's") \
    ROW(MethodUnknown, "method-unknown", "A run fits no method of the program") \
    ROW(MethodGuessed, "method-guessed", "A run fits several methods") \
    ROW(TruncatedLog, "truncated-log", "A runner's log is cut short") \
    ROW(InterleavedLog, "interleaved-log", "Other text cuts into what a runner printed") \
    ROW(SeveralDumps, "several-dumps", "A runner's log holds more than one dump") \
    ROW(LayoutGuessed, "layout-guessed", "The order of a loose tensor's axes is a guess") \
    ROW(TensorsGuessed, "tensors-guessed", "Which files are a program's inputs and outputs is a guess") \
    ROW(LeftOut, "left-out", "Part of a file of tensors is not compared") \
    ROW(ArmTest, "arm-test", "A failed Arm test's files lack a fact that is needed") \
    /* The bundled test cases */ \
    ROW(CaseGuessed, "case-guessed", "A board is not held against the reference model, since its inputs are a guess") \
    ROW(SuiteMethod, "suite-method", "Test cases are for a method that does not exist") \
    ROW(InputCount, "input-count", "A test case has the wrong number of inputs") \
    ROW(InputKind, "input-kind", "An input is a scalar where a tensor is wanted, or the reverse") \
    ROW(InputDtype, "input-dtype", "An input has the wrong dtype") \
    ROW(InputShape, "input-shape", "An input has the wrong shape") \
    ROW(InputEmpty, "input-empty", "An input has no elements") \
    ROW(InputData, "input-data", "An input has too little or too much data") \
    ROW(InputValue, "input-value", "A scalar input is not the one fixed at export") \
    ROW(InputLayout, "input-layout", "An input is stored in another memory order than the method reads") \
    ROW(OutputCount, "output-count", "A test case has the wrong number of expected outputs") \
    ROW(OutputData, "output-data", "An expected output has too little or too much data") \
    /* A program, and the runtime that is to load it */ \
    ROW(NonFiniteWeights, "non-finite-weights", "A weight holds a NaN or an infinity") \
    ROW(TokenOutOfRange, "token-out-of-range", "A start or end token lies outside the vocabulary") \
    ROW(TokenizerMismatch, "tokenizer-mismatch", "The tokenizer does not fit the program") \
    ROW(DuplicateWeights, "duplicate-weights", "Weights are stored twice") \
    ROW(NotQuantised, "not-quantised", "A program's name promises a precision that its weights do not have") \
    ROW(CoarseTable, "coarse-table", "A function of 16 bits is looked up in a table that is far off for some inputs") \
    ROW(FullBias, "full-bias", "A quantised bias fills int32, so a device's sum may overflow") \
    ROW(MissingBackend, "missing-backend", "The runtime lacks a backend that the program needs") \
    ROW(MissingKernel, "missing-kernel", "The runtime lacks a kernel that the program needs") \
    ROW(NeedsDriver, "needs-driver", "A backend loads a library of its maker, which the runtime does not bring along") \
    ROW(MissingMethod, "missing-method", "The app calls a method that the program lacks") \
    ROW(InvalidProgram, "invalid-program", "The runtime cannot read the program") \
    ROW(OpFailed, "op-failed", "A kernel or a backend reported an error") \
    ROW(RuntimeError, "runtime-error", "The runtime reported another error") \
    ROW(LogMismatch, "log-mismatch", "A log is about another program") \
    ROW(RuntimeClear, "runtime-clear", "A log or a runtime shows nothing that keeps the program from loading") \
    /* The runs of one capture */ \
    ROW(InputDiffers, "input-differs", "The device had another input than the given one") \
    ROW(OutputOrder, "output-order", "An output holds what another should") \
    ROW(StateInDoubt, "state-in-doubt", "Outputs differ from the simulation, and carried state may be why") \
    ROW(Overflow, "overflow", "A value is too large for float16, and the outputs do not suffer") \
    ROW(IncompleteRun, "incomplete-run", "A run stopped at an op") \
    ROW(NonFinite, "non-finite", "A NaN or an infinity reaches an output") \
    ROW(ConstantOutput, "constant-output", "All elements of an output are equal") \
    ROW(SameOutputs, "same-outputs", "Different inputs gave the same outputs") \
    ROW(Nondeterministic, "nondeterministic", "The same inputs gave different outputs") \
    ROW(UninitialisedState, "uninitialised-state", "The model reads a buffer whose first value was not stored") \
    ROW(StateLost, "state-lost", "A cache no longer holds what earlier runs wrote") \
    ROW(PositionGap, "position-gap", "A position in a cache is skipped or written twice") \
    ROW(CacheOverflow, "cache-overflow", "A run writes past the end of a cache") \
    ROW(NoTensors, "no-tensors", "The dump holds only times") \
    ROW(NoIntermediates, "no-intermediates", "The dump holds only the program's outputs") \
    ROW(LoggingOverhead, "logging-overhead", "Logging tensors made the runs slower") \
    ROW(EmulatedTimes, "emulated-times", "The device is emulated, so its times mean nothing") \
    ROW(StoppedClock, "stopped-clock", "The platform's clock does not run") \
    ROW(OpaquePartition, "opaque-partition", "A delegate call logged nothing inside") \
    ROW(OutputsGuessed, "outputs-guessed", "Which arguments of a delegate call are outputs is inferred") \
    ROW(MoreFindings, "more-findings", "A long list of findings was cut") \
    /* Comparisons */ \
    ROW(DifferentInputs, "different-inputs", "The two sides did not get the same inputs") \
    ROW(ExportPass, "export-pass", "A stage or pass of the export changed the outputs, or was not checked") \
    ROW(ExportDiffers, "export-differs", "The edge graph does not give what the model itself gives") \
    ROW(TimeUnits, "time-units", "One side counts cycles and the other time") \
    ROW(PairedByOrder, "paired-by-order", "Loose tensors are paired by their order") \
    ROW(OneOutput, "one-output", "Only one of several outputs is compared") \
    ROW(UnmatchedBackendTensors, "unmatched-backend-tensors", "A backend logged tensors that the reference lacks") \
    ROW(UnscaledBackendTensors, "unscaled-backend-tensors", "A backend logged integers without their scale") \
    ROW(PartlySimulated, "partly-simulated", "Part of a quantised model is left out of its simulation") \
    ROW(UnsoundReference, "unsound-reference", "A quantiser of the reference is at fault") \
    ROW(FurtherInputs, "further-inputs", "The given inputs are more than the runs of the dump") \
    ROW(FewInputs, "few-inputs", "A figure or a range rests on too few inputs to be trusted") \
    ROW(OverBudget, "over-budget", "Something was left out to stay within --max-work or --max-memory") \
    /* Artifacts */ \
    ROW(DamagedArtifact, "damaged-artifact", "An artifact cannot be read") \
    ROW(TooManyFiles, "too-many-files", "The search for artifacts stopped early") \
    ROW(UnlinkedArtifacts, "unlinked-artifacts", "Artifacts belong to no op") \
    ROW(ArtifactsOverwritten, "artifacts-overwritten", "One partition's artifacts replaced another's") \
    ROW(ArtifactsMismatch, "artifacts-mismatch", "Artifacts come from another export") \
    ROW(NoShaders, "no-shaders", "A shader's source was not found") \
    /* The gate */ \
    ROW(OtherOps, "other-ops", "The baseline has other ops than the target") \
    ROW(FewRuns, "few-runs", "There are too few runs to tell a change from noise") \
    ROW(DamagedResult, "damaged-result", "A file of a history cannot be read") \
    ROW(GotWorse, "got-worse", "A history shows that a model has got less accurate or slower") \
    ROW(UnusedDevice, "unused-device", "A matrix names a device that no model has") \
    ROW(UnusedRule, "unused-rule", "A rule matches nothing")
// clang-format on
