#pragma once

#include "core/session/op_rows.h"

// Which side, and which suspect, a row's error is laid to.
namespace etscope {

/// The side whose op is painted for a row's error: a suspect's own, and for any other row the side that the diagnosis
/// finds at fault. That is the target unless the reference is known to be wrong. `marked` is the row that the user
/// holds to be the suspect, or -1.
Side sideAtFault(const OpRows& rows, int row, int marked = -1);
/// The suspect that is that row's op, or the quantiser whose damage its result shows; or null.
const Suspect* suspectShownBy(const OpRows& rows, int row);
/// The row whose tensor shows a suspect's damage: its own, or that of its quantiser. -1 if it has none.
int rowOfDamage(const OpRows& rows, const Suspect& suspect);

}  // namespace etscope
