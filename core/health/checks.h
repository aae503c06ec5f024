#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/health/health.h"

// The parts of checkHealth().
namespace etscope {

/// Holds each bundled case against the method that it is meant for.
void checkBundledInputs(const Capture& capture, Findings& findings);

/// Finds buffers that the model writes to, and whose first values the program lacks.
void checkInitialState(const Graph& graph, Findings& findings);

inline constexpr const char* sharingCure =
    "Export with MemoryPlanningPass(share_mutable_buffers=True), and load the Module with share_memory_arenas.";

/// Finds a buffer that another method writes to, and of which the run's method has only its first value.
void checkSharedBuffers(const Graph& graph, Findings& findings);

/// Traces a NaN or an infinity in the outputs back to the op where it began.
void checkNonFinite(const Graph& graph, int run, Findings& findings);

/// Finds ops that gave different outputs for the same inputs. Give it every run that logged values.
class RepeatCheck {
public:
    explicit RepeatCheck(const Study& study) : study_(study), equalTo_(study.cases.size(), -1) {}

    void add(const Graph& graph, RunId run);
    void report(Health& health);

private:
    /// One execution of an op, with hashes of what went in and what came out.
    struct Execution {
        std::uint64_t opAndInputs = 0;
        int run = 0;
        int step = 0;
        std::uint64_t outputs = 0;
    };
    struct RunHashes {
        int run = 0;
        std::uint64_t all = 0;
        std::uint64_t inputs = 0;  ///< 0 if not known
    };

    const Study& study_;
    std::vector<int> equalTo_;
    std::map<std::uint64_t, int> firstWithValues_;
    SpillVector<Execution> executions_;
    std::map<std::uint64_t, std::vector<RunHashes>> byOutputs_;
};

/// "#7 convolution.out".
std::string describeStep(const Capture& capture, const Run& run, int step);

}  // namespace etscope
