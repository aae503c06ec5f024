#pragma once

#include "core/base/table.h"
#include "core/session/op_rows.h"

namespace etscope {

/// The rows of a comparison as the table shows them: filtered, grouped with totals, and sorted.
class OpTree {
public:
    enum Column { Op, Module, Time, Calls, Cycles, Change, Snr, Result, ColumnCount };
    enum class Grouping { Module, Partition, OpType };

    static constexpr std::array<std::string_view, 3> groupingNames = {"module", "partition", "op-type"};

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
        int first = -1;         ///< the earliest row in it
        int worst = -1;         ///< the row in it that most needs to be seen
        int largestError = -1;  ///< the row whose SNR it shows
        int ops = 0;
        int suspects = 0;
        double time = NAN;
        std::array<double, 2> sides{};  ///< the time of the ops that both sides have
        bool changed = false;           ///< any of their changes is not known to be noise
        std::int64_t calls = 0;
        double cycles = NAN;
        std::string module;  ///< in full, if it is one
    };

    OpTree() = default;
    /// `rows` must outlive it.
    OpTree(const OpRows& rows, Options options);

    /// Item 0 is the root.
    const Item& operator[](int item) const { return items_[item]; }
    int size() const { return static_cast<int>(items_.size()); }
    /// -1 if the row is filtered out.
    int itemOf(int row) const { return row < 0 || row >= std::ssize(itemOf_) ? -1 : itemOf_[row]; }
    /// The rows that pass the filter: in the model's order, unless they are sorted by something else.
    std::vector<int> shownRows() const;

    std::string headingOf(int column) const;
    std::string textOf(int item, int column) const;
    /// What a narrow table writes after an op's name, in place of the column of modules.
    std::string asideOf(int item) const;
    /// An item's share of the time, or the cycles, of all the target's ops; NaN if unknown, and in other columns.
    double shareOf(int item, int column = Time) const;
    Table table() const;

private:
    int add(int parent, std::string name, int row);
    void addModules(const std::vector<int>& ops);
    void addLooseCycles();
    void total(int index);
    void takeModuleChanges();
    std::string snrText(const Item& item) const;
    void sort(Item& item);
    std::vector<int> inOrder() const;

    const OpRows* rows_ = nullptr;
    Options options_;
    std::vector<Item> items_ = std::vector<Item>(1);
    std::vector<int> itemOf_;
    std::vector<bool> matches_;
    double wholeTime_ = 0;
    double wholeCycles_ = 0;
};

}  // namespace etscope
