#pragma once

#include <QColor>
#include <array>

namespace etscope {

/// Maps numbers to colours. Each map changes evenly in lightness and is safe for colour-blind eyes.
class ColourScale {
public:
    enum class Map {
        Values,  ///< dark violet through green to yellow
        Errors,  ///< near black through red to pale yellow
        Signed,  ///< blue through grey to red, with 0 in the middle
    };
    static constexpr QRgb nanColour = 0xffff2bd6;
    static constexpr QRgb infColour = 0xff19e3ff;
    static constexpr QRgb clippedColour = 0xffff3b1f;

    /// A logarithmic scale takes magnitudes, and needs 0 < low. A signed one runs from -high to high.
    explicit ColourScale(Map map = Map::Values, double low = 0, double high = 1, bool logarithmic = false);

    double low() const { return low_; }
    double high() const { return high_; }
    bool isLogarithmic() const { return logarithmic_; }
    bool isSigned() const { return signed_; }

    QRgb operator()(float value) const;
    /// The colour at a share, from 0 to 1, of the way along the scale.
    QRgb at(double share) const;

private:
    const std::array<QRgb, 256>* table_;
    double low_;
    double high_;
    bool logarithmic_;
    bool signed_;
    double origin_;
    double gain_;
};

}  // namespace etscope
