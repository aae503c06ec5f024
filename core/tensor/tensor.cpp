#include "core/tensor/tensor.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <tuple>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/tensor/decode.h"

namespace etscope {
namespace {

template <std::size_t Size>
void copyStrided(const std::uint8_t* from, std::int64_t stride, std::int64_t count, std::uint8_t* to) {
    for (std::int64_t i = 0; i < count; ++i) std::memcpy(to + i * Size, from + i * stride * Size, Size);
}

using StridedCopy = void (*)(const std::uint8_t*, std::int64_t, std::int64_t, std::uint8_t*);

StridedCopy stridedCopyFor(std::int64_t elementSize) {
    switch (elementSize) {
    case 1: return copyStrided<1>;
    case 2: return copyStrided<2>;
    case 4: return copyStrided<4>;
    default: return copyStrided<8>;
    }
}

/// Widens elements of four bits to a byte each. `first` and `stride` count half bytes.
void unpack(const std::uint8_t* from, Nibbles order, std::int64_t first, std::int64_t stride, std::int64_t count,
            std::uint8_t* to) {
    constexpr unsigned bits = 4;
    constexpr unsigned mask = 0xF;
    constexpr unsigned added = 8;
    const unsigned swapped = order == Nibbles::HighFirst ? 1 : 0;
    // Whole bytes in a row, written so that it is vectorised.
    const std::int64_t pairs = stride == 1 && first % 2 == 0 ? count / 2 : 0;
    const std::uint8_t* __restrict bytes = from + first / 2;
    for (std::int64_t i = 0; i < pairs; ++i) {
        const auto low = static_cast<std::uint8_t>((bytes[i] & mask) - added);
        const auto high = static_cast<std::uint8_t>((bytes[i] >> bits) - added);
        to[2 * i] = swapped ? high : low;
        to[2 * i + 1] = swapped ? low : high;
    }
    for (std::int64_t i = 2 * pairs; i < count; ++i) {
        const auto at = static_cast<std::uint64_t>(first + i * stride);
        const unsigned stored = from[at / 2] >> (bits * ((at % 2) ^ swapped)) & mask;
        to[i] = static_cast<std::uint8_t>(stored - added);
    }
}

}  // namespace

std::int64_t elementCount(std::span<const std::int64_t> shape) {
    if (shape.size() > limits::rank) fail("a tensor has {} axes, and the limit is {}", shape.size(), limits::rank);
    std::int64_t count = 1;
    bool empty = false;
    for (const std::int64_t size : shape) {
        if (size < 0) fail("the shape {} has a negative size", formatList(shape));
        if (size > limits::elements / count)
            fail("the shape {} is too large: the limit is 2^48 elements", formatList(shape));
        empty = empty || size == 0;
        count *= std::max<std::int64_t>(size, 1);
    }
    return empty ? 0 : count;
}

Shape rowMajorStrides(const Shape& shape) {
    return stridesForOrder(shape, {});
}

Shape stridesForOrder(const Shape& shape, std::span<const std::uint8_t> order) {
    elementCount(shape);
    if (!order.empty() && order.size() != shape.size()) fail("a memory order does not list every axis once");
    Shape strides(shape.size(), 0);
    std::int64_t stride = 1;
    for (std::size_t i = shape.size(); i-- > 0;) {
        const std::size_t axis = order.empty() ? i : order[i];
        if (axis >= shape.size() || strides[axis] != 0) fail("a memory order does not list every axis once");
        strides[axis] = stride;
        stride *= std::max<std::int64_t>(shape[axis], 1);
    }
    return strides;
}

Shape unravel(std::int64_t position, const Shape& shape) {
    Shape index(shape.size());
    for (std::size_t axis = shape.size(); axis-- > 0 && shape[axis] > 0;) {
        index[axis] = position % shape[axis];
        position /= shape[axis];
    }
    return index;
}

double Quantisation::largestScale() const {
    return *std::max_element(scales.begin(), scales.end());
}

Tensor::Tensor() = default;
Tensor::Tensor(const Tensor& other) = default;
Tensor::Tensor(Tensor&& other) noexcept = default;
Tensor& Tensor::operator=(const Tensor& other) = default;
Tensor& Tensor::operator=(Tensor&& other) noexcept = default;
Tensor::~Tensor() = default;

Tensor::Tensor(DType dtype, Shape shape, Shape strides) : dtype_(dtype), known_(true) {
    if (strides.empty()) strides = rowMajorStrides(shape);
    if (strides.size() != shape.size()) fail("the shape {} has {} strides", formatList(shape), strides.size());
    for (const std::int64_t stride : strides) {
        if (stride < 0 || stride > limits::elements) fail("the strides {} are impossible", formatList(strides));
    }
    if (dtype >= DType::Complex32 && dtype <= DType::Complex128) {
        dtype_ = dtype == DType::Complex32   ? DType::Float16
                 : dtype == DType::Complex64 ? DType::Float32
                                             : DType::Float64;
        for (std::int64_t& stride : strides) stride *= 2;
        complex_ = true;
        shape.push_back(2);
        strides.push_back(1);
    }
    count_ = elementCount(shape);
    std::int64_t last = 0;
    std::int64_t dense = 1;
    for (std::size_t axis = shape.size(); axis-- > 0 && count_ > 0;) {
        if (shape[axis] == 1) continue;
        if (strides[axis] > limits::elements / shape[axis]) fail("the strides {} are impossible", formatList(strides));
        last += (shape[axis] - 1) * strides[axis];
        rowMajor_ = rowMajor_ && strides[axis] == dense;
        dense *= shape[axis];
    }
    extent_ = count_ == 0 ? 0 : static_cast<std::uint64_t>(last + 1) * sizeOf(dtype_);
    if (!shape.empty()) axes_ = std::make_shared<const Axes>(Axes{std::move(shape), std::move(strides)});
}

Tensor Tensor::over(Bytes bytes, std::shared_ptr<const void> owner) const {
    Tensor result = *this;
    const bool fits = known_ && bytes.size() >= extent_;
    result.data_ = fits ? bytes.data() : nullptr;
    result.owner_ = fits ? std::move(owner) : nullptr;
    result.simulated_ = false;
    return result;
}

Tensor Tensor::packed(Nibbles order) const {
    if (order == Nibbles::None) return *this;
    Tensor result(DType::Int8, shape(), strides());
    result.nibbles_ = order;
    result.rowMajor_ = false;
    result.extent_ = (result.extent_ + 1) / 2;
    return result;
}

Tensor Tensor::overMemoryOf(const Tensor& other) const {
    Tensor result = over(other.bytes(), other.owner_);
    result.simulated_ = other.simulated_;
    return result;
}

Tensor Tensor::asSimulated() const {
    Tensor result = *this;
    result.simulated_ = true;
    return result;
}

Tensor Tensor::reshaped(const Shape& shape) const {
    if (shape == this->shape()) return *this;
    if (elementCount(shape) != count_) fail("{} cannot be viewed as {}", describe(), formatList(shape));
    if (rowMajor_ || !hasData()) return Tensor(dtype_, shape).overMemoryOf(*this).withQuantisation(quantisation_);
    std::vector<std::uint8_t> copy(static_cast<std::size_t>(count_) * sizeOf(dtype_));
    readRaw(0, count_, copy.data());
    const Tensor result = owning(dtype_, shape, std::move(copy)).withQuantisation(quantisation_);
    return simulated_ ? result.asSimulated() : result;
}

Tensor Tensor::restrided(Shape shape, Shape strides, std::int64_t offset) const {
    if (isPacked() && offset != 0) fail("a tensor of four bits cannot be viewed from its middle");
    const std::uint64_t skipped = std::min<std::uint64_t>(offset * sizeOf(dtype_), bytes().size());
    const Tensor result =
        Tensor(dtype_, std::move(shape), std::move(strides)).packed(nibbles_).over(bytes().subspan(skipped), owner_);
    return simulated_ ? result.asSimulated() : result;
}

Tensor Tensor::withQuantisation(std::shared_ptr<const Quantisation> quantisation) const {
    Tensor result = *this;
    result.quantisation_ = std::move(quantisation);
    return result;
}

void Tensor::readRaw(std::int64_t first, std::int64_t count, std::uint8_t* out) const {
    if (count <= 0) return;
    const auto size = static_cast<std::int64_t>(sizeOf(dtype_));
    if (rowMajor_) {
        std::memcpy(out, data_ + first * size, count * size);
        return;
    }
    if (rank() == 0) return unpack(data_, nibbles_, 0, 0, 1, out);
    const auto& [shape, strides] = axes();
    const StridedCopy copy = stridedCopyFor(size);
    std::array<std::int64_t, limits::rank> index{};
    std::int64_t offset = 0;
    for (int axis = rank() - 1; axis >= 0; --axis) {
        index[axis] = first % shape[axis];
        first /= shape[axis];
        offset += index[axis] * strides[axis];
    }
    const int inner = rank() - 1;
    while (count > 0) {
        const std::int64_t length = std::min(count, shape[inner] - index[inner]);
        if (isPacked()) {
            unpack(data_, nibbles_, offset, strides[inner], length, out);
        } else {
            copy(data_ + offset * size, strides[inner], length, out);
        }
        out += length * size;
        count -= length;
        index[inner] += length;
        offset += length * strides[inner];
        for (int axis = inner; axis > 0 && index[axis] == shape[axis]; --axis) {
            offset += strides[axis - 1] - shape[axis] * strides[axis];
            index[axis] = 0;
            ++index[axis - 1];
        }
    }
}

void Tensor::read(std::int64_t first, std::span<double> out) const {
    if (out.empty()) return;
    if (!data_) fail("{} has no data", describe());
    if (rowMajor_) {
        decode(dtype_, data_ + first * sizeOf(dtype_), out);
    } else {
        constexpr std::size_t batch = 1024;
        std::array<std::uint8_t, batch * 8> raw;  // NOLINT(*-member-init): filled before it is read
        for (std::size_t done = 0; done < out.size(); done += batch) {
            const auto part = out.subspan(done, std::min(batch, out.size() - done));
            readRaw(first + static_cast<std::int64_t>(done), std::ssize(part), raw.data());
            decode(dtype_, raw.data(), part);
        }
    }
    if (quantisation_) dequantise(*quantisation_, first, out);
}

double Tensor::at(std::int64_t position) const {
    double value = 0;
    read(position, {&value, 1});
    return value;
}

std::vector<double> Tensor::values() const {
    if (!hasData()) fail("{} has no data", describe());
    std::vector<double> result(count_);
    read(0, result);
    return result;
}

std::string Tensor::textAt(std::int64_t position) const {
    if (!hasData()) return "no data";
    if (quantisation_)
        return fmt::format("{} (stored {})", formatNumber(at(position), 6), withQuantisation(nullptr).textAt(position));
    if (dtype_ == DType::Bool) return at(position) != 0 ? "true" : "false";
    if (isFloat(dtype_)) {
        return formatNumber(at(position), static_cast<int>(std::ceil(infoOf(dtype_).precision * std::log10(2.0))) + 1);
    }
    if (sizeOf(dtype_) < 8) return std::to_string(static_cast<std::int64_t>(at(position)));
    std::array<std::uint8_t, 8> raw{};
    readRaw(position, 1, raw.data());
    return dtype_ == DType::Int64 ? std::to_string(load<std::int64_t>(raw.data()))
                                  : std::to_string(load<std::uint64_t>(raw.data()));
}

std::string Tensor::describe() const {
    return known_ ? std::string(nameOf(dtype_)) + formatList(shape()) : "an unknown tensor";
}

bool Tensor::Axes::operator<(const Axes& other) const {
    return std::tie(shape, strides) < std::tie(other.shape, other.strides);
}

Tensor AxesPool::share(Tensor tensor) {
    if (tensor.axes_) tensor.axes_ = *known_.insert(tensor.axes_).first;
    return tensor;
}

bool identical(const Tensor& a, const Tensor& b) {
    return a.hasData() && b.hasData() && a.dtype() == b.dtype() && a.shape() == b.shape() && a.nibbles_ == b.nibbles_ &&
           (a.strides() == b.strides() || (a.isRowMajor() && b.isRowMajor())) && asText(a.bytes()) == asText(b.bytes());
}

std::uint64_t contentHash(const Tensor& tensor) {
    std::uint64_t hash =
        mixHash(std::hash<std::string_view>()(asText(tensor.bytes())), static_cast<int>(tensor.dtype()));
    for (const std::int64_t size : tensor.shape()) hash = mixHash(hash, size);
    return hash;
}

}  // namespace etscope
