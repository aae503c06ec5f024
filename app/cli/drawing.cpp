#include "app/cli/drawing.h"

#include <QApplication>
#include <QIcon>
#include <QSettings>
#include <iostream>

#include "app/gui/main_window.h"
#include "app/gui/pictures.h"
#include "core/base/error.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

using Command = Arguments::Command;

bool namesWorkspace(const Arguments& arguments) {
    return arguments.target && !arguments.reference && isWorkspace(arguments.target->path);
}

Workspace workspaceOf(const Arguments& arguments) {
    using Kind = Comparison::Kind;
    if (!namesWorkspace(arguments))
        return {{arguments.againstReplay ? Kind::Replay
                 : arguments.reference   ? Kind::Captures
                                         : Kind::Bundled,
                 arguments.reference, *arguments.target, arguments.options}};
    Workspace workspace = loadWorkspace(arguments.target->path);
    if (arguments.op) workspace.selection.clear(), workspace.heatmap = {};
    if (arguments.againstReplay) workspace.setup.kind = Kind::Replay;
    if (arguments.options != CompareOptions()) workspace.setup.options = arguments.options;
    return workspace;
}

int showWindow(const Arguments& arguments) {
    const QVariant chosen = QSettings().value("dark");
    const bool systemIsDark = QApplication::palette().window().color().lightness() < 128;
    applyTheme(!arguments.theme.empty() ? arguments.theme == "dark"
               : chosen.isValid()       ? chosen.toBool()
                                        : systemIsDark);
    QApplication::setWindowIcon(QIcon(":/etscope.svg"));
    surviveTruncatedFiles();
    MainWindow window;
    if (namesWorkspace(arguments) && !arguments.op) {
        window.openPaths({pathText(arguments.target->path)});
    } else if (arguments.target) {
        window.open(workspaceOf(arguments), arguments.op);
    }
    window.show();
    return QApplication::exec();
}

int draw(const Arguments& arguments) {
    applyTheme(arguments.theme == "dark");
    MainWindow window(false);
    const QSize size(arguments.width, arguments.height);
    const QSize least(1100, 640);
    window.resize(size.width() >= least.width() && size.height() >= least.height()
                      ? size
                      : size.scaled(least, Qt::KeepAspectRatioByExpanding).boundedTo({4096, 4096}));
    window.open(workspaceOf(arguments), arguments.op);
    window.show();
    Job::waitForAll();
    if (!window.problem().isEmpty()) fail("{}", window.problem().toStdString());
    if (QWidget* focus = QApplication::focusWidget()) focus->clearFocus();
    if (arguments.command == Command::Report) {
        prepareReport(window.workbench(),
                      {arguments.output, arguments.reproducer, arguments.anonymous})(Progress::ignored());
        std::cout << (arguments.output / "report.md").string() << '\n';
        return exitPassed;
    }
    const View view = arguments.view == "timeline"  ? View::Timeline
                      : arguments.view == "heatmap" ? View::Heatmap
                      : arguments.view == "errors"  ? View::Errors
                                                    : View::Window;
    savePicture(pictureOf(window.workbench(), view, size), arguments.output, arguments.scale);
    return exitPassed;
}

}  // namespace

int runDrawing(const Arguments& arguments, char* program) {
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
    return interactive ? showWindow(arguments) : draw(arguments);
}

}  // namespace etscope
