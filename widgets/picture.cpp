#include "widgets/picture.h"

#include <QApplication>
#include <QBuffer>
#include <QPainter>
#include <QScreen>
#include <QSvgGenerator>

#include "widgets/plots/plot.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr int pictureMargin = 12;

QFont captionFont(qsizetype line) {
    QFont font = QApplication::font();
    if (line == 0) {
        font.setWeight(QFont::DemiBold);
        font.setPointSizeF(font.pointSizeF() * 1.15);
    }
    return font;
}

QRect captionBox(const Picture& picture, qsizetype line, int top) {
    const QRect room(pictureMargin, top, picture.size.width() - 2 * pictureMargin, 0);
    const QFontMetrics metrics(captionFont(line));
    const int height = metrics.boundingRect(room, Qt::TextWordWrap, picture.caption[line]).height();
    return {room.topLeft(), QSize(room.width(), std::min(height, 3 * metrics.lineSpacing()) + 2)};
}

}  // namespace

int Picture::captionHeight() const {
    int bottom = 8;
    for (qsizetype line = 0; line < caption.size(); ++line) bottom += captionBox(*this, line, bottom).height();
    return caption.isEmpty() ? 0 : std::min(bottom + 6, size.height() / 2);
}

void Picture::paint(QPainter& painter) const {
    const int top = captionHeight();
    painter.fillRect(QRect({}, size), theme().window);
    for (int line = 0, y = 8; line < caption.size(); ++line) {
        const QRect box = captionBox(*this, line, y);
        painter.setFont(captionFont(line));
        painter.setPen(line == 0 ? theme().text : theme().faint);
        painter.drawText(box, Qt::TextWordWrap, caption[line]);
        y += box.height();
    }
    painter.save();
    painter.translate(0, top);
    painter.setFont(QApplication::font());
    paintView(painter, size - QSize(0, top));
    painter.restore();
    paintAnnotations(painter, annotations, size);
}

QImage Picture::toImage(double scale) const {
    QImage image(size * scale, QImage::Format_RGB32);
    image.setDevicePixelRatio(scale);
    if (!image.isNull()) paint(*figurePainter(&image));
    image.setDevicePixelRatio(1);
    return image;
}

QByteArray Picture::toSvg() const {
    QBuffer buffer;
    QSvgGenerator generator;
    generator.setOutputDevice(&buffer);
    generator.setSize(size);
    generator.setViewBox(QRect({}, size));
    generator.setResolution(qRound(QGuiApplication::primaryScreen()->logicalDotsPerInch()));
    generator.setTitle("etscope");  // Qt 6.4 does not escape the title, so no name from a file may go there
    generator.setDescription({});
    paint(*figurePainter(&generator));
    return buffer.data();
}

QRectF boundsOf(const Annotation& annotation) {
    if (annotation.kind != Annotation::Kind::Note)
        return QRectF(toPoint(annotation.from), toPoint(annotation.to)).normalized();
    const QRectF text =
        QFontMetrics(captionFont(0)).boundingRect({0, 0, 320, 0}, Qt::TextWordWrap, toQt(annotation.text));
    return {toPoint(annotation.from), text.size() + QSizeF(14, 8)};
}

Annotation keptInside(Annotation annotation, QSize size) {
    const QRectF bounds = boundsOf(annotation);
    const std::array<double, 2> shift = {std::max(-bounds.left(), std::min(0.0, size.width() - bounds.right())),
                                         std::max(-bounds.top(), std::min(0.0, size.height() - bounds.bottom()))};
    for (auto* point : {&annotation.from, &annotation.to}) {
        *point = {std::clamp<double>((*point)[0] + shift[0], 0, size.width()),
                  std::clamp<double>((*point)[1] + shift[1], 0, size.height())};
    }
    return annotation;
}

void paintAnnotations(QPainter& painter, const std::vector<Annotation>& annotations, QSize size) {
    const QColor ink(0xff2d3f);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setFont(captionFont(0));
    for (const Annotation& given : annotations) {
        const Annotation annotation = keptInside(given, size);
        if (annotation.kind == Annotation::Kind::Note) {
            const QRectF box = boundsOf(annotation);
            painter.setPen(QPen(ink, 1.5));
            painter.setBrush(QColor(0xfffbe6));
            painter.drawRoundedRect(box, 4, 4);
            painter.setPen(Qt::black);
            painter.drawText(box.adjusted(6, 4, -6, 0), Qt::TextWordWrap, toQt(annotation.text));
            continue;
        }
        // A white halo keeps it visible on any colour map.
        for (const QPen& pen :
             {QPen(Qt::white, 5, Qt::SolidLine, Qt::RoundCap), QPen(ink, 2.5, Qt::SolidLine, Qt::RoundCap)}) {
            painter.setPen(pen);
            painter.setBrush(Qt::NoBrush);
            if (annotation.kind == Annotation::Kind::Box) {
                painter.drawRoundedRect(boundsOf(annotation), 3, 3);
                continue;
            }
            const QLineF shaft(toPoint(annotation.to), toPoint(annotation.from));
            painter.drawLine(shaft);
            for (const int turn : {-25, 25})
                painter.drawLine(QLineF::fromPolar(14, shaft.angle() + turn).translated(shaft.p1()));
        }
    }
}

QByteArray encodePng(const QImage& image) {
    QBuffer buffer;
    image.save(&buffer, "PNG");
    return buffer.data();
}

}  // namespace etscope
