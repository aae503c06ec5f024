#pragma once

#include <QWidget>

#include "widgets/picture.h"

namespace etscope {

/// Shows a picture, and lets the user draw boxes, arrows and notes on it.
class Annotator : public QWidget {
public:
    explicit Annotator(QWidget* parent = nullptr);

    /// `size` is that of the picture, whatever the scale of `image`.
    void setPreview(QImage image, QSize size);
    void setTool(Annotation::Kind kind) { tool_ = kind; }
    /// What the next note says.
    void setNoteText(const QString& text) { noteText_ = text; }
    void undo();
    const QList<Annotation>& annotations() const { return annotations_; }

protected:
    void paintEvent(QPaintEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    QTransform toWidget() const;
    void begin(QPointF point);
    void moveTo(QPointF point);
    void finish();

    QImage image_;
    QSize size_ = {1, 1};
    Annotation::Kind tool_ = Annotation::Kind::Box;
    QString noteText_;
    QList<Annotation> annotations_;
    QPointF cursor_;  ///< for the keyboard
    bool usingKeys_ = false;
    bool drawing_ = false;
};

}  // namespace etscope
