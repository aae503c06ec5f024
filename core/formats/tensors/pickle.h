#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/base/bytes.h"

namespace etscope {

/// A pickle, read as data. Nothing is imported or called: a call is kept as a record of its name and arguments.
/// Objects refer to each other by index, and can form cycles.
struct Pickle {
    enum class Kind : std::uint8_t {
        None,
        Integer,
        Real,
        Text,
        Global,      ///< `text` is "module name"
        Sequence,    ///< a tuple, list or set
        Dict,        ///< `items` are key, value, key, value...
        Call,        ///< `text` is the global's; `items` are the arguments
        Persistent,  ///< `items` are the fields of the id
    };
    struct Object {
        Kind kind = Kind::None;
        std::int64_t integer = 0;
        double real = 0;
        std::string text;
        std::vector<std::uint32_t> items;
    };

    std::vector<Object> objects;
    std::uint32_t root = 0;
    std::size_t size = 0;  ///< how many bytes it took
};

/// Reads protocols 2 to 5. Throws an Error that gives the cause.
Pickle readPickle(Bytes bytes);

}  // namespace etscope
