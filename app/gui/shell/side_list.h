#pragma once

#include <QWidget>

#include "app/gui/shell/capture_list.h"

class QListWidget;
class QVBoxLayout;

namespace etscope {

/// Shows the list of captures at the side of the window, and chooses two of them.
class SideList : public QWidget {
    Q_OBJECT

public:
    explicit SideList(CaptureList& captures);

    /// Puts a button for the action under the list.
    void addCommand(QAction* action, const QString& text);

Q_SIGNALS:
    void chosen(etscope::Side side, int place);

protected:
    bool eventFilter(QObject* watched, QEvent* event) override;

private:
    void showEntries();
    void showMenu(QPoint point);

    CaptureList& captures_;
    QListWidget* list_;
    QVBoxLayout* commands_;
};

}  // namespace etscope
