#pragma once

#include <QMenu>
#include <QTest>

#include "app/gui/shell/job.h"
#include "app/gui/shell/view.h"

namespace etscope::test {

/// Presses the right button in a widget of a view, and chooses the view's command with that text. Returns whether it
/// has one that is enabled.
inline bool chooseFromMenu(View& view, QWidget& widget, QPointF point, const QString& text) {
    // Sent straight to the widget, so that no menu of the window opens and waits.
    for (const QEvent::Type type : {QEvent::MouseButtonPress, QEvent::MouseButtonRelease}) {
        const Qt::MouseButtons held = type == QEvent::MouseButtonPress ? Qt::RightButton : Qt::NoButton;
        QMouseEvent event(type, point, widget.mapToGlobal(point), Qt::RightButton, held, {});
        QCoreApplication::sendEvent(&widget, &event);
    }
    Job::waitForAll();
    QMenu menu;
    view.fillMenu(menu, widget.mapToGlobal(point.toPoint()));
    for (QAction* action : menu.actions()) {
        if (action->text() != text || !action->isEnabled()) continue;
        action->trigger();
        Job::waitForAll();
        return true;
    }
    return false;
}

}  // namespace etscope::test
