#pragma once

#include "app/gui/artifact_browser.h"
#include "app/gui/session.h"

class QCheckBox;

namespace etscope {

/// The files that bear on the selected op.
class ArtifactsPanel : public ArtifactBrowser {
    Q_OBJECT

public:
    explicit ArtifactsPanel(Session& session, QWidget* parent = nullptr);

private:
    ArtifactsPanel(Session& session, QCheckBox* all, QWidget* parent);
    void showRow();
    std::vector<Entry> entriesOf(int side) const;

    Session& session_;
    QCheckBox* all_;
};

}  // namespace etscope
