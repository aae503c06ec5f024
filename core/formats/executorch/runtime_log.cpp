#include "core/formats/executorch/runtime_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "core/base/text.h"
#include "core/formats/text/text_file.h"

namespace etscope {
namespace {

using MessageKind = RuntimeMessage::Kind;

/// A message starts with `start`, and has `also` later on. Its subject follows `before`.
struct MessageForm {
    MessageKind kind;
    std::string_view start;
    std::string_view also;
    std::string_view before;
};

/// The first that fits counts.
constexpr MessageForm messageForms[] = {
    {MessageKind::BackendMissing, "Backend ", " is not registered", "Backend "},
    {MessageKind::BackendUnavailable, "Backend ", " is not available", "Backend "},
    {MessageKind::BackendInit, "Init failed for backend ", "", "backend "},
    {MessageKind::KernelMissing, "Missing operator: [", "", "] "},
    {MessageKind::KernelMissing, "Missing operator: ", "", ": "},
    {MessageKind::KernelMissing, "Could not find operator with name ", "", "name "},
    {MessageKind::KernelMissing, "kernel '", "' not found", "'"},
    {MessageKind::DtypeLeftOut, "dtype '", "not selected for operator", "operator "},
    {MessageKind::InputShape, "Error resizing tensor at input ", "", "input "},
    {MessageKind::InputShape, "Error setting input ", "0x10", "input "},
    {MessageKind::InputDtype, "Input ", "has unexpected scalar type", "Input "},
    {MessageKind::InputDtype, "The ", "input tensor's scalartype", "The "},
    {MessageKind::InputKind, "Input ", "was expected to", "Input "},
    {MessageKind::InputValue, "The ", "input of method should have the same value", "The "},
    {MessageKind::InputCount, "Invalid number of inputs provided", "", ""},
    {MessageKind::InputCount, "The length of given input array", "", ""},
    {MessageKind::InputCount, "Input index (", "number of inputs", ""},
    {MessageKind::InputCount, "Input ", "has not been set", ""},
    {MessageKind::KernelFailed, "KernelCall failed at instruction ", "", ":"},
    {MessageKind::DelegateFailed, "CALL_DELEGATE execute failed at instruction ", "", "instruction "},
    {MessageKind::MethodMissing, "No method named '", "", "'"},
    {MessageKind::InvalidProgram, "Program identifier '", "", ""},
    {MessageKind::InvalidProgram, "File size is too small", "", ""},
    {MessageKind::InvalidProgram, "Verification failed; data", "", ""},
    {MessageKind::InvalidProgram, "Program validation failed", "", ""},
    {MessageKind::InvalidProgram, "Extended header may be corrupt", "", ""},
    {MessageKind::InvalidProgram, "Invalid or unsupported ScalarType", "", ""},
    {MessageKind::InvalidProgram, "PTE file relies on the constant_buffer", "", ""},
    {MessageKind::InvalidProgram, "File ", "> file_size_", ""},
    {MessageKind::MissingData, "external_data_map is null", "", ""},
    {MessageKind::MissingData, "Cannot retrieve external tensor", "", ""},
    {MessageKind::MissingData, "Failed to get constant data for key", "", ""},
    {MessageKind::OutOfMemory, "Memory allocation failed: ", "requested", ""},
    {MessageKind::Unreadable, "Failed to open ", ".pt", ""},
    {MessageKind::Detail, "Attempted to resize a ", "", ""},
    {MessageKind::Detail, "Attempted to change the tensor rank", "", ""},
    {MessageKind::Detail, "Check failed (", "", ""},
    {MessageKind::Detail, "Unhandled dtype ", "", ""},
    {MessageKind::Detail, "Internal Error: ", "failed with code", ""},
    {MessageKind::Detail, "Unhandled node type", "", ""},
};

constexpr std::pair<std::int64_t, std::string_view> errorNames[] = {
    {0x01, "Internal"},
    {0x02, "InvalidState"},
    {RuntimeError::notSupported, "NotSupported"},
    {0x11, "NotImplemented"},
    {RuntimeError::invalidArgument, "InvalidArgument"},
    {0x13, "InvalidType"},
    {RuntimeError::operatorMissing, "OperatorMissing"},
    {0x15, "RegistrationExceedingMaxKernels"},
    {0x16, "RegistrationAlreadyRegistered"},
    {RuntimeError::notFound, "NotFound"},
    {0x21, "MemoryAllocationFailed"},
    {0x22, "AccessFailed"},
    {RuntimeError::invalidProgram, "InvalidProgram"},
    {RuntimeError::invalidExternalData, "InvalidExternalData"},
    {0x25, "OutOfResources"},
    {0x30, "DelegateInvalidCompatibility"},
    {0x31, "DelegateMemoryAllocationFailed"},
    {0x32, "DelegateInvalidHandle"},
};

/// The number that follows a word such as "error" or "status", if it is one of the runtime's.
std::optional<std::int64_t> errorCodeIn(std::string_view line) {
    const std::string lower = lowerCase(line);
    for (const std::string_view word : {"error", "status", "code", "failed"}) {
        for (std::size_t at = lower.find(word); at != std::string::npos; at = lower.find(word, at + 1)) {
            std::string_view rest = std::string_view(lower).substr(at + word.size());
            rest.remove_prefix(std::min(rest.find_first_not_of(" :="), rest.size()));
            // Python's binding prints "0x:14".
            const bool isHex = rest.starts_with("0x");
            if (isHex) rest.remove_prefix(rest.starts_with("0x:") ? 3 : 2);
            std::int64_t code = 0;
            std::from_chars(rest.begin(), rest.end(), code, isHex ? 16 : 10);
            if (std::ranges::count(errorNames, code, &std::pair<std::int64_t, std::string_view>::first) > 0)
                return code;
        }
    }
    return std::nullopt;
}

/// Logcat holds every app's numbers.
bool isOfRuntime(std::string_view line) {
    const std::string lower = lowerCase(line);
    constexpr std::string_view marks[] = {"executorch", "load method",   "loading method", "loading of method",
                                          "of method ", "method->",      "load program",   "loading program",
                                          ".pte",       "execute method"};
    return std::ranges::any_of(marks, [&](std::string_view mark) { return contains(lower, mark); });
}

std::optional<RuntimeMessage> messageIn(std::string_view part) {
    constexpr std::size_t longestText = 240;
    for (const MessageForm& form : messageForms) {
        const std::size_t at = part.find(form.start);
        if (at == std::string_view::npos || !contains(part.substr(at), form.also)) continue;
        std::string_view text = trimmed(part.substr(at));
        while (text.ends_with('.')) text.remove_suffix(1);
        const std::string_view subject = form.before.empty() ? "" : textAfter(text, form.before, " ,;'\"-");
        return RuntimeMessage{form.kind, printable(subject.substr(0, subject.find_last_not_of(":.") + 1)),
                              printable(elided(text, longestText))};
    }
    return std::nullopt;
}

}  // namespace

std::vector<RuntimeMessage> readRuntimeLog(std::string_view text) {
    std::vector<RuntimeMessage> messages;
    std::set<std::tuple<MessageKind, std::string, std::optional<std::int64_t>>> seen;
    std::optional<RuntimeMessage> detail;
    const auto add = [&](RuntimeMessage message) {
        if (seen.emplace(message.kind, message.subject, message.code).second) messages.push_back(std::move(message));
    };
    int number = 0;
    const std::string plain = withoutColours(text);
    for (const std::string_view line : split(plain, '\n')) {
        ++number;
        // An exception repeats the runtime's lines, with semicolons between them.
        for (std::string_view rest = line; !rest.empty();) {
            const std::size_t end = std::min(rest.find("; "), rest.size());
            std::optional<RuntimeMessage> message =
                messageIn(rest.substr(0, contains(rest, "Verification failed; ") ? rest.size() : end));
            rest.remove_prefix(std::min(end + 1, rest.size()));
            if (!message) continue;
            message->line = number;
            if (message->kind == MessageKind::Detail) {
                // The first of several says most.
                if (!detail) detail = std::move(message);
                continue;
            }
            constexpr int mostLinesBetween = 12;
            if (detail && number - detail->line <= mostLinesBetween) message->detail = detail->text;
            detail.reset();
            add(std::move(*message));
        }
        if (const auto code = isOfRuntime(line) ? errorCodeIn(line) : std::nullopt)
            add({MessageKind::Code, "", printable(line), detail ? detail->text : "", code, number});
    }
    return messages;
}

std::string describeRuntimeError(std::int64_t code) {
    const auto* found = std::ranges::find(errorNames, code, &std::pair<std::int64_t, std::string_view>::first);
    return found == std::end(errorNames) ? fmt::format("0x{:x}", code)
                                         : fmt::format("0x{:x} ({})", code, found->second);
}

}  // namespace etscope
