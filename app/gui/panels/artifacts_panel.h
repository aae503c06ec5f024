#pragma once

#include "app/gui/panels/artifact_browser.h"
#include "app/gui/shell/view.h"

class QCheckBox;

namespace etscope {

/// The files that bear on the selected op. A row of their tables selects its op, and an op marks its rows.
class ArtifactsPanel : public ArtifactBrowser, public View {
    Q_OBJECT

public:
    explicit ArtifactsPanel(Session& session, QWidget* parent = nullptr);

    bool applies(const Document& document) const override;
    int claim(const Document& document) const override { return document.target().runs[0].hasValues() ? -1 : 1; }
    Picture picture() override;
    void fillMenu(QMenu& menu, QPoint place) override { addCommands(menu, place); }

private:
    ArtifactsPanel(Session& session, QCheckBox* all, QWidget* parent);
    void showRow();
    void selectOp(Side side, OpId op);
    /// Returns that side's artifacts of the selected op, and with `all` its others after them.
    std::vector<Entry> entriesOf(Side side, bool all) const;
    std::vector<Entry> entriesOfBothSides(bool all) const;

    Session& session_;
    QCheckBox* all_;
};

}  // namespace etscope
