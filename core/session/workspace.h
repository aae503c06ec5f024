#pragma once

#include <string>

#include "core/session/conclusion.h"
#include "core/session/setup.h"

namespace etscope {

/// A capture of the side list. The op that the user marked in it is here unless it is the target.
struct ListedCapture {
    CaptureRequest request;
    std::string suspect;
    std::string reason;
};

/// The state of the window, as it is saved. docs/window.md describes the file.
struct Workspace {
    static constexpr int version = 4;

    Setup setup;
    Viewpoint viewpoint;
    std::string notes;
    Conclusion conclusion;
    Path labels;  ///< a text file with a line for each class
    std::vector<ListedCapture> captures;
    Path history;  ///< its folder; empty for the user's own
};

/// Paths are stored relative to the file, which is replaced only once the new one is whole. Throws an Error.
void saveWorkspace(const Path& path, const Workspace& workspace);
/// Throws an Error that names the file and the cause.
Workspace loadWorkspace(const Path& path);
/// Whether a file is a workspace, by its content or else by its extension.
bool isWorkspace(const Path& path);

}  // namespace etscope
