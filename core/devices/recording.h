#pragma once

#include <fstream>

#include "core/devices/device.h"
#include "core/devices/run_plan.h"
#include "core/formats/executorch/etdump.h"
#include "core/formats/executorch/run_facts.h"

namespace etscope {

/// What has arrived from a runner so far. Tensors go straight to the debug buffer's file.
class Arrivals {
public:
    explicit Arrivals(Path buffer);

    Dump dump;
    RunFacts facts;

    const Path& bufferPath() const { return path_; }
    std::uint32_t nameIndex(const std::string& name);
    /// Starts a new tensor at an aligned place in the buffer, and returns that.
    std::int64_t startTensor();
    /// Throws an Error if the disk is full, after which it has made room for the capture's other files.
    void append(Bytes bytes);
    /// Takes back the last tensor, which starts there, and counts it as left out.
    void dropFrom(std::int64_t offset);
    /// Cuts off what is left of such tensors at the end of the file.
    void trim();
    /// Writes a tensor that is at hand whole.
    RunFacts::Input addTensor(const Tensor& tensor);

private:
    Path path_;
    std::ofstream buffer_;
    std::uint64_t size_ = 0;
    std::map<std::string, std::uint32_t> indices_;
};

/// All that one kind of runner needs to record a plan on a device, on which it is installed already.
struct RecordingTask {
    const Capture& program;
    const RunRequest& request;
    const RunPlan& plan;
    Device& device;
    const DeviceTask& task;
};

// Whatever goes wrong once the runner has started is the facts' failure. Before that, these throw an Error.
void recordWithOurs(const RecordingTask& work, Arrivals& arrivals);
void recordWithExample(const RecordingTask& work, Arrivals& arrivals);
/// Throws an Error if ExecuTorch's example_runner cannot do what is asked.
void requireExampleCan(const Capture& program, const RunRequest& request, const RunPlan& plan);

/// For a recording that stopped for a reason outside the model. `moment` is such as "in run 2".
RunFacts::Failure brokeOff(const Device& device, std::string_view moment, std::string_view cause);

/// A file with just these bytes in the task's scratch folder.
Path scratchFile(const DeviceTask& task, const char* name, Bytes bytes);

/// Gives each run the times of the median one among its repeats, and moves all blocks in time so that they follow each
/// other. Unless every run has a repeat, the repeats are dropped.
void settleTimes(Arrivals& arrivals);

}  // namespace etscope
