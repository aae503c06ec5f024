#pragma once

#include "core/backends/artifacts.h"
#include "core/formats/text/json_writer.h"
#include "core/program/inventory.h"

// What is in a program, for `info`, `check` and the window's overview.
namespace etscope {

/// Tables with no rows are left out.
std::vector<Section> programSections(const Capture& capture, const Inventory& inventory);
/// The first rows of each, or all.
std::string programText(const Capture& capture, const Inventory& inventory, bool everything);

/// The field `methods`. The inventory is null if there is no program.
void writeMethods(JsonWriter& out, const Capture& capture, const Inventory* inventory);
/// The field `program`.
void writeProgram(JsonWriter& out, const Capture& capture, const Inventory& inventory);

}  // namespace etscope
