#pragma once

#include <QImage>
#include <QList>
#include <QStringList>
#include <functional>

#include "core/session/conclusion.h"

namespace etscope {

/// A view with a caption that lets it stand alone.
struct Picture {
    QSize size;  ///< of the whole, caption included
    std::function<void(QPainter&, QSize)> paintView;
    QStringList caption;  ///< the first line is the title
    std::vector<Annotation> annotations;
    bool showsText = false;  ///< as the screen did, which may be source text, a folder or a device's address

    QImage toImage(double scale = 1) const;
    QByteArray toSvg() const;
    int captionHeight() const;

private:
    void paint(QPainter& painter) const;
};

inline QPointF toPoint(const std::array<double, 2>& point) {
    return {point[0], point[1]};
}

/// The room that an annotation takes.
QRectF boundsOf(const Annotation& annotation);
/// Returns the annotation, moved as little as it takes to lie in a picture of that size.
Annotation keptInside(Annotation annotation, QSize size);
void paintAnnotations(QPainter& painter, const std::vector<Annotation>& annotations, QSize size);
QByteArray encodePng(const QImage& image);

}  // namespace etscope
