#include "core/capture/join/given_arrays.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/output.h"
#include "core/base/text.h"
#include "core/capture/tensor_capture.h"
#include "core/formats/tensors/npy.h"
#include "core/tensor/encode.h"

namespace etscope {
namespace {

Port otherPort(Port port) {
    return port == Port::Input ? Port::Output : Port::Input;
}

Tensor tensorOfRaw(const FileHandle& file, const ProgramValue& planned) {
    const Tensor& wanted = planned.tensor;
    const Bytes bytes = file->bytes();
    if (bytes.size() == wanted.extent()) return wanted.over(bytes, file);
    const std::size_t width = sizeOf(wanted.dtype());
    const auto shape = onlyShapeOf(static_cast<std::int64_t>(bytes.size() / width), wanted);
    if (planned.sizes == ProgramValue::Sizes::Fixed || bytes.size() % width != 0 || bytes.size() > wanted.extent())
        fail("it is not a .npy file, and has {} bytes where {} needs {}", bytes.size(), wanted.describe(),
             wanted.extent());
    if (!shape) fail("its sizes, at most {}, cannot be told from raw bytes; save it as .npy", wanted.describe());
    return Tensor(wanted.dtype(), *shape).over(bytes, file);
}

}  // namespace

bool isNamedAs(Port port, std::string_view name) {
    const std::string lower = lowerCase(name);
    const std::string_view word = std::string_view(lower).substr(0, lower.find_first_of("0123456789_-. "));
    return isOneOf(word, port == Port::Input ? "in input inputs" : "out output outputs");
}

bool isTensorFile(const Path& file) {
    return isOneOf(lowerCase(file.extension().string()), ".npy .npz .bin .raw");
}

std::vector<Path> tensorFilesIn(const std::vector<Path>& paths, Port port) {
    const auto belongs = [&](const Path& file) {
        return isTensorFile(file) && !isNamedAs(otherPort(port), file.filename().string());
    };
    std::vector<Path> files;
    for (const Path& path : paths) {
        if (!isFolder(path)) {
            files.push_back(path);
            continue;
        }
        const std::size_t before = files.size();
        std::ranges::copy_if(filesIn(path), std::back_inserter(files), belongs);
        for (const Path& folder : foldersIn(path))
            std::ranges::copy_if(filesIn(folder), std::back_inserter(files), belongs);
        if (files.size() == before)
            fail("{}: it holds no .npy, .npz, .bin or .raw file to take {} from.", path.string(),
                 port == Port::Input ? "inputs" : "outputs");
    }
    return files;
}

std::vector<GivenArray> arraysIn(const FileHandle& file, Port port, Findings& findings) {
    noteInput(file->path());
    const Bytes bytes = file->bytes();
    std::vector<GivenArray> arrays;
    try {
        if (looksLikeNpz(bytes)) {
            Listing listing;
            const NamedTensors tensors = readNpz(bytes, &listing, file);
            if (tensors.empty()) fail("it holds no arrays of numbers");
            for (const std::string& member : listing.order) arrays.push_back({file, member, tensors.at(member)});
        } else {
            arrays.push_back({file, "", looksLikeNpy(bytes) ? readNpy(bytes, file) : Tensor()});
        }
    } catch (const Error& error) {
        fail("{}: {}.", file->path().string(), error.what());
    }
    // One file may hold the inputs and the outputs.
    const auto isOther = [&](const GivenArray& array) { return isNamedAs(otherPort(port), array.member); };
    if (!std::ranges::all_of(arrays, isOther)) std::erase_if(arrays, isOther);
    if (const std::optional<Finding> finding = furtherArraysIn(*file)) findings.push_back(*finding);
    return arrays;
}

std::optional<Shape> onlyShapeOf(std::int64_t count, const Tensor& bound) {
    Shape shape = bound.shape();
    const auto isLong = [](std::int64_t size) { return size > 1; };
    if (std::ranges::count_if(shape, isLong) != 1 || count > bound.count()) return std::nullopt;
    *std::ranges::find_if(shape, isLong) = count;
    return shape;
}

std::vector<Tensor> tensorsIn(const GivenArray& array, const ProgramValue& planned, Port port) {
    if (!array.tensor.isKnown()) return {tensorOfRaw(array.file, planned)};
    const Tensor& wanted = planned.tensor;
    // NumPy has no bfloat16, so that is saved as float32.
    const bool isWidened = wanted.dtype() == DType::BFloat16 && array.tensor.dtype() == DType::Float32;
    const Tensor given = isWidened ? exactlyAs(wanted.dtype(), array.tensor).value_or(array.tensor) : array.tensor;
    const auto fits = [&](const Shape& shape) {
        if (planned.sizes == ProgramValue::Sizes::Fixed) return shape == wanted.shape();
        return std::ssize(shape) == wanted.rank() && (shape.empty() || shape[0] <= wanted.shape()[0]);
    };
    if (!wanted.isKnown() || (given.dtype() == wanted.dtype() && fits(given.shape()))) return {given};

    Shape shape = given.shape();
    Shape strides = given.strides();
    std::int64_t rows = 1;
    if (given.rank() == wanted.rank() + 1) {
        shape.erase(shape.begin());
        strides.erase(strides.begin());
    } else if (given.rank() == wanted.rank() && given.rank() > 0) {
        rows = planned.sizes == ProgramValue::Sizes::Fixed ? wanted.shape()[0] : 1;
        shape[0] = rows;
    }
    if (given.dtype() != wanted.dtype() || !fits(shape) || given.count() == 0 || rows == 0 ||
        given.shape()[0] % rows != 0)
        fail("it holds {}, and the method {} {}", given.describe(), port == Port::Input ? "takes" : "gives",
             wanted.describe());
    std::vector<Tensor> tensors;
    for (std::int64_t row = 0; row < given.shape()[0]; row += rows)
        tensors.push_back(given.restrided(shape, strides, row * given.strides()[0]));
    return tensors;
}

}  // namespace etscope
