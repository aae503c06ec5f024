#pragma once

#include <array>
#include <vector>
#include "core/tensor/tensor.h"

namespace etscope {

/// A tensor's row-major positions as a stack of matrices. A channels-last tensor stores each of them transposed, with a
/// channel as a row.
struct Tiling {
    static constexpr std::int64_t tileRows = 16;
    static constexpr std::int64_t tileColumns = 1024;

    std::int64_t rows = 1;
    std::int64_t columns = 0;

    /// One long row, unless it is stored as such a stack with rows long enough to matter.
    static Tiling of(const Tensor& tensor);
    bool operator==(const Tiling&) const = default;
};

/// Gives a tensor's values as float32, a row of a tile at a time, and reads each cache line once.
class TileReader {
public:
    /// The tensor must have data, and a dtype that decodes to float32.
    TileReader(const Tensor& tensor, Tiling tiling);

    /// The bytes of `count` floats, and of zeros after them up to a multiple of quickLanes. They last until the next
    /// call. A tile's rows must be asked for in order.
    const std::uint8_t* row(std::int64_t first, std::int64_t count);

private:
    const std::uint8_t* stored(std::int64_t first, std::int64_t count);

    const Tensor& tensor_;
    Tiling tiling_;
    bool transposed_;
    std::int64_t size_;
    std::vector<std::uint8_t> tile_;
    alignas(64) std::array<float, Tiling::tileColumns> floats_{};
};

}  // namespace etscope
