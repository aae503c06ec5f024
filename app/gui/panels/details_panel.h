#pragma once

#include <QPlainTextEdit>
#include <QTextBrowser>

#include "app/gui/shell/session.h"

namespace etscope {

/// Text with links, which follows the session and the theme. Whatever comes from a file must go in escaped.
class TextPanel : public QTextBrowser {
    Q_OBJECT

public:
    explicit TextPanel(Session& session, const QString& name);

    void refresh();

Q_SIGNALS:
    /// A link that is not to a row was followed.
    void requested(const QString& action);

protected:
    virtual QString compose() const = 0;
    void changeEvent(QEvent* event) override;

    Session& session_;
};

/// The selected row: its verdict, figures, match, neighbours and arguments.
class DetailsPanel : public TextPanel {
public:
    explicit DetailsPanel(Session& session);

protected:
    QString compose() const override;
};

/// The suspects and the findings, each linked to its op.
class FindingsPanel : public TextPanel {
public:
    explicit FindingsPanel(Session& session);

protected:
    QString compose() const override;
};

/// The user's own words.
class NotesPanel : public QPlainTextEdit {
public:
    explicit NotesPanel(Session& session);
};

/// The selected op's time, and where the time of a whole run goes.
class TimeSummaryPanel : public TextPanel {
public:
    explicit TimeSummaryPanel(Session& session);

protected:
    QString compose() const override;
};

}  // namespace etscope
