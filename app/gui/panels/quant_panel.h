#pragma once

#include <QWidget>
#include "app/gui/shell/view.h"
#include "core/quant/recipe.h"
#include "core/session/quantisers.h"

class QCheckBox;
class QLabel;
class QLineEdit;
class QToolButton;
class QTreeWidget;

namespace etscope {

class AdviceButton;
class QuantCharts;

/// The quantisers by what they cost, the chosen one's charts, and what changes to them would give.
class QuantPanel : public QWidget, public View {
    Q_OBJECT

public:
    explicit QuantPanel(Session& session);

    bool applies(const Document& document) const override { return !quantisedMethods(document.target()).empty(); }
    int claim(const Document& document) const override;
    bool belongsInReport(const Document& document) const override;
    Picture picture() override;
    void paintAt(QPainter& painter, QSize size);
    void save(Viewpoint& viewpoint) const override;
    void restore(const Viewpoint& viewpoint) override { pending_ = viewpoint; }
    void setWatched(bool watched) override;
    void fillMenu(QMenu& menu, QPoint place) override;

    /// Chooses the first suspect's layer and applies its cure, as soon as the layers are known.
    void tryCure();

protected:
    void changeEvent(QEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;

private:
    /// Returns the chosen layer, or null.
    const QuantLayer* layer() const;
    const QuantTrial* trial() const;
    std::vector<QuantChange> changes() const;
    /// Returns the recipe of the changes that are being tried, or with none that of the advised cures.
    Recipe recipe() const;
    void takeTypedRange();
    void showDocument(bool fresh);
    void rank();
    void showReport(std::shared_ptr<const QuantReport> report);
    void showHeadline(const QString& text);
    void followRow();
    void cureIfWanted();
    void showLayer();
    /// Tries a change to the chosen layer. With no change, it takes that layer's trial back.
    void tryOut(std::optional<QuantTrial> change);
    void simulateTrials();

    Session& session_;
    QLabel* headline_;
    AdviceButton* advice_;
    QTreeWidget* list_;
    QLabel* about_;
    QuantCharts* charts_;
    std::array<QLineEdit*, 2> ends_;
    QCheckBox* float_;
    QToolButton* cure_;
    QToolButton* reset_;
    QToolButton* copy_;
    QLabel* changes_;
    std::shared_ptr<const QuantReport> report_;
    std::string chosen_;
    std::vector<QuantTrial> trials_;
    Viewpoint pending_;
    QString problem_;  ///< why there is no ranking
    bool watched_ = false;
    bool asked_ = false;      ///< this document's ranking has been asked for
    bool wantsCure_ = false;  ///< tryCure() waits for the ranking
    Job ranking_;
    Job trying_;
};

}  // namespace etscope
