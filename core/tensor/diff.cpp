#include "core/tensor/diff.h"

#include <algorithm>
#include <array>

#include "core/base/parallel.h"
#include "core/tensor/decode.h"
#include "core/tensor/diff_kernel.h"
#include "core/tensor/tiles.h"

namespace etscope {
namespace {

// A block of both sides fits the first-level cache. Sums go from lanes to blocks to tasks to the whole, which keeps
// their rounding error near that of pairwise summation, in an order that the thread count does not change.
constexpr std::int64_t blockSize = Tiling::tileColumns;
constexpr std::int64_t taskSize = 256 * blockSize;
/// Smaller tensors take no time anyway, so they keep every digit.
constexpr std::int64_t quickFrom = std::int64_t{1} << 16;

__extension__ using Int128 = __int128;

struct Totals : BlockTotals {
    std::int64_t finite = 0;
    std::int64_t maxAbsAt = -1;
    std::int64_t maxRelAt = -1;
    std::array<std::int64_t, 2> nans{};
    std::array<std::int64_t, 2> infs{};
    std::int64_t nonFiniteMismatches = 0;
    std::int64_t refusedNonFinite = 0;
    std::int64_t firstNanMismatch = -1;
    std::int64_t firstInfMismatch = -1;

    void add(const Totals& later) {
        absError += later.absError;
        squaredError += later.squaredError;
        relError += later.relError;
        squaredReference += later.squaredReference;
        squaredTarget += later.squaredTarget;
        product += later.product;
        const auto keepLarger = [](double& value, std::int64_t& at, double other, std::int64_t otherAt) {
            if (other > value || (other == value && otherAt >= 0 && otherAt < at)) {
                value = other;
                at = otherAt;
            }
        };
        keepLarger(maxAbs, maxAbsAt, later.maxAbs, later.maxAbsAt);
        keepLarger(maxRel, maxRelAt, later.maxRel, later.maxRelAt);
        passingAtol = std::max(passingAtol, later.passingAtol);
        passingRtol = std::max(passingRtol, later.passingRtol);
        mismatches += later.mismatches;
        zeroReferences += later.zeroReferences;
        finite += later.finite;
        for (const int side : {0, 1}) {
            nans[side] += later.nans[side];
            infs[side] += later.infs[side];
        }
        nonFiniteMismatches += later.nonFiniteMismatches;
        refusedNonFinite += later.refusedNonFinite;
        for (const auto first : {&Totals::firstNanMismatch, &Totals::firstInfMismatch}) {
            if (later.*first >= 0 && (this->*first < 0 || later.*first < this->*first)) this->*first = later.*first;
        }
    }
};

/// Which position a block's largest errors are given.
enum class ErrorPosition { OfElement, OfBlock };

/// Compares one block of a pair of tensors at a time.
class BlockComparer {
public:
    BlockComparer(const Tensor& reference, const Tensor& target, const Tolerance& tolerance)
        : reference_(reference),
          target_(target),
          tolerance_(tolerance),
          wideIntegers_(isPlainInteger(reference) && isPlainInteger(target) &&
                        std::max(sizeOf(reference.dtype()), sizeOf(target.dtype())) == 8) {}

    void addTo(Totals& totals, std::int64_t first, std::int64_t count, ErrorPosition located) {
        reference_.read(first, std::span(r_).first(count));
        target_.read(first, std::span(t_).first(count));
        Totals block;
        block.finite = count;
        if (wideIntegers_) {
            for (std::int64_t i = 0; i < count; ++i) block.add(integerPair(first, i));
            totals.add(block);
            return;
        }
        const std::size_t padded = (count + diffLanes - 1) / diffLanes * diffLanes;
        for (std::size_t i = count; i < padded; ++i) r_[i] = t_[i] = 0;
        BlockTotals& sums = block;
        sums = diffBlock(r_.data(), t_.data(), padded, tolerance_);
        if (!std::isfinite(sums.squaredError)) {
            setAsideNonFinite(block, first, count);
            const std::int64_t refused = block.refusedNonFinite;
            sums = diffBlock(r_.data(), t_.data(), padded, tolerance_);
            sums.mismatches += refused;
        }
        sums.zeroReferences -= static_cast<std::int64_t>(padded) - block.finite;
        // Positions are looked for only in the few blocks that set a record.
        const auto firstWith = [&](double wanted, bool relative) {
            std::int64_t i = 0;
            while (i + 1 < count && std::abs(t_[i] - r_[i]) / (relative ? std::abs(r_[i]) : 1) != wanted) ++i;
            return first + i;
        };
        if (located == ErrorPosition::OfBlock) {
            block.maxAbsAt = block.maxRelAt = first;
        } else {
            if (block.maxAbs > totals.maxAbs) block.maxAbsAt = firstWith(block.maxAbs, /*relative=*/false);
            if (block.maxRel > totals.maxRel) block.maxRelAt = firstWith(block.maxRel, /*relative=*/true);
        }
        totals.add(block);
    }

private:
    static bool isPlainInteger(const Tensor& tensor) { return !isFloat(tensor.dtype()) && !tensor.quantisation(); }

    static Int128 exactly(const Tensor& tensor, std::int64_t position, double decoded) {
        if (std::abs(decoded) < 0x1p53) return static_cast<std::int64_t>(decoded);
        std::array<std::uint8_t, 8> raw{};
        tensor.readRaw(position, 1, raw.data());
        return tensor.dtype() == DType::Int64 ? Int128{load<std::int64_t>(raw.data())}
                                              : Int128{load<std::uint64_t>(raw.data())};
    }

    /// One pair whose difference must be taken before the conversion to float64.
    Totals integerPair(std::int64_t first, std::int64_t i) const {
        const double r = r_[i];
        const double t = t_[i];
        const double error =
            std::abs(static_cast<double>(exactly(target_, first + i, t) - exactly(reference_, first + i, r)));
        const double scale = std::abs(tolerance_.scalesWithTarget ? t : r);
        const double rel = error == 0 ? 0 : error / std::abs(r);
        Totals one{{error, error * error, r == 0 ? 0 : rel, r * r, t * t, r * t, error, rel,
                    error - tolerance_.rtol * scale, error > tolerance_.atol ? (error - tolerance_.atol) / scale : 0,
                    error > tolerance_.atol + tolerance_.rtol * scale, r == 0}};
        one.maxAbsAt = one.maxRelAt = first + i;
        return one;
    }

    /// Counts the pairs that hold a NaN or an infinity, and turns them into zeros, which add nothing to any sum.
    void setAsideNonFinite(Totals& block, std::int64_t first, std::int64_t count) {
        for (std::int64_t i = 0; i < count; ++i) {
            const double r = r_[i];
            const double t = t_[i];
            if (std::isfinite(r) && std::isfinite(t)) continue;
            block.nans[0] += std::isnan(r);
            block.nans[1] += std::isnan(t);
            block.infs[0] += std::isinf(r);
            block.infs[1] += std::isinf(t);
            block.refusedNonFinite += !tolerance_.accepts(r, t);
            if (r != t && !(std::isnan(r) && std::isnan(t))) {
                ++block.nonFiniteMismatches;
                std::int64_t& position =
                    std::isnan(r) || std::isnan(t) ? block.firstNanMismatch : block.firstInfMismatch;
                if (position < 0) position = first + i;
            }
            --block.finite;
            r_[i] = t_[i] = 0;
        }
    }

    const Tensor& reference_;
    const Tensor& target_;
    const Tolerance& tolerance_;
    bool wideIntegers_;
    alignas(64) std::array<double, blockSize> r_{};
    alignas(64) std::array<double, blockSize> t_{};
};

Totals compareExactly(const Tensor& reference, const Tensor& target, const Tolerance& tolerance,
                      const Progress& progress) {
    std::vector<Totals> parts((reference.count() + taskSize - 1) / taskSize);
    parallelFor(parts.size(), [&](std::size_t task) {
        progress.check();
        BlockComparer comparer(reference, target, tolerance);
        const std::int64_t begin = static_cast<std::int64_t>(task) * taskSize;
        const std::int64_t end = std::min(reference.count(), begin + taskSize);
        Totals part;
        for (std::int64_t first = begin; first < end; first += blockSize)
            comparer.addTo(part, first, std::min(blockSize, end - first), ErrorPosition::OfElement);
        parts[task] = part;
    });
    Totals totals;
    for (const Totals& part : parts) totals.add(part);
    return totals;
}

/// Compares in float32 and by tiles. A block for which that will not do goes through float64.
Totals compareQuickly(const Tensor& reference, const Tensor& target, const Tolerance& tolerance,
                      const Progress& progress) {
    const Tiling tiling = Tiling::of(reference).rows > 1 ? Tiling::of(reference) : Tiling::of(target);
    // A task is a band of columns of one matrix.
    const std::int64_t width = std::max<std::int64_t>(1, taskSize / blockSize / tiling.rows) * blockSize;
    const std::int64_t bands = (tiling.columns + width - 1) / width;
    std::vector<Totals> parts(reference.count() / (tiling.rows * tiling.columns) * bands);
    parallelFor(parts.size(), [&](std::size_t task) {
        std::optional<BlockComparer> exact;
        std::array readers = {TileReader(reference, tiling), TileReader(target, tiling)};
        const std::int64_t matrix = static_cast<std::int64_t>(task) / bands * tiling.rows * tiling.columns;
        const std::int64_t begin = static_cast<std::int64_t>(task) % bands * width;
        Totals part;
        for (std::int64_t column = begin; column < std::min(tiling.columns, begin + width); column += blockSize) {
            progress.check();
            const std::int64_t count = std::min(blockSize, tiling.columns - column);
            const std::size_t padded = (count + quickLanes - 1) / quickLanes * quickLanes;
            for (std::int64_t first = matrix + column; first < matrix + tiling.rows * tiling.columns;
                 first += tiling.columns) {
                const auto sums =
                    quickDiffBlock(readers[0].row(first, count), readers[1].row(first, count), padded, tolerance);
                if (!sums) {
                    if (!exact) exact.emplace(reference, target, tolerance);
                    exact->addTo(part, first, count, ErrorPosition::OfBlock);
                    continue;
                }
                Totals block{*sums, count, first, first};
                block.zeroReferences -= static_cast<std::int64_t>(padded) - count;
                part.add(block);
            }
        }
        parts[task] = part;
    });
    Totals totals;
    for (const Totals& part : parts) totals.add(part);
    // The largest errors are found again within their blocks, exactly.
    const auto again = [&](std::int64_t first) {
        Totals block;
        if (first >= 0)
            BlockComparer(reference, target, tolerance)
                .addTo(block, first, std::min(blockSize, tiling.columns - first % tiling.columns),
                       ErrorPosition::OfElement);
        return block;
    };
    const Totals absolute = again(totals.maxAbsAt);
    const Totals relative = again(totals.maxRelAt);
    totals.maxAbs = absolute.maxAbs;
    totals.maxAbsAt = absolute.maxAbsAt;
    totals.maxRel = relative.maxRel;
    totals.maxRelAt = relative.maxRelAt;
    return totals;
}

bool suitsFloat32(const Tensor& tensor) {
    return tensor.count() >= quickFrom && decodesToFloat(tensor.dtype()) && !tensor.quantisation();
}

bool suitsFloat32(const Tolerance& tolerance) {
    constexpr double lowestLimit = 1e-12;
    constexpr double highestLimit = 1e12;
    const auto inRange = [](double amount) { return amount == 0 || (amount > lowestLimit && amount < highestLimit); };
    return !tolerance.scalesWithTarget && !tolerance.differenceInFloat32 && inRange(tolerance.atol) &&
           inRange(tolerance.rtol);
}

void finish(const Totals& totals, TensorDiff& result) {
    const auto mean = [](double sum, std::int64_t count) { return count > 0 ? sum / static_cast<double>(count) : 0; };
    result.mismatches = totals.mismatches;
    result.maxAbs = totals.maxAbs;
    result.finiteMaxAbs = totals.maxAbs;
    result.maxRel = totals.maxRel;
    result.maxAbsAt = totals.maxAbsAt;
    result.maxRelAt = totals.maxRelAt;
    result.l1 = totals.absError;
    result.meanAbs = mean(totals.absError, totals.finite);
    result.mse = mean(totals.squaredError, totals.finite);
    const std::int64_t nonZero = totals.finite - totals.zeroReferences;
    result.meanRel = nonZero == 0 && totals.maxAbs > 0 ? INFINITY : mean(totals.relError, nonZero);
    result.snrDb = totals.maxAbs == 0 ? INFINITY : 10 * std::log10(totals.squaredReference / totals.squaredError);
    result.finiteSnrDb = result.snrDb;
    result.cosine =
        std::clamp(totals.product / (std::sqrt(totals.squaredReference) * std::sqrt(totals.squaredTarget)), -1.0, 1.0);
    result.referenceRms = std::sqrt(mean(totals.squaredReference, totals.finite));
    result.referenceNans = totals.nans[0];
    result.targetNans = totals.nans[1];
    result.referenceInfs = totals.infs[0];
    result.targetInfs = totals.infs[1];
    result.nonFiniteMismatches = totals.nonFiniteMismatches;
    // The test rounds as well, so the exact quotient could fail it by one bit.
    constexpr double margin = 1 + 1e-12;
    result.passingAtol = totals.refusedNonFinite > 0 ? INFINITY : totals.passingAtol * margin;
    result.passingRtol = totals.refusedNonFinite > 0 ? INFINITY : totals.passingRtol * margin;
    if (totals.nonFiniteMismatches == 0) return;
    const bool hasNan = totals.firstNanMismatch >= 0;
    const double worst = hasNan ? NAN : INFINITY;
    result.maxAbs = result.meanAbs = result.maxRel = result.meanRel = result.l1 = result.mse = worst;
    result.snrDb = -worst;
    result.cosine = NAN;
    result.maxAbsAt = result.maxRelAt = hasNan ? totals.firstNanMismatch : totals.firstInfMismatch;
}

}  // namespace

double TensorDiff::relativeError() const {
    if (status == Status::NoData) return NAN;
    if (status == Status::ShapeMismatch || std::isnan(snrDb)) return INFINITY;
    return errorAt(snrDb);
}

TensorDiff diff(const Tensor& reference, const Tensor& target, const Tolerance& tolerance, const Progress& progress) {
    TensorDiff result;
    result.tolerance = tolerance;
    if (!reference.isKnown() || !target.isKnown()) return result;
    if (reference.shape() != target.shape()) {
        result.status = TensorDiff::Status::ShapeMismatch;
        return result;
    }
    result.count = reference.count();
    if (!reference.hasData() || !target.hasData()) return result;
    result.status = TensorDiff::Status::Compared;
    result.dtypeRefused = tolerance.sameDtypeOnly && reference.dtype() != target.dtype();

    const bool quick = suitsFloat32(reference) && suitsFloat32(target) && suitsFloat32(tolerance);
    finish((quick ? compareQuickly : compareExactly)(reference, target, tolerance, progress), result);
    return result;
}

}  // namespace etscope
