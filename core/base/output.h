#pragma once

#include <string>
#include <vector>

#include <set>
#include "core/base/draft.h"
#include "core/base/file.h"

// What keeps writeFile() from destroying anything that the user needs.
namespace etscope {

/// From now on, writeFile() refuses to replace an ExecuTorch file or an input, by whatever path or link.
void refuseToOverwriteInputs();
/// Marks a file, or the archive that holds it, as an input of this process until another program changes it.
void noteInput(const Path& path);
/// Throws the Error with which writeFile() would refuse, for a command that should not do its work in vain.
void requireWritable(const Path& path);
/// Throws an Error if the file is an input. It is for a file that etscope wrote itself, and so may replace whatever it
/// holds.
void requireNoInput(const Path& path);

/// Files that belong together, such as a report's. They replace the set that was last written into their folder: all of
/// it or, if anything fails, none of it. No other file is touched. A list in the folder tells the two kinds apart.
class FileSet {
public:
    /// What to do about a file of the earlier set that this process has read.
    enum class EarlierInputs { Refuse, Replace };

    /// `kind` is a word, such as "report". Throws an Error if the folder cannot be made.
    FileSet(Path folder, std::string kind);
    /// Discards what was not committed.
    ~FileSet();
    FileSet(const FileSet&) = delete;
    FileSet& operator=(const FileSet&) = delete;

    /// An empty folder into which to write the new files. They may lie in folders of their own.
    const Path& draft() const { return draft_; }
    /// The names of the earlier set's files that are as it left them.
    std::set<Path> earlierFiles() const;
    /// Throws the Error with which commit() would refuse files of these names, for work that should not be in vain.
    void requireRoom(const std::set<Path>& names, const std::set<Path>& earlier) const;
    /// Moves them into place, and removes what else the earlier set had. A file that was changed since it was written
    /// is the user's: if one of those is in the way, this changes nothing and throws an Error that names it.
    void commit(EarlierInputs inputs = EarlierInputs::Refuse);

private:
    Path folder_;
    std::string kind_;
    bool isNew_;
    std::optional<Draft> scratch_;
    Path draft_;
};

}  // namespace etscope
