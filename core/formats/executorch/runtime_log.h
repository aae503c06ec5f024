#pragma once

#include <optional>
#include <string>
#include <vector>

namespace etscope {

/// An error that ExecuTorch's runtime, or a binding of it, printed.
struct RuntimeMessage {
    enum class Kind : std::uint8_t {
        BackendMissing,      ///< `subject` is its id
        BackendUnavailable,  ///< likewise
        BackendInit,         ///< likewise
        KernelMissing,       ///< `subject` is its name
        DtypeLeftOut,        ///< by a selective build
        InputShape,          ///< `subject` is the input's number, if that is said
        InputDtype,          ///< likewise
        InputKind,           ///< likewise
        InputValue,          ///< likewise
        InputCount,
        KernelFailed,    ///< `subject` is the instruction
        DelegateFailed,  ///< likewise
        MethodMissing,   ///< `subject` is its name
        InvalidProgram,
        MissingData,
        OutOfMemory,
        Unreadable,
        Detail,  ///< says why the next one came about
        Code,    ///< only an error's number
    };

    Kind kind = Kind::Detail;
    std::string subject;
    std::string text;    ///< the runtime's own words, without the time and the source file
    std::string detail;  ///< those of the Detail just before it
    std::optional<std::int64_t> code;
    int line = 0;
};

/// Reads logcat, Xcode's console or standard error. Lines of other programs are passed over, and so are repeats.
std::vector<RuntimeMessage> readRuntimeLog(std::string_view text);

/// The errors' numbers that say most by themselves.
struct RuntimeError {
    static constexpr std::int64_t notSupported = 0x10;
    static constexpr std::int64_t invalidArgument = 0x12;
    static constexpr std::int64_t operatorMissing = 0x14;
    static constexpr std::int64_t notFound = 0x20;
    static constexpr std::int64_t invalidProgram = 0x23;
    static constexpr std::int64_t invalidExternalData = 0x24;
};

/// "0x20 (NotFound)".
std::string describeRuntimeError(std::int64_t code);

}  // namespace etscope
