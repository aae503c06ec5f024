#pragma once

#include "core/session/workspace.h"

namespace etscope {

/// Every path that a request names, but for its main one.
std::vector<Path*> namedPathsOf(CaptureRequest& request);

/// The first capture of a workspace that is no longer where it was; empty if all are. The two sides come first.
Path missingCapture(const Workspace& workspace);

/// Takes `from` to lie at `to` now. Every other path that is missing follows, if it is found after the same move.
void relocate(Workspace& workspace, const Path& from, const Path& to);

}  // namespace etscope
