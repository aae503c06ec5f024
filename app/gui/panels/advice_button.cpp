#include "app/gui/panels/advice_button.h"

#include "widgets/theme.h"

namespace etscope {

AdviceButton::AdviceButton(Session& session) {
    setFocusPolicy(Qt::TabFocus);
    hide();
    connect(this, &QToolButton::clicked, this, [this, &session] { Q_EMIT session.controlWanted(control_, side_); });
}

QString AdviceButton::offer(const QString& message, Side side) {
    const Advice advice = adviceOf(message.toStdString());
    side_ = side;
    setVisible(!advice.controls.empty());
    if (!advice.controls.empty()) control_ = advice.controls[0];
    setText(toQt(titleOf(control_)));
    return toQt(advice.text);
}

}  // namespace etscope
