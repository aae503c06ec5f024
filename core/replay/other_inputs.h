#pragma once

#include <optional>

#include "core/replay/input_mistakes.h"
#include "core/replay/step_replay.h"
#include "core/replay/trial.h"

// Tells a mistake in an input that was not logged from what the device made of it. One counts only if simulating it
// leaves nothing but rounding.
namespace etscope {

struct OtherInput {
    std::size_t input = 0;
    InputMistake mistake;
    Bindings bindings;    ///< empty for a prompt of another length
    bool isExact = true;  ///< it leaves far less error than quantisers or a narrow dtype could
};

/// About how many simulations a search for a mistake in an image takes.
inline constexpr double passesOfInputSearch = 12;

/// The usual mistake in one of the method's inputs that best gives a trial's outputs, if there is one.
std::optional<OtherInput> findOtherInput(const Trial& trial, std::size_t input);
/// The inputs of another run that best give a trial's outputs, if any do.
std::optional<OtherInput> findOtherRun(const Trial& trial, const std::map<RunId, std::vector<Tensor>>& inputsByRun);
/// For a run that logged only its outputs: the prompt, a token shorter or longer than the graph's, that gives them.
std::optional<OtherInput> findOtherPrompt(const Graph& graph, const StepReplayOptions& options);

/// A graph's run as it would be with these inputs.
Graph withInputs(const Graph& graph, std::span<const Tensor> inputs);

}  // namespace etscope
