#include <QApplication>
#include <QIcon>
#include <QSettings>
#include <iostream>

#include "app/cli/arguments.h"
#include "app/gui/artifacts_page.h"
#include "app/gui/main_window.h"
#include "app/gui/pictures.h"
#include "app/gui/report_export.h"
#include "app/gui/welcome_page.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

using Command = Arguments::Command;

bool namesWorkspace(const Arguments& arguments) {
    return arguments.target && !arguments.reference && isWorkspace(arguments.target->path);
}

bool namesMatrix(const Arguments& arguments) {
    return arguments.target && !arguments.reference && isMatrixFile(arguments.target->path);
}

Workspace workspaceOf(const Arguments& arguments) {
    using Kind = Comparison::Kind;
    if (!namesWorkspace(arguments)) {
        Setup setup = arguments.reference
                          ? Setup{Kind::Captures, arguments.reference, *arguments.target, arguments.options}
                          : setupOf(*arguments.target, arguments.options, arguments.swapped);
        if (arguments.againstReplay) setup.kind = Kind::Replay;
        setup.rules = arguments.rules;
        setup.model = arguments.subject.model, setup.device = arguments.subject.device,
        setup.tags = arguments.subject.tags;
        return {setup};
    }
    Workspace workspace = loadWorkspace(arguments.target->path);
    if (arguments.op) workspace.selection.clear(), workspace.heatmap = {};
    if (arguments.againstReplay) workspace.setup.kind = Kind::Replay;
    if (arguments.options != CompareOptions()) workspace.setup.options = arguments.options;
    return workspace;
}

int showWindow(const Arguments& arguments) {
    const QVariant chosen = QSettings().value(darkSetting);
    const bool systemIsDark = QApplication::palette().window().color().lightness() < 128;
    applyTheme(!arguments.theme.empty() ? arguments.theme == "dark"
               : chosen.isValid()       ? chosen.toBool()
                                        : systemIsDark);
    QApplication::setWindowIcon(QIcon(":/etscope.svg"));
    surviveTruncatedFiles();
    MainWindow window;
    if (!arguments.checkout.empty()) window.session().setCheckout(arguments.checkout);
    if (arguments.sample) {
        if (WelcomePage::sample().isEmpty()) fail("The sample is not installed.");
        window.openPaths(WelcomePage::sample());
    } else if ((namesWorkspace(arguments) && !arguments.op) || namesMatrix(arguments)) {
        window.openPaths({pathText(arguments.target->path)});
    } else if (arguments.target) {
        window.open(workspaceOf(arguments), arguments.op);
    }
    window.show();
    return QApplication::exec();
}

int draw(const Arguments& arguments) {
    stopAtTruncatedFiles(cutShortMessage, exitUnusable);
    applyTheme(arguments.theme == "dark");
    MainWindow window(false);
    const QSize size(arguments.width, arguments.height);
    const QSize least(1100, 640);
    window.resize(size.width() >= least.width() && size.height() >= least.height()
                      ? size
                      : size.scaled(least, Qt::KeepAspectRatioByExpanding).boundedTo({4096, 4096}));
    window.session().setCheckout(arguments.checkout);
    if (namesMatrix(arguments) && (arguments.command == Command::Report || arguments.view != "window"))
        fail("{}: a matrix has only the view of the window. `etscope matrix --markdown` writes its report.",
             arguments.target->path.string());
    namesMatrix(arguments) ? window.openPaths({pathText(arguments.target->path)})
                           : void(window.open(workspaceOf(arguments), arguments.op));
    window.show();
    Job::waitForAll();
    if (!window.problem().isEmpty()) fail("{}", window.problem().toStdString());
    if (QWidget* focus = QApplication::focusWidget()) focus->clearFocus();
    const bool unrun = window.artifactsPage().isVisible();
    if (unrun && (arguments.command == Command::Report || arguments.op || !isOneOf(arguments.view, "window artifacts")))
        fail("{}: there is no ETDump here, so only the window with all its artifacts can be drawn.",
             arguments.target->path.string());
    if (arguments.command == Command::Report) {
        prepareReport(window.workbench(),
                      {arguments.output, arguments.reproducer, arguments.anonymous})(Progress::ignored());
        std::cout << (arguments.output / "report.md").string() << '\n';
        return exitPassed;
    }
    if (arguments.view == "artifacts" && !unrun) window.workbench().showArtifacts(), Job::waitForAll();
    const View view = arguments.view == "timeline"  ? View::Timeline
                      : arguments.view == "heatmap" ? View::Heatmap
                      : arguments.view == "errors"  ? View::Errors
                                                    : View::Window;
    savePicture(view == View::Window ? windowPicture(window, size) : pictureOf(window.workbench(), view, size),
                arguments.output, arguments.scale);
    return exitPassed;
}

/// Opens the window, or runs `screenshot` or `report` with one that nobody sees.
int runDrawing(const Arguments& arguments, char* program) {
    if (!arguments.draws()) fail("This program only draws. Run that command with etscope.");
    const bool interactive = arguments.command == Command::Window;
    for (const auto& request : {arguments.reference, arguments.target}) {
        if (std::error_code error; request && !std::filesystem::exists(request->path, error)) {
            fail(
                "{}: there is no such file or folder{}.", request->path.string(),
                interactive && !request->path.has_parent_path() ? ", and it is not a command; see etscope --help" : "");
        }
    }
    if (interactive && !qEnvironmentVariableIsSet("QT_QPA_PLATFORM") && qEnvironmentVariableIsEmpty("DISPLAY") &&
        qEnvironmentVariableIsEmpty("WAYLAND_DISPLAY")) {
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
    return etscope::runProgram(
        argc, argv, [argv](const etscope::Arguments& arguments) { return etscope::runDrawing(arguments, argv[0]); });
}
