#pragma once

#include "core/report/wording.h"
#include "core/session/analysis.h"
#include "tests/support/answers.h"
#include "tests/support/expect.h"

// The captures under tests/data/cases, taken through the same analysis as the commands take them.
namespace etscope::test {

inline CaptureRequest caseRequest(const QString& name) {
    return {dataPath("cases/" + name.toStdString())};
}

inline Diagnosis replayedCase(const QString& name, const CompareOptions& options = {}) {
    return analyse({Comparison::Kind::Replay, {}, caseRequest(name), options}).diagnosis;
}

inline Diagnosis comparedCases(const QString& reference, const QString& target, const CompareOptions& options = {}) {
    return analyse({Comparison::Kind::Captures, caseRequest(reference), caseRequest(target), options}).diagnosis;
}

}  // namespace etscope::test
