#pragma once

#include <string>
#include <string_view>
#include <vector>
#include "core/base/bytes.h"
#include "core/tensor/tensor.h"

namespace etscope {

// What Arm's delegates keep in a program, or attach to events. The readers throw an Error that gives the cause.

struct NamedBytes {
    std::string name;
    Bytes bytes;
};

/// The blob of an Ethos-U delegate. It views the bytes that it was read from.
struct EthosStream {
    struct Port {
        Shape shape;
        int elementSize = 0;
        int offset = 0;
        int region = 0;
    };

    std::vector<NamedBytes> blocks;
    std::vector<std::string> external;  ///< blocks that hold only a key into the program's named data
    Bytes commands;
    std::uint64_t scratchBytes = 0;
    std::vector<Port> inputs;
    std::vector<Port> outputs;
};

bool looksLikeEthosStream(Bytes bytes);
EthosStream readEthosStream(Bytes bytes);

struct Vgf {
    std::string version;
    std::vector<NamedBytes> sections;
};

bool looksLikeVgf(Bytes bytes);
Vgf readVgf(Bytes bytes);

/// The metadata of a VGF_NEURAL_STATISTICS event. Its blobs are the driver's own, and name no operator.
struct VgfStatistics {
    struct Blob {
        std::string segment;
        std::string name;
        std::string size;    ///< empty if it is not available
        std::string reason;  ///< why not
    };

    bool available = false;
    std::string reason;
    std::vector<Blob> blobs;
};

VgfStatistics readVgfStatistics(std::string_view json);

}  // namespace etscope
