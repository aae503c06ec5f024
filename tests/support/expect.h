#pragma once

#include <algorithm>
#include <string>

#include "core/base/error.h"
#include "core/base/finding.h"
#include "core/base/text.h"

/// Qt Test checks that show the whole text when they fail.
#define VERIFY_CONTAINS(text, part)                                    \
    do {                                                               \
        const std::string searched = fmt::format("{}", text);          \
        QVERIFY2(etscope::contains(searched, part), searched.c_str()); \
    } while (false)
#define VERIFY_FAILS(expression, part) VERIFY_CONTAINS(etscope::test::errorOf([&] { (void)(expression); }), part)

namespace etscope::test {

/// The message of the Error that `action` throws.
template <typename Action>
std::string errorOf(Action action) {
    try {
        action();
    } catch (const Error& error) {
        return error.what();
    }
    return "(nothing was thrown)";
}

inline int countOf(const Findings& findings, FindingCode code) {
    return static_cast<int>(
        std::count_if(findings.begin(), findings.end(), [&](const Finding& finding) { return finding.code == code; }));
}

/// The first finding with this code. If there is none, one whose message lists the codes that are there.
inline Finding findingOf(const Findings& findings, FindingCode code) {
    Finding none{.message = "(not among the findings:"};
    for (const Finding& finding : findings) {
        if (finding.code == code) return finding;
        none.message += fmt::format(" {}", nameOf(finding.code));
    }
    none.message += ")";
    return none;
}

}  // namespace etscope::test
