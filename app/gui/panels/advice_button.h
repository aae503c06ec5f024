#pragma once

#include <QToolButton>

#include "app/gui/shell/session.h"

namespace etscope {

/// Opens a control of the window's, in place of a message's advice to give a flag. It is hidden until there is such
/// advice.
class AdviceButton : public QToolButton {
    Q_OBJECT

public:
    explicit AdviceButton(Session& session);

    /// Returns the message about that side as the window words it.
    QString offer(const QString& message, Side side);

private:
    Control control_ = Control::Inputs;
    Side side_ = Target;
};

}  // namespace etscope
