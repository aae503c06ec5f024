#include <algorithm>
#include <set>

#include "core/base/error.h"
#include "core/base/output.h"
#include "core/base/text.h"

namespace etscope {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view listHeading = "etscope-files 1";
constexpr const char* listPrefix = ".etscope-";

/// The checksum of a plain file. It is empty for anything else.
std::string fingerprintOf(const Path& path) {
    std::error_code error;
    const FileHandle file = fs::is_regular_file(fs::symlink_status(path, error)) ? mapIfReadable(path) : nullptr;
    return file ? checksumOf(file->bytes()) : "";
}

/// Whether the name stays inside the folder. A list is data too, and must not lead to a file elsewhere.
bool staysInside(const Path& folder, const Path& name) {
    if (name.is_absolute() || std::ranges::count(name, Path("..")) > 0) return false;
    std::error_code error;
    for (Path outer = name.parent_path(); !outer.empty(); outer = outer.parent_path()) {
        if (fs::is_symlink(folder / outer, error)) return false;
    }
    return true;
}

/// The list itself, and the files that are still as it describes them.
std::set<Path> ownFiles(const Path& folder, const Path& listName) {
    const FileHandle list = mapIfReadable(folder / listName);
    const std::vector<std::string_view> lines = split(list ? asText(list->bytes()) : "", '\n');
    if (lines.empty() || trimmed(lines[0]) != listHeading) return {};
    std::set<Path> own = {listName};
    for (const std::string_view line : std::span(lines).subspan(1)) {
        const std::size_t space = line.find(' ');
        if (space == 0 || space == std::string_view::npos) continue;
        const Path name = trimmed(line.substr(space + 1));
        if (staysInside(folder, name) && fingerprintOf(folder / name) == line.substr(0, space)) own.insert(name);
    }
    return own;
}

}  // namespace

FileSet::FileSet(Path folder, std::string kind)
    : folder_(std::move(folder)), kind_(std::move(kind)), isNew_(!isFolder(folder_)) {
    createFolder(folder_);
    removeAbandonedDrafts(folder_);
    draft_ = scratch_.emplace(folder_, folder_).path() / "new";
    createFolder(draft_);
}

FileSet::~FileSet() {
    scratch_.reset();
    std::error_code ignored;
    if (isNew_) fs::remove(folder_, ignored);  // only if it is empty
}

std::set<Path> FileSet::earlierFiles() const {
    return ownFiles(folder_, listPrefix + kind_);
}

void FileSet::requireRoom(const std::set<Path>& names, const std::set<Path>& earlier) const {
    std::error_code ignored;
    for (const Path& name : names) {
        if (fs::exists(fs::symlink_status(folder_ / name, ignored)) && !earlier.contains(name))
            fail(
                "{}: it is in the way, and is not an unchanged file of an earlier {}. Move it, or choose another "
                "folder.",
                (folder_ / name).string(), kind_);
    }
}

void FileSet::commit(EarlierInputs inputs) {
    const Path listName = listPrefix + kind_;
    const std::set<Path> earlier = earlierFiles();
    std::vector<std::pair<Path, Path>> moved;
    const auto move = [&](const Path& from, const Path& to) {
        fs::create_directories(to.parent_path());
        fs::rename(from, to);
        moved.emplace_back(from, to);
    };
    std::error_code ignored;
    try {
        std::set<Path> names;
        for (const fs::directory_entry& entry : fs::recursive_directory_iterator(draft_)) {
            if (entry.is_regular_file()) names.insert(entry.path().lexically_relative(draft_));
        }
        std::string list = fmt::format("{}\n", listHeading);
        for (const Path& name : names) list += fmt::format("{} {}\n", fingerprintOf(draft_ / name), name.string());
        writeFile(draft_ / listName, list);
        names.insert(listName);
        requireRoom(names, earlier);
        for (const Path& name : earlier) {
            if (inputs == EarlierInputs::Refuse) requireNoInput(folder_ / name);
        }
        // The old list goes last and the new one comes first. Wherever the process may be killed, the list in the
        // folder then has every file of the set that is there, and the next set can replace them.
        const Path old = scratch_->path() / "old";
        for (const Path& name : earlier) {
            if (name != listName) move(folder_ / name, old / name);
        }
        if (earlier.contains(listName)) move(folder_ / listName, old / listName);
        move(draft_ / listName, folder_ / listName);
        for (const Path& name : names) {
            if (name != listName) move(draft_ / name, folder_ / name);
        }
    } catch (const fs::filesystem_error& error) {
        for (auto step = moved.rbegin(); step != moved.rend(); ++step) fs::rename(step->second, step->first, ignored);
        fail("{}: the {} cannot be written: {}.", folder_.string(), kind_, error.code().message());
    }
    for (const Path& name : earlier) {
        Path outer = name.parent_path();
        while (!outer.empty() && fs::remove(folder_ / outer, ignored)) outer = outer.parent_path();
    }
}

}  // namespace etscope
