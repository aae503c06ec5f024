#pragma once

#include "core/session/document.h"

namespace etscope {

/// What the window's banner says.
struct DocumentSummary {
    Verdict verdict = Verdict::NothingCompared;  ///< for the colour
    std::string word;
    std::string sentence;
    std::vector<StageCheck> stages;  ///< empty if none was looked into
};

DocumentSummary summaryOf(const Document& document);

/// A known exception is neither green nor red.
inline Verdict colourOf(CellVerdict verdict) {
    return verdict == CellVerdict::Pass ? Verdict::Pass
           : isAccepted(verdict)        ? Verdict::NothingCompared
                                        : Verdict::Fail;
}

/// "Reference: cpu, run 0. Target: phone, run 0."
std::string sidesSentence(const Document& document, RunIds runs = {});

}  // namespace etscope
