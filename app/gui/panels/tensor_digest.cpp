#include <QCheckBox>
#include <QComboBox>
#include <QLabel>
#include <QStackedWidget>
#include <QToolButton>

#include "app/gui/panels/axes_bar.h"
#include "app/gui/panels/tensor_panel.h"
#include "app/gui/panels/tensor_plots.h"
#include "core/base/text.h"
#include "core/formats/text/vocabulary.h"
#include "core/report/wording.h"
#include "core/session/summary.h"
#include "widgets/heatmap/bars_view.h"
#include "widgets/heatmap/digest_view.h"
#include "widgets/theme.h"

// What the tensor panel says of its tensor besides the heatmap.
namespace etscope {

QStringList TensorPanel::caption(bool withAxes) const {
    if (!selection_) return {};
    const TensorChoice* chosen = choice();
    const auto& slice = view_->content().slice;
    QStringList lines = {
        opLine(session_) + (chosen && chosen->name != selection_->op().name ? ": " + toQt(chosen->name) : QString()),
        toQt(sidesSentence(*selection_->document, selection_->runs))};
    if (!chosen || !slice) return lines;
    const ImageSource& source = slice->source();
    const QString axes =
        withAxes ? describe(slice->spec(), source.target.shape(), source.reference.has_value()) : QString();
    lines[1] += " " + toQt(source.target.describe()) + (axes.isEmpty() ? "" : ": " + axes) + ".";
    if (source.target.isSimulated())
        lines[1] += tr(" The target's tensor is simulated: the device logged nothing inside this partition.");
    if (view_->content().simulated[Reference]) lines[1] += tr(" The reference's tensor is simulated.");
    if (source.clipping && withAxes) lines[1] += tr(" Clipped elements are red.");
    if (source.target.dtype() != chosen->tensors.target.dtype())
        return lines << tr("The target's bytes were logged as %1.").arg(toQt(nameOf(chosen->tensors.target.dtype())));
    if (!source.reference) return lines;
    lines << tr("SNR %1; %2.").arg(toQt(formatSnr(chosen->tensors.diff)), toQt(diffSentence(chosen->tensors)));
    if (const Suspect* suspect = selection_->suspect;
        suspect && chosen->name.starts_with("output") && !suspect->cause.evidence.empty()) {
        lines.last() += tr(" Suspect: %1%2.")
                            .arg(toQt(suspect->cause.evidence),
                                 withAxes && !chosen->region.empty() ? tr(" (outlined in green)") : "");
    }
    return lines;
}

QString TensorPanel::elementText(std::int64_t position) const {
    const ImageSource& source = view_->content().slice->source();
    std::array<double, 3> read{};
    source.read(position, {read.data(), 1}, {&read[1], 1}, {&read[2], 1});
    QString text = toQt(formatList(unravel(position, source.target.shape())));
    if (!source.reference) {
        text += "   " + toQt(source.target.textAt(position));
    } else {
        constexpr int errorDigits = 4;
        // Replay's float64 has far more digits than are worth reading beside a narrower target.
        constexpr int replayedDigits = 7;
        const bool replayed = source.reference->dtype() == DType::Float64 && sizeOf(source.target.dtype()) < 8;
        const QString error = source.metric == ErrorMetric::Mask
                                  ? (read[2] == 0 ? tr("within tolerance") : tr("outside tolerance"))
                                  : tr("error ") + toQt(formatNumber(read[2], errorDigits));
        text += tr("   reference %1   target %2   %3")
                    .arg(toQt(replayed ? formatNumber(read[0], replayedDigits) : source.reference->textAt(position)),
                         toQt(source.target.textAt(position)), error);
    }
    return text;
}

void TensorPanel::readOut(const std::optional<Shape>& index) {
    if (!view_->content().slice || !profile_) return;
    const ImageSource& source = view_->content().slice->source();
    plots_->markIndex(view_->picked());
    const QString text = index ? elementText(positionOf(*index, source.target.shape()))
                               : (source.reference ? tr("worst ") : tr("largest ")) + elementText(profile_->worst);
    readout_->setText(text);
    view_->setAccessibleDescription(text);
    bars_->setAccessibleDescription(text);
}

Picture TensorPanel::picture() {
    if (forms_->currentWidget() == view_)
        return pictureFrom(view_, {viewPictureWidth, 520}, caption(/*withAxes=*/true));
    if (forms_->currentWidget() == bars_)
        return pictureFrom(bars_, {viewPictureWidth, 460}, caption(/*withAxes=*/false));
    QStringList lines = caption(/*withAxes=*/false);
    lines[0] += digestPlace_;
    return pictureFrom(digest_, {viewPictureWidth, 460}, lines);
}

void TensorPanel::showFigures() {
    const ImageSource& source = view_->content().slice->source();
    const auto each = [&](auto figure) {
        return toQt(source.reference ? figure(profile_->reference) + " → " + figure(profile_->target)
                                     : figure(profile_->target));
    };
    const auto shareOf = [&](std::int64_t count) {
        return formatPercent(static_cast<double>(count) / static_cast<double>(source.target.count()));
    };
    figures_->setText(
        tr("mean %1   deviation %2   zeros %3")
            .arg(each([](const Spread& spread) { return formatNumber(spread.finite > 0 ? spread.mean : NAN); }),
                 each([](const Spread& spread) { return formatNumber(spread.deviation()); }),
                 each([&](const Spread& spread) { return shareOf(spread.zeros); })) +
        (source.clipping ? tr("   clipped %1 in this run").arg(toQt(shareOf(profile_->clipped))) : QString()));
}

void TensorPanel::showForm() {
    const HeatmapContent& content = view_->content();
    const Shape shape = content.slice ? content.slice->source().target.shape() : Shape();
    const OutputPair* output = selection_ ? selection_->output : nullptr;
    form_->clear();
    form_->addItem(tr("Heatmap"), "heatmap");
    if (BarsView::suits(shape)) form_->addItem(tr("Bars"), "bars");
    if (colourAxisOf(shape)) form_->addItem(tr("Colour picture"), "colour");
    if (!shape.empty() && shape.back() > 1 && (shape.size() <= 2 || selection_->op().kind == OpRow::Kind::Output))
        form_->addItem(tr("Top scores"), "scores");
    // A long row of scores says little as a heatmap.
    constexpr int mostScoresAsHeatmap = 50;
    const bool isLongScores = output && output->isScores() && !shape.empty() && shape.back() > mostScoresAsHeatmap &&
                              content.region.empty() && !content.hasNan;
    const QString usual = isLongScores ? "scores" : BarsView::suits(shape) ? "bars" : "heatmap";
    form_->setCurrentIndex(std::max(0, form_->findData(state_.form.empty() ? usual : toQt(state_.form))));
    form_->setVisible(form_->count() > 1);
    const bool scores = form_->currentData() == "scores";
    labels_->setVisible(scores);
    const bool isHeatmap = form_->currentData() == "heatmap";
    QWidget* shown = isHeatmap ? static_cast<QWidget*>(view_) : digest_;
    if (form_->currentData() == "bars") shown = bars_;
    const bool hadFocus = forms_->currentWidget()->hasFocus();
    forms_->setCurrentWidget(shown);
    setFocusProxy(shown);
    if (hadFocus) shown->setFocus();
    sides_->setVisible(isHeatmap && content.slice && content.slice->source().reference);
    lock_->setVisible(content.slice && shown != digest_);
    fitControls();
    if (shown != digest_) return digesting_.cancel();

    // A generation goes on from its last token's scores. Others are shown where the sides first choose otherwise, or
    // else where they differ most.
    const ImageSource& source = content.slice->source();
    const bool isOfAStep = scores && output &&
                           std::ranges::any_of(selection_->document->diagnosis.runs,
                                               [](const RunPair& pair) { return pair.tokens != nullptr; });
    const std::int64_t differing =
        scores && output && output->agreement ? output->agreement->firstDifference * shape.back() : -1;
    std::int64_t position = profile_->worst;
    if (differing >= 0 && differing < source.target.count()) position = differing;
    if (isOfAStep || (scores && !source.reference)) position = source.target.count() - 1;
    if (view_->picked()) position = positionOf(*view_->picked(), shape);
    Shape place = unravel(position, shape);
    place.resize(place.size() - (scores ? 1 : 3));
    digestPlace_ =
        elementCount(std::span(shape).first(place.size())) > 1 ? tr(" at %1").arg(toQt(formatList(place))) : QString();
    std::array<Digest, 2> blank;
    for (const Side side : bothSides) {
        blank[side].ink = content.inkOf(side);
        blank[side].atFault = side == content.atFault;
        if (side == Target || source.reference)
            blank[side].title =
                content.titles[side] + digestPlace_ + (content.simulated[side] ? tr(" (simulated)") : QString());
    }
    digesting_.start(
        [=, vocabulary = output && output->isScores() ? selection_->document->diagnosis.vocabulary : nullptr,
         file = session_.labels(), low = profile_->target.low, high = profile_->target.high](Progress& /*progress*/) {
            std::array<Digest, 2> digests = blank;
            const std::vector<std::string> labels =
                scores && !file.empty() ? readLabels(file) : std::vector<std::string>();
            for (const Side side : bothSides) {
                if (digests[side].title.isEmpty()) continue;
                const Tensor& tensor = side == Target ? source.target : *source.reference;
                if (!scores) {
                    const ColourPicture picture = colourPictureOf(tensor, position, low, high);
                    digests[side].picture = QImage(reinterpret_cast<const uchar*>(picture.pixels.data()), picture.width,
                                                   picture.height, QImage::Format_RGB32)
                                                .copy();
                    continue;
                }
                constexpr std::size_t scoresShown = 10;
                digests[side].scores = topScores(tensor, position, scoresShown);
                for (const ChoiceScore& score : digests[side].scores) {
                    const std::string* token = vocabulary ? vocabulary->bytesOf(score.index) : nullptr;
                    QString name = QString::number(score.index);
                    if (score.index < std::ssize(labels)) {
                        name += " " + toQt(labels[score.index]);
                    } else if (token) {
                        name += " " + toQt(quotedToken(*token));
                    }
                    digests[side].names << name;
                }
            }
            return digests;
        },
        [this](std::array<Digest, 2> digests) { digest_->setDigests(std::move(digests)); });
}

}  // namespace etscope
