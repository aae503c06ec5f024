#pragma once

#include <array>
#include <vector>

#include "core/capture/capture.h"
#include "widgets/figure.h"

namespace etscope {

struct RunBar {
    double duration = 0;
    bool outlier = false;  ///< far slower or faster than its method's other runs
    bool failed = false;
};

std::vector<RunBar> runBars(const Capture& capture);

/// A bar for each run of one capture. Where runs share a pixel, the one that stands out most is drawn.
class RunStrip : public Figure {
    Q_OBJECT

public:
    explicit RunStrip(int side, QWidget* parent = nullptr);

    void setRuns(std::vector<RunBar> bars, TimeUnit unit);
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
    /// -1 if there is none.
    int runAt(double x) const;

    int side_;
    std::vector<RunBar> bars_;
    TimeUnit unit_ = TimeUnit::Nanoseconds;
    double longest_ = 1;
    int current_ = -1;
};

}  // namespace etscope
