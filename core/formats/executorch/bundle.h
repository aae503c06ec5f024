#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/base/bytes.h"
#include "core/base/spill.h"
#include "core/tensor/tensor.h"

namespace etscope {

/// An input or expected output of a test case. Scalars are 0-dim tensors.
struct BundledValue {
    Tensor tensor;  ///< has no data if too few bytes are stored; unknown if `problem` is set
    bool isTensor = true;
    std::uint64_t storedBytes = 0;
    std::string problem;
};

struct TestCase {
    SpillVector<BundledValue> inputs;
    SpillVector<BundledValue> expected;

    std::vector<Tensor> expectedTensors() const;
};

struct TestSuite {
    std::string method;
    SpillVector<TestCase> cases;
};

struct Bundle {
    std::vector<TestSuite> suites;
    Bytes program;  ///< a whole .pte
};

/// True for every version, the unsupported ones too.
bool looksLikeBundle(Bytes bytes);
/// Reads BP06 to BP08. The tensors view `bytes`, which `owner` keeps alive. Throws an Error that gives the cause.
Bundle readBundle(Bytes bytes, const std::shared_ptr<const void>& owner);

}  // namespace etscope
