#include "core/rules/ruling_words.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"

namespace etscope {

std::string reasonsOf(const std::vector<int>& chosen, const std::vector<Rule>& rules) {
    std::vector<std::string> parts;
    for (const int index : chosen) {
        const Rule& rule = rules[index];
        parts.push_back(fmt::format("Rule in line {}, {}: {}{}{}", rule.line, nameOf(rule.action), rule.reason,
                                    rule.link.empty() ? "" : " (" + rule.link + ")",
                                    rule.link.empty() && rule.reason.ends_with('.') ? "" : "."));
    }
    return join(parts, " ");
}

std::string verdictWord(CellVerdict verdict) {
    return std::array{
        "PASS", "FAIL", "SKIP", "EXPECTED FAIL", "UNEXPECTED PASS", "ERROR"}[static_cast<std::size_t>(verdict)];
}

std::string rulingSentence(const Ruling& ruling, const std::vector<Rule>& rules) {
    const std::string reasons = reasonsOf(ruling.applied, rules);
    return reasons + (reasons.empty() || ruling.note.empty() ? "" : " ") + ruling.note;
}

}  // namespace etscope
