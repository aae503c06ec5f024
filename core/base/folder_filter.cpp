#include "core/base/folder_filter.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <cstdlib>

#include "core/base/system.h"
#include "core/base/text.h"

namespace etscope {
namespace {

Path withoutEndSlash(const Path& path) {
    return (path / "").parent_path();
}

/// The home folder, unless that is the root.
Path ownFolder() {
    const Path home = homeFolder();
    return home.has_relative_path() ? withoutEndSlash(home) : Path();
}

}  // namespace

bool isHomeFolder(const Path& folder) {
    std::error_code unknown;
    return std::filesystem::equivalent(folder, ownFolder(), unknown);
}

FolderFilter::FolderFilter(const std::vector<Path>& paths, bool alsoRelative) {
    const Path home = ownFolder();
    if (!home.empty()) replacements_.emplace_back((home / "").string(), "~/");
    const auto isTelling = [&](const Path& part) { return part == ".." || part == home.filename(); };
    for (const Path& given : paths) {
        std::error_code unknown;
        for (const Path& form :
             {given, std::filesystem::absolute(given, unknown), std::filesystem::weakly_canonical(given, unknown)}) {
            const Path path = withoutEndSlash(form);
            const bool plain = path.is_relative() && !alsoRelative && std::ranges::none_of(path, isTelling);
            if (plain || (!path.parent_path().has_relative_path() && !isHomeFolder(path))) continue;
            replacements_.emplace_back(printable(path.string()),
                                       isHomeFolder(path) ? "~" : printable(path.filename().string()));
        }
    }
    std::ranges::stable_sort(replacements_, std::greater(), [](const auto& each) { return each.first.size(); });
}

std::string FolderFilter::operator()(std::string text) const {
    for (const auto& [from, to] : replacements_) boost::replace_all(text, from, to);
    return text;
}

}  // namespace etscope
