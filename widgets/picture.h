#pragma once

#include <QImage>
#include <QList>
#include <QStringList>
#include <functional>

namespace etscope {

/// Something that the user drew over a picture. Points are in the picture's own pixels.
struct Annotation {
    enum class Kind { Box, Arrow, Note };

    Kind kind = Kind::Box;
    QPointF from;
    QPointF to;
    QString text;
};

/// A view with a caption that lets it stand alone.
struct Picture {
    QSize size;  ///< of the whole, caption included
    std::function<void(QPainter&, QSize)> paintView;
    QStringList caption;  ///< the first line is the title
    QList<Annotation> annotations;

    QImage toImage(double scale = 1) const;
    QByteArray toSvg() const;
    int captionHeight() const;

private:
    void paint(QPainter& painter) const;
};

void paintAnnotations(QPainter& painter, const QList<Annotation>& annotations);
QByteArray encodePng(const QImage& image);

}  // namespace etscope
