#pragma once

#include <string_view>

// The files of resources/report, which the build puts into the program.
namespace etscope::embedded {

struct File {
    std::string_view name;
    std::string_view text;
    std::string_view sha256;  ///< in hexadecimal
};

extern const File pageScript;
extern const File pageStyle;
extern const File reproducer;
extern const File numpyOps;

}  // namespace etscope::embedded
