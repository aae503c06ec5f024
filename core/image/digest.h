#pragma once

#include "core/base/file.h"
#include "core/tensor/tensor.h"

// Forms of a tensor other than the heatmap.
namespace etscope {

struct ColourPicture {
    int width = 0;
    int height = 0;
    std::vector<std::uint32_t> pixels;  ///< 0xffRRGGBB, row by row
};

/// The axis of length 3 that stands before or after the two of a plane; none if it is no colour picture.
std::optional<int> colourAxisOf(const Shape& shape);
/// The picture that holds the element at `position`, with values from `low` to `high` as black to full. A large one
/// keeps only every few pixels. NaN is magenta.
ColourPicture colourPictureOf(const Tensor& tensor, std::int64_t position, double low, double high);

struct ChoiceScore {
    std::int64_t index = 0;
    double value = 0;
    double probability = 0;  ///< the value itself if they already sum to 1, else its softmax
};

/// The best of the scores along the last axis that hold the element at `position`, the best first.
std::vector<ChoiceScore> topScores(const Tensor& tensor, std::int64_t position, std::size_t count);
/// One name on each line. Throws an Error.
std::vector<std::string> readLabels(const Path& path);

}  // namespace etscope
