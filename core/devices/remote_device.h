#pragma once

#include "core/devices/device.h"

namespace etscope {

/// `host` is whatever the user's ssh takes, such as an alias or user@board. It may end with a port: board:2222.
std::unique_ptr<Device> sshDevice(const std::string& host);
/// With no serial number, adb chooses: the only device, or the one in ANDROID_SERIAL.
std::unique_ptr<Device> adbDevice(const std::string& serial);

}  // namespace etscope
