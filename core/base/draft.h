#pragma once

#include "core/base/file.h"

namespace etscope {

/// A hidden folder for files that are not yet whole. Its process holds a lock on it, which the system drops when the
/// process ends in any way. So whoever writes there next can tell an abandoned draft from one that is in use.
class Draft {
public:
    /// Makes it in `folder`. Throws an Error that says why `goal` cannot be written.
    Draft(const Path& folder, const Path& goal);
    /// Removes it, with all that is still in it.
    ~Draft();
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;

    /// Where the files go. It starts empty.
    Path path() const;

private:
    Path home_;
    int lock_ = -1;
};

/// A folder among the system's temporary files that only this user can enter. Throws an Error.
Path newTemporaryFolder();

/// Removes the drafts in that folder whose processes are gone.
void removeAbandonedDrafts(const Path& folder);

}  // namespace etscope
