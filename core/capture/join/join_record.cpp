#include "core/capture/join/join_record.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "core/base/text.h"
#include "core/capture/join/join_compiled.h"
#include "core/capture/join/lost_handles.h"
#include "core/capture/join/restore_quantisers.h"
#include "core/formats/executorch/etrecord.h"
#include "core/formats/executorch/graph_edges.h"
#include "core/formats/executorch/op_name.h"
#include "core/ops/op_table.h"

namespace etscope {
namespace {

/// An instruction as the program, or else the dump, knows it.
struct KnownOp {
    bool isDelegate = false;
    std::string name;  ///< empty if not known
    Tensor output;
};

using KnownOps = std::map<int, KnownOp>;
using NodesByHandle = std::unordered_map<std::int64_t, std::vector<int>>;

KnownOps opsOf(const Method& plan) {
    KnownOps ops;
    for (int i = 0; i < std::ssize(plan.instructions); ++i) {
        const Instruction& call = plan.instructions[i];
        const bool fixed = call.kind == OpKind::Kernel && !call.outputs.empty() &&
                           plan.values[call.outputs[0]].sizes == ProgramValue::Sizes::Fixed;
        ops[i] = {call.kind == OpKind::Delegate, call.name, fixed ? plan.values[call.outputs[0]].tensor : Tensor()};
    }
    return ops;
}

KnownOps opsOf(const Capture& capture, const Run& run) {
    KnownOps ops;
    for (const Step& step : run.steps) {
        const std::string& name = capture.nameOf(step);
        const bool logged = step.kind == OpKind::Kernel && step.outputCount > 0;
        ops[step.instruction] = {step.kind == OpKind::Delegate, isPlaceholder(name) ? "" : name,
                                 logged ? run.outputsOf(step)[0] : Tensor()};
    }
    return ops;
}

NodesByHandle indexHandles(const ExportGraph* graph) {
    NodesByHandle nodes;
    for (int i = 0; graph && i < std::ssize(graph->nodes); ++i) nodes[graph->nodes[i].handle].push_back(i);
    return nodes;
}

bool describes(const ExportGraph& graph, const ExportNode& node, const KnownOp& op) {
    if (baseName(node.op) != baseName(op.name)) return false;
    if (!op.output.isKnown() || node.outputs.empty() || graph.dynamic.contains(node.outputs[0])) return true;
    const auto output = graph.tensors.find(node.outputs[0]);
    return output == graph.tensors.end() ||
           (output->second.dtype() == op.output.dtype() && output->second.shape() == op.output.shape());
}

std::string methodMisfit(const KnownOps& ops, bool allOps, const Record& record, const std::string& method) {
    const auto graph = record.graph(method);
    NodesByHandle nodes = indexHandles(graph.get());
    int checked = 0;
    int wrong = 0;
    std::string first;
    for (const auto& [id, recorded] : record.methods().at(method)) {
        const auto found = ops.find(id);
        if (found == ops.end() && allOps)
            return fmt::format("it describes #{}, and the method has {}", id, counted(std::ssize(ops), "instruction"));
        if (found == ops.end()) continue;
        const KnownOp& op = found->second;
        if (op.isDelegate != recorded.isDelegate)
            return fmt::format("#{} is {}a delegate call, unlike in the record", id, op.isDelegate ? "" : "not ");
        if (op.name.empty()) continue;
        if (op.isDelegate && !recorded.backend.empty() && recorded.backend != op.name)
            return fmt::format("#{} calls {}, and the record says {}", id, op.name, recorded.backend);
        if (op.isDelegate || recorded.handles.empty() || nodes[recorded.handles[0]].empty()) continue;
        const std::vector<int>& candidates = nodes[recorded.handles[0]];
        ++checked;
        if (std::any_of(candidates.begin(), candidates.end(),
                        [&](int node) { return describes(*graph, graph->nodes[node], op); }))
            continue;
        if (wrong++ == 0)
            first =
                fmt::format("#{} is {}{}", id, op.name, op.output.isKnown() ? " giving " + op.output.describe() : "");
    }
    // Passes that run after the record's graph was saved replace a few ops.
    constexpr int opsPerReplaced = 4;
    if (wrong * opsPerReplaced <= checked + 2) return {};
    return fmt::format("{} of {} ops are not as it describes them; for one, {}", wrong, checked, first);
}

/// A pass may quantise the method's inputs and outputs or turn them, but it does not change their size.
std::string endsMisfit(const Method& plan, const std::vector<int>& ids, const ExportGraph& graph,
                       const std::vector<std::string>& names, std::string_view role) {
    for (std::size_t i = 0; i < ids.size() && ids.size() == names.size(); ++i) {
        const auto recorded = graph.tensors.find(names[i]);
        if (ids[i] < 0 || recorded == graph.tensors.end() || graph.dynamic.contains(names[i])) continue;
        const ProgramValue& planned = plan.values[ids[i]];
        if (planned.tensor.isKnown() && planned.sizes == ProgramValue::Sizes::Fixed &&
            planned.tensor.count() != recorded->second.count())
            return fmt::format("{} {} of {} is {}, and the record has {}", role, i, plan.name,
                               planned.tensor.describe(), recorded->second.describe());
    }
    return {};
}

std::string graphMisfit(const MethodInfo& method, const ExportGraph& graph) {
    const Method& plan = *method.plan;
    std::string reason = endsMisfit(plan, plan.inputs, graph, graph.inputs, "input");
    if (reason.empty()) reason = endsMisfit(plan, plan.expanded(plan.outputs), graph, graph.outputs, "output");
    return reason.empty() ? compiledMisfit(method, graph) : reason;
}

/// The method of the record that a run of unknown method fits, or else why none does.
std::pair<std::string, std::string> fitRun(const Capture& capture, const Run& run, const Record& record) {
    std::string reason;
    std::string fitting;
    for (const auto& [name, instructions] : record.methods()) {
        if (instructions.empty()) continue;
        const std::string misfit = methodMisfit(opsOf(capture, run), /*allOps=*/false, record, name);
        if (misfit.empty() && (fitting.empty() || name == capture.request.method)) fitting = name;
        if (reason.empty()) reason = misfit;
    }
    return {fitting, reason};
}

/// A partition goes by the module that holds all of it; an op with a fused activation keeps its own.
Source sourceOfPartition(const ExportGraph& graph, const std::vector<int>& nodes) {
    std::vector<const Source*> sources;
    for (const int node : nodes) {
        const Trait passive =
            Trait::KeepsValues | Trait::ChoosesScale | (sources.size() == 1 ? Trait::Clamps : Trait());
        if (!graph.nodes[node].outputs.empty() && !ruleOf(graph.nodes[node].op).is(passive))
            sources.push_back(&graph.nodes[node].source);
    }
    return sources.empty() ? graph.nodes[nodes.front()].source : commonSource(sources);
}

/// Nodes that descend from one op share a handle, and may end up in several instructions. Going through those in
/// order, each takes the first nodes of its handles whose inputs have been computed by then.
class NodeAssigner {
public:
    NodeAssigner(MethodInfo& method, const KnownOps& ops, const Record::Instructions& recorded)
        : method_(method),
          graph_(*method.graph),
          ops_(ops),
          recorded_(recorded),
          all_(indexHandles(&graph_)),
          free_(all_),
          taken_(graph_.nodes.size()),
          edges_(graph_) {
        for (const auto& [id, entry] : recorded) {
            if (!entry.isDelegate && !entry.handles.empty() && ops.contains(id))
                ++reserved_[{entry.handles[0], baseName(ops.at(id).name)}];
        }
    }

    void run() {
        assignWithoutHandles();
        std::map<std::int64_t, int> lastPartition;
        for (const auto& [id, entry] : recorded_) {
            for (std::size_t i = 0; entry.isDelegate && i < entry.handles.size(); ++i)
                lastPartition[entry.handles[i]] = id;
        }
        for (const auto& [id, entry] : recorded_) {
            if (!entry.isDelegate && !entry.handles.empty() && ops_.contains(id)) assignKernel(id, entry.handles[0]);
            for (std::size_t i = 0; entry.isDelegate && i < entry.handles.size(); ++i) {
                const std::int64_t handle = entry.handles[i];
                const auto fits = [&](int node) { return isReady(node) && isSpare(handle, node); };
                // A node that reads no tensor is always ready, but was most likely folded into a constant.
                if (take(id, handle, [&](int node) { return readsTensor(node) && fits(node); }) ||
                    take(id, handle, fits))
                    continue;
                if (lastPartition[handle] == id) take(id, handle, [&](int node) { return isSpare(handle, node); });
            }
        }
        for (const auto& [handle, id] : lastPartition) {
            while (take(id, handle, [](int) { return true; })) continue;
        }
        for (auto& [id, origin] : method_.origins) {
            origin.lowered = origin.nodes;
            std::sort(origin.nodes.begin(), origin.nodes.end());
            origin.isPartition = recorded_.contains(id) && recorded_.at(id).isDelegate;
            if (origin.isPartition) origin.source = sourceOfPartition(graph_, origin.nodes);
        }
    }

private:
    std::string_view opOf(int node) const { return baseName(graph_.nodes[node].op); }

    bool readsTensor(int node) const {
        return std::ranges::any_of(graph_.nodes[node].arguments,
                                   [](const ExportArgument& argument) { return !argument.tensors.empty(); });
    }

    /// Views have no instruction, and a dequantise op is repeated for each reader, so both are looked through.
    bool isReady(int node, int depth = 0) const {
        constexpr int deepest = 4;
        return std::ranges::all_of(edges_.before(node), [&](int producer) {
            const bool handsOn = ruleOf(graph_.nodes[producer].op).is(Trait::Reshapes | Trait::Dequantises);
            return taken_[producer] || (depth <= deepest && handsOn && isReady(producer, depth + 1));
        });
    }

    /// Whether later kernels leave a node of this kind over.
    bool isSpare(std::int64_t handle, int node) {
        const int needed = reserved_[{handle, opOf(node)}];
        return needed == 0 || std::count_if(free_[handle].begin(), free_[handle].end(),
                                            [&](int other) { return opOf(other) == opOf(node); }) > needed;
    }

    template <typename Test>
    bool take(int id, std::int64_t handle, Test test) {
        std::vector<int>& nodes = free_[handle];
        const auto found = std::find_if(nodes.begin(), nodes.end(), test);
        if (found == nodes.end()) return false;
        method_.origins[id].nodes.push_back(*found);
        taken_[*found] = true;
        nodes.erase(found);
        return true;
    }

    /// A custom op that writes to an argument loses its handle in lowering. Its calls are still in the graph's order.
    void assignWithoutHandles() {
        if (std::ranges::any_of(ops_, [](const auto& op) { return op.second.name == "JF_CALL"; })) return;
        std::set<std::int64_t> used;
        for (const auto& entry : recorded_) used.insert(entry.second.handles.begin(), entry.second.handles.end());
        std::map<std::string_view, std::vector<int>> nodes;
        for (int node = 0; node < std::ssize(graph_.nodes); ++node) {
            const ExportNode& each = graph_.nodes[node];
            if (!each.op.starts_with("aten::") && !each.outputs.empty() &&
                (each.handle == 0 || !used.contains(each.handle)))
                nodes[opOf(node)].push_back(node);
        }
        std::map<std::string_view, std::vector<int>> calls;
        for (const auto& [id, op] : ops_) {
            if (!op.isDelegate && (!recorded_.contains(id) || recorded_.at(id).handles.empty()))
                calls[baseName(op.name)].push_back(id);
        }
        for (const auto& [op, ids] : calls) {
            for (std::size_t i = 0; i < ids.size() && ids.size() == nodes[op].size(); ++i) {
                const int node = nodes[op][i];
                method_.origins[ids[i]] = {{node}, {}, graph_.nodes[node].source};
                taken_[node] = true;
            }
        }
    }

    void assignKernel(int id, std::int64_t handle) {
        if (all_[handle].empty()) return;
        const KnownOp& op = ops_.at(id);
        const auto fits = [&](int node) { return describes(graph_, graph_.nodes[node], op); };
        --reserved_[{handle, baseName(op.name)}];
        const bool found = take(id, handle, [&](int node) { return fits(node) && isReady(node); }) ||
                           take(id, handle, fits) ||
                           take(id, handle, [&](int node) { return opOf(node) == baseName(op.name); });
        InstructionOrigin& origin = method_.origins[id];
        origin.source = graph_.nodes[found ? origin.nodes[0] : all_[handle].back()].source;
    }

    MethodInfo& method_;
    const ExportGraph& graph_;
    const KnownOps& ops_;
    const Record::Instructions& recorded_;
    NodesByHandle all_;
    NodesByHandle free_;
    std::vector<bool> taken_;
    GraphEdges edges_;
    std::map<std::pair<std::int64_t, std::string_view>, int> reserved_;
};

}  // namespace

std::string recordMisfit(const Capture& capture, const Record& record) {
    if (record.methods().empty()) return "";
    if (capture.program) {
        for (const auto& [name, instructions] : record.methods()) {
            const auto method = std::find_if(capture.methods.begin(), capture.methods.end(),
                                             [&, &wanted = name](const auto& m) { return m.name == wanted; });
            if (method == capture.methods.end())
                return fmt::format("it describes the method {}, which the program lacks", name);
            std::string reason = methodMisfit(opsOf(*method->plan), /*allOps=*/true, record, name);
            if (const auto graph = record.graph(name); graph && reason.empty()) reason = graphMisfit(*method, *graph);
            if (!reason.empty()) return reason;
        }
        return "";
    }
    std::set<std::uint64_t> tried;
    std::string reason;
    for (const Run& run : capture.runs) {
        if (!tried.insert(run.structure).second) continue;
        const auto fit = fitRun(capture, run, record);
        if (!fit.first.empty()) return "";
        reason = fit.second;
    }
    return reason;
}

void joinRecord(Capture& capture, Program* program) {
    const Record& record = *capture.record;
    std::map<std::string, KnownOps> known;
    if (!program) {
        std::map<std::string, int> indices;
        for (const auto& entry : record.methods()) {
            indices[entry.first] = static_cast<int>(capture.methods.size());
            capture.methods.push_back({entry.first});
        }
        std::unordered_map<std::uint64_t, std::string> fits;
        for (Run& run : capture.runs) {
            const auto [fit, isNew] = fits.try_emplace(run.structure);
            if (isNew) fit->second = fitRun(capture, run, record).first;
            if (fit->second.empty()) continue;
            run.method = indices[fit->second];
            if (isNew) known[fit->second].merge(opsOf(capture, run));
        }
    }
    for (std::size_t index = 0; index < capture.methods.size(); ++index) {
        MethodInfo& method = capture.methods[index];
        const auto recorded = record.methods().find(method.name);
        if (recorded == record.methods().end() || recorded->second.empty()) continue;
        for (const auto& [id, entry] : recorded->second) {
            if (!entry.outputCount || !entry.isDelegate || method.compiled.contains(id)) continue;
            method.outputCountsKnown = true;
            if (program) program->methods[index].instructions[id].setOutputCount(*entry.outputCount);
        }
        method.graph = record.graph(method.name);
        if (method.graph)
            NodeAssigner(method, program ? opsOf(*method.plan) : known[method.name], recorded->second).run();
        if (method.graph) restoreQuantisers(method, record);
        placeProductsWithoutHandles(method);
    }
    std::set<std::string> written;
    for (const MethodInfo& method : capture.methods) {
        if (method.graph) written.insert(method.graph->mutated.begin(), method.graph->mutated.end());
    }
    for (MethodInfo& method : capture.methods) method.writtenBuffers = written;
}

}  // namespace etscope
