#include "core/replay/case_sketches.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/formats/executorch/bundle.h"

namespace etscope {
namespace {

constexpr std::size_t sketchedElements = 1024;

/// The elements of a tensor that are compared; empty unless all of them are finite.
std::vector<double> finiteStartOf(const Tensor& tensor) {
    std::vector<double> values(tensor.hasData() ? std::min(tensor.count(), comparedElements) : 0);
    tensor.read(0, values);
    if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) values.clear();
    return values;
}

/// Adds up the absolute differences of the first `most` elements. It stops early once the sum is above `limit`.
double sumOfGaps(std::span<const double> a, std::span<const double> b, std::size_t most, double limit) {
    double sum = 0;
    const std::size_t count = std::min({a.size(), b.size(), most});
    for (std::size_t i = 0; i < count && sum <= limit; ++i) sum += std::abs(a[i] - b[i]);
    return sum;
}

}  // namespace

double spreadOf(std::span<const double> values) {
    constexpr double leastShareOfMean = 0.02;
    constexpr double leastSpread = 1e-300;
    const auto size = static_cast<double>(values.size());
    const double mean = std::accumulate(values.begin(), values.end(), 0.0) / size;
    double spread = 0;
    for (const double value : values) spread += std::abs(value - mean) / size;
    return std::max({spread, leastShareOfMean * std::abs(mean), leastSpread});
}

CaseSketches::CaseSketches(const TestSuite& suite) {
    for (const TestCase& testCase : suite.cases) {
        Sketch& sketch = sketches_.emplace_back();
        const std::vector<double> start =
            testCase.expected.empty() ? std::vector<double>() : finiteStartOf(testCase.expected[0].tensor);
        if (start.empty()) continue;
        sketch.unit = spreadOf(start) * static_cast<double>(start.size());
        sketch.start.assign(start.data(), start.data() + std::min(start.size(), sketchedElements));
    }
}

int CaseSketches::nearest(const Run& run) const {
    constexpr std::size_t elementsForHint = 64;
    const std::vector<double> own = run.outputs.empty() ? std::vector<double>() : finiteStartOf(run.outputs[0]);
    int best = 0;
    double least = INFINITY;
    for (int index = 0; index < std::ssize(sketches_); ++index) {
        const double gap = sumOfGaps(sketches_[index].start, own, elementsForHint, least);
        if (gap < least && !sketches_[index].start.empty()) {
            best = index;
            least = gap;
        }
    }
    return best;
}

std::vector<int> CaseSketches::within(const Run& run, double limit) const {
    constexpr double slackOfLimit = 1.001;
    const std::vector<double> own = run.outputs.empty() ? std::vector<double>() : finiteStartOf(run.outputs[0]);
    std::vector<int> near;
    for (int index = 0; index < std::ssize(sketches_); ++index) {
        const double most = slackOfLimit * limit * sketches_[index].unit;
        if (!(sumOfGaps(sketches_[index].start, own, sketchedElements, most) > most)) near.push_back(index);
    }
    return near;
}

}  // namespace etscope
