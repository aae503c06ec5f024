#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/bytes.h"
#include "core/base/spill.h"
#include "core/tensor/tensor.h"

namespace etscope {

class JsonWriter;

/// What `etscope run` knows and an ETDump has no place for. docs/formats.md describes the file.
struct RunFacts {
    static constexpr std::string_view format = "etscope-run";
    static constexpr int version = 1;
    static constexpr const char* fileName = "run.json";
    /// The device on which Arm's reference model computes the Ethos-U calls.
    static constexpr const char* tosaDevice = "tosa";
    static constexpr const char* logName = "runner.log";
    /// Lies beside a capture from when a later run into its folder starts until that has replaced it.
    static constexpr const char* outdatedName = "etscope-outdated.txt";

    struct Machine {
        std::string device;  ///< as --on takes it
        std::string architecture;
        std::string system;
        std::string cpu;
        std::vector<std::string> features;
        std::optional<int> cores;
        std::optional<int> threads;
        std::string emulator;  ///< if there is one, times mean nothing
        std::string runtime;
    };

    struct Input {
        Tensor layout;  ///< not known for a value that is no tensor or number
        std::int64_t offset = 0;
    };

    struct Call {
        std::string method;
        SpillVector<Input> inputs;   ///< in the debug buffer
        std::optional<int> repeats;  ///< for a run that is only timed: the run whose inputs it had
    };

    /// The speed of a pass with no tracer. Times are in nanoseconds.
    struct Speed {
        int threads = 0;
        int runs = 0;
        double load = 0;
        double first = 0;
        double median = 0;
        std::int64_t peakMemory = 0;
        std::optional<double> celsiusBefore;
        std::optional<double> celsiusAfter;
    };

    struct Failure {
        std::string message;
        std::optional<int> instruction;  ///< that was running
        bool isModels = false;           ///< the model crashed or was refused, and was not stopped from outside
        bool whileTiming = false;        ///< all runs with tensors were whole by then
    };

    std::string dump;                ///< the checksum of the dump that they belong to
    std::vector<std::string> files;  ///< those of the program that ran, of any bundle around it, and of its weights
    Machine machine;
    bool bundledInputs = false;
    std::int64_t leftOutBytes = 0;  ///< of ops' results that can be worked out again, and were not kept
    SpillVector<Call> runs;         ///< one for each of the dump's inferences
    std::vector<Speed> speeds;
    std::optional<Failure> failure;

    /// Whether the run had that content. True of any, if the files are not known.
    bool had(Bytes content) const;
};

/// Reads a run.json. Returns nothing for another program's file. Throws an Error that gives the cause.
std::optional<RunFacts> readRunFacts(Bytes bytes);
std::string writeRunFacts(const RunFacts& facts);
/// The fields `device`, `speeds` and `failure`, which commands print too.
void writeDeviceFields(JsonWriter& out, const RunFacts& facts);

}  // namespace etscope
