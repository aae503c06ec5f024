#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/file.h"
#include "core/base/finding.h"
#include "core/base/progress.h"
#include "core/capture/run.h"
#include "core/capture/time_unit.h"
#include "core/formats/bundle.h"
#include "core/formats/etrecord.h"
#include "core/formats/program.h"

namespace etscope {

/// The files of a capture. An empty path is a part that is missing, or that is to be found.
struct CaptureFiles {
    Path dump;
    Path buffer;
    Path program;  ///< a .pte or a bundled program
    Path record;
    std::vector<Path> data;  ///< .ptd files

    /// Each part that is there, with a word for its role.
    std::vector<std::pair<std::string_view, Path>> listed() const;
};

/// What to open, and the user's answers to what would otherwise be guessed.
struct CaptureRequest {
    Path path;  ///< a folder, or any one file of the capture
    CaptureFiles files;
    std::string method;
    std::optional<TimeUnit> timeUnit;
    std::optional<int> testCase;
    std::vector<Path> inputs;  ///< the method's inputs, as .npy or raw bytes
};

/// What the ETRecord says of one instruction.
struct InstructionOrigin {
    std::vector<int> nodes;  ///< of the edge graph: a kernel's own, or all those inside a partition
    Source source;
};

/// One method, joined from whichever of the program, the bundle and the record know it.
struct MethodInfo {
    std::string name;
    const Method* plan = nullptr;
    const TestSuite* suite = nullptr;
    std::shared_ptr<const ExportGraph> graph;
    std::map<int, InstructionOrigin> origins;
    bool outputCountsKnown = false;  ///< else a delegate's outputs were told from its inputs by inference
};

/// Everything recorded for one model on one device. Any part may be missing. It never changes once loaded.
struct Capture {
    CaptureRequest request;
    std::string label;  ///< a short name for people
    CaptureFiles files;
    std::vector<std::string> names;
    std::vector<Run> runs;
    std::vector<Run> loads;
    TimeUnit timeUnit = TimeUnit::Nanoseconds;  ///< a guess, unless the request gives it
    std::shared_ptr<const Program> program;
    std::shared_ptr<const Bundle> bundle;
    std::shared_ptr<const Record> record;
    std::vector<Tensor> givenInputs;
    std::vector<MethodInfo> methods;
    Findings findings;  ///< about the files; analysis/health.h adds those about the values

    const std::string& nameOf(const Step& step) const { return names[step.name]; }
    /// Each of these is null if the capture does not say.
    const MethodInfo* methodOf(const Run& run) const { return run.method < 0 ? nullptr : &methods[run.method]; }
    const Method* planOf(const Run& run) const { return run.method < 0 ? nullptr : methods[run.method].plan; }
    const TestSuite* suiteOf(const Run& run) const { return run.method < 0 ? nullptr : methods[run.method].suite; }
    const Source* sourceOf(int method, int instruction) const;

    /// The finding that says why the dump cannot be read, or null.
    const Finding* damage() const;
    /// Throws an Error that says why there are none.
    void requireRuns() const;
};

using CaptureHandle = std::shared_ptr<const Capture>;

/// Finds, reads and joins a capture's files. Throws an Error if there is nothing to open, or if a file that the
/// request names cannot be used. Trouble with any other file, and a damaged dump, are findings.
CaptureHandle loadCapture(const CaptureRequest& request, Progress& progress = Progress::ignored());

}  // namespace etscope
