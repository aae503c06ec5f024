#pragma once

#include <QAbstractItemModel>
#include <memory>
#include <vector>

#include "core/base/table.h"
#include "widgets/op_rows.h"

namespace etscope {

/// The rows of a comparison, filtered, sorted and perhaps grouped with totals.
class OpTableModel : public QAbstractItemModel {
public:
    enum Column { Op, Module, Time, Change, Snr, Result, ColumnCount };
    enum class Grouping { None, Module, OpType };

    using QAbstractItemModel::QAbstractItemModel;

    void setRows(std::shared_ptr<const OpRows> rows);
    /// Every word must be in a row's name, module, source line or result.
    void setFilter(const QString& words);
    void setGrouping(Grouping grouping);
    Grouping grouping() const { return grouping_; }
    void sort(int column, Qt::SortOrder order) override;

    /// -1 for a group.
    int rowAt(const QModelIndex& index) const;
    /// Invalid if the row is filtered out.
    QModelIndex indexOf(int row) const;
    /// The rows that are shown, from top to bottom.
    std::vector<int> shownRows() const;
    Table table() const;

    QModelIndex index(int row, int column, const QModelIndex& parent) const override;
    QModelIndex parent(const QModelIndex& child) const override;
    int rowCount(const QModelIndex& parent) const override;
    int columnCount(const QModelIndex& parent) const override;
    QVariant data(const QModelIndex& index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

private:
    struct Group {
        std::string name;
        std::vector<int> rows;
        std::array<double, 2> time{};  ///< of the ops that both sides have
        double total = 0;
        int worst = -1;
    };

    void rebuild();
    void total(Group& group) const;
    bool isGrouped() const { return grouping_ != Grouping::None; }
    std::string textOf(const OpRow& row, int column) const;
    std::string textOf(const Group& group, int column) const;

    std::shared_ptr<const OpRows> rows_;
    std::vector<std::string> words_;
    Grouping grouping_ = Grouping::None;
    int sortColumn_ = Op;
    Qt::SortOrder order_ = Qt::AscendingOrder;
    std::vector<Group> groups_;
};

/// "suspect", "differs", "unmatched", and so on.
std::string resultOf(const OpRow& row, const Comparison& comparison);

}  // namespace etscope
