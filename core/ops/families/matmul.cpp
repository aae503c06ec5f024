#include "core/ops/families/matmul.h"

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/parallel.h"
#include "core/ops/families/weight_rows.h"

// Highway compiles the kernels once for each instruction set. They keep vectors in arrays, which rules out the sets
// whose vectors have no fixed size.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/ops/families/matmul.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#ifndef ETSCOPE_MATMUL_BLOCK
#define ETSCOPE_MATMUL_BLOCK
namespace etscope {

/// Three row-major matrices in the cache. `columns` is a multiple of 8, and the stride of `right` and of `sums`.
struct ProductBlock {
    const double* left;
    const double* right;
    double* sums;
    std::int64_t rows;
    std::int64_t depth;
    std::int64_t columns;
    bool starts;  ///< the sums hold nothing yet
};

/// One row of a tile, whose sums were taken in four stretches. A stretch with no terms has sums of zero.
struct NoisyRow {
    struct Stretch {
        const double* sums;
        const double* squares;
        double followers;  ///< how many partial sums its own stands for
        double share;      ///< of one of its terms
        double atypical;   ///< infinite if it is too short to stand for the others, and else 0
    };

    std::array<Stretch, 4> stretches;
    Rounding rounding;
    double terms;
    double scale;
    double carefulSigma;  ///< for a careful kernel: the sigma of rounding each term
    double wideSigma;     ///< for a careful kernel: the sigma of a fast algorithm
    std::int64_t columns;
};

}  // namespace etscope
#endif

HWY_BEFORE_NAMESPACE();
namespace etscope::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
using Doubles = hn::CappedTag<double, 8>;
using DoubleVector = hn::Vec<Doubles>;
constexpr std::int64_t doubleLanes = hn::MaxLanes(Doubles());

/// The sums of a few rows and columns, which stay in registers.
template <bool Squared, int Height, int Width>
HWY_NOINLINE void addPatch(const ProductBlock& block, std::int64_t row, std::int64_t column) {
    const Doubles d;
    const std::int64_t depth = block.depth;
    const std::int64_t stride = block.columns;
    const double* left = block.left + row * depth;
    const double* right = block.right + column;
    double* out = block.sums + row * stride + column;
    DoubleVector sums[Height * Width];
#pragma GCC unroll 24
    for (int i = 0; i < Height * Width; ++i)
        sums[i] = block.starts ? hn::Zero(d) : hn::LoadU(d, out + i / Width * stride + i % Width * doubleLanes);
    for (std::int64_t k = 0; k < depth; ++k, right += stride) {
        DoubleVector across[Width];
#pragma GCC unroll 3
        for (int x = 0; x < Width; ++x) {
            across[x] = hn::LoadU(d, right + x * doubleLanes);
            if constexpr (Squared) across[x] = hn::Mul(across[x], across[x]);
        }
#pragma GCC unroll 8
        for (int y = 0; y < Height; ++y) {
            DoubleVector down = hn::Set(d, left[y * depth + k]);
            if constexpr (Squared) down = hn::Mul(down, down);
#pragma GCC unroll 3
            for (int x = 0; x < Width; ++x) sums[y * Width + x] = hn::MulAdd(down, across[x], sums[y * Width + x]);
        }
    }
#pragma GCC unroll 24
    for (int i = 0; i < Height * Width; ++i) hn::StoreU(sums[i], d, out + i / Width * stride + i % Width * doubleLanes);
}

template <bool Squared, int Width>
void addStrip(const ProductBlock& block, std::int64_t column) {
    constexpr int height = doubleLanes == 8 ? 8 : 4;  // only the widest sets have 32 registers
    std::int64_t row = 0;
    for (; row + height <= block.rows; row += height) addPatch<Squared, height, Width>(block, row, column);
    for (; row < block.rows; ++row) addPatch<Squared, 1, Width>(block, row, column);
}

template <bool Squared>
void addStrips(const ProductBlock& block) {
    std::int64_t column = 0;
    for (; column + 3 * doubleLanes <= block.columns; column += 3 * doubleLanes) addStrip<Squared, 3>(block, column);
    for (; column < block.columns; column += doubleLanes) addStrip<Squared, 1>(block, column);
}

void addBlock(const ProductBlock& block, bool squared) {
    if (squared) {
        addStrips<true>(block);
    } else {
        addStrips<false>(block);
    }
}

/// The sum of the terms, and of their squares.
std::array<double, 2> dotProduct(const double* a, const double* b, std::int64_t count) {
    const Doubles d;
    DoubleVector sums = hn::Zero(d);
    DoubleVector squares = sums;
    std::int64_t i = 0;
    for (; i + 2 * doubleLanes <= count; i += 2 * doubleLanes) {
        const DoubleVector even = hn::Mul(hn::LoadU(d, a + i), hn::LoadU(d, b + i));
        const DoubleVector odd = hn::Mul(hn::LoadU(d, a + i + doubleLanes), hn::LoadU(d, b + i + doubleLanes));
        sums = hn::Add(sums, hn::Add(even, odd));
        squares = hn::Add(squares, hn::MulAdd(even, even, hn::Mul(odd, odd)));
    }
    std::array totals = {hn::GetLane(hn::SumOfLanes(d, sums)), hn::GetLane(hn::SumOfLanes(d, squares))};
    for (; i < count; ++i) {
        const double term = a[i] * b[i];
        totals[0] += term;
        totals[1] += term * term;
    }
    return totals;
}

/// Adds the sums to the biases in `values`. Written for the compiler to vectorise.
void addNoisyRow(const NoisyRow& given, double* HWY_RESTRICT values, double* HWY_RESTRICT noises,
                 double* HWY_RESTRICT driftShares) {
    const NoisyRow row = given;
    for (std::int64_t at = 0; at < row.columns; ++at) {
        double sum = 0;
        double squares = 0;
        double partials = 0;
        // One large term hides how small the others are, so the quietest stretch of terms stands for them.
        double least = INFINITY;
        double mean = row.scale * row.stretches[0].sums[at] * row.stretches[0].share;
        double meanSquare = row.scale * row.scale * row.stretches[0].squares[at] * row.stretches[0].share;
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) {
            const double own = row.scale * row.stretches[i].sums[at];
            const double ownSquares = row.scale * row.scale * row.stretches[i].squares[at];
            sum += own;
            squares += ownSquares;
            partials += row.stretches[i].followers * sum * sum;
            const double ownMean = own * row.stretches[i].share;
            const double level = ownSquares * row.stretches[i].share + row.stretches[i].atypical;
            const bool quieter = static_cast<bool>(static_cast<int>(level > 0) & static_cast<int>(level < least));
            mean = quieter ? ownMean : mean;
            meanSquare = quieter ? level : meanSquare;
            least = quieter ? level : least;
        }
        // A kernel may start from the bias or end with it.
        const double bias = values[at];
        partials =
            Rounding::larger(partials, row.terms * (bias * bias + bias * sum + (2 * sum * sum + squares) * (1.0 / 6)));
        const double drift =
            row.rounding.driftOf(row.terms, mean, meanSquare, __builtin_sqrt(partials * (1 / row.terms)));
        const double naive = Rounding::larger(row.rounding.ofInexactSum(row.terms, sum, squares, partials), drift);
        const double careful = __builtin_sqrt(naive * naive + row.carefulSigma * row.carefulSigma * squares +
                                              row.wideSigma * row.wideSigma * partials);
        const double noise = row.carefulSigma > 0 ? careful : naive;
        const double share = drift / noise;
        values[at] = bias + sum;
        noises[at] = noise;
        driftShares[at] = drift > 0 ? share : 0;
    }
}

}  // namespace etscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etscope {
namespace {

HWY_EXPORT(addBlock);
HWY_EXPORT(dotProduct);
HWY_EXPORT(addNoisyRow);

// A tile's blocks of the three matrices fit in a core's second cache together.
constexpr std::int64_t tileRows = 128;
constexpr std::int64_t tileColumns = 216;
constexpr std::int64_t blockDepth = 128;
/// Up to this many columns, most of each vector would be padding, so the sums run along the rows instead.
constexpr std::int64_t fewColumns = 4;
constexpr std::int64_t rowsBesideFewColumns = 1024;

std::int64_t piecesOf(std::int64_t total, std::int64_t each) {
    return (total + each - 1) / each;
}

hwy::AlignedFreeUniquePtr<double[]> scratch(std::int64_t count) {
    auto memory = hwy::AllocateAligned<double>(std::max<std::int64_t>(count, 1));
    if (!memory) throw std::bad_alloc();
    return memory;
}

/// Some rows and columns of one result. Terms can cancel late, after large partial sums, so where noise is wanted each
/// sum is taken in a few stretches.
class Tile {
public:
    struct Range {
        std::int64_t first;
        std::int64_t count;
    };

    Tile(const MatrixProduct& product, const Rounding& rounding, std::int64_t batch, Range rows, Range columns)
        : product_(product),
          rounding_(rounding),
          noisy_(rounding.kernel != Rounding::Kernel::Ignored && rounding.unit > 0),
          batch_(batch),
          rows_(rows),
          columns_(columns),
          stride_(product.columns <= fewColumns ? columns.count : 8 * piecesOf(columns.count, 8)),
          stretch_(noisy_ ? std::max<std::int64_t>(8, piecesOf(product.inner, 4)) : product.inner),
          stretches_(piecesOf(product.inner, stretch_)),
          size_(rows.count * stride_ + 24),  // so that the stretches fall into different sets of the cache
          sums_(scratch(stretches_ * size_)),
          squares_(scratch(noisy_ ? stretches_ * size_ : 0)) {
        if (product.columns <= fewColumns) {
            sumAlongRows();
        } else {
            sumInBlocks();
        }
    }

    /// Returns the sum over its elements of the share of their noise that is drift.
    double addTo(Array& result) const {
        const std::int64_t down = product_.transposed ? 1 : product_.columns;
        const std::int64_t across = product_.transposed ? product_.rows : 1;
        const std::int64_t corner =
            batch_ * product_.rows * product_.columns + rows_.first * down + columns_.first * across;
        double* values = result.values.data() + corner;
        const double* sums = sums_.get();
        const double scale = product_.scale;
        if (!noisy_) {
            const auto addLine = [scale](const double* from, std::int64_t step, std::int64_t count, double* to) {
                for (std::int64_t i = 0; i < count; ++i) to[i] += scale * from[i * step];
            };
            for (std::int64_t column = 0; column < columns_.count && product_.transposed; ++column)
                addLine(sums + column, stride_, rows_.count, values + column * across);
            for (std::int64_t row = 0; row < rows_.count && !product_.transposed; ++row)
                addLine(sums + row * stride_, 1, columns_.count, values + row * down);
            return 0;
        }
        static constexpr std::array<double, tileColumns> none{};
        // However well a careful kernel sums, it may round each term, and use a fast algorithm of float32's accuracy.
        const double careful = rounding_.kernel == Rounding::Kernel::Careful ? rounding_.sigma : 0;
        NoisyRow line{{},
                      rounding_,
                      static_cast<double>(product_.inner),
                      scale,
                      careful,
                      std::min(careful, Rounding(DType::Float32).sigma),
                      columns_.count};
        std::array<std::array<double, tileColumns>, 3> own;  // NOLINT(*-member-init): filled before it is read
        double drifting = 0;
        for (std::int64_t row = 0; row < rows_.count; ++row) {
            for (std::int64_t i = 0; i < std::ssize(line.stretches); ++i) {
                const auto length = static_cast<double>(lengthOf(i));
                line.stretches[i] =
                    i >= stretches_
                        ? NoisyRow::Stretch{none.data(), none.data(), 0, 0, 0}
                        : NoisyRow::Stretch{&sums_[i * size_ + row * stride_], &squares_[i * size_ + row * stride_],
                                            i + 1 < stretches_ ? length : 0, 1 / length,
                                            i == 0 || 2 * lengthOf(i) >= stretch_ ? 0.0 : INFINITY};
            }
            for (std::int64_t column = 0; column < columns_.count; ++column)
                own[0][column] = values[row * down + column * across];
            HWY_DYNAMIC_DISPATCH(addNoisyRow)(line, own[0].data(), own[1].data(), own[2].data());
            for (std::int64_t column = 0; column < columns_.count; ++column) {
                const std::int64_t at = row * down + column * across;
                values[at] = own[0][column];
                result.noise[corner + at] = own[1][column];
                drifting += own[2][column];
            }
        }
        return drifting;
    }

private:
    std::int64_t lengthOf(std::int64_t stretch) const {
        return std::min(stretch_, product_.inner - stretch * stretch_);
    }

    void sumInBlocks() {
        const auto left = scratch(rows_.count * std::min(blockDepth, stretch_));
        const auto right = scratch(stride_ * std::min(blockDepth, stretch_));
        for (std::int64_t stretch = 0; stretch < stretches_; ++stretch) {
            const std::int64_t most = piecesOf(lengthOf(stretch), piecesOf(lengthOf(stretch), blockDepth));
            for (std::int64_t done = 0; done < lengthOf(stretch); done += most) {
                const std::int64_t first = stretch * stretch_ + done;
                const std::int64_t depth = std::min(most, lengthOf(stretch) - done);
                for (std::int64_t row = 0; row < rows_.count; ++row)
                    product_.left(batch_, rows_.first + row, first, std::span(&left[row * depth], depth));
                for (std::int64_t k = 0; k < depth; ++k) {
                    const std::span line(&right[k * stride_], stride_);
                    product_.right(batch_, first + k, columns_.first, line.first(columns_.count));
                    std::ranges::fill(line.subspan(columns_.count), 0.0);
                }
                ProductBlock block{left.get(), right.get(), &sums_[stretch * size_], rows_.count, depth,
                                   stride_,    done == 0};
                HWY_DYNAMIC_DISPATCH(addBlock)(block, /*squared=*/false);
                if (!noisy_) continue;
                block.sums = &squares_[stretch * size_];
                HWY_DYNAMIC_DISPATCH(addBlock)(block, /*squared=*/true);
            }
        }
    }

    void sumAlongRows() {
        const std::int64_t inner = product_.inner;
        const auto left = scratch(inner);
        const auto right = scratch(inner * stride_);
        std::array<double, fewColumns> line{};
        for (std::int64_t k = 0; k < inner; ++k) {
            product_.right(batch_, k, 0, std::span(line).first(stride_));
            for (std::int64_t column = 0; column < stride_; ++column) right[column * inner + k] = line[column];
        }
        for (std::int64_t row = 0; row < rows_.count; ++row) {
            product_.left(batch_, rows_.first + row, 0, std::span(left.get(), inner));
            for (std::int64_t stretch = 0; stretch < stretches_; ++stretch) {
                for (std::int64_t column = 0; column < stride_; ++column) {
                    const std::int64_t first = stretch * stretch_;
                    const std::int64_t at = stretch * size_ + row * stride_ + column;
                    const auto [sum, squares] = HWY_DYNAMIC_DISPATCH(dotProduct)(
                        &left[first], &right[column * inner + first], lengthOf(stretch));
                    sums_[at] = sum;
                    if (noisy_) squares_[at] = squares;
                }
            }
        }
    }

    const MatrixProduct& product_;
    const Rounding& rounding_;
    bool noisy_;
    std::int64_t batch_;
    Range rows_;
    Range columns_;
    std::int64_t stride_;
    std::int64_t stretch_;
    std::int64_t stretches_;
    std::int64_t size_;
    hwy::AlignedFreeUniquePtr<double[]> sums_;
    hwy::AlignedFreeUniquePtr<double[]> squares_;
};

}  // namespace

void addProduct(const MatrixProduct& product, const Rounding& rounding, Array& result) {
    if (elementCount(Shape{product.batches, product.rows, product.columns}) != result.count())
        fail("its arguments do not fit together");
    const double work = static_cast<double>(result.count()) * static_cast<double>(product.inner);
    if (work > limits::replayMultiplications || product.inner > limits::replayElements)
        fail("it is too large to replay");
    result.noise.clear();
    if (rounding.kernel != Rounding::Kernel::Ignored) result.addRoomForNoise();
    if (work == 0) return;

    // Tiles of about one size share out evenly.
    const auto evenly = [](std::int64_t total, std::int64_t most, std::int64_t unit) {
        return unit * piecesOf(piecesOf(total, piecesOf(total, most)), unit);
    };
    const std::int64_t rows = evenly(product.rows, product.columns <= fewColumns ? rowsBesideFewColumns : tileRows, 8);
    const std::int64_t columns = evenly(product.columns, tileColumns, 24);
    const std::int64_t down = piecesOf(product.rows, rows);
    const std::int64_t across = piecesOf(product.columns, columns);
    const std::int64_t tiles = product.batches * down * across;
    // A thread takes longer to start than a small product to finish.
    constexpr double leastWorkOfTask = 4e5;
    constexpr int mostProductTasks = 4096;
    const auto tasks = static_cast<std::int64_t>(
        std::clamp(work / leastWorkOfTask, 1.0, static_cast<double>(std::min<std::int64_t>(tiles, mostProductTasks))));
    std::vector<double> drifting(tasks);
    parallelFor(tasks, [&](std::int64_t task) {
        for (std::int64_t tile = task * tiles / tasks; tile < (task + 1) * tiles / tasks; ++tile) {
            const std::int64_t row = tile / across % down * rows;
            const std::int64_t column = tile % across * columns;
            drifting[task] += Tile(product, rounding, tile / across / down, {row, std::min(rows, product.rows - row)},
                                   {column, std::min(columns, product.columns - column)})
                                  .addTo(result);
        }
    });
    // Sums that drift do so in one direction.
    result.independent = std::reduce(drifting.begin(), drifting.end()) < static_cast<double>(result.count()) / 4;
}

RowReader rowsOf(const Array& matrix) {
    return [values = matrix.values.data(), width = matrix.shape.back()](std::int64_t, std::int64_t row,
                                                                        std::int64_t first, std::span<double> out) {
        std::copy_n(values + row * width + first, out.size(), out.data());
    };
}

RowReader columnsOf(const Array& matrix) {
    return [values = matrix.values.data(), width = matrix.shape.back()](std::int64_t, std::int64_t column,
                                                                        std::int64_t first, std::span<double> out) {
        const double* from = values + first * width + column;
        for (std::size_t i = 0; i < out.size(); ++i) out[i] = from[i * width];
    };
}

void addLinear(const Array& input, const Tensor& weight, double scale, const Rounding& rounding, Array& result) {
    if (input.rank() == 0 || weight.rank() != 2 || weight.shape()[1] != input.shape.back())
        fail("its arguments do not fit together");
    const std::int64_t inner = input.shape.back();
    const auto weights = [&](std::int64_t, std::int64_t row, std::int64_t first, std::span<double> out) {
        weight.read(row * inner + first, out);
    };
    const std::int64_t tokens = elementCount(std::span(input.shape).first(input.rank() - 1));
    const std::int64_t rows = weight.shape()[0];
    if (tokens == 1 && rounding.kernel == Rounding::Kernel::Ignored && result.count() == rows &&
        WeightRows::takes(weight)) {
        result.noise.clear();
        const WeightRows product(weight, input.values);
        parallelFor(piecesOf(rows, rowsBesideFewColumns), [&](std::int64_t task) {
            const std::int64_t first = task * rowsBesideFewColumns;
            const std::int64_t count = std::min(rowsBesideFewColumns, rows - first);
            product.addTo(first, scale, std::span(result.values).subspan(first, count));
        });
        return;
    }
    // Each tile of the weight's rows reads the whole input, which is slow across its rows.
    const bool isTurned = rows > tileRows && tokens > fewColumns;
    const Array turned = isTurned ? strided(input, {inner, tokens}, {1, inner}) : Array();
    const RowReader inputs = isTurned ? rowsOf(turned) : columnsOf(input);
    addProduct({1, rows, inner, tokens, weights, inputs, /*transposed=*/true, scale}, rounding, result);
}

}  // namespace etscope
#endif
