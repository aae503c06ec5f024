#pragma once

#include <optional>
#include <vector>

#include "core/image/profile.h"
#include "core/image/pyramid.h"

namespace etscope {

/// Which elements of a tensor are laid out, and how. An axis of -1 is not used.
struct SliceSpec {
    static constexpr std::int64_t worstOf = -1;

    int rows = -1;
    int columns = -1;  ///< with no rows, a long axis wraps onto several lines
    int sheet = -1;    ///< one tile for each index along this axis, worst first
    Shape index;       ///< for each of the other axes: an index, or worstOf

    bool isShown(int axis) const { return axis == rows || axis == columns || axis == sheet; }
    bool fits(const Shape& shape) const;
    bool operator==(const SliceSpec&) const = default;
};

/// The last two axes longer than 1 as the plane, the one before as tiles if they are few, and the rest where `position`
/// lies.
SliceSpec defaultSlice(const Shape& shape, std::int64_t position);

struct Cell {
    std::int64_t x = 0;
    std::int64_t y = 0;

    bool operator==(const Cell&) const = default;
};

/// A tensor and its error, laid out flat for drawing.
class Slice {
public:
    /// The tensor must not be empty, and the spec must fit it. Throws an Error if the layout is too large to hold.
    Slice(ImageSource source, SliceSpec spec, const Profile& profile, const Progress& progress = Progress::ignored());

    const ImageSource& source() const { return source_; }
    const SliceSpec& spec() const { return spec_; }
    std::int64_t width() const { return width_; }
    std::int64_t height() const { return height_; }
    std::int64_t tileWidth() const { return tileWidth_; }
    std::int64_t tileHeight() const { return tileHeight_; }
    /// The blank rows above each tile, where its label goes.
    std::int64_t headerHeight() const { return header_; }
    bool wraps() const { return spec_.rows < 0 && tileHeight_ > 1; }
    /// The indices along the sheet's axis, in the order of their tiles; {0} with no sheet.
    const std::vector<std::int64_t>& tiles() const { return tiles_; }
    Cell tileOrigin(std::size_t tile) const;

    /// Without a reference, only `target` is filled.
    Pyramid reference;
    Pyramid target;
    Pyramid error;
    Pyramid clipped;  ///< 1 where the source's quantiser cuts an element off; filled only if it has one

    /// The element that a cell shows; none for a gap.
    std::optional<Shape> indexAt(Cell cell) const;
    /// The cell that shows an element, or others along a worst-of axis; none if it is in another slice.
    std::optional<Cell> cellOf(const Shape& index) const;

private:
    void layOut(const Profile& profile);
    /// Calls `visit(index of the first, position of the first, count)` for each run along the last axis.
    template <typename Visit>
    void forEachRun(const Shape& fixed, Visit visit) const;

    ImageSource source_;
    SliceSpec spec_;
    std::int64_t width_ = 1;
    std::int64_t height_ = 1;
    std::int64_t tileWidth_ = 1;
    std::int64_t tileHeight_ = 1;
    std::int64_t tilesAcross_ = 1;
    std::int64_t gap_ = 0;
    std::int64_t header_ = 0;
    std::vector<std::int64_t> tiles_ = {0};
    std::vector<std::int64_t> tileOf_ = {0};
};

std::int64_t positionOf(const Shape& index, const Shape& shape);

}  // namespace etscope
