#include "core/base/archive.h"

#include <algorithm>
#include <deque>
#include <mutex>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/tar.h"
#include "core/base/text.h"
#include "core/base/zip.h"

namespace etscope {
namespace {

/// Windows writes backslashes. A path that climbs out of the archive stays at its top.
std::string innerPath(std::string name) {
    std::ranges::replace(name, '\\', '/');
    return Path("/" + name).lexically_normal().relative_path().string();
}

/// Counts the entries of an archive and their sizes, and throws an Error at either limit.
class Allowance {
public:
    explicit Allowance(std::uint64_t bytes) : most_(bytes) {}

    void admit(const std::string& name, std::uint64_t size) {
        if (++entries_ > limits::archiveEntries)
            fail("it has more than {} entries, which is the limit for an archive", grouped(limits::archiveEntries));
        if (size > most_ - unpacked_)
            fail("with its entry {} it unpacks to more than {}, which is the limit for an archive of its size",
                 printable(name), formatBytes(most_));
        unpacked_ += size;
    }

private:
    std::uint64_t most_;
    std::size_t entries_ = 0;
    std::uint64_t unpacked_ = 0;
};

ArchiveFiles unpackZip(Bytes bytes) {
    const ZipArchive source(bytes);
    Allowance allowance(std::min(limits::archiveBytes, limits::unpackedBytes(bytes.size())));
    ArchiveFiles files;
    for (const std::string& name : source.names()) {
        allowance.admit(name, source.sizeOf(name));
        const std::string path = innerPath(name);
        // "./a" and "a" are one name too.
        if (Path(path).has_filename() && !files.emplace(path, source.view(name)).second) failAsTwice(path);
    }
    return files;
}

/// A later entry replaces an earlier one of its name, which is how tar updates an archive.
ArchiveFiles unpackTar(Bytes bytes) {
    using Kind = TarReader::Entry::Kind;
    TarReader source(bytes);
    // The gzip reader limits the data by the file's size. The holes of a sparse file count only here.
    Allowance allowance(limits::archiveBytes);
    ArchiveFiles files;
    std::map<std::string, std::string> links;
    while (const std::optional<TarReader::Entry> entry = source.next()) {
        allowance.admit(entry->name, entry->size);
        const std::string path = innerPath(entry->name);
        if (entry->kind == Kind::Other || !Path(path).has_filename()) continue;
        if (entry->kind == Kind::File) {
            links.erase(path);
            files[path] = source.content();
        } else {
            const Path from = entry->kind == Kind::SymbolicLink ? Path(entry->name).parent_path() : Path();
            links[path] = innerPath((from / entry->target).string());
        }
    }
    for (const auto& [name, target] : links) {
        if (files.contains(target) && Path(name).parent_path() != Path(target).parent_path())
            files[name] = files[target];
    }
    return files;
}

/// The files of an archive, which is unpacked unless it was lately. Returns null if the file is no archive.
std::shared_ptr<const ArchiveFiles> unpackedOnce(const Path& path) {
    constexpr std::size_t keptArchives = 2;  // one for each side of a comparison
    static std::mutex mutex;
    static std::deque<std::pair<std::uint64_t, std::shared_ptr<const ArchiveFiles>>> latest;
    const std::uint64_t stamp = changeStamp(path);
    const std::scoped_lock lock(mutex);
    for (const auto& [known, files] : latest) {
        if (known == stamp) return files;
    }
    const MappedFile file(path);
    try {
        if (!looksLikeArchive(file.bytes())) {
            // Damage near the start of a gzip file hides the tar in it.
            if (looksLikeGzip(file.bytes())) GzipReader(file.bytes()).skipRest();
            return nullptr;
        }
        if (latest.size() == keptArchives) latest.pop_front();
        return latest.emplace_back(stamp, std::make_shared<const ArchiveFiles>(unpackArchive(file.bytes()))).second;
    } catch (const Error& error) {
        fail("{}: {}.", path.string(), error.what());
    }
}

}  // namespace

bool looksLikeArchive(Bytes bytes) {
    return looksLikeZip(bytes) || looksLikeTar(bytes);
}

ArchiveFiles unpackArchive(Bytes bytes) {
    return looksLikeZip(bytes) ? unpackZip(bytes) : unpackTar(bytes);
}

std::optional<SharedBytes> PlaceInArchive::content() const {
    const auto found = files->find(inner);
    return found == files->end() ? std::nullopt : std::optional(found->second);
}

std::vector<std::string> PlaceInArchive::names(std::filesystem::file_type type) const {
    const std::string prefix = inner.empty() || inner.ends_with('/') ? inner : inner + "/";
    std::vector<std::string> result;
    for (auto file = files->lower_bound(prefix); file != files->end() && file->first.starts_with(prefix); ++file) {
        const std::size_t slash = file->first.find('/', prefix.size());
        const std::string name = file->first.substr(prefix.size(), slash - prefix.size());
        if ((slash == std::string::npos) == (type == std::filesystem::file_type::regular) &&
            (result.empty() || result.back() != name))
            result.push_back(name);
    }
    return result;
}

Path fileOnTheWay(const Path& path) {
    std::error_code error;
    if (std::filesystem::exists(std::filesystem::status(path, error)) || error != std::errc::not_a_directory) return {};
    for (Path outer = path.parent_path(); outer.has_relative_path(); outer = outer.parent_path()) {
        if (std::filesystem::is_regular_file(outer, error)) return outer;
    }
    return {};
}

std::optional<PlaceInArchive> placeInArchive(const Path& path) {
    const Path file = fileOnTheWay(path);
    auto files = file.empty() ? nullptr : unpackedOnce(file);
    if (!files) return std::nullopt;
    return PlaceInArchive{file, std::move(files), innerPath(path.string().substr(file.string().size()))};
}

}  // namespace etscope
