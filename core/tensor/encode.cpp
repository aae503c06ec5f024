#include "core/tensor/encode.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace etscope {
namespace {

template <typename T>
std::optional<Tensor> encodedWith(DType dtype, const Tensor& tensor) {
    std::vector<T> elements;
    for (const double value : tensor.values()) {
        if constexpr (std::is_integral_v<T>) {
            const double beyond = std::ldexp(1.0, std::numeric_limits<T>::digits);
            if (!(value >= static_cast<double>(std::numeric_limits<T>::lowest()) && value < beyond))
                return std::nullopt;
            elements.push_back(static_cast<T>(value));
        } else {
            elements.push_back(static_cast<T>(roundTo(dtype, value)));
        }
    }
    return Tensor::owning(dtype, tensor.shape(), std::move(elements));
}

}  // namespace

std::optional<Tensor> encodedAs(DType dtype, const Tensor& tensor) {
    switch (dtype) {
    case DType::Float64: return encodedWith<double>(dtype, tensor);
    case DType::Float32: return encodedWith<float>(dtype, tensor);
    case DType::Float16: return encodedWith<Eigen::half>(dtype, tensor);
    case DType::BFloat16: return encodedWith<Eigen::bfloat16>(dtype, tensor);
    case DType::Int64: return encodedWith<std::int64_t>(dtype, tensor);
    case DType::Int32: return encodedWith<std::int32_t>(dtype, tensor);
    case DType::Int16: return encodedWith<std::int16_t>(dtype, tensor);
    case DType::Int8: return encodedWith<std::int8_t>(dtype, tensor);
    case DType::UInt8:
    case DType::Bool: return encodedWith<std::uint8_t>(dtype, tensor);
    default: return std::nullopt;
    }
}

std::optional<Tensor> exactlyAs(DType dtype, const Tensor& tensor) {
    const std::optional<Tensor> encoded = encodedAs(dtype, tensor);
    if (!encoded) return std::nullopt;
    const auto isSame = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
    return std::ranges::equal(tensor.values(), encoded->values(), isSame) ? encoded : std::nullopt;
}

std::vector<std::uint8_t> memoryOrderOf(const Tensor& tensor) {
    std::vector<std::uint8_t> order(tensor.rank());
    std::iota(order.begin(), order.end(), 0);
    if (tensor.isRowMajor()) return order;
    // Of two axes with one stride, the inner one has the size 1.
    std::ranges::stable_sort(order, std::greater(), [&](std::uint8_t axis) {
        return std::pair(tensor.strides()[axis], tensor.shape()[axis] > 1);
    });
    return order;
}

Tensor inOrderOf(const Tensor& model, const Tensor& tensor) {
    const std::vector<std::uint8_t> order = memoryOrderOf(model);
    Shape shape;
    Shape strides;
    for (const std::uint8_t axis : order) {
        shape.push_back(tensor.shape()[axis]);
        strides.push_back(tensor.strides()[axis]);
    }
    const Tensor layout(tensor.dtype(), tensor.shape(), stridesForOrder(tensor.shape(), order));
    return layout.overMemoryOf(tensor.restrided(shape, strides).reshaped({tensor.count()}));
}

}  // namespace etscope
