#pragma once

#include "core/capture/capture.h"

namespace etscope {

/// Gives a module and a source to the products that a late pass rebuilt without a debug handle, as it does each
/// `linear`. They stand for the record's products that no instruction has, in order, if all their sizes agree.
/// An embedding that such a pass packed is placed in that way too.
void placeProductsWithoutHandles(MethodInfo& method);

}  // namespace etscope
