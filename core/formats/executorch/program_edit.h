#pragma once

#include <iosfwd>
#include <map>

#include "core/formats/executorch/program.h"

namespace etscope {

/// A place in planned memory.
struct ArenaPlace {
    std::uint32_t arena = 1;
    std::uint64_t offset = 0;
};

/// Changes to one method that leave its instructions' numbers and its values' ids as they are.
struct ProgramEdit {
    struct NewTensor {
        Tensor layout;
        std::vector<std::uint8_t> order;  ///< of its axes in memory
        bool bounded = false;             ///< each run chooses its sizes, up to those
        ArenaPlace place;
    };
    struct DelegateCall {
        std::vector<int> moreArguments;
        std::vector<std::uint8_t> blob;  ///< in place of the one that it had
    };

    int method = 0;
    std::vector<NewTensor> added;       ///< their ids follow those of the method's values
    std::map<int, ArenaPlace> moved;    ///< by id
    std::map<int, DelegateCall> calls;  ///< by instruction
    std::vector<int> moreOutputs;
    std::vector<std::int64_t> arenaBytes;
};

/// New tables, all bytes of the original, which must outlive it, and new blobs.
struct EditedProgram {
    std::vector<std::uint8_t> front;
    Bytes original;
    std::vector<std::uint8_t> back;

    void write(std::ostream& out) const;
};

/// Throws an Error that gives the cause if anything else in the program would be lost.
EditedProgram editProgram(const Program& program, const ProgramEdit& edit);

}  // namespace etscope
