#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

/// What etscope refuses to read. Each limit is far above real use; `etscope reference limits` lists them.
namespace etscope::limits {

constexpr std::size_t rank = 16;
constexpr std::int64_t elements = std::int64_t{1} << 48;
constexpr std::size_t nameBytes = 1 << 16;
/// A FlatBuffer can refer to one vector many times. Readers stop after this multiple of the file's size.
constexpr std::size_t expansion = 16;
/// The most that is unpacked from a ZIP, a tar or a gzip file of this size. A mask or a debug buffer may be nearly all
/// zeros, which deflate shrinks up to 1,032 times.
constexpr std::uint64_t unpackedBytes(std::uint64_t packed) {
    return std::max(200 * packed, std::clamp(1100 * packed, std::uint64_t{64} << 20U, std::uint64_t{1} << 30U));
}
/// A capture's archive is unpacked in memory.
constexpr std::uint64_t archiveBytes = std::uint64_t{4} << 30U;
constexpr std::size_t archiveEntries = 10'000;
/// Text is parsed in memory.
constexpr std::size_t textBytes = std::size_t{1} << 30U;
constexpr std::size_t yamlBytes = std::size_t{8} << 20U;
constexpr std::size_t yamlCopies = 500'000;
constexpr std::size_t tokenizerBytes = std::size_t{256} << 20U;
constexpr std::int64_t tokens = 1 << 22;
/// A longer token is cut.
constexpr std::size_t tokenBytes = 1024;
/// Exported graphs nest about ten levels for each branch within a branch.
constexpr int jsonNesting = 256;
/// How deeply YAML and pickles may nest.
constexpr std::size_t nesting = 32;
/// The lines that may stand above a CSV file's header. A progress bar that redraws itself makes a hundred.
constexpr int csvLinesAbove = 300;
constexpr std::size_t csvColumns = 4096;
/// How far the search for artifacts goes into a capture's folder.
constexpr int artifactDepth = 3;
constexpr std::size_t artifactFiles = 2000;
/// The ops and the tensors in all the compiled graphs of one method.
constexpr std::size_t compiledItems = 1 << 20;
constexpr std::size_t pickleObjects = 1 << 22;
/// Replay holds a tensor as float64 values and their error estimates: 16 bytes an element.
constexpr std::int64_t replayElements = std::int64_t{1} << 26;
/// An error that was not replayed is searched for a pattern up to this size, which takes about 40 bytes an element.
constexpr std::int64_t patternElements = std::int64_t{1} << 22;
constexpr double replayMultiplications = 2e11;
constexpr std::int64_t heatmapCells = std::int64_t{1} << 28;
/// The window copies a file up to this size, so that a runner may write it again meanwhile.
constexpr std::size_t copiedBytes = std::size_t{256} << 20U;

}  // namespace etscope::limits
