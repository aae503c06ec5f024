#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <set>
#include <utility>
#include "core/base/file.h"
#include "core/base/finding.h"
#include "core/base/progress.h"
#include "core/capture/float_format.h"
#include "core/capture/run.h"
#include "core/capture/time_unit.h"
#include "core/compiled/compiled_partition.h"
#include "core/formats/executorch/program.h"
#include "core/formats/executorch/tensor_data.h"

namespace etscope {

struct Bundle;
struct RunFacts;
struct TestCase;
struct TestSuite;
class Record;

/// The files of a capture. An empty path is a part that is missing, or that is to be found.
struct CaptureFiles {
    Path dump;
    Path buffer;
    Path program;  ///< a .pte or a bundled program
    Path record;
    std::vector<Path> data;              ///< .ptd files
    std::string_view mainRole = "dump";  ///< `dump` may also be a log, loose tensors or a GPU trace
    Path taps;                           ///< says which outputs are inner values; it is only ever found, not named
    Path tokenizer;
    Path runFacts;              ///< what `etscope run` adds to a dump; it is only ever found, not named
    std::vector<Path> outputs;  ///< what a device gave, in place of a dump

    bool operator==(const CaptureFiles&) const = default;
    /// Each part that is there, with a word for its role.
    std::vector<std::pair<std::string_view, Path>> listed() const;
};

/// How to read loose tensors.
struct TensorOptions {
    std::optional<DType> dtype;  ///< these two are for raw bytes
    std::optional<Shape> shape;
    std::optional<double> scale;  ///< integers are dequantised with it; floats only learn their step
    double zeroPoint = 0;
    bool nhwc = false;             ///< tensors of rank 4 are stored as N, H, W, C, and are shown as N, C, H, W
    bool recordedOutputs = false;  ///< take the ETRecord's reference outputs in place of a dump
    Path otherSide;                ///< lends a dtype and a shape to raw bytes that get none elsewhere

    bool operator==(const TensorOptions&) const = default;
};

/// What to open, and the user's answers to what would otherwise be guessed.
struct CaptureRequest {
    Path path;  ///< a folder, an archive, or any one file of the capture
    CaptureFiles files;
    std::string method;
    std::optional<TimeUnit> timeUnit;
    std::optional<int> testCase;
    std::vector<Path> inputs;     ///< the method's inputs, as files or folders, for all runs or run by run
    std::vector<Path> artifacts;  ///< files and folders to search besides the capture's own
    TensorOptions tensors;
    /// Set once an analysis has shown that the ETRecord is another export's. It is then left out, with this finding.
    std::string whyNoRecord;
    /// What every delegate call computes its floats in, whatever the files say.
    std::optional<FloatFormat> precision;
    Path labels;                 ///< the right class for each input
    Path log;                    ///< what a runtime said when the program did not load or run
    std::vector<Path> runtimes;  ///< the libraries that are to run it, or folders or packages of them
    bool ignoresDump = false;    ///< the program is wanted for a new run
    bool mayBeOutdated = false;  ///< its inputs are wanted for one

    bool operator==(const CaptureRequest&) const = default;
};

/// How far a number that was printed as text may lie from the one that the runner held.
struct PrintedDigits {
    double absolute = 0;
    double relative = 0;
};

/// What the ETRecord says of one instruction.
struct InstructionOrigin {
    std::vector<int> nodes;    ///< of the edge graph: a kernel's own, or all those inside a partition
    std::vector<int> lowered;  ///< those nodes in the order in which the partition holds them
    Source source;
    bool isPartition = false;
    bool lacksQuantisers = false;  ///< a pass took them out of the record, and not all could be put back
};

/// One method, joined from whichever of the program, the bundle and the record know it.
struct MethodInfo {
    std::string name;
    const Method* plan = nullptr;
    const TestSuite* suite = nullptr;
    std::shared_ptr<const ExportGraph> graph;
    std::map<int, InstructionOrigin> origins;
    std::set<std::string> writtenBuffers;                       ///< by this method or by any other
    std::map<std::int64_t, std::vector<std::string>> refusals;  ///< the partitioners' reasons, by debug handle
    std::map<int, CompiledPartition> compiled;                  ///< by instruction
    std::map<int, std::string> whyNotCompiled;  ///< for a blob that should hold a graph, and cannot be read
    std::optional<int> ownOutputs;   ///< if it is tapped: how many of its outputs, from the first, are the model's own
    bool outputCountsKnown = false;  ///< else a delegate's outputs were told from its inputs by inference

    bool isTap(std::size_t output) const { return ownOutputs && std::cmp_greater_equal(output, *ownOutputs); }
    /// Null unless that instruction's ops come from its compiled graph.
    const CompiledPartition* compiledAt(int instruction) const;
    /// InnerIds from this one on are not the record's nodes, but those of a compiled graph.
    int recordedCount() const { return graph ? static_cast<int>(graph->nodes.size()) : 0; }
    /// Whether it has a delegate call whose ops are known from no file.
    bool hasOpaqueCall() const;
};

/// Everything recorded for one model on one device. Any part may be missing. It never changes once loaded.
struct Capture {
    enum class Kind {
        Dump,
        Tensors,  ///< loose tensors: each is a step and an output
        PyTorch,  ///< what PyTorch computed at each node of a graph
        Trace,    ///< a GPU profiler's trace by itself
    };

    Kind kind = Kind::Dump;
    bool recovered = false;        ///< it was pieced together from a damaged dump
    bool isPreview = false;        ///< it holds only the events at the start of a long trace's file
    bool isPlanned = false;        ///< there is no dump, and its runs only list what each method would do
    bool hasTappedInputs = false;  ///< its given inputs are those that the device returned
    /// Whether loose tensors are in the order in which they were saved, and not in that of their names.
    bool savedOrder = false;
    bool hasOriginalOutputs = false;  ///< a PyTorch capture's outputs are the model's own, and not the edge graph's
    std::int64_t leftOutBytes = 0;    ///< of results that the recording did not keep, since they can be worked out
    std::optional<PrintedDigits> printed;  ///< set if its outputs were read from text
    CaptureRequest request;
    std::string label;  ///< a short name for people
    CaptureFiles files;
    Path home;  ///< the folder in which they were found, if they were looked for
    std::vector<std::string> names;
    SpillVector<Run> runs;
    SpillVector<Run> loads;
    TimeUnit timeUnit = TimeUnit::Nanoseconds;  ///< a guess, unless knowsTimeUnit()
    std::shared_ptr<const Program> program;
    std::shared_ptr<const Bundle> bundle;
    std::shared_ptr<const Record> record;
    std::vector<Tensor> givenInputs;    ///< those of the first run, then any of the following runs
    std::vector<Tensor> furtherInputs;  ///< in their place, if they are more than the dump's runs can have had
    std::vector<std::int64_t> labels;   ///< for each row of scores of each input; a negative one does not count
    Path labelsFile;
    NamedTensors weights;                                     ///< of a PyTorch capture
    std::vector<std::pair<std::string, std::string>> totals;  ///< from a runner's log: PMU counts and the like
    std::vector<MethodInfo> methods;
    std::shared_ptr<const RunFacts> runFacts;
    /// A copy of this capture with the runs that were made only to be timed, if there are any. This capture's own runs
    /// then have the times of the median one among their repeats.
    std::shared_ptr<const Capture> timingPass;
    Findings findings;  ///< about the files; core/health adds those about the values

    /// The capture whose runs count for statistics of time.
    const Capture& timed() const { return timingPass ? *timingPass : *this; }
    bool timesIncludeLogging(const Run& run) const { return !timingPass && run.isTimed() && !run.tensors.empty(); }
    bool knowsTimeUnit() const { return request.timeUnit || runFacts; }
    /// Whether an emulator ran it, so that its times mean nothing.
    bool isEmulated() const;
    /// Throws an Error if an emulator ran it.
    void requireRealTimes() const;
    /// Sets leftOutBytes, and says so in a finding.
    void noteLeftOut(std::int64_t bytes);
    /// Where its files are.
    Path folder() const;
    const std::string& nameOf(const Step& step) const { return names[step.name]; }
    /// Each of these is null if the capture does not say.
    const MethodInfo* methodOf(const Run& run) const { return run.method < 0 ? nullptr : &methods[run.method]; }
    const Method* planOf(const Run& run) const { return run.method < 0 ? nullptr : methods[run.method].plan; }
    const TestSuite* suiteOf(const Run& run) const { return run.method < 0 ? nullptr : methods[run.method].suite; }
    const Delegate* delegateOf(const Run& run, const Step& call) const;
    const Source* sourceOf(int method, int instruction) const;
    /// How many of a run's outputs, from the first, are the model's own and no taps.
    std::size_t ownOutputsOf(const Run& run) const;
    /// The method that given inputs and outputs are for where no dump says: the one that is named, or else forward,
    /// or else the first. -1 unless it takes inputs.
    int mainMethod() const;
    /// A run in which each instruction of a method's program runs once, and nothing is timed or logged.
    Run plannedRun(int method) const;

    /// The finding that says why the dump cannot be read or is not whole, or why its debug buffer cannot
    /// be trusted; or null.
    const Finding* damage() const;
    /// The finding that says why the dump cannot be read or is not whole, or null. The buffer does not matter to times.
    const Finding* damageToTimes() const;
    /// The message of damage(), or nothing.
    std::string whyDamaged() const { return damage() ? damage()->message : ""; }
    /// The finding that says why tensors have no data, or null.
    const Finding* whyNoData() const;
    /// A step's instruction, as the user knows it. Loose tensors have none.
    std::optional<int> instructionOf(const Step& step) const {
        return kind == Kind::Tensors ? std::nullopt : std::optional(step.instruction);
    }
    /// Throws an Error that says why there are no runs, if there are none.
    void requireRuns() const;
};

using CaptureHandle = std::shared_ptr<const Capture>;

/// Finds, reads and joins a capture's files. Throws an Error if there is nothing to open, or if a file that the
/// request names cannot be used. Trouble with any other file, and a damaged dump, are findings.
CaptureHandle loadCapture(const CaptureRequest& request, Progress& progress = Progress::ignored());

}  // namespace etscope
