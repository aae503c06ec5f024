#pragma once

#include "core/backends/arm/tosa_pairing.h"
#include "core/formats/executorch/etdump.h"
#include "core/model/model.h"

namespace etscope {

/// Gives the tensors that the reference model logged in one method the ETRecord's names and shapes, which makes them
/// values of a Graph. Any other keeps the name and the shape that it has in TOSA.
class TosaNaming {
public:
    /// The capture and the partitions must outlive it.
    TosaNaming(const Capture& program, int method, const std::vector<TosaPartition>& partitions);

    /// Renames the tensors of one run. Only descriptions change, and no byte of the debug buffer.
    void rename(DumpBlock& block, const FileHandle& buffer, const Progress& progress = Progress::ignored()) const;

private:
    void renameCall(DumpBlock& block, const TosaPartition& partition, const FileHandle& buffer,
                    const Progress& progress) const;

    const MethodInfo& method_;
    const std::vector<TosaPartition>& partitions_;
    Model model_;
    std::optional<Graph> graph_;  ///< none without an ETRecord, or if the method has control flow
};

}  // namespace etscope
