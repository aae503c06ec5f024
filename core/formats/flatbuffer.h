#pragma once

#include <flatbuffers/flatbuffers.h>

#include <algorithm>
#include <string>
#include <vector>

#include "core/base/bytes.h"
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/tensor/tensor.h"

// What the FlatBuffer readers share. Only their source files include this.
namespace etscope {

/// Whether the verifier accepts `bytes` as a buffer whose root is a Root. `bytes` must be 8-aligned.
template <typename Root>
bool verifies(Bytes bytes, bool sizePrefixed = false) {
    if (bytes.size() < 12 || bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) return false;
    // A table and the offset that leads to it take 8 bytes, so more tables than this means shared ones.
    const auto tables = static_cast<flatbuffers::uoffset_t>(bytes.size() / 4 + 64);
    constexpr flatbuffers::uoffset_t deepestTable = 64;
    flatbuffers::Verifier verifier(bytes.data(), bytes.size(), deepestTable, tables);
    return sizePrefixed ? verifier.VerifySizePrefixedBuffer<Root>(nullptr) : verifier.VerifyBuffer<Root>(nullptr);
}

[[noreturn]] inline void failUnverified() {
    fail("it is damaged or cut short: its tables fail the FlatBuffers verifier");
}

/// A copy that is aligned as the verifier wants it, for a buffer that lies anywhere within another file.
class AlignedCopy {
public:
    explicit AlignedCopy(Bytes bytes) : words_(bytes.size() / 8 + 1), size_(bytes.size()) {
        std::copy(bytes.begin(), bytes.end(), reinterpret_cast<std::uint8_t*>(words_.data()));
    }
    Bytes bytes() const { return {reinterpret_cast<const std::uint8_t*>(words_.data()), size_}; }

private:
    std::vector<std::uint64_t> words_;
    std::size_t size_;
};

template <typename T>
std::uint32_t lengthOf(const flatbuffers::Vector<T>* vector) {
    return vector ? vector->size() : 0;
}

/// Calls `visit` with each table of a vector that may be absent.
template <typename T, typename Visit>
void forEachTable(const flatbuffers::Vector<flatbuffers::Offset<T>>* vector, Visit visit) {
    for (std::uint32_t i = 0; i < lengthOf(vector); ++i) visit(*vector->Get(i));
}

inline Bytes bytesOf(const flatbuffers::Vector<std::uint8_t>* vector) {
    return vector ? Bytes(vector->data(), vector->size()) : Bytes();
}

inline DType requireDtype(std::int64_t code) {
    const auto dtype = dtypeFromCode(code);
    if (!dtype) fail("a tensor has the unknown dtype code {}", code);
    return *dtype;
}

/// Copies strings and vectors out of a buffer, and stops a small file that refers to them endlessly.
class FieldCopier {
public:
    explicit FieldCopier(Bytes file) : left_(limits::expansion * file.size() + 4096) {}

    std::string_view view(const flatbuffers::String* text) {
        if (!text) return {};
        spend(text->size() + 1);
        return {text->c_str(), std::min<std::size_t>(text->size(), limits::nameBytes)};
    }
    std::string text(const flatbuffers::String* text) { return printable(view(text)); }

    /// The verifier checks that a vector's length is aligned, but not its elements.
    template <typename Out, typename T>
    std::vector<Out> list(const flatbuffers::Vector<T>* vector) {
        spend(lengthOf(vector) * sizeof(T));
        std::vector<Out> result(lengthOf(vector));
        for (std::size_t i = 0; i < result.size(); ++i)
            result[i] = static_cast<Out>(load<T>(vector->Data() + i * sizeof(T)));
        return result;
    }

    /// Describes the tensor in a table with the fields dtype, sizes and dim_order.
    template <typename Table>
    Tensor orderedTensor(const Table& table) {
        const Shape shape = list<std::int64_t>(table.sizes());
        return axes_.share({requireDtype(table.dtype()), shape, stridesForOrder(shape, bytesOf(table.dim_order()))});
    }

private:
    void spend(std::size_t bytes) {
        if (bytes > left_) fail("it refers to the same data over and over");
        left_ -= bytes;
    }

    std::size_t left_;
    AxesPool axes_;
};

}  // namespace etscope
