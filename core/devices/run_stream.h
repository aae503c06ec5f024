#pragma once

#include "core/devices/recording.h"
#include "schema/runner_generated.h"

namespace etscope {

struct PlannedPass {
    wire::runner::PassKind kind;
    int threads = 0;
    int runs = 0;
    double seconds = 0;
};

/// Tensors first, since a model that is wrong may not get far. An emulator is not timed.
std::vector<PlannedPass> passesOf(const RecordingTask& work);

/// Turns the records of our runner into a dump and its facts, as they arrive.
class RunStream {
public:
    RunStream(const RecordingTask& work, Arrivals& arrivals);

    /// Takes any piece of the stream. Throws an Error if that is garbled, or if a tensor cannot be written.
    void take(Bytes bytes);
    /// Whether the runner has said how it ended.
    bool hasEnded() const { return hasEnded_; }
    /// `cause` says why the stream broke off, if it did.
    void finish(const std::string& cause);

private:
    void read(const wire::runner::Record& record);
    void readMachine(const wire::runner::Machine& machine);
    void startPass(const wire::runner::PassStarted& started);
    void startBlock(int call);
    void endBlock();
    void addSpan(const wire::runner::Span& span);
    void addValue(const wire::runner::Logged& logged);
    bool isLeftOut(const DumpValue& value);
    void endPass(const wire::runner::PassEnded& ended);
    void end(const wire::runner::Ended& ended);
    /// "in run 2", "while it loaded the program", and so on.
    std::string moment(int call) const;
    bool logsTensors() const { return passes_[pass_].kind == wire::runner::PassKind::Tensors; }

    const RecordingTask& work_;
    Arrivals& arrivals_;
    std::vector<PlannedPass> passes_;
    Thinning thinning_;
    std::vector<std::uint8_t> waiting_;
    int pass_ = 0;
    int threads_ = 0;
    int call_ = -1;
    int loggedRuns_ = 0;
    DumpBlock block_;
    RunFacts::Call facts_;
    std::int64_t tensorStart_ = -1;
    bool hasStarted_ = false;
    bool hasEnded_ = false;
};

}  // namespace etscope
