#include "core/devices/tosa_naming.h"

#include "core/backends/arm/tosa_ties.h"
#include "core/formats/executorch/export_graph.h"

namespace etscope {

TosaNaming::TosaNaming(const Capture& program, int method, const std::vector<TosaPartition>& partitions)
    : method_(program.methods[method]), partitions_(partitions), model_(program, method) {
    if (method_.graph && !method_.plan->hasControlFlow())
        graph_.emplace(model_.dataflow(model_.plannedRun()), &program, &model_.plannedRun());
}

void TosaNaming::rename(DumpBlock& block, const FileHandle& buffer, const Progress& progress) const {
    for (const TosaPartition& partition : partitions_) renameCall(block, partition, buffer, progress);
}

void TosaNaming::renameCall(DumpBlock& block, const TosaPartition& partition, const FileHandle& buffer,
                            const Progress& progress) const {
    std::vector<std::string> arguments = partition.block.inputs;
    arguments.insert(arguments.end(), partition.block.outputs.begin(), partition.block.outputs.end());
    std::size_t logged = 0;
    TosaTensors tensors;
    std::map<std::string, DumpValue*> inner;
    for (DumpValue& value : block.values) {
        if (value.instruction != partition.instruction) continue;
        const std::string name = value.backendId;
        // Arm's passes number their nodes afresh, so a name that the ETRecord has too may be another op's.
        if (method_.graph && method_.graph->tensors.contains(name)) value.backendId += " in TOSA";
        const Tensor tensor =
            value.tensor.over(subrange(buffer->bytes(), value.offset, value.tensor.extent()).value_or(Bytes()), buffer);
        if (!tensor.hasData()) continue;
        if (!name.empty()) {
            tensors[name] = tensor;
            inner[name] = &value;
        } else if (logged < arguments.size()) {
            // The graph has the argument's memory as it lies, whatever order the program gives its axes.
            const std::string& own = arguments[logged++];
            tensors[own] = Tensor(tensor.dtype(), partition.block.tensors.at(own).shape).overMemoryOf(tensor);
        }
    }
    if (!graph_ || logged < arguments.size()) return;
    for (const TosaTie& tie : tieTosaTensors(*graph_, partition.instruction, partition.block, tensors, progress)) {
        DumpValue& value = *inner.at(tie.tosaName);
        value.backendId = tie.recordedName;
        value.tensor = Tensor(tie.tensor.dtype(), tie.tensor.shape(), tie.tensor.strides());
    }
}

}  // namespace etscope
