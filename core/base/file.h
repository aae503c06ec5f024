#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <memory>
#include <string_view>

#include "core/base/bytes.h"

// All of the core's calls to the operating system are behind this header.
namespace etscope {

using Path = std::filesystem::path;

/// A whole file, mapped read-only.
class MappedFile {
public:
    /// Throws an Error that names the file and the cause.
    explicit MappedFile(Path path);
    ~MappedFile();
    MappedFile(const MappedFile&) = delete;
    MappedFile& operator=(const MappedFile&) = delete;

    const Path& path() const { return path_; }
    Bytes bytes() const { return bytes_; }

private:
    Path path_;
    Bytes bytes_;
};

using FileHandle = std::shared_ptr<const MappedFile>;

FileHandle mapFile(const Path& path);

/// Writes beside `path` and renames, so a failure never destroys an existing file. Throws an Error.
void writeFile(const Path& path, const std::function<void(std::ostream&)>& write);
void writeFile(const Path& path, std::string_view content);

/// Reading a mapped file that another program has since cut short kills the process. After this call it gives zeros
/// instead, so the caller must watch its files and discard what it read from one that changed.
void surviveTruncatedFiles();

/// Creates a folder and its parents. Throws an Error.
void createFolder(const Path& path);

}  // namespace etscope
