#include "app/gui/shell/open_with.h"

#include <QFileInfo>
#include <QProcess>
#include <QSettings>
#include <QStandardPaths>
#include "app/gui/shell/session.h"
#include "core/base/text.h"

namespace etscope {
namespace {

const char* const settingsKey = "artifacts/programs";

}  // namespace

bool Opener::isInstalled() const {
    return !QStandardPaths::findExecutable(arguments.value(0)).isEmpty();
}

QStringList Opener::commandFor(const Path& file) const {
    const QString path = QFileInfo(pathText(file)).absoluteFilePath();
    // The file is never the program.
    QStringList rest = arguments.mid(1);
    return QStringList(arguments.value(0)) +
           (rest.join(' ').contains("{}") ? rest.replaceInStrings("{}", path) : rest << path);
}

bool Opener::open(const Path& file) const {
    const QStringList command = commandFor(file);
    return QProcess::startDetached(command[0], command.mid(1));
}

QList<Opener> openersFor(const Artifact& artifact) {
    QList<Opener> openers;
    if (artifact.kind == "renderdoc") openers.push_back({"RenderDoc", {"qrenderdoc"}});
    if (artifact.kind == "nsight-systems") openers.push_back({"Nsight Systems", {"nsys-ui"}});
    if (artifact.kind == "nsight-compute") openers.push_back({"Nsight Compute", {"ncu-ui"}});
    if (isOneOf(artifact.path.extension().string(), ".tosa .pte .npz")) openers.push_back({"Netron", {"netron"}});
    for (const QString& line : QSettings().value(settingsKey).toStringList())
        openers.push_back({line, QProcess::splitCommand(line)});
    return openers;
}

void rememberOpener(const QString& commandLine) {
    QStringList lines = QSettings().value(settingsKey).toStringList();
    if (!QProcess::splitCommand(commandLine).isEmpty() && !lines.contains(commandLine))
        QSettings().setValue(settingsKey, lines << commandLine);
}

void forgetOpeners() {
    QSettings().remove(settingsKey);
}

}  // namespace etscope
