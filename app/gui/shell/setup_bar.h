#pragma once

#include <QWidget>

#include "app/gui/shell/session.h"

class QComboBox;
class QMenu;
class QPushButton;
class QToolButton;

namespace etscope {

class LimitsPopup;

/// Names the two sides, the run that is shown and the limits, and changes them.
class SetupBar : public QWidget {
    Q_OBJECT

public:
    explicit SetupBar(Session& session, QWidget* parent = nullptr);

    /// What can be done with a side; the menu bar shows the same.
    QMenu* menuOf(Side side) const { return menus_[side]; }
    void showLimits();

Q_SIGNALS:
    void openRequested(Side side);
    void compareRequested(const etscope::Setup& setup);
    void editRequested(Side side);

protected:
    void changeEvent(QEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;

private:
    void fillMenus();
    void compareWithAnotherRun();
    void showSetup();
    void showSides();
    void showRuns();

    Session& session_;
    std::array<QPushButton*, 2> sides_;
    std::array<QMenu*, 2> menus_;
    QToolButton* swap_;
    QComboBox* run_;
    QPushButton* limitsButton_;
    LimitsPopup* limits_;
    std::array<QAction*, 3> kinds_{};
    QAction* referenceSettings_ = nullptr;
};

}  // namespace etscope
