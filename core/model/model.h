#pragma once

#include <map>
#include <mutex>
#include <tuple>

#include "core/model/graph.h"

namespace etscope {

/// An op, whichever run executes it: an instruction of a method and, inside a partition, a node.
struct OpId {
    int method = -1;
    int instruction = -1;
    InnerId inner;

    bool operator==(const OpId&) const = default;
    bool operator<(const OpId& other) const {
        return std::tuple<int, int, int>(method, instruction, inner) <
               std::tuple<int, int, int>(other.method, other.instruction, other.inner);
    }
};

/// One execution of an op.
struct OpRef {
    RunId run;
    int step = -1;
    InnerId inner;

    bool exists() const { return step >= 0; }
    /// For an op inside a partition, the delegate call.
    const Step& in(const Capture& capture) const { return capture.runs[run].steps[step]; }
    OpId id(const Capture& capture) const { return {capture.runs[run].method, in(capture).instruction, inner}; }
    OpRef call() const { return {run, step}; }
    bool operator<(const OpRef& other) const {
        return std::tuple<int, int, int>(run, step, inner) <
               std::tuple<int, int, int>(other.run, other.step, other.inner);
    }
};

/// "aten::add.out", or a backend's id.
const std::string& nameOf(const Capture& capture, OpRef op);
/// Each is null if the capture does not say. Only an op inside a partition has a node.
const Source* sourceOf(const Capture& capture, OpId op);
const ExportNode* nodeOf(const Capture& capture, OpId op);
/// The graph that lists an op inside a partition: the ETRecord's if that has the op, and else the compiled one.
const ExportGraph& graphOf(const Capture& capture, OpId op);
/// The ops that give a tensor inside a delegate call, in order: those of the ETRecord, also where the backend folded
/// them away, and then those that only the compiled graph has. Empty for a kernel, and if no file tells.
std::vector<InnerId> opsInside(const Capture& capture, OpId call);
/// The names of the ops inside a delegate call, without those that only pass values on.
std::vector<std::string> workInside(const Capture& capture, OpId call);

/// One method of a capture, which must outlive it. It needs no run. Any thread may use it.
class Model {
public:
    /// Method -1 stands for the runs of which no method is known.
    Model(const Capture& capture, int method) : capture_(capture), method_(method) {}

    /// Built once for each path through the method.
    std::shared_ptr<const Dataflow> dataflow(const Run& run, Partitions partitions = Partitions::Expanded) const;
    /// A run in which each instruction runs once, and nothing is timed or logged.
    /// Throws an Error if there is no program, or the method has control flow.
    const Run& plannedRun() const;

private:
    const Capture& capture_;
    int method_;
    mutable std::recursive_mutex mutex_;
    mutable std::map<std::pair<std::uint64_t, Partitions>, std::shared_ptr<const Dataflow>> paths_;
    mutable std::optional<Run> planned_;
};

}  // namespace etscope
