#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/finding_codes.h"
#include "core/base/ids.h"

namespace etscope {

enum class Severity { Note, Warning, Error };

#define ETSCOPE_ENUMERATOR(name, text, meaning) name,
enum class FindingCode : std::uint8_t { ETSCOPE_FINDING_CODES(ETSCOPE_ENUMERATOR) };

/// Something the user should know.
struct Finding {
    Severity severity = Severity::Warning;
    FindingCode code = FindingCode::MoreFindings;
    std::string message;
    std::string fix;
    std::optional<int> run;
    std::optional<int> instruction;
    std::optional<Side> side;  ///< in a comparison, the capture that it is about
};

using Findings = std::vector<Finding>;

bool hasFinding(const Findings& findings, FindingCode code);

std::string_view nameOf(Severity severity);
/// The name of a code, which is stable, since scripts test it.
std::string_view nameOf(FindingCode code);
/// What a code means, as a sentence without its full stop.
std::string_view describe(FindingCode code);

/// Whether it says that a device was given something else than the files hold.
constexpr bool isOtherInput(FindingCode code) {
    return code == FindingCode::InputDiffers || code == FindingCode::InputLayout;
}

}  // namespace etscope
