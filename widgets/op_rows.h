#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "core/analysis/compare/comparison.h"

namespace etscope {

/// One thing that can be selected: an op or a pair of ops, a program output, or a weight that differs.
/// It points into its Comparison.
struct OpRow {
    enum class Kind { Op, Output, Weight };

    Kind kind = Kind::Op;
    std::string key;           ///< names it across reloads
    std::array<OpRef, 2> ops;  ///< the reference's and the target's; either may not exist
    int instruction = -1;
    std::string name;
    std::string backend;  ///< "CPU" for a kernel
    const Source* source = nullptr;
    const OpPair* pair = nullptr;
    const TensorPair* tensors = nullptr;  ///< the worst
    const Suspect* suspect = nullptr;
    const OutputPair* output = nullptr;
    const WeightPair* weight = nullptr;
    const SkippedOp* skipped = nullptr;
    const TimeGroup* timeGroup = nullptr;
    std::array<double, 2> time = {NAN, NAN};  ///< medians, in each side's ticks
    bool unmatched = false;
    bool leadsTimeGroup = false;  ///< it is the costliest of its group, and shows the group's change
    bool sharesTime = false;      ///< an earlier row is for the same op, so a total must not count it again

    /// The side that stands for it: the target if it has one.
    int side() const { return ops[1].exists() || kind == Kind::Output ? 1 : 0; }
    double relativeError() const { return tensors ? tensors->diff.relativeError() : NAN; }
    double decibels() const { return -20 * std::log10(relativeError()); }
    /// "#4 convolution", "output 0" or a weight's name.
    std::string label() const;
};

/// Every row of a comparison, in the target's order.
class OpRows {
public:
    explicit OpRows(const Comparison& comparison);

    const Comparison& comparison() const { return comparison_; }
    int size() const { return static_cast<int>(rows_.size()); }
    const OpRow& operator[](int row) const { return rows_[row]; }
    /// Null for the reference if it is not a capture.
    const Capture* capture(int side) const { return captures_[side]; }

    /// Each is -1 if there is no such row. Of an op's rows, the one with the largest error is given.
    int find(int side, int method, int instruction, std::uint32_t occurrence = 0) const;
    int find(int side, OpRef op) const;
    int find(const std::string& key) const;
    /// What the window opens on: the first suspect, or else the worst output, or else the slowest op.
    int answer() const;

private:
    OpRow& add(OpRow row);
    void addOps();
    void addOutputs();
    void addTimes();

    const Comparison& comparison_;
    std::array<const Capture*, 2> captures_;
    std::vector<OpRow> rows_;
    std::map<std::tuple<int, int, int, std::uint32_t>, int> byOp_;
};

}  // namespace etscope
