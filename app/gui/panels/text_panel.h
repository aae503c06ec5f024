#pragma once

#include <QTextBrowser>

#include "app/gui/shell/session.h"
#include "core/session/advice.h"
#include "widgets/theme.h"

namespace etscope {

/// Plain text as HTML.
QString escaped(std::string_view text);
QString coloured(const QString& html, const QColor& colour);
/// Returns a link that makes a TextPanel ask for `action` when it is followed.
QString link(const QString& action, const QString& html);
/// A link that selects the row; empty for -1.
QString rowLink(const OpRows& rows, int row);

/// A link that asks the window for one of its controls, for that side.
QString controlLink(Control control, Side side);
/// Text that was worded for a command, with links to the controls in place of its flags.
QString advised(std::string_view text, Side side = Target);

/// Builds a page of headings, paragraphs and two-column tables from HTML.
class Sheet {
public:
    void heading(const QString& text) { block("<p style='margin:10px 0 2px 0;font-weight:600'>" + text + "</p>"); }
    void paragraph(const QString& html) { block("<p style='margin:2px 0'>" + html + "</p>"); }
    void field(const QString& name, const QString& html) {
        if (html.isEmpty()) return;
        if (!std::exchange(inTable_, true)) html_ += "<table cellspacing='0' cellpadding='1'>";
        html_ += "<tr><td style='padding-right:10px;white-space:nowrap'>" + coloured(name, theme().faint) +
                 "</td><td>" + html + "</td></tr>";
    }
    void field(const char* name, const std::string& text) { field(QObject::tr(name), escaped(text)); }
    void block(const QString& html) { html_ += (std::exchange(inTable_, false) ? "</table>" : "") + html; }
    QString finish() {
        block({});
        return html_;
    }

private:
    QString html_;
    bool inTable_ = false;
};

/// Text with links, which follows the session and the theme. Whatever comes from a file must go in escaped.
class TextPanel : public QTextBrowser {
    Q_OBJECT

public:
    explicit TextPanel(Session& session, const QString& name);

    void refresh();

Q_SIGNALS:
    /// A link was followed that is not to a row, a run or a control.
    void requested(const QString& action);

protected:
    virtual QString compose() const = 0;
    void changeEvent(QEvent* event) override;

    Session& session_;
};

}  // namespace etscope
