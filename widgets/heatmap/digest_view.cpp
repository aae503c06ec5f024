#include "widgets/heatmap/digest_view.h"

#include <QPainter>

#include "core/base/text.h"
#include "widgets/theme.h"

namespace etscope {

DigestView::DigestView(QWidget* parent) : Figure(parent) {
    setAccessibleName(tr("Colour picture or top scores"));
}

void DigestView::setDigests(std::array<Digest, 2> digests) {
    digests_ = std::move(digests);
    setAccessibleDescription(digests_[1].names.join(", "));
    update();
}

void DigestView::draw(QPainter& painter) {
    const int first = digests_[0].title.isEmpty() ? 1 : 0;
    const double width = std::min(520.0, (canvas().width() - 12.0) / (2 - first) - 12);
    const double line = fontMetrics().height();
    for (int side = first; side < 2; ++side) {
        const Digest& digest = digests_[side];
        QRectF area((canvas().width() + 12 - (2 - first) * (width + 12)) / 2 + (side - first) * (width + 12), line + 12,
                    width, canvas().height() - line - 22);
        if (!digest.picture.isNull()) {
            const QSizeF size = QSizeF(digest.picture.size()).scaled(area.size(), Qt::KeepAspectRatio);
            area = {QPointF(area.center().x() - size.width() / 2, area.top()), size};
            painter.drawImage(area, digest.picture);
        }
        drawScores(painter, side, area);
        QFont bold = font();
        bold.setWeight(QFont::DemiBold);
        painter.setFont(bold);
        painter.setPen(digest.ink);
        painter.drawText(QPointF(area.left(), line + 2),
                         painter.fontMetrics().elidedText(digest.title, Qt::ElideLeft, qRound(width)));
        painter.setFont(font());
    }
}

void DigestView::drawScores(QPainter& painter, int side, const QRectF& area) const {
    const std::vector<ChoiceScore>& scores = digests_[side].scores;
    const std::vector<ChoiceScore>& others = digests_[1 - side].scores;
    const double height = fontMetrics().height() + 6;
    QRectF row(area.topLeft(), QSizeF(area.width(), height - 2));
    for (std::size_t i = 0; i < scores.size() && row.bottom() <= area.bottom(); ++i, row.translate(0, height)) {
        const ChoiceScore& score = scores[i];
        painter.fillRect(row, theme().window);
        if (score.probability > 0)
            painter.fillRect(
                QRectF(row.topLeft(), QSizeF(row.width() * std::min(1.0, score.probability), row.height())),
                withAlpha(digests_[side].ink, 80));
        // Where room is short, the name and the probability matter more than the score.
        constexpr int leastWidthForScore = 170;
        QStringList parts;
        if (row.width() >= leastWidthForScore || std::isnan(score.probability))
            parts << toQt(formatNumber(score.value, 4));
        if (!std::isnan(score.probability)) parts << toQt(formatPercent(score.probability));
        const QString figures = parts.join("   ");
        // A choice that the other side ranks otherwise stands out.
        const bool moved = digests_[side].atFault && i < others.size() && others[i].index != score.index;
        painter.setPen(moved ? theme().fail : theme().text);
        const int room = qRound(row.width()) - fontMetrics().horizontalAdvance(figures) - 14;
        painter.drawText(row.adjusted(6, 0, 0, 0), Qt::AlignVCenter,
                         fontMetrics().elidedText((moved ? "≠ " : "") + digests_[side].names[static_cast<qsizetype>(i)],
                                                  Qt::ElideRight, room));
        painter.setPen(theme().faint);
        painter.drawText(row.adjusted(0, 0, -6, 0), Qt::AlignVCenter | Qt::AlignRight, figures);
    }
}

}  // namespace etscope
