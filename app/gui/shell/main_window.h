#pragma once

#include <QMainWindow>
#include <QTimer>

#include "app/gui/shell/session.h"

class QLabel;
class QProgressBar;
class QStackedWidget;
class QToolButton;

namespace etscope {

// Keys of QSettings.
constexpr const char* checkoutSetting = "artifacts/checkout";
constexpr const char* darkSetting = "dark";

class Banner;
class DeviceRuns;
class MatrixPage;
class SetupBar;
class WelcomePage;
class Workbench;

/// The window: its pages, menus, progress and errors.
class MainWindow : public QMainWindow {
    Q_OBJECT

public:
    /// Unless `remembers`, it neither reads nor writes the user's settings, so its pictures do not depend on them.
    explicit MainWindow(bool remembers = true);
    ~MainWindow() override;

    Session& session() { return session_; }
    Workbench& workbench() const { return *workbench_; }
    DeviceRuns& deviceRuns() const { return *runs_; }
    MatrixPage& matrixPage() const { return *matrix_; }

    /// One capture, a reference and a target, a workspace, a matrix file, or artifacts with no dump.
    void openPaths(const QStringList& paths);
    /// Returns false if the user would rather keep unsaved notes.
    bool open(const Workspace& workspace, const std::optional<OpAddress>& op = {});
    /// The error that is shown; empty if there is none.
    QString problem() const;
    void setDark(bool dark);
    /// Runs `write` off the UI thread after any that came before it, and reports how it went.
    void writeInBackground(const std::function<void(Progress&)>& write, const QString& success);

protected:
    void closeEvent(QCloseEvent* event) override;
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;

private:
    void buildPages();
    void buildStatusBar();
    void showDocument(bool fresh);
    void showProblem(const QString& message);
    void showProgress();
    void showMatrix();

    void reloadPage();
    std::array<const Job*, 4> jobs() const;
    void askForRule();
    void markSuspect();
    /// Asks what the files are to the program that is open. False if none is open, or they are nothing to one.
    bool offerToProgram(const std::vector<Path>& paths, QPoint place);
    void doRequest(const QString& action);
    bool mayDropNotes();
    void openSide(Side side, const QString& path);
    QString askForCapture(const QString& title);

    // In main_menus.cpp.
    void buildMenus();
    void buildFileMenu();
    void buildRunMenu();
    void buildExportMenu();
    void buildViewMenu();
    void buildGoMenu();
    QAction* addCommand(QMenu* menu, const QString& text, const QKeySequence& key, const std::function<void()>& run,
                        bool needsDocument = true);
    void openTwo();
    void saveWorkspaceFile(bool ask);
    void writeReport();
    void saveAs(const QString& title, const QString& suggestion, const std::function<void(const Path&)>& write);
    void showKeys();

    bool remembers_;
    bool laidOut_ = false;
    Session session_;
    bool concluded_ = false;  ///< since the workspace was opened or saved
    int reportsBeingDrawn_ = 0;
    Job writing_{Job::Order::InTurn};
    std::unique_ptr<DeviceRuns> runs_;
    bool hasNews_ = false;  ///< the status bar tells of what is being opened
    QString workspacePath_;
    QStringList opening_;  ///< goes into the recent list if it opens
    QStackedWidget* pages_ = nullptr;
    WelcomePage* welcome_ = nullptr;
    SetupBar* setup_ = nullptr;
    Banner* banner_ = nullptr;
    Banner* problem_ = nullptr;
    Workbench* workbench_ = nullptr;
    MatrixPage* matrix_ = nullptr;

    QAction* backToMatrix_ = nullptr;
    QAction* reload_ = nullptr;
    QProgressBar* progress_ = nullptr;
    QLabel* stage_ = nullptr;
    QToolButton* cancel_ = nullptr;
    QAction* pictureAction_ = nullptr;
    QAction* keepViewAction_ = nullptr;
    QAction* copyViewAction_ = nullptr;
    QAction* reportAction_ = nullptr;
    QAction* dark_ = nullptr;
    QTimer poll_;
    QList<QAction*> documentActions_;
};

}  // namespace etscope
