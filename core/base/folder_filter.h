#pragma once

#include <string>
#include <vector>

#include "core/base/file.h"

namespace etscope {

/// Whether that is the user's home folder, whose name is theirs.
bool isHomeFolder(const Path& folder);

/// Takes folders out of text that others will see, since they show the user's name and what else they work on.
class FolderFilter {
public:
    /// Each of `paths` keeps its last part, and whatever lies under it. One that was typed as a plain way down from the
    /// working folder stays whole, unless `alsoRelative`. The home folder becomes "~" wherever else it stands.
    explicit FolderFilter(const std::vector<Path>& paths = {}, bool alsoRelative = false);

    std::string operator()(std::string text) const;

private:
    std::vector<std::pair<std::string, std::string>> replacements_;  ///< the longest first
};

}  // namespace etscope
