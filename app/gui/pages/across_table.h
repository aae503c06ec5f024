#pragma once

#include <QWidget>

#include "core/base/table.h"
#include "core/gate/result.h"

class QLabel;
class QLineEdit;
class QTableView;

namespace etscope {

/// Each op across several results, with its SNR and its own time in each.
class AcrossTable : public QWidget {
    Q_OBJECT

public:
    struct Column {
        QString name;
        std::shared_ptr<const ModelResult> result;  ///< null while it is not known
    };

    explicit AcrossTable(const QString& name);

    /// It opens on the op with that key, or else on the first suspect.
    void setColumns(const QString& title, const QList<Column>& columns, const std::string& key = {});
    Table table() const;

Q_SIGNALS:
    void chosen(int column, const std::optional<etscope::OpAddress>& op);

protected:
    void resizeEvent(QResizeEvent* event) override;

private:
    class Model;

    void fitColumns();
    void showMenu(QPoint point);
    void choose(const QModelIndex& index);

    Model* model_;
    QLabel* title_;
    QLineEdit* filter_;
    QTableView* view_;
};

}  // namespace etscope
