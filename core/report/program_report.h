#pragma once

#include "core/backends/artifacts.h"
#include "core/formats/text/json_writer.h"
#include "core/program/inventory.h"

// What is in a program, for `info`, `check` and the window's overview.
namespace etscope {

/// The tables that describe a program. Those with no rows are left out.
std::vector<Section> programSections(const Capture& capture, const Inventory& inventory);
/// The tables of programSections() as text, cut to their first rows unless `everything` is set.
std::string programText(const Capture& capture, const Inventory& inventory, bool everything);

/// The field `methods`. The inventory is null if there is no program.
void writeMethods(JsonWriter& out, const Capture& capture, const Inventory* inventory);
/// The field `program`.
void writeProgram(JsonWriter& out, const Capture& capture, const Inventory& inventory);

}  // namespace etscope
