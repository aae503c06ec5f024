#pragma once

#include <vector>

#include "core/capture/capture.h"
#include "core/formats/executorch/etdump.h"

namespace etscope {

/// Gives tensors to runs that were salvaged from a damaged dump. The program says what each step logged, and so how
/// the buffer is laid out. `survivors` are the values whose tables are still in the dump, in order.
/// Unless the buffer can be read in exactly one way, it changes nothing and throws an Error that gives the cause.
void recoverTensors(Capture& capture, const std::vector<DumpValue>& survivors, const FileHandle& buffer);

/// Whether logging this tensor damages a stock runtime's dump.
bool damagesDump(const Tensor& tensor);

}  // namespace etscope
