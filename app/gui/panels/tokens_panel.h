#pragma once

#include <QWidget>

#include "app/gui/shell/view.h"

class QLabel;
class QLineEdit;

namespace etscope {

class DigestView;
class TokenView;
struct Generation;

/// A language model's generation, step by step. The step that is chosen here is the one that all panels show.
class TokensPanel : public QWidget, public View {
public:
    explicit TokensPanel(Session& session);

    TokenView& view() const { return *view_; }
    DigestView& choices() const { return *choices_; }
    void goToAnswer();

    bool applies(const Document& document) const override;
    int claim(const Document& document) const override;
    bool belongsInReport(const Document& document) const override { return applies(document); }
    Picture picture() override;
    void save(Viewpoint& viewpoint) const override;
    void restore(const Viewpoint& viewpoint) override { wanted_ = viewpoint.step; }
    bool navigate(int key) override;

private:
    void showDocument(bool fresh);
    void showStep(int step);
    void showRow();
    void editLimits();

    Session& session_;
    QLabel* headline_;
    std::array<QLineEdit*, 2> limits_{};
    TokenView* view_;
    QLabel* title_;
    DigestView* choices_;
    DocumentHandle shown_;  ///< that the generation points into
    std::shared_ptr<const Generation> generation_;
    std::optional<int> wanted_;
    int step_ = -1;
};

}  // namespace etscope
