#include "app/gui/panels/tokens_panel.h"

#include <QLabel>
#include <QPainter>
#include <QSplitter>

#include "app/gui/shell/controls.h"
#include "core/base/text.h"
#include "core/report/tokens_report.h"
#include "core/report/wording.h"
#include "core/session/blame.h"
#include "core/session/summary.h"
#include "widgets/heatmap/digest_view.h"
#include "widgets/theme.h"
#include "widgets/tokens/token_view.h"

namespace etscope {
namespace {

/// "Step 3 (position 7), fed " the"".
QString stepLine(const Comparison& comparison, const Generation::Step& step) {
    const auto& [reference, target] = step.runs->tokens->fed;
    QString text = toQt(stepTitle(step));
    text[0] = text[0].toUpper();
    if (!target.tokens.empty()) text += QObject::tr(", fed %1").arg(toQt(feedText(comparison, target)));
    if (!reference.tokens.empty() && reference.tokens != target.tokens)
        text += QObject::tr("; the reference was fed %1").arg(toQt(feedText(comparison, reference)));
    return text;
}

QString stepFigures(const Generation::Step& step) {
    if (!step.logits) return QObject::tr("No logits were compared");
    return QObject::tr("KL %1, SNR %2%3")
        .arg(toQt(formatNumber(step.kl(), 2)), toQt(formatSnr(step.logits->tensors.diff)),
             step.runs->samePast ? QString() : QObject::tr(", after different inputs"));
}

/// The layer's place in the chart, or else that of the first in its block; -1 if there is neither.
int placeOfModule(const TokenChart& chart, std::string_view module) {
    const auto [layer, block] = layerOf(module);
    auto found = std::ranges::find(chart.layers, toQt(layer), &TokenChart::Layer::name);
    if (found == chart.layers.end()) found = std::ranges::find(chart.layers, toQt(block), &TokenChart::Layer::block);
    return found == chart.layers.end() ? -1 : static_cast<int>(found - chart.layers.begin());
}

/// Returns what the chart says where it has no layers to show.
QString whyNoTokenLayers(const Document& document, const Generation& generation) {
    if (generation.steps.empty())
        return QObject::tr(
            "This view compares a language model's logits with those of another capture, or "
            "with the bundled ones. It needs the program beside the dump.");
    if (document.isOutline()) return QObject::tr("The ops have not been examined yet.");
    if (document.diagnosis.reference)
        return QObject::tr("To see each layer's error, record both sides with intermediate tensors.");
    return QObject::tr("To see each layer's error, choose another capture as the reference.");
}

TokenChart tokenChart(const Document& document, const Generation& generation) {
    const Diagnosis& comparison = document.diagnosis;
    TokenChart chart{.maxKl = comparison.options.tolerance.maxKl};
    chart.message = whyNoTokenLayers(document, generation);
    for (const Generation::Step& step : generation.steps) {
        // Steps of different methods, or with different ops logged, need not have the same layers.
        auto next = chart.layers.begin();
        for (const LayerError& error : step.runs->tokens->layers) {
            const QString name = toQt(error.layer);
            auto layer = next != chart.layers.end() && next->name == name
                             ? next
                             : std::ranges::find(chart.layers, name, &TokenChart::Layer::name);
            if (layer == chart.layers.end())
                layer = chart.layers.insert(
                    next, {name, toQt(error.block), std::vector<TokenChart::Cell>(generation.steps.size())});
            // Against a reference of zeros any error is infinite, and that is no NaN.
            const double snr =
                error.broken ? -INFINITY : std::max(snrAt(error.error), std::numeric_limits<double>::lowest());
            layer->cells[chart.steps.size()] = {snr, document.rows.find(Target, error.op), error.simulated};
            next = layer + 1;
        }
        chart.steps.push_back({step.runs->target, toQt(feedText(comparison, step.runs->tokens->fed[Target])),
                               stepLine(comparison, step) + "\n" + stepFigures(step), step.kl(), step.snr(),
                               step.logits && step.logits->tensors.diff.nonFiniteMismatches > 0, step.flips(),
                               step.runs->fails(), !step.runs->samePast});
    }
    // Each block's layers stay together, wherever the exporter put their ops.
    std::map<QString, std::size_t> ends;
    for (std::size_t i = 0; i < chart.layers.size(); ++i) ends[chart.layers[i].block] = i;
    std::ranges::stable_sort(chart.layers, {}, [&](const TokenChart::Layer& layer) { return ends[layer.block]; });
    for (const Suspect& suspect : comparison.suspects) {
        const int layer = placeOfModule(chart, suspectSource(comparison, suspect).module);
        const auto step = std::ranges::find(chart.steps, int{suspect.firstRun}, &TokenChart::Step::run);
        if (layer < 0 || step == chart.steps.end()) continue;
        TokenChart::Cell& cell = chart.layers[layer].cells[step - chart.steps.begin()];
        if (!std::exchange(cell.suspect, true)) cell.op = document.rows.find(Target, suspect.op);
    }
    return chart;
}

}  // namespace

TokensPanel::TokensPanel(Session& session)
    : session_(session), headline_(lineLabel()), view_(new TokenView), title_(plainLabel()), choices_(new DigestView) {
    title_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    title_->setContentsMargins(12, 6, 6, 0);
    title_->setAccessibleName(tr("The chosen step"));
    choices_->setAccessibleName(tr("Each side's top choices"));
    auto* right = new QWidget;
    right->setAutoFillBackground(true);
    right->setBackgroundRole(QPalette::Base);
    QVBoxLayout* stack = makeColumn(right);
    stack->addWidget(title_);
    stack->addWidget(choices_, 1);
    auto* halves = new QSplitter;
    halves->addWidget(view_);
    halves->addWidget(right);
    halves->setSizes({6000, 4000});
    QVBoxLayout* column = makeColumn(this);
    column->addLayout(makeRow({headline_}));
    column->addWidget(halves, 1);
    setFocusProxy(view_);

    connect(&session, &Session::documentChanged, this, &TokensPanel::showDocument);
    connect(&session, &Session::runChanged, this, &TokensPanel::showStep);
    connect(&session, &Session::rowChanged, this, &TokensPanel::showRow);
    connect(view_, &TokenView::picked, this, [this](int step, int layer) {
        const RunId run(view_->chart().steps[step].run);
        const int op = layer < 0 ? -1 : view_->chart().layers[layer].cells[step].op;
        if (op >= 0) return session_.select(op, run);
        session_.chooseRun(run);
    });
}

bool TokensPanel::applies(const Document& document) const {
    return !Generation(document.diagnosis).steps.empty();
}

int TokensPanel::claim(const Document& document) const {
    constexpr int aboveOtherViews = 3;
    // A quantiser's fault is the same in every step, and has a view of its own.
    const std::vector<Suspect>& suspects = document.diagnosis.suspects;
    return !suspects.empty() && suspects[0].basis == Suspect::Basis::Simulation ? 0 : aboveOtherViews;
}

void TokensPanel::showDocument() {
    shown_ = session_.document();
    generation_ = std::make_shared<const Generation>(shown_->diagnosis, shown_->diagnosis.suspectRun());
    view_->setChart(tokenChart(*shown_, *generation_));
    headline_->setText(generation_->steps.empty() ? QString()
                                                  : toQt(generationSentence(shown_->diagnosis, *generation_)));
    headline_->setToolTip(plainTip(headline_->text()));
    showStep();
}

void TokensPanel::showStep() {
    constexpr std::size_t scoresShown = 10;
    const std::vector<TokenChart::Step>& steps = view_->chart().steps;
    const auto shown = std::ranges::find(steps, int{session_.run()}, &TokenChart::Step::run);
    step_ = shown == steps.end() ? -1 : static_cast<int>(shown - steps.begin());
    const Generation::Step* chosen = step_ < 0 ? nullptr : &generation_->steps[step_];
    showRow();
    title_->setText(chosen ? view_->chart().steps[step_].tip : QString());
    title_->setToolTip(plainTip(title_->text()));
    std::array<Digest, 2> digests;
    for (const Side side : bothSides) {
        if (!chosen || !chosen->logits) break;
        const Tensor& logits = side == Target ? chosen->logits->tensors.target : chosen->logits->tensors.reference;
        digests[side].title = toQt(side == Target ? shown_->target().label : referenceLabel(shown_->diagnosis));
        digests[side].ink = theme().ofSide(side);
        digests[side].atFault = side == sideAtFault(shown_->rows, shown_->answer());
        digests[side].scores = topScores(logits, chosen->shownAt(), scoresShown);
        for (const ChoiceScore& score : digests[side].scores)
            digests[side].names << toQt(tokenText(shown_->diagnosis, score.index));
    }
    choices_->setDigests(std::move(digests));
}

void TokensPanel::showRow() {
    const TokenChart& chart = view_->chart();
    const int row = step_ < 0 ? -1 : session_.row();
    const auto own = std::ranges::find_if(
        chart.layers, [&](const TokenChart::Layer& layer) { return row >= 0 && layer.cells[step_].op == row; });
    view_->setSelection(step_, own != chart.layers.end() ? static_cast<int>(own - chart.layers.begin())
                               : row < 0                 ? -1
                                                         : placeOfModule(chart, shown_->rows[row].module));
}

bool TokensPanel::navigate(int key) {
    view_->navigate(key);
    return true;
}

Picture TokensPanel::picture() {
    const auto paint = [this](QPainter& painter, QSize area) {
        constexpr int widestChoices = 400;
        constexpr int choicesPercent = 35;
        const int left =
            step_ < 0 ? area.width() : area.width() - std::min(widestChoices, area.width() * choicesPercent / 100);
        const int top = 2 * fontMetrics().height() + 8;
        painter.fillRect(QRect({}, area), theme().surface);
        view_->paintAt(painter, {left, area.height()});
        painter.save();
        painter.setFont(font());
        painter.setPen(theme().text);
        painter.drawText(QRect(left + 12, 5, area.width() - left - 18, top), 0, title_->text());
        painter.translate(left, top);
        choices_->paintAt(painter, {area.width() - left, area.height() - top});
        painter.restore();
    };
    constexpr int heightBesidesChart = 120;
    constexpr int leastHeight = 480;
    constexpr int mostHeight = 1000;
    return {{viewPictureWidth, std::clamp(view_->fullHeight() + heightBesidesChart, leastHeight, mostHeight)},
            paint,
            {tr("Tokens"), toQt(sidesSentence(*session_.document())) + " " + headline_->text(),
             verdictLine(*session_.document())}};
}

}  // namespace etscope
