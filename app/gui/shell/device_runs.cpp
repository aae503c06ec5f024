#include "app/gui/shell/device_runs.h"

#include <QAction>
#include <QRegularExpression>
#include <QStandardPaths>

#include "app/gui/dialogs/run_dialog.h"
#include "app/gui/shell/controls.h"
#include "core/devices/run_program.h"
#include "core/devices/tosa_device.h"
#include "core/formats/executorch/run_facts.h"
#include "core/program/interface.h"
#include "core/report/bisect_report.h"
#include "core/taps/tap.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

/// Gives the request a new folder: "qemu-max", then "qemu-max-2", and so on. The window calls the capture that too.
RunRequest inNewFolder(RunRequest request, const QString& prefix = {}) {
    const QString name = prefix + toQt(request.device).replace(QRegularExpression("[^A-Za-z0-9.]+"), "-");
    const Path home = request.folder;
    request.folder = home / pathOf(name);
    std::error_code error;
    for (int number = 2; std::filesystem::exists(request.folder, error); ++number)
        request.folder = home / pathOf(QString("%1-%2").arg(name).arg(number));
    return request;
}

/// Whether a new run can be compared with an open capture. A repeat may be of a program that was exported anew.
bool isComparable(const Capture& open, const Capture& made, bool isRepeat) {
    const bool isSameProgram = open.program && asText(open.program->bytes) == asText(made.program->bytes);
    if (!(isSameProgram || isRepeat) || open.files.dump.empty() || open.runs.empty()) return false;
    if (!open.runs[0].hasLoggedInputs()) return open.bundle && made.bundle;
    return std::ranges::equal(open.runs[0].inputs, made.runs[0].inputs, identical);
}

}  // namespace

DeviceRuns::DeviceRuns(Session& session, QWidget* window)
    : session_(session),
      window_(window),
      runOn_(new QAction(tr("&Run on…"), this)),
      runAgain_(new QAction(this)),
      findOp_(new QAction(this)) {
    runOn_->setShortcut(Qt::Key_F6);
    runAgain_->setShortcut(Qt::Key_F7);
    findOp_->setShortcut(Qt::Key_F8);
    connect(runOn_, &QAction::triggered, this, [this] {
        if (const auto request = ask(tr("Run on a device"), tr("&Run"))) run(*request);
    });
    connect(runAgain_, &QAction::triggered, this, [this] {
        if (const auto request = lastOrAsked(tr("Run again"), tr("&Run"))) run(*request);
    });
    connect(findOp_, &QAction::triggered, this, [this] {
        if (const auto request = lastOrAsked(tr("Find the op that a device gets wrong"), tr("&Find the op")))
            bisect(*request);
    });
    connect(&session, &Session::documentChanged, this, &DeviceRuns::refresh);
    connect(&job_, &Job::runningChanged, this, &DeviceRuns::refresh);
    refresh();
}

bool DeviceRuns::showsLast() const {
    return last_ && session_.document() && session_.document()->setup.target.path == lastCapture_;
}

void DeviceRuns::refresh() {
    const Capture* target = session_.document() ? &session_.document()->target() : nullptr;
    const bool isIdle = !job_.progress();
    runOn_->setEnabled(isIdle);
    runAgain_->setEnabled(isIdle && target && target->runFacts);
    findOp_->setEnabled(isIdle && target && target->program);
    const QString where = showsLast() ? tr(" on %1").arg(literally(toQt(last_->device))) : tr("…");
    runAgain_->setText(tr("Run &again%1").arg(where));
    findOp_->setText(tr("&Find the op%1").arg(where));
}

RunRequest DeviceRuns::suggestion() const {
    if (showsLast()) return *last_;
    RunRequest request;
    request.folder = pathOf(QStandardPaths::writableLocation(QStandardPaths::GenericDataLocation)) / "etscope/runs";
    if (last_) {
        request.folder = last_->folder;
        request.device = last_->device;
    }
    const DocumentHandle& document = session_.document();
    if (!document || !document->target().program) return request;
    const Capture& target = document->target();
    request.program = {.path = target.files.program,
                       .files = {.record = target.files.record, .data = target.files.data},
                       .method = target.request.method,
                       .inputs = target.request.inputs,
                       .artifacts = target.request.artifacts};
    const bool callsEthos = std::ranges::count(backendsOf(*target.program), ethosBackend) > 0;
    if (request.device == "local" || request.device == RunFacts::tosaDevice)
        request.device = callsEthos ? RunFacts::tosaDevice : "local";
    if (target.runFacts) request.device = target.runFacts->machine.device;
    return request;
}

std::optional<RunRequest> DeviceRuns::ask(const QString& title, const QString& verb) {
    RunDialog dialog(title, verb, suggestion(), window_);
    return dialog.exec() == QDialog::Accepted ? std::optional(dialog.request()) : std::nullopt;
}

std::optional<RunRequest> DeviceRuns::lastOrAsked(const QString& title, const QString& verb) {
    return showsLast() ? last_ : ask(title, verb);
}

void DeviceRuns::run(const RunRequest& request) {
    job_.start(
        [placed = inNewFolder(request)](Progress& progress) { return runOnDevice(placed, progress); },
        [this, request](const CaptureHandle& made) {
            Setup setup = setupOf(made->request);
            // The reference stays, so that each new run is held against the same one.
            const DocumentHandle& open = session_.document();
            for (const Side side : bothSides) {
                const Capture* capture = open ? open->rows.capture(side) : nullptr;
                if (setup.reference || !capture || !isComparable(*capture, *made, showsLast() && request == last_))
                    continue;
                setup = {Comparison::Kind::Captures, capture->request, made->request, {open->setup.options.tolerance}};
            }
            finish(request, setup, tr("The capture is in %1").arg(pathText(made->folder())));
        },
        FileWatch::Scope::New);
}

void DeviceRuns::bisect(const RunRequest& request) {
    job_.start([placed = inNewFolder(request, "search-")](
                   Progress& progress) { return bisectOnDevice(placed, TapChoice::usualBytes, progress); },
               [this, request](const Bisection& found) {
                   finish(request, setupOf(found.analysis.setup.target), toQt(bisectionSentence(found)));
               },
               FileWatch::Scope::New);
}

void DeviceRuns::finish(const RunRequest& request, const Setup& setup, const QString& news) {
    last_ = request;
    lastCapture_ = setup.target.path;
    Q_EMIT finished(setup, news);
}

}  // namespace etscope
