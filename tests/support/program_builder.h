#pragma once

#include <string>
#include <vector>

#include "core/formats/executorch/bundle.h"
#include "core/formats/executorch/program.h"
#include "core/formats/executorch/tensor_data.h"

namespace etscope::test {

/// Collects a method. Each call that adds a value returns its id.
struct MethodBuilder {
    /// As stored: `Instruction::inputs` holds all the arguments.
    Method method;
    std::vector<std::string> blobs;  ///< one for each delegate call

    explicit MethodBuilder(std::string name = "forward") { method.name = std::move(name); }

    /// A tensor in planned memory of its own.
    int planned(const Tensor& layout, ProgramValue::Sizes sizes = ProgramValue::Sizes::Fixed);
    /// Another id for the memory of `source`, as an elided view has.
    int alias(int source, const Tensor& layout);
    int input(const Tensor& layout, ProgramValue::Sizes sizes = ProgramValue::Sizes::Fixed);
    int constant(const Tensor& tensor);
    int external(std::string key, const Tensor& layout);
    /// Takes an Int, a Bool or a Double, or any other value.
    int add(ProgramValue value);

    /// Calls "aten::`op`" with one new out tensor, and returns that.
    int kernel(const std::string& op, std::vector<int> inputs, const Tensor& layout);
    void delegate(const std::string& backend, std::vector<int> arguments, std::string blob = {});
};

enum class Constants { Inline, Segment };

std::string buildProgram(const std::vector<MethodBuilder>& methods, Constants constants = Constants::Segment);
/// A value's `storedBytes`, unless it is 0, cuts or pads its data.
std::string buildBundle(const std::string& program, const TestSuite& suite, const char* identifier = "BP08");
/// A .ptd, in today's layout or that of ExecuTorch 0.6.
std::string buildTensorData(const NamedTensors& tensors, bool oldLayout = false);

}  // namespace etscope::test
