#pragma once

#include <string>
#include <vector>

#include "core/base/file.h"

namespace etscope {

/// A program that runs models, with the files that must go to a device with it.
struct RunnerFiles {
    enum class Kind { Ours, Example };

    Kind kind = Kind::Ours;
    Path program;
    std::vector<Path> libraries;  ///< all that lie beside it
    Path loader;                  ///< the one of them that starts it; empty if the device's own does
    std::string architecture;     ///< as `uname -m` says it; empty for a script

    /// Whether all of ExecuTorch that it uses is in these files, so that they tell which kernels it has.
    bool isSelfContained() const;
    std::vector<Path> all() const;
};

/// Where etscope keeps its runner for that architecture. It may not be there.
Path carriedRunner(const std::string& architecture);

/// The user's own, if `own` names one, and else the one that etscope carries.
/// Throws an Error if there is none, or if it is for another architecture.
RunnerFiles chooseRunner(const Path& own, const std::string& architecture);

}  // namespace etscope
