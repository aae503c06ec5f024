#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/model/graph.h"
#include "core/ops/array.h"

// What an app makes of an input by mistake. docs/verdicts.md lists the mistakes.
namespace etscope {

struct InputMistake {
    std::string clause;  ///< "is divided by 255"
    std::string cure;    ///< a sentence
    bool isLayout = false;
    /// Whether the values that were meant look like those that the mistake is made with.
    bool isPlausible = true;
    /// What the app would have given. It is empty for a mistake that was read from the values themselves.
    std::function<Array()> make;
    int tokensAdded = 0;  ///< before a prompt; -1 if it lost one
};

/// The usual mistakes that can be made with that input of a run, which should have been `meant`. They keep its shape.
/// The graph must outlive them.
std::vector<InputMistake> usualMistakes(const Graph& graph, std::size_t input, const Tensor& meant);

/// The mistake that turns `meant` into `seen`, if one leaves no more than rounding, or half a `step`.
std::optional<InputMistake> mistakeBetween(const Graph& graph, std::size_t input, const Tensor& meant,
                                           const Tensor& seen, double step);

/// The mistake, if `seen` are the tokens that were meant without the first, or with one more before them.
std::optional<InputMistake> shiftOfTokens(std::span<const std::int64_t> meant, std::span<const std::int64_t> seen);

/// Prompts that lack the first of those tokens, or have a start token before them. Empty unless they are token ids.
std::vector<std::vector<std::int64_t>> shiftedPrompts(const Capture& capture, const Tensor& meant);

}  // namespace etscope
