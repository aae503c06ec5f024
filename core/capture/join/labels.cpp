#include "core/capture/join/labels.h"

#include <cmath>

#include "core/base/error.h"
#include "core/base/output.h"
#include "core/base/text.h"
#include "core/formats/tensors/npy.h"
#include "core/formats/text/text_file.h"

namespace etscope {
namespace {

/// NumPy's savetxt writes whole numbers as "3.000e+00".
Tensor labelsInText(Bytes bytes) {
    const std::string text = readText(bytes);
    std::vector<double> labels;
    int number = 0;
    for (const std::string_view line : split(text, '\n')) {
        ++number;
        if (trimmed(line).empty()) continue;
        const std::optional<double> label = parseReal(trimmed(line));
        if (!label) fail("line {} is not the number of a class", number);
        labels.push_back(*label);
    }
    const Shape shape = {std::ssize(labels)};
    return Tensor::owning(DType::Float64, shape, std::move(labels));
}

}  // namespace

void addLabels(Capture& capture, const Tensor& array, const Path& file) {
    if (array.count() == 0) fail("{}: it holds no labels.", file.string());
    for (const double label : array.values()) {
        if (label != std::trunc(label) || std::abs(label) > INT32_MAX)
            fail("{}: the label {} is not the number of a class.", file.string(), formatNumber(label));
        capture.labels.push_back(static_cast<std::int64_t>(label));
    }
    capture.labelsFile = file;
}

void loadLabels(Capture& capture, const Path& path) {
    const FileHandle file = mapFile(path);
    noteInput(path);
    Tensor array;
    try {
        array = looksLikeNpy(file->bytes()) ? readNpy(file->bytes(), file) : labelsInText(file->bytes());
    } catch (const Error& error) {
        fail("{}: {}.", path.string(), error.what());
    }
    capture.labels.clear();
    addLabels(capture, array, path);
}

}  // namespace etscope
