#include "core/base/zip.h"

#include <libdeflate.h>
#include <zip.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/progress.h"
#include "core/base/text.h"

namespace etscope {
namespace {

int isZipCancelled(zip_t* /*archive*/, void* progress) {
    try {
        static_cast<const Progress*>(progress)->check();
        return 0;
    } catch (const Cancelled&) {
        return 1;
    }
}

void writeZipWith(zip_int32_t method, const std::filesystem::path& path, const ZipEntries& entries,
                  std::string_view comment, const Progress& progress) {
    // Tensors hardly shrink further at a slower level.
    constexpr zip_uint32_t fastestLevel = 1;
    std::unique_ptr<zip, void (*)(zip*)> archive(zip_open(path.string().c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr),
                                                 zip_discard);
    if (!archive) fail("it cannot be made");
    for (const auto& [name, bytes] : entries) {
        zip_source_t* source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
        const zip_int64_t index = source ? zip_file_add(archive.get(), name.c_str(), source, ZIP_FL_ENC_GUESS) : -1;
        if (index < 0) zip_source_free(source);
        if (index < 0 || zip_set_file_compression(archive.get(), index, method, fastestLevel) != 0)
            fail("its entry {} cannot be added ({})", printable(name), zip_strerror(archive.get()));
    }
    zip_set_archive_comment(archive.get(), comment.data(), static_cast<zip_uint16_t>(comment.size()));
    zip_register_cancel_callback_with_state(archive.get(), isZipCancelled, nullptr, const_cast<Progress*>(&progress));
    if (zip_close(archive.get()) != 0) {
        progress.check();
        fail("{}", zip_strerror(archive.get()));
    }
    std::ignore = archive.release();  // closing has freed it
}

}  // namespace

void writeZip(const std::filesystem::path& path, const ZipEntries& entries, std::string_view comment,
              const Progress& progress) {
    std::uint64_t total = 0;
    for (const auto& entry : entries) total += entry.second.size();
    writeZipWith(ZIP_CM_DEFLATE, path, entries, comment, progress);
    std::error_code unknown;
    if (total > limits::unpackedBytes(std::filesystem::file_size(path, unknown)))
        writeZipWith(ZIP_CM_STORE, path, entries, comment, progress);
}

struct ZipArchive::Entry {
    zip_stat_t status;
    std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file;
};

void failAsTwice(std::string_view name) {
    fail("it holds {} twice, so it is not clear which is meant; write the ZIP afresh, and do not append to it",
         printable(name));
}

ZipArchive::ZipArchive(Bytes bytes, std::shared_ptr<const void> owner)
    : whole_{bytes, std::move(owner)}, archive_(nullptr, zip_discard) {
    zip_error_t error;
    zip_error_init(&error);
    source_ = zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error);
    if (source_) archive_.reset(zip_open_from_source(source_, ZIP_RDONLY, &error));
    const std::string reason = zip_error_strerror(&error);
    zip_error_fini(&error);
    if (!archive_) {
        zip_source_free(source_);
        fail("it is damaged or cut short: its ZIP directory cannot be read ({})", reason);
    }
    for (zip_int64_t index = 0; index < zip_get_num_entries(archive_.get(), 0); ++index) {
        const char* name = zip_get_name(archive_.get(), index, ZIP_FL_ENC_RAW);
        if (!name || entries_.emplace(name, index).second) continue;
        if (!std::string_view(name).ends_with('/')) failAsTwice(name);
    }
}

std::vector<std::string> ZipArchive::names() const {
    std::vector<std::string> result;
    result.reserve(entries_.size());
    for (const auto& entry : entries_) result.push_back(entry.first);
    std::ranges::sort(result, {}, [&](const std::string& name) { return entries_.at(name); });
    return result;
}

std::uint64_t ZipArchive::sizeOf(const std::string& name) const {
    const auto entry = entries_.find(name);
    zip_stat_t status;
    return entry != entries_.end() && zip_stat_index(archive_.get(), entry->second, 0, &status) == 0 ? status.size : 0;
}

ZipArchive::Entry ZipArchive::open(const std::string& name) const {
    const auto entry = entries_.find(name);
    zip_stat_t status;
    if (entry == entries_.end() || zip_stat_index(archive_.get(), entry->second, 0, &status) != 0)
        fail("it has no entry {}", printable(name));
    if (status.comp_method == ZIP_CM_STORE && status.size > whole_.bytes.size())
        fail("its entry {} claims {}, more than the file holds", printable(name), formatBytes(status.size));
    // Entries can overlap, so the limit is on all of them together.
    if (counted_.insert(entry->second).second) expanded_ += std::min<std::uint64_t>(status.size, limits::elements);
    if (const std::uint64_t most = limits::unpackedBytes(whole_.bytes.size()); expanded_ > most)
        fail("with its entry {} of {} it unpacks to more than {}, which is the limit for a ZIP of its size",
             printable(name), formatBytes(status.size), formatBytes(most));
    Entry opened{status, {zip_fopen_index(archive_.get(), entry->second, 0), zip_fclose}};
    if (!opened.file) fail("its entry {} cannot be opened ({})", printable(name), zip_strerror(archive_.get()));
    return opened;
}

std::vector<std::uint8_t> ZipArchive::read(const std::string& name) const {
    const auto [status, file] = open(name);
    std::vector<std::uint8_t> content(status.size);
    std::uint8_t extra = 0;
    // The read past the end makes libzip test the checksum.
    if (zip_fread(file.get(), content.data(), content.size()) != std::ssize(content) ||
        zip_fread(file.get(), &extra, 1) != 0) {
        fail("its entry {} is damaged ({})", printable(name), zip_file_strerror(file.get()));
    }
    return content;
}

SharedBytes ZipArchive::view(const std::string& name, bool testChecksum) const {
    if (const auto [status, file] = open(name); whole_.owner && status.comp_method == ZIP_CM_STORE && status.size > 0) {
        // libzip does not tell where an entry's data start, but reading their first byte leaves it just behind that.
        std::uint8_t first = 0;
        const auto bytes = zip_fread(file.get(), &first, 1) == 1
                               ? subrange(whole_.bytes, zip_source_tell(source_) - 1, status.size)
                               : std::nullopt;
        if (!bytes) fail("its entry {} is cut short", printable(name));
        if (testChecksum && libdeflate_crc32(0, bytes->data(), bytes->size()) != status.crc)
            fail("its entry {} is damaged (CRC error)", printable(name));
        return {*bytes, whole_.owner};
    }
    const auto copy = std::make_shared<const std::vector<std::uint8_t>>(read(name));
    return {*copy, copy};
}

}  // namespace etscope
