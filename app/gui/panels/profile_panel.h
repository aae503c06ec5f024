#pragma once

#include <QWidget>

#include "app/gui/shell/view.h"

class QComboBox;
class QDoubleSpinBox;
class QLabel;
class QSplitter;
class QTabWidget;
class QTextBrowser;

namespace etscope {

class FlameView;
class RooflineView;
class SectionView;
struct ProfileReport;
struct TimeProfile;

/// Where the time goes: the tables of `etscope profile`, beside a flame graph, a roofline or the advice.
class ProfilePanel : public QWidget, public View {
    Q_OBJECT

public:
    explicit ProfilePanel(Session& session, QWidget* parent = nullptr);

    FlameView& flame() const { return *flame_; }
    RooflineView& roofline() const { return *roofline_; }
    const SectionView& tables() const { return *tables_; }
    /// Returns the profile that is shown; null until it has been worked out.
    const TimeProfile* profile() const;

    bool applies(const Document& document) const override;
    int claim(const Document& document) const override;
    bool belongsInReport(const Document& document) const override;
    Picture picture() override;
    void setWatched(bool watched) override;
    void fillMenu(QMenu& menu, QPoint place) override;

protected:
    void resizeEvent(QResizeEvent* event) override;

private:
    /// Beside the tables are tabs, or else all the views; or the tables lie between the views.
    enum class Arrangement { Tabs, Beside, Stacked };

    void arrange();
    void placeViews();
    void refresh();
    void showProfile();
    void showTables();
    void showRow();
    void showLayer(int layer);
    QWidget* makeRooflinePage();
    void selectLayer(int layer);
    void selectOp(OpId op);
    QString adviceHtml(std::size_t most, bool links) const;

    Session& session_;
    QLabel* headline_;
    QComboBox* parts_;
    QTabWidget* views_;
    std::array<QDoubleSpinBox*, 2> peaks_{};
    FlameView* flame_;
    RooflineView* roofline_;
    QTextBrowser* advice_;
    SectionView* tables_;
    QLabel* untied_;  ///< says why a click selected a whole partition
    QWidget* rooflinePage_;
    QSplitter* halves_;
    QSplitter* foot_;  ///< holds views that are not in tabs
    Arrangement arrangement_ = Arrangement::Tabs;
    DocumentHandle shown_;  ///< the document that the report points into
    std::shared_ptr<const ProfileReport> report_;
    std::vector<std::vector<int>> rowLayers_;  ///< by table and row; -1 for none
    bool watched_ = false;
    bool stale_ = true;
    Job building_;
};

}  // namespace etscope
