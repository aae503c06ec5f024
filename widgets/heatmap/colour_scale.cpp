#include "widgets/heatmap/colour_scale.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "widgets/theme.h"

namespace etscope {
namespace {

std::array<QRgb, 256> interpolate(const std::vector<QRgb>& stops) {
    std::array<QRgb, 256> table{};
    for (std::size_t i = 0; i < table.size(); ++i) {
        const double at = static_cast<double>(i * (stops.size() - 1)) / 255;
        const std::size_t below = std::min(static_cast<std::size_t>(at), stops.size() - 2);
        table[i] = blend(stops[below], stops[below + 1], at - static_cast<double>(below)).rgb();
    }
    return table;
}

const std::array<QRgb, 256>& tableOf(ColourScale::Map map) {
    // Nine points along each of viridis, inferno and Moreland's cool-warm.
    static const std::array tables = {
        interpolate({0x440154, 0x472d7b, 0x3b528b, 0x2c728e, 0x21918c, 0x28ae80, 0x5ec962, 0xaddc30, 0xfde725}),
        interpolate({0x0b0a12, 0x210c4a, 0x57106e, 0x8a226a, 0xbc3754, 0xe45a31, 0xf98e09, 0xf9cb35, 0xfcffa4}),
        interpolate({0x3b4cc0, 0x6282ea, 0x8db0fe, 0xb8d0f9, 0xdddddd, 0xf5c4ad, 0xf49a7b, 0xde604d, 0xb40426}),
    };
    return tables[static_cast<std::size_t>(map)];
}

}  // namespace

ColourScale::ColourScale(Map map, double low, double high, bool logarithmic)
    : table_(&tableOf(map)), low_(low), high_(high), logarithmic_(logarithmic && low > 0), signed_(map == Map::Signed) {
    if (signed_ && !logarithmic_) low_ = -high_;
    origin_ = logarithmic_ ? std::log2(low_) : low_;
    const double span = (logarithmic_ ? std::log2(high_) : high_) - origin_;
    gain_ = span > 0 ? 1 / span : 0;
}

QRgb ColourScale::at(double share) const {
    return (*table_)[share > 0 ? static_cast<std::size_t>(std::min(share * 256, 255.0)) : 0];
}

QRgb ColourScale::operator()(float value) const {
    if (!std::isfinite(value)) return std::isnan(value) ? nanColour : infColour;
    if (!logarithmic_) return at(gain_ == 0 && signed_ ? 0.5 : (value - origin_) * gain_);
    const double share = value == 0 ? 0 : std::max(0.0, (std::log2(std::abs(value)) - origin_) * gain_);
    return at(signed_ ? 0.5 + std::copysign(share, value) / 2 : share);
}

}  // namespace etscope
