#include "widgets/tokens/token_view.h"

#include <QMouseEvent>
#include <QToolTip>

#include "core/base/text.h"
#include "widgets/theme.h"

namespace etscope {

TokenView::TokenView(QWidget* parent) : Figure(parent) {
    setMinimumSize(280, 150);
    setAccessibleName(tr("Error by layer and step"));
}

void TokenView::setChart(TokenChart chart) {
    if (chart.steps.size() != chart_.steps.size()) shown_ = {0, static_cast<int>(chart.steps.size())};
    chart_ = std::move(chart);
    step_ = -1;
    layer_ = -1;
    update();
}

void TokenView::setSelection(int step, int layer) {
    step_ = step;
    layer_ = layer;
    const int shift = step < 0 ? 0 : step < shown_.first ? step - shown_.first : std::max(0, step + 1 - shown_.end);
    shown_ = {shown_.first + shift, shown_.end + shift};
    setAccessibleDescription(step < 0 ? QString() : chart_.steps[step].tip);
    update();
}

void TokenView::navigate(int key) {
    const auto all = static_cast<int>(chart_.steps.size());
    const int before = shown_.end - shown_.first;
    constexpr int fewestStepsShown = 4;
    int wanted = before;
    if (key == Qt::Key_F) wanted = all;
    if (key == Qt::Key_W) wanted = std::max(fewestStepsShown, before / 2);
    if (key == Qt::Key_S) wanted = 2 * before;
    const int count = std::min(all, wanted);
    constexpr int pansPerView = 4;
    const int stride = std::max(1, count / pansPerView);
    const int first = key == Qt::Key_A   ? shown_.first - stride
                      : key == Qt::Key_D ? shown_.first + stride
                                         : step_ - count / 2;
    shown_.first = std::clamp(first, 0, all - count);
    shown_.end = shown_.first + count;
    update();
}

QRectF TokenView::Layout::column(const QRectF& lane, std::size_t index) const {
    const auto edge = [&](std::size_t i) {
        return std::round(lane.left() + lane.width() * static_cast<double>(i) / static_cast<double>(columns.size()));
    };
    return {QPointF(edge(index), lane.top()), QPointF(edge(index + 1), lane.bottom())};
}

QRectF TokenView::Layout::cell(std::size_t columnIndex, std::size_t band) const {
    const auto edge = [&](std::size_t i) {
        return std::round(map.top() + map.height() * static_cast<double>(i) / static_cast<double>(bands.size()));
    };
    return column({QPointF(map.left(), edge(band)), QPointF(map.right(), edge(band + 1))}, columnIndex);
}

int TokenView::fullHeight() const {
    return 230 + static_cast<int>(chart_.layers.size()) * (fontMetrics().height() + 1);
}

TokenView::Layout TokenView::layOut() const {
    const double line = fontMetrics().height();
    const auto layers = static_cast<int>(chart_.layers.size());
    const double height = canvas().height() - 3 * line - 26;
    const double lane =
        std::round(std::clamp(height * (layers == 0 ? 0.42 : 0.17), 1.3 * line, layers == 0 ? 200 : 80.0));
    const double room = std::max(line, height - 2 * lane);
    Layout at;
    // Layers fold into their blocks before they lose their names, and those into each other once they are too thin.
    const bool byBlock = room < layers * (line - 3);
    for (int i = 0; i < layers; ++i) {
        if (i == 0 || !byBlock || chart_.layers[i].block != chart_.layers[i - 1].block) at.bands.push_back({i});
        at.bands.back().end = i + 1;
    }
    const auto folded = static_cast<std::size_t>(std::ceil(2 * static_cast<double>(at.bands.size()) / room));
    std::vector<Span> bands;
    for (std::size_t i = 0; i < at.bands.size(); i += folded)
        bands.push_back({at.bands[i].first, at.bands[std::min(i + folded, at.bands.size()) - 1].end});
    at.bands = bands;
    double gutter = fontMetrics().horizontalAdvance(tr("SNR, dB") + "  -30–130");
    for (const TokenChart::Layer& layer : chart_.layers)
        gutter = std::max<double>(gutter, fontMetrics().horizontalAdvance(byBlock ? layer.block : layer.name));
    gutter = std::round(std::min(gutter, 0.35 * canvas().width())) + 16;
    const double width = std::max(20.0, canvas().width() - gutter - 10);
    at.fed = {gutter, 4, width, line + 2};
    at.kl = {gutter, at.fed.bottom() + 2, width, lane};
    at.snr = {gutter, at.kl.bottom() + 5, width, lane};
    at.map = {gutter, at.snr.bottom() + 5, width,
              layers == 0 ? room : std::min(room, 2 * line * static_cast<double>(at.bands.size()))};
    at.axis = {gutter, at.map.bottom() + 1, width, line + 2};
    at.legend = {8, at.axis.bottom() + 2, canvas().width() - 16.0, line + 2};
    const int stride = static_cast<int>(std::ceil(2 * (shown_.end - shown_.first) / width));
    for (int step = shown_.first; step < shown_.end; step += stride)
        at.columns.push_back({step, std::min(step + stride, shown_.end)});
    return at;
}

std::pair<int, int> TokenView::worstIn(Span steps, Span layers) const {
    std::pair worst(steps.first, layers.first);
    const auto rank = [&](int step, int layer) {
        const TokenChart::Cell& cell = chart_.layers[layer].cells[step];
        return std::tuple(cell.suspect, !std::isnan(cell.snr), std::isnan(cell.snr) ? 0 : -cell.snr);
    };
    for (int step = steps.first; step < steps.end; ++step) {
        for (int layer = layers.first; layer < layers.end; ++layer) {
            if (rank(step, layer) > rank(worst.first, worst.second)) worst = {step, layer};
        }
    }
    return worst;
}

QRectF TokenView::rectOf(int step, int layer) const {
    const Layout at = layOut();
    const auto holding = [](const std::vector<Span>& spans, int place) {
        return std::ranges::upper_bound(spans, place, {}, &Span::end) - spans.begin();
    };
    return at.cell(holding(at.columns, step), holding(at.bands, layer));
}

std::pair<int, int> TokenView::placeAt(QPointF point) const {
    const Layout at = layOut();
    const auto spanAt = [](const std::vector<Span>& spans, double share) {
        return spans[static_cast<std::size_t>(std::clamp(share, 0.0, 0.999999) * static_cast<double>(spans.size()))];
    };
    const Span steps = spanAt(at.columns, (point.x() - at.map.left()) / at.map.width());
    if (!at.bands.empty() && point.y() >= at.map.top() && point.y() < at.map.bottom()) {
        const Span layers = spanAt(at.bands, (point.y() - at.map.top()) / at.map.height());
        return worstIn(point.x() < at.map.left() && step_ >= 0 ? Span{step_, step_ + 1} : steps, layers);
    }
    const auto worst = std::max_element(chart_.steps.begin() + steps.first, chart_.steps.begin() + steps.end,
                                        [](const auto& a, const auto& b) { return a.kl < b.kl; });
    return {static_cast<int>(worst - chart_.steps.begin()), -1};
}

bool TokenView::event(QEvent* event) {
    if (event->type() != QEvent::ToolTip || chart_.steps.empty()) return Figure::event(event);
    const auto* help = static_cast<QHelpEvent*>(event);
    const auto [step, layer] = placeAt(help->pos());
    QString tip = chart_.steps[step].tip;
    if (layer >= 0) {
        const TokenChart::Cell& cell = chart_.layers[layer].cells[step];
        const auto cellText = [&]() -> QString {
            if (std::isnan(cell.snr)) return tr("nothing was compared");
            if (cell.snr == INFINITY) return tr("exact");
            if (cell.snr == -INFINITY) return tr("NaN, Inf or another shape");
            return tr("%1 dB at its worst op").arg(cell.snr, 0, 'f', 1);
        };
        tip +=
            "\n" + chart_.layers[layer].name + ": " + cellText() + (cell.simulated ? tr(", as simulated") : QString());
    }
    QToolTip::showText(help->globalPos(), plainTip(tip), this);
    return true;
}

void TokenView::mousePressEvent(QMouseEvent* event) {
    mouseMoveEvent(event);
}

void TokenView::mouseMoveEvent(QMouseEvent* event) {
    if (chart_.steps.empty() || !event->buttons().testAnyFlags(Qt::LeftButton | Qt::RightButton)) return;
    const auto [step, layer] = placeAt(event->position());
    Q_EMIT picked(step, layer);
}

void TokenView::keyPressEvent(QKeyEvent* event) {
    const int key = event->key();
    const int across = key == Qt::Key_Left ? -1 : key == Qt::Key_Right ? 1 : 0;
    const int down = key == Qt::Key_Up ? -1 : key == Qt::Key_Down ? 1 : 0;
    const auto last = static_cast<int>(chart_.steps.size()) - 1;
    if (last < 0 || (across == 0 && down == 0 && key != Qt::Key_Home && key != Qt::Key_End))
        return Figure::keyPressEvent(event);
    if (down == 0) {
        Q_EMIT picked(key == Qt::Key_Home ? 0 : key == Qt::Key_End ? last : std::clamp(step_ + across, 0, last), -1);
        return;
    }
    for (int layer = layer_ + down; step_ >= 0 && layer >= 0 && layer < std::ssize(chart_.layers); layer += down) {
        if (chart_.layers[layer].cells[step_].op < 0) continue;
        Q_EMIT picked(step_, layer);
        return;
    }
}

}  // namespace etscope
