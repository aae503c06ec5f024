#pragma once

#include <optional>
#include <string>
#include <vector>
#include "core/capture/capture.h"
#include "core/profile/statistics.h"

namespace etscope {

/// The times that a score is made of. docs/formats.md describes its file.
struct Baseline {
    static constexpr int version = 1;

    struct Op {
        int instruction = 0;
        std::string name;
        TimeSummary time;  ///< over the steady runs, with the turns of a loop added up
    };
    /// An op with those that count with it, wherever they run; or a module's copies, or a backend's own work.
    struct Layer {
        Op op;
        std::string node;  ///< empty unless it is an op inside a partition
        std::string module;
        std::string kind;  ///< with the module, this finds it in another program
    };
    /// A method, or one of TorchBench's tests.
    struct Entry {
        std::string name;  ///< empty if the capture does not know its only method's
        double median = 0;
        std::int64_t runs = 0;
        std::vector<Op> ops;
        std::vector<Layer> layers;  ///< in the order of their execution
        bool allLayers = false;     ///< else it has only the ops inside partitions
    };

    Path path;
    std::optional<TimeUnit> unit;  ///< none for TorchBench's files
    bool logsTensors = false;
    std::vector<Entry> entries;
};

/// Takes a capture's times. Throws an Error that names the file and the cause.
Baseline baselineOf(const Capture& capture);
/// Reads a saved baseline, a TorchBench config or metrics file, or else a capture. Throws an Error that names the file
/// and the cause.
Baseline loadBaseline(const CaptureRequest& request);
/// Writes the file that loadBaseline() reads. Throws an Error.
void saveBaseline(const Path& path, const Baseline& baseline);

}  // namespace etscope
