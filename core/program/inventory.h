#pragma once

#include <map>

#include "core/model/model.h"

// What a program holds and needs, read from the file alone.
namespace etscope {

struct StoredWeight {
    std::string name;  ///< may be empty
    Tensor tensor;
    OpId reader;  ///< the first op that works with it
    /// The parameter of that op for which it stands, if it reaches the op as it is or only dequantised.
    std::string role;
    const OpRule* rule = nullptr;  ///< of that op
    bool isScale = false;          ///< a scale or a zero point of another weight

    /// Its dtype, or "int4" and the like for one that is packed.
    std::string format;
    std::uint64_t bytes = 0;
};

/// The ops of a method that run on one backend in one precision.
struct ProgramPart {
    std::string backend;    ///< its id; empty for kernels
    std::string precision;  ///< "float32", "int8", "float32, int4 weights"; empty if it is not known
    int ops = 0;
    double work = 0;  ///< multiply-adds at the largest sizes; 0 if they are not known
};

struct MemoryPlan {
    std::uint64_t state = 0;  ///< caches and other buffers that outlive a run
    /// At the instruction where most is in use: the share of that in tensors whose sizes each run chooses.
    double boundedShare = 0;
    int largestAt = -1;  ///< the instruction with the largest result
    Tensor largest;
};

struct MethodInventory {
    std::vector<ProgramPart> parts;  ///< the most work first
    int partitions = 0;
    MemoryPlan memory;
    std::int64_t embeddedTokens = 0;  ///< the rows of the table in which it looks up its first input, or 0
};

struct Inventory {
    std::vector<MethodInventory> methods;  ///< parallel to the capture's
    std::vector<StoredWeight> weights;     ///< each once, however many ops and methods read it
    /// Places in `weights` of those that hold the same bytes.
    std::vector<std::vector<std::size_t>> duplicates;
    std::map<std::string, std::uint64_t> opaqueBytes;  ///< by backend: blobs whose contents are not known

    std::map<std::string, std::uint64_t> bytesByFormat() const;
    /// What storing each of the duplicates once would save.
    std::uint64_t duplicateBytes() const;
};

/// The capture must have a program.
Inventory takeInventory(const Capture& capture);

}  // namespace etscope
