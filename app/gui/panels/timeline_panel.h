#pragma once

#include <QWidget>

#include "app/gui/shell/view.h"
#include "widgets/timeline/run_strip.h"
#include "widgets/timeline/timeline_view.h"

class QCheckBox;
class QComboBox;

namespace etscope {

/// The timeline, with the strips of runs and its own choices.
class TimelinePanel : public QWidget, public View {
    Q_OBJECT

public:
    explicit TimelinePanel(Session& session, QWidget* parent = nullptr);

    TimelineView& view() const { return *view_; }
    bool applies(const Document& document) const override { return document.isTimed(); }
    bool belongsInReport(const Document& document) const override { return applies(document); }
    Picture picture() override;
    void save(Viewpoint& viewpoint) const override;
    void restore(const Viewpoint& viewpoint) override { pending_ = viewpoint.timeline; }
    bool navigate(int key) override { return view_->navigate(key); }
    void fillMenu(QMenu& menu, QPoint place) override { view_->fillMenu(menu, view_->mapFromGlobal(place)); }

protected:
    void changeEvent(QEvent* event) override;

private:
    void showDocument(bool fresh);
    void showRow();
    void recolour();
    Colouring colouring() const;
    /// Whether the colours may be of other runs than those that are drawn.
    bool coloursByWorstRun() const;
    void chooseRun(Side side, int run);
    void chooseUnit(int index);

    Session& session_;
    TimelineView* view_;
    std::array<RunStrip*, 2> strips_;
    QComboBox* colouring_;
    QComboBox* unit_;
    QCheckBox* allRuns_;
    QCheckBox* aligned_;
    TimelineState pending_;
    bool colouringChosen_ = false;
    std::optional<RunIds> builtFor_;
    std::optional<TimelineView::Range> beyondPreview_;  ///< the chosen range, which a preview may be too short to hold
    Job building_;
};

}  // namespace etscope
