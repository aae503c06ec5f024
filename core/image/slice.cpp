#include "core/image/slice.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/parallel.h"
#include "core/base/text.h"

namespace etscope {
namespace {

constexpr std::int64_t mostTiles = 4096;
constexpr std::int64_t runLength = 4096;

/// Of two elements behind one cell, the one with the larger error shows; with equal errors, the larger value.
bool replaces(double error, double value, double shownError, double shownValue) {
    return outranks(error, shownError) || (!outranks(shownError, error) && outranks(value, shownValue));
}

/// The width at which an axis wraps. It is a round number, so that an index can be read off.
std::int64_t wrappedWidthFor(std::int64_t length) {
    constexpr int longestInTwos = 12;
    constexpr int longestInFives = 30;
    constexpr int longestInTens = 200;
    if (length <= longestInTwos) return 2;
    if (length <= longestInFives) return 5;
    std::int64_t width = 10;
    if (length <= longestInTens) return width;
    // The widths go on as 20, 50, 100, 200, 500.
    for (int step = 0; width * width * 2 < length; ++step) width = step % 3 == 1 ? width * 5 / 2 : width * 2;
    return width;
}

}  // namespace

std::int64_t positionOf(const Shape& index, const Shape& shape) {
    std::int64_t position = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) position = position * shape[axis] + index[axis];
    return position;
}

bool SliceSpec::fits(const Shape& shape) const {
    const int rank = static_cast<int>(shape.size());
    if (index.size() != shape.size() || std::max({rows, columns, sheet}) >= rank ||
        std::min({rows, columns, sheet}) < -1)
        return false;
    if ((rows >= 0 && (rows == columns || rows == sheet || columns < 0)) ||
        (sheet >= 0 && (sheet == columns || shape[sheet] > mostTiles)))
        return false;
    return std::equal(index.begin(), index.end(), shape.begin(),
                      [](std::int64_t at, std::int64_t size) { return at >= worstOf && at < size; });
}

SliceSpec defaultSlice(const Shape& shape, std::int64_t position) {
    constexpr int mostDefaultTiles = 64;
    constexpr int mostDefaultCells = 1 << 24;
    SliceSpec spec{.index = unravel(position, shape)};
    for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
        if (shape[axis] < 2) continue;
        if (spec.columns < 0) {
            spec.columns = axis;
        } else if (spec.rows < 0) {
            spec.rows = axis;
        } else {
            if (shape[axis] <= mostDefaultTiles &&
                shape[axis] * shape[spec.rows] * shape[spec.columns] <= mostDefaultCells)
                spec.sheet = axis;
            break;
        }
    }
    return spec;
}

void Slice::layOut(const Profile& profile) {
    const Shape& shape = source_.target.shape();
    tileWidth_ = spec_.columns < 0 ? 1 : shape[spec_.columns];
    tileHeight_ = spec_.rows < 0 ? 1 : shape[spec_.rows];
    constexpr int longestUnwrapped = 4;
    if (spec_.rows < 0 && tileWidth_ > longestUnwrapped) {
        const std::int64_t length = tileWidth_;
        tileWidth_ = wrappedWidthFor(length);
        tileHeight_ = (length + tileWidth_ - 1) / tileWidth_;
    }
    if (spec_.sheet >= 0) {
        tiles_.resize(shape[spec_.sheet]);
        std::iota(tiles_.begin(), tiles_.end(), 0);
        const AxisProfile& along = profile.axes[spec_.sheet];
        // A tensor by itself keeps its order, but for tiles that hold a NaN or an infinity.
        const auto rank = [&](std::int64_t i) {
            return source_.reference || std::isinf(along.worst[i])
                       ? std::pair(along.worst[i], source_.reference ? along.rms[i] : 0)
                       : std::pair(0.0, 0.0);
        };
        std::stable_sort(tiles_.begin(), tiles_.end(), [&](std::int64_t a, std::int64_t b) {
            return rank(a).first != rank(b).first ? rank(a).first > rank(b).first : rank(a).second > rank(b).second;
        });
        tileOf_.resize(tiles_.size());
        for (std::size_t tile = 0; tile < tiles_.size(); ++tile)
            tileOf_[tiles_[tile]] = static_cast<std::int64_t>(tile);
        // Each gap holds a whole block of the pyramid, so that all of them still show when the picture is made smaller.
        const auto block = static_cast<std::int64_t>(std::bit_floor(
            static_cast<std::uint64_t>(std::max<std::int64_t>(1, std::min(tileWidth_, tileHeight_) / 12))));
        gap_ = block + (block - tileWidth_ % block) % block;
        constexpr int mostLabelledTiles = 256;
        header_ = tiles_.size() <= mostLabelledTiles ? (tileHeight_ + 3) / 4 : gap_;
        // A tensor by itself has the width of three panes.
        constexpr double spreadInOnePane = 0.95;
        constexpr double spreadInThreePanes = 1.6;
        const double across = (source_.reference ? spreadInOnePane : spreadInThreePanes) *
                              std::sqrt(static_cast<double>(std::ssize(tiles_) * (tileHeight_ + header_)) /
                                        static_cast<double>(tileWidth_ + gap_));
        tilesAcross_ = std::clamp<std::int64_t>(std::llround(across), 1, std::ssize(tiles_));
    }
    width_ = tilesAcross_ * (tileWidth_ + gap_) - gap_;
    height_ = (std::ssize(tiles_) + tilesAcross_ - 1) / tilesAcross_ * (tileHeight_ + header_);
    if (width_ > limits::heatmapCells / height_)
        fail("A picture of {} by {} elements is too large to draw. Choose other axes.", grouped(height_),
             grouped(width_));
}

Cell Slice::tileOrigin(std::size_t tile) const {
    const auto at = static_cast<std::int64_t>(tile);
    return {at % tilesAcross_ * (tileWidth_ + gap_), at / tilesAcross_ * (tileHeight_ + header_) + header_};
}

template <typename Visit>
void Slice::forEachRun(const Shape& fixed, Visit visit) const {
    const Shape& shape = source_.target.shape();
    if (shape.empty()) return visit(shape, 0, 1);
    Shape index = fixed;
    std::replace(index.begin(), index.end(), SliceSpec::worstOf, std::int64_t{0});
    for (int axis = 0; axis >= 0;) {
        const std::int64_t count = fixed.back() >= 0 ? 1 : std::min(runLength, shape.back() - index.back());
        visit(index, positionOf(index, shape), count);
        for (axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
            if (fixed[axis] >= 0) continue;
            index[axis] += axis + 1 == std::ssize(shape) ? count : 1;
            if (index[axis] < shape[axis]) break;
            index[axis] = 0;
        }
    }
}

Slice::Slice(ImageSource source, SliceSpec spec, const Profile& profile, const Progress& progress)
    : source_(std::move(source)), spec_(std::move(spec)) {
    layOut(profile);
    const bool paired = source_.reference.has_value();
    target = Pyramid(width_, height_);
    if (paired) reference = error = target;
    if (source_.clipping) clipped = target;
    Shape fixed = spec_.index;
    const int last = source_.target.rank() - 1;
    for (int axis = 0; axis <= last; ++axis) fixed[axis] = spec_.isShown(axis) ? SliceSpec::worstOf : fixed[axis];
    std::vector<double> storage(4 * runLength);
    Shape moving;
    forEachRun(fixed, [&](const Shape& index, std::int64_t position, std::int64_t count) {
        progress.check();
        const auto part = [&](int which) { return std::span(storage).subspan(which * runLength, count); };
        const auto references = part(0);
        const auto targets = part(1);
        const auto errors = part(2);
        source_.read(position, references, targets, errors);
        if (source_.clipping) source_.clipping->given.read(position, part(3));
        moving = index;
        std::int64_t at = 0;
        const bool inLine = last == spec_.columns && (spec_.sheet < 0 || !wraps());
        for (std::int64_t i = 0; i < count; ++i, ++at) {
            if (i == 0 || !inLine) {
                if (i > 0) ++moving[last];
                const Cell cell = *cellOf(moving);
                at = cell.y * width_ + cell.x;
            }
            if (source_.clipping && source_.clipping->cuts(part(3)[i])) clipped.cell(at) = 1;
            float& shown = target.cell(at);
            if (!Pyramid::isBlank(shown) && !replaces(paired ? Pyramid::toCell(errors[i]) : 0,
                                                      Pyramid::toCell(targets[i]), paired ? error.cell(at) : 0, shown))
                continue;
            shown = Pyramid::toCell(targets[i]);
            if (paired) {
                reference.cell(at) = Pyramid::toCell(references[i]);
                error.cell(at) = Pyramid::toCell(errors[i]);
            }
        }
    });
    const std::array planes = {&reference, &target, &error, &clipped};
    parallelFor(planes.size(), [&](std::size_t i) { planes[i]->build(); });
}

std::optional<Cell> Slice::cellOf(const Shape& index) const {
    for (int axis = 0; axis < std::ssize(index); ++axis) {
        if (!spec_.isShown(axis) && spec_.index[axis] >= 0 && spec_.index[axis] != index[axis]) return std::nullopt;
    }
    const Cell origin = tileOrigin(spec_.sheet < 0 ? 0 : tileOf_[index[spec_.sheet]]);
    const std::int64_t column = spec_.columns < 0 ? 0 : index[spec_.columns];
    return spec_.rows < 0 ? Cell{origin.x + column % tileWidth_, origin.y + column / tileWidth_}
                          : Cell{origin.x + column, origin.y + index[spec_.rows]};
}

std::optional<Shape> Slice::indexAt(Cell cell) const {
    if (cell.x < 0 || cell.y < 0 || cell.x >= width_ || cell.y >= height_ ||
        Pyramid::isBlank(target.level(0).at(cell.x, cell.y)))
        return std::nullopt;
    Shape fixed = spec_.index;
    const std::int64_t column = cell.x % (tileWidth_ + gap_);
    const std::int64_t row = cell.y % (tileHeight_ + header_) - header_;
    if (spec_.sheet >= 0)
        fixed[spec_.sheet] = tiles_[cell.y / (tileHeight_ + header_) * tilesAcross_ + cell.x / (tileWidth_ + gap_)];
    if (spec_.rows >= 0) fixed[spec_.rows] = row;
    if (spec_.columns >= 0) fixed[spec_.columns] = spec_.rows < 0 ? row * tileWidth_ + column : column;

    std::optional<std::int64_t> worst;
    float worstError = 0;
    float worstValue = 0;
    std::vector<double> storage;
    forEachRun(fixed, [&](const Shape&, std::int64_t position, std::int64_t count) {
        storage.assign(3 * count, 0);
        const auto part = [&](int which) { return std::span(storage).subspan(which * count, count); };
        source_.read(position, part(0), part(1), part(2));
        for (std::int64_t i = 0; i < count; ++i) {
            if (worst && !replaces(Pyramid::toCell(part(2)[i]), Pyramid::toCell(part(1)[i]), worstError, worstValue))
                continue;
            worst = position + i;
            worstError = Pyramid::toCell(part(2)[i]);
            worstValue = Pyramid::toCell(part(1)[i]);
        }
    });
    return unravel(*worst, source_.target.shape());
}

}  // namespace etscope
