#include "core/tensor/tiles.h"

#include <algorithm>
#include "core/tensor/decode.h"
#include "core/tensor/diff_kernel.h"

namespace etscope {
namespace {

constexpr auto lanes = static_cast<std::int64_t>(quickLanes);

/// Not a power of two, or the rows of a tile would all fall into the same sets of the cache.
constexpr std::int64_t rowBytes = 4 * Tiling::tileColumns + 64;

/// Transposes in squares of four by four, which compilers turn into a few shuffles.
template <typename T>
void transpose(const std::uint8_t* from, std::int64_t stride, std::int64_t rows, std::int64_t columns,
               std::uint8_t* to) {
    using Four [[gnu::vector_size(4 * sizeof(T))]] = T;
    constexpr auto size = static_cast<std::int64_t>(sizeof(T));
    const auto at = [&](std::int64_t row, std::int64_t column) { return from + (column * stride + row) * size; };
    const std::int64_t wholeRows = rows / 4 * 4;
    const std::int64_t wholeColumns = columns / 4 * 4;
    constexpr int columnsAhead = 32;
    for (std::int64_t column = 0; column < wholeColumns; column += 4) {
        for (std::int64_t ahead = columnsAhead; ahead < columnsAhead + 4 && column + ahead < columns; ++ahead)
            __builtin_prefetch(at(rows - 1, column + ahead));
        for (std::int64_t row = 0; row < wholeRows; row += 4) {
            Four a, b, c, d;
            std::memcpy(&a, at(row, column), sizeof a);
            std::memcpy(&b, at(row, column + 1), sizeof b);
            std::memcpy(&c, at(row, column + 2), sizeof c);
            std::memcpy(&d, at(row, column + 3), sizeof d);
            const Four low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
            const Four high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
            const Four nextLow = __builtin_shufflevector(c, d, 0, 4, 1, 5);
            const Four nextHigh = __builtin_shufflevector(c, d, 2, 6, 3, 7);
            const auto store = [&](int i, Four values) {
                std::memcpy(to + (row + i) * rowBytes + column * size, &values, sizeof values);
            };
            store(0, __builtin_shufflevector(low, nextLow, 0, 1, 4, 5));
            store(1, __builtin_shufflevector(low, nextLow, 2, 3, 6, 7));
            store(2, __builtin_shufflevector(high, nextHigh, 0, 1, 4, 5));
            store(3, __builtin_shufflevector(high, nextHigh, 2, 3, 6, 7));
        }
    }
    for (std::int64_t row = 0; row < rows; ++row) {
        for (std::int64_t column = row < wholeRows ? wholeColumns : 0; column < columns; ++column)
            std::memcpy(to + row * rowBytes + column * size, at(row, column), size);
    }
}

}  // namespace

Tiling Tiling::of(const Tensor& tensor) {
    constexpr int shortestTiledRow = 256;
    for (int axis = 0; !tensor.isRowMajor() && !tensor.isPacked() && axis + 1 < tensor.rank(); ++axis) {
        // Would it be dense and in order with this axis moved to the end?
        Shape shape = tensor.shape();
        Shape strides = tensor.strides();
        for (Shape* list : {&shape, &strides}) std::rotate(list->begin() + axis, list->begin() + axis + 1, list->end());
        const std::int64_t columns = elementCount(std::span(tensor.shape()).subspan(axis + 1));
        if (columns >= shortestTiledRow && Tensor(tensor.dtype(), shape, strides).isRowMajor())
            return {shape.back(), columns};
    }
    return {1, tensor.count()};
}

TileReader::TileReader(const Tensor& tensor, Tiling tiling)
    : tensor_(tensor),
      tiling_(tiling),
      transposed_(tiling.rows > 1 && Tiling::of(tensor) == tiling),
      size_(static_cast<std::int64_t>(sizeOf(tensor.dtype()))),
      tile_(rowBytes * (transposed_ ? Tiling::tileRows : 1)) {}

const std::uint8_t* TileReader::stored(std::int64_t first, std::int64_t count) {
    if (!transposed_) {
        if (tensor_.isRowMajor() && count % lanes == 0) return tensor_.bytes().data() + first * size_;
        tensor_.readRaw(first, count, tile_.data());
        std::fill_n(tile_.data() + count * size_, lanes * size_, 0);
        return tile_.data();
    }
    const std::int64_t column = first % tiling_.columns;
    const std::int64_t row = first / tiling_.columns % tiling_.rows;
    if (row % Tiling::tileRows == 0) {
        const std::int64_t matrix = first - row * tiling_.columns - column;
        const auto copy = size_ == 4   ? transpose<std::uint32_t>
                          : size_ == 2 ? transpose<std::uint16_t>
                                       : transpose<std::uint8_t>;
        copy(tensor_.bytes().data() + (matrix + column * tiling_.rows + row) * size_, tiling_.rows,
             std::min(Tiling::tileRows, tiling_.rows - row), count, tile_.data());
    }
    std::uint8_t* start = tile_.data() + row % Tiling::tileRows * rowBytes;
    std::fill_n(start + count * size_, lanes * size_, 0);
    return start;
}

const std::uint8_t* TileReader::row(std::int64_t first, std::int64_t count) {
    const std::uint8_t* bytes = stored(first, count);
    if (tensor_.dtype() == DType::Float32) return bytes;
    decode(tensor_.dtype(), bytes, std::span(floats_).first((count + lanes - 1) / lanes * lanes));
    return reinterpret_cast<const std::uint8_t*>(floats_.data());
}

}  // namespace etscope
