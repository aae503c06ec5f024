#pragma once

#include "core/diagnosis/diagnosis.h"

namespace etscope {

/// What headline() says, with the one sentence that matters most apart from the rest.
struct Answer {
    std::string headline;
    std::string cause;
};

/// Splits the headline in two. For a failure, the fault comes before what it did to the outputs.
Answer answerOf(const Diagnosis& diagnosis);
/// The first sentence of a text, and the others.
Answer answerOf(std::string_view text);

}  // namespace etscope
