#pragma once

#include "core/base/table.h"
#include "core/session/op_rows.h"

namespace etscope {

/// The rows of a comparison as the table shows them: filtered, grouped with totals, and sorted.
class OpTree {
public:
    enum Column { Op, Module, Time, Change, Snr, Result, ColumnCount };
    enum class Grouping { Module, Partition, OpType };

    static constexpr std::array<std::string_view, 3> groupingNames = {"module", "partition", "op-type"};
    static constexpr std::array<const char*, ColumnCount> headings = {"Op",     "Module", "Time",
                                                                      "Change", "SNR",    "Result"};

    struct Options {
        std::string filter;
        Grouping grouping = Grouping::Module;
        bool referenceOps = false;  ///< show those that the target lacks
        int sortColumn = Op;
        bool descending = false;
        int marked = -1;  ///< the row that the user holds to be the suspect
    };

    /// A row, or a group of them. A partition is both.
    struct Item {
        std::string name;  ///< of a group; for a row, its module from where its group's ends
        int row = -1;
        int parent = -1;
        int position = 0;  ///< among its parent's children
        std::vector<int> children;
        int first = -1;  ///< the earliest row in it
        int worst = -1;
        int ops = 0;
        int suspects = 0;
        double time = NAN;
        std::array<double, 2> sides{};  ///< the time of the ops that both sides have
        bool measurable = false;        ///< any of their changes is
        bool steady = false;            ///< any is too small to measure
    };

    OpTree() = default;
    /// `rows` must outlive it.
    OpTree(const OpRows& rows, Options options);

    /// The first is the root.
    const Item& operator[](int item) const { return items_[item]; }
    int size() const { return static_cast<int>(items_.size()); }
    /// -1 if the row is filtered out.
    int itemOf(int row) const { return row < 0 || row >= std::ssize(itemOf_) ? -1 : itemOf_[row]; }
    /// The rows that pass the filter: in the model's order, unless they are sorted by something else.
    std::vector<int> shownRows() const;

    std::string textOf(int item, int column) const;
    /// Of the time of all the target's ops; NaN if it is not known.
    double shareOf(int item) const { return items_[item].time / wholeTime_; }
    Table table() const;

private:
    int add(int parent, std::string name, int row);
    void addModules(const std::vector<int>& ops);
    void total(int index);
    void sort(Item& item);
    std::vector<int> inOrder() const;

    const OpRows* rows_ = nullptr;
    Options options_;
    std::vector<Item> items_ = std::vector<Item>(1);
    std::vector<int> itemOf_;
    std::vector<bool> matches_;
    double wholeTime_ = 0;
};

}  // namespace etscope
