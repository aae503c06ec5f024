#pragma once

#include "core/devices/device.h"

namespace etscope {

std::unique_ptr<Device> tosaDevice();

}  // namespace etscope
