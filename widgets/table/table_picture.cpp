#include "widgets/table/table_picture.h"

#include <QPainter>
#include <numeric>

#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr int cellMargin = 10;
constexpr int leastWidth = 700;  // that a caption reads well in

std::vector<int> widthsOf(const Table& table, const QFontMetrics& metrics) {
    constexpr int mostColumnLetters = 48;
    std::vector<int> widths;
    for (const std::string& title : table.titles()) {
        int width = 0;
        for (const TableRow& row : table.rows)
            width = std::max(width, metrics.horizontalAdvance(toQt(row[widths.size()].text)));
        const int wanted = std::max(width, metrics.horizontalAdvance(toQt(title))) + 1;
        widths.push_back(
            width == 0 ? 0 : std::min(wanted, metrics.averageCharWidth() * mostColumnLetters) + 2 * cellMargin);
    }
    return widths;
}

}  // namespace

Picture tablePicture(Table table, const QFont& font, QStringList caption) {
    const QFontMetrics metrics(font);
    const std::vector<int> widths = widthsOf(table, metrics);
    const int height = metrics.height() + 6;
    table.rows.insert(table.rows.begin(), table.titles());
    const QSize whole(std::max(leastWidth, std::accumulate(widths.begin(), widths.end(), 0)),
                      height * static_cast<int>(table.rows.size()) + cellMargin);
    const auto paint = [=](QPainter& painter, QSize area) {
        painter.fillRect(QRect({}, area), theme().surface);
        painter.save();
        const double shrink = std::min({1.0, area.width() / static_cast<double>(whole.width()),
                                        area.height() / static_cast<double>(whole.height())});
        painter.scale(shrink, shrink);
        painter.setFont(font);
        for (int row = 0; row < std::ssize(table.rows); ++row) {
            const int top = cellMargin / 2 + row * height;
            if (row % 2 == 1)
                painter.fillRect(0, top, whole.width(), height, blend(theme().neutral, theme().surface, 0.85));
            painter.setPen(row == 0 ? theme().faint : theme().text);
            for (int column = 0, left = 0; column < std::ssize(widths); left += widths[column++]) {
                if (widths[column] == 0) continue;
                const QRect cell(left + cellMargin, top, widths[column] - 2 * cellMargin, height);
                painter.drawText(cell,
                                 Qt::TextSingleLine | Qt::AlignVCenter |
                                     (table.headings[column].starts_with('>') ? Qt::AlignRight : Qt::AlignLeft),
                                 metrics.elidedText(toQt(table.rows[row][column].text), Qt::ElideMiddle, cell.width()));
            }
        }
        painter.restore();
    };
    Picture picture{whole, paint, std::move(caption)};
    picture.size.rheight() += picture.captionHeight();
    return picture;
}

}  // namespace etscope
