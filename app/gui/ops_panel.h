#pragma once

#include <QWidget>

#include "app/gui/session.h"
#include "widgets/op_table_model.h"

class QLineEdit;
class QTreeView;

namespace etscope {

/// The table of ops, with its filter and grouping.
class OpsPanel : public QWidget {
    Q_OBJECT

public:
    explicit OpsPanel(Session& session, QWidget* parent = nullptr);

    void focusFilter();
    /// Selects the row that many places further down among those shown.
    void step(int places);
    Table table() const { return model_.table(); }
    /// Asks which op of the reference the selected one should be compared with.
    void askForMatch();
    void unmatch();

protected:
    void resizeEvent(QResizeEvent* event) override;

private:
    void showDocument();
    void fitModules();
    void showRow();

    Session& session_;
    OpTableModel model_;
    QLineEdit* filter_;
    QTreeView* view_;
    bool hasModules_ = false;
};

}  // namespace etscope
