#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace etscope {

/// What etscope's Python package saw of an export, and keeps in the ETRecord. docs/formats.md describes it.
struct ExportNotes {
    static constexpr const char* entry = "etscope_constants";
    static constexpr int version = 1;

    /// Why partitioners did not take an op, by its method and its debug handle.
    std::map<std::string, std::map<std::int64_t, std::vector<std::string>>> refusals;
    /// A sentence on the first stage or pass that changed the outputs, or at which checking that had to end.
    std::string firstPass;
    bool passIsAtFault = false;
};

/// Throws an Error that gives the cause.
ExportNotes readExportNotes(std::string_view json);

}  // namespace etscope
