#pragma once

#include <array>
#include <vector>

#include "core/profile/timing.h"
#include "widgets/figure.h"

namespace etscope {

/// A bar for each run of one capture. Where runs share a pixel, the one that stands out most is drawn.
class RunStrip : public Figure {
    Q_OBJECT

public:
    explicit RunStrip(Side side, QWidget* parent = nullptr);

    void setRuns(std::vector<RunBar> bars, TimeUnit unit);
    /// The duration that fills the height, so that two strips can share a scale.
    void setLongest(double duration) { longest_ = duration; }
    double longest() const { return longest_; }
    void setCurrent(int run);
    QRectF barRect(int run) const;

Q_SIGNALS:
    void picked(int run);

protected:
    void draw(QPainter& painter) override;
    bool event(QEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    double pitch() const;
    /// The run that is drawn at `x`, or -1 if there is none.
    int runAt(double x) const;

    Side side_;
    std::vector<RunBar> bars_;
    TimeUnit unit_ = TimeUnit::Nanoseconds;
    double longest_ = 1;
    int current_ = -1;
};

}  // namespace etscope
