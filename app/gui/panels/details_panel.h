#pragma once

#include <QPlainTextEdit>

#include "app/gui/panels/text_panel.h"

namespace etscope {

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

}  // namespace etscope
