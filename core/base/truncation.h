#pragma once

#include <cstdint>

#include "core/base/error.h"
#include "core/base/file.h"

// Another program may cut a file short while it is mapped. The rest of the page in which it then ends reads as zeros,
// and reading a later page kills the process. A program chooses one of the first two functions here at its start.
namespace etscope {

/// Says that a mapped file was cut short, and names it.
class CutShort : public Error {
public:
    using Error::Error;
};

/// For a command: reading a lost page ends the process with this status, and a message that names the file.
void stopAtTruncatedFiles(int status);
/// For the window: reading a lost page goes on, with values that must not be used. So all reading is done under a
/// FileWatch, and its results are dropped unless requireWholeFiles() returns afterwards.
void surviveTruncatedFiles();

/// Throws CutShort if a file under this thread's FileWatch was cut short, or in a command if any file was.
void requireWholeFiles();

/// Tells the files that were mapped before some moment from those after it.
enum class FileMark : std::uint64_t {};
FileMark markFiles();
/// Says that the open captures were read after that mark. The files of earlier ones may linger, but no longer count.
void setOpenFiles(FileMark since);

/// While it exists, it says which files its thread depends on.
class FileWatch {
public:
    enum class Scope {
        Open,  ///< those of the open captures, and any that are mapped from now on
        New,   ///< only those that are mapped from now on
    };

    explicit FileWatch(Scope scope);
    ~FileWatch();
    FileWatch(const FileWatch&) = delete;
    FileWatch& operator=(const FileWatch&) = delete;

private:
    friend void requireWholeFiles();

    Scope scope_;
    FileMark start_;
    const FileWatch* outer_;
};

/// For a file of tables, which are verified once and then trusted. In a process that must survive, it is copied, since
/// another program may rewrite it in between. Otherwise, and for a very large one, this is the file itself.
FileHandle steady(const FileHandle& file);

/// MappedFile calls these two just after it maps a file, and just before it unmaps it.
void noteMapped(const MappedFile& file);
void noteUnmapped(const MappedFile& file);

}  // namespace etscope
