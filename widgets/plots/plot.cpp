#include "widgets/plots/plot.h"

// QCustomPlot's header uses Qt's keywords.
#define signals Q_SIGNALS
#define slots Q_SLOTS
#define emit Q_EMIT
#define foreach Q_FOREACH
#include <qcustomplot.h>

#include <QClipboard>
#include <QMenu>

#include "core/base/table.h"
#include "core/base/text.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

template <typename Base>
class Ticker : public Base {
public:
    Ticker(std::function<QString(double)> format, bool whole, int count) : format_(std::move(format)), whole_(whole) {
        this->setTickCount(count);
    }

    bool inBytes = false;
    QList<PlotBand> bands;

protected:
    QVector<double> createTickVector(double step, const QCPRange& range) override {
        QVector<double> ticks = Base::createTickVector(step, range);
        for (const PlotBand& band : bands) {
            ticks.removeIf([&](double tick) { return band.holds(tick); });
            ticks << band.y;
            std::ranges::sort(ticks);
        }
        return ticks;
    }
    double getTickStep(const QCPRange& range) override {
        if (inBytes) return std::exp2(std::max(0.0, std::ceil(std::log2(range.size() / (this->tickCount() + 1)))));
        return std::max(whole_ ? 1.0 : 0.0, roundStep(range.size() / (this->tickCount() + 1)));
    }
    QString getTickLabel(double tick, const QLocale& /*locale*/, QChar /*format*/, int /*precision*/) override {
        for (const PlotBand& band : bands) {
            if (band.holds(tick)) return band.label;
        }
        return format_ ? format_(tick) : toQt(formatNumber(tick));
    }

private:
    std::function<QString(double)> format_;
    bool whole_;
};

void styleAxis(QCPAxis* axis, const QFont& font, const QString& label, bool logarithmic,
               const std::function<QString(double)>& format, bool whole, int ticks) {
    axis->setLabel(label);
    // A name such as a commit's must not be typeset as a power of ten.
    axis->setNumberFormat(whole ? "g" : "gb");
    axis->setLabelFont(font);
    axis->setTickLabelFont(font);
    axis->setLabelColor(theme().faint);
    axis->setTickLabelColor(theme().faint);
    axis->setLabelPadding(1);
    axis->setTickLabelPadding(3);
    axis->setPadding(3);
    axis->setBasePen(QPen(theme().border));
    axis->setTickPen(Qt::NoPen);
    axis->setSubTicks(false);
    axis->grid()->setPen(QPen(withAlpha(theme().border, 110)));
    axis->grid()->setZeroLinePen(Qt::NoPen);
    axis->setScaleType(logarithmic ? QCPAxis::stLogarithmic : QCPAxis::stLinear);
    if (logarithmic) {
        axis->setTicker(QSharedPointer<Ticker<QCPAxisTickerLog>>::create(format, /*whole=*/false, ticks));
    } else {
        axis->setTicker(QSharedPointer<Ticker<QCPAxisTicker>>::create(format, whole, ticks));
    }
}

void addSeries(QCustomPlot& plot, const PlotSeries& series) {
    using enum PlotSeries::Kind;
    QCPGraph* graph = plot.addGraph();
    graph->setData(series.x, series.y);
    graph->setName(series.name);
    graph->setPen(QPen(series.colour, series.kind == Line ? 1.5 : 1));
    graph->setLineStyle(series.kind == Line    ? QCPGraph::lsLine
                        : series.kind == Bars  ? QCPGraph::lsStepCenter
                        : series.kind == Steps ? QCPGraph::lsStepLeft
                                               : QCPGraph::lsNone);
    if (series.kind == Bars || series.kind == Steps) graph->setBrush(withAlpha(series.colour, 70));
    constexpr int manyPoints = 100;
    constexpr int manyDots = 300;
    const bool isCrowded = series.x.size() > (series.kind == Points ? manyPoints : manyDots);
    if (series.kind == Points)
        graph->setScatterStyle(QCPScatterStyle(QCPScatterStyle::ssDisc, series.colour, isCrowded ? 3 : 7));
    if (series.kind == Dots)
        graph->setScatterStyle(QCPScatterStyle(QCPScatterStyle::ssDisc, withAlpha(series.colour, isCrowded ? 110 : 255),
                                               isCrowded ? 2.5 : 4));
    if (series.kind == Rings)
        graph->setScatterStyle(
            QCPScatterStyle(QCPScatterStyle::ssCircle, series.colour, theme().surface, isCrowded ? 2.5 : 4.5));
    if (series.kind == Dots) graph->setAdaptiveSampling(false);
    if (series.name.isEmpty()) graph->removeFromLegend();
}

}  // namespace

std::shared_ptr<QPainter> figurePainter(QPaintDevice* device) {
    return std::make_shared<QCPPainter>(device);
}

Plot::Plot(QWidget* parent) : Figure(parent) {
    setMinimumSize(120, 70);
}

void Plot::setData(PlotData data) {
    data_ = std::move(data);
    stale_ = true;
    update();
}

void Plot::setMarker(std::optional<double> x) {
    marker_ = x;
    update();
}

void Plot::changeEvent(QEvent* event) {
    stale_ = stale_ || event->type() == QEvent::PaletteChange;
    Figure::changeEvent(event);
}

void Plot::rebuild() {
    if (!std::exchange(stale_, false)) return;
    if (!plot_) {
        // It is never shown: it draws onto this widget, or into an exported picture.
        plot_ = new QCustomPlot(this);
        plot_->hide();
        plot_->setBackground(Qt::NoBrush);
        plot_->axisRect()->setMinimumMargins({4, 8, 14, 4});

        plot_->legend->setIconSize(14, 8);
        plot_->legend->setFillOrder(QCPLegend::foColumnsFirst);
        plot_->legend->setMargins({4, 1, 4, 1});
        plot_->axisRect()->insetLayout()->setMargins({2, 0, 2, 2});
    }
    QFont small = font();
    small.setPointSizeF(small.pointSizeF() * 0.9);
    plot_->clearPlottables();
    plot_->legend->setFont(small);
    plot_->legend->setTextColor(theme().text);
    plot_->legend->setBrush(withAlpha(theme().surface, 200));
    plot_->legend->setBorderPen(theme().border);
    styleAxis(plot_->xAxis, small, data_.xLabel, data_.logX, data_.formatX, data_.wholeX, /*ticks=*/5);
    styleAxis(plot_->yAxis, small, data_.yLabel, data_.logY, data_.formatY, /*whole=*/false, /*ticks=*/3);
    if (data_.bytesY && !data_.logY) plot_->yAxis->ticker().staticCast<Ticker<QCPAxisTicker>>()->inBytes = true;
    if (!data_.logY) plot_->yAxis->ticker().staticCast<Ticker<QCPAxisTicker>>()->bands = data_.bands;
    for (const PlotSeries& series : data_.series) addSeries(*plot_, series);
    plot_->legend->setVisible(plot_->legend->itemCount() > 0);
    plot_->xAxis->setRange(data_.logX ? 1 : 0, data_.logX ? 10 : 1);
    plot_->yAxis->setRange(data_.logY ? 1 : 0, data_.logY ? 10 : 1);
    plot_->rescaleAxes();
    plot_->xAxis->scaleRange(1.03);
    plot_->yAxis->scaleRange(1.15);
    // Headroom, so that the legend covers nothing.
    if (plot_->legend->visible() && !data_.logY)
        plot_->yAxis->setRangeUpper(plot_->yAxis->range().upper + 0.17 * plot_->yAxis->range().size());
    const bool filled = std::any_of(data_.series.begin(), data_.series.end(), [](const PlotSeries& series) {
        return series.kind == PlotSeries::Kind::Bars || series.kind == PlotSeries::Kind::Steps;
    });
    plot_->xAxis->setRange(plot_->xAxis->range().lower - data_.marginX, plot_->xAxis->range().upper + data_.marginX);
    if (data_.fromZero) plot_->yAxis->setRangeUpper(1.1 * plot_->yAxis->range().upper);
    if (filled || data_.fromZero) plot_->yAxis->setRangeLower(data_.logY ? 0.5 : 0);
}

/// An export lays the axes out for another size, and so does Qt, the first time that it sees the hidden plot.
void Plot::layOut() {
    rebuild();
    plot_->toPixmap(width(), height());
}

double Plot::pixelOf(double x) {
    layOut();
    return plot_->xAxis->coordToPixel(x);
}

double Plot::pixelOfY(double y) {
    layOut();
    return plot_->yAxis->coordToPixel(y);
}

/// Many points can share a column of pixels, so one that is close by comes before the axis.
double Plot::xAt(QPointF place) const {
    double x = plot_->xAxis->pixelToCoord(place.x());
    // Where the points are sparse, a click well above or below one still means that one.
    double nearest = data_.series.first().x.size() > width() / 4 ? INFINITY : 10;
    for (const PlotSeries& series : data_.series) {
        using enum PlotSeries::Kind;
        if (series.kind != Dots && series.kind != Rings && series.kind != Points) continue;
        for (qsizetype i = 0; i < series.x.size(); ++i) {
            const double distance = std::hypot(plot_->xAxis->coordToPixel(series.x[i]) - place.x(),
                                               plot_->yAxis->coordToPixel(series.y[i]) - place.y());
            if (distance < nearest) {
                nearest = distance;
                x = series.x[i];
            }
        }
    }
    return x;
}

void Plot::paintEvent(QPaintEvent* /*event*/) {
    QCPPainter painter(this);
    painter.fillRect(rect(), theme().surface);
    draw(painter);
    drawFocus(painter);
}

void Plot::draw(QPainter& painter) {
    if (data_.series.isEmpty()) return drawMessage(painter, data_.message);
    rebuild();
    constexpr int pixelsPerTick = 55;
    constexpr int mostTicks = 6;
    plot_->yAxis->ticker()->setTickCount(std::clamp(canvas().height() / pixelsPerTick, 1, mostTicks));
    painter.save();
    plot_->toPainter(&static_cast<QCPPainter&>(painter), canvas().width(), canvas().height());
    painter.restore();
    const QRectF area = plot_->axisRect()->rect();
    const auto placeOf = [&](double x) { return std::clamp(plot_->xAxis->coordToPixel(x), area.left(), area.right()); };
    painter.setRenderHint(QPainter::Antialiasing, false);
    drawBands(painter);
    if (marker_) {
        const QRect legend = plot_->legend->visible() ? plot_->legend->outerRect() : QRect();
        const double x = placeOf(*marker_);
        const double top = x >= legend.left() && x <= legend.right() ? legend.bottom() + 1 : area.top();
        painter.fillRect(QRectF(x - 0.5, top, 1.5, area.bottom() - top), theme().accent);
    }
    for (int i = 0; data_.handles && i < 2; ++i) {
        const double x = placeOf((*data_.handles)[i]);
        painter.fillRect(
            QRectF(QPointF(i == 0 ? area.left() : x, area.top()), QPointF(i == 0 ? x : area.right(), area.bottom())),
            withAlpha(theme().faint, 45));
        painter.fillRect(QRectF(x - 0.5, area.top(), 1, area.height()), theme().text);
        painter.fillRect(QRectF(x - 3, area.center().y() - 8, 6, 16),
                         hasFocus() && i == draggedHandle_ ? theme().accent : theme().text);
    }
}

void Plot::drawBands(QPainter& painter) const {
    const QRectF area = plot_->axisRect()->rect();
    for (const PlotBand& band : data_.bands) {
        const double edge = std::clamp(plot_->yAxis->coordToPixel(band.edge), area.top(), area.bottom());
        const double end = band.y > band.edge ? area.top() : area.bottom();
        painter.fillRect(QRectF(QPointF(area.left(), edge), QPointF(area.right(), end)).normalized(),
                         withAlpha(theme().faint, 28));
        painter.setPen(QPen(theme().faint, 1, Qt::DashLine));
        painter.drawLine(QLineF(area.left(), edge, area.right(), edge));
    }
}

void Plot::addCopyCommand(QMenu& menu) {
    QAction* copy = menu.addAction(tr("Copy the points as CSV"), this, [this] {
        Table table{{"series", data_.xLabel.isEmpty() ? "x" : data_.xLabel.toStdString(), data_.yLabel.toStdString()}};
        for (const PlotSeries& series : data_.series) {
            // A line with no name only joins points that are listed anyway.
            if (series.kind == PlotSeries::Kind::Line && series.name.isEmpty()) continue;
            for (qsizetype i = 0; i < series.x.size(); ++i) {
                const auto band =
                    std::ranges::find_if(data_.bands, [&](const PlotBand& each) { return each.holds(series.y[i]); });
                constexpr int digits = 6;
                table.rows.push_back(
                    {series.name.toStdString(), formatNumber(series.x[i], digits),
                     band == data_.bands.end() ? formatNumber(series.y[i], digits) : band->label.toStdString()});
            }
        }
        QGuiApplication::clipboard()->setText(toQt(table.csv()));
    });
    copy->setEnabled(!data_.series.isEmpty());
}

void Plot::moveHandle(double pixel) {
    std::array<double, 2>& handles = *data_.handles;
    const QRect area = plot_->axisRect()->rect();
    const double other = plot_->xAxis->coordToPixel(handles[1 - draggedHandle_]);
    pixel = draggedHandle_ == 0 ? std::min(pixel, other - 2) : std::max(pixel, other + 2);
    handles[draggedHandle_] = plot_->xAxis->pixelToCoord(std::clamp<double>(pixel, area.left(), area.right()));
    update();
    Q_EMIT handlesMoved(handles[0], handles[1]);
}

void Plot::mousePressEvent(QMouseEvent* event) {
    const bool forMenu = event->button() == Qt::RightButton && !data_.handles;
    if (!plot_ || data_.series.isEmpty() || (event->button() != Qt::LeftButton && !forMenu)) return;
    layOut();
    if (forMenu) return Q_EMIT picked(xAt(event->position()));
    const double x = event->position().x();
    if (data_.handles)
        draggedHandle_ =
            std::abs(x - pixelOf((*data_.handles)[0])) <= std::abs(x - pixelOf((*data_.handles)[1])) ? 0 : 1;
    mouseMoveEvent(event);
}

void Plot::mouseMoveEvent(QMouseEvent* event) {
    setCursor(data_.handles ? Qt::SizeHorCursor : Qt::ArrowCursor);
    if (!plot_ || data_.series.isEmpty() || !event->buttons().testFlag(Qt::LeftButton)) return;
    if (data_.handles) return moveHandle(event->position().x());
    Q_EMIT picked(xAt(event->position()));
}

void Plot::mouseDoubleClickEvent(QMouseEvent* /*event*/) {
    if (data_.handles) Q_EMIT handlesReset();
}

void Plot::keyPressEvent(QKeyEvent* event) {
    const int direction = event->key() == Qt::Key_Left ? -1 : event->key() == Qt::Key_Right ? 1 : 0;
    if (data_.handles && event->key() == Qt::Key_Space) {
        draggedHandle_ = 1 - draggedHandle_;
        update();
    } else if (data_.handles && event->key() == Qt::Key_Escape) {
        Q_EMIT handlesReset();
    } else if (data_.handles && direction != 0) {
        moveHandle(pixelOf((*data_.handles)[draggedHandle_]) + 6 * direction);
    } else if (marker_ && direction != 0) {
        Q_EMIT picked(*marker_ + direction);
    } else {
        Figure::keyPressEvent(event);
    }
}

}  // namespace etscope
