#pragma once

#include "core/report/answer.h"
#include "core/session/advice.h"
#include "core/session/document.h"

namespace etscope {

/// What the window's banner says.
struct DocumentSummary {
    Verdict verdict = Verdict::NothingCompared;  ///< for the colour
    std::string word;
    std::string sentence;            ///< as the commands word it, for a report
    std::vector<StageCheck> stages;  ///< empty if none was looked into
    Answer answer;                   ///< the sentence for the banner, which names no flag
    std::vector<Control> controls;   ///< those that it advises
    bool isTiming = false;           ///< there is no verdict, since only times were logged
};

DocumentSummary summaryOf(const Document& document);

/// A known exception is neither green nor red.
inline Verdict colourOf(CellVerdict verdict) {
    return verdict == CellVerdict::Pass ? Verdict::Pass
           : isAccepted(verdict)        ? Verdict::NothingCompared
                                        : Verdict::Fail;
}

/// Whether nothing stands for a reference: no capture, expected outputs, replay or simulation.
bool lacksReference(const Document& document);
/// The reference's label, or "no reference" where nothing stands for one.
std::string referenceTitle(const Document& document);
/// "Reference: cpu, run 0. Target: phone, run 0."
std::string sidesSentence(const Document& document, RunIds runs = {});

}  // namespace etscope
