#pragma once

#include <QWidget>

#include "app/gui/shell/session.h"

class QComboBox;
class QLineEdit;
class QMenu;
class QPushButton;
class QSpinBox;
class QToolButton;

namespace etscope {

/// Chooses the two sides, their runs and the tolerance.
class SetupBar : public QWidget {
    Q_OBJECT

public:
    explicit SetupBar(Session& session, QWidget* parent = nullptr);

    /// What can be done with a side; the menu bar shows the same.
    QMenu* menuOf(Side side) const { return menus_[side]; }
    void addTrailing(QWidget* widget);

Q_SIGNALS:
    void openRequested(Side side);

protected:
    void changeEvent(QEvent* event) override;

private:
    void fillMenus();
    void showSetup();
    void editTolerance();
    void editCapture(Side side);

    Session& session_;
    std::array<QPushButton*, 2> sides_;
    std::array<QMenu*, 2> menus_;
    std::array<QSpinBox*, 2> runs_;
    QToolButton* swap_;
    QComboBox* preset_;
    std::array<QLineEdit*, 3> tolerances_;
    QWidget* tolerance_;  ///< holds those, with their captions
    std::array<QAction*, 3> kinds_{};
    QAction* referenceSettings_ = nullptr;
};

}  // namespace etscope
