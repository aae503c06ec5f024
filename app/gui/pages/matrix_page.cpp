#include "app/gui/pages/matrix_page.h"

#include <QEvent>
#include <QHeaderView>
#include <QLabel>
#include <QLineEdit>
#include <QPainter>
#include <QSplitter>
#include <QStyledItemDelegate>
#include <QTableWidget>
#include "app/gui/shell/controls.h"
#include "core/gate/gate_report.h"
#include "widgets/banner.h"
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

QTableWidgetItem* tinted(const QString& text, const QColor& colour, double strength) {
    auto* item = new QTableWidgetItem(text);
    item->setTextAlignment(Qt::AlignCenter);
    item->setBackground(blend(theme().surface, colour, strength));
    return item;
}

}  // namespace

MatrixPage::MatrixPage(QWidget* parent)
    : QWidget(parent),
      banner_(new Banner),
      cells_(makeGrid(tr("Cells"))),
      explanation_(noteLabel()),
      opsTitle_(plainLabel()),
      filter_(new QLineEdit),
      ops_(makeGrid(tr("Ops across the devices"))) {
    banner_->setAccessibleName(tr("Verdict of the matrix"));
    cells_->verticalHeader()->setDefaultSectionSize(2 * fontMetrics().lineSpacing() + 14);
    ops_->verticalHeader()->setDefaultSectionSize(fontMetrics().lineSpacing() + 8);
    explanation_->setForegroundRole(QPalette::WindowText);
    explanation_->setTextInteractionFlags(Qt::TextSelectableByMouse);
    explanation_->setMargin(10);
    QFont bold = font();
    bold.setWeight(QFont::DemiBold);
    opsTitle_->setFont(bold);
    filter_->setPlaceholderText(tr("Filter ops"));
    filter_->setAccessibleName(tr("Filter the ops across the devices"));
    filter_->setMaximumWidth(260);
    auto* upper = new QWidget;
    QVBoxLayout* top = makeColumn(upper);
    top->addWidget(cells_, 1);
    top->addWidget(explanation_);
    auto* lower = new QWidget;
    QVBoxLayout* bottom = makeColumn(lower);
    bottom->addLayout(makeRow({opsTitle_,
                               makeCaption(tr("SNR and time; blank where a device logged no such tensor. Enter or a "
                                              "double click opens the comparison.")),
                               nullptr, filter_}));
    bottom->addWidget(ops_, 1);
    auto* split = new QSplitter(Qt::Vertical);
    split->addWidget(upper);
    split->addWidget(lower);
    split->setStretchFactor(1, 1);
    QVBoxLayout* column = makeColumn(this);
    column->addWidget(banner_);
    column->addWidget(split, 1);

    for (const Job* job : {&loading_, &detailing_}) connect(job, &Job::failed, this, &MatrixPage::failed);
    connect(cells_, &QTableWidget::currentCellChanged, this, &MatrixPage::showCell);
    connect(cells_, &QTableWidget::cellActivated, this,
            [this](int row, int device) { choose(cellAt(row, device), std::nullopt); });
    connect(ops_, &QTableWidget::itemActivated, this, [this](const QTableWidgetItem* item) {
        if (item->data(Qt::UserRole).isValid())
            choose(&model_->cells[item->column()], OpAddress::parse(item->data(Qt::UserRole).toString().toStdString()));
    });
    connect(filter_, &QLineEdit::textChanged, this, &MatrixPage::showOps);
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
            cells_->setFocus();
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
    QString sentence =
        toQt(tally(*matrix_)) + tr(" The reference is %1.")
                                    .arg(matrix_->file.reference.empty() ? tr("each capture's bundled outputs")
                                                                         : toQt(matrix_->file.reference));
    for (const Finding& finding : matrix_->findings) sentence += "\n" + toQt(finding.message);
    banner_->show(colourOf(matrix_->verdict()), toQt(verdictWord(matrix_->verdict())), sentence);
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
        const QColor colour = cell.verdict == CellVerdict::Pass           ? theme().pass
                              : cell.verdict == CellVerdict::ExpectedFail ? theme().warning
                              : cell.verdict == CellVerdict::Skip         ? theme().faint
                                                                          : theme().fail;
        QTableWidgetItem* item = tinted(toQt(verdictWord(cell.verdict) + "\n" + figuresOf(cell)).trimmed(), colour,
                                        isAccepted(cell.verdict) ? 0.14 : 0.26);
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
    const int needed =
        std::min(cells_->verticalHeader()->length() + 6 * fontMetrics().lineSpacing(), window()->height() / 2);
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
                                   publicExplanationOf(*matrix_, shown, folderFilterOf(*matrix_))));
    } else {
        explanation_->setText(tr("The file names no capture of this model on this device."));
    }
    if (!cell || std::exchange(wantedModel_, cell->subject.model) == cell->subject.model) return;
    MatrixFile file = matrix_->file;
    std::erase_if(file.models, [&](const MatrixFile::Model& model) { return model.name != wantedModel_; });
    detailing_.start(
        [file](Progress& progress) {
            return std::make_shared<const Matrix>(runMatrix(file, {.keepOps = true}, progress));
        },
        [this](std::shared_ptr<const Matrix> detailed) {
            model_ = std::move(detailed);
            showOps();
        },
        FileWatch::Scope::New);
}

void MatrixPage::showOps() {
    if (!model_) return;
    opsTitle_->setText(tr("Ops of %1").arg(toQt(model_->cells[0].subject.model)));
    std::map<OpFigure::Key, QString> labels;
    for (const MatrixCell& cell : model_->cells) {
        for (const OpFigure& op : cell.ops) {
            const QString label = toQt(op.label + "   " + op.place);
            if (label.contains(filter_->text(), Qt::CaseInsensitive)) labels.try_emplace(op.key, label);
        }
    }
    std::map<OpFigure::Key, int> rows;
    QStringList titles;
    for (const auto& [key, label] : labels) rows[key] = static_cast<int>(titles.size()), titles << label;
    ops_->clear();
    ops_->setRowCount(static_cast<int>(titles.size()));
    ops_->setColumnCount(static_cast<int>(model_->cells.size()));
    ops_->setVerticalHeaderLabels(titles);
    ops_->setHorizontalHeaderLabels(labelsOf(model_->devices()));
    for (int column = 0; column < std::ssize(model_->cells); ++column) {
        for (const OpFigure& op : model_->cells[column].ops) {
            if (!rows.contains(op.key)) continue;
            const QString text = toQt(op.snr) + (op.suspect        ? tr(", suspect")
                                                 : op.time.empty() ? QString()
                                                                   : ", " + toQt(op.time));
            QTableWidgetItem* item = tinted(text, op.suspect ? theme().fail : theme().warning,
                                            op.suspect ? 0.3
                                            : op.fails ? 0.12
                                                       : 0);
            const QString address = toQt(op.address.text());
            item->setData(Qt::UserRole, address);
            item->setToolTip(plainTip(tr("%1 on this device").arg(address)));
            ops_->setItem(rows[op.key], column, item);
        }
    }
}

void MatrixPage::choose(const MatrixCell* cell, const std::optional<OpAddress>& op) {
    if (!cell) return;
    const MatrixFile& file = matrix_->file;
    Setup setup{.target = {.path = cell->capture, .timeUnit = file.device(cell->subject.device).timeUnit},
                .rules = file.path,
                .model = cell->subject.model,
                .device = cell->subject.device};
    if (!file.reference.empty()) {
        setup.kind = Comparison::Kind::Captures;
        setup.reference = {.path = std::ranges::find(file.models, cell->subject.model, &MatrixFile::Model::name)
                                       ->captures.at(file.reference),
                           .timeUnit = file.device(file.reference).timeUnit};
    }
    Q_EMIT chosen(setup, op);
}

void MatrixPage::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange && matrix_) showMatrix(), showOps();
    QWidget::changeEvent(event);
}

}  // namespace etscope
