#pragma once

#include <string>
#include <vector>

#include "core/base/file.h"
#include "core/formats/executorch/etdump.h"

namespace etscope::test {

/// A float32 tensor of one axis.
Tensor floats(std::vector<float> values);

/// Writes a dump and its debug buffer. Entries go in the order given, which for the runtime is that of their ends.
/// Whatever has noInstruction is written as the runtime does: chain -1, instruction 0.
class DumpBuilder {
public:
    DumpBuilder& block(std::string name = "Execute", int testCase = -1, std::vector<std::string> allocators = {});
    DumpBuilder& span(std::string name, int instruction, std::uint64_t start, std::uint64_t end);
    /// An id that is a number is stored as one.
    DumpBuilder& backendSpan(std::string id, int instruction, std::uint64_t start, std::uint64_t end,
                             std::string metadata = {});
    DumpBuilder& allocation(int allocator, std::uint64_t bytes);
    DumpBuilder& tensor(int instruction, const Tensor& tensor, std::string backendId = {});
    DumpBuilder& list(int instruction, const std::vector<Tensor>& tensors);
    /// Takes a 0-dim int64, bool, float32 or float64.
    DumpBuilder& scalar(int instruction, const Tensor& value);

    /// A tensor's fields as they are stored, right or wrong.
    struct Reference {
        int dtype = 0;
        Shape sizes;
        Shape strides;
        std::int64_t offset = 0;
    };
    DumpBuilder& reference(int instruction, Reference reference);

    // These log what the runtime does for a whole call, 10 ticks apart.
    DumpBuilder& kernel(int instruction, const std::string& op, const std::vector<Tensor>& outputs = {});
    DumpBuilder& delegate(int instruction, const std::vector<Tensor>& arguments = {});
    DumpBuilder& finishRun(const std::vector<Tensor>& outputs = {});

    std::string dump(bool sizePrefix = true) const;
    /// In the layout of ExecuTorch 0.1, which has no values.
    std::string oldDump() const;
    /// Writes etdump.etdp and debug_output.bin.
    void save(const Path& folder) const;

    struct Entry {
        enum class Kind { Span, Allocation, Tensor, List, Scalar };
        Kind kind = Kind::Span;
        int instruction = 0;  ///< or the allocator
        std::string name;
        std::string backendId;
        std::uint64_t start = 0;
        std::uint64_t end = 0;  ///< or the bytes allocated
        std::vector<Reference> tensors;
        Tensor scalar;
        std::string metadata;
    };

private:
    struct Block {
        std::string name;
        int testCase = -1;
        std::vector<std::string> allocators;
        std::vector<Entry> entries;
    };

    DumpBuilder& add(Entry entry);
    Reference store(const Tensor& tensor);

    std::vector<Block> blocks_;
    std::string buffer_;
    std::uint64_t clock_ = 100;
    std::uint64_t blockStart_ = 0;
};

}  // namespace etscope::test
