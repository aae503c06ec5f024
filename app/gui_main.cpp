#include <QApplication>
#include <QIcon>
#include <QSettings>
#include <iostream>

#include "app/cli/drawing.h"
#include "app/gui/export/pictures.h"
#include "app/gui/export/report_export.h"

#include "app/gui/pages/welcome_page.h"
#include "app/gui/shell/main_window.h"
#include "core/base/archive.h"
#include "core/base/error.h"
#include "core/base/output.h"
#include "core/base/text.h"
#include "core/base/truncation.h"
#include "core/gate/history.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

bool namesOneThing(const Drawing& arguments) {
    return !arguments.flags.target.path.empty() && arguments.flags.reference.path.empty();
}

bool namesWorkspace(const Drawing& arguments) {
    return namesOneThing(arguments) && isWorkspace(arguments.flags.target.path);
}

/// Whether the arguments name a matrix or a history, each of which has a page of its own.
bool namesPage(const Drawing& arguments) {
    const Path& path = arguments.flags.target.path;
    return namesOneThing(arguments) && (isMatrixFile(path) || isHistory(path));
}

Workspace workspaceOf(const Drawing& arguments) {
    using Kind = Comparison::Kind;
    if (!namesWorkspace(arguments)) {
        Setup setup = arguments.flags.setup();
        if (arguments.againstReplay) setup.kind = Kind::Replay;
        return {setup};
    }
    Workspace workspace = loadWorkspace(arguments.flags.target.path);
    if (arguments.op) workspace.viewpoint = {.timeline = workspace.viewpoint.timeline};
    if (arguments.againstReplay) workspace.setup.kind = Kind::Replay;
    const CompareOptions options = arguments.flags.alone(workspace.setup.kind).options;
    if (options != CompareOptions()) workspace.setup.options = options;
    return workspace;
}

int showWindow(const Drawing& arguments) {
    constexpr int middleLightness = 128;
    const QVariant chosen = QSettings().value(darkSetting);
    const bool systemIsDark = QApplication::palette().window().color().lightness() < middleLightness;
    applyTheme(!arguments.theme.empty() ? arguments.theme == "dark"
               : chosen.isValid()       ? chosen.toBool()
                                        : systemIsDark);
    QApplication::setWindowIcon(QIcon(":/etscope.svg"));
    surviveTruncatedFiles();
    MainWindow window;
    if (!arguments.flags.checkout.empty()) window.session().setCheckout(arguments.flags.checkout);
    if (arguments.sample) {
        if (WelcomePage::sample().isEmpty()) fail("The sample is not installed.");
        window.openPaths(WelcomePage::sample());
    } else if ((namesWorkspace(arguments) && !arguments.op) || namesPage(arguments)) {
        window.openPaths({pathText(arguments.flags.target.path)});
    } else if (!arguments.flags.target.path.empty()) {
        window.open(workspaceOf(arguments), arguments.op);
    }
    window.show();
    return QApplication::exec();
}

int draw(const Drawing& arguments) {
    stopAtTruncatedFiles(exitUnusable);
    const ReportOptions options{arguments.output, arguments.reproducer, arguments.anonymous, arguments.captures};
    if (const std::string problem = options.problem(); !problem.empty()) fail("{}", problem);
    applyTheme(arguments.theme == "dark");
    MainWindow window(/*remembers=*/false);
    const QSize size(arguments.width, arguments.height);
    constexpr QSize least(940, 500);
    constexpr QSize largestEnlarged(4096, 4096);
    window.resize(size.width() >= least.width() && size.height() >= least.height()
                      ? size
                      : size.scaled(least, Qt::KeepAspectRatioByExpanding).boundedTo(largestEnlarged));
    window.session().setCheckout(arguments.flags.checkout);
    if (namesPage(arguments) && (arguments.kind == Drawing::Kind::Report || arguments.view != "window"))
        fail(
            "{}: a matrix or a history has only the view of the window. `etscope matrix --markdown` and `etscope "
            "history` report on them.",
            arguments.flags.target.path.string());
    if (namesPage(arguments)) {
        window.openPaths({pathText(arguments.flags.target.path)});
    } else {
        window.open(workspaceOf(arguments), arguments.op);
    }
    window.show();
    Job::waitForAll();
    if (!window.problem().isEmpty()) fail("{}", window.problem().toStdString());
    if (QWidget* focus = QApplication::focusWidget()) focus->clearFocus();

    if (arguments.kind == Drawing::Kind::Report) {
        Writing write;
        prepareReport(
            window.workbench(), options, [&](Writing ready) { write = std::move(ready); },
            arguments.op ? window.session().selectedKey() : "");
        Job::waitForAll();
        write(Progress::ignored());
        std::cout << options.mainFile().string() << '\n';
        return exitPassed;
    }
    if (window.session().document()) window.workbench().bringForward(arguments.view);
    Job::waitForAll();
    if (!window.problem().isEmpty()) fail("{}", window.problem().toStdString());
    // Artifacts are read beside the op that they belong to.
    const std::string_view view = arguments.view == "artifacts" ? wholeWindow : arguments.view;
    prepareSaving(pictureOf(window.workbench(), view, size), arguments.output, arguments.scale)(Progress::ignored());
    return exitPassed;
}

/// Qt aborts where it finds no X11 or Wayland server. The desktops of macOS and Windows need no variable.
bool lacksDisplay() {
#if defined(Q_OS_UNIX) && !defined(Q_OS_DARWIN)
    return !qEnvironmentVariableIsSet("QT_QPA_PLATFORM") && qEnvironmentVariableIsEmpty("DISPLAY") &&
           qEnvironmentVariableIsEmpty("WAYLAND_DISPLAY");
#else
    return false;
#endif
}

/// Opens the window, or runs `screenshot` or `report` with one that nobody sees.
int runDrawing(const Drawing& arguments, char* program) {
    const bool interactive = arguments.kind == Drawing::Kind::Window;
    for (const Path& path : {arguments.flags.reference.path, arguments.flags.target.path}) {
        if (std::error_code error;
            !path.empty() && !std::filesystem::exists(path, error) && fileOnTheWay(path).empty()) {
            fail("{}: there is no such file or folder{}.", path.string(),
                 interactive && !path.has_parent_path() ? ", and it is not a command; see etscope --help" : "");
        }
    }
    if (interactive && lacksDisplay()) {
        fail(
            "There is no display for the window. The commands need none: try `etscope compare` or `etscope "
            "screenshot`.");
    }
    if (!interactive) {
        // The same picture on every machine, with no warnings about a desktop that is not being used.
        qputenv("QT_QPA_PLATFORM", "offscreen");
        for (const char* name : {"QT_SCALE_FACTOR", "QT_SCREEN_SCALE_FACTORS", "QT_QPA_PLATFORMTHEME"}) qunsetenv(name);
        qInstallMessageHandler([](QtMsgType type, const QMessageLogContext&, const QString& message) {
            if (type == QtFatalMsg || type == QtCriticalMsg) std::cerr << "etscope: " << message.toStdString() << '\n';
        });
    }
    int count = 1;
    const QApplication application(count, &program);
    QApplication::setOrganizationName("etscope");
    QApplication::setApplicationName("etscope");
    QApplication::setDesktopFileName("etscope");
    return interactive ? showWindow(arguments) : draw(arguments);
}

}  // namespace
}  // namespace etscope

int main(int argc, char** argv) {
    etscope::refuseToOverwriteInputs();
    return etscope::runProgram(argc, argv, [argv](etscope::Command& command) {
        if (!command.drawing()) etscope::fail("This program only draws. Run that command with etscope.");
        return etscope::runDrawing(*command.drawing(), argv[0]);
    });
}
