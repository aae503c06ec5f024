#pragma once

#include <QApplication>
#include <QTest>
#include <QWidget>

#include "app/gui/export/report_export.h"
#include "app/gui/shell/job.h"
#include "app/gui/shell/main_window.h"
#include "tests/support/data.h"

namespace etscope::test {

inline QString captureText(const std::string& name) {
    return pathText(capturePath(name));
}

/// The widget that a screen reader would announce by that name.
template <typename Widget>
Widget* named(const QWidget& parent, const QString& name) {
    for (Widget* child : parent.findChildren<Widget*>()) {
        if (child->accessibleName() == name) return child;
    }
    qFatal("no widget is named %s", qPrintable(name));
}

/// Shows the window with those paths open, and waits for it to settle.
inline void openIn(MainWindow& window, const QStringList& paths) {
    window.show();
    window.activateWindow();
    QVERIFY(QTest::qWaitForWindowActive(&window));
    window.openPaths(paths);
    Job::waitForAll();
}

inline void writeReport(MainWindow& window, const ReportOptions& options) {
    prepareReport(window.workbench(), options, [&](const Writing& write) { window.writeInBackground(write, {}); });
    Job::waitForAll();
}

inline QRgb pixelAt(QWidget& widget, QPointF point) {
    return widget.grab().toImage().pixel(static_cast<int>(point.x()), static_cast<int>(point.y()));
}

inline int countPixels(const QImage& image, QRgb colour, QRect area = {}) {
    area = area.isNull() ? image.rect() : area.intersected(image.rect());
    int count = 0;
    for (int y = area.top(); y <= area.bottom(); ++y) {
        for (int x = area.left(); x <= area.right(); ++x) count += image.pixel(x, y) == colour ? 1 : 0;
    }
    return count;
}

inline void drag(QWidget& widget, QPoint from, QPoint to, Qt::KeyboardModifiers modifiers = {}) {
    QTest::mousePress(&widget, Qt::LeftButton, modifiers, from);
    QMouseEvent move(QEvent::MouseMove, to, widget.mapToGlobal(to), Qt::NoButton, Qt::LeftButton, modifiers);
    QApplication::sendEvent(&widget, &move);
    QTest::mouseRelease(&widget, Qt::LeftButton, modifiers, to);
}

inline void turnWheel(QWidget& widget, QPointF at, int notches, Qt::KeyboardModifiers modifiers = {}) {
    QWheelEvent event(at, widget.mapToGlobal(at), {}, {0, 120 * notches}, {}, modifiers, Qt::NoScrollPhase, false);
    QApplication::sendEvent(&widget, &event);
}

}  // namespace etscope::test
