#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace etscope {

enum class Severity { Note, Warning, Error };

/// Something the user should know. Codes are stable: scripts test them.
struct Finding {
    Severity severity = Severity::Warning;
    std::string code;
    std::string message;
    std::string fix;
    std::optional<int> run;
    std::optional<int> instruction;
};

using Findings = std::vector<Finding>;

constexpr std::string_view nameOf(Severity severity) {
    switch (severity) {
    case Severity::Note: return "note";
    case Severity::Warning: return "warning";
    default: return "error";
    }
}

}  // namespace etscope
