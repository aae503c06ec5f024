#pragma once

#include "core/profile/layer_changes.h"

namespace etscope {

/// A module with all that it holds, or one layer.
struct FlameFrame {
    std::string name;
    std::string module;
    int parent = -1;
    int depth = 0;
    int layer = -1;    ///< in the target's layers; -1 for a module
    double start = 0;  ///< children lie side by side from their parent's start, in the order of their execution
    double time = 0;
    std::optional<double> before;  ///< the reference's time, where there is one
    bool changed = false;          ///< it is or holds a layer whose change is not known to be noise
    /// The reference's time and the target's, as they are named. Medians do not add up, so the root has those of the
    /// whole run, which are not the sum of its layers'.
    std::array<double, 2> named = {NAN, NAN};
};

/// The frames of a profile's flame graph: the root first, and each parent before its children. A module with only one
/// op is one frame. With a `change`, the layers are its groups.
std::vector<FlameFrame> flameOf(const TimeProfile& profile, const ProfileChange* change = nullptr);

}  // namespace etscope
