#pragma once

#include <QFrame>

#include "app/gui/shell/session.h"

class QComboBox;
class QFormLayout;
class QLineEdit;
class QSpinBox;

namespace etscope {

/// The tolerances, the runs that are compared, and how much must and may be checked. A change holds at once.
class LimitsPopup : public QFrame {
public:
    LimitsPopup(Session& session, QWidget* parent);

    /// "auto", or "auto, changed" if any field is set.
    QString summary() const;

private:
    enum Field : std::uint8_t { Rtol, Atol, Qtol, MinSnr, MaxKl, MinTop1, MinJudged, Work, FieldCount };

    void showSetup();
    void apply();

    Session& session_;
    QFormLayout* form_;
    QComboBox* preset_;
    std::array<QLineEdit*, FieldCount> fields_{};
    std::array<QSpinBox*, 2> runs_{};
};

}  // namespace etscope
