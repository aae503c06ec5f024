#pragma once

#include <string>
#include <string_view>
#include <vector>

// The part of the manual that the program makes from its own tables.
namespace etscope {

std::vector<std::string_view> referenceTopics();
/// Markdown for one topic, or for all if it is empty.
std::string referenceText(std::string_view topic);

}  // namespace etscope
