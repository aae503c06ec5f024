#pragma once

#include <QMainWindow>
#include <QTimer>

#include "app/gui/shell/capture_list.h"
#include "core/session/advice.h"

class QLabel;
class QProgressBar;
class QStackedWidget;
class QToolButton;

namespace etscope {

// Keys of QSettings.
constexpr const char* checkoutSetting = "artifacts/checkout";
constexpr const char* darkSetting = "dark";

// How long a message stays in the status bar.
constexpr int briefMessageMilliseconds = 5000;
constexpr int longMessageMilliseconds = 15000;

class AcrossTable;
class Banner;
class DeviceRuns;
class HistoryPage;
class MatrixPage;
class SetupBar;
class SideList;
class Trail;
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
    HistoryPage& historyPage() const { return *history_; }
    CaptureList& captures() { return captures_; }

    /// Opens one capture; a reference, a target and any others; a workspace, a matrix file, a history, or artifacts.
    void openPaths(const QStringList& paths);
    /// Returns false if the user would rather keep unsaved notes.
    bool open(const Workspace& workspace, const std::optional<OpAddress>& op = {});
    Workspace workspace() const;
    /// The error that is shown, as a command would word it; empty if there is none.
    QString problem() const;
    void setDark(bool dark);
    /// Runs `write` off the UI thread after any that came before it, and reports how it went.
    void writeInBackground(const std::function<void(Progress&)>& write, const QString& success);

protected:
    void closeEvent(QCloseEvent* event) override;
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    bool eventFilter(QObject* watched, QEvent* event) override;

private:
    void buildStatusBar();
    void showDocument(bool fresh);
    void showProblem(const QString& message);
    void showProgress();
    std::vector<const Job*> jobs() const;

    // In main_pages.cpp.
    void buildPages();
    void connectPages();
    void showPage(QWidget* page);
    /// Shows a page, or leaves it if it is shown.
    void togglePage(QWidget* page);
    QString titleOfPage() const;
    void fitSideList();
    void showAcross();
    void showMatrix();
    void reloadPage();

    // In main_opening.cpp.
    /// Opens another pair within the same workspace.
    void compareWith(const Setup& setup, const std::optional<OpAddress>& op = {});
    /// Makes an entry of the list of captures that side.
    void chooseCapture(Side side, int place, const std::optional<OpAddress>& op = {});
    /// Offers to locate its captures if they have moved.
    void openWorkspace(const Workspace& workspace, const QString& file);
    void openSide(Side side, const QString& path);
    void askForSide(Side side);
    void openTwo();
    void addCaptures(const QStringList& paths);
    QString askForCapture(const QString& title);
    void saveWorkspaceFile(bool ask);
    bool mayDropNotes();

    // In main_drops.cpp.
    /// Asks what the files are to the program that is open. False if none is open, or they are nothing to one.
    bool offerToProgram(const std::vector<Path>& paths, QPoint place);

    // In main_commands.cpp.
    void showVerdict();
    void goToAnswer();
    void useControl(Control control, Side side);
    /// Asks for the files and settings of one side, starting at that control, and opens the result.
    void editCapture(Setup setup, Side side, std::optional<Control> control = {});
    void askForCheckout();
    void doRequest(const QString& action);
    void askForRule();
    void markSuspect();
    void unmarkSuspect();
    void showContextMenu(const char* name, QPoint place);
    /// Adds the commands for the selected op. `clicked` names the view that shows it already.
    void addOpCommands(QMenu& menu, std::string_view clicked);
    void showPalette();

    // In main_menus.cpp.
    void buildMenus();
    void buildFileMenu();
    void buildCompareMenu();
    void buildRunMenu();
    void buildViewMenu();
    void buildGoMenu();
    void buildHelpMenu();
    /// Adds a command that is enabled only on the page of the comparison.
    QAction* addCommand(QMenu* menu, const QString& text, const QKeySequence& key, const std::function<void()>& run);
    /// Adds a command that needs nothing to be open.
    QAction* addWindowCommand(QMenu* menu, const QString& text, const QKeySequence& key,
                              const std::function<void()>& run);

    // In main_exports.cpp.
    void buildExportMenu();
    void writeReport();
    void saveAs(const QString& title, const QString& suggestion, const std::function<void(const Path&)>& write);

    bool remembers_;
    Session session_;
    CaptureList captures_{session_};
    bool startsAfresh_ = false;      ///< what is being opened brings notes and marks of its own
    std::optional<bool> wantsSide_;  ///< none leaves the list of captures to the width of the window
    QString problemText_;
    bool concluded_ = false;  ///< the conclusion has changed since the workspace was opened or saved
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
    QWidget* comparison_ = nullptr;  ///< the page with the banner and the workbench
    MatrixPage* matrix_ = nullptr;
    AcrossTable* across_ = nullptr;
    HistoryPage* history_ = nullptr;
    SideList* side_ = nullptr;
    Trail* trail_ = nullptr;

    QAction* backToMatrix_ = nullptr;
    QAction* sideAction_ = nullptr;
    QAction* acrossAction_ = nullptr;
    QAction* historyAction_ = nullptr;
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
    QList<QAction*> documentActions_;  ///< the commands for the page of the comparison
    QList<QAction*> jobActions_;       ///< the commands that show a job, from any page
};

}  // namespace etscope
