#pragma once

#include <bit>
#include <cstdint>
#include <vector>

namespace etscope {

/// A grid of values with ever smaller copies of itself. A cell of a copy keeps the one of its four values that most
/// needs to be seen, so that no zoom hides it.
class Pyramid {
public:
    struct Level {
        std::int64_t width = 0;
        std::int64_t height = 0;
        std::vector<float> cells;

        float at(std::int64_t x, std::int64_t y) const { return cells[y * width + x]; }
    };

    /// Marks a cell that stands for no element. It is a NaN that no arithmetic makes.
    static constexpr std::uint32_t blankBits = 0xffc0b1a7;
    static bool isBlank(float cell) { return std::bit_cast<std::uint32_t>(cell) == blankBits; }
    /// Whether `cell` needs to be seen more than `shown`. Without its sign, a float's bits rise with its size, then
    /// to infinity, then to NaN.
    static bool replaces(float cell, float shown) {
        const auto rank = [](float each) {
            return isBlank(each) ? 0 : (std::bit_cast<std::uint32_t>(each) & 0x7fffffffU) + 1;
        };
        return rank(cell) > rank(shown);
    }
    /// A value as a cell: never blank, and neither overflowing nor vanishing.
    static float toCell(double value);

    Pyramid() = default;
    /// All blank.
    Pyramid(std::int64_t width, std::int64_t height);

    bool empty() const { return levels_.empty(); }
    float& cell(std::int64_t position) { return levels_[0].cells[position]; }
    /// Call once the cells are filled.
    void build();

    int depth() const { return static_cast<int>(levels_.size()); }
    /// Level n has one cell for each square of 2^n.
    const Level& level(int n) const { return levels_[n]; }
    /// The full-size cell whose value a cell of level n shows.
    std::pair<std::int64_t, std::int64_t> descend(int n, std::int64_t x, std::int64_t y) const;

private:
    std::vector<Level> levels_;
};

}  // namespace etscope
