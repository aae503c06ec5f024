#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/model/model.h"

namespace etscope {

/// Ops in a tree of modules and partitions. A partition lies in the module that holds all its ops, and has the rest of
/// their modules under it. A module with one op is that op. Where the entries say what they read, siblings come after
/// those that feed them, and a module is split in several wherever one box for it would be part of a cycle.
struct Outline {
    struct Entry {
        std::string_view module;
        int partition = -1;      ///< the entry that holds it, which must come earlier
        std::vector<int> reads;  ///< the entries whose results it takes
    };
    struct Branch {
        std::string name;    ///< of its module, from where its parent's ends
        std::string module;  ///< in full
        int entry = -1;      ///< -1 for a module
        int parent = -1;
        std::vector<int> children;  ///< in the order of their first ops
    };

    explicit Outline(std::span<const Entry> entries);

    std::vector<Branch> branches;  ///< the root first, and each after its parent
};

/// The module that each op of a capture belongs with. Exports put quantise and dequantise ops into the root, though
/// each serves the op next to it.
class Homes {
public:
    explicit Homes(const Capture& capture);

    /// The module of an op. It is empty for the root, and if it is not known.
    std::string of(OpId op) const;
    /// An op's module with the numbers that tell one call of it from another, as Source::call() has them.
    std::string callOf(OpId op) const;
    /// For ordering the ops inside a partition: one that only prepares a weight goes just before the op that reads it.
    int placeOf(OpId op) const;

private:
    std::string placed(OpId op, const std::string& (*nameOf)(const Source&)) const;

    const Capture& capture_;
    /// By method, then by node of its record: the source whose module the node belongs with.
    std::vector<std::vector<const Source*>> nodes_;
    std::vector<std::vector<int>> places_;
};

/// Ever shorter forms of a name, which keep longest its numbers, its end, and the words that `other` lacks.
std::vector<std::string> shortenings(std::string_view name, std::string_view other = {});

}  // namespace etscope
