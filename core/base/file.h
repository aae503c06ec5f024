#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string_view>

#include <vector>
#include "core/base/bytes.h"

// For reading, a path may lead through an archive, as "a.zip/run/etdump.etdp" and the folder "a.zip/" do.
namespace etscope {

using Path = std::filesystem::path;

/// The device and the inode, which all links to one file share.
using FileIdentity = std::pair<std::uint64_t, std::uint64_t>;

/// A whole file, mapped read-only.
class MappedFile {
public:
    /// Throws an Error that names the file and the cause.
    explicit MappedFile(Path path);
    /// A file that came out of the one at `path`, such as a dump out of a log.
    MappedFile(Path path, std::vector<std::uint8_t> content);
    ~MappedFile();
    MappedFile(const MappedFile&) = delete;
    MappedFile& operator=(const MappedFile&) = delete;

    const Path& path() const { return path_; }
    Bytes bytes() const { return bytes_; }
    /// Nothing unless it is a file of its own on a disk.
    const std::optional<FileIdentity>& identity() const { return identity_; }

private:
    Path path_;
    std::shared_ptr<const void> owner_;  ///< null if it is mapped
    Bytes bytes_;
    std::optional<FileIdentity> identity_;
};

using FileHandle = std::shared_ptr<const MappedFile>;

FileHandle mapFile(const Path& path);

/// The regular files in a folder, in natural order. What cannot be listed is left out, as are macOS's "._" files.
std::vector<Path> filesIn(const Path& folder);
std::vector<Path> foldersIn(const Path& folder);
bool isFolder(const Path& path);
/// Maps a file, or returns null if it cannot be read: someone else's file in a shared folder is no reason to stop.
FileHandle mapIfReadable(const Path& path);

/// A CRC and the length, which tell one content from another: "0a1b2c3d-1024".
std::string checksumOf(Bytes bytes);

/// A number that changes whenever the file is written or replaced. It is 0 if there is no such file.
std::uint64_t changeStamp(const Path& path);

/// Writes beside `path` and renames, so a failure never destroys an existing file. Throws an Error, also for
/// a file that output.h protects, and if requireWholeFiles() does.
void writeFile(const Path& path, const std::function<void(std::ostream&)>& write);
void writeFile(const Path& path, std::string_view content);

/// Creates a folder and its parents. Throws an Error.
void createFolder(const Path& path);

}  // namespace etscope
