#include "core/image/digest.h"

#include <algorithm>
#include <cmath>

#include "core/base/text.h"

namespace etscope {

std::optional<int> colourAxisOf(const Shape& shape) {
    const int rank = static_cast<int>(shape.size());
    if (rank < 3) return std::nullopt;
    if (shape[rank - 3] == 3 && std::min(shape[rank - 2], shape[rank - 1]) > 3) return rank - 3;
    if (shape[rank - 1] == 3 && std::min(shape[rank - 3], shape[rank - 2]) > 3) return rank - 1;
    return std::nullopt;
}

ColourPicture colourPictureOf(const Tensor& tensor, std::int64_t position, double low, double high) {
    constexpr std::int64_t longestSide = 1024;
    constexpr std::uint32_t nanMagenta = 0xffff2bd6;
    const Shape& shape = tensor.shape();
    const bool planar = colourAxisOf(shape) == tensor.rank() - 3;
    const std::int64_t height = shape[tensor.rank() - (planar ? 2 : 3)];
    const std::int64_t width = shape[tensor.rank() - (planar ? 1 : 2)];
    const std::int64_t first = position - position % (3 * height * width);
    const std::int64_t step = (std::max(width, height) + longestSide - 1) / longestSide;
    ColourPicture picture{static_cast<int>((width + step - 1) / step), static_cast<int>((height + step - 1) / step)};
    for (std::int64_t y = 0; y < height; y += step) {
        for (std::int64_t x = 0; x < width; x += step) {
            std::uint32_t pixel = 0xff;
            bool broken = false;
            for (int channel = 0; channel < 3; ++channel) {
                const double value =
                    tensor.at(first + (planar ? (channel * height + y) * width + x : (y * width + x) * 3 + channel));
                const double share = (value - low) / (high - low);
                broken = broken || std::isnan(value);
                pixel =
                    pixel << 8U | (share > 0 ? static_cast<std::uint32_t>(std::lround(255 * std::min(share, 1.0))) : 0);
            }
            picture.pixels.push_back(broken ? nanMagenta : pixel);
        }
    }
    return picture;
}

std::vector<ChoiceScore> topScores(const Tensor& tensor, std::int64_t position, std::size_t count) {
    const std::int64_t length = tensor.rank() == 0 ? 1 : tensor.shape().back();
    std::vector<double> values(length);
    tensor.read(position - position % length, values);
    std::vector<ChoiceScore> scores;
    double sum = 0;
    for (std::int64_t i = 0; i < length; ++i) {
        scores.push_back({i, values[i]});
        sum += values[i];
    }
    // NaN comes first, as it needs to be seen.
    const auto end = scores.begin() + static_cast<std::ptrdiff_t>(std::min(count, scores.size()));
    std::partial_sort(scores.begin(), end, scores.end(), [](const ChoiceScore& a, const ChoiceScore& b) {
        return std::tuple(std::isnan(a.value), std::isnan(a.value) ? 0 : a.value, -a.index) >
               std::tuple(std::isnan(b.value), std::isnan(b.value) ? 0 : b.value, -b.index);
    });
    scores.erase(end, scores.end());
    constexpr double largestGapFromOne = 0.02;
    const bool areProbabilities = std::abs(sum - 1) < largestGapFromOne && std::ranges::min(values) >= 0;
    double total = 0;
    for (const double value : values) total += std::exp(value - scores[0].value);
    for (ChoiceScore& score : scores)
        score.probability = areProbabilities ? score.value : std::exp(score.value - scores[0].value) / total;
    return scores;
}

std::vector<std::string> readLabels(const Path& path) {
    const MappedFile file(path);
    std::vector<std::string> labels;
    std::string_view text = asText(file.bytes());
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    for (const std::string_view line : split(text, '\n')) labels.push_back(printable(trimmed(line)));
    return labels;
}

}  // namespace etscope
