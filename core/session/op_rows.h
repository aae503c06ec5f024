#pragma once

#include <array>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "core/diagnosis/diagnosis.h"
#include "core/session/op_times.h"
#include "core/session/outline.h"

namespace etscope {

/// A run of each side; none for a side that is not there.
using RunIds = std::array<RunId, 2>;

/// Ops of the two sides that do the same work, in groups as small as the files allow, and how their time changed.
struct RowChange {
    TimeChange time;
    std::array<std::vector<OpId>, 2> ops;
    RunIds runs;   ///< in which they ran
    int row = -1;  ///< that shows it; none if it cannot be laid to one op
};

/// The time of a module on each side, as the flame graph has it.
struct ModuleChange {
    std::array<double, 2> times{};
    bool changed = false;
};

/// One thing that can be selected: an op, also inside a partition; a program output; or a weight that differs.
/// It points into its Comparison.
struct OpRow {
    enum class Kind { Op, Output, Weight };

    Kind kind = Kind::Op;
    std::string key;           ///< names it across reloads
    std::array<OpRef, 2> ops;  ///< the reference's and the target's; either may not exist
    int instruction = -1;
    std::string name;
    std::string node;     ///< inside a partition: its name in the ETRecord
    std::string backend;  ///< "CPU" for a kernel
    const Source* source = nullptr;
    std::string module;                   ///< that it belongs with
    int partition = -1;                   ///< the row of the partition that holds it
    int opsInside = 0;                    ///< how many of the rows that follow it lie inside it
    std::vector<const OpPair*> pairs;     ///< a partition may have one for each output
    const OpPair* pair = nullptr;         ///< the worst of them
    const TensorPair* tensors = nullptr;  ///< the worst
    const Suspect* suspect = nullptr;
    const OutputPair* output = nullptr;
    const WeightPair* weight = nullptr;
    const SkippedOp* skipped = nullptr;
    const PartitionCheck* check = nullptr;
    const RowChange* timeGroup = nullptr;     ///< the change that it shows
    const RowChange* sharedTime = nullptr;    ///< that, or else the one that it is a part of
    std::array<double, 2> time = {NAN, NAN};  ///< in each side's ticks: the median, and in a trace the total
    std::int64_t calls = 0;                   ///< in a trace
    double cycles = NAN;                      ///< the target's, as a compiler estimated or an NPU counted them
    bool unmatched = false;
    bool unverified = false;  ///< it is only simulated and its partition is wrong, so it has no figures
    bool candidate = false;   ///< its partition is wrong, and it may be why

    /// The side that stands for it: the target if it has one.
    Side side() const { return ops[Target].exists() || kind == Kind::Output ? Target : Reference; }
    double relativeError() const { return tensors ? tensors->diff.relativeError() : NAN; }
    double decibels() const { return snrAt(relativeError()); }
    bool isSimulated() const { return tensors && (tensors->target.isSimulated() || tensors->reference.isSimulated()); }
    /// "#4 convolution", "stem.act (relu)", "relu in #0", "output 0" or a weight's name.
    std::string label() const;
};

struct LayerChange;
struct ProfileChange;

/// Every row of a comparison, in the target's order.
class OpRows {
public:
    explicit OpRows(const Diagnosis& comparison);
    /// `work` is what each side's backends did inside their partitions. Either may be null.
    OpRows(const Diagnosis& comparison, std::array<const BackendWork*, 2> work);
    OpRows(const OpRows&) = delete;
    OpRows& operator=(const OpRows&) = delete;

    const Diagnosis& comparison() const { return diagnosis_; }
    int size() const { return static_cast<int>(rows_.size()); }
    auto begin() const { return rows_.begin(); }
    auto end() const { return rows_.end(); }
    const OpRow& operator[](int row) const { return rows_[row]; }
    /// Null for the reference if it is not a capture.
    const Capture* capture(Side side) const { return captures_[side]; }

    const Homes& homes(Side side) const { return *homes_[side]; }
    /// An op's median time, or its duration in the run that was chosen. NaN if it was not timed.
    double timeOf(Side side, OpRef op) const;
    /// The times of a side's ops. That side must be a capture.
    const OpTimes& times(Side side) const { return *times_[side]; }
    /// Null unless the sides were compared layer by layer, and the module holds several layers.
    const ModuleChange* changeOf(const std::string& module) const;
    /// Whether there are changes in time, from too few runs to tell them from noise.
    bool hasTooFewRuns() const;
    /// What the row's change is made of, run by run; with no change, each execution of its op. In the target's ticks.
    std::array<std::vector<double>, 2> durationsOf(const OpRow& row) const;
    /// The op that a backend's event stands for; none if that is not known.
    InnerId opOfEvent(Side side, const Run& run, int event) const;

    /// The row of an op. Every overload gives -1 if there is no such row.
    int find(Side side, int method, int instruction, std::uint32_t occurrence = 0, InnerId inner = {}) const;
    int find(Side side, OpRef op) const;
    int find(const std::string& key) const;
    /// The row of the target's op at that address.
    int find(const OpAddress& op) const;
    /// What the window opens on: the diagnosis's focus, or else the slowest op.
    int answer() const;

private:
    void add(OpRow row);
    void addSuspects();
    void addOps();
    void leadFoldedLayersToTheirNorms();
    void addOutputs();
    void markUnverified();

    // In row_times.cpp.
    void addTimes();
    void addLayerChanges();
    void addLayerChange(const ProfileChange& profiles, const LayerChange& layers, RunIds runs,
                        const std::map<OpId, OpId>& twins);
    void addGroupChange(const TimeGroup& group);
    /// `lead` is the row that shows it, or -1.
    void attach(RowChange change, int lead);
    int rowOf(Side side, OpId op) const { return find(side, op.method, op.instruction, 0, op.inner); }

    const Diagnosis& diagnosis_;
    std::array<const Capture*, 2> captures_;
    std::array<std::optional<Homes>, 2> homes_;
    std::array<std::optional<OpTimes>, 2> times_;
    std::deque<RowChange> changes_;
    std::map<std::string, ModuleChange> moduleChanges_;
    std::vector<OpRow> rows_;
    std::map<std::tuple<Side, int, int, std::uint32_t, int>, int> byOp_;
};

/// "suspect", "differs", "unmatched", and so on.
std::string resultOf(const OpRow& row, const Comparison& comparison);
/// Whether each of the space-separated words is in the row's name, node, module, source line or result.
bool matchesSearch(const OpRow& row, const Comparison& comparison, std::string_view words);
/// Whether the first has the larger error. A weight with a batch norm folded in is meant to differ, and has none.
bool hasLargerError(const OpRow& a, const OpRow& b);
/// Whether the first needs to be seen more than the second: it is a suspect, or has the larger error.
bool isWorse(const OpRow& a, const OpRow& b);

}  // namespace etscope
