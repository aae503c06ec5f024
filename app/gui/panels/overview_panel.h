#pragma once

#include <QTextBrowser>
#include <set>

#include "app/gui/shell/view.h"

namespace etscope {

/// What the target's program takes, holds and needs.
class OverviewPanel : public QTextBrowser, public View {
public:
    explicit OverviewPanel(Session& session);

    bool applies(const Document& document) const override;
    int claim(const Document& document) const override;
    Picture picture() override;

protected:
    void changeEvent(QEvent* event) override;

private:
    void showSections();

    Session& session_;
    std::vector<Section> sections_;
    std::set<std::size_t> unfolded_;  ///< those that show all their rows
};

}  // namespace etscope
