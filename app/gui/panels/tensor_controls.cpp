#include <QApplication>
#include <QCheckBox>
#include <QClipboard>
#include <QFileDialog>
#include <QKeyEvent>
#include <QLabel>
#include <QLineEdit>
#include <QMenu>
#include <QSplitter>
#include <QStackedWidget>

#include "app/gui/panels/advice_button.h"
#include "app/gui/panels/axes_bar.h"
#include "app/gui/panels/tensor_panel.h"
#include "app/gui/panels/tensor_plots.h"
#include "app/gui/shell/controls.h"
#include "core/base/text.h"
#include "widgets/heatmap/bars_view.h"
#include "widgets/heatmap/digest_view.h"

// The tensor panel's controls, keys and menu.
namespace etscope {

void TensorPanel::layOutControls() {
    clipped_->setToolTip(tr("Mark the elements that the quantiser cuts off"));
    lock_->setToolTip(tr("Keep the scale of the colours for other ops and runs (L)"));
    lock_->setAccessibleName(tr("Lock the colour scale"));
    sides_->setAccessibleName(tr("How the sides are shown"));
    figures_->setAccessibleName(tr("Figures of the tensor"));
    figures_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    figures_->setContentsMargins(10, 0, 0, 3);
    for (QWidget* form : std::initializer_list<QWidget*>{view_, bars_, digest_}) forms_->addWidget(form);
    for (int i = 0; i < errorMetricCount; ++i) metric_->addItem(toQt(titleOf(static_cast<ErrorMetric>(i))));
    for (const char* name : {"float32", "float16", "bfloat16", "float64", "float8_e4m3fn", "float8_e5m2", "int8",
                             "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"})
        viewAs_->addItem(name);
    for (QComboBox* combo : {tensor_, viewAs_}) {
        combo->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
        combo->setMinimumContentsLength(7);
    }
    // In a narrow panel, a name that is cut costs less than a second row.
    constexpr int narrowestCombo = 64;
    for (QComboBox* combo : {tensor_, form_, metric_, sides_}) combo->setMinimumWidth(narrowestCombo);
    logarithmic_->setToolTip(tr("Logarithmic colours"));
    index_->setPlaceholderText(tr("Go to index"));
    index_->setAccessibleName(tr("Go to an index, such as 0, 5, 3"));
    index_->setFixedWidth(fontMetrics().horizontalAdvance("Go to index") + 18);
    readout_->setAccessibleName(tr("The values under the cursor"));
    readout_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    for (QToolButton* button : {more_, showPlots_}) button->setCheckable(true);
    QToolButton* worst = makeButton(tr("Worst"), tr("Go to the worst element (J)"));
    connect(worst, &QToolButton::clicked, this, &TensorPanel::goToWorst);

    QHBoxLayout* caption = makeRow({readout_, clipped_, labels_, page_, showPlots_});
    caption->setStretch(0, 1);
    caption->setContentsMargins(10, 0, 6, 1);
    makeColumn(lower_)->addLayout(caption);
    lower_->layout()->addWidget(figures_);
    lower_->layout()->addWidget(plots_);
    splitter_->addWidget(forms_);
    splitter_->addWidget(lower_);
    splitter_->setChildrenCollapsible(false);
    splitter_->setStretchFactor(0, 1);
    setFocusProxy(view_);
    moreRow_->setLayout(makeRow({makeCaption(tr("Read")), viewAs_, logarithmic_, nullptr, index_, worst}));
    moreRow_->layout()->setContentsMargins(6, 0, 6, 3);
    QHBoxLayout* top = makeRow({tensor_, advice_, form_, metric_, sides_, lock_, more_});
    top->setStretch(0, 1);
    QVBoxLayout* column = makeColumn(this);
    column->addLayout(top);
    column->addWidget(moreRow_);
    column->addWidget(axes_);
    column->addWidget(splitter_, 1);
    plots_->hide();
    fitControls();
}

void TensorPanel::connectControls() {
    connect(&session_, &Session::selectionChanged, this, &TensorPanel::showSelection);
    connect(&session_, &Session::labelsChanged, this, &TensorPanel::showForm);
    connect(&digesting_, &Job::failed, &session_, &Session::failed);
    connect(form_, &QComboBox::activated, this, [this] {
        state_.form = form_->currentData().toString().toStdString();
        showForm();
    });
    connect(labels_, &QToolButton::clicked, this, [this] {
        const QString file = QFileDialog::getOpenFileName(this, tr("A text file with a label on each line"));
        if (!file.isEmpty()) session_.setLabels(pathOf(file));
    });
    connect(clipped_, &QCheckBox::clicked, this, [this](bool on) {
        state_ = state();
        state_.marksClipped = on;
        wantsClipped_ = on;
        profile_.reset();
        refresh();
    });
    connect(&slicing_, &Job::failed, this, &TensorPanel::showMessage);
    connect(tensor_, &QComboBox::activated, this, [this](int index) {
        state_.tensor = selection_->tensors[index].name;
        resetView();
        refresh();
    });
    connect(metric_, &QComboBox::activated, this, [this](int index) {
        state_ = state();
        state_.metric = static_cast<ErrorMetric>(index);
        state_.errorRange.reset();
        profile_.reset();
        refresh();
    });
    connect(viewAs_, &QComboBox::activated, this, [this] {
        resetView();
        state_.viewAs = dtypeFromName(viewAs_->currentText().toStdString());
        refresh();
    });
    connect(logarithmic_, &QCheckBox::clicked, this, [this](bool on) {
        state_.logarithmic = on;
        state_.valueRange.reset();
        state_.errorRange.reset();
        applyScales(/*withPlots=*/true);
    });
    connect(axes_, &AxesBar::changed, this, &TensorPanel::setSlice);
    connect(sides_, &QComboBox::activated, this,
            [this](int mode) { view_->chooseMode(static_cast<SideMix::Mode>(mode)); });
    connect(view_, &HeatmapView::modeChosen, this,
            [this] { sides_->setCurrentIndex(static_cast<int>(view_->mix().mode)); });
    connect(lock_, &QCheckBox::clicked, this, &TensorPanel::setLocked);
    connect(more_, &QToolButton::toggled, this, &TensorPanel::fitControls);
    connect(showPlots_, &QToolButton::clicked, this, [this](bool on) {
        wantsPlots_ = on;
        fitControls();
    });
    connect(page_, &QComboBox::currentIndexChanged, plots_, &QStackedWidget::setCurrentIndex);
    connect(index_, &QLineEdit::returnPressed, this, &TensorPanel::goToTyped);
    connect(view_, &HeatmapView::pointed, this, &TensorPanel::readOut);
    connect(plots_, &TensorPlots::rangeChosen, this, [this](bool ofErrors, const std::optional<Range>& range) {
        (ofErrors ? state_.errorRange : state_.valueRange) = range;
        applyScales(!range);
    });
    connect(plots_, &TensorPlots::indexPicked, this, [this](int axis, qint64 at) {
        if (!profile_ || !view_->content().slice) return;
        const Shape& shape = view_->content().slice->source().target.shape();
        Shape index = view_->picked().value_or(unravel(profile_->worst, shape));
        index[axis] = std::clamp<std::int64_t>(at, 0, shape[axis] - 1);
        goTo(index, /*closeUp=*/false);
    });
}

void TensorPanel::fitControls() {
    // The heights, in lines of text, from which the heatmaps can spare the room.
    constexpr int linesForAxes = 22;
    constexpr int linesForPlots = 40;
    const int lines = height() / fontMetrics().height();
    const bool isRoomy = lines >= linesForAxes || more_->isChecked();
    // A picture that is too large to draw has no slice, and needs other axes.
    const bool hasData = choice() && choice()->tensors.target.hasData();
    moreRow_->setVisible(more_->isChecked());
    axes_->setVisible(isRoomy && hasData && forms_->currentWidget() == view_ && axes_->hasChoice());
    figures_->setVisible(isRoomy);
    const bool withPlots = wantsPlots_.value_or(lines >= linesForPlots);
    const bool unfolds = withPlots && plots_->isHidden();
    showPlots_->setChecked(withPlots);
    page_->setVisible(withPlots);
    plots_->setVisible(withPlots);
    splitter_->handle(1)->setEnabled(withPlots);
    lower_->layout()->activate();
    const int least = lower_->minimumSizeHint().height();
    if (!withPlots) splitter_->setSizes({height(), least});
    constexpr int plotsPercent = 36;
    if (unfolds) splitter_->setSizes({height() * (100 - plotsPercent) / 100, height() * plotsPercent / 100});
}

void TensorPanel::resizeEvent(QResizeEvent* /*event*/) {
    fitControls();
}

void TensorPanel::keyPressEvent(QKeyEvent* event) {
    if (event->key() != Qt::Key_L || event->modifiers() != Qt::NoModifier) return QWidget::keyPressEvent(event);
    setLocked(!state_.locked);
}

void TensorPanel::setLocked(bool locked) {
    state_.locked = locked;
    lock_->setChecked(locked);
    if (!locked) {
        state_.valueRange.reset();
        state_.errorRange.reset();
    }
    applyScales(/*withPlots=*/true);
}

void TensorPanel::setSlice(const SliceSpec& spec) {
    const bool sameAxes = state_.slice && std::tie(spec.rows, spec.columns, spec.sheet) ==
                                              std::tie(state_.slice->rows, state_.slice->columns, state_.slice->sheet);
    if (!sameAxes) view_->setViewport(1, {0.5, 0.5});
    state_ = state();
    state_.slice = spec;
    for (int axis = 0; state_.picked && axis < std::ssize(spec.index); ++axis) {
        if (!spec.isShown(axis) && spec.index[axis] >= 0) (*state_.picked)[axis] = spec.index[axis];
    }
    refresh();
}

void TensorPanel::fillMenu(QMenu& menu, QPoint place) {
    const std::shared_ptr<const Slice> slice = view_->content().slice;
    if (!slice || !profile_ || forms_->currentWidget() == digest_) return;
    const bool isHeatmap = forms_->currentWidget() == view_;
    const std::optional<Shape> index =
        isHeatmap ? view_->indexAt(view_->mapFromGlobal(place)) : bars_->indexAt(bars_->mapFromGlobal(place));
    const Shape& shape = slice->source().target.shape();
    // The tensor may have changed by the time that a command is chosen.
    const auto addSlice = [&](const QString& text, const SliceSpec& spec) {
        menu.addAction(text, this, [this, slice, spec] {
            if (view_->content().slice == slice) setSlice(spec);
        });
    };
    if (index)
        menu.addAction(tr("Copy the index and values"), this,
                       [text = elementText(positionOf(*index, shape))] { QApplication::clipboard()->setText(text); });
    if (const int sheet = slice->spec().sheet; index && sheet >= 0) {
        SliceSpec alone = slice->spec();
        alone.sheet = -1;
        alone.index[sheet] = (*index)[sheet];
        addSlice(tr("Show only channel %1").arg((*index)[sheet]), alone);
    }
    for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0 && slice->spec().sheet < 0; --axis) {
        if (shape[axis] < 2 || slice->spec().isShown(axis)) continue;
        SliceSpec tiled = slice->spec();
        tiled.sheet = axis;
        if (tiled.fits(shape)) addSlice(tr("Show all %1 channels").arg(shape[axis]), tiled);
        break;
    }
    menu.addAction(tr("Go to the worst element"), this, &TensorPanel::goToWorst);
    menu.addAction(state_.locked ? tr("Unlock the colour scale") : tr("Lock the colour scale"), this,
                   [this] { setLocked(!state_.locked); });
}

}  // namespace etscope
