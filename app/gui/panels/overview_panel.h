#pragma once

#include <set>

#include "app/gui/panels/text_panel.h"
#include "app/gui/shell/view.h"

namespace etscope {

/// What the target's files hold and lack, and what its program takes, holds and needs.
class OverviewPanel : public TextPanel, public View {
public:
    explicit OverviewPanel(Session& session);

    bool applies(const Document& document) const override;
    Picture picture() override;
    void setWatched(bool watched) override;

protected:
    QString compose() const override;

private:
    void listProgram();

    std::vector<Section> sections_;
    std::set<std::size_t> unfolded_;  ///< the sections that show all their rows
    bool isWatched_ = false;
    bool isListed_ = false;
    Job listing_;
};

}  // namespace etscope
