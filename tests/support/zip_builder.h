#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>
#include <vector>

#include "core/base/bytes.h"

namespace etscope::test {

inline std::string little(std::uint64_t value, std::size_t bytes) {
    return {reinterpret_cast<const char*>(&value), bytes};
}

/// The checksum of ZIP and gzip.
inline std::uint32_t crcOf(std::string_view content) {
    std::uint32_t crc = ~0U;
    for (const std::uint8_t byte : asBytes(content)) {
        crc ^= byte;
        for (int bit = 0; bit < 8; ++bit) crc = crc >> 1U ^ (crc & 1U) * 0xedb88320U;
    }
    return ~crc;
}

/// A ZIP of stored entries.
inline std::string zipOf(const std::vector<std::pair<std::string, std::string>>& entries) {
    std::string body;
    std::string directory;
    for (const auto& [name, content] : entries) {
        const std::string common = little(20, 2) + little(0, 8) + little(crcOf(content), 4) +
                                   little(content.size(), 4) + little(content.size(), 4) + little(name.size(), 4);
        directory +=
            fmt::format("PK\1\2{}{}{}{}{}", little(20, 2), common, std::string(10, '\0'), little(body.size(), 4), name);
        body += fmt::format("PK\3\4{}{}{}", common, name, content);
    }
    return body + directory + "PK\5\6" + little(0, 4) + little(entries.size(), 2) + little(entries.size(), 2) +
           little(directory.size(), 4) + little(body.size(), 4) + little(0, 2);
}

}  // namespace etscope::test
