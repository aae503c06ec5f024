#include <QPainter>

#include "core/base/text.h"
#include "widgets/heatmap/colour_scale.h"
#include "widgets/theme.h"
#include "widgets/tokens/token_view.h"

namespace etscope {
namespace {

QBrush partedBrush() {
    return {withAlpha(theme().faint, 150), Qt::BDiagPattern};
}

QBrush simulatedBrush() {
    return {withAlpha(theme().text, 130), Qt::Dense7Pattern};
}

void drawFlip(QPainter& painter, QPointF centre, double radius) {
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(QPen(theme().surface, 1));
    painter.setBrush(theme().text);
    painter.drawPolygon(QPolygonF{centre + QPointF(-radius, 0), centre + QPointF(0, -radius),
                                  centre + QPointF(radius, 0), centre + QPointF(0, radius)});
    painter.setRenderHint(QPainter::Antialiasing, false);
    painter.setBrush(Qt::NoBrush);
}

void drawSuspect(QPainter& painter, const QRectF& box) {
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(QPen(Qt::white, 1.5));
    painter.setBrush(theme().fail);
    painter.drawEllipse(box.center(), 4.5, 4.5);
    painter.setRenderHint(QPainter::Antialiasing, false);
    painter.setBrush(Qt::NoBrush);
}

}  // namespace

void TokenView::drawLanes(QPainter& painter, const Layout& at) const {
    double mostKl = chart_.maxKl.value_or(0);
    double leastSnr = INFINITY;
    double mostSnr = -INFINITY;
    for (const TokenChart::Step& step : chart_.steps) {
        if (std::isfinite(step.kl)) mostKl = std::max(mostKl, step.kl);
        if (std::isfinite(step.snr)) {
            leastSnr = std::min(leastSnr, step.snr);
            mostSnr = std::max(mostSnr, step.snr);
        }
    }
    const bool anySnr = leastSnr <= mostSnr;
    const double topKl = mostKl > 0 ? roundStep(mostKl) : 1;
    const double low = anySnr ? 10 * std::floor(leastSnr / 10) : 0;
    const double high = anySnr ? 10 * std::floor(mostSnr / 10) + 10 : 1;
    const double line = fontMetrics().height();
    for (const auto& [lane, name, top, bottom] :
         {std::tuple(at.kl, tr("KL"), mostKl > 0 ? topKl : NAN, 0.0),
          std::tuple(at.snr, tr("SNR, dB"), anySnr ? high : NAN, anySnr ? low : NAN)}) {
        painter.fillRect(lane, theme().window);
        const QRectF gutter(8, lane.top() - 2, lane.left() - 14, lane.height() + 4);
        painter.setPen(theme().text);
        painter.drawText(gutter, Qt::AlignVCenter, name);
        painter.setPen(theme().faint);
        if (std::isnan(top)) continue;
        if (lane.height() < 1.8 * line) {
            painter.drawText(
                gutter, Qt::AlignRight | Qt::AlignVCenter,
                toQt(bottom == 0 ? "≤ " + formatNumber(top) : formatNumber(bottom) + "–" + formatNumber(top)));
            continue;
        }
        painter.drawText(gutter, Qt::AlignRight | Qt::AlignTop, toQt(formatNumber(top)));
        painter.drawText(gutter, Qt::AlignRight | Qt::AlignBottom, toQt(formatNumber(bottom)));
    }
    QPointF before;
    for (std::size_t i = 0; i < at.columns.size(); ++i) {
        TokenChart::Step worst;
        for (int place = at.columns[i].first; place < at.columns[i].end; ++place) {
            const TokenChart::Step& step = chart_.steps[place];
            worst.kl = std::fmax(worst.kl, step.kl);
            worst.snr = std::fmin(worst.snr, step.snr);
            worst.broken |= step.broken;
            worst.flips |= step.flips;
            worst.fails |= step.fails;
            worst.parted |= step.parted;
        }
        QRectF bar = at.column(at.kl, i);
        const double width = bar.width();
        if (width > 4) bar.adjust(std::max(1.0, width / 2 - 16), 0, -std::max(1.0, width / 2 - 16), 0);
        const QColor colour = worst.broken                   ? QColor(ColourScale::nanColour)
                              : worst.fails && !worst.parted ? theme().fail
                                                             : theme().faint;
        if (!worst.broken) bar.setTop(bar.bottom() - std::clamp(worst.kl / topKl * bar.height(), 1.0, bar.height()));
        if (worst.broken || !std::isnan(worst.kl)) painter.fillRect(bar, withAlpha(colour, 200));
        if (worst.flips)
            drawFlip(painter, {bar.center().x(), std::max(at.kl.top() + 5, bar.top() - 6)},
                     std::clamp(width / 2, 3.0, 5.0));
        const QRectF lane = at.column(at.snr, i).adjusted(0, 3, 0, -3);
        if (std::isnan(worst.snr)) {
            before = {};
            continue;
        }
        const QPointF point(lane.center().x(),
                            lane.bottom() - lane.height() * std::clamp((worst.snr - low) / (high - low), 0.0, 1.0));
        const bool exact = worst.snr == INFINITY;
        painter.setRenderHint(QPainter::Antialiasing);
        painter.setPen(QPen(withAlpha(theme().faint, 140), 1.2));
        if (!before.isNull() && !exact) painter.drawLine(before, point);
        before = exact ? QPointF() : point;
        painter.setPen(theme().pass);
        if (exact && width > fontMetrics().horizontalAdvance(tr("exact")) + 4 && lane.height() >= line) {
            painter.drawText(lane, Qt::AlignCenter, tr("exact"));
        } else {
            painter.setPen(Qt::NoPen);
            painter.setBrush(exact ? theme().pass : worst.broken ? colour : theme().text);
            painter.drawEllipse(point, std::clamp(width / 3, 1.0, 2.5), std::clamp(width / 3, 1.0, 2.5));
        }
        painter.setBrush(Qt::NoBrush);
        painter.setRenderHint(QPainter::Antialiasing, false);
    }
    if (!chart_.maxKl) return;
    const double y = std::round(at.kl.bottom() - at.kl.height() * *chart_.maxKl / topKl);
    painter.setPen(QPen(theme().text, 1, Qt::DashLine));
    painter.drawLine(QLineF(at.kl.left(), y, at.kl.right(), y));
}

void TokenView::drawMap(QPainter& painter, const Layout& at) const {
    painter.setPen(theme().faint);
    if (at.bands.empty()) painter.drawText(at.map, Qt::AlignCenter | Qt::TextWordWrap, chart_.message);
    QList<QRectF> suspects;
    for (std::size_t column = 0; column < at.columns.size(); ++column) {
        for (std::size_t band = 0; band < at.bands.size(); ++band) {
            const auto [step, layer] = worstIn(at.columns[column], at.bands[band]);
            const TokenChart::Cell& cell = chart_.layers[layer].cells[step];
            QRectF box = at.cell(column, band);
            if (cell.suspect) suspects << box;
            box.adjust(0, 0, box.width() > 6 ? -1 : 0, box.height() > 6 ? -1 : 0);
            if (std::isnan(cell.snr)) continue;
            painter.fillRect(box, cell.snr == -INFINITY ? QColor(ColourScale::nanColour) : errorColour(cell.snr));
            if (cell.simulated) painter.fillRect(box, simulatedBrush());
        }
        if (!chart_.steps[at.columns[column].first].parted) continue;
        const QRectF whole = at.column(at.kl.united(at.bands.empty() ? at.snr : at.map), column);
        painter.fillRect(whole, withAlpha(theme().surface, 120));
        painter.fillRect(whole, partedBrush());
    }
    if (step_ >= shown_.first && step_ < shown_.end) {
        const auto column = std::ranges::upper_bound(at.columns, step_, {}, &Span::end) - at.columns.begin();
        painter.setPen(theme().accent);
        painter.drawRect(at.column(at.fed.united(at.bands.empty() ? at.snr : at.map), column).adjusted(-1, 0, -1, 0));
        painter.setPen(QPen(theme().accent, 2, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin));
        if (layer_ >= 0) painter.drawRect(rectOf(step_, layer_).adjusted(-1, -1, 0, 0));
    }
    for (const QRectF& box : suspects) drawSuspect(painter, box);
}

void TokenView::drawLabels(QPainter& painter, const Layout& at) const {
    const double line = fontMetrics().height();
    const auto caption = [&](const QRectF& lane, const QString& text) {
        painter.drawText(QRectF(8, lane.center().y() - line, lane.left() - 14, 2 * line), Qt::AlignVCenter,
                         shortened(fontMetrics(), text, qRound(lane.left()) - 14));
    };
    painter.setPen(theme().faint);
    caption(at.fed, tr("Fed"));
    caption(at.axis, tr("Step"));
    const double selected = layer_ < 0 ? -line : rectOf(shown_.first, layer_).center().y();
    double taken = -line;
    for (std::size_t band = 0; band < at.bands.size(); ++band) {
        const QRectF box = at.cell(0, band);
        const Span layers = at.bands[band];
        const bool chosen = layer_ >= layers.first && layer_ < layers.end;
        if (!chosen && std::min(box.center().y() - taken, std::abs(box.center().y() - selected)) < line - 5) continue;
        taken = box.center().y();
        painter.setPen(chosen ? theme().accent : theme().text);
        const TokenChart::Layer& layer = chart_.layers[layers.first];
        caption(box, layers.end - layers.first > 1 ? layer.block : layer.name);
    }
    const double width = at.map.width() / (shown_.end - shown_.first);
    const auto every = static_cast<int>(roundStep(std::max(1.0, 1.7 * line / width * (shown_.end > 99 ? 1.5 : 1))));
    for (int place = shown_.first; place < shown_.end; ++place) {
        const TokenChart::Step& step = chart_.steps[place];
        const double x = at.map.left() + width * (place - shown_.first + 0.5);
        painter.setPen(theme().faint);
        if (place % every == 0)
            painter.drawText(QRectF(x - 30, at.axis.top(), 60, at.axis.height()), Qt::AlignCenter,
                             QString::number(step.run));
        // In a narrow column a token is shown whole, or else as an ellipsis.
        constexpr int wide = 70;
        constexpr int narrow = 26;
        const bool losesQuotes = step.fed.size() > 2 && width < wide && step.fed[0] == '"';
        QString fed = losesQuotes ? step.fed.mid(1).chopped(1).trimmed() : step.fed;
        if (width < narrow && fontMetrics().horizontalAdvance(fed) > width - 1) fed = "…";
        painter.setPen(theme().text);
        painter.drawText(
            QRectF(x - width / 2, at.fed.top(), width, at.fed.height()), Qt::AlignCenter,
            fontMetrics().elidedText(fed, width < wide ? Qt::ElideRight : Qt::ElideLeft, qRound(width) - 1));
    }
}

void TokenView::drawLegend(QPainter& painter, const Layout& at) const {
    double x = at.legend.left();
    const auto entry = [&](bool present, const QString& text, const auto& mark) {
        const double width = fontMetrics().horizontalAdvance(text);
        if (!present || x + 15 + width > at.legend.right()) return;
        mark(QRectF(x, std::round(at.legend.center().y()) - 5, 11, 11));
        painter.setPen(theme().faint);
        painter.drawText(QRectF(x + 15, at.legend.top(), width + 2, at.legend.height()), Qt::AlignVCenter, text);
        x += width + 26;
    };
    const auto filled = [&](const QBrush& brush) {
        return [&painter, brush](const QRectF& box) { painter.fillRect(box, brush); };
    };
    const auto anyStep = [&](bool TokenChart::Step::*field) { return std::ranges::any_of(chart_.steps, field); };
    const auto anyCell = [&](const auto& test) {
        return std::ranges::any_of(
            chart_.layers, [&](const TokenChart::Layer& layer) { return std::ranges::any_of(layer.cells, test); });
    };
    entry(anyStep(&TokenChart::Step::parted), tr("fed differently"), filled(partedBrush()));
    entry(anyStep(&TokenChart::Step::flips), tr("top-1 flips"),
          [&](const QRectF& box) { drawFlip(painter, box.center(), 5); });
    entry(std::ranges::any_of(chart_.steps, [](const TokenChart::Step& step) { return step.fails && !step.parted; }),
          tr("fails"), filled(withAlpha(theme().fail, 200)));
    entry(anyCell([](const TokenChart::Cell& cell) { return cell.snr == -INFINITY; }), tr("NaN, Inf or shape"),
          filled(QColor(ColourScale::nanColour)));
    entry(anyCell(&TokenChart::Cell::suspect), tr("suspect"), [&](const QRectF& box) { drawSuspect(painter, box); });
    entry(anyCell(&TokenChart::Cell::simulated), tr("simulated"), filled(simulatedBrush()));
    for (const int snr : {0, 20, 40, 60, 80})
        entry(!at.bands.empty(),
              snr == 0    ? tr("0 dB")
              : snr == 80 ? "80+"
                          : QString::number(snr),
              filled(errorColour(snr)));
    entry(anyCell([](const TokenChart::Cell& cell) { return std::isnan(cell.snr); }), tr("not compared"),
          [&](const QRectF& box) {
              painter.setPen(theme().border);
              painter.drawRect(box);
          });
}

void TokenView::draw(QPainter& painter) {
    if (chart_.steps.empty()) return drawMessage(painter, chart_.message);
    const Layout at = layOut();
    drawLanes(painter, at);
    drawMap(painter, at);
    drawLabels(painter, at);
    drawLegend(painter, at);
}

}  // namespace etscope
