#include "core/base/archive.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <deque>
#include <mutex>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/base/zip.h"

namespace etscope {
namespace {

using TarReader = std::unique_ptr<archive, int (*)(archive*)>;

/// Null unless the bytes start as a tar file does.
TarReader openTar(Bytes bytes) {
    TarReader tar(archive_read_new(), archive_read_free);
    archive_read_support_filter_gzip(tar.get());
    archive_read_support_format_tar(tar.get());
    if (archive_read_open_memory(tar.get(), bytes.data(), bytes.size()) != ARCHIVE_OK) tar.reset();
    return tar;
}

/// Windows writes backslashes. A path that climbs out of the archive stays at its top.
std::string innerPath(std::string name) {
    std::ranges::replace(name, '\\', '/');
    return Path("/" + name).lexically_normal().relative_path().string();
}

class Unpacker {
public:
    explicit Unpacker(Bytes bytes) : bytes_(bytes) {}

    ArchiveFiles zip() {
        const ZipArchive source(bytes_);
        for (const std::string& name : source.names()) {
            admit(name, source.sizeOf(name));
            add(name, source.read(name));
        }
        return std::move(files_);
    }

    ArchiveFiles tar() {
        const TarReader source = openTar(bytes_);
        if (!source) fail("it is not an archive");
        const auto damaged = [&] {
            const char* cause = archive_error_string(source.get());
            fail("it is damaged or cut short ({})", printable(cause ? cause : "an entry ends early"));
        };
        const auto text = [](const char* name) { return std::string(name ? name : ""); };
        std::map<std::string, std::string> links;
        archive_entry* entry = nullptr;
        for (int status = 0; (status = archive_read_next_header(source.get(), &entry)) != ARCHIVE_EOF;) {
            if (status != ARCHIVE_OK && status != ARCHIVE_WARN) damaged();
            const std::string name = text(archive_entry_pathname(entry));
            const auto size = static_cast<std::uint64_t>(archive_entry_size(entry));
            admit(name, size);
            if (const char* same = archive_entry_hardlink(entry)) {
                links[innerPath(name)] = innerPath(same);
            } else if (const char* target = archive_entry_symlink(entry)) {
                links[innerPath(name)] = innerPath((Path(name).parent_path() / target).string());
            } else if (archive_entry_filetype(entry) == AE_IFREG) {
                std::vector<std::uint8_t> content(size);
                if (size > 0 && archive_read_data(source.get(), content.data(), size) != std::ssize(content)) damaged();
                add(name, std::move(content));
            }
        }
        for (const auto& [name, target] : links) {
            if (files_.contains(target) && Path(name).parent_path() != Path(target).parent_path())
                files_[name] = files_[target];
        }
        return std::move(files_);
    }

private:
    void admit(const std::string& name, std::uint64_t size) {
        if (++entries_ > limits::archiveEntries)
            fail("it has more than {} entries, which is the limit for an archive", grouped(limits::archiveEntries));
        const std::uint64_t most = std::min(limits::archiveBytes, limits::unpackedBytes(bytes_.size()));
        if (size > most - unpacked_)
            fail("with its entry {} it unpacks to more than {}, which is the limit for an archive of its size",
                 printable(name), formatBytes(most));
        unpacked_ += size;
    }

    void add(const std::string& name, std::vector<std::uint8_t> content) {
        if (const std::string path = innerPath(name); Path(path).has_filename())
            files_[path] = std::make_shared<const std::vector<std::uint8_t>>(std::move(content));
    }

    Bytes bytes_;
    ArchiveFiles files_;
    std::size_t entries_ = 0;
    std::uint64_t unpacked_ = 0;
};

/// Null if it is no archive. Two are kept, one for each side of a comparison.
std::shared_ptr<const ArchiveFiles> unpackedOnce(const Path& path) {
    static std::mutex mutex;
    static std::deque<std::pair<std::uint64_t, std::shared_ptr<const ArchiveFiles>>> latest;
    const std::uint64_t stamp = changeStamp(path);
    const std::scoped_lock lock(mutex);
    for (const auto& [known, files] : latest) {
        if (known == stamp) return files;
    }
    const MappedFile file(path);
    if (!looksLikeArchive(file.bytes())) return nullptr;
    if (latest.size() == 2) latest.pop_front();
    try {
        return latest.emplace_back(stamp, std::make_shared<const ArchiveFiles>(unpackArchive(file.bytes()))).second;
    } catch (const Error& error) {
        fail("{}: {}.", path.string(), error.what());
    }
}

}  // namespace

bool looksLikeArchive(Bytes bytes) {
    if (looksLikeZip(bytes)) return true;
    const TarReader tar = openTar(bytes);
    archive_entry* first = nullptr;
    const int status = tar ? archive_read_next_header(tar.get(), &first) : ARCHIVE_FATAL;
    return status == ARCHIVE_OK || status == ARCHIVE_WARN;
}

ArchiveFiles unpackArchive(Bytes bytes) {
    return looksLikeZip(bytes) ? Unpacker(bytes).zip() : Unpacker(bytes).tar();
}

std::shared_ptr<const std::vector<std::uint8_t>> PlaceInArchive::content() const {
    const auto found = files->find(inner);
    return found == files->end() ? nullptr : found->second;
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
