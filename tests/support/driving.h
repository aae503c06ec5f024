#pragma once

#include <QComboBox>
#include <QDialog>
#include <QLineEdit>
#include <QMenu>
#include <QPushButton>
#include <QTextBrowser>

#include "tests/support/window.h"

// What a user does to the main window, and reads from it.
namespace etscope::test {

inline QString verdictOf(const MainWindow& window) {
    for (const QFrame* frame : window.findChildren<QFrame*>()) {
        if (frame->accessibleName() == "Verdict") return frame->accessibleDescription();
    }
    return {};
}

inline std::string selected(MainWindow& window) {
    Job::waitForAll();
    return window.session().selection()->op().label();
}

inline QString textOf(const MainWindow& window, const QString& panel) {
    return named<QTextBrowser>(window, panel)->toPlainText();
}

/// As the keyboard would, so that the combo box says that the user chose it.
inline void choose(const QWidget& window, const QString& name, const QString& item) {
    auto* combo = named<QComboBox>(window, name);
    QVERIFY(combo->findText(item) >= 0);
    for (int i = 0; i < combo->count() && combo->currentText() != item; ++i) {
        QTest::keyClick(combo, combo->findText(item) > combo->currentIndex() ? Qt::Key_Down : Qt::Key_Up);
        Job::waitForAll();
    }
}

inline void trigger(const MainWindow& window, const QString& text) {
    const QList<QAction*> actions = window.findChildren<QAction*>();
    const auto found = std::find_if(actions.begin(), actions.end(),
                                    [&](const QAction* action) { return action->text().remove('&') == text; });
    QVERIFY2(found != actions.end(), qPrintable(text));
    (*found)->trigger();
    Job::waitForAll();
}

/// Clicks the button that shows that text, and waits for what follows.
inline void press(const QWidget& parent, const QString& text) {
    QCoreApplication::processEvents();
    const QList<QAbstractButton*> buttons = parent.findChildren<QAbstractButton*>();
    const auto found = std::ranges::find_if(
        buttons, [&](const QAbstractButton* button) { return button->isVisible() && button->text() == text; });
    QVERIFY2(found != buttons.end(), qPrintable(text));
    QTest::mouseClick(*found, Qt::LeftButton);
    Job::waitForAll();
}

/// A key of the window's, whichever dialog or menu was open before.
inline void pressKey(QWidget& window, Qt::Key key, Qt::KeyboardModifiers modifiers = {}) {
    window.activateWindow();
    QVERIFY(QTest::qWaitForWindowActive(&window));
    QTest::keyClick(&window, key, modifiers);
    Job::waitForAll();
}

/// Opens the limits, types into one of their fields, and closes them.
inline void typeLimit(const MainWindow& window, const QString& name, const QString& text) {
    QTest::mouseClick(named<QPushButton>(window, "Limits"), Qt::LeftButton);
    auto* field = named<QLineEdit>(*QApplication::activePopupWidget(), name);
    QTest::keyClicks(field, text);
    Job::waitForAll();
    QTest::keyClick(field, Qt::Key_Escape);
}

inline void rightClickAt(QWidget& widget, QPoint point) {
    QTest::mouseClick(&widget, Qt::RightButton, {}, point);
    if (QApplication::activePopupWidget()) return;
    QContextMenuEvent event(QContextMenuEvent::Mouse, point, widget.mapToGlobal(point));
    QApplication::sendEvent(&widget, &event);
}

/// Clicks an entry of the menu that is open.
inline void pickFromMenu(const QString& text) {
    auto* menu = qobject_cast<QMenu*>(QApplication::activePopupWidget());
    QVERIFY2(menu, qPrintable(text));
    const QList<QAction*> actions = menu->actions();
    const auto found =
        std::ranges::find_if(actions, [&](const QAction* action) { return action->text().remove('&') == text; });
    QVERIFY2(found != actions.end(), qPrintable(text));
    // A menu of Qt 6.8 ignores a click unless the pointer has travelled since it opened.
    menu->setActiveAction(*found);
    QTest::keyClick(menu, Qt::Key_Return);
    Job::waitForAll();
}

/// Has `answer` fill in the next modal dialog.
inline void onNextDialog(const std::function<void(QDialog&)>& answer) {
    QTimer::singleShot(1, [answer] {
        auto* dialog = qobject_cast<QDialog*>(QApplication::activeModalWidget());
        if (dialog) return answer(*dialog);
        onNextDialog(answer);
    });
}

/// Types a path into a file dialog, and presses Enter.
inline void chooseFile(QDialog& dialog, const Path& path) {
    auto* name = dialog.findChild<QLineEdit*>("fileNameEdit");
    name->setText(pathText(path));
    dialog.accept();
}

}  // namespace etscope::test
