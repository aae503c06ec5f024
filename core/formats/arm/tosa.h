#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "core/base/bytes.h"
#include "core/formats/executorch/source.h"
#include "core/tensor/tensor.h"

namespace etscope {

/// What the Arm backend notes of the node that one TOSA operator came from.
struct TosaDebugRecord {
    std::string output;  ///< the operator's first; empty where the record lies in the operator itself
    std::string op;      ///< the oldest known ancestor, such as "aten.conv2d.default"
    Source source;
};

struct TosaTensor {
    std::string type;  ///< "INT8", or the number of a type that is not known
    Shape shape;
    bool isConstant = false;

    /// "INT8[1, 16, 16, 8]".
    std::string describe() const;
};

struct TosaOperator {
    std::string name;  ///< "CONV2D", or the number of an operator that is not known
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    std::optional<TosaDebugRecord> record;
};

struct TosaBlock {
    std::string name;
    std::vector<TosaOperator> operators;
    std::map<std::string, TosaTensor> tensors;
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
};

struct TosaGraph {
    std::string version;
    bool namesUncertain = false;    ///< a draft whose numbering may be that of no release
    std::vector<TosaBlock> blocks;  ///< the main one first; never empty
};

bool looksLikeTosa(Bytes bytes);
/// Each throws an Error that gives the cause.
TosaGraph readTosa(Bytes bytes);
std::vector<TosaDebugRecord> readTosaDebugJson(std::string_view text);

}  // namespace etscope
