#pragma once

#include <QWidget>

#include "app/gui/shell/view.h"

class QHBoxLayout;
class QSplitter;
class QStackedWidget;
class QTabBar;

namespace etscope {

class PanelGroup;

/// Every panel of the table of views. The job's own have the middle, between the ops and what is known of one.
class Workbench : public QWidget {
    Q_OBJECT

public:
    struct Panel : ViewEntry {
        QWidget* widget = nullptr;
        View* view = nullptr;      ///< the same object, or the defaults
        QWidget* frame = nullptr;  ///< its own window, while it floats
        bool isAskedFor = false;   ///< it is shown although it has nothing to show
    };

    explicit Workbench(Session& session, QWidget* parent = nullptr);

    Session& session;

    const QList<Panel>& panels() const { return panels_; }
    /// Null if no view has that name.
    const Panel* find(std::string_view name) const;
    template <typename Widget>
    Widget& panel() const {
        return static_cast<Widget&>(*std::ranges::find_if(panels_, [](const Panel& each) {
                                         return dynamic_cast<Widget*>(each.widget);
                                     })->widget);
    }
    /// The job's view that has the keyboard, or else its largest.
    const Panel& focused() const;
    /// The view at the top of the job that is shown.
    const Panel& front() const;
    /// The views that are in sight in the job that is shown, from the top.
    std::vector<std::string_view> inSight() const;
    /// Passes W, A, S, D or F to the view under the pointer, or else the one with the keyboard, or else the top one.
    void navigate(int key);

    JobTab job() const;
    /// Does nothing if the job has nothing to show.
    void showJob(JobTab job);
    /// Brings forward the job, and in it the views, that show the answer best.
    void showAnswer();
    /// Brings a panel into view, with its job.
    void bringForward(std::string_view name);
    /// Brings a panel into view, with its job, and gives it the keyboard.
    void reveal(std::string_view name);
    /// Puts a control at the end of the row of jobs.
    void addToJobRow(QWidget* widget, int stretch = 0);

    /// Gives a panel all the room, or with no name takes that back.
    void enlarge(std::string_view name);
    /// Enlarges the panel that has the keyboard, or takes that back.
    void toggleEnlarged();
    bool isEnlarged() const { return enlarged_ != nullptr; }
    /// Moves a panel into a window of its own, or back.
    void setFloating(std::string_view name, bool floats);
    void resetLayout();
    /// The widths that the user gave the columns; empty if they have not.
    QList<int> columnWidths() const { return widths_; }
    void setColumnWidths(const QList<int>& widths);

    Viewpoint viewpoint() const;
    Workspace workspace() const;
    void open(const Workspace& workspace, const std::optional<OpAddress>& op = {});
    /// Opens another workspace, but keeps the notes, the labels and the pictures as they are.
    void switchTo(const Workspace& other, const std::optional<OpAddress>& op);
    /// Shows a document that is loaded already.
    void adopt(const DocumentHandle& document, const Viewpoint& viewpoint);

Q_SIGNALS:
    /// A link in a panel asks for one of the window's commands.
    void requested(const QString& action);
    /// Another job or view has come to the front, or one was enlarged.
    void arranged();

protected:
    void resizeEvent(QResizeEvent* event) override;

private:
    void add(const ViewEntry& entry);
    PanelGroup* addGroup(QSplitter* splitter, const QString& name);
    PanelGroup* groupOf(const Panel& panel) const;
    PanelGroup* groupAt(JobTab job, ViewEntry::Place place) const;
    /// Returns the panel in front of a group; null if the group shows nothing.
    const Panel* frontOf(const PanelGroup* group) const;
    const Panel* holderOf(const QWidget* widget) const;
    bool applies(const Panel& panel) const;
    void restore(const Viewpoint& viewpoint);
    void takePending();
    void showDocument(bool fresh);

    // In workbench_layout.cpp.
    /// Puts each panel into its group, and shows those that have something to show.
    void arrange();
    void fitColumns();
    void fitJob();

    QTabBar* jobs_;
    QHBoxLayout* jobRow_;
    QSplitter* columns_;
    QStackedWidget* middle_;  ///< a splitter of two groups for each job
    PanelGroup* left_ = nullptr;
    PanelGroup* right_ = nullptr;
    QList<Panel> panels_;
    PanelGroup* enlarged_ = nullptr;
    bool isNarrow_ = false;  ///< the panels of the right column are then tabs of the left one
    bool isLow_ = false;     ///< a job's views are then tabs of its lower group
    bool isArranging_ = false;
    QList<int> widths_;
    std::map<const QWidget*, QList<int>> heights_;  ///< as the user split each job, by the view at its top
    std::optional<Workspace> pending_;
    bool isSwitching_ = false;  ///< of the pending workspace, only the marked op counts
    std::string wantedFront_;
    const Panel* outlineFront_ = nullptr;  ///< the panel that an outline opened on
};

}  // namespace etscope
