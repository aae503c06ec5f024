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

TextPanel::TextPanel(Session& session, const QString& name) : session_(session) {
    setAccessibleName(name);
    setFrameShape(QFrame::NoFrame);
    setOpenLinks(false);
    document()->setDocumentMargin(10);
    connect(
        this, &QTextBrowser::anchorClicked, this,
        [this](const QUrl& url) {
            url.scheme() == "row" ? session_.select(url.path().toInt()) : Q_EMIT requested(url.toString());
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
