#pragma once

#include <QWidget>

#include "app/gui/shell/view.h"
#include "widgets/table/op_table_model.h"

class QCheckBox;
class QComboBox;
class QLabel;
class QLineEdit;
class QTreeView;

namespace etscope {

/// The table of ops, with its filter and grouping.
class OpsPanel : public QWidget, public View {
    Q_OBJECT

public:
    /// Which columns stay where there is no room for all.
    enum class Emphasis { ByContent, Values, Speed };

    explicit OpsPanel(Session& session, QWidget* parent = nullptr);

    void setEmphasis(Emphasis emphasis);
    void focusFilter();
    /// Selects the row that many places further down among those shown.
    void step(int places);
    Table table() const { return model_.tree().table(); }
    /// Asks which op of the reference the selected one should be compared with.
    void askForMatch();
    void unmatch();

    bool applies(const Document& document) const override { return document.rows.size() > 1; }
    void save(Viewpoint& viewpoint) const override;
    void restore(const Viewpoint& viewpoint) override { pending_ = viewpoint.table; }
    void fillMenu(QMenu& menu, QPoint place) override;

protected:
    void resizeEvent(QResizeEvent* event) override;

private:
    void showDocument(bool fresh);
    /// What the controls say.
    OpTree::Options chosenOptions() const;
    void showTree();
    void findColumns();
    void fitColumns();
    void showRow();

    Session& session_;
    OpTableModel model_;
    QLineEdit* filter_;
    QComboBox* grouping_;
    QCheckBox* referenceOps_;
    QLabel* nothing_;
    QLabel* fewRuns_;
    QTreeView* view_;
    TableState pending_;
    Emphasis emphasis_ = Emphasis::ByContent;
    std::array<int, OpTree::ColumnCount> widths_{};  ///< 0 for a column with nothing to show
    std::map<int, bool> chosenColumns_;              ///< those that the user has shown or hidden
};

}  // namespace etscope
