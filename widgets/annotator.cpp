#include "widgets/annotator.h"

#include <QMouseEvent>
#include <QPainter>
#include <QPainterPath>

#include "widgets/theme.h"

namespace etscope {

Annotator::Annotator(QWidget* parent) : QWidget(parent) {
    setMinimumSize(480, 260);
    setCursor(Qt::CrossCursor);
    setFocusPolicy(Qt::StrongFocus);
    setAccessibleName(tr("Picture. Drag to draw or move, or use the arrow keys and Space. Delete removes."));
}

void Annotator::setPreview(QImage image, QSize size) {
    image_ = std::move(image);
    size_ = size;
    cursor_ = QRectF({}, size).center();
    update();
}

void Annotator::setAnnotations(std::vector<Annotation> annotations) {
    select(-1);
    annotations_ = std::move(annotations);
    done_.clear();
    undone_.clear();
}

void Annotator::setNoteText(const QString& text) {
    if (!isNoteSelected()) {
        noteText_ = text;
        return;
    }
    if (!typing_) remember();
    typing_ = true;
    annotations_[selected_].text = text.toStdString();
    annotations_[selected_] = keptInside(annotations_[selected_], size_);
    update();
}

void Annotator::select(int index) {
    const bool wasNote = isNoteSelected();
    selected_ = index;
    grip_ = Grip::None;
    typing_ = false;
    if (wasNote || isNoteSelected()) {
        noteText_.clear();
        Q_EMIT noteSelected(isNoteSelected() ? toQt(annotations_[index].text) : QString());
    }
    update();
}

void Annotator::remember() {
    done_ << annotations_;
    undone_.clear();
    typing_ = false;
}

void Annotator::travel(History& to, History& from) {
    if (from.isEmpty()) return;
    select(-1);
    to << std::exchange(annotations_, from.takeLast());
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
    paintAnnotations(painter, annotations_, size_);
    if (selected_ >= 0) {
        const Annotation& chosen = annotations_[selected_];
        painter.setPen(QPen(theme().accent, 1.5));
        painter.setBrush(isNoteSelected() ? QBrush() : QBrush(Qt::white));
        if (isNoteSelected()) painter.drawRect(boundsOf(chosen).adjusted(-3, -3, 3, 3));
        for (const auto& end : {chosen.from, chosen.to}) {
            if (!isNoteSelected()) painter.drawEllipse(toPoint(end), 4.5, 4.5);
        }
    }
    if (!usingKeys_ || !hasFocus()) return;
    painter.setPen(QPen(theme().accent, 2));
    painter.drawLines({QLineF(cursor_ - QPointF(9, 0), cursor_ + QPointF(9, 0)),
                       QLineF(cursor_ - QPointF(0, 9), cursor_ + QPointF(0, 9))});
}

void Annotator::grip() {
    constexpr double reach = 7;
    const auto isNear = [&](const std::array<double, 2>& end) {
        return QLineF(toPoint(end), cursor_).length() <= reach;
    };
    for (int index = static_cast<int>(annotations_.size()) - 1; index >= 0; --index) {
        const Annotation& each = annotations_[index];
        QPainterPath outline(toPoint(each.from));
        if (each.kind == Annotation::Kind::Arrow) {
            outline.lineTo(toPoint(each.to));
        } else {
            outline.addRect(boundsOf(each));
        }
        const bool isNote = each.kind == Annotation::Kind::Note;
        if (!isNote) outline = QPainterPathStroker(QPen(Qt::black, 2 * reach)).createStroke(outline);
        if (!outline.contains(cursor_)) continue;
        select(index);
        done_ << annotations_;
        if (!isNote && isNear(each.to)) {
            grip_ = Grip::To;
        } else if (!isNote && isNear(each.from)) {
            grip_ = Grip::From;
        } else {
            grip_ = Grip::Whole;
        }
        return;
    }
    const std::string text = tool_ == Annotation::Kind::Note ? noteText_.toStdString() : "";
    if (tool_ == Annotation::Kind::Note && text.empty()) return select(-1);
    done_ << annotations_;
    annotations_.push_back(keptInside({tool_, {cursor_.x(), cursor_.y()}, {cursor_.x(), cursor_.y()}, text}, size_));
    select(static_cast<int>(annotations_.size()) - 1);
    grip_ = isNoteSelected() ? Grip::Whole : Grip::To;
}

void Annotator::moveTo(QPointF point) {
    const QPointF before = cursor_;
    cursor_ = {std::clamp<double>(point.x(), 0, size_.width()), std::clamp<double>(point.y(), 0, size_.height())};
    update();
    if (grip_ == Grip::None) return;
    Annotation& held = annotations_[selected_];
    for (auto* end : {&held.from, &held.to}) {
        if (grip_ == Grip::Whole) *end = {(*end)[0] + cursor_.x() - before.x(), (*end)[1] + cursor_.y() - before.y()};
    }
    if (grip_ != Grip::Whole && cursor_ != before)
        (grip_ == Grip::To ? held.to : held.from) = std::array{cursor_.x(), cursor_.y()};
    held = keptInside(held, size_);
}

void Annotator::release() {
    constexpr int shortestMark = 4;
    if (std::exchange(grip_, Grip::None) == Grip::None) return;
    const Annotation& held = annotations_[selected_];
    if (!isNoteSelected() && QLineF(toPoint(held.from), toPoint(held.to)).length() < shortestMark) {
        select(-1);
        annotations_ = done_.last();
    }
    if (annotations_ == done_.last()) return done_.removeLast();
    undone_.clear();
    Q_EMIT drawn();
}

void Annotator::mousePressEvent(QMouseEvent* event) {
    release();
    usingKeys_ = false;
    mouseMoveEvent(event);
    grip();
}

void Annotator::mouseMoveEvent(QMouseEvent* event) {
    moveTo(toWidget().inverted().map(event->position()));
}

void Annotator::mouseReleaseEvent(QMouseEvent* event) {
    mouseMoveEvent(event);
    release();
}

void Annotator::keyPressEvent(QKeyEvent* event) {
    const int key = event->key();
    if ((key == Qt::Key_Delete || key == Qt::Key_Backspace) && selected_ >= 0) {
        const int index = selected_;
        select(-1);
        remember();
        annotations_.erase(annotations_.begin() + index);
        return;
    }
    const QPointF step((key == Qt::Key_Right) - (key == Qt::Key_Left), (key == Qt::Key_Down) - (key == Qt::Key_Up));
    if (step.isNull() && key != Qt::Key_Space) return QWidget::keyPressEvent(event);
    usingKeys_ = true;
    constexpr int pixelsPerKey = 10;
    if (key != Qt::Key_Space) return moveTo(cursor_ + pixelsPerKey * step);
    if (grip_ == Grip::None) {
        grip();
    } else {
        release();
    }
}

}  // namespace etscope
