#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/base/gzip.h"

struct archive;

namespace etscope {

/// Whether it starts as a tar file does, gzipped or not. The rest may be damaged or missing.
bool looksLikeTar(Bytes bytes);

/// Goes through a tar file in memory, which may be gzipped. Each call throws an Error that gives the cause.
class TarReader {
public:
    struct Entry {
        enum class Kind { File, HardLink, SymbolicLink, Other };

        Kind kind = Kind::Other;
        std::string name;
        std::string target;      ///< of a link
        std::uint64_t size = 0;  ///< with the holes of a sparse file
    };

    /// `bytes` must outlive the reader.
    explicit TarReader(Bytes bytes);
    TarReader(const TarReader&) = delete;
    TarReader& operator=(const TarReader&) = delete;

    /// The next entry, or nothing after the last. Only then is the archive known to be whole, with a good checksum.
    std::optional<Entry> next();
    /// The bytes of the latest entry, which must be a file. Its holes take no memory.
    SharedBytes content();

private:
    Bytes nextPiece();
    [[noreturn]] void failAs(std::string_view cause);
    [[noreturn]] void failAsLibrary();

    Bytes unread_;
    std::optional<GzipReader> gzip_;
    bool ranOut_ = false;
    std::uint64_t size_ = 0;
    std::unique_ptr<archive, int (*)(archive*)> archive_;
};

}  // namespace etscope
