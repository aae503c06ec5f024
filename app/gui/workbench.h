#pragma once

#include <QMainWindow>

#include "app/gui/session.h"

class QPlainTextEdit;
class QTabWidget;

namespace etscope {

class ArtifactsPanel;
class OpsPanel;
class Plot;
class TensorPanel;
class TimelinePanel;

/// The panels, in docks around the heatmap.
class Workbench : public QMainWindow {
    Q_OBJECT

public:
    explicit Workbench(Session& session, QWidget* parent = nullptr);

    Session& session;
    OpsPanel* const ops;
    TimelinePanel* const timeline;
    TensorPanel* const tensor;
    ArtifactsPanel* const artifacts;
    Plot* const errors;
    Plot* const memory;
    Plot* const durations;
    QPlainTextEdit* const notes;

    const QList<QDockWidget*>& docks() const { return docks_; }
    /// Brings a panel into view and gives it the keyboard.
    void reveal(QWidget* panel);
    void raiseDetails();
    void showArtifacts();
    void showHeatmap();
    void resetLayout();
    /// Hides the panels that the open capture has nothing for, and brings them back.
    void fitToCapture();
    /// The docks' state, with those panels back.
    QByteArray layoutToKeep();
    /// Shows the docks' title bars, by which they are moved.
    void setArranging(bool arranging);

    Workspace workspace() const;
    void open(const Workspace& workspace, std::optional<int> instruction = {});

Q_SIGNALS:
    void ruleRequested();

protected:
    void changeEvent(QEvent* event) override;

private:
    QDockWidget* addDock(const char* name, const QString& title, QWidget* panel);
    void showDocument();
    void showRow();
    void showSelection();

    QTabWidget* centre_;
    QList<QDockWidget*> docks_;
    bool fitsLoose_ = false;
    QDockWidget* findings_ = nullptr;
    std::optional<QString> pendingNotes_;
};

}  // namespace etscope
