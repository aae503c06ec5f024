#pragma once

#include <QWidget>

namespace etscope {

/// A view that can be drawn at any size on any device, so that what is exported is what is seen.
class Figure : public QWidget {
public:
    explicit Figure(QWidget* parent = nullptr);

    /// The painter must come from figurePainter().
    void paintAt(QPainter& painter, QSize size);

protected:
    /// A press becomes a drag once the pointer has moved more pixels than this.
    static constexpr int dragThreshold = 4;
    /// What QWheelEvent::angleDelta() gives for one notch of a wheel.
    static constexpr double wheelNotch = 120;

    virtual void draw(QPainter& painter) = 0;
    /// The size being drawn at; otherwise the widget's.
    QSize canvas() const { return exporting() ? exportSize_ : size(); }
    bool exporting() const { return exportSize_.isValid(); }
    /// What an empty view shows: what is missing, and how to get it.
    void drawMessage(QPainter& painter, const QString& text) const;
    void drawFocus(QPainter& painter) const;

    void paintEvent(QPaintEvent* event) override;

private:
    QSize exportSize_;
};

/// A round step of 1, 2 or 5 times a power of ten that is at least `least`.
double roundStep(double least);

}  // namespace etscope
