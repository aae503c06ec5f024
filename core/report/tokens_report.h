#pragma once

#include "core/base/table.h"
#include "core/compare/tokens.h"

// A generation in words, as a table and as JSON.
namespace etscope {

class JsonWriter;

/// A token's text in quotes, or without a tokenizer its id.
std::string tokenText(const Comparison& comparison, std::int64_t token);
/// Several tokens as one text, cut to its end if it is long; empty if they are not known.
std::string feedText(const Comparison& comparison, const Feed& feed);
/// "step 3 (position 7)".
std::string stepTitle(const Generation::Step& step);
/// "the target chooses X and the reference Y", for a step that flips.
std::string flipClause(const Comparison& comparison, const Generation::Step& step);
/// The mean and the largest KL, and how often the best choice is the same.
std::string generationSentence(const Comparison& comparison, const Generation& generation);
/// A table of at most `most` steps: those from just before the answer on, the first flip and the worst.
Table stepTable(const Comparison& comparison, const Generation& generation, std::size_t most);
/// Writes the field "tokens", unless the generation has no steps.
void writeGeneration(JsonWriter& out, const Comparison& comparison);

}  // namespace etscope
