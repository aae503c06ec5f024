#include "widgets/wrapping_row.h"

#include <QLabel>

namespace etscope {

QSize WrappingRow::minimumSize() const {
    int widest = 0;
    for (int i = 0; i < count(); ++i) widest = std::max(widest, itemAt(i)->minimumSize().width());
    return {widest + contentsMargins().left() + contentsMargins().right(), QHBoxLayout::minimumSize().height()};
}

std::vector<std::pair<QLayoutItem*, QRect>> WrappingRow::wrapped(int width) const {
    constexpr int lineGap = 2;
    const QMargins margins = contentsMargins();
    const int right = width - margins.right();
    std::vector<std::pair<QLayoutItem*, QRect>> places;
    int lineHeight = 0;
    for (int i = 0; i < count(); ++i) {
        if (itemAt(i)->isEmpty()) continue;
        places.emplace_back(itemAt(i), QRect());
        lineHeight = std::max(lineHeight, itemAt(i)->sizeHint().height());
    }
    QPoint pen(margins.left(), margins.top());
    for (std::size_t i = 0; i < places.size(); ++i) {
        QLayoutItem* item = places[i].first;
        // A label that takes whatever room there is gets a line to itself.
        const int least = item->minimumSize().width();
        const int own = least > 0 ? least : right - margins.left();
        // A caption stays with the control that follows it.
        const bool isCaption = least > 0 && qobject_cast<QLabel*>(item->widget()) && i + 1 < places.size();
        const int needed = own + (isCaption ? spacing() + places[i + 1].first->minimumSize().width() : 0);
        if (pen.x() > margins.left() && pen.x() + needed > right)
            pen = {margins.left(), pen.y() + lineHeight + lineGap};
        places[i].second = QRect(pen, QSize(own, lineHeight));
        pen.rx() += own + spacing();
    }
    return places;
}

int WrappingRow::heightForWidth(int width) const {
    if (fits(width)) return QHBoxLayout::hasHeightForWidth() ? QHBoxLayout::heightForWidth(width) : sizeHint().height();
    const auto places = wrapped(width);
    return places.empty() ? 0 : places.back().second.bottom() + 1 + contentsMargins().bottom();
}

void WrappingRow::setGeometry(const QRect& area) {
    QHBoxLayout::setGeometry(area);
    if (fits(area.width())) return;
    for (const auto& [item, place] : wrapped(area.width())) item->setGeometry(place.translated(area.topLeft()));
}

}  // namespace etscope
