#include "core/base/finding.h"

#include <array>

#include <algorithm>
#include "core/base/cause.h"

namespace etscope {
namespace {

#define ETSCOPE_WORDS(name, text, meaning) std::pair<std::string_view, std::string_view>(text, meaning),
constexpr std::array findingWords = {ETSCOPE_FINDING_CODES(ETSCOPE_WORDS)};
constexpr std::array causeWords = {ETSCOPE_CAUSES(ETSCOPE_WORDS)};
constexpr std::array cureWords = {ETSCOPE_CURES(ETSCOPE_WORDS)};

}  // namespace

bool hasFinding(const Findings& findings, FindingCode code) {
    return std::ranges::count(findings, code, &Finding::code) > 0;
}

std::string_view nameOf(Severity severity) {
    return std::array{"note", "warning", "error"}[static_cast<std::size_t>(severity)];
}

std::string_view nameOf(FindingCode code) {
    return findingWords[static_cast<std::size_t>(code)].first;
}

std::string_view describe(FindingCode code) {
    return findingWords[static_cast<std::size_t>(code)].second;
}

std::string_view nameOf(CauseKind kind) {
    return causeWords[static_cast<std::size_t>(kind)].first;
}

std::string_view nameOf(Cure::Action action) {
    return cureWords[static_cast<std::size_t>(action)].first;
}

std::string_view describe(CauseKind kind) {
    return causeWords[static_cast<std::size_t>(kind)].second;
}

}  // namespace etscope
