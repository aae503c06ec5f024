#include "core/formats/executorch/source.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/base/text.h"

namespace etscope {
namespace {

bool isFrameworkFile(std::string path) {
    std::replace(path.begin(), path.end(), '\\', '/');
    constexpr std::array marks = {
        "-packages/torch/", "-packages/torchao/", "/executorch/exir/", "/executorch/backends/", "/torch/nn/",
        "/torch/_",         "/torch/fx/",         "/torch/export/",    "/torch/utils/",         "/torch/functional.py"};
    return path.starts_with("<eval_with_key>") || path.starts_with("<string>") ||
           std::any_of(marks.begin(), marks.end(), [&](const char* mark) { return contains(path, mark); });
}

/// Nothing is escaped in a module stack, so separators inside brackets belong to the names.
std::vector<std::string_view> splitOutsideBrackets(std::string_view text, char separator) {
    std::vector<std::string_view> parts;
    int depth = 0;
    std::size_t start = 0;
    for (std::size_t i = 0; i < text.size(); ++i) {
        depth += (text[i] == '(' || text[i] == '[') - (depth > 0 && (text[i] == ')' || text[i] == ']'));
        if (text[i] != separator || depth > 0) continue;
        parts.push_back(text.substr(start, i - start));
        start = i + 1;
    }
    parts.push_back(text.substr(start));
    return parts;
}

struct ModuleCall {
    std::string module;
    std::int64_t earlierCalls = 0;
};

/// Reads "L__self__relu@1,relu,torch.nn.ReLU", whose key ends in the number of earlier calls if there were any.
std::optional<ModuleCall> parseModuleCall(std::string_view entry) {
    const auto fields = splitOutsideBrackets(entry, ',');
    if (fields.size() < 3) return std::nullopt;
    std::string_view path = fields[1];
    // Early releases spell the path as the expression that reaches the module.
    if (constexpr std::string_view root = "L['self']"; path.starts_with(root))
        path.remove_prefix(std::min(path.size(), root.size() + 1));
    const std::size_t mark = fields[0].rfind('@');
    if (mark == std::string_view::npos) return ModuleCall{printable(path)};
    return ModuleCall{printable(path), parseInteger(fields[0].substr(mark + 1)).value_or(0)};
}

}  // namespace

std::string_view SourceFrame::fileName() const {
    return std::string_view(file).substr(file.find_last_of("/\\") + 1);
}

std::string SourceFrame::location() const {
    return fmt::format("{}:{}", fileName(), line);
}

const SourceFrame* Source::userFrame() const {
    const auto found =
        std::find_if(stack.rbegin(), stack.rend(), [](const auto& frame) { return !isFrameworkFile(frame.file); });
    return found == stack.rend() ? nullptr : &*found;
}

std::array<std::string, 2> sourceCells(const Source* source) {
    return {source ? source->module : "", source && source->userFrame() ? source->userFrame()->location() : ""};
}

bool isWithin(std::string_view module, std::string_view outer) {
    return outer.empty() ||
           (module.starts_with(outer) && (module.size() == outer.size() || module[outer.size()] == '.'));
}

std::string_view parentOf(std::string_view module) {
    return module.substr(0, contains(module, ".") ? module.rfind('.') : 0);
}

Source commonSource(const std::vector<const Source*>& sources) {
    Source result = *sources.front();
    std::string_view call = sources.front()->call();
    for (const Source* source : sources) {
        if (!result.hasModule) {
            result.hasModule = source->hasModule;
            result.module = source->module;
            call = source->call();
        }
        while (source->hasModule && !isWithin(source->call(), call)) call = parentOf(call);
        while (source->hasModule && !isWithin(source->module, result.module))
            result.module.resize(parentOf(result.module).size());
        const auto ends = std::ranges::mismatch(
            result.stack, source->stack,
            [](const SourceFrame& a, const SourceFrame& b) { return a.line == b.line && a.file == b.file; });
        result.stack.erase(ends.in1, result.stack.end());
    }
    result.repeatedCall = contains(call, "@") ? call : "";
    return result;
}

std::vector<SourceFrame> parseTraceback(std::string_view text) {
    constexpr std::string_view opening = "File \"";
    constexpr std::string_view middle = "\", line ";
    std::vector<SourceFrame> frames;
    for (std::string_view line : split(text, '\n')) {
        line = trimmed(line);
        const std::size_t fileEnd = line.rfind(middle);
        if (line.starts_with(opening) && fileEnd != std::string_view::npos && fileEnd >= opening.size()) {
            const std::string_view rest = line.substr(fileEnd + middle.size());
            const std::size_t function = rest.find(", in ");
            frames.push_back({printable(line.substr(opening.size(), fileEnd - opening.size())),
                              static_cast<int>(parseInteger(rest.substr(0, function)).value_or(0)),
                              function == std::string_view::npos ? "" : printable(rest.substr(function + 5))});
        } else if (!frames.empty() && frames.back().text.empty()) {
            frames.back().text = printable(line);
        }
    }
    return frames;
}

void parseModuleStack(std::string_view text, Source& source) {
    // PyTorch gives this to a node that a pass made, and whose module it does not know.
    if (contains(text, "_empty_nn_module_stack")) return;
    const std::vector<std::string_view> entries = splitOutsideBrackets(text, ';');
    const std::optional<ModuleCall> innermost = parseModuleCall(entries.back());
    if (!innermost) return;
    source.hasModule = true;
    source.module = innermost->module;
    if (!contains(text, "@")) return;
    std::string call;
    std::size_t copied = 0;
    for (const std::string_view entry : entries) {
        const std::optional<ModuleCall> outer = parseModuleCall(entry);
        if (!outer || outer->earlierCalls <= 0 || outer->module.size() <= copied ||
            !isWithin(source.module, outer->module))
            continue;
        call += fmt::format("{}@{}", outer->module.substr(copied), outer->earlierCalls);
        copied = outer->module.size();
    }
    if (!call.empty()) source.repeatedCall = call + source.module.substr(copied);
}

}  // namespace etscope
