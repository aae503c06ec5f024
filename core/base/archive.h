#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/base/file.h"

namespace etscope {

/// The files of an archive, by their paths in it, which have no leading slash.
using ArchiveFiles = std::map<std::string, SharedBytes>;

/// Whether the bytes are a ZIP or a tar file, which may be gzipped. Only their start need be whole.
bool looksLikeArchive(Bytes bytes);
/// Unpacks into memory; nothing is written. A link to a file in another folder stands for that file, and other links
/// are left out. Throws an Error that gives the cause.
ArchiveFiles unpackArchive(Bytes bytes);

/// What a path names that leads through an archive.
struct PlaceInArchive {
    Path archive;
    std::shared_ptr<const ArchiveFiles> files;
    std::string inner;  ///< empty for the top folder

    /// The bytes of the file at this place. Returns nothing if it is no file.
    std::optional<SharedBytes> content() const;
    /// What lies directly in it, if it is a folder.
    std::vector<std::string> names(std::filesystem::file_type type) const;
};

/// The file that stands where `path` needs a folder; empty if there is none.
Path fileOnTheWay(const Path& path);
/// Where a path leads inside an archive. Returns nothing if it leads through none. The latest few archives stay
/// unpacked until they change. Throws an Error that names the archive and the cause.
std::optional<PlaceInArchive> placeInArchive(const Path& path);

}  // namespace etscope
