#pragma once

#include "core/backends/linking.h"

namespace etscope {

/// "conv2d" for "aten.conv2d.default".
std::string opNameIn(const TosaDebugRecord& record);
/// "rsqrt" for a TABLE whose constant is "b_aten_rsqrt_default_table_constant"; else empty.
std::string tabledFunction(const TosaOperator& op);

/// Infers which of a partition's ops the operators of its TOSA graph came from.
class TosaOrigins {
public:
    TosaOrigins(const Capture& capture, const DelegateCall& call) : partition_(capture, call) {
        for (const LinkableOp& op : partition_.ops) byPlace_[sourceCells(&op.node->source)].push_back(&op);
    }
    TosaOrigins(const TosaOrigins&) = delete;
    TosaOrigins& operator=(const TosaOrigins&) = delete;

    /// The only op of that kind, module and line. Arm's passes rename ops, and add transposes to them.
    InnerId ofRecord(const TosaDebugRecord& record, bool movesData) const;
    /// The op of each operator, or none where the files leave it open. `records` has one entry for each operator.
    std::vector<InnerId> ofOperators(const TosaBlock& block, const std::vector<const TosaDebugRecord*>& records) const;

private:
    InnerId onlyOpAt(const Source& source, const std::function<bool(const LinkableOp&)>& fits) const;
    void pairInOrder(const TosaBlock& block, const std::vector<int>& operators, std::vector<InnerId>& ops) const;

    LinkablePartition partition_;
    std::map<std::array<std::string, 2>, std::vector<const LinkableOp*>> byPlace_;
};

}  // namespace etscope
