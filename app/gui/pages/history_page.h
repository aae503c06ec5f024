#pragma once

#include <QWidget>

#include "app/gui/shell/session.h"
#include "core/gate/history.h"
#include "widgets/picture.h"

class QComboBox;
class QLabel;
class QPushButton;
class QTableWidget;

namespace etscope {

class AcrossTable;
class Banner;
class Plot;

/// The accuracy and the time of one model on one device over its commits, and where either got worse.
class HistoryPage : public QWidget {
    Q_OBJECT

public:
    explicit HistoryPage(Session& session);

    /// Sets the history's folder. An empty path stands for the user's own, which lies with etscope's other data.
    void setFolder(const Path& folder) { folder_ = folder; }
    const Path& folder() const { return folder_; }
    void reload();
    /// Asks what the result of the comparison that is open belongs to, and stores it.
    void askToAdd();
    Job& job() { return job_; }
    const Job& job() const { return job_; }

Q_SIGNALS:
    void failed(const QString& message);

protected:
    void changeEvent(QEvent* event) override;

private:
    Path folderInUse() const;
    const ResultSeries* series() const;
    /// Opens on the series of that model and device, or else on the first that got worse.
    void showHistory(History history, const std::string& model, const std::string& device);
    void showSeries();
    void showResult();
    Picture picture() const;
    void askToRemove();

    Session& session_;
    Path folder_;
    std::shared_ptr<const History> history_ = std::make_shared<const History>();
    std::vector<Regression> regressions_;
    Banner* banner_;
    QComboBox* chooser_;
    QLabel* place_;
    QPushButton* add_;
    Plot* accuracy_;
    Plot* time_;
    QTableWidget* results_;
    AcrossTable* ops_;
    Job job_{Job::Order::InTurn};
};

}  // namespace etscope
