#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <set>
#include "core/base/bytes.h"

struct zip;
struct zip_source;

namespace etscope {

class Progress;

/// A ZIP in memory. Opening reads only the directory. Not for use from several threads at once.
class ZipArchive {
public:
    /// `bytes` must outlive the archive; `owner`, if there is one, keeps them alive. Throws an Error that gives the
    /// cause, also if two files have one name: readers of ZIP differ in which of them they take.
    explicit ZipArchive(Bytes bytes, std::shared_ptr<const void> owner = nullptr);

    /// The names of the entries, in the archive's order.
    std::vector<std::string> names() const;
    bool has(const std::string& name) const { return entries_.contains(name); }
    /// An entry's unpacked size, as the directory claims it.
    std::uint64_t sizeOf(const std::string& name) const;
    /// Throws an Error if the entry is missing, fails its checksum, or expands beyond the limit.
    std::vector<std::uint8_t> read(const std::string& name) const;
    /// Gives an entry as read() does, but without a copy if it is not compressed and the archive has an owner. Its
    /// checksum need not be tested if that of the whole archive was.
    SharedBytes view(const std::string& name, bool testChecksum = true) const;

private:
    struct Entry;
    Entry open(const std::string& name) const;

    SharedBytes whole_;
    std::unique_ptr<zip, void (*)(zip*)> archive_;
    zip_source* source_ = nullptr;
    std::map<std::string, std::uint64_t> entries_;
    mutable std::set<std::uint64_t> counted_;
    mutable std::uint64_t expanded_ = 0;
};

/// Files by their paths in a ZIP. The bytes are the caller's.
using ZipEntries = std::vector<std::pair<std::string, Bytes>>;

/// Writes a new file, whose last bytes are `comment`. It packs the entries unless they would then expand beyond what
/// ZipArchive reads. Throws an Error that gives the cause.
void writeZip(const std::filesystem::path& path, const ZipEntries& entries, std::string_view comment,
              const Progress& progress);

/// Throws the Error for a ZIP that has two files of that name.
[[noreturn]] void failAsTwice(std::string_view name);

inline bool looksLikeZip(Bytes bytes) {
    return hasMagic(bytes, 0, "PK\3\4");
}

}  // namespace etscope
