#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace etscope {

struct SourceFrame {
    std::string file;  ///< as it was on the exporting machine
    int line = 0;
    std::string function;
    std::string text;

    std::string_view fileName() const;
    /// "models.py:17".
    std::string location() const;
};

/// Where in the user's model an op comes from.
struct Source {
    bool hasModule = false;
    std::string module;              ///< empty for the root
    std::vector<SourceFrame> stack;  ///< outermost first
    /// Where a module around it had been called before: `module` with the number of those calls after each such name,
    /// as in "block@1.relu@3". Empty otherwise.
    std::string repeatedCall;

    /// Names the call of the module, which is the module's own name for a first call.
    const std::string& call() const { return repeatedCall.empty() ? module : repeatedCall; }
    /// The innermost frame outside PyTorch's own files and generated code, or null.
    const SourceFrame* userFrame() const;
};

/// "block1.expand" and "models.py:17", either of which may be empty.
std::array<std::string, 2> sourceCells(const Source* source);
/// The deepest module that holds them all, and the frames that they share. There must be at least one.
Source commonSource(const std::vector<const Source*>& sources);
/// Whether `module` is `outer` or lies inside it.
bool isWithin(std::string_view module, std::string_view outer);
/// Empty for a module of the root.
std::string_view parentOf(std::string_view module);
/// Parses the text of a Python traceback.
std::vector<SourceFrame> parseTraceback(std::string_view text);
/// Takes the innermost module, and which call of it this is, from an `nn_module_stack` entry.
void parseModuleStack(std::string_view text, Source& source);

}  // namespace etscope
