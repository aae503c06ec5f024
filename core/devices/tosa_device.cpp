#include "core/devices/tosa_device.h"

#include "core/base/error.h"

namespace etscope {

std::unique_ptr<Device> tosaDevice() {
    fail("This etscope cannot run on tosa.");
}

}  // namespace etscope
