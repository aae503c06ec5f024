#include "app/gui/shell/view.h"

#include "core/base/text.h"
#include "core/report/wording.h"
#include "core/session/summary.h"
#include "widgets/theme.h"

namespace etscope {

QString opLine(const Session& session) {
    if (session.row() < 0) return {};
    const OpRow& row = session.document()->rows[session.row()];
    return toQt(withPlace(row.label(), row.source));
}

QString contextLine(const Session& session, RunIds runs) {
    return toQt(sidesSentence(*session.document(), runs)) +
           (session.row() < 0 ? QString() : QObject::tr(" Selected: %1.").arg(opLine(session)));
}

QString verdictLine(const Document& document) {
    const DocumentSummary summary = summaryOf(document);
    return toQt(joinSentences({summary.word + ":", summary.answer.headline, summary.answer.cause}));
}

}  // namespace etscope
