#pragma once

#include "core/compare/comparison.h"
#include "core/replay/step_replay.h"

namespace etscope {

/// What a model goes through on its way to a device's outputs, in order. Each can spoil it.
enum class Stage : std::uint8_t { Input, Export, Quantisation, Lowering, Kernel };

/// The stages' names, in order. They are stable, since scripts test them.
inline constexpr std::array<std::string_view, 5> stageNames = {"input", "export", "quantisation", "lowering", "kernel"};

constexpr std::string_view nameOf(Stage stage) {
    return stageNames[static_cast<std::size_t>(stage)];
}

/// An op that introduces error.
struct Suspect {
    enum class Basis {
        Stopped,           ///< the run ended there
        Replay,            ///< its output is not what its own inputs give
        ReferenceProgram,  ///< its output is not what the reference's ops give for its inputs
        Program,           ///< the two programs differ there
        Growth,            ///< a guess: it has far more error than its inputs
        Simulation,        ///< its quantiser costs the outputs far more than a sound one would
        Record,            ///< the compiled graph leaves the ETRecord's there, and the expected outputs side with that
        RecordAlone,       ///< the compiled graph leaves the ETRecord's there, and no outputs say which is right
        Overflow,          ///< in a simulation its result does not fit its narrow dtype, and the outputs suffer
        Exported,          ///< the edge graph leaves the graph that PyTorch exported there
    };

    OpRef op;  ///< the target's
    Stage stage = Stage::Kernel;
    Basis basis = Basis::Replay;
    Cause cause;
    double error = 0;    ///< relative, of what it introduces
    TensorPair tensors;  ///< what it should have given, and what it gave; measured only in a Diagnosis
    std::string precision;
    bool inReference = false;       ///< it is the reference's matching op that is wrong
    OpRef twin;                     ///< that op
    bool shared = false;            ///< the reference has the same fault, so it makes no difference between them
    std::vector<OpRef> candidates;  ///< where the op is not known: those that can be
    RunId firstRun;                 ///< the first in which it is wrong
    /// Its tensors are a later output's, against a simulation of all the ops on the way there.
    bool fromOutputs = false;
    /// Its tensors are those of the nearest value after it that the backend logged inside the partition.
    bool fromInside = false;
    /// For a quantiser: the op whose result shows the damage, as QuantLayer::shownAt. Else it does not exist.
    OpRef shownAt;

    /// Whether the candidates lie in several steps. Its op is then only the one whose output shows the error.
    bool isSpread() const {
        return std::ranges::any_of(candidates, [&](OpRef other) { return other.step != op.step; });
    }
};

/// The one op that a suspect stands for: itself, or the one of two candidates into which its backend fused the other.
/// Nothing if it can be several, or is a whole partition.
std::optional<OpRef> soleOpOf(const Capture& target, const Suspect& suspect);

/// "#4 convolution", or where the candidates are spread "one of 7 ops".
std::string suspectLabel(const Capture& target, const Suspect& suspect);

/// The suspects that a wrong replay of a step in that run makes.
std::vector<Suspect> suspectsFrom(const StepReplay& replayed, const Graph& graph, RunId run, Suspect::Basis basis);

}  // namespace etscope
