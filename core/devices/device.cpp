#include "core/devices/device.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/devices/local_device.h"
#include "core/devices/remote_device.h"
#include "core/devices/tosa_device.h"

namespace etscope {

std::string Device::explain(const ProcessResult& result, const DeviceTask& task) const {
    const std::string said = lastLineOf(task.log);
    return fmt::format("the runner {}{}", describeEnd(result, task.seconds), said.empty() ? "" : ", and said: " + said);
}

std::unique_ptr<Device> deviceNamed(const std::string& name) {
    const std::size_t colon = name.find(':');
    const std::string kind = name.substr(0, colon);
    const std::string which = colon == std::string::npos ? "" : name.substr(colon + 1);
    // ssh hands the name of a host to the shell of a ProxyCommand, and would take a leading dash for an option.
    const auto isPlain = [](unsigned char letter) {
        return std::isalnum(letter) != 0 || std::string_view("._-@:,=[]+").find(letter) != std::string_view::npos;
    };
    const bool isName = !which.empty() && !which.starts_with('-') && std::ranges::all_of(which, isPlain);
    if (name == "local") return std::make_unique<LocalDevice>(name);
    if (name == "tosa") return tosaDevice();
    if (kind == "ssh" && isName) return sshDevice(which);
    if (kind == "adb" && (isName || name == kind)) return adbDevice(which);
    if (kind == "qemu" && (isName || name == kind)) return qemuDevice(which);
    fail("\"{}\" is no device. It can be local, ssh:HOST, adb, adb:SERIAL, qemu, qemu:CPU or tosa.", printable(name));
}

}  // namespace etscope
