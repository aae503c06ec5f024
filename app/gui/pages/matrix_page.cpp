#include "app/gui/pages/matrix_page.h"

#include <QApplication>
#include <QClipboard>
#include <QEvent>
#include <QHeaderView>
#include <QLabel>
#include <QMenu>
#include <QPainter>
#include <QShortcut>
#include <QSplitter>
#include <QStyledItemDelegate>
#include <QTableWidget>
#include "app/gui/export/export_dialogs.h"
#include "app/gui/pages/across_table.h"
#include "app/gui/shell/controls.h"
#include "core/base/text.h"
#include "core/gate/gate_report.h"
#include "widgets/banner.h"
#include "widgets/picture.h"
#include "widgets/table/table_picture.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

/// The selection is an outline, since a fill would hide the verdict's colour.
class Outliner : public QStyledItemDelegate {
public:
    using QStyledItemDelegate::QStyledItemDelegate;

    void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
        QStyleOptionViewItem plain = option;
        plain.state &= ~(QStyle::State_Selected | QStyle::State_HasFocus);
        QStyledItemDelegate::paint(painter, plain, index);
        if (!option.state.testFlag(QStyle::State_Selected)) return;
        painter->save();
        painter->setPen(QPen(theme().text, 2, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin));
        painter->drawRect(option.rect.adjusted(1, 1, -1, -1));
        painter->restore();
    }
};

QTableWidget* makeGrid(const QString& name) {
    auto* grid = new QTableWidget;
    grid->setAccessibleName(name);
    grid->setItemDelegate(new Outliner(grid));
    grid->setFrameShape(QFrame::NoFrame);
    grid->setEditTriggers(QAbstractItemView::NoEditTriggers);
    grid->setSelectionMode(QAbstractItemView::SingleSelection);
    grid->setTabKeyNavigation(false);
    grid->setCornerButtonEnabled(false);
    grid->horizontalHeader()->setDefaultSectionSize(grid->fontMetrics().horizontalAdvance("188.8 dB, score 10000    "));
    for (QHeaderView* header : {grid->horizontalHeader(), grid->verticalHeader()}) header->setHighlightSections(false);
    return grid;
}

QStringList labelsOf(const std::vector<std::string>& names) {
    QStringList labels;
    for (const std::string& name : names) labels << toQt(name);
    return labels;
}

QColor matrixCellColour(CellVerdict verdict) {
    if (verdict == CellVerdict::Pass) return theme().pass;
    if (verdict == CellVerdict::ExpectedFail) return theme().warning;
    return verdict == CellVerdict::Skip ? theme().faint : theme().fail;
}

QTableWidgetItem* tinted(const QString& text, CellVerdict verdict) {
    constexpr double acceptedTint = 0.14;
    constexpr double refusedTint = 0.26;
    auto* item = new QTableWidgetItem(text);
    item->setTextAlignment(Qt::AlignCenter);
    item->setBackground(
        blend(theme().surface, matrixCellColour(verdict), isAccepted(verdict) ? acceptedTint : refusedTint));
    return item;
}

}  // namespace

MatrixPage::MatrixPage(QWidget* parent)
    : QWidget(parent),
      banner_(new Banner),
      cells_(makeGrid(tr("Cells"))),
      explanation_(noteLabel()),
      ops_(new AcrossTable(tr("Ops across the devices"))) {
    banner_->setAccessibleName(tr("Verdict of the matrix"));
    cells_->verticalHeader()->setDefaultSectionSize(2 * fontMetrics().lineSpacing() + 14);
    explanation_->setForegroundRole(QPalette::WindowText);
    explanation_->setTextInteractionFlags(Qt::TextSelectableByMouse);
    explanation_->setMargin(10);
    auto* upper = new QWidget;
    QVBoxLayout* top = makeColumn(upper);
    top->addWidget(cells_, 1);
    top->addWidget(explanation_);
    auto* split = new QSplitter(Qt::Vertical);
    split->addWidget(upper);
    split->addWidget(ops_);
    split->setStretchFactor(1, 1);
    QVBoxLayout* column = makeColumn(this);
    column->addWidget(banner_);
    column->addWidget(split, 1);
    setFocusProxy(cells_);

    for (const Job* job : {&loading_, &detailing_}) connect(job, &Job::failed, this, &MatrixPage::failed);
    connect(cells_, &QTableWidget::currentCellChanged, this, &MatrixPage::showCell);
    connect(cells_, &QTableWidget::cellActivated, this,
            [this](int row, int device) { choose(cellAt(row, device), std::nullopt); });
    connect(ops_, &AcrossTable::chosen, this,
            [this](int cell, const std::optional<OpAddress>& op) { choose(&model_->cells[cell], op); });
    connect(new QShortcut(Qt::CTRL | Qt::Key_E, this), &QShortcut::activated, this, &MatrixPage::showExports);
}

void MatrixPage::open(const Path& file) {
    loading_.start(
        [file](Progress& progress) {
            return std::make_shared<const Matrix>(runMatrix(loadMatrixFile(file), {}, progress));
        },
        [this](std::shared_ptr<const Matrix> loaded) {
            matrix_ = std::move(loaded);
            wantedModel_.clear();
            showMatrix();
            Q_EMIT opened();
        },
        FileWatch::Scope::New);
}

void MatrixPage::reload() {
    if (matrix_) open(matrix_->file.path);
}

const MatrixCell* MatrixPage::cellAt(int row, int column) const {
    const QTableWidgetItem* item = cells_->item(row, column);
    return item ? &matrix_->cells[item->data(Qt::UserRole).toInt()] : nullptr;
}

void MatrixPage::showMatrix() {
    const std::string& reference = matrix_->file.reference;
    std::vector<std::string> remarks = {"The reference is " +
                                        (reference.empty() ? "each capture's bundled outputs" : reference) + "."};
    for (const Finding& finding : matrix_->findings) remarks.push_back(finding.message);
    banner_->show(colourOf(matrix_->verdict()), toQt(verdictWord(matrix_->verdict())),
                  {tally(*matrix_), joinSentences(remarks)});
    banner_->addButton(tr("Export…"), [this] { showExports(); });
    const QStringList models = labelsOf(matrix_->models());
    const QStringList devices = labelsOf(matrix_->devices());
    QSignalBlocker quiet(cells_);
    cells_->clear();
    cells_->setRowCount(static_cast<int>(models.size()));
    cells_->setColumnCount(static_cast<int>(devices.size()));
    cells_->setVerticalHeaderLabels(models);
    cells_->setHorizontalHeaderLabels(devices);
    QTableWidgetItem* first = nullptr;
    for (int index = 0; index < std::ssize(matrix_->cells); ++index) {
        const MatrixCell& cell = matrix_->cells[index];
        QTableWidgetItem* item =
            tinted(toQt(verdictWord(cell.verdict) + "\n" + figuresOf(cell)).trimmed(), cell.verdict);
        item->setData(Qt::UserRole, index);
        item->setToolTip(plainTip(toQt(explanationOf(*matrix_, cell))));
        cells_->setItem(static_cast<int>(models.indexOf(toQt(cell.subject.model))),
                        static_cast<int>(devices.indexOf(toQt(cell.subject.device))), item);
        // It opens on the first cell that closes the gate.
        if (!first ||
            (!isAccepted(cell.verdict) && isAccepted(matrix_->cells[first->data(Qt::UserRole).toInt()].verdict)))
            first = item;
    }
    cells_->setCurrentItem(first);
    constexpr int linesAroundCells = 6;
    const int needed = std::min(cells_->verticalHeader()->length() + linesAroundCells * fontMetrics().lineSpacing(),
                                window()->height() / 2);
    findChild<QSplitter*>()->setSizes({needed, window()->height() - needed});
    quiet.unblock();
    showCell();
}

void MatrixPage::showCell() {
    const MatrixCell* cell = cellAt(cells_->currentRow(), cells_->currentColumn());
    if (cell) {
        MatrixCell shown = *cell;
        if (!shown.whyNoScore.empty()) shown.caveats.push_back("No score: " + shown.whyNoScore);
        explanation_->setText(toQt(shown.subject.model + " on " + shown.subject.device + ": " +
                                   adviceOf(publicExplanationOf(*matrix_, shown, folderFilterOf(*matrix_))).text));
    } else {
        explanation_->setText(tr("The file names no capture of this model on this device."));
    }
    if (!cell || std::exchange(wantedModel_, cell->subject.model) == cell->subject.model) return;
    MatrixFile file = matrix_->file;
    std::erase_if(file.models, [&](const MatrixFile::Model& model) { return model.name != wantedModel_; });
    detailing_.start(
        [file](Progress& progress) {
            return std::make_shared<const Matrix>(runMatrix(file, {.keepResults = true}, progress));
        },
        [this](std::shared_ptr<const Matrix> detailed) {
            model_ = std::move(detailed);
            showOps();
        },
        FileWatch::Scope::New);
}

void MatrixPage::showOps() {
    if (!model_) return;
    QList<AcrossTable::Column> columns;
    for (const MatrixCell& cell : model_->cells)
        columns.push_back({toQt(cell.subject.device), {model_, cell.result ? &*cell.result : nullptr}});
    ops_->setColumns(tr("Ops of %1. A double click opens one.").arg(toQt(model_->cells[0].subject.model)), columns);
}

Picture MatrixPage::picture() const {
    Table table{{"model"}};
    for (const std::string& device : matrix_->devices()) table.headings.push_back(" " + device);
    for (const std::string& model : matrix_->models()) {
        TableRow& row = table.rows.emplace_back(TableRow{model});
        for (const std::string& device : matrix_->devices()) {
            const MatrixCell* cell = matrix_->cell(model, device);
            row.emplace_back(cell ? joinSentences({verdictWord(cell->verdict), figuresOf(*cell)}) : "");
        }
    }
    return tablePicture(std::move(table), font(), {toQt(verdictWord(matrix_->verdict()) + ": " + tally(*matrix_))});
}

void MatrixPage::showExports() {
    if (!matrix_) return;
    auto* menu = new QMenu(this);
    menu->setAttribute(Qt::WA_DeleteOnClose);
    menu->addAction(tr("&Copy as Markdown"), this,
                    [this] { QApplication::clipboard()->setText(toQt(matrixMarkdown(*matrix_))); });
    menu->addAction(tr("Copy as a &picture"), this, [this] { copyPicture(picture(), 2); });
    menu->addSeparator();
    const auto offer = [&](const QString& text, const QString& name, const std::function<std::string()>& content) {
        menu->addAction(text, this, [=, this] { Q_EMIT saving(name, content()); });
    };
    offer(tr("&Markdown…"), "matrix.md", [this] { return matrixMarkdown(*matrix_); });
    offer(tr("J&Unit XML…"), "matrix.xml", [this] { return matrixJunit(*matrix_); });
    offer(tr("&JSON…"), "matrix-result.json", [this] { return matrixJson(*matrix_); });
    offer(tr("PN&G…"), "matrix.png", [this] { return encodePng(picture().toImage(2)).toStdString(); });
    offer(tr("This model's &ops as CSV…"), "ops.csv", [this] { return ops_->table().csv(); });
    menu->popup(banner_->mapToGlobal(QPoint(banner_->width() - menu->sizeHint().width(), banner_->height())));
}

void MatrixPage::choose(const MatrixCell* cell, const std::optional<OpAddress>& op) {
    if (!cell) return;
    const MatrixFile& file = matrix_->file;
    const auto& paths = std::ranges::find(file.models, cell->subject.model, &MatrixFile::Model::name)->captures;
    const auto requestOf = [&](const std::string& device) { return file.device(device).requestFor(paths.at(device)); };
    Workspace workspace{{.target = requestOf(cell->subject.device),
                         .rules = file.path,
                         .model = cell->subject.model,
                         .device = cell->subject.device}};
    if (!file.reference.empty()) {
        workspace.setup.kind = Comparison::Kind::Captures;
        workspace.setup.reference = requestOf(file.reference);
        workspace.captures.push_back({requestOf(file.reference)});
    }
    for (const MatrixCell& other : matrix_->cells) {
        if (other.subject.model == cell->subject.model) workspace.captures.push_back({requestOf(other.subject.device)});
    }
    Q_EMIT chosen(workspace, op);
}

void MatrixPage::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange && matrix_) showMatrix();
    QWidget::changeEvent(event);
}

}  // namespace etscope
