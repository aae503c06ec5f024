#pragma once

#include <QAbstractItemModel>
#include <QStyledItemDelegate>
#include <memory>

#include "core/session/op_tree.h"

namespace etscope {

/// An OpTree, for a view.
class OpTableModel : public QAbstractItemModel {
public:
    static constexpr int shareRole = Qt::UserRole;
    static constexpr int asideRole = Qt::UserRole + 1;

    using QAbstractItemModel::QAbstractItemModel;

    void setRows(std::shared_ptr<const OpRows> rows, const OpTree::Options& options);
    void setOptions(const OpTree::Options& options) { setRows(rows_, options); }
    const OpTree::Options& options() const { return options_; }
    const OpTree& tree() const { return tree_; }
    void sort(int column, Qt::SortOrder order) override;

    /// -1 for a group.
    int rowAt(const QModelIndex& index) const { return tree_[static_cast<int>(index.internalId())].row; }
    /// Invalid if the row is filtered out.
    QModelIndex indexOf(int row) const { return indexOfItem(tree_.itemOf(row)); }

    QModelIndex index(int row, int column, const QModelIndex& parent) const override;
    QModelIndex parent(const QModelIndex& child) const override;
    int rowCount(const QModelIndex& parent) const override;
    int columnCount(const QModelIndex& /*parent*/) const override { return OpTree::ColumnCount; }
    QVariant data(const QModelIndex& index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

private:
    QModelIndex indexOfItem(int item) const;
    QString tipOf(int item, int column) const;
    QString headingTip(int column) const;
    QColor inkOf(const OpTree::Item& item, int column) const;

    std::shared_ptr<const OpRows> rows_;
    OpTree::Options options_;
    OpTree tree_;
};

/// Draws a cell's share as a bar under its text and its aside after it, and shortens names so that they can still be
/// told apart.
class ShareDelegate : public QStyledItemDelegate {
public:
    using QStyledItemDelegate::QStyledItemDelegate;

    void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override;

protected:
    void initStyleOption(QStyleOptionViewItem* option, const QModelIndex& index) const override;
};

}  // namespace etscope
