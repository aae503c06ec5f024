#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/base/child_process.h"
#include "core/devices/runner_files.h"

namespace etscope {

class Arrivals;
struct RecordingTask;

/// What a device is given for one piece of work.
struct DeviceTask {
    Path scratch;  ///< a folder on this machine, which is removed afterwards
    Path log;      ///< gets what the runner prints
    double seconds = 0;
    Progress& progress;
};

/// Somewhere to run a program. Whatever cannot be done throws an Error that names the device and the cause.
class Device {
public:
    /// How long a file is wanted on the device.
    enum class Stay { Once, Kept };

    explicit Device(std::string name) : name_(std::move(name)) {}
    virtual ~Device() = default;

    /// The device's name, as --on takes it.
    const std::string& name() const { return name_; }
    /// Devices with the same place share a processor, and so must not be timed at once.
    virtual std::string place() const { return "local"; }
    /// The name of what emulates the device; empty for real hardware.
    virtual std::string emulator() const { return {}; }

    /// Reaches the device, and returns its architecture as `uname -m` says it. Nothing is sent to it yet.
    virtual std::string connect(const DeviceTask& task) = 0;
    /// Gets whatever else it needs for that work, before the runner is installed.
    virtual void prepare(const RecordingTask&) {}
    /// The backends that it has whatever the runner links.
    virtual std::vector<std::string> ownBackends() const { return {}; }
    virtual void install(const RunnerFiles& runner, const DeviceTask& task) = 0;
    /// Puts a file within the runner's reach, and returns the path by which that finds it.
    virtual std::string provide(const Path& file, Stay stay, const DeviceTask& task) = 0;

    /// Runs the installed runner on a job, and hands its output over as that arrives.
    virtual ProcessResult stream(const Path& job, const std::function<void(Bytes)>& take, const DeviceTask& task) = 0;
    /// Runs the installed runner with these arguments, in an empty folder of its own. Also returns a folder on this
    /// machine with what it wrote there.
    virtual std::pair<ProcessResult, Path> collect(const std::vector<std::string>& arguments,
                                                   const DeviceTask& task) = 0;
    /// Why the runner ended without a word: a clause such as "the connection was lost".
    virtual std::string explain(const ProcessResult& result, const DeviceTask& task) const;
    /// The last word on a recording before it is written.
    virtual void complete(Arrivals&, const RecordingTask&) {}

    /// Removes from the device what no later run will want. It never throws, since it also follows a failure.
    virtual void tidy(const DeviceTask&) {}
    /// Removes all that etscope keeps on it.
    virtual void clean(const DeviceTask&) {}

private:
    std::string name_;
};

/// For "local", "ssh:HOST", "adb", "adb:SERIAL", "qemu", "qemu:CPU" or "tosa". It runs nothing yet.
/// Throws an Error that lists those forms.
std::unique_ptr<Device> deviceNamed(const std::string& name);

/// Our runner gives a sign of life every second, so after this long the device or the connection is gone.
constexpr double longestSilence = 30;

}  // namespace etscope
