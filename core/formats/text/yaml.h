#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace etscope {

/// A node of a YAML document, with its aliases and merges resolved. JSON is YAML too.
struct Yaml {
    enum class Kind { Null, Text, List, Map };

    Kind kind = Kind::Null;
    int line = 0;
    std::string text;
    std::vector<Yaml> items;  ///< of a list, or a map's values
    std::vector<Yaml> keys;

    /// A Null node if there is no such key.
    const Yaml& operator[](std::string_view key) const;
    explicit operator bool() const { return kind != Kind::Null; }
};

/// Tags are ignored, so nothing is ever constructed or run. Throws an Error that starts with "line N".
Yaml readYaml(const std::string& text);

}  // namespace etscope
