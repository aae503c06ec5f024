#pragma once

#include "core/model/op_address.h"
#include "core/taps/sites.h"

// Rewrites a program so that inner values are further outputs. docs/methods.md gives the method.
namespace etscope {

struct TapChoice {
    static constexpr std::uint64_t usualBytes = std::uint64_t{64} << 20U;

    std::vector<OpAddress> ops;  ///< whose results to return
    /// Ops to be judged alone, so that what they read is returned too. With neither list, all are.
    std::vector<OpId> suspects;
    std::uint64_t mostBytes = usualBytes;
};

struct TapResult {
    int method = 0;
    std::size_t ownOutputs = 0;
    std::vector<TapSite> taps;
    std::size_t wanted = 0;  ///< before the budget took its share
    std::uint64_t bytes = 0;
};

/// Writes model.pte and taps.json into a folder, for the capture's main method. The budget thins out all taps but those
/// of named ops evenly. Throws an Error that names the program and the cause, and then writes nothing.
TapResult writeTappedProgram(const Capture& capture, const TapChoice& choice, const Path& folder);

/// "input 0", "convolution_3", or for a kernel "#12".
std::string nameOfTap(const Capture& capture, const TapSite& site);

}  // namespace etscope
