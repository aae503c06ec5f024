#include "widgets/timeline/run_strip.h"

#include <QMouseEvent>
#include <QPainter>
#include <QToolTip>

#include "core/profile/statistics.h"
#include "widgets/theme.h"

namespace etscope {

RunStrip::RunStrip(Side side, QWidget* parent) : Figure(parent), side_(side) {
    setMinimumSize(40, 20);
    setAccessibleName(side == Reference ? tr("Runs of the reference") : tr("Runs of the target"));
}

void RunStrip::setRuns(std::vector<RunBar> bars, TimeUnit unit) {
    bars_ = std::move(bars);
    unit_ = unit;
    longest_ = 1;
    for (const RunBar& bar : bars_) longest_ = std::max(longest_, bar.duration);
    setMaximumWidth(std::max(40, 4 + 14 * static_cast<int>(std::min<std::size_t>(bars_.size(), 1000))));
    setVisible(!bars_.empty());
    update();
}

void RunStrip::setCurrent(int run) {
    current_ = run;
    update();
}

double RunStrip::pitch() const {
    return std::min(14.0, (canvas().width() - 4) / std::max(1.0, static_cast<double>(bars_.size())));
}

QRectF RunStrip::barRect(int run) const {
    const double height = std::max(2.0, bars_[run].duration / longest_ * (canvas().height() - 6));
    return {std::floor(2 + run * pitch()), canvas().height() - 4 - height,
            std::max(1.0, std::floor(pitch()) - (pitch() >= 3 ? 1 : 0)), height};
}

int RunStrip::runAt(double x) const {
    const int first = static_cast<int>(std::ceil((std::floor(x) - 1) / pitch() - 1e-9)) - 1;
    const int lowest = pitch() >= 1 ? first : static_cast<int>(std::ceil((std::floor(x) - 2) / pitch() - 1e-9));
    const auto rank = [&](int run) { return std::tuple(bars_[run].failed, bars_[run].outlier, bars_[run].duration); };
    int best = -1;
    for (int run = std::max(0, lowest); run <= first && run < std::ssize(bars_); ++run)
        best = best < 0 || rank(run) > rank(best) ? run : best;
    return best;
}

void RunStrip::draw(QPainter& painter) {
    for (int x = 2, previous = -1; x < canvas().width(); ++x) {
        const int run = runAt(x);
        if (run < 0 || run == std::exchange(previous, run)) continue;
        const RunBar& bar = bars_[run];
        const bool odd = bar.failed || bar.outlier;
        painter.fillRect(barRect(run), bar.failed ? theme().fail
                                       : odd      ? theme().text
                                                  : blend(theme().ofSide(side_), theme().surface, 0.45));
    }
    if (current_ < 0 || current_ >= std::ssize(bars_)) return;
    const QRectF bar = barRect(current_);
    painter.fillRect(QRectF(bar.left(), canvas().height() - 3, std::max(3.0, bar.width()), 2), theme().accent);
}

bool RunStrip::event(QEvent* event) {
    if (event->type() != QEvent::ToolTip) return Figure::event(event);
    const auto* help = static_cast<QHelpEvent*>(event);
    const int run = runAt(help->pos().x());
    QString note;
    if (run >= 0 && bars_[run].failed) {
        note = tr(", with an error");
    } else if (run >= 0 && bars_[run].outlier) {
        note = tr(", an outlier");
    }
    QToolTip::showText(
        help->globalPos(),
        run < 0 ? QString() : tr("Run %1: %2%3").arg(run).arg(toQt(formatTicks(bars_[run].duration, unit_)), note),
        this);
    return true;
}

void RunStrip::mousePressEvent(QMouseEvent* event) {
    if (const int run = runAt(event->position().x()); run >= 0) Q_EMIT picked(run);
}

void RunStrip::keyPressEvent(QKeyEvent* event) {
    const int step = (event->key() == Qt::Key_Right) - (event->key() == Qt::Key_Left);
    if (step == 0) return Figure::keyPressEvent(event);
    if (current_ + step >= 0 && current_ + step < std::ssize(bars_)) Q_EMIT picked(current_ + step);
}

}  // namespace etscope
