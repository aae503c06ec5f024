#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

namespace etscope {

using Bytes = std::span<const std::uint8_t>;

/// Bytes, with what keeps them alive.
struct SharedBytes {
    Bytes bytes;
    std::shared_ptr<const void> owner;
};

/// Reads a little-endian value at any alignment.
template <typename T>
T load(const std::uint8_t* at) {
    T value;
    std::memcpy(&value, at, sizeof value);
    return value;
}

template <typename T>
void store(std::uint8_t* at, T value) {
    std::memcpy(at, &value, sizeof value);
}

/// The given range of `bytes`, or nothing if it does not lie wholly inside.
inline std::optional<Bytes> subrange(Bytes bytes, std::uint64_t offset, std::uint64_t size) {
    if (offset > bytes.size() || size > bytes.size() - offset) return std::nullopt;
    return bytes.subspan(offset, size);
}

inline std::string_view asText(Bytes bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline Bytes asBytes(std::string_view text) {
    return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

inline bool hasMagic(Bytes bytes, std::size_t offset, std::string_view magic) {
    const auto found = subrange(bytes, offset, magic.size());
    return found && asText(*found) == magic;
}

inline bool holdsOnlyZeros(Bytes bytes) {
    return asText(bytes).find_first_not_of('\0') == std::string_view::npos;
}

constexpr std::uint64_t roundedUp(std::uint64_t size, std::uint64_t step) {
    return (size + step - 1) / step * step;
}

inline std::uint64_t mixHash(std::uint64_t seed, std::uint64_t value) {
    seed = (seed ^ (value + 0x9e3779b97f4a7c15U + (seed << 6U))) * 0xff51afd7ed558ccdU;
    return seed ^ (seed >> 32U);
}

}  // namespace etscope
