#pragma once

#include <functional>
#include <vector>

#include "core/ops/families/families.h"

// For pooling and resampling, which work on the last one to three axes.
namespace etscope {

/// The input positions that one output position draws on.
struct Window {
    std::vector<std::int64_t> taps;
    std::vector<double> weights;  ///< of an interpolation
    double extent = 1;            ///< of an average, with the padding
    double doubt = 0;             ///< of an interpolation: how far its weights may be off
};

/// An input and its result, as planes of their last few axes.
class Planes {
public:
    Planes(const Array& from, Shape to, int spatial);
    /// The number of axes is the digit in the op's name, as in "max_pool2d".
    Planes(const Call& call, std::string_view name);

    int axes() const { return axes_; }
    std::int64_t inputSize(int axis) const { return input.shape[input.rank() - axes_ + axis]; }
    std::int64_t outputSize(int axis) const { return shape[input.rank() - axes_ + axis]; }

    using WindowAt = std::function<Window(int axis, std::int64_t position)>;
    /// Gets consecutive results from `at` on, with their plane of the input, and the window of each within it.
    using Visit = std::function<void(std::int64_t at, const double* plane, std::span<const Window> windows)>;
    /// Visits every result, perhaps on several threads. Its window is the product of those along each axis.
    void forEach(const WindowAt& windowAt, const Visit& visit) const;

    const Array& input;
    Shape shape;

private:
    int axes_;
};

/// The windows of a kernel that slides by the call's stride, padding and dilation.
Planes::WindowAt slidingWindows(const Call& call, const Planes& planes);
/// The largest element of each window, and its position in the plane.
Results maximaOf(const Planes& planes, const Planes::WindowAt& windowAt, bool withIndices);
/// The sum of each window over `divisor`, or if that is 0 over its extent or its number of taps.
Array averagesOf(const Planes& planes, const Planes::WindowAt& windowAt, const Rounding& rounding, bool countPadding,
                 double divisor = 0);

}  // namespace etscope
