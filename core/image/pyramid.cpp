#include "core/image/pyramid.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace etscope {
namespace {

std::pair<std::int64_t, std::int64_t> worstUnder(const Pyramid::Level& level, std::int64_t x, std::int64_t y) {
    std::pair worst(2 * x, 2 * y);
    for (std::int64_t row = 2 * y; row < std::min(2 * y + 2, level.height); ++row) {
        for (std::int64_t column = 2 * x; column < std::min(2 * x + 2, level.width); ++column) {
            if (Pyramid::replaces(level.at(column, row), level.at(worst.first, worst.second))) worst = {column, row};
        }
    }
    return worst;
}

}  // namespace

float Pyramid::toCell(double value) {
    using Limits = std::numeric_limits<float>;
    if (std::isnan(value)) return Limits::quiet_NaN();
    if (std::isinf(value) || value == 0) return static_cast<float>(value);
    return static_cast<float>(
        std::copysign(std::clamp<double>(std::abs(value), Limits::denorm_min(), Limits::max()), value));
}

Pyramid::Pyramid(std::int64_t width, std::int64_t height) {
    levels_.push_back({width, height, std::vector<float>(width * height, std::bit_cast<float>(blankBits))});
}

void Pyramid::build() {
    while (!levels_.empty() && levels_.back().cells.size() > 1) {
        const Level& fine = levels_.back();
        Level coarse{(fine.width + 1) / 2, (fine.height + 1) / 2};
        coarse.cells.reserve(coarse.width * coarse.height);
        for (std::int64_t y = 0; y < coarse.height; ++y) {
            for (std::int64_t x = 0; x < coarse.width; ++x) {
                const auto [column, row] = worstUnder(fine, x, y);
                coarse.cells.push_back(fine.at(column, row));
            }
        }
        levels_.push_back(std::move(coarse));
    }
}

std::pair<std::int64_t, std::int64_t> Pyramid::descend(int n, std::int64_t x, std::int64_t y) const {
    std::pair cell(x, y);
    while (n-- > 0) cell = worstUnder(levels_[n], cell.first, cell.second);
    return cell;
}

}  // namespace etscope
