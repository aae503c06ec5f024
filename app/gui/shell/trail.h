#pragma once

#include <QTimer>

#include "app/gui/shell/workbench.h"

class QAction;

namespace etscope {

/// The ops, runs and views that the user has been to in one comparison, for going back and forward.
class Trail : public QObject {
public:
    Trail(Workbench& workbench, QObject* parent);

    QAction* back() const { return back_; }
    QAction* forward() const { return forward_; }

private:
    struct Stop {
        std::string row;
        RunId run;
        std::vector<std::string_view> views;

        bool operator==(const Stop&) const = default;
    };

    Stop here() const;
    void record();
    void go(int steps);
    void refresh();

    Workbench& workbench_;
    QAction* back_;
    QAction* forward_;
    QTimer settled_;  ///< one click may change the op, the run and the view, and makes one stop
    QList<Stop> stops_;
    qsizetype at_ = -1;
};

}  // namespace etscope
