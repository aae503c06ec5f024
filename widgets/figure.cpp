#include "widgets/figure.h"

#include <QPainter>
#include <cmath>

#include "widgets/theme.h"

namespace etscope {

Figure::Figure(QWidget* parent) : QWidget(parent) {
    setAttribute(Qt::WA_OpaquePaintEvent);
    setFocusPolicy(Qt::StrongFocus);
    setMouseTracking(true);
}

void Figure::paintAt(QPainter& painter, QSize size) {
    exportSize_ = size;
    painter.save();
    painter.setFont(font());
    painter.fillRect(QRect({}, size), theme().surface);
    draw(painter);
    painter.restore();
    exportSize_ = {};
}

void Figure::paintEvent(QPaintEvent* /*event*/) {
    QPainter painter(this);
    painter.fillRect(rect(), theme().surface);
    draw(painter);
    drawFocus(painter);
}

void Figure::drawMessage(QPainter& painter, const QString& text) const {
    constexpr int widestMessage = 520;
    const int margin = std::max(16, (canvas().width() - widestMessage) / 2);
    painter.setPen(theme().faint);
    painter.drawText(QRect({}, canvas()).adjusted(margin, 0, -margin, 0), Qt::AlignCenter | Qt::TextWordWrap, text);
}

void Figure::drawFocus(QPainter& painter) const {
    if (!hasFocus()) return;
    painter.setRenderHint(QPainter::Antialiasing, false);
    painter.setClipping(false);
    painter.setPen(withAlpha(theme().accent, 130));
    painter.setBrush(Qt::NoBrush);
    painter.drawRect(rect().adjusted(0, 0, -1, -1));
}

double roundStep(double least) {
    const double power = std::pow(10.0, std::floor(std::log10(least)));
    for (const int factor : {1, 2, 5}) {
        if (least <= factor * power) return factor * power;
    }
    return 10 * power;
}

}  // namespace etscope
