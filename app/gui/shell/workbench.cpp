#include "app/gui/shell/workbench.h"

#include <QApplication>
#include <QSplitter>
#include <QStackedWidget>
#include <QTabBar>

#include "app/gui/panels/details_panel.h"
#include "app/gui/shell/controls.h"
#include "app/gui/shell/panel_group.h"
#include "widgets/figure.h"
#include "widgets/theme.h"

namespace etscope {

using Place = ViewEntry::Place;

Workbench::Workbench(Session& shared, QWidget* parent)
    : QWidget(parent),
      session(shared),
      jobs_(new JobBar),
      jobRow_(new QHBoxLayout),
      columns_(new QSplitter),
      middle_(new QStackedWidget) {
    left_ = addGroup(columns_, tr("Left column"));
    columns_->addWidget(middle_);
    right_ = addGroup(columns_, tr("Right column"));
    columns_->setChildrenCollapsible(false);
    columns_->setStretchFactor(columns_->indexOf(middle_), 1);
    for (const char* title : jobTitles) {
        jobs_->addTab(tr(title));
        auto* halves = new QSplitter(Qt::Vertical);
        halves->setChildrenCollapsible(false);
        addGroup(halves, tr("Upper views of %1").arg(tr(title)));
        addGroup(halves, tr("Lower views of %1").arg(tr(title)));
        middle_->addWidget(halves);
        connect(halves, &QSplitter::splitterMoved, this,
                [this, halves] { heights_[front().widget] = halves->sizes(); });
    }
    jobRow_->setContentsMargins(4, 0, 6, 0);
    jobRow_->setSpacing(4);
    jobRow_->addWidget(jobs_);
    QVBoxLayout* column = makeColumn(this);
    setBackgroundRole(QPalette::Window);
    column->addLayout(jobRow_);
    column->addWidget(columns_, 1);
    for (const ViewEntry& entry : viewTable()) add(entry);
    arrange();

    connect(jobs_, &QTabBar::currentChanged, this, [this] {
        enlarged_ = nullptr;
        arrange();
    });
    connect(
        jobs_, &QTabBar::tabBarClicked, this, [this] { reveal(front().name); }, Qt::QueuedConnection);
    connect(columns_, &QSplitter::splitterMoved, this, [this] {
        if (!isNarrow_ && left_->isVisible() && right_->isVisible()) widths_ = {left_->width(), right_->width()};
    });
    connect(&session, &Session::documentChanged, this, &Workbench::showDocument);
    for (const TextPanel* text : findChildren<TextPanel*>()) {
        connect(text, &TextPanel::requested, this, [this](const QString& action) {
            if (find(action.toStdString())) return reveal(action.toStdString());
            Q_EMIT requested(action);
        });
    }
}

void Workbench::add(const ViewEntry& entry) {
    static View defaults;
    Panel panel{entry, entry.make(*this)};
    panel.view = dynamic_cast<View*>(panel.widget);
    if (!panel.view) panel.view = &defaults;
    connect(panel.widget, &QWidget::windowTitleChanged, this, &Workbench::arrange);
    panels_ << panel;
}

PanelGroup* Workbench::addGroup(QSplitter* splitter, const QString& name) {
    auto* group = new PanelGroup(name);
    splitter->addWidget(group);
    connect(group, &QTabWidget::currentChanged, this, &Workbench::arrange);
    connect(group, &PanelGroup::enlargeClicked, this,
            [this, group] { enlarge(isEnlarged() ? "" : frontOf(group)->name); });
    connect(group, &PanelGroup::floatClicked, this,
            [this, group] { setFloating(frontOf(group)->name, /*floats=*/true); });
    // Qt would give the keyboard to the page's first field, which then takes the keys that were meant for the view.
    connect(
        group, &QTabWidget::tabBarClicked, this,
        [this, group] {
            if (const Panel* shown = frontOf(group)) shown->widget->setFocus();
        },
        Qt::QueuedConnection);
    return group;
}

void Workbench::addToJobRow(QWidget* widget, int stretch) {
    jobRow_->addWidget(widget, stretch);
}

const Workbench::Panel* Workbench::find(std::string_view name) const {
    const auto found = std::ranges::find_if(panels_, [&](const Panel& each) { return each.name == name; });
    return found == panels_.end() ? nullptr : &*found;
}

PanelGroup* Workbench::groupAt(JobTab job, Place place) const {
    const auto* halves = static_cast<QSplitter*>(middle_->widget(static_cast<int>(job)));
    return static_cast<PanelGroup*>(halves->widget(place == Place::Upper ? 0 : 1));
}

PanelGroup* Workbench::groupOf(const Panel& panel) const {
    if (panel.frame || panel.place == Place::Part) return nullptr;
    if (panel.isOfAJob()) return groupAt(panel.job, isLow_ ? Place::Lower : panel.place);
    return panel.place == Place::Left || isNarrow_ ? left_ : right_;
}

bool Workbench::applies(const Panel& panel) const {
    return panel.isAskedFor || !session.document() || panel.view->applies(*session.document());
}

const Workbench::Panel* Workbench::frontOf(const PanelGroup* group) const {
    const auto found = std::ranges::find(panels_, group->currentWidget(), &Panel::widget);
    return found == panels_.end() || !applies(*found) ? nullptr : &*found;
}

JobTab Workbench::job() const {
    return static_cast<JobTab>(jobs_->currentIndex());
}

const Workbench::Panel& Workbench::front() const {
    for (const Place place : {Place::Upper, Place::Lower}) {
        if (const Panel* shown = frontOf(groupAt(job(), place))) return *shown;
    }
    return *std::ranges::find_if(panels_, [&](const Panel& each) { return each.isOfAJob() && each.job == job(); });
}

std::vector<std::string_view> Workbench::inSight() const {
    std::vector<std::string_view> names;
    for (const Place place : {Place::Upper, Place::Lower}) {
        if (const Panel* shown = frontOf(groupAt(job(), place))) names.emplace_back(shown->name);
    }
    return names;
}

const Workbench::Panel* Workbench::holderOf(const QWidget* widget) const {
    // Backwards, so that a part comes before its panel.
    const auto found = std::find_if(panels_.rbegin(), panels_.rend(),
                                    [&](const Panel& each) { return each.widget->isAncestorOf(widget); });
    return found == panels_.rend() ? nullptr : &*found;
}

const Workbench::Panel& Workbench::focused() const {
    const Panel* holder = holderOf(QApplication::focusWidget());
    if (holder && (holder->isOfAJob() || holder->place == Place::Part)) return *holder;
    if (const Panel* alone = isEnlarged() ? frontOf(enlarged_) : nullptr; alone && alone->isOfAJob()) return *alone;
    const Panel* lower = job() == JobTab::Overview ? nullptr : frontOf(groupAt(job(), Place::Lower));
    return lower ? *lower : front();
}

void Workbench::navigate(int key) {
    for (const Panel& each : panels_) {
        if (each.widget->underMouse() && each.view->navigate(key)) return;
    }
    if (holderOf(QApplication::focusWidget()) == &focused() && focused().view->navigate(key)) return;
    if (!front().view->navigate(key)) focused().view->navigate(key);
}

void Workbench::showDocument(bool fresh) {
    if (fresh && pending_) takePending();
    // Which view shows the answer best is not known from an outline.
    const bool anew = fresh || outlineFront_ == &front();
    if (fresh) enlarged_ = nullptr;
    for (Panel& each : panels_) each.isAskedFor = each.isAskedFor && !fresh;
    arrange();
    const Panel* wanted = find(wantedFront_);
    if (anew || !jobs_->isTabEnabled(jobs_->currentIndex())) showAnswer();
    if (anew && wanted && applies(*wanted)) bringForward(wanted->name);
    outlineFront_ = anew && session.document()->isOutline() ? &front() : nullptr;
    if (!outlineFront_) wantedFront_.clear();
}

void Workbench::showAnswer() {
    const Document& document = *session.document();
    std::map<PanelGroup*, std::pair<int, const Panel*>> best;
    for (const Panel& each : panels_) {
        if (!each.isOfAJob() || !groupOf(each) || !applies(each)) continue;
        const std::pair claimed(each.view->claim(document), &each);
        auto& leader = best.try_emplace(groupOf(each), claimed).first->second;
        if (claimed.first > leader.first) leader = claimed;
    }
    for (const auto& [group, leader] : best) group->setCurrentWidget(leader.second->widget);
    for (const JobTab each : jobsByUse(document)) {
        if (jobs_->isTabEnabled(static_cast<int>(each))) return showJob(each);
    }
}

void Workbench::showJob(JobTab job) {
    if (jobs_->isTabEnabled(static_cast<int>(job))) jobs_->setCurrentIndex(static_cast<int>(job));
}

void Workbench::bringForward(std::string_view name) {
    const auto wanted = std::ranges::find_if(panels_, [&](const Panel& each) { return each.name == name; });
    if (wanted == panels_.end()) return;
    if (wanted->frame) return wanted->frame->raise();
    wanted->isAskedFor = wanted->isAskedFor || !applies(*wanted);
    if (enlarged_ != groupOf(*wanted)) enlarged_ = nullptr;
    arrange();
    if (wanted->isOfAJob() || wanted->place == Place::Part) showJob(wanted->job);
    if (groupOf(*wanted)) groupOf(*wanted)->setCurrentWidget(wanted->widget);
}

void Workbench::reveal(std::string_view name) {
    bringForward(name);
    // The keyboard goes to the panel's main view, which is the largest of its figures and lists.
    QWidget* whole = find(name)->widget;
    QWidget* target = nullptr;
    for (QWidget* child : whole->focusProxy() ? QList<QWidget*>() : whole->findChildren<QWidget*>()) {
        const bool isView =
            dynamic_cast<Figure*>(child) || (child->inherits("QAbstractScrollArea") && !child->inherits("QHeaderView"));
        const auto area = [](const QWidget* widget) { return widget->width() * widget->height(); };
        if (isView && child->isVisible() && (!target || area(child) > area(target))) target = child;
    }
    (target ? target : whole)->setFocus(Qt::ShortcutFocusReason);
}

void Workbench::toggleEnlarged() {
    const Panel* holder = holderOf(QApplication::focusWidget());
    if (!holder || !groupOf(*holder)) holder = groupOf(focused()) ? &focused() : frontOf(groupAt(job(), Place::Lower));
    enlarge(isEnlarged() || !holder ? "" : holder->name);
}

Viewpoint Workbench::viewpoint() const {
    Viewpoint now{.selection = session.selectedKey(), .view = front().name};
    // One name is stored, so a lower view that is not its job's usual one takes the upper's place.
    const PanelGroup* lower = groupAt(job(), Place::Lower);
    if (lower->currentIndex() > 0 && frontOf(lower)) now.view = frontOf(lower)->name;
    if (session.run()) now.run = session.run();
    for (const Panel& each : panels_) each.view->save(now);
    return now;
}

Workspace Workbench::workspace() const {
    return {session.document()->setup, viewpoint(), panel<NotesPanel>().toPlainText().toStdString(),
            session.conclusion(), session.labels()};
}

void Workbench::restore(const Viewpoint& viewpoint) {
    wantedFront_ = viewpoint.view;
    for (const Panel& each : panels_) each.view->restore(viewpoint);
}

void Workbench::open(const Workspace& workspace, const std::optional<OpAddress>& op) {
    restore(workspace.viewpoint);
    pending_ = workspace;
    isSwitching_ = false;
    session.open(workspace.setup, {workspace.viewpoint.selection, op, RunId(workspace.viewpoint.run.value_or(-1))});
}

void Workbench::switchTo(const Workspace& other, const std::optional<OpAddress>& op) {
    open(other, op);
    isSwitching_ = true;
}

void Workbench::takePending() {
    const Workspace arrived = *std::exchange(pending_, std::nullopt);
    if (!isSwitching_) {
        panel<NotesPanel>().setPlainText(toQt(arrived.notes));
        session.conclude(arrived.conclusion);
        session.setLabels(arrived.labels);
        return;
    }
    Conclusion conclusion = session.conclusion();
    conclusion.suspect = arrived.conclusion.suspect;
    conclusion.reason = arrived.conclusion.reason;
    if (conclusion.suspect != session.conclusion().suspect || conclusion.reason != session.conclusion().reason)
        session.conclude(conclusion);
}

void Workbench::adopt(const DocumentHandle& document, const Viewpoint& viewpoint) {
    restore(viewpoint);
    session.adopt(document, {viewpoint.selection, std::nullopt, RunId(viewpoint.run.value_or(-1))});
}

}  // namespace etscope
