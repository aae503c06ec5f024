#pragma once

#include <QWidget>

#include "app/gui/session.h"
#include "widgets/heatmap_view.h"

class QCheckBox;
class QComboBox;
class QLabel;
class QLineEdit;

namespace etscope {

class AxesBar;
class TensorPlots;

/// The heatmaps of one tensor of the selected row, with their controls and plots.
class TensorPanel : public QWidget {
    Q_OBJECT

public:
    explicit TensorPanel(Session& session, QWidget* parent = nullptr);

    HeatmapView& view() const { return *view_; }
    TensorPlots& plots() const { return *plots_; }
    /// The tensors that are shown, or null.
    const TensorChoice* choice() const;
    HeatmapState state() const;
    /// For the row that is selected next.
    void restore(const HeatmapState& state) { pending_ = state; }

    void goToWorst();
    void focusIndex();

protected:
    void changeEvent(QEvent* event) override;

private:
    void connectControls();
    void showSelection();
    void resetView();
    /// Works out whatever the state needs that is not there yet, and then shows it.
    void refresh();
    void showSlice(const std::shared_ptr<const Slice>& slice);
    void showMessage(const QString& message);
    void applyScales(bool withPlots);
    void goTo(const Shape& index, bool closeUp);
    void goToTyped();
    void readOut(const std::optional<Shape>& index);

    Session& session_;
    SelectionHandle selection_;
    HeatmapState state_;
    std::optional<HeatmapState> pending_;
    std::shared_ptr<const Profile> profile_;  ///< of the tensor and metric in `state_`, once it is ready
    bool closeUp_ = false;

    QComboBox* tensor_;
    QComboBox* metric_;
    QComboBox* viewAs_;
    QCheckBox* logarithmic_;
    QLineEdit* index_;
    AxesBar* axes_;
    HeatmapView* view_;
    QLabel* readout_;
    QWidget* lower_;
    TensorPlots* plots_;
    Job slicing_;
};

}  // namespace etscope
