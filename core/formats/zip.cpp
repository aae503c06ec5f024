#include "core/formats/zip.h"

#include <zip.h>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/text.h"

namespace etscope {

ZipArchive::ZipArchive(Bytes bytes) : archive_(nullptr, zip_discard), archiveBytes_(bytes.size()) {
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error);
    if (source) archive_.reset(zip_open_from_source(source, ZIP_RDONLY, &error));
    const std::string reason = zip_error_strerror(&error);
    zip_error_fini(&error);
    if (!archive_) {
        zip_source_free(source);
        fail("it is damaged or cut short: its ZIP directory cannot be read ({})", reason);
    }
    for (zip_int64_t index = 0; index < zip_get_num_entries(archive_.get(), 0); ++index) {
        if (const char* name = zip_get_name(archive_.get(), index, ZIP_FL_ENC_RAW)) entries_.emplace(name, index);
    }
}

std::vector<std::string> ZipArchive::names() const {
    std::vector<std::string> result;
    result.reserve(entries_.size());
    for (const auto& entry : entries_) result.push_back(entry.first);
    std::ranges::sort(result, {}, [&](const std::string& name) { return entries_.at(name); });
    return result;
}

std::vector<std::uint8_t> ZipArchive::read(const std::string& name) const {
    const auto entry = entries_.find(name);
    zip_stat_t status;
    if (entry == entries_.end() || zip_stat_index(archive_.get(), entry->second, 0, &status) != 0)
        fail("it has no entry {}", printable(name));
    // Entries can overlap, so the limit is on all of them together.
    if (counted_.insert(entry->second).second) expanded_ += std::min<std::uint64_t>(status.size, limits::elements);
    if ((status.comp_method == ZIP_CM_STORE && status.size > archiveBytes_) ||
        expanded_ > std::max(limits::smallFile, limits::compressionRatio * archiveBytes_))
        fail("its entry {} claims {}, far more than the file can hold", printable(name), formatBytes(status.size));
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(archive_.get(), entry->second, 0),
                                                                 zip_fclose);
    if (!file) fail("its entry {} cannot be opened ({})", printable(name), zip_strerror(archive_.get()));
    std::vector<std::uint8_t> content(status.size);
    std::uint8_t extra = 0;
    // The read past the end makes libzip test the checksum.
    if (zip_fread(file.get(), content.data(), content.size()) != std::ssize(content) ||
        zip_fread(file.get(), &extra, 1) != 0) {
        fail("its entry {} is damaged ({})", printable(name), zip_file_strerror(file.get()));
    }
    return content;
}

}  // namespace etscope
