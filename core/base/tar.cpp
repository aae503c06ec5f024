#include "core/base/tar.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/base/system.h"
#include "core/base/text.h"

namespace etscope {
namespace {

constexpr std::size_t tarMagicOffset = 257;

bool startsAsTar(Bytes start) {
    if (hasMagic(start, tarMagicOffset, "ustar")) return true;
    // The oldest format has no magic, only a checksum. libarchive takes a block of zeros for an empty archive.
    const std::unique_ptr<archive, int (*)(archive*)> tar(archive_read_new(), archive_read_free);
    archive_read_support_format_tar(tar.get());
    archive_entry* first = nullptr;
    return archive_read_open_memory(tar.get(), start.data(), start.size()) == ARCHIVE_OK &&
           archive_read_next_header(tar.get(), &first) == ARCHIVE_OK;
}

}  // namespace

bool looksLikeTar(Bytes bytes) {
    try {
        return looksLikeGzip(bytes) ? startsAsTar(GzipReader(bytes).next()) : startsAsTar(bytes);
    } catch (const Error&) {  // not one byte can be unpacked
        return false;
    }
}

TarReader::TarReader(Bytes bytes) : unread_(bytes), archive_(archive_read_new(), archive_read_free) {
    // libarchive's own gzip filter does not test the checksum.
    if (looksLikeGzip(bytes)) gzip_.emplace(bytes);
    const auto read = [](archive*, void* reader, const void** start) -> la_ssize_t {
        try {
            const Bytes piece = static_cast<TarReader*>(reader)->nextPiece();
            *start = piece.data();
            return std::ssize(piece);
        } catch (const Error&) {  // it must not pass through C, and failAs() meets it again
            return ARCHIVE_FATAL;
        }
    };
    archive_read_support_format_tar(archive_.get());
    if (archive_read_open(archive_.get(), this, nullptr, read, nullptr) != ARCHIVE_OK) failAsLibrary();
}

Bytes TarReader::nextPiece() {
    const Bytes piece = gzip_ ? gzip_->next() : std::exchange(unread_, {});
    ranOut_ = piece.empty();
    return piece;
}

void TarReader::failAs(std::string_view cause) {
    // Whatever is wrong with the gzip data is the first cause.
    if (gzip_) gzip_->skipRest();
    if (ranOut_) fail("it is cut short: its tar data end early");
    fail("it is damaged ({})", printable(cause));
}

void TarReader::failAsLibrary() {
    const char* cause = archive_error_string(archive_.get());
    failAs(cause ? cause : "an entry cannot be read");
}

std::optional<TarReader::Entry> TarReader::next() {
    archive_entry* header = nullptr;
    const int status = archive_read_next_header(archive_.get(), &header);
    if (status == ARCHIVE_EOF) {
        // A cut between two entries shows only in that no block of zeros marks the end.
        if (archive_filter_bytes(archive_.get(), 0) == archive_read_header_position(archive_.get()))
            failAs("its end is not marked");
        if (gzip_) gzip_->skipRest();
        return std::nullopt;
    }
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) failAsLibrary();
    const char* name = archive_entry_pathname(header);
    size_ = static_cast<std::uint64_t>(archive_entry_size(header));
    Entry entry{.name = name ? name : "", .size = size_};
    if (const char* same = archive_entry_hardlink(header)) {
        entry.kind = Entry::Kind::HardLink;
        entry.target = same;
    } else if (const char* target = archive_entry_symlink(header)) {
        entry.kind = Entry::Kind::SymbolicLink;
        entry.target = target;
    } else if (archive_entry_filetype(header) == AE_IFREG) {
        entry.kind = Entry::Kind::File;
    }
    return entry;
}

SharedBytes TarReader::content() {
    if (size_ == 0) return {};
    const std::shared_ptr<std::uint8_t> pages(mapBlankPages(size_),
                                              [size = size_](std::uint8_t* start) { unmap(start, size); });
    const Bytes whole(pages.get(), size_);
    while (true) {
        const void* block = nullptr;
        std::size_t size = 0;
        la_int64_t offset = 0;
        const int status = archive_read_data_block(archive_.get(), &block, &size, &offset);
        if (status == ARCHIVE_EOF) return {whole, pages};
        if (status != ARCHIVE_OK) failAsLibrary();
        if (!subrange(whole, offset, size)) failAs("a sparse file has data beyond its end");
        std::copy_n(static_cast<const std::uint8_t*>(block), size, pages.get() + offset);
    }
}

}  // namespace etscope
