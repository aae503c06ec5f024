#pragma once

#include "app/gui/panels/artifact_browser.h"
#include "app/gui/shell/view.h"

class QCheckBox;

namespace etscope {

/// The files that bear on the selected op.
class ArtifactsPanel : public ArtifactBrowser, public View {
    Q_OBJECT

public:
    explicit ArtifactsPanel(Session& session, QWidget* parent = nullptr);

    bool applies(const Document& document) const override;
    int claim(const Document& document) const override { return document.target().runs[0].hasValues() ? -1 : 1; }
    Picture picture() override;

private:
    ArtifactsPanel(Session& session, QCheckBox* all, QWidget* parent);
    void showRow();
    std::vector<Entry> entriesOf(Side side) const;

    Session& session_;
    QCheckBox* all_;
};

}  // namespace etscope
