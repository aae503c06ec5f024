#pragma once

#include <QWidget>
#include "app/gui/shell/job.h"
#include "core/gate/matrix.h"
#include "core/session/workspace.h"
#include "widgets/picture.h"

class QLabel;
class QTableWidget;

namespace etscope {

class AcrossTable;
class Banner;

/// Models by devices, and below that one model's ops across the devices. It never runs a device's command.
class MatrixPage : public QWidget {
    Q_OBJECT

public:
    explicit MatrixPage(QWidget* parent = nullptr);

    void open(const Path& file);
    void reload();
    /// Null until one has been opened.
    const Matrix* matrix() const { return matrix_.get(); }
    Job& loading() { return loading_; }

Q_SIGNALS:
    void opened();
    void failed(const QString& message);
    /// The cell's comparison, with the model's other captures beside it. `op` is the target's.
    void chosen(const etscope::Workspace& cell, const std::optional<etscope::OpAddress>& op);
    void saving(const QString& suggestion, const std::string& content);

protected:
    void changeEvent(QEvent* event) override;

private:
    void showMatrix();
    void showCell();
    void showOps();
    Picture picture() const;
    void showExports();
    void choose(const MatrixCell* cell, const std::optional<OpAddress>& op);
    const MatrixCell* cellAt(int row, int column) const;

    std::shared_ptr<const Matrix> matrix_;
    std::shared_ptr<const Matrix> model_;  ///< the selected model's cells, with their ops
    std::string wantedModel_;
    Banner* banner_;
    QTableWidget* cells_;
    QLabel* explanation_;
    AcrossTable* ops_;
    Job loading_;
    Job detailing_;
};

}  // namespace etscope
