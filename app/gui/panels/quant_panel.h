#pragma once

#include <QWidget>
#include "app/gui/shell/view.h"
#include "core/session/quantisers.h"

class QCheckBox;
class QLabel;
class QToolButton;
class QTreeWidget;

namespace etscope {

class Plot;

/// The quantisers by what they cost, the chosen one's histogram, and what a change to it would give.
class QuantPanel : public QWidget, public View {
    Q_OBJECT

public:
    explicit QuantPanel(Session& session);

    bool applies(const Document& document) const override { return !quantisedMethods(document.target()).empty(); }
    int claim(const Document& document) const override;
    bool belongsInReport(const Document& document) const override;
    Picture picture() override;
    void paintAt(QPainter& painter, QSize size);
    void save(Viewpoint& viewpoint) const override { viewpoint.layer = chosen_, viewpoint.trials = trials_; }
    void restore(const Viewpoint& viewpoint) override { pending_ = {viewpoint.layer, viewpoint.trials}; }
    void setWatched(bool watched) override;

protected:
    void changeEvent(QEvent* event) override;

private:
    /// Null if none is chosen.
    const QuantLayer* layer() const;
    const QuantTrial* trial() const;
    void showDocument(bool fresh);
    void rank();
    void showReport(std::shared_ptr<const QuantReport> report);
    void followRow();
    void showLayer();
    /// None takes the chosen layer's trial back.
    void tryOut(std::optional<QuantTrial> change);
    void simulateTrials();

    Session& session_;
    QLabel* headline_;
    QTreeWidget* list_;
    QLabel* about_;
    Plot* histogram_;
    QCheckBox* float_;
    QToolButton* cure_;
    QToolButton* reset_;
    QLabel* outcome_;
    std::shared_ptr<const QuantReport> report_;
    std::string chosen_;
    std::vector<QuantTrial> trials_;
    std::pair<std::string, std::vector<QuantTrial>> pending_;
    QString problem_;  ///< why there is no ranking
    bool watched_ = false;
    bool asked_ = false;  ///< for the ranking of this document
    Job ranking_;
    Job trying_;
};

}  // namespace etscope
