#pragma once

#include "core/session/document.h"

namespace etscope {

/// One side's ops and the tensors between them, in the tree of its partitions and of the calls of its modules. Ops that
/// only work on weights are left out, unless one is a suspect.
struct OpGraph {
    enum class Kind : std::uint8_t { Op, Module, Partition, Input, Output };
    /// What the other side makes of an op.
    enum class Fate : std::uint8_t { Same, Fused, Added, Removed };

    struct Item {
        Kind kind = Kind::Op;
        std::string name;
        std::string detail;  ///< an op's module, or how many ops a group holds
        std::string key;     ///< a group's is the same on both sides
        int parent = -1;
        std::vector<int> children;  ///< in the order of their execution
        int row = -1;               ///< that a click selects
        std::vector<int> rows;      ///< of all that it holds
        double time = NAN;          ///< in this side's ticks
        Fate fate = Fate::Same;
        std::array<int, 4> fates{};  ///< how many of the ops in it have each
        std::string backend;         ///< "CPU" if any op in it runs there
        OpRef op;                    ///< does not exist for a module, an input or an output
        std::string type;    ///< the op's full name; for a group, that of its first product or else its first op
        std::string window;  ///< an op's kernel size and stride, or those of the only op in a group with any
        int windows = 0;     ///< how many of the ops in it have one
    };
    struct Edge {
        int from = 0;
        int to = 0;
        std::string label;  ///< "int8[1, 8, 16, 16]"
    };

    Side side = Target;
    std::vector<Item> items;  ///< the root first, and each after its parent
    std::vector<Edge> edges;
    std::vector<int> itemOfRow;  ///< -1 for a row that is not in it
    bool byOrder = false;        ///< no file says what feeds what, so the edges only give the order

    /// The keys of the groups around a row's item.
    std::vector<std::string> keysAround(int row) const;
};

/// The graph of one side's run. With a row for `feeding`, it has only that op and those that feed it.
OpGraph buildOpGraph(const Document& document, Side side, RunId run, int feeding = -1,
                     const Progress& progress = Progress::ignored());

}  // namespace etscope
