#include "core/base/draft.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <utility>

#include "core/base/error.h"

namespace etscope {
namespace {

constexpr std::string_view draftPrefix = ".etscope-unfinished-";
constexpr std::string_view draftLock = "lock";
constexpr std::string_view draftFiles = "files";

/// The lock goes last, so that a draft with no lock is always empty, wherever its removal was interrupted.
void removeDraft(const Path& home, int lock) {
    std::error_code error;
    std::filesystem::remove_all(home / draftFiles, error);
    if (!error) ::unlink((home / draftLock).c_str());
    ::close(lock);
    ::rmdir(home.c_str());
}

}  // namespace

Draft::Draft(const Path& folder, const Path& goal) {
    const auto refuse = [&](int cause) {
        if (!home_.empty()) removeDraft(home_, lock_);
        fail("{}: cannot be written: {}.", goal.string(), std::generic_category().message(cause));
    };
    // Until it is locked, another process may take a new draft for abandoned and remove it. Then this starts again.
    while (true) {
        std::string pattern = (folder / draftPrefix).string() + "XXXXXX";
        if (!::mkdtemp(pattern.data())) refuse(errno);
        home_ = pattern;
        lock_ = ::open((home_ / draftLock).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
        if (lock_ < 0 && errno != ENOENT) refuse(errno);
        // On a file system without locks, nobody else gets one either, and so nobody removes the draft.
        ::flock(lock_, LOCK_EX);
        if (std::error_code ignored; std::filesystem::exists(home_ / draftLock, ignored)) break;
        removeDraft(home_, std::exchange(lock_, -1));
    }
    if (std::error_code error; !std::filesystem::create_directory(path(), error)) refuse(error.value());
}

Draft::~Draft() {
    removeDraft(home_, lock_);
}

Path Draft::path() const {
    return home_ / draftFiles;
}

Path newTemporaryFolder() {
    std::error_code error;
    std::string name = (std::filesystem::temp_directory_path(error) / "etscope-XXXXXX").string();
    if (!::mkdtemp(name.data())) fail("{}: cannot be made: {}.", name, std::generic_category().message(errno));
    return name;
}

void removeAbandonedDrafts(const Path& folder) {
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder.empty() ? "." : folder, error), end; !error && entry != end;
         entry.increment(error)) {
        const Path& home = entry->path();
        if (std::error_code ignored; !home.filename().native().starts_with(draftPrefix) || entry->is_symlink(ignored))
            continue;
        const int lock = ::open((home / draftLock).c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW);
        if (lock < 0) {
            ::rmdir(home.c_str());  // only if it is empty
        } else if (::flock(lock, LOCK_EX | LOCK_NB) == 0) {
            removeDraft(home, lock);
        } else {
            ::close(lock);
        }
    }
}

}  // namespace etscope
