#pragma once

#include <QList>
#include <array>
#include <functional>
#include <memory>
#include <optional>

#include "widgets/figure.h"

class QCustomPlot;
class QMenu;

namespace etscope {

struct PlotSeries {
    enum class Kind { Line, Points, Dots, Rings, Bars, Steps };

    Kind kind = Kind::Line;
    QString name;  ///< for the legend; may be empty
    QColor colour;
    QList<double> x;
    QList<double> y;  ///< NaN leaves a gap
};

/// A stripe beyond an end of the y axis, for points that have no number on it.
struct PlotBand {
    QString label;
    double edge = 0;  ///< where the scale ends
    double y = 0;     ///< where its points are drawn

    bool holds(double value) const { return y > edge ? value > edge : value < edge; }
};

struct PlotData {
    QList<PlotSeries> series;
    QString xLabel;
    QString yLabel;
    bool logX = false;
    bool logY = false;
    std::function<QString(double)> formatX;
    std::function<QString(double)> formatY;
    bool wholeX = false;                           ///< x counts things
    bool fromZero = false;                         ///< the y axis starts there
    double marginX = 0;                            ///< room on both sides, for the labels of the first and last points
    bool bytesY = false;                           ///< y counts bytes, so that its ticks are powers of two
    std::optional<std::array<double, 2>> handles;  ///< a range of x that the user can drag
    QString message;                               ///< shown if there are no series
    QList<PlotBand> bands;
};

/// A curve, histogram or scatter plot, drawn by QCustomPlot.
class Plot : public Figure {
    Q_OBJECT

public:
    explicit Plot(QWidget* parent = nullptr);

    void setData(PlotData data);
    const PlotData& data() const { return data_; }
    /// A vertical line at the selection.
    void setMarker(std::optional<double> x);
    std::optional<double> marker() const { return marker_; }
    /// Where a value of x, or of y, is drawn.
    double pixelOf(double x);
    double pixelOfY(double y);
    /// Adds a command that copies its points.
    void addCopyCommand(QMenu& menu);

Q_SIGNALS:
    void picked(double x);
    void handlesMoved(double low, double high);
    void handlesReset();

protected:
    void draw(QPainter& painter) override;
    void paintEvent(QPaintEvent* event) override;
    void changeEvent(QEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    void rebuild();
    void layOut();
    void drawBands(QPainter& painter) const;
    double xAt(QPointF place) const;
    void moveHandle(double pixel);

    QCustomPlot* plot_ = nullptr;
    PlotData data_;
    std::optional<double> marker_;
    int draggedHandle_ = 0;
    bool stale_ = true;
};

/// A painter that any Figure can be drawn with.
std::shared_ptr<QPainter> figurePainter(QPaintDevice* device);

}  // namespace etscope
