// How the workbench shares its room among the panels.
#include <QCloseEvent>
#include <QScopedValueRollback>
#include <QSplitter>
#include <QStackedWidget>
#include <QTabBar>

#include "app/gui/panels/ops_panel.h"
#include "app/gui/shell/controls.h"
#include "app/gui/shell/panel_group.h"
#include "app/gui/shell/workbench.h"

namespace etscope {
namespace {

/// Below this width, three columns would leave the job's views less than half.
constexpr int leastForThreeColumns = 1100;
/// Below this height, two views above each other would both be strips.
constexpr int leastForTwoRows = 480;

/// The window of a floating panel. As a tool of the main window, it shares that one's keys.
class FloatingFrame : public QWidget {
public:
    FloatingFrame(QWidget* parent, std::function<void()> closed)
        : QWidget(parent, Qt::Tool), closed_(std::move(closed)) {}

protected:
    void closeEvent(QCloseEvent* /*event*/) override { closed_(); }

private:
    std::function<void()> closed_;
};

OpsPanel::Emphasis emphasisOf(JobTab job) {
    if (job == JobTab::Accuracy) return OpsPanel::Emphasis::Values;
    return job == JobTab::Speed ? OpsPanel::Emphasis::Speed : OpsPanel::Emphasis::ByContent;
}

}  // namespace

void Workbench::arrange() {
    if (isArranging_) return;
    const QScopedValueRollback busy(isArranging_, true);
    std::map<PanelGroup*, QList<PanelGroup::Tab>> tabs;
    std::array<bool, jobTitles.size()> hasViews{};
    for (const Panel& each : panels_) {
        if (!groupOf(each)) continue;
        const QString title = each.widget->windowTitle().isEmpty() ? tr(each.title) : each.widget->windowTitle();
        tabs[groupOf(each)].push_back({each.widget, title, applies(each)});
        if (each.isOfAJob() && applies(each)) hasViews[static_cast<std::size_t>(each.job)] = true;
    }
    const QList<PanelGroup*> groups = findChildren<PanelGroup*>();
    for (PanelGroup* group : groups) group->setTabs(tabs[group]);
    if (isEnlarged() && !frontOf(enlarged_)) enlarged_ = nullptr;
    for (PanelGroup* group : groups) {
        group->setVisible(frontOf(group) && (!isEnlarged() || group == enlarged_));
        group->setEnlarged(group == enlarged_);
    }
    {
        // Disabling the current tab would move to a neighbour, where the caller knows a better one.
        const QSignalBlocker quiet(jobs_);
        const int current = jobs_->currentIndex();
        for (int index = 0; index < jobs_->count(); ++index) {
            jobs_->setTabEnabled(index, hasViews[index]);
            jobs_->setTabToolTip(index, hasViews[index] ? tr("Ctrl+%1").arg(index + 1) : tr(jobNeeds[index]));
        }
        jobs_->setCurrentIndex(current);
    }
    middle_->setCurrentIndex(jobs_->currentIndex());
    middle_->setVisible(enlarged_ != left_ && enlarged_ != right_);
    for (const Panel& each : panels_) {
        const bool isInFront = each.job == job() && groupOf(each) && frontOf(groupOf(each)) == &each;
        each.view->setWatched(!each.isOfAJob() || each.frame || isInFront);
    }
    panel<OpsPanel>().setEmphasis(emphasisOf(job()));
    fitColumns();
    fitJob();
    Q_EMIT arranged();
}

void Workbench::fitColumns() {
    constexpr int leftPercent = 25;
    constexpr int narrowestLeft = 300;
    constexpr int widestLeft = 460;
    constexpr int rightPercent = 20;
    constexpr int narrowestRight = 264;
    constexpr int widestRight = 380;
    if (isEnlarged()) return;
    const int room = width();
    const bool hasOwn = !widths_.isEmpty() && !isNarrow_;
    const int left = hasOwn ? widths_[0] : std::clamp(room * leftPercent / 100, narrowestLeft, widestLeft);
    const int right = hasOwn ? widths_[1] : std::clamp(room * rightPercent / 100, narrowestRight, widestRight);
    const auto shown = [](const QWidget* column, int wanted) { return column->isHidden() ? 0 : wanted; };
    columns_->setSizes({left, room - shown(left_, left) - shown(right_, right), right});
}

void Workbench::fitJob() {
    constexpr int whole = 10000;
    const auto own = heights_.find(front().widget);
    const int upper = static_cast<int>(front().share * whole);
    static_cast<QSplitter*>(middle_->currentWidget())
        ->setSizes(own != heights_.end() ? own->second : QList<int>{upper, whole - upper});
}

void Workbench::resizeEvent(QResizeEvent* /*event*/) {
    const bool isNarrow = width() < leastForThreeColumns;
    const bool isLow = height() < leastForTwoRows;
    if (isNarrow == isNarrow_ && isLow == isLow_) return fitColumns();
    const Panel& top = front();
    isNarrow_ = isNarrow;
    isLow_ = isLow;
    arrange();
    // The error curve is the one top view that is worth less than what lies under it.
    if (groupOf(top) && top.name != std::string_view("errors")) groupOf(top)->setCurrentWidget(top.widget);
}

void Workbench::enlarge(std::string_view name) {
    bringForward(name);
    enlarged_ = find(name) ? groupOf(*find(name)) : nullptr;
    arrange();
}

void Workbench::setFloating(std::string_view name, bool floats) {
    constexpr QSize leastSize(720, 480);
    Panel& panel = *std::ranges::find_if(panels_, [&](const Panel& each) { return each.name == name; });
    if (floats == (panel.frame != nullptr)) return;
    if (!floats) {
        QWidget* frame = std::exchange(panel.frame, nullptr);
        bringForward(name);
        frame->hide();
        frame->deleteLater();
        return;
    }
    panel.frame = new FloatingFrame(this, [this, own = panel.name] { setFloating(own, /*floats=*/false); });
    panel.frame->setWindowTitle(tr(panel.title));
    panel.frame->resize(panel.widget->size().expandedTo(leastSize));
    makeColumn(panel.frame)->addWidget(panel.widget);
    panel.widget->show();
    panel.frame->show();
    enlarged_ = nullptr;
    arrange();
    if (!jobs_->isTabEnabled(jobs_->currentIndex())) showAnswer();
}

void Workbench::setColumnWidths(const QList<int>& widths) {
    widths_ = widths.size() == 2 ? widths : QList<int>();
    fitColumns();
}

void Workbench::resetLayout() {
    const JobTab shown = job();
    for (const Panel& each : panels_) setFloating(each.name, /*floats=*/false);
    enlarged_ = nullptr;
    widths_.clear();
    heights_.clear();
    arrange();
    showJob(shown);
}

}  // namespace etscope
