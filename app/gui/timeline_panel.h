#pragma once

#include <QWidget>

#include "app/gui/session.h"
#include "widgets/run_strip.h"
#include "widgets/timeline_view.h"

class QCheckBox;
class QComboBox;

namespace etscope {

/// The timeline, with the strips of runs and its own choices.
class TimelinePanel : public QWidget {
    Q_OBJECT

public:
    explicit TimelinePanel(Session& session, QWidget* parent = nullptr);

    TimelineView& view() const { return *view_; }
    TimelineState state() const;
    /// For the document that is opened next.
    void restore(const TimelineState& state) { pending_ = state; }

protected:
    void changeEvent(QEvent* event) override;

private:
    void showDocument(bool fresh);
    void showRow();
    void recolour();
    void chooseRun(int side, int run);
    void chooseUnit(int index);

    Session& session_;
    TimelineView* view_;
    std::array<RunStrip*, 2> strips_;
    QComboBox* colouring_;
    QComboBox* unit_;
    QCheckBox* allRuns_;
    TimelineState pending_;
    bool colouringChosen_ = false;
    std::optional<std::array<int, 2>> builtFor_;
    Job building_;
};

}  // namespace etscope
