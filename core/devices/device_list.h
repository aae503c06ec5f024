#pragma once

#include <string>
#include <vector>

#include "core/base/progress.h"

namespace etscope {

struct ListedDevice {
    enum class State {
        Ready,
        Untried,  ///< it is only known by name
        Unusable,
    };

    std::string name;  ///< as --on takes it
    State state = State::Ready;
    std::string note;
};

/// "ready", "untried" or "unusable". Stable: scripts test it.
std::string_view nameOf(ListedDevice::State state);

/// What is at hand. It asks adb, and reads the names of hosts from ssh's settings, but contacts none of those.
std::vector<ListedDevice> listDevices(const Progress& progress = Progress::ignored());

/// Removes all that etscope keeps on a device. Throws an Error if that cannot be reached.
void cleanDevice(const std::string& name);

}  // namespace etscope
