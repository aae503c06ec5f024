#include "app/gui/panels/advice_button.h"

#include "app/gui/dialogs/capture_dialog.h"
#include "core/session/advice.h"
#include "widgets/theme.h"

namespace etscope {

AdviceButton::AdviceButton(Session& session) : session_(session) {
    setToolTip(tr("Name the files that are missing"));
    setAccessibleName(toolTip());
    setFocusPolicy(Qt::TabFocus);
    hide();
    connect(this, &QToolButton::clicked, this, &AdviceButton::editCapture);
}

QString AdviceButton::offer(const QString& message, Side side) {
    const Advice advice = adviceOf(message.toStdString());
    side_ = side;
    setVisible(!advice.controls.empty());
    if (!advice.controls.empty()) setText(toQt(titleOf(advice.controls[0])));
    return toQt(advice.text);
}

void AdviceButton::editCapture() {
    const DocumentHandle document = session_.document();
    if (!document || !document->sides[side_]) return;
    CaptureDialog dialog(*document->rows.capture(side_), document->sides[side_]->opened->request, this);
    if (dialog.exec() != QDialog::Accepted) return;
    Setup setup = document->setup;
    (side_ == Reference ? *setup.reference : setup.target) = dialog.request();
    session_.change(setup);
}

}  // namespace etscope
