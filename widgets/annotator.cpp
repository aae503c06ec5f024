#include "widgets/annotator.h"

#include <QMouseEvent>
#include <QPainter>

#include "widgets/theme.h"

namespace etscope {

Annotator::Annotator(QWidget* parent) : QWidget(parent) {
    setMinimumSize(480, 260);
    setCursor(Qt::CrossCursor);
    setFocusPolicy(Qt::StrongFocus);
    setAccessibleName(tr("Picture. Drag to draw, or use the arrow keys and Space."));
}

void Annotator::setPreview(QImage image, QSize size) {
    image_ = std::move(image);
    size_ = size;
    cursor_ = QRectF({}, size).center();
    update();
}

void Annotator::undo() {
    if (!annotations_.isEmpty()) annotations_.removeLast();
    drawing_ = false;
    update();
}

QTransform Annotator::toWidget() const {
    const double scale =
        std::min({1.0, width() / static_cast<double>(size_.width()), height() / static_cast<double>(size_.height())});
    return QTransform::fromTranslate(std::round((width() - scale * size_.width()) / 2),
                                     std::round((height() - scale * size_.height()) / 2))
        .scale(scale, scale);
}

void Annotator::paintEvent(QPaintEvent* /*event*/) {
    QPainter painter(this);
    painter.fillRect(rect(), theme().border);
    painter.setRenderHint(QPainter::SmoothPixmapTransform);
    painter.setTransform(toWidget());
    painter.drawImage(QRect({}, size_), image_);
    painter.setClipRect(QRect({}, size_));
    paintAnnotations(painter, annotations_);
    if (!usingKeys_ || !hasFocus()) return;
    painter.setPen(QPen(theme().accent, 2));
    painter.drawLines({QLineF(cursor_ - QPointF(9, 0), cursor_ + QPointF(9, 0)),
                       QLineF(cursor_ - QPointF(0, 9), cursor_ + QPointF(0, 9))});
}

void Annotator::begin(QPointF point) {
    drawing_ = tool_ != Annotation::Kind::Note || !noteText_.isEmpty();
    if (drawing_) annotations_.append({tool_, point, point, noteText_});
    update();
}

void Annotator::moveTo(QPointF point) {
    cursor_ = {std::clamp<double>(point.x(), 0, size_.width()), std::clamp<double>(point.y(), 0, size_.height())};
    if (drawing_)
        (annotations_.last().kind == Annotation::Kind::Note ? annotations_.last().from : annotations_.last().to) =
            cursor_;
    update();
}

void Annotator::finish() {
    if (!std::exchange(drawing_, false)) return;
    const Annotation& last = annotations_.last();
    if (last.kind != Annotation::Kind::Note && QLineF(last.from, last.to).length() < 4) undo();
}

void Annotator::mousePressEvent(QMouseEvent* event) {
    usingKeys_ = false;
    begin(toWidget().inverted().map(event->position()));
}

void Annotator::mouseMoveEvent(QMouseEvent* event) {
    moveTo(toWidget().inverted().map(event->position()));
}

void Annotator::mouseReleaseEvent(QMouseEvent* event) {
    mouseMoveEvent(event);
    finish();
}

void Annotator::keyPressEvent(QKeyEvent* event) {
    const int key = event->key();
    const QPointF step((key == Qt::Key_Right) - (key == Qt::Key_Left), (key == Qt::Key_Down) - (key == Qt::Key_Up));
    if (step.isNull() && key != Qt::Key_Space) return QWidget::keyPressEvent(event);
    usingKeys_ = true;
    if (key != Qt::Key_Space) return moveTo(cursor_ + 10 * step);
    drawing_ ? finish() : begin(cursor_);
}

}  // namespace etscope
