#pragma once

// ExecuTorch's headers. One of them declares FlatBuffers' vector as its own release of that library has it, which may
// not be ours. It only points to one, so any namespace will do for it.
#define flatbuffers executorch_flatbuffers
#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <executorch/runtime/core/event_tracer.h>
#include <executorch/runtime/platform/runtime.h>
#undef flatbuffers

namespace etscope::runner {

namespace et = executorch::runtime;
using executorch::aten::Tensor;
using executorch::extension::TensorPtr;

}  // namespace etscope::runner
