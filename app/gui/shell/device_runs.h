#pragma once

#include "app/gui/shell/session.h"
#include "core/devices/run_request.h"

class QAction;

namespace etscope {

/// The window's commands that run a program. Each runs only what the user has confirmed in its dialog, never what a
/// file says. Every run goes into a new folder, so that none replaces what is open.
class DeviceRuns : public QObject {
    Q_OBJECT

public:
    DeviceRuns(Session& session, QWidget* window);

    QAction* runOn() const { return runOn_; }
    QAction* runAgain() const { return runAgain_; }
    QAction* findOp() const { return findOp_; }
    Job& job() { return job_; }
    const Job& job() const { return job_; }

Q_SIGNALS:
    /// `news` is a sentence for the status bar.
    void finished(const etscope::Setup& setup, const QString& news);

private:
    /// Returns a request to run what is open, on the device that ran it.
    RunRequest suggestion() const;
    /// The last request, if what is open came of it; else the user's answer to the dialog.
    std::optional<RunRequest> lastOrAsked(const QString& title, const QString& verb);
    std::optional<RunRequest> ask(const QString& title, const QString& verb);
    void run(const RunRequest& request);
    void bisect(const RunRequest& request);
    void finish(const RunRequest& request, const Setup& setup, const QString& news);
    bool showsLast() const;
    void refresh();

    Session& session_;
    QWidget* window_;
    QAction* runOn_;
    QAction* runAgain_;
    QAction* findOp_;
    std::optional<RunRequest> last_;
    Path lastCapture_;
    Job job_;
};

}  // namespace etscope
