#include "app/gui/panels/tensor_panel.h"

#include <QCheckBox>
#include <QEvent>
#include <QLabel>
#include <QLineEdit>
#include <QRegularExpression>
#include <QSplitter>
#include <QStackedWidget>
#include <QStandardItemModel>

#include "app/gui/panels/advice_button.h"
#include "app/gui/panels/axes_bar.h"
#include "app/gui/panels/tensor_plots.h"
#include "app/gui/shell/controls.h"
#include "core/base/text.h"
#include "core/report/wording.h"
#include "widgets/heatmap/bars_view.h"
#include "widgets/heatmap/digest_view.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

class PlotsView : public QWidget, public View {
public:
    explicit PlotsView(TensorPanel& panel) : panel_(panel) {}

    Picture picture() override {
        return pictureFrom(&panel_.plots(), {viewPictureWidth, 380}, panel_.caption(/*withAxes=*/false));
    }

private:
    TensorPanel& panel_;
};

}  // namespace

TensorPanel::TensorPanel(Session& session, QWidget* parent)
    : QWidget(parent),
      session_(session),
      tensor_(makeCombo(tr("Tensor to show"))),
      metric_(makeCombo(tr("Measure of error"))),
      viewAs_(makeCombo(tr("Read the target's bytes as"), {tr("As logged")})),
      logarithmic_(new QCheckBox(tr("Log"))),
      index_(new QLineEdit),
      axes_(new AxesBar),
      view_(new HeatmapView),
      readout_(lineLabel()),
      lower_(new PlotsView(*this)),
      plots_(new TensorPlots),
      form_(makeCombo(tr("Form of the tensor"))),
      clipped_(new QCheckBox(tr("Clipped"))),
      labels_(makeButton(tr("Labels…"), tr("Choose a text file with the name of a class on each line"))),
      figures_(static_cast<QLabel*>(makeCaption({}))),
      digest_(new DigestView),
      forms_(new QStackedWidget),
      bars_(new BarsView(*view_)),
      sides_(makeCombo(tr("How the sides are shown (V; Space for the other side, [ and ] to wipe)"),
                       {tr("Side by side"), tr("Flicker"), tr("Wipe")})),
      lock_(new QCheckBox(tr("Lock"))),
      more_(makeButton(tr("More"), tr("Show the axes, the dtype, logarithmic colours and the search for an index"))),
      moreRow_(new QWidget),
      showPlots_(makeButton(tr("Plots"), tr("Show or fold away the plots under the heatmap"))),
      page_(makeCombo(tr("Plot to show"), {tr("Histograms"), tr("Axis profiles"), tr("Scatter")})),
      splitter_(new QSplitter(Qt::Vertical)),
      advice_(new AdviceButton(session)) {
    layOutControls();
    connectControls();
}

const TensorChoice* TensorPanel::choice() const {
    if (!selection_ || selection_->tensors.empty()) return nullptr;
    const auto found = std::find_if(selection_->tensors.begin(), selection_->tensors.end(),
                                    [&](const TensorChoice& each) { return each.name == state_.tensor; });
    return found == selection_->tensors.end() ? selection_->tensors.data() : &*found;
}

HeatmapState TensorPanel::state() const {
    HeatmapState now = state_;
    now.mix = view_->mix();
    if (slicing_.progress()) return now;
    now.zoom = view_->zoom();
    now.centre = {view_->centre().x(), view_->centre().y()};
    now.picked = view_->picked();
    return now;
}

HeatmapState TensorPanel::lastingState() const {
    HeatmapState lasting{.metric = state_.metric, .logarithmic = state_.logarithmic, .locked = state_.locked};
    if (state_.locked) {
        lasting.valueRange = state_.valueRange;
        lasting.errorRange = state_.errorRange;
    }
    return lasting;
}

void TensorPanel::resetView() {
    const HeatmapState before = std::exchange(state_, lastingState());
    state_.tensor = before.tensor;
    state_.marksClipped = before.marksClipped;
    profile_.reset();
}

void TensorPanel::showSelection() {
    const SelectionHandle previous = std::exchange(selection_, session_.selection());
    const bool sameRow = previous && selection_ && previous->op().key == selection_->op().key &&
                         previous->document->setup.kind == selection_->document->setup.kind;
    state_ = pending_ ? *pending_ : sameRow ? state() : lastingState();
    if (pending_) {
        view_->setMix(state_.mix);
        sides_->setCurrentIndex(static_cast<int>(state_.mix.mode));
        wantsClipped_.reset();
    }
    // A state that was saved has a slice. Red marks must not be left on a side that is not at fault.
    const bool isSaved = pending_ && (state_.slice || state_.marksClipped);
    const bool isClipped = selection_ && selection_->suspect && selection_->suspect->cause.kind == CauseKind::Clipped;
    if (!isSaved) state_.marksClipped = wantsClipped_.value_or(isClipped);
    pending_.reset();
    profile_.reset();
    tensor_->clear();
    for (const TensorChoice& each : selection_ ? std::span(selection_->tensors) : std::span<const TensorChoice>()) {
        tensor_->addItem(toQt(each.name));
        tensor_->setItemData(tensor_->count() - 1, plainTip(toQt(each.tensors.target.describe())), Qt::ToolTipRole);
    }
    if (choice()) tensor_->setCurrentIndex(static_cast<int>(choice() - selection_->tensors.data()));
    refresh();
}

void TensorPanel::refresh() {
    const TensorChoice* chosen = choice();
    viewAs_->setCurrentIndex(state_.viewAs ? viewAs_->findText(toQt(nameOf(*state_.viewAs))) : 0);
    logarithmic_->setChecked(state_.logarithmic);
    lock_->setChecked(state_.locked);
    // A control that changes what is seen stays in sight.
    if (state_.viewAs) more_->setChecked(true);
    advice_->hide();
    clipped_->setChecked(state_.marksClipped);
    clipped_->setVisible(chosen && chosen->clipping);
    if (!chosen) return showMessage(selection_ ? tr("This op gives no tensor.") : tr("Select an op."));
    const TensorPair& pair = chosen->tensors;
    if (!pair.target.hasData())
        return showMessage(advice_->offer(toQt(whyNoData(*selection_, *chosen)), selection_->op().side()));
    ImageSource source{pair.diff.compared() && pair.reference.hasData() ? std::optional(pair.reference) : std::nullopt,
                       pair.target,
                       state_.metric,
                       pair.diff.tolerance,
                       pair.step,
                       state_.marksClipped ? chosen->clipping : std::nullopt};
    if (state_.viewAs) reinterpret(source, *state_.viewAs);
    if (source.target.count() == 0) return showMessage(tr("%1 has no elements.").arg(toQt(source.target.describe())));
    if (source.metric == ErrorMetric::Steps && source.step == 0) source.metric = ErrorMetric::Absolute;
    qobject_cast<QStandardItemModel*>(metric_->model())
        ->item(static_cast<int>(ErrorMetric::Steps))
        ->setEnabled(source.step > 0);
    metric_->setCurrentIndex(static_cast<int>(source.metric));
    metric_->setEnabled(source.reference.has_value());

    slicing_.start(
        [source, known = profile_, spec = state_.slice](Progress& progress) {
            const auto profile = known ? known : std::make_shared<const Profile>(profileOf(source, progress));
            const Shape& shape = source.target.shape();
            return std::pair(
                profile, std::make_shared<const Slice>(
                             source, spec && spec->fits(shape) ? *spec : defaultSlice(shape, profile->worst), *profile,
                             progress));
        },
        [this](const auto& result) {
            const bool isNew = std::exchange(profile_, result.first) != result.first;
            showSlice(result.second);
            applyScales(isNew);
            showFigures();
            showForm();
        });
}

void TensorPanel::showMessage(const QString& message) {
    slicing_.cancel();
    view_->setContent({.message = message});
    lower_->hide();
    metric_->setEnabled(false);
    showForm();
}

void TensorPanel::showSlice(const std::shared_ptr<const Slice>& slice) {
    const TensorChoice& chosen = *choice();
    const ImageSource& source = slice->source();
    const Side owner = chosen.ofReference ? Reference : selection_->op().side();
    const Capture& capture = *selection_->document->rows.capture(owner);
    QString title = toQt(capture.label);
    QString referenceTitle = toQt(chosen.referenceName);
    if (title == referenceTitle) {
        referenceTitle = tr("run %1").arg(selection_->runs[0]);
        title = tr("run %1").arg(selection_->runs[1]);
    }
    if (state_.viewAs) title = tr("as %1: %2").arg(toQt(nameOf(*state_.viewAs)), title);
    if (chosen.tensors.reference.isKnown() && !chosen.tensors.diff.compared())
        title += tr(", alone: ") + toQt(diffSentence(chosen.tensors));
    const auto any = [&](auto count) {
        return profile_->reference.*count + profile_->target.*count + profile_->error.*count > 0;
    };
    state_.slice = slice->spec();
    axes_->setSlice(source.target.shape(), slice->spec());
    lower_->show();
    // Freeing a large picture takes long enough to be felt.
    QThreadPool::globalInstance()->start([old = view_->content().slice] {});
    view_->setContent({slice,
                       {},
                       {referenceTitle, title, toQt(titleOf(source.metric))},
                       source.target.shape() == chosen.tensors.target.shape() ? chosen.region : std::vector<Box>(),
                       any(&Spread::nans),
                       any(&Spread::infs),
                       {source.reference && source.reference->isSimulated() && chosen.referenceName != "replay",
                        source.target.isSimulated(), false},
                       owner,
                       source.reference ? chosen.atFault : Target});
    view_->setViewport(state_.zoom, {state_.centre[0], state_.centre[1]});
    const bool valid = state_.picked && SliceSpec{.index = *state_.picked}.fits(source.target.shape()) &&
                       std::count(state_.picked->begin(), state_.picked->end(), -1) == 0;
    view_->pick(valid ? state_.picked : std::nullopt, std::exchange(closeUp_, false));
}

void TensorPanel::applyScales(bool withPlots) {
    if (!profile_ || !view_->content().slice) return;
    using Map = ColourScale::Map;
    const ImageSource& source = view_->content().slice->source();
    const bool isSigned = source.metric == ErrorMetric::Signed;
    const bool logValues = state_.logarithmic && !source.reference;
    const bool logErrors = state_.logarithmic && source.metric != ErrorMetric::Mask;
    Spread own = profile_->target;
    // Values that differ only by rounding must not get the two ends of the scale.
    constexpr double leastSpanShare = 1e-2;
    if (const double least = leastSpanShare * own.largest(); own.high - own.low < least) {
        own.low -= least;
        own.high += least;
    }
    const Spread& error = profile_->error;
    const Range values = state_.valueRange.value_or(logValues            ? std::array{own.logLow(), own.largest()}
                                                    : own.low > own.high ? std::array{0.0, 0.0}
                                                                         : std::array{own.low, own.high});
    const Range errors =
        state_.errorRange.value_or(std::array{logErrors  ? error.logLow()
                                              : isSigned ? -error.largest()
                                                         : 0,
                                              source.metric == ErrorMetric::Mask ? 1 : error.largest()});
    if (state_.locked) {
        state_.valueRange = values;
        if (source.reference) state_.errorRange = errors;
    }
    bars_->update();
    view_->setScales(
        ColourScale(Map::Values, values[0], values[1], logValues),
        ColourScale(isSigned ? Map::Signed : Map::Errors, errors[0],
                    isSigned && !logErrors ? std::min(std::abs(errors[0]), std::abs(errors[1])) : errors[1], logErrors),
        state_.locked);
    if (withPlots) plots_->showProfile(*profile_, view_->content(), state_.logarithmic, values, errors);
}

void TensorPanel::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange) applyScales(/*withPlots=*/true);
    QWidget::changeEvent(event);
}

void TensorPanel::goTo(const Shape& index, bool closeUp) {
    const Slice& slice = *view_->content().slice;
    if (slice.cellOf(index)) return view_->pick(index, closeUp);
    state_ = state();
    state_.picked = index;
    for (int axis = 0; axis < std::ssize(index); ++axis) {
        if (state_.slice->index[axis] != SliceSpec::worstOf) state_.slice->index[axis] = index[axis];
    }
    closeUp_ = closeUp;
    refresh();
}

void TensorPanel::goToWorst() {
    if (!profile_ || !view_->content().slice) return;
    goTo(unravel(profile_->worst, view_->content().slice->source().target.shape()), /*closeUp=*/true);
    forms_->currentWidget()->setFocus();
}

void TensorPanel::focusIndex() {
    more_->setChecked(true);
    index_->setFocus();
    index_->selectAll();
}

void TensorPanel::goToTyped() {
    if (!profile_ || !view_->content().slice) return;
    const Shape& shape = view_->content().slice->source().target.shape();
    Shape index;
    for (const QString& part : index_->text().split(QRegularExpression(R"([\s,;\[\]()]+)"), Qt::SkipEmptyParts))
        index.push_back(parseInteger(part.toStdString()).value_or(INT64_MAX));
    // One number is a position in row-major order, and a negative index counts from the end.
    if (index.size() == 1 && shape.size() != 1 && index[0] >= 0 && index[0] < elementCount(shape))
        index = unravel(index[0], shape);
    bool valid = index.size() == shape.size();
    for (std::size_t axis = 0; valid && axis < shape.size(); ++axis) {
        index[axis] += index[axis] < 0 ? shape[axis] : 0;
        valid = index[axis] >= 0 && index[axis] < shape[axis];
    }
    if (!valid)
        return readout_->setText(tr("That is not an index of a tensor of shape %1.").arg(toQt(formatList(shape))));
    goTo(index, /*closeUp=*/true);
    forms_->currentWidget()->setFocus();
}

}  // namespace etscope
