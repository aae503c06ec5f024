#pragma once

#include <QProcess>
#include <string>

#include "core/base/text.h"
#include "core/formats/text/json.h"
#include "tests/support/data.h"

namespace etscope::test {

struct Result {
    int status = -1;
    std::string out;
    std::string err;
};

/// Runs the program with no display. A word that starts with @ is a capture's name, one with & a sample's,
/// and one with % a path in tests/data.
inline Result run(const std::string& words, const Path& last = {}, const Path& folder = {}) {
    QStringList arguments;
    for (const std::string_view word : split(words, ' '))
        arguments << (word.starts_with('@')   ? capturePath(std::string(word.substr(1)))
                      : word.starts_with('&') ? samplePath(std::string(word.substr(1)))
                      : word.starts_with('%') ? dataPath(std::string(word.substr(1)))
                                              : Path(word))
                         .c_str();
    if (!last.empty()) arguments << last.c_str();
    QProcess process;
    QProcessEnvironment environment = QProcessEnvironment::systemEnvironment();
    for (const char* name : {"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"}) environment.remove(name);
    process.setProcessEnvironment(environment);
    process.setWorkingDirectory(folder.c_str());
    process.start(ETSCOPE_PROGRAM, arguments);
    if (!process.waitForFinished(300000) || process.exitStatus() != QProcess::NormalExit) return {};
    return {process.exitCode(), process.readAllStandardOutput().toStdString(),
            process.readAllStandardError().toStdString()};
}

inline JsonDocument json(const std::string& words) {
    return JsonDocument(run(words + " --json").out);
}

}  // namespace etscope::test
