#pragma once

#include <string>
#include <string_view>
#include <vector>

// Findings are worded for the command line. The window has a control for each flag that they name.
namespace etscope {

enum class Control : std::uint8_t {
    Dump,
    Buffer,
    Program,
    Record,
    Weights,
    Inputs,
    DeviceOutputs,
    Artifacts,
    Tokenizer,
    Method,
    TestCase,
    TimeUnit,
    Precision,
    RawTensors,
    Limits,
    Swap,
    Checkout,
    FindOp,
    Reference,
};

/// What its button says.
std::string_view titleOf(Control control);

struct Advice {
    std::string text;
    std::vector<Control> controls;  ///< each once, in the order of the text
};

/// The text with the name of a control in place of each flag.
Advice adviceOf(std::string_view text);

}  // namespace etscope
