#pragma once

#include "core/devices/device.h"

namespace etscope {

/// The backend whose calls that device runs.
inline constexpr const char* ethosBackend = "EthosUBackend";

std::unique_ptr<Device> tosaDevice();

}  // namespace etscope
