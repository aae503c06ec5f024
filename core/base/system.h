#pragma once

#include <cstddef>
#include <iosfwd>

#include "core/base/file.h"

// The files and memory that the standard library cannot provide. All calls to the operating system are in
// core/base/posix, which defines these functions too.
namespace etscope {

struct FileMapping {
    Bytes bytes;  ///< not mapped if it is empty
    FileIdentity identity;
};

/// Maps a regular file for reading. If it cannot be opened, this returns nothing and sets `cause`. Any other failure
/// throws an Error that names the file.
std::optional<FileMapping> mapForReading(const Path& path, std::string& cause);
/// Maps a temporary file of zeros for writing. Returns null if there is no folder for such files, or no room in it.
std::byte* mapNamelessFile(std::size_t bytes);
/// Maps zeros that take memory only once they are written to. Throws std::bad_alloc.
std::uint8_t* mapBlankPages(std::size_t bytes);
/// Releases what mapForReading(), mapNamelessFile() or mapBlankPages() has mapped.
void unmap(const void* start, std::size_t bytes);

/// Asks for large pages, in memory that is about to be filled. The system is slow to hand out small ones.
void useLargePages(void* start, std::size_t bytes);
/// Has the allocator keep what is freed for the next request, since replay takes and frees many large arrays.
void keepFreedMemory();

/// Hashes a file's identity, size and time of change. Returns nothing if there is no such file.
std::optional<std::uint64_t> stampOfFile(const Path& path);
/// Returns std::cout or std::cerr if `path` leads to where that stream goes, and otherwise null.
std::ostream* standardStreamAt(const Path& path);
/// The user's home folder. It is empty if there is none.
Path homeFolder();

}  // namespace etscope
