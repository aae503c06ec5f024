#pragma once

#include "core/devices/run_request.h"

namespace etscope {

/// One inference to make.
struct PlannedCall {
    const Method* method = nullptr;
    std::vector<Tensor> inputs;  ///< each in the memory order that the method reads
    int number = 0;              ///< among the calls of its method, so for bundled inputs the test case
    bool takesToken = false;     ///< its first input is to be the likeliest token of the call before
};

/// The calls of a run, in order. It points into the program's capture.
struct RunPlan {
    std::vector<PlannedCall> calls;
    bool isBundled = false;
    bool keepsState = false;
    std::vector<std::int64_t> stopTokens;
};

/// The request's program, with the files that belong to it and the inputs that are given as tensors.
/// Throws an Error if there is none, or if it is not whole.
CaptureHandle loadProgramToRun(const RunRequest& request, Progress& progress);

/// Takes the prompt, or else the given inputs, or else the bundled ones, or else those that an earlier run logged
/// beside the program. Throws an Error if there are none, or if they are not what the method takes.
RunPlan planRun(const Capture& program, const RunRequest& request);

/// A call's input as ExecuTorch describes it, where a complex number is one element.
struct RuntimeLayout {
    RuntimeLayout(const PlannedCall& call, std::size_t slot);

    ProgramValue::Kind kind;
    std::int8_t dtype;
    std::vector<std::int32_t> sizes;
    std::vector<std::uint8_t> order;
};

}  // namespace etscope
