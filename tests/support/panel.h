#pragma once

#include <QAbstractScrollArea>
#include <QClipboard>
#include <QMenu>
#include <QTreeView>

#include "tests/support/window.h"
#include "widgets/theme.h"

namespace etscope::test {

/// One panel by itself, on a session of its own.
template <typename Panel>
struct Alone {
    /// Opens one capture, or a reference and a target.
    explicit Alone(const std::vector<Path>& paths, QSize size = {800, 320}) : panel(session) {
        panel.resize(size);
        panel.show();
        panel.setWatched(true);
        session.open(paths.size() == 1 ? Setup{Comparison::Kind::Bundled, std::nullopt, {paths[0]}}
                                       : Setup{Comparison::Kind::Captures, CaptureRequest{paths[0]}, {paths[1]}});
        settle();
    }

    const OpRows& rows() const { return session.document()->rows; }
    std::string selectedLabel() const { return session.row() < 0 ? "" : rows()[session.row()].label(); }
    int rowNamed(const std::string& label) const {
        return static_cast<int>(std::ranges::find(rows(), label, &OpRow::label) - rows().begin());
    }
    void select(const std::string& label) {
        QVERIFY2(rowNamed(label) < rows().size(), label.c_str());
        session.select(rowNamed(label));
        settle();
    }
    static void settle() {
        Job::waitForAll();
        QCoreApplication::processEvents();
    }
    /// Presses the right button there, and gives that command of the panel's menu.
    void command(QWidget& widget, QPoint point, const QString& title) {
        QTest::mouseClick(&widget, Qt::RightButton, {}, point);
        settle();
        QContextMenuEvent request(QContextMenuEvent::Mouse, point, widget.mapToGlobal(point));
        QApplication::sendEvent(&widget, &request);
        QVERIFY2(!request.isAccepted(), "the view swallowed the request for a menu");
        QMenu menu;
        panel.fillMenu(menu, widget.mapToGlobal(point));
        const QList<QAction*> actions = menu.findChildren<QAction*>();
        const auto action = std::ranges::find(actions, title, &QAction::text);
        QVERIFY2(action != actions.end() && (*action)->isEnabled(), qPrintable(title));
        (*action)->trigger();
        settle();
    }

    Session session;
    Panel panel;
};

/// The first cell of that column with this text, scrolled into sight.
inline QModelIndex cellWith(QTreeView& view, int column, const QString& text) {
    const QModelIndexList found = view.model()->match(view.model()->index(0, column), Qt::DisplayRole, text, 1,
                                                      Qt::MatchExactly | Qt::MatchRecursive);
    if (found.isEmpty()) qFatal("no cell says %s", qPrintable(text));
    view.scrollTo(found[0]);
    return found[0];
}

inline QString clipboardText() {
    return QApplication::clipboard()->text();
}

}  // namespace etscope::test
