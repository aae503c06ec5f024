#include "app/gui/shell/workbench.h"

#include <QApplication>
#include <QDockWidget>
#include <QTabBar>
#include <QTabWidget>

#include "app/gui/panels/details_panel.h"
#include "app/gui/shell/controls.h"
#include "widgets/figure.h"
#include "widgets/theme.h"

namespace etscope {

using Place = ViewEntry::Place;

Workbench::Workbench(Session& shared, QWidget* parent)
    : QMainWindow(parent),
      session(shared),
      top_(new QTabWidget),
      centre_(new QTabWidget),
      topDock_(addDock("timeline", tr("Views"), top_)) {
    setWindowFlags(Qt::Widget);
    setDockNestingEnabled(true);
    setTabPosition(Qt::AllDockWidgetAreas, QTabWidget::North);
    setDocumentMode(true);
    top_->setAccessibleName(tr("Views of the model"));
    centre_->setAccessibleName(tr("Tensor or artifacts"));
    centre_->setMinimumHeight(230);  // or its tallest page would keep the views at the top low
    setCentralWidget(centre_);
    for (const ViewEntry& entry : viewTable()) add(entry);
    for (QTabWidget* tabs : {top_, centre_}) {
        tabs->setDocumentMode(true);
        connect(tabs, &QTabWidget::currentChanged, this, &Workbench::tellWatched);
        // Qt would give the keyboard to the page's first field, which then takes the keys that were meant for the view.
        connect(
            tabs, &QTabWidget::tabBarClicked, this, [tabs] { tabs->currentWidget()->setFocus(); },
            Qt::QueuedConnection);
    }
    QToolButton* enlarge = makeButton(tr("Enlarge"), tr("Give this view the whole window, or take that back (Z)"));
    enlarge->setAutoRaise(true);
    enlarge->setCheckable(true);
    top_->setCornerWidget(enlarge);
    setArranging(false);
    resetLayout();

    connect(enlarge, &QToolButton::clicked, this, &Workbench::setEnlarged);
    connect(top_, &QTabWidget::currentChanged, this, &Workbench::fitTop);
    connect(&session, &Session::documentChanged, this, &Workbench::showDocument);
    for (const TextPanel* text : findChildren<TextPanel*>()) {
        connect(text, &TextPanel::requested, this, [this](const QString& action) {
            find(action.toStdString()) ? reveal(action.toStdString()) : Q_EMIT requested(action);
        });
    }
}

void Workbench::add(const ViewEntry& entry) {
    static View defaults;
    Panel panel{entry, entry.make(*this)};
    panel.view = dynamic_cast<View*>(panel.widget) ? dynamic_cast<View*>(panel.widget) : &defaults;
    if (entry.place == Place::Top || entry.place == Place::Centre) {
        panel.tabs = entry.place == Place::Top ? top_ : centre_;
        panel.dock = entry.place == Place::Top ? topDock_ : nullptr;
        panel.tabs->addTab(panel.widget, tr(entry.title));
    } else if (entry.place != Place::Part) {
        panel.dock = addDock(entry.name, tr(entry.title), panel.widget);
        connect(panel.widget, &QWidget::windowTitleChanged, panel.dock, &QWidget::setWindowTitle);
    }
    panels_ << panel;
}

QDockWidget* Workbench::addDock(const char* name, const QString& title, QWidget* content) {
    auto* dock = new QDockWidget(title, this);
    dock->setObjectName(name);
    dock->setAccessibleName(title);
    dock->setWidget(content);
    return docks_.emplace_back(dock);
}

const Workbench::Panel* Workbench::find(std::string_view name) const {
    const auto found = std::ranges::find_if(panels_, [&](const Panel& each) { return each.name == name; });
    return found == panels_.end() ? nullptr : &*found;
}

const Workbench::Panel& Workbench::frontOf(const QTabWidget* tabs) const {
    return *std::ranges::find(panels_, tabs->currentWidget(), &Panel::widget);
}

const Workbench::Panel& Workbench::focused() const {
    const QWidget* focus = QApplication::focusWidget();
    // Backwards, so that a part comes before its panel.
    const auto found = std::find_if(panels_.rbegin(), panels_.rend(), [&](const Panel& each) {
        return each.place != Place::Left && each.place != Place::Right && each.widget->isAncestorOf(focus);
    });
    return found != panels_.rend() ? *found : frontOf(isEnlarged() ? top_ : centre_);
}

void Workbench::navigate(int key) {
    for (const Panel& each : panels_) {
        if (each.widget->underMouse() && each.view->navigate(key)) return;
    }
    if (!focused().widget->isAncestorOf(QApplication::focusWidget()) || !focused().view->navigate(key))
        frontOf(top_).view->navigate(key);
}

void Workbench::tellWatched() {
    for (const Panel& each : panels_) each.view->setWatched(!each.tabs || each.tabs->currentWidget() == each.widget);
}

void Workbench::showDocument(bool fresh) {
    const Document& document = *session.document();
    if (fresh && pending_) {
        panel<NotesPanel>().setPlainText(toQt(pending_->notes));
        session.conclude(pending_->conclusion);
        session.setLabels(std::exchange(pending_, std::nullopt)->labels);
    }
    for (QTabWidget* tabs : {top_, centre_}) {
        // Which view shows the answer best is not known from an outline.
        const bool anew = fresh || std::exchange(outlineFronts_[tabs], nullptr) == tabs->currentWidget();
        const Panel* best = nullptr;
        const auto rank = [&](const Panel& each) {
            const bool stays = anew ? each.name == wantedFront_ : tabs->currentWidget() == each.widget;
            return std::tuple(each.view->applies(document), stays, each.view->claim(document));
        };
        for (const Panel& each : panels_)
            best = each.tabs == tabs && (!best || rank(each) > rank(*best)) ? &each : best;
        int shown = 0;
        const QSignalBlocker quiet(tabs);
        for (const Panel& each : panels_) {
            if (each.tabs != tabs) continue;
            const bool visible = each.view->applies(document) || &each == best;
            tabs->setTabVisible(tabs->indexOf(each.widget), visible);
            shown += visible ? 1 : 0;
        }
        tabs->setCurrentWidget(best->widget);
        outlineFronts_[tabs] = anew && document.isOutline() ? best->widget : nullptr;
        tabs->tabBar()->setVisible(tabs == top_ || shown > 1);
    }
    tellWatched();
    fitDocks();
    fitTop();
}

void Workbench::fitDocks() {
    if (!session.document() || isEnlarged()) return;
    for (QDockWidget* dock : docks_) {
        const bool needed = std::ranges::any_of(
            panels_, [&](const Panel& each) { return each.dock == dock && each.view->applies(*session.document()); });
        if (needed && idle_.remove(dock)) dock->show();
        if (!needed && !dock->isHidden()) idle_ << dock, dock->hide();
    }
    for (const Place place : {Place::Beside, Place::Right}) {
        const auto first = std::ranges::find_if(
            panels_, [&](const Panel& each) { return each.place == place && !each.dock->isHidden(); });
        if (first != panels_.end() && std::exchange(firstIn_[place], first->dock) != first->dock) first->dock->raise();
    }
}

void Workbench::fitTop() {
    // A timeline is a few lines high. The other views need more.
    const bool tall = top_->currentIndex() > 0;
    if (std::exchange(tall_, tall) == tall || isEnlarged()) return;
    const int room = window()->height();
    resizeDocks({topDock_}, {tall ? room * 44 / 100 : std::clamp(room * 29 / 100, 250, 320)}, Qt::Vertical);
}

void Workbench::startLayout(const QByteArray& kept) {
    idle_.clear();
    firstIn_.clear();
    restoreState(kept) ? fitDocks() : resetLayout();
}

QByteArray Workbench::layoutToKeep() {
    setEnlarged(false);
    for (QDockWidget* dock : std::exchange(idle_, {})) dock->show();
    return saveState();
}

void Workbench::setEnlarged(bool enlarged) {
    if (enlarged == isEnlarged()) return;
    static_cast<QToolButton*>(top_->cornerWidget())->setChecked(enlarged);
    if (enlarged) beforeEnlarging_ = saveState();
    centre_->setVisible(!enlarged);
    for (QDockWidget* dock : enlarged ? docks_ : QList<QDockWidget*>()) dock->setVisible(dock == topDock_);
    if (!enlarged) restoreState(std::exchange(beforeEnlarging_, {})), fitDocks();
}

void Workbench::resetLayout() {
    setEnlarged(false);
    for (QDockWidget* dock : docks_) {
        removeDockWidget(dock);
        dock->setFloating(false);
    }
    addDockWidget(Qt::TopDockWidgetArea, topDock_);
    std::map<Place, QDockWidget*> firsts;
    for (const Panel& each : panels_) {
        if (!each.dock || each.tabs) continue;
        const auto [first, isNew] = firsts.try_emplace(each.place, each.dock);
        isNew ? addDockWidget(each.place == Place::Left    ? Qt::LeftDockWidgetArea
                              : each.place == Place::Right ? Qt::RightDockWidgetArea
                                                           : Qt::TopDockWidgetArea,
                              each.dock)
              : tabifyDockWidget(first->second, each.dock);
    }
    for (QDockWidget* dock : docks_) dock->show();
    for (const auto& first : firsts) first.second->raise();
    const int room = window()->width();
    const int right = std::clamp(room * 23 / 100, 290, 420);
    resizeDocks({firsts[Place::Left], firsts[Place::Right]}, {std::clamp(room * 32 / 100, 360, 600), right},
                Qt::Horizontal);
    resizeDocks({topDock_, firsts[Place::Beside]}, {room * 72 / 100, room * 28 / 100}, Qt::Horizontal);
    idle_.clear();
    firstIn_.clear();
    fitDocks();
    tall_ = top_->currentIndex() <= 0;  // so that it is sized afresh
    fitTop();
}

void Workbench::setArranging(bool arranging) {
    for (QDockWidget* dock : docks_) {
        const std::unique_ptr<QWidget> old(dock->titleBarWidget());
        dock->setTitleBarWidget(arranging ? nullptr : new QWidget);
    }
}

void Workbench::bringForward(std::string_view name) {
    const Panel* wanted = find(name);
    if (!wanted) return;
    if (wanted->place != Place::Top) setEnlarged(false);
    if (wanted->tabs) {
        const int index = wanted->tabs->indexOf(wanted->widget);
        if (!wanted->tabs->isTabVisible(index))
            wanted->tabs->setTabVisible(index, true), wanted->tabs->tabBar()->show();
        wanted->tabs->setCurrentIndex(index);
    }
    if (!wanted->dock) return;
    idle_.remove(wanted->dock);
    wanted->dock->show();
    wanted->dock->raise();
}

void Workbench::reveal(std::string_view name) {
    bringForward(name);
    // The panel's main view is the last of its children to take the keyboard.
    QWidget* whole = find(name)->widget;
    QWidget* target = whole;
    for (QWidget* child : whole->focusProxy() ? QList<QWidget*>() : whole->findChildren<QWidget*>()) {
        if (dynamic_cast<Figure*>(child)
                ? child->isVisible() && child->height() > target->height() / (target == whole ? 4 : 1)
                : child->inherits("QAbstractScrollArea") && child->isVisible() && !child->inherits("QHeaderView"))
            target = child;
    }
    target->setFocus(Qt::ShortcutFocusReason);
}

Viewpoint Workbench::viewpoint() const {
    Viewpoint now{.selection = session.selectedKey(), .view = frontOf(top_).name};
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
    session.open(workspace.setup, workspace.viewpoint.selection, op);
}

void Workbench::adopt(const DocumentHandle& document, const Viewpoint& viewpoint) {
    restore(viewpoint);
    session.adopt(document, viewpoint.selection);
}

}  // namespace etscope
