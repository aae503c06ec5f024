#include "widgets/table/section_view.h"

#include <QAbstractTableModel>
#include <QClipboard>
#include <QGuiApplication>
#include <QHeaderView>
#include <QLabel>
#include <QMenu>
#include <QPlainTextEdit>
#include <QScopedValueRollback>
#include <QStyledItemDelegate>
#include <QTabBar>
#include <QTreeView>
#include <QVBoxLayout>
#include <algorithm>
#include <numeric>
#include "core/base/text.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

/// Keeps a figure apart from the text in the next column.
constexpr QChar cellGap(0x2003);
constexpr int markAlpha = 50;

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
        if (role == Qt::BackgroundRole && isMarked(index.row())) return withAlpha(theme().accent, markAlpha);
        constexpr std::size_t longestWithoutTip = 24;
        if (role == Qt::ToolTipRole && cell.size() > longestWithoutTip) return plainTip(toQt(cell));
        return role == Qt::DisplayRole ? toQt(cell) : alignment(index.column(), role);
    }

    QVariant headerData(int column, Qt::Orientation /*orientation*/, int role) const override {
        if (role != Qt::DisplayRole) return alignment(column, role);
        return isNumeric(column) ? toQt(titles_[column]) + cellGap : toQt(titles_[column]);
    }

    int sourceRow(const QModelIndex& index) const { return order_[index.row()]; }
    /// `row` counts as they are sorted.
    bool isMarked(int row) const { return std::ranges::binary_search(marked_, order_[row]); }
    /// The rows must be in ascending order.
    void setMarked(std::vector<int> sourceRows) { marked_ = std::move(sourceRows); }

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
    std::vector<int> marked_;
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
    table_->setAllColumnsShowFocus(true);
    table_->header()->setResizeContentsPrecision(200);
    table_->setMinimumSize(1, 1);
    auto* column = new QVBoxLayout(this);
    column->setContentsMargins({});
    column->setSpacing(0);
    for (QWidget* widget : std::initializer_list<QWidget*>{tabs_, note_, table_, text_}) column->addWidget(widget);
    connect(table_, &QTreeView::activated, this, &SectionView::pick);
    connect(tabs_, &QTabBar::currentChanged, this, &SectionView::showCurrent);
    setContent({});
}

void SectionView::setContent(std::vector<Section> sections, const std::string& text) {
    const QSignalBlocker quiet(tabs_);
    sections_ = std::move(sections);
    isMarked_ = nullptr;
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

void SectionView::mark(std::function<bool(int, int)> isMarked) {
    isMarked_ = std::move(isMarked);
    showMarks();
}

std::vector<int> SectionView::markedRows() const {
    std::vector<int> rows;
    for (int row = 0; isMarked_ && current() && row < std::ssize(current()->table.rows); ++row) {
        if (isMarked_(tabs_->currentIndex(), row)) rows.push_back(row);
    }
    return rows;
}

void SectionView::showMarks() {
    static_cast<TableModel*>(table_->model())->setMarked(markedRows());
    table_->viewport()->update();
    // The row that was just picked stays under the pointer.
    if (picking_) return;
    table_->clearSelection();
    revealMarks();
}

void SectionView::revealMarks() {
    const auto* model = static_cast<const TableModel*>(table_->model());
    for (int row = 0; row < model->rowCount({}); ++row) {
        if (!model->isMarked(row)) continue;
        const QModelIndex index = model->index(row, std::max(0, table_->columnAt(0)));
        const QRect place = table_->visualRect(index);
        if (place.top() < 0 || place.bottom() >= table_->viewport()->height())
            table_->scrollTo(index, QAbstractItemView::PositionAtCenter);
        return;
    }
}

void SectionView::pick(const QModelIndex& index) {
    const QScopedValueRollback picking(picking_, true);
    Q_EMIT picked(tabs_->currentIndex(), static_cast<const TableModel*>(table_->model())->sourceRow(index));
}

void SectionView::fillMenu(QMenu& menu, QPoint place) {
    if (!current() || !table_->isVisible() || !rect().contains(mapFromGlobal(place))) return;
    const auto addCopy = [&](const QString& title, const std::string& text) {
        menu.addAction(title, this, [text] { QGuiApplication::clipboard()->setText(toQt(text)); });
    };
    const Table& whole = current()->table;
    if (const QModelIndex index = table_->indexAt(table_->viewport()->mapFromGlobal(place)); index.isValid()) {
        const TableRow& row = whole.rows[static_cast<const TableModel*>(table_->model())->sourceRow(index)];
        addCopy(tr("Copy the cell"), row[index.column()].text);
        addCopy(tr("Copy the row"), join(row.texts(), "\t"));
    }
    addCopy(tr("Copy the table as Markdown"), whole.markdown());
    addCopy(tr("Copy the table as CSV"), whole.csv());
}

/// In a narrow view a long first column gives way, so that the figures after it stay in sight.
void SectionView::fitFirstColumn() {
    constexpr int figureColumns = 3;
    constexpr int leastLetters = 16;
    int room = width() - style()->pixelMetric(QStyle::PM_ScrollBarExtent);
    for (int column = 1; column <= figureColumns; ++column) room -= table_->columnWidth(column);
    table_->setColumnWidth(
        0, std::min(firstColumnWidth_, std::max(room, leastLetters * fontMetrics().averageCharWidth())));
}

void SectionView::resizeEvent(QResizeEvent* event) {
    QWidget::resizeEvent(event);
    fitFirstColumn();
}

void SectionView::showEvent(QShowEvent* event) {
    QWidget::showEvent(event);
    revealMarks();
}

void SectionView::showCurrent() {
    const Section* section = current();
    note_->setText(section ? toQt(section->note) : QString());
    note_->setVisible(!note_->text().isEmpty());
    const std::unique_ptr<QAbstractItemModel> old(table_->model());
    auto* model = new TableModel(section ? section->table : Table(), table_);
    table_->setModel(model);
    connect(table_->selectionModel(), &QItemSelectionModel::selectionChanged, model,
            [this](const QItemSelection& chosen) {
                if (!chosen.isEmpty()) pick(chosen.first().topLeft());
            });
    table_->sortByColumn(-1, Qt::DescendingOrder);
    table_->setSortingEnabled(true);
    table_->header()->setStretchLastSection(false);
    constexpr int mostColumnLetters = 48;
    for (int column = 0; section && column < std::ssize(section->table.headings); ++column) {
        table_->setColumnHidden(column, section->table.isBlank(column));
        table_->resizeColumnToContents(column);
        table_->setColumnWidth(
            column, std::min(table_->columnWidth(column) + 2, fontMetrics().averageCharWidth() * mostColumnLetters));
    }
    firstColumnWidth_ = table_->columnWidth(0);
    fitFirstColumn();
    showMarks();
    // A stretched column would carry its figures far from their rows.
    for (int column = table_->header()->count() - 1; column >= 0; --column) {
        if (table_->isColumnHidden(column)) continue;
        table_->header()->setStretchLastSection(!section->table.headings[column].starts_with('>'));
        break;
    }
}

}  // namespace etscope
