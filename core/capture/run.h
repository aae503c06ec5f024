#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <algorithm>
#include "core/base/spill.h"
#include "core/formats/executorch/program.h"
#include "core/tensor/tensor.h"

namespace etscope {

enum class Track : std::uint8_t {
    Host,
    Backend,  ///< a backend's events that lie within their delegate call
    Device,   ///< a backend's events on a clock of their own, moved to start with their delegate call
    Counter,  ///< a backend's counts, stored as events: `end - start` is the count
};

/// One span of time. On each track, spans nest and siblings do not overlap, unless the dump says otherwise.
struct Event {
    std::int64_t start = 0;  ///< ticks, with 32-bit counters unwrapped
    std::int64_t end = 0;
    std::int64_t self = 0;   ///< the duration less that of its children
    std::uint32_t name = 0;  ///< index into Capture::names
    std::int32_t parent = -1;
    std::int32_t step = -1;  ///< the step during which it happened
    std::uint16_t depth = 0;
    Track track = Track::Host;

    std::int64_t duration() const { return end - start; }
};

/// One execution of one instruction. In a loop an instruction has several.
struct Step {
    std::int32_t instruction = 0;
    std::uint32_t occurrence = 0;
    std::uint32_t name = 0;         ///< index into Capture::names
    std::int32_t event = -1;        ///< its OPERATOR_CALL or DELEGATE_CALL; -1 if it was not timed
    std::uint32_t firstTensor = 0;  ///< its logged inputs, then its outputs, start here in Run::tensors
    std::uint32_t inputCount = 0;   ///< only delegates log inputs
    std::uint32_t outputCount = 0;
    OpKind kind = OpKind::Kernel;

    /// Whether it computes something, unlike a jump, move or free.
    bool isOp() const { return kind == OpKind::Kernel || kind == OpKind::Delegate; }
};

/// A tensor that a backend logged from inside a partition.
struct BackendTensor {
    int step = -1;
    std::string name;
    Tensor tensor;
};

struct Allocation {
    std::string allocator;
    std::uint64_t bytes = 0;
    std::int64_t time = 0;  ///< the end of the event before it: the dump records no time
};

/// One inference, or one load of a method.
struct Run {
    std::string name;
    SpillVector<Event> events;
    SpillVector<Step> steps;
    SpillVector<Tensor> tensors;
    SpillVector<Tensor> inputs;   ///< the program's, if PyTorch or etscope's runner logged them, or it is planned
    SpillVector<Tensor> outputs;  ///< the program's
    std::vector<BackendTensor> backendTensors;
    std::vector<Allocation> allocations;
    std::vector<std::pair<std::uint32_t, std::string>> metadata;  ///< what backends attached to events, by their index
    std::int64_t start = 0;
    std::int64_t end = 0;
    int executeEvent = -1;     ///< its Method::execute
    bool complete = true;      ///< false if it stopped at its last step, whose logged values then mean nothing
    bool interrupted = false;  ///< it was stopped from outside, so its last step is not to blame
    int recordedCase = -1;
    std::string recordedMethod;
    std::uint64_t structure = 0;  ///< a hash of the steps' instructions and names
    int method = -1;              ///< index into Capture::methods, if known
    bool methodGuessed = false;

    std::span<const Tensor> inputsOf(const Step& step) const {
        return std::span(tensors).subspan(step.firstTensor, step.inputCount);
    }
    std::span<const Tensor> outputsOf(const Step& step) const {
        return std::span(tensors).subspan(step.firstTensor + step.inputCount, step.outputCount);
    }
    std::vector<Tensor> copyOfInputs() const { return {inputs.begin(), inputs.end()}; }
    std::int64_t duration() const { return executeEvent >= 0 ? events[executeEvent].duration() : end - start; }
    /// Empty if the event has none.
    std::string_view metadataOf(std::size_t event) const {
        const auto found = std::partition_point(metadata.begin(), metadata.end(),
                                                [&](const auto& each) { return each.first < event; });
        return found != metadata.end() && found->first == event ? std::string_view(found->second) : std::string_view();
    }
    bool hasLoggedInputs() const { return isTimed() && !inputs.empty(); }
    bool isTimed() const { return !events.empty(); }
    /// Whether no tensor of an op was logged, so that only a simulation of the whole way can judge it.
    bool hasOnlyOutputs() const { return tensors.empty() && !outputs.empty(); }
    bool hasValues() const { return !tensors.empty() || !outputs.empty(); }
};

/// Whether a step has this name only because the dump does not say which op or backend it ran.
inline bool isPlaceholder(std::string_view name) {
    return name == "OPERATOR_CALL" || name == "DELEGATE_CALL" || name == "unnamed";
}

}  // namespace etscope
