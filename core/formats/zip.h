#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include <set>
#include "core/base/bytes.h"

struct zip;

namespace etscope {

/// A ZIP in memory. Opening reads only the directory. Not for use from several threads at once.
class ZipArchive {
public:
    /// `bytes` must outlive the archive. Throws an Error that gives the cause.
    explicit ZipArchive(Bytes bytes);

    /// In the archive's order.
    std::vector<std::string> names() const;
    bool has(const std::string& name) const { return entries_.contains(name); }
    /// Throws an Error if the entry is missing, fails its checksum, or expands beyond the limit.
    std::vector<std::uint8_t> read(const std::string& name) const;

private:
    std::unique_ptr<zip, void (*)(zip*)> archive_;
    std::size_t archiveBytes_;
    std::map<std::string, std::uint64_t> entries_;
    mutable std::set<std::uint64_t> counted_;
    mutable std::uint64_t expanded_ = 0;
};

inline bool looksLikeZip(Bytes bytes) {
    return hasMagic(bytes, 0, "PK\3\4");
}

}  // namespace etscope
