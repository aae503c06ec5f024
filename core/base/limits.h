#pragma once

#include <cstddef>
#include <cstdint>

/// What etscope refuses to read. Each limit is far above real use; docs/formats.md lists them.
namespace etscope::limits {

constexpr std::size_t rank = 16;
constexpr std::int64_t elements = std::int64_t{1} << 48;
constexpr std::size_t nameBytes = 1 << 16;
/// A FlatBuffer can refer to one vector many times. Readers stop after this multiple of the file's size.
constexpr std::size_t expansion = 16;
/// The most that a compressed ZIP entry may grow.
constexpr std::size_t compressionRatio = 200;
constexpr std::size_t pickleObjects = 1 << 22;
/// Replay holds a tensor as float64 values and their error estimates: 16 bytes an element.
constexpr std::int64_t replayElements = std::int64_t{1} << 26;
constexpr double replayMultiplications = 2e11;

}  // namespace etscope::limits
