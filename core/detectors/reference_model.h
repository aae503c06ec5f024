#pragma once

#include "core/compare/paired_run.h"
#include "core/replay/step_replay.h"

namespace etscope {

/// Whether Arm's reference model computed that step. It does just what the partition's TOSA graph says, so a wrong
/// result is the fault of the lowering.
bool ranOnReferenceModel(const Capture& capture, const Step& step);
bool ranOnReferenceModel(const Capture& capture);

/// Holds the target's Ethos-U calls against what the reference model gave for the same blobs and inputs. An NPU should
/// give the same integers, which is a far sharper test than a simulation with its noise, and one that a fault of the
/// lowering passes. The result is by the target's steps, and leaves out those that cannot be judged in this way.
std::map<int, StepReplay> holdAgainstReferenceModel(const PairedRun& pair);

}  // namespace etscope
