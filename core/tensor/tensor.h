#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/base/bytes.h"
#include "core/tensor/dtype.h"

namespace etscope {

using Shape = std::vector<std::int64_t>;

/// The product of the sizes. Throws an Error for a negative size, or a rank or count beyond the limits.
std::int64_t elementCount(std::span<const std::int64_t> shape);
Shape rowMajorStrides(const Shape& shape);
/// Strides for axes listed from outermost to innermost in memory. An empty order is row-major.
/// Throws an Error if the order is not a permutation of the axes.
Shape stridesForOrder(const Shape& shape, std::span<const std::uint8_t> order);
/// The index along each axis of the element at a row-major position.
Shape unravel(std::int64_t position, const Shape& shape);

/// real = (stored - zero point) x scale, with one pair in all, or one for each run of `period` elements, cyclically.
struct Quantisation {
    std::vector<double> scales;
    std::vector<double> zeroPoints;
    std::int64_t period = 1;

    double largestScale() const;
};

/// How a byte holds two elements of four bits, each stored with 8 added.
enum class Nibbles : std::uint8_t { None, LowFirst, HighFirst };

/// A strided view of bytes that something else owns, usually a mapped file. Copies are cheap.
/// It may describe a tensor whose bytes are not available: test hasData() before reading.
class Tensor {
public:
    /// A tensor of which nothing is known, not even its shape.
    Tensor();
    /// Describes a tensor; no strides means row-major. Throws an Error for impossible sizes or strides.
    /// A complex tensor becomes a real one with a last axis of 2.
    Tensor(DType dtype, Shape shape, Shape strides = {});

    // Not inline: so many types hold tensors that compiling these again in each would slow the build.
    Tensor(const Tensor& other);
    Tensor(Tensor&& other) noexcept;
    Tensor& operator=(const Tensor& other);
    Tensor& operator=(Tensor&& other) noexcept;
    ~Tensor();

    /// A row-major tensor that owns its elements. T must have the dtype's representation.
    template <typename T>
    static Tensor owning(DType dtype, Shape shape, std::vector<T> elements) {
        auto store = std::make_shared<const std::vector<T>>(std::move(elements));
        const Bytes bytes(reinterpret_cast<const std::uint8_t*>(store->data()), store->size() * sizeof(T));
        return Tensor(dtype, std::move(shape)).over(bytes, store);
    }
    static Tensor scalar(double value) { return owning(DType::Float64, {}, std::vector{value}); }
    static Tensor scalar(std::int64_t value) { return owning(DType::Int64, {}, std::vector{value}); }
    static Tensor scalar(bool value) { return owning(DType::Bool, {}, std::vector<std::uint8_t>{value}); }

    /// This description over the start of `bytes`, which `owner` keeps alive. If they are too few it has no data.
    Tensor over(Bytes bytes, std::shared_ptr<const void> owner) const;
    /// A description of int8, whose strides then count half bytes. Reading it unpacks the elements.
    Tensor packed(Nibbles order) const;
    /// This description over the memory of `other`.
    Tensor overMemoryOf(const Tensor& other) const;
    /// This tensor's elements in row-major order under another shape. Copies only if the view is not row-major.
    Tensor reshaped(const Shape& shape) const;
    /// This tensor's bytes with other sizes and strides, starting `offset` elements in.
    Tensor restrided(Shape shape, Shape strides, std::int64_t offset = 0) const;
    /// With these parameters, reading gives real values; with none, the stored integers.
    Tensor withQuantisation(std::shared_ptr<const Quantisation> quantisation) const;

    /// This tensor, marked as worked out by etscope: no file holds it. Views of it keep the mark.
    Tensor asSimulated() const;

    bool isSimulated() const { return simulated_; }
    /// Whether it was described with a complex dtype, so that its last axis is the real and the imaginary part.
    bool isComplex() const { return complex_; }
    DType dtype() const { return dtype_; }
    const Shape& shape() const { return axes().shape; }
    const Shape& strides() const { return axes().strides; }
    int rank() const { return static_cast<int>(shape().size()); }
    std::int64_t count() const { return count_; }
    bool isKnown() const { return known_; }
    bool hasData() const { return data_ != nullptr || count_ == 0; }
    Nibbles nibbles() const { return nibbles_; }
    bool isPacked() const { return nibbles_ != Nibbles::None; }
    /// Never true of a packed tensor, whose bytes are not its elements.
    bool isRowMajor() const { return rowMajor_; }
    const std::shared_ptr<const Quantisation>& quantisation() const { return quantisation_; }
    /// Whether it holds floats, or integers that stand for real numbers.
    bool isReal() const { return isFloat(dtype_) || quantisation_; }
    /// The bytes from the first element to the end of the last one in memory.
    std::uint64_t extent() const { return extent_; }
    Bytes bytes() const { return data_ ? Bytes(data_, extent_) : Bytes(); }

    /// The element at a row-major position.
    double at(std::int64_t position) const;
    /// Decodes consecutive row-major positions.
    void read(std::int64_t first, std::span<double> out) const;
    /// Copies the stored bytes of consecutive row-major positions.
    void readRaw(std::int64_t first, std::int64_t count, std::uint8_t* out) const;
    std::vector<double> values() const;
    /// The element as text: integers exactly, floats with the digits that their dtype can tell apart.
    std::string textAt(std::int64_t position) const;
    /// "float32[1, 3, 16, 16]".
    std::string describe() const;

private:
    friend class AxesPool;
    friend bool identical(const Tensor& a, const Tensor& b);

    struct Axes {
        Shape shape;
        Shape strides;

        bool operator<(const Axes& other) const;
    };

    const Axes& axes() const {
        static const Axes none;
        return axes_ ? *axes_ : none;
    }

    DType dtype_ = DType::Float32;
    Nibbles nibbles_ = Nibbles::None;
    bool known_ = false;
    bool rowMajor_ = true;
    bool simulated_ = false;
    bool complex_ = false;
    std::shared_ptr<const Axes> axes_;  ///< null if there are none
    std::int64_t count_ = 1;
    std::uint64_t extent_ = 4;
    const std::uint8_t* data_ = nullptr;
    std::shared_ptr<const void> owner_;
    std::shared_ptr<const Quantisation> quantisation_;
};

/// Has tensors with equal shapes and strides share one copy of them. A long recording has few kinds among millions.
class AxesPool {
public:
    Tensor share(Tensor tensor);

private:
    struct ByContent {
        bool operator()(const auto& a, const auto& b) const { return *a < *b; }
    };

    std::set<std::shared_ptr<const Tensor::Axes>, ByContent> known_;
};

/// Whether both have data, with the same dtype, shape, layout and bytes.
bool identical(const Tensor& a, const Tensor& b);
/// A hash of the dtype, shape and bytes.
std::uint64_t contentHash(const Tensor& tensor);

}  // namespace etscope
