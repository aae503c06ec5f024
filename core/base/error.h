#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace etscope {

/// Input that cannot be used. The message is a sentence for the user.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

constexpr const char* outOfMemory = "There is not enough memory for these files.";

[[noreturn]] void failWith(fmt::string_view format, fmt::format_args args);

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
    failWith(format, fmt::make_format_args(args...));
}

}  // namespace etscope
