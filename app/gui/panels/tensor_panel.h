#pragma once

#include <QWidget>

#include "app/gui/shell/view.h"
#include "widgets/heatmap/heatmap_view.h"

class QCheckBox;
class QComboBox;
class QLabel;
class QLineEdit;
class QSplitter;
class QStackedWidget;
class QToolButton;

namespace etscope {

class AdviceButton;
class AxesBar;
class BarsView;
class DigestView;
class TensorPlots;

/// The heatmaps of one tensor of the selected row, with their controls and plots.
class TensorPanel : public QWidget, public View {
    Q_OBJECT

public:
    explicit TensorPanel(Session& session, QWidget* parent = nullptr);

    HeatmapView& view() const { return *view_; }
    TensorPlots& plots() const { return *plots_; }
    /// The tensors that are shown, or null.
    const TensorChoice* choice() const;
    HeatmapState state() const;
    /// The plots with their caption, as a view of their own.
    QWidget* plotsView() const { return lower_; }
    /// What stands over a picture of the heatmaps, or of the plots.
    QStringList caption(bool withAxes) const;

    bool belongsInReport(const Document& /*document*/) const override { return view_->content().slice != nullptr; }
    Picture picture() override;
    void save(Viewpoint& viewpoint) const override { viewpoint.heatmap = state(); }
    void restore(const Viewpoint& viewpoint) override { pending_ = viewpoint.heatmap; }
    bool navigate(int key) override { return view_->navigate(key); }
    void fillMenu(QMenu& menu, QPoint place) override;

    void goToWorst();
    void focusIndex();

protected:
    void changeEvent(QEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    // In tensor_controls.cpp.
    void layOutControls();
    void connectControls();
    /// Shows the rows and plots that were asked for, and those that there is room for.
    void fitControls();
    void setLocked(bool locked);
    void setSlice(const SliceSpec& spec);

    void showSelection();
    /// Returns the part of the state that carries over to any other tensor.
    HeatmapState lastingState() const;
    void resetView();
    /// Works out whatever the state needs that is not there yet, and then shows it.
    void refresh();
    void showSlice(const std::shared_ptr<const Slice>& slice);
    void showMessage(const QString& message);
    void applyScales(bool withPlots);
    void goTo(const Shape& index, bool closeUp);
    void goToTyped();

    // In tensor_digest.cpp.
    /// "[0, 5, 9]   reference 0.4   target 0.5   error 0.1".
    QString elementText(std::int64_t position) const;
    void readOut(const std::optional<Shape>& index);
    /// Offers the forms that suit the tensor, and shows the one that was chosen.
    void showForm();
    void showFigures();

    Session& session_;
    SelectionHandle selection_;
    HeatmapState state_;
    std::optional<HeatmapState> pending_;
    std::shared_ptr<const Profile> profile_;  ///< of the tensor and metric in `state_`, once it is ready
    bool closeUp_ = false;
    std::optional<bool> wantsClipped_;  ///< if unset, clipped elements are marked where clipping is the fault
    std::optional<bool> wantsPlots_;    ///< if unset, the plots are shown where there is room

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
    QComboBox* form_;
    QCheckBox* clipped_;
    QToolButton* labels_;
    QLabel* figures_;
    DigestView* digest_;
    QStackedWidget* forms_;
    BarsView* bars_;
    QComboBox* sides_;
    QCheckBox* lock_;
    QToolButton* more_;
    QWidget* moreRow_;
    QToolButton* showPlots_;
    QComboBox* page_;
    QSplitter* splitter_;
    AdviceButton* advice_;
    QString digestPlace_;  ///< which of several pictures or rows of scores is shown
    Job slicing_;
    Job digesting_;
};

}  // namespace etscope
