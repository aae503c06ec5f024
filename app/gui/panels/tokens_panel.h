#pragma once

#include <QWidget>

#include "app/gui/shell/view.h"

class QLabel;

namespace etscope {

class DigestView;
class TokenView;
struct Generation;

/// A language model's generation, step by step. Its steps are the session's runs.
class TokensPanel : public QWidget, public View {
public:
    explicit TokensPanel(Session& session);

    TokenView& view() const { return *view_; }
    DigestView& choices() const { return *choices_; }

    bool applies(const Document& document) const override;
    int claim(const Document& document) const override;
    bool belongsInReport(const Document& document) const override { return applies(document); }
    Picture picture() override;
    bool navigate(int key) override;

private:
    void showDocument();
    void showStep();
    void showRow();

    Session& session_;
    QLabel* headline_;
    TokenView* view_;
    QLabel* title_;
    DigestView* choices_;
    DocumentHandle shown_;  ///< the document that the generation points into
    std::shared_ptr<const Generation> generation_;
    int step_ = -1;
};

}  // namespace etscope
