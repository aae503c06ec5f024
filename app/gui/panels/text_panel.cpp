#include "app/gui/panels/text_panel.h"

#include <QEvent>

#include "widgets/theme.h"

namespace etscope {

QString escaped(std::string_view text) {
    return toQt(text).toHtmlEscaped();
}

QString coloured(const QString& html, const QColor& colour) {
    return "<span style='color:" + colour.name() + "'>" + html + "</span>";
}

QString link(const QString& action, const QString& html) {
    return "<a style='text-decoration:none' href='" + action + "'>" + html + "</a>";
}

QString rowLink(const OpRows& rows, int row) {
    return row < 0 ? QString() : link("row:" + QString::number(row), escaped(rows[row].label()));
}

QString controlLink(Control control, Side side) {
    return link(QString("control:%1/%2").arg(static_cast<int>(control)).arg(static_cast<int>(side)),
                escaped(titleOf(control)));
}

QString advised(std::string_view text, Side side) {
    const Advice advice = adviceOf(text);
    QString html = escaped(advice.text);
    for (const Control control : advice.controls) html += " " + controlLink(control, side);
    return html;
}

TextPanel::TextPanel(Session& session, const QString& name) : session_(session) {
    setAccessibleName(name);
    setFrameShape(QFrame::NoFrame);
    setOpenLinks(false);
    document()->setDocumentMargin(10);
    connect(
        this, &QTextBrowser::anchorClicked, this,
        [this](const QUrl& url) {
            if (url.scheme() == "row") return session_.select(url.path().toInt());
            if (url.scheme() == "worst") return session_.selectAtWorst(url.path().toInt());
            if (url.scheme() == "show-run") return session_.chooseRun(RunId(url.path().toInt()));
            if (url.scheme() != "control") return Q_EMIT requested(url.toString());
            const QStringList parts = url.path().split('/');
            Q_EMIT session_.controlWanted(static_cast<Control>(parts.at(0).toInt()),
                                          static_cast<Side>(parts.at(1).toInt()));
        },
        Qt::QueuedConnection);
}

void TextPanel::refresh() {
    setHtml(session_.document() ? compose() : QString());
}

void TextPanel::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange) refresh();
    QTextBrowser::changeEvent(event);
}

}  // namespace etscope
