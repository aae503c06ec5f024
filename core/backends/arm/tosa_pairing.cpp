#include "core/backends/arm/tosa_pairing.h"

#include <algorithm>

#include "core/backends/parts.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/capture/backend_table.h"
#include "core/capture/compile_specs.h"
#include "core/formats/tensors/npy.h"

namespace etscope {
namespace {

constexpr const char* howToKeepGraphs =
    "Export with spec.dump_intermediate_artifacts_to(FOLDER), into an empty folder beside the program, or name that "
    "folder with --artifacts.";

/// The sizes from the outermost in memory to the innermost, without those of 1.
Shape sizesInMemory(const Tensor& tensor) {
    std::multimap<std::int64_t, std::int64_t, std::greater<>> byStride;
    for (int axis = 0; axis < tensor.rank(); ++axis) {
        if (tensor.shape()[axis] != 1) byStride.emplace(tensor.strides()[axis], tensor.shape()[axis]);
    }
    Shape sizes;
    for (const auto& entry : byStride) sizes.push_back(entry.second);
    return sizes;
}

class TosaPairer {
public:
    TosaPairer(const Capture& capture, const Method& plan, const VelaCompiler& compile, Progress& progress)
        : capture_(capture),
          plan_(plan),
          compile_(compile),
          progress_(progress),
          artifacts_(findArtifacts(capture, {}, progress)) {
        for (const Artifact& item : artifacts_.items) {
            const auto isCopy = [&](const Artifact* other) {
                return asText(other->file->bytes()) == asText(item.file->bytes());
            };
            if (item.as<TosaGraph>() && item.part.empty() && std::ranges::none_of(graphs_, isCopy))
                graphs_.push_back(&item);
        }
    }

    TosaPartition pair(int instruction) {
        const Delegate& delegate = plan_.delegates[plan_.instructions[instruction].delegate];
        const EthosStream stream = streamOf(delegate, instruction);
        const Artifact* graph = keptGraph(stream);
        if (!graph) graph = recompiledGraph(stream, velaFlagsOf(delegate), instruction);
        TosaPartition partition{instruction, delegate.blob, graph->file, graph->as<TosaGraph>()->blocks[0]};
        requireRunnable(partition);
        return partition;
    }

private:
    std::string program() const { return capture_.files.program.string(); }

    /// Reads a delegate's stream, with the blocks that lie in the program's named data.
    EthosStream streamOf(const Delegate& delegate, int instruction) const {
        if (!looksLikeEthosStream(delegate.blob))
            fail("{}: the blob of #{} is no stream of Vela's.", program(), instruction);
        EthosStream stream;
        try {
            stream = readEthosStream(delegate.blob);
        } catch (const Error& error) {
            fail("{}: in the blob of #{}, {}.", program(), instruction, error.what());
        }
        for (NamedBytes& block : stream.blocks) {
            if (std::ranges::count(stream.external, block.name) == 0) continue;
            const auto named = capture_.program->named.find(std::string(asText(block.bytes)));
            if (named == capture_.program->named.end())
                fail(
                    "{}: the {} of #{} is in another file, so no TOSA graph can be held against it. Export without "
                    "external_block_placements.",
                    program(), block.name, instruction);
            block.bytes = named->second.bytes();
        }
        return stream;
    }

    /// Partitions that differ only in their weights have the same commands.
    static bool isMadeOf(const EthosStream& stream, const NamedTensors& arrays) {
        const auto hasBlock = [&](const std::string& name) {
            const auto block = std::ranges::find(stream.blocks, name, &NamedBytes::name);
            return block != stream.blocks.end() && arrays.contains(name) &&
                   asText(arrays.at(name).bytes()) == asText(block->bytes);
        };
        const auto hasPorts = [&](const std::string& name, const std::vector<EthosStream::Port>& ports) {
            return arrays.contains(name) &&
                   std::ranges::equal(arrays.at(name).values(), ports, {}, {}, &EthosStream::Port::offset);
        };
        return hasBlock("cmd_data") && hasBlock("weight_data") && hasPorts("input_offset", stream.inputs) &&
               hasPorts("output_offset", stream.outputs);
    }

    /// The graph beside an output of Vela's that is this stream, or null.
    const Artifact* keptGraph(const EthosStream& stream) const {
        for (const VelaRun& run : velaRuns(artifacts_)) {
            if (run.commands < 0 || run.tosa < 0) continue;
            const Artifact& graph = artifacts_.items[run.tosa];
            if (fitsPorts(graph.as<TosaGraph>()->blocks[0], stream) &&
                isMadeOf(stream, readNpz(artifacts_.items[run.commands].file->bytes())))
                return &graph;
        }
        return nullptr;
    }

    const Artifact* recompiledGraph(const EthosStream& stream, const std::vector<std::string>& flags, int instruction) {
        std::vector<std::string> tried;
        std::string trouble;
        for (const Artifact* graph : graphs_) {
            if (!fitsPorts(graph->as<TosaGraph>()->blocks[0], stream)) continue;
            progress_.begin("Having Vela confirm each partition's graph");
            const auto [compiled, isNew] = compiled_.try_emplace({graph, flags});
            try {
                if (isNew) compiled->second = compile_(*graph->file, flags);
            } catch (const Error& error) {  // another export may have left a graph for another NPU
                compiled_.erase(compiled);
                trouble = error.what();
                continue;
            }
            if (isMadeOf(stream, compiled->second)) return graph;
            tried.push_back(graph->path.filename().string());
        }
        if (!trouble.empty())
            fail("{}: only Vela can tell which TOSA graph #{} was made from. {}", program(), instruction, trouble);
        if (!tried.empty())
            fail(
                "{}: Vela does not make the commands and weights of #{} from {}. The files are another export's, or "
                "this is another release of Vela than the export had. {}",
                program(), instruction, joinSome(tried, 4), howToKeepGraphs);
        for (const Artifact& item : artifacts_.items) {
            if (item.path.extension() == ".tosa" && !item.problem.empty())
                fail("{}: {}. It may be the graph of #{}.", item.path.string(), item.problem, instruction);
        }
        if (graphs_.empty())
            fail("{}: there is no .tosa file here, and the program holds only Vela's commands. {}", program(),
                 howToKeepGraphs);
        fail("{}: the .tosa file of #{} is missing: none here has its inputs and outputs. {}", program(), instruction,
             howToKeepGraphs);
    }

    /// The runner hands the memory of each argument over as it is, as a board's driver does.
    void requireRunnable(const TosaPartition& partition) const {
        const TosaBlock& block = partition.block;
        const std::string path = partition.file->path().string();
        if (std::ranges::any_of(block.operators,
                                [](const TosaOperator& op) { return op.name.starts_with("VARIABLE"); }))
            fail("{}: it keeps state between calls, which the reference model cannot be given here.", path);
        std::vector<std::string> names = block.inputs;
        names.insert(names.end(), block.outputs.begin(), block.outputs.end());
        const auto fits = [&](const std::string& name, int id) {
            Shape sizes = block.tensors.at(name).shape;
            std::erase(sizes, 1);
            return sizes == sizesInMemory(plan_.values[id].tensor);
        };
        const Instruction& call = plan_.instructions[partition.instruction];
        std::vector<int> arguments = call.inputs;
        arguments.insert(arguments.end(), call.outputs.begin(), call.outputs.end());
        if (!std::ranges::equal(names, arguments, fits))
            fail(
                "{}: its inputs and outputs have other shapes than the arguments of #{}. Export again with "
                "ExecuTorch 1.6 or later.",
                path, partition.instruction);
    }

    const Capture& capture_;
    const Method& plan_;
    const VelaCompiler& compile_;
    Progress& progress_;
    Artifacts artifacts_;
    std::vector<const Artifact*> graphs_;  ///< without copies
    std::map<std::pair<const Artifact*, std::vector<std::string>>, NamedTensors> compiled_;
};

}  // namespace

std::vector<TosaPartition> pairTosaGraphs(const Capture& capture, int method, const VelaCompiler& compile,
                                          Progress& progress) {
    const Method& plan = *capture.methods[method].plan;
    TosaPairer pairer(capture, plan, compile, progress);
    std::vector<TosaPartition> partitions;
    for (int id = 0; id < std::ssize(plan.instructions); ++id) {
        const Instruction& call = plan.instructions[id];
        if (call.kind == OpKind::Delegate &&
            backendOf(plan.delegates[call.delegate].backend).artifacts == Backend::Artifacts::Vela)
            partitions.push_back(pairer.pair(id));
    }
    return partitions;
}

}  // namespace etscope
