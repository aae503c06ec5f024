#pragma once

#include "core/rules/rules.h"

namespace etscope {

/// "EXPECTED FAIL", and so on.
std::string verdictWord(CellVerdict verdict);
std::string reasonsOf(const std::vector<int>& chosen, const std::vector<Rule>& rules);
/// The reasons of the rules that shaped the verdict, and what the others leave standing. May be empty.
std::string rulingSentence(const Ruling& ruling, const std::vector<Rule>& rules);

}  // namespace etscope
