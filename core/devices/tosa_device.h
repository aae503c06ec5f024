#pragma once

#include "core/devices/device.h"

namespace etscope {

/// The backend whose calls the device "tosa" runs.
inline constexpr const char* ethosBackend = "EthosUBackend";

std::unique_ptr<Device> tosaDevice();

}  // namespace etscope
