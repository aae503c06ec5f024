#pragma once

#include <QList>
#include <QString>
#include <QStringList>
#include "core/backends/artifacts.h"

namespace etscope {

/// Another program that can show an artifact.
struct Opener {
    QString name;
    QStringList arguments;  ///< the program first; "{}" stands for the file, which otherwise comes last

    bool isInstalled() const;
    /// Returns the command that opens a file. Its path is made absolute, so that no name is taken for a flag.
    QStringList commandFor(const Path& file) const;
    /// Starts it by itself, with no shell. Returns whether it started.
    bool open(const Path& file) const;
};

/// The tools that know this kind of file, then the user's own programs.
QList<Opener> openersFor(const Artifact& artifact);
/// Adds a program to the user's settings, from a line that is split at spaces outside double quotes.
void rememberOpener(const QString& commandLine);
void forgetOpeners();

}  // namespace etscope
