#include "core/compare/scores.h"

#include <algorithm>
#include <cmath>

#include "core/base/parallel.h"
#include "core/tensor/decode.h"
#include "core/tensor/score_kernel.h"

namespace etscope {
namespace {

std::size_t firstAbove(std::span<const double> scores, std::size_t first, double least) {
    while (first < scores.size() && !(scores[first] > least)) ++first;
    return first;
}
using etscope::firstAbove;

/// So many of the best choices are compared, for Agreement::top5.
constexpr std::size_t topChoiceCount = 5;

/// The indices of the best scores, best first. Ties go to the lower index, and NaN comes last.
template <typename Real>
std::vector<std::int64_t> bestChoices(std::span<const Real> scores) {
    const auto scoreAt = [&](std::size_t i) -> Real { return std::isnan(scores[i]) ? -INFINITY : scores[i]; };
    std::vector<std::int64_t> best;
    best.reserve(topChoiceCount + 1);
    for (std::size_t i = 0; i < scores.size();
         i = best.size() < topChoiceCount ? i + 1 : firstAbove(scores, i + 1, scoreAt(best.back()))) {
        best.insert(std::ranges::find_if(best, [&](std::int64_t other) { return scoreAt(i) > scoreAt(other); }), i);
        best.resize(std::min(best.size(), topChoiceCount));
    }
    return best;
}

/// KL(softmax(a) || softmax(b)), given the largest of each. Written so that nearly equal scores lose no digits.
double divergence(std::span<const double> a, std::span<const double> b, double topA, double topB) {
    constexpr double seriesBelow = 1e-3;
    double total = 0;
    double gaps = 0;
    double growth = 0;
    for (std::size_t i = 0; i < a.size(); ++i) {
        const double weight = std::exp(a[i] - topA);
        const double gap = (b[i] - topB) - (a[i] - topA);
        total += weight;
        if (weight == 0 || gap > 1) {
            growth += std::exp(b[i] - topB) - weight;
        } else {
            growth += weight * (std::abs(gap) < seriesBelow ? gap * (1 + gap * (0.5 + gap / 6)) : std::expm1(gap));
        }
        if (weight != 0) gaps += weight * gap;
    }
    return std::log1p(growth / total) - gaps / total;
}

struct PositionScore {
    std::int64_t reference = 0;
    std::int64_t target = 0;
    std::int64_t overlap = 0;
    double kl = 0;
};

template <typename Real>
PositionScore scoreOf(std::span<const Real> a, std::span<const Real> b,
                      double (*kl)(std::span<const Real>, std::span<const Real>, Real, Real)) {
    const auto wanted = bestChoices(a);
    const bool same = std::memcmp(a.data(), b.data(), a.size_bytes()) == 0;
    const auto found = same ? wanted : bestChoices(b);
    return {wanted[0], found[0],
            std::ranges::count_if(found, [&](std::int64_t choice) { return std::ranges::count(wanted, choice) > 0; }),
            same ? 0 : kl(a, b, a[wanted[0]], b[found[0]])};
}

/// One position's scores at a time.
class ScoreReader {
public:
    explicit ScoreReader(const Tensor& tensor) : tensor_(tensor), choices_(tensor.shape().back()) {}

    /// Small tensors take no time anyway, so they keep every digit.
    bool suitsFloat32() const {
        constexpr std::int64_t fewestChoices = 64;
        constexpr std::int64_t fewestElements = 1 << 15;
        return decodesToFloat(tensor_.dtype()) && !tensor_.quantisation() && choices_ >= fewestChoices &&
               tensor_.count() >= fewestElements;
    }
    std::span<const double> doubles(std::int64_t position) {
        doubles_.resize(choices_);
        tensor_.read(position * choices_, doubles_);
        return doubles_;
    }
    std::span<const float> floats(std::int64_t position) {
        const std::uint8_t* bytes = tensor_.bytes().data();
        if (tensor_.dtype() == DType::Float32 && tensor_.isRowMajor() &&
            reinterpret_cast<std::uintptr_t>(bytes) % alignof(float) == 0)
            return {reinterpret_cast<const float*>(bytes) + position * choices_, static_cast<std::size_t>(choices_)};
        doubles(position);
        floats_.assign(doubles_.begin(), doubles_.end());
        return floats_;
    }

private:
    const Tensor& tensor_;
    std::int64_t choices_;
    std::vector<double> doubles_;
    std::vector<float> floats_;
};

}  // namespace

bool looksLikeScores(const Tensor& tensor) {
    constexpr std::int64_t mostChoices = 1 << 20;
    constexpr std::int64_t mostScores = 128 * mostChoices;
    return tensor.isReal() && tensor.rank() >= 1 && tensor.rank() <= 3 && tensor.count() > 0 &&
           tensor.shape().back() >= 2 && tensor.shape().back() <= mostChoices && tensor.count() <= mostScores;
}

Agreement agreementOf(const Tensor& reference, const Tensor& target) {
    constexpr std::int64_t scoresPerTask = 1 << 18;
    const std::int64_t choices = target.shape().back();
    Agreement result{target.count() / choices};
    const std::int64_t perTask = std::max<std::int64_t>(1, scoresPerTask / choices);
    std::vector<PositionScore> positions(result.positions);
    parallelFor((result.positions + perTask - 1) / perTask, [&](std::size_t task) {
        ScoreReader a(reference);
        ScoreReader b(target);
        const bool quick = a.suitsFloat32() && b.suitsFloat32();
        const auto first = static_cast<std::int64_t>(task) * perTask;
        for (std::int64_t position = first; position < std::min(first + perTask, result.positions); ++position) {
            PositionScore& score = positions[position];
            if (quick) score = scoreOf(a.floats(position), b.floats(position), quickDivergence);
            if (!quick || !std::isfinite(score.kl))
                score = scoreOf(a.doubles(position), b.doubles(position), divergence);
            if (score.kl < 0) score.kl = 0;
        }
    });
    double overlap = 0;
    for (const PositionScore& score : positions) {
        overlap += static_cast<double>(score.overlap);
        result.kl += score.kl;
        if (score.reference == score.target) {
            ++result.top1;
        } else if (result.firstDifference < 0) {
            result.firstDifference = &score - positions.data();
            result.referenceChoice = score.reference;
            result.targetChoice = score.target;
        }
    }
    const auto count = static_cast<double>(result.positions);
    result.top1 /= count;
    result.kl /= count;
    if (choices > std::int64_t{topChoiceCount}) result.top5 = overlap / double{topChoiceCount} / count;
    return result;
}

}  // namespace etscope
