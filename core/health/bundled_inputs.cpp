#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/formats/executorch/bundle.h"
#include "core/health/checks.h"
#include "core/tensor/tolerance.h"

namespace etscope {
namespace {

using Kind = ProgramValue::Kind;
using Sizes = ProgramValue::Sizes;

struct Problem {
    std::optional<FindingCode> code;
    std::string text;
    Severity severity = Severity::Error;
    std::string fix;
};

Problem dataProblem(const BundledValue& given) {
    if (!given.problem.empty()) return {FindingCode::InputData, "cannot be read: " + given.problem};
    if (!given.isTensor || given.storedBytes == given.tensor.extent()) return {};
    return {FindingCode::InputData, fmt::format("has the wrong data length for {}: expected {} bytes, actual {}",
                                                given.tensor.describe(), given.tensor.extent(), given.storedBytes)};
}

Problem shapeProblem(const Tensor& given, const ProgramValue& planned) {
    const Tensor& wanted = planned.tensor;
    const std::string shapes = fmt::format("({} against {})", formatList(wanted.shape()), formatList(given.shape()));
    if (given.rank() != wanted.rank())
        return {FindingCode::InputShape,
                fmt::format("has the wrong rank: expected {}, actual {} {}", wanted.rank(), given.rank(), shapes)};
    if (planned.sizes == Sizes::Unbounded) return {};
    const bool fixed = planned.sizes == Sizes::Fixed;
    if (given.count() == 0 && wanted.count() > 0) {
        return {
            FindingCode::InputEmpty,
            fmt::format("has no elements: expected {}{}, actual 0 {}", fixed ? "" : "up to ", wanted.count(), shapes),
            fixed ? Severity::Error : Severity::Warning};
    }
    if (fixed ? given.count() != wanted.count() : given.count() > wanted.count()) {
        return {FindingCode::InputShape, fmt::format("has the wrong element count: expected {}{}, actual {} {}",
                                                     fixed ? "" : "at most ", wanted.count(), given.count(), shapes)};
    }
    for (int axis = 0; axis < given.rank(); ++axis) {
        const std::int64_t size = given.shape()[axis];
        const std::int64_t limit = wanted.shape()[axis];
        if (fixed ? size == limit : size <= limit) continue;
        return {FindingCode::InputShape, fmt::format("has the wrong size along axis {}: expected {}{}, actual {} {}",
                                                     axis, fixed ? "" : "at most ", limit, size, shapes)};
    }
    return {};
}

/// The axes from outermost to innermost in memory, without those that `shape` gives a size of 1.
Shape memoryOrder(const Tensor& tensor, const Shape& shape) {
    Shape axes;
    for (int axis = 0; axis < tensor.rank(); ++axis) {
        if (shape[axis] > 1) axes.push_back(axis);
    }
    std::stable_sort(axes.begin(), axes.end(),
                     [&](std::int64_t a, std::int64_t b) { return tensor.strides()[a] > tensor.strides()[b]; });
    return axes;
}

/// The number that the export fixed for an input, or an unknown tensor if that input is no number.
Tensor numberFixedAtExport(const ProgramValue& planned) {
    switch (planned.kind) {
    case Kind::Double: return Tensor::scalar(planned.real);
    case Kind::Bool: return Tensor::scalar(planned.integer != 0);
    case Kind::Int: return Tensor::scalar(planned.integer);
    default: return Tensor();
    }
}

Problem scalarProblem(const Tensor& given, const ProgramValue& planned) {
    const Tensor fixed = numberFixedAtExport(planned);
    if (!fixed.isKnown() || given.dtype() != fixed.dtype()) {
        return {FindingCode::InputKind,
                fmt::format("is of the wrong kind: expected {}, actual {}",
                            fixed.isKnown() ? nameOf(fixed.dtype()) : "no number", nameOf(given.dtype()))};
    }
    const Tolerance runtimeRule{.rtol = 1e-5, .atol = 1e-4};
    if (planned.kind == Kind::Double ? runtimeRule.accepts(planned.real, given.at(0)) : identical(fixed, given))
        return {};
    return {FindingCode::InputValue, fmt::format("differs from the value fixed at export: expected {}, actual {}",
                                                 fixed.textAt(0), given.textAt(0))};
}

Problem inputProblem(const BundledValue& given, const ProgramValue& planned) {
    if (Problem problem = dataProblem(given); problem.code) return problem;
    if (given.isTensor != (planned.kind == Kind::Tensor)) {
        return {FindingCode::InputKind,
                fmt::format("is of the wrong kind: expected a {}, actual a {}", given.isTensor ? "scalar" : "tensor",
                            given.isTensor ? "tensor" : "scalar")};
    }
    if (!given.isTensor) return scalarProblem(given.tensor, planned);
    if (given.tensor.dtype() != planned.tensor.dtype()) {
        return {FindingCode::InputDtype, fmt::format("has the wrong dtype: expected {}, actual {}",
                                                     nameOf(planned.tensor.dtype()), nameOf(given.tensor.dtype()))};
    }
    if (Problem problem = shapeProblem(given.tensor, planned); problem.code) return problem;
    const Shape wanted = memoryOrder(planned.tensor, given.tensor.shape());
    const Shape actual = memoryOrder(given.tensor, given.tensor.shape());
    if (wanted == actual || given.tensor.count() == 0) return {};
    return {FindingCode::InputLayout,
            fmt::format("has the wrong memory order of axes: expected {}, actual {}. The runtime copies the bytes as "
                        "they are, so the model sees scrambled values",
                        formatList(wanted), formatList(actual)),
            Severity::Error, "Export with a contiguous example input, or permute the data before bundling it."};
}

void checkCase(const TestCase& testCase, const Method& plan, const std::string& name, Findings& findings) {
    const auto report = [&](const Problem& problem, const std::string& subject) {
        if (problem.code)
            findings.push_back({problem.severity, *problem.code,
                                fmt::format("In {}, {} {}.", name, subject, problem.text), problem.fix});
    };
    if (testCase.inputs.size() != plan.inputs.size()) {
        report({FindingCode::InputCount,
                fmt::format("is wrong: expected {}, actual {}", plan.inputs.size(), testCase.inputs.size())},
               "the number of inputs");
    }
    for (std::size_t i = 0; i < std::min(testCase.inputs.size(), plan.inputs.size()); ++i)
        report(inputProblem(testCase.inputs[i], plan.values[plan.inputs[i]]), fmt::format("input {}", i));
    if (const std::size_t outputs = plan.expanded(plan.outputs).size();
        !testCase.expected.empty() && testCase.expected.size() != outputs) {
        report({FindingCode::OutputCount,
                fmt::format("is wrong: expected {}, actual {}", outputs, testCase.expected.size())},
               "the number of expected outputs");
    }
    for (std::size_t i = 0; i < testCase.expected.size(); ++i) {
        if (const Problem problem = dataProblem(testCase.expected[i]); problem.code)
            report({FindingCode::OutputData, problem.text}, fmt::format("expected output {}", i));
    }
}

}  // namespace

void checkBundledInputs(const Capture& capture, Findings& findings) {
    if (!capture.bundle) return;
    for (const TestSuite& suite : capture.bundle->suites) {
        const auto method = std::find_if(capture.methods.begin(), capture.methods.end(),
                                         [&](const MethodInfo& info) { return info.name == suite.method; });
        if (method == capture.methods.end()) {
            findings.push_back(
                {Severity::Warning, FindingCode::SuiteMethod,
                 fmt::format("The bundle has test cases for {}, which is not a method of its program.", suite.method)});
            continue;
        }
        for (std::size_t i = 0; i < suite.cases.size(); ++i)
            checkCase(suite.cases[i], *method->plan, fmt::format("bundled case {} of {}", i, suite.method), findings);
    }
}

}  // namespace etscope
