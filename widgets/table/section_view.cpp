#include "widgets/table/section_view.h"

#include <QAbstractTableModel>
#include <QHeaderView>
#include <QLabel>
#include <QPlainTextEdit>
#include <QStyledItemDelegate>
#include <QTabBar>
#include <QTreeView>
#include <QVBoxLayout>
#include <algorithm>
#include <numeric>
#include "widgets/theme.h"

namespace etscope {
namespace {

/// Keeps a figure apart from the text in the next column.
constexpr QChar cellGap(0x2003);

class FigureDelegate : public QStyledItemDelegate {
public:
    using QStyledItemDelegate::QStyledItemDelegate;

protected:
    void initStyleOption(QStyleOptionViewItem* option, const QModelIndex& index) const override {
        QStyledItemDelegate::initStyleOption(option, index);
        if (option->displayAlignment.testFlag(Qt::AlignRight)) option->text += cellGap;
    }
};

class TableModel : public QAbstractTableModel {
public:
    TableModel(const Table& table, QObject* parent)
        : QAbstractTableModel(parent), table_(table), titles_(table.titles()), order_(table.rows.size()) {
        std::iota(order_.begin(), order_.end(), 0);
    }

    int rowCount(const QModelIndex& parent) const override {
        return parent.isValid() ? 0 : static_cast<int>(order_.size());
    }
    int columnCount(const QModelIndex& /*parent*/) const override { return static_cast<int>(titles_.size()); }

    QVariant data(const QModelIndex& index, int role) const override {
        const std::string& cell = table_.rows[order_[index.row()]][index.column()].text;
        if (role == Qt::ToolTipRole && cell.size() > 24) return plainTip(toQt(cell));
        return role == Qt::DisplayRole ? toQt(cell) : alignment(index.column(), role);
    }

    QVariant headerData(int column, Qt::Orientation /*orientation*/, int role) const override {
        if (role != Qt::DisplayRole) return alignment(column, role);
        return isNumeric(column) ? toQt(titles_[column]) + cellGap : toQt(titles_[column]);
    }

    int sourceRow(const QModelIndex& index) const { return order_[index.row()]; }

    void sort(int column, Qt::SortOrder order) override {
        beginResetModel();
        std::iota(order_.begin(), order_.end(), 0);
        const auto precedes = [&](int a, int b) {
            if (order != Qt::AscendingOrder) std::swap(a, b);
            return sortsBefore(table_.rows[a][column], table_.rows[b][column]);
        };
        if (column >= 0) std::ranges::stable_sort(order_, precedes);
        endResetModel();
    }

private:
    bool isNumeric(int column) const { return table_.headings[column].starts_with('>'); }
    QVariant alignment(int column, int role) const {
        return role == Qt::TextAlignmentRole
                   ? QVariant(Qt::AlignVCenter | (isNumeric(column) ? Qt::AlignRight : Qt::AlignLeft))
                   : QVariant();
    }

    Table table_;
    std::vector<std::string> titles_;
    std::vector<int> order_;
};

}  // namespace

SectionView::SectionView(QWidget* parent)
    : QWidget(parent),
      tabs_(new QTabBar),
      note_(noteLabel()),
      table_(new QTreeView),
      text_(codeView(tr("The artifact's text"))) {
    tabs_->setAccessibleName(tr("Tables of the artifact"));
    tabs_->setExpanding(false);
    tabs_->setDocumentMode(true);
    table_->setAccessibleName(tr("Table"));
    table_->setFrameShape(QFrame::NoFrame);
    table_->setItemDelegate(new FigureDelegate(table_));
    table_->setRootIsDecorated(false);
    table_->setUniformRowHeights(true);
    table_->header()->setResizeContentsPrecision(200);
    auto* column = new QVBoxLayout(this);
    column->setContentsMargins({});
    column->setSpacing(0);
    for (QWidget* widget : std::initializer_list<QWidget*>{tabs_, note_, table_, text_}) column->addWidget(widget);
    connect(tabs_, &QTabBar::currentChanged, this, &SectionView::showCurrent);
    setContent({});
}

void SectionView::setContent(std::vector<Section> sections, const std::string& text) {
    const QSignalBlocker quiet(tabs_);
    sections_ = std::move(sections);
    while (tabs_->count() > 0) tabs_->removeTab(0);
    for (const Section& section : sections_) tabs_->addTab(toQt(section.title).replace('&', "&&"));
    tabs_->setVisible(!sections_.empty());
    text_->setPlainText(toQt(text));
    text_->setVisible(!text.empty());
    table_->setVisible(text.empty());
    showCurrent();
}

const Section* SectionView::current() const {
    return sections_.empty() ? nullptr : &sections_[tabs_->currentIndex()];
}

Table SectionView::rowsInSight(int most) const {
    if (!current()) return {};
    const Table& whole = current()->table;
    const auto* model = static_cast<const TableModel*>(table_->model());
    Table shown{whole.headings};
    const int first = std::max(0, std::min(table_->indexAt({}).row(), model->rowCount({}) - most));
    for (int row = first; row < std::min(first + most, model->rowCount({})); ++row)
        shown.rows.push_back(whole.rows[model->sourceRow(model->index(row, 0))]);
    return shown;
}

void SectionView::showCurrent() {
    const Section* section = current();
    note_->setText(section ? toQt(section->note) : QString());
    note_->setVisible(!note_->text().isEmpty());
    const std::unique_ptr<QAbstractItemModel> old(table_->model());
    auto* model = new TableModel(section ? section->table : Table(), table_);
    table_->setModel(model);
    connect(table_->selectionModel(), &QItemSelectionModel::currentRowChanged, model,
            [this, model](const QModelIndex& index) {
                if (index.isValid()) Q_EMIT picked(tabs_->currentIndex(), model->sourceRow(index));
            });
    table_->sortByColumn(-1, Qt::DescendingOrder);
    table_->setSortingEnabled(true);
    table_->header()->setStretchLastSection(false);
    for (int column = 0; section && column < std::ssize(section->table.headings); ++column) {
        table_->setColumnHidden(column, std::ranges::all_of(section->table.rows,
                                                            [&](const auto& row) { return row[column].text.empty(); }));
        table_->resizeColumnToContents(column);
        table_->setColumnWidth(column,
                               std::min(table_->columnWidth(column) + 8, fontMetrics().averageCharWidth() * 48));
    }
    // A stretched column would carry its figures far from their rows.
    for (int column = table_->header()->count() - 1; column >= 0; --column) {
        if (table_->isColumnHidden(column)) continue;
        table_->header()->setStretchLastSection(!section->table.headings[column].starts_with('>'));
        break;
    }
}

}  // namespace etscope
