#pragma once

#include "app/gui/shell/view.h"
#include "widgets/graph/graph_view.h"

class QCheckBox;
class QComboBox;
class QLabel;
class QLineEdit;

namespace etscope {

/// The model's graph, with its search, colours and folds.
class GraphPanel : public QWidget, public View {
    Q_OBJECT

public:
    explicit GraphPanel(Session& session);

    GraphView& view() const { return *view_; }
    /// Unfolds every group, or folds all but those around the selected op.
    void unfoldAll(bool unfolded);

    bool applies(const Document& document) const override;
    int claim(const Document& document) const override;
    bool belongsInReport(const Document& document) const override;
    Picture picture() override;
    void save(Viewpoint& viewpoint) const override;
    void restore(const Viewpoint& viewpoint) override { pending_ = viewpoint.graph; }
    void setWatched(bool watched) override;
    bool navigate(int key) override { return view_->navigate(key); }
    void fillMenu(QMenu& menu, QPoint place) override;

protected:
    void changeEvent(QEvent* event) override;

private:
    /// What the graphs were built for: each side's method and path, and the op that they feed.
    using Subject = std::tuple<int, std::uint64_t, int, std::uint64_t, int>;

    using Layouts = std::array<std::shared_ptr<const GraphLayout>, 2>;

    void showDocument(bool fresh);
    Subject subject() const;
    /// Builds and lays out whatever is out of date. With `reveal`, it unfolds down to the selected op.
    void refresh(bool reveal);
    void layOut(bool reveal);
    void toggle(const std::string& key);
    void unfoldWithin(const std::string& key);
    /// Shows only the ops that feed that row's op, or with -1 every op.
    void showOnlyWhatFeeds(int row);
    std::vector<bool> foundRows() const;
    void recolour();
    void findNext();

    Session& session_;
    GraphView* view_;
    QLineEdit* search_;
    QLabel* found_;
    QCheckBox* feeding_;
    QComboBox* colouring_;
    GraphState state_;
    GraphState pending_;
    std::set<std::string> unfolded_;
    Layouts layouts_;
    std::optional<Subject> builtFor_;
    bool watched_ = false;
    bool picking_ = false;  ///< the selection comes from the graph itself
    Job layingOut_;
};

}  // namespace etscope
