#pragma once

#include "core/devices/device.h"

namespace etscope {

/// This machine. Files stay where they are.
class LocalDevice : public Device {
public:
    using Device::Device;

    std::string connect(const DeviceTask& task) override;
    void install(const RunnerFiles& runner, const DeviceTask& task) override;
    std::string provide(const Path& file, Stay stay, const DeviceTask& task) override;
    ProcessResult stream(const Path& job, const std::function<void(Bytes)>& take, const DeviceTask& task) override;
    std::pair<ProcessResult, Path> collect(const std::vector<std::string>& arguments, const DeviceTask& task) override;

protected:
    /// The words that start the runner.
    virtual std::vector<std::string> command() const;

private:
    RunnerFiles runner_;
    int collections_ = 0;
};

/// An Arm processor under QEMU's emulation of one process. With no name, it is a Neoverse N1.
std::unique_ptr<Device> qemuDevice(const std::string& cpu);
/// Empty if it is not installed.
Path qemuProgram();

}  // namespace etscope
