#pragma once

#include "core/diagnosis/examine.h"
#include "core/health/health.h"

namespace etscope::test {

/// Takes captures that are already open through the same examination as the commands do.
inline Diagnosis examined(Comparison::Kind kind, const StudyHandle& reference, const StudyHandle& target,
                          const CompareOptions& options) {
    return examine({kind, reference, target, options, checkHealth(*target).findings});
}

inline Diagnosis compare(const StudyHandle& reference, const StudyHandle& target, const CompareOptions& options = {}) {
    return examined(Comparison::Kind::Captures, reference, target, options);
}

inline Diagnosis verify(const StudyHandle& target, const CompareOptions& options = {}) {
    return examined(Comparison::Kind::Bundled, nullptr, target, options);
}

inline Diagnosis replay(const StudyHandle& target, const CompareOptions& options = {},
                        const StudyHandle& lender = nullptr) {
    return examined(Comparison::Kind::Replay, lender, target, options);
}

}  // namespace etscope::test
