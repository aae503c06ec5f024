#pragma once

#include <QWidget>

#include "widgets/picture.h"

namespace etscope {

/// Shows a picture, and lets the user draw boxes, arrows and notes on it, and move, change and remove them.
class Annotator : public QWidget {
    Q_OBJECT

public:
    explicit Annotator(QWidget* parent = nullptr);

    /// `size` is that of the picture, whatever the scale of `image`.
    void setPreview(QImage image, QSize size);
    /// Starts afresh, with nothing to undo.
    void setAnnotations(std::vector<Annotation> annotations);
    const std::vector<Annotation>& annotations() const { return annotations_; }
    void setTool(Annotation::Kind kind) { tool_ = kind; }
    /// What the selected note says, or else the next one.
    void setNoteText(const QString& text);
    void undo() { travel(undone_, done_); }
    void redo() { travel(done_, undone_); }
    QTransform toWidget() const;

Q_SIGNALS:
    /// With the text of the note that is now selected; empty if the selection has left a note.
    void noteSelected(const QString& text);
    /// An annotation was added or moved.
    void drawn();

protected:
    void paintEvent(QPaintEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    using History = QList<std::vector<Annotation>>;
    enum class Grip { None, Whole, From, To };

    void select(int index);
    bool isNoteSelected() const { return selected_ >= 0 && annotations_[selected_].kind == Annotation::Kind::Note; }
    /// Call before each change.
    void remember();
    void travel(History& to, History& from);
    /// Takes hold of what lies at the cursor, or else starts a new annotation there.
    void grip();
    void moveTo(QPointF point);
    void release();

    QImage image_;
    QSize size_ = {1, 1};
    Annotation::Kind tool_ = Annotation::Kind::Box;
    QString noteText_;
    std::vector<Annotation> annotations_;
    History done_;
    History undone_;
    int selected_ = -1;
    Grip grip_ = Grip::None;
    QPointF cursor_;
    bool usingKeys_ = false;
    bool typing_ = false;  ///< the last change was to the selected note's text, and more of that joins it
};

}  // namespace etscope
