#include <fmt/core.h>
#include <algorithm>
#include <numeric>
#include "core/backends/parts.h"
#include "core/base/text.h"

namespace etscope {
namespace {

/// Vela pads and folds shapes, so only the numbers of elements can be compared.
bool samePorts(const TosaBlock& block, const std::vector<std::string>& names,
               const std::vector<EthosStream::Port>& ports) {
    const auto count = [](const Shape& shape) {
        return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies());
    };
    return std::ranges::equal(names, ports, [&](const std::string& name, const EthosStream::Port& port) {
        return block.tensors.contains(name) && count(block.tensors.at(name).shape) == count(port.shape);
    });
}

class ArmLinker {
public:
    ArmLinker(const Capture& capture, Artifacts& artifacts)
        : capture_(capture),
          artifacts_(artifacts),
          files_(static_cast<int>(artifacts.items.size())),
          runs_(velaRuns(artifacts)) {}

    void run() {
        std::vector<std::pair<DelegateCall, int>> unplaced;
        std::vector<DelegateCall> withoutVela;
        for (const DelegateCall& call : delegateCalls(capture_)) {
            std::optional<Artifact> blob =
                call.delegate ? readBlob(call.delegate->blob, capture_.files.program) : std::nullopt;
            if (!blob) continue;
            call_ = call;
            blob->part = fmt::format("the blob of #{}", call.instruction);
            if (blob->as<TosaGraph>()) describeTosaBlob(*blob);
            if (!blob->problem.empty())
                artifacts_.findings.push_back(
                    {Severity::Warning, FindingCode::DamagedArtifact,
                     fmt::format("{}: in {}, {}.", blob->path.string(), blob->part, blob->problem)});
            const int index = static_cast<int>(artifacts_.items.size());
            artifacts_.items.push_back(std::move(*blob));
            link(index, Strength::Exact, "the program's own");
            const EthosStream* stream = artifacts_.items[index].as<EthosStream>();
            if (!stream) {
                linkCopies(call.delegate->blob, Strength::Exact, "the same bytes as the blob");
                withoutVela.push_back(call);
            } else if (!linkVelaRun(*stream)) {
                unplaced.emplace_back(call, index);
            }
        }
        for (const auto& [call, index] : unplaced) {
            call_ = call;
            inferGraph(*artifacts_.items[index].as<EthosStream>(), unplaced);
        }
        warnOfOverwritten(withoutVela);
        if (!capture_.program && capture_.kind == Capture::Kind::Dump && !delegateCalls(capture_).empty() &&
            std::ranges::any_of(artifacts_.items,
                                [](const Artifact& item) { return item.kind == "tosa" || item.kind == "vgf"; })) {
            artifacts_.findings.push_back({Severity::Note, FindingCode::UnlinkedArtifacts,
                                           "Only the program can tell which delegate call an Arm file belongs to.",
                                           "Put the .pte beside the dump, or name it with --program."});
        }
    }

private:
    enum class Strength { Exact, Inferred };

    void link(int artifact, Strength strength, const std::string& basis) {
        const bool exact = strength == Strength::Exact;
        const auto repeats = [&](const ArtifactLink* other) { return other->artifact == artifact; };
        if (artifact >= 0 && std::ranges::none_of(artifacts_.linksOf(call_.method, call_.instruction), repeats))
            artifacts_.links.push_back({artifact, call_.method, call_.instruction, exact, basis});
    }

    /// Links every file with these bytes, and what goes with each.
    void linkCopies(Bytes bytes, Strength strength, const std::string& basis) {
        for (int i = 0; i < files_; ++i) {
            const Artifact& item = artifacts_.items[i];
            if (asText(item.file->bytes()) != asText(bytes)) continue;
            link(i, strength, basis);
            if (item.as<TosaGraph>())
                link(debugRecordsOf(artifacts_, i), strength, "its records name that graph's operators");
            // "output_tag3.tosa.vgf" was made from "output_tag3.tosa" or "output_tag3_<spec>.tosa".
            const std::string tag = item.path.stem().stem().string();
            for (int other = 0; item.kind == "vgf" && other < files_; ++other) {
                const Path& path = artifacts_.items[other].path;
                if (artifacts_.items[other].as<TosaGraph>() && path.parent_path() == item.path.parent_path() &&
                    (path.stem() == tag || path.stem().string().starts_with(tag + "_"))) {
                    link(other, Strength::Inferred, "the same tag in its name as the VGF file");
                    link(debugRecordsOf(artifacts_, other), Strength::Inferred,
                         "its records name that graph's operators");
                }
            }
        }
    }

    bool linkVelaRun(const EthosStream& stream) {
        bool found = false;
        for (const VelaRun& run : runs_) {
            if (run.commands < 0 || stream.commands.empty() ||
                asText(artifacts_.items[run.commands].as<Artifact::VelaCommands>()->bytes.bytes()) !=
                    asText(stream.commands))
                continue;
            if (!found) addVelaWork(capture_, call_, run, artifacts_);
            found = true;
            const char* basis = "written by the run of Vela that made those commands";
            if (run.tosa >= 0) {
                linkCopies(artifacts_.items[run.tosa].file->bytes(), Strength::Exact,
                           "the graph that Vela made those commands from");
                placed_.push_back(asText(artifacts_.items[run.tosa].file->bytes()));
            }
            link(run.layers, Strength::Exact, basis);
            link(run.database, Strength::Exact, basis);
            // A summary is named after its system, so one of an earlier run may still lie there.
            for (const int summary : run.summaries) {
                if (run.summaries.size() == 1) {
                    link(summary, Strength::Exact, basis);
                } else {
                    link(summary, Strength::Inferred, "one of several summaries in that folder");
                }
            }
            link(run.commands, Strength::Exact, "the same command stream as the blob");
            link(pmuTraceOf(artifacts_, runs_), Strength::Inferred,
                 "the only trace, beside the only partition's files");
            winner_ = call_.instruction;
        }
        return found;
    }

    /// Warns of files that a later TOSA or VGF partition overwrote. Those share debug.json, and in exports of 2024 the
    /// graph's file too.
    void warnOfOverwritten(const std::vector<DelegateCall>& calls) {
        for (const auto& [kind, name] : {std::pair("tosa-debug", "debug.json"), std::pair("tosa", "TOSA file")}) {
            const auto has = [&, wanted = kind](const DelegateCall& call) {
                return std::ranges::any_of(artifacts_.linksOf(call.method, call.instruction), [&](const auto* each) {
                    return each->artifact < files_ && artifacts_.items[each->artifact].kind == wanted;
                });
            };
            const auto winner = std::ranges::find_if(calls, has);
            for (const DelegateCall& call : calls) {
                if (winner == calls.end() || has(call)) continue;
                artifacts_.findings.push_back(
                    {Severity::Warning, FindingCode::ArtifactsOverwritten,
                     fmt::format("The {} for #{} is gone: the partition of #{} has probably overwritten it.", name,
                                 call.instruction, winner->instruction),
                     "To keep the records of every partition, export with dump_debug_info(DebugMode.TOSA).",
                     std::nullopt, call.instruction});
            }
        }
    }

    /// Links the only graph that has this stream's inputs and outputs and is no other partition's, and warns of the
    /// files that are missing.
    void inferGraph(const EthosStream& stream, const std::vector<std::pair<DelegateCall, int>>& unplaced) {
        std::vector<std::string_view> fitting;
        bool shared = false;
        for (int i = 0; i < files_; ++i) {
            const TosaGraph* graph = artifacts_.items[i].as<TosaGraph>();
            const std::string_view bytes = asText(artifacts_.items[i].file->bytes());
            if (!graph || !fitsPorts(graph->blocks[0], stream) ||
                std::ranges::count(placed_, bytes) + std::ranges::count(fitting, bytes) > 0)
                continue;
            fitting.push_back(bytes);
            shared = shared ||
                     std::ranges::count_if(unplaced, [&](const auto& other) {
                         return fitsPorts(graph->blocks[0], *artifacts_.items[other.second].template as<EthosStream>());
                     }) > 1;
        }
        if (fitting.size() == 1 && !shared)
            linkCopies(asBytes(fitting[0]), Strength::Inferred,
                       "the only graph with the sizes of the blob's inputs and outputs");
        const bool anyGraph = std::ranges::any_of(std::span(artifacts_.items).first(files_),
                                                  [](const Artifact& item) { return item.kind == "tosa"; });
        if (winner_) {
            artifacts_.findings.push_back(
                {Severity::Warning, FindingCode::ArtifactsOverwritten,
                 fmt::format("Vela's files and debug.json for #{} are gone: the partition of "
                             "#{} was compiled later and overwrote them.",
                             call_.instruction, *winner_),
                 "To keep the records of every partition, export with dump_debug_info(DebugMode.TOSA). For "
                 "Vela's figures, lower that partition alone.",
                 std::nullopt, call_.instruction});
        } else if (!runs_.empty() || (anyGraph && (fitting.size() != 1 || shared))) {
            artifacts_.findings.push_back(
                {Severity::Warning, FindingCode::ArtifactsMismatch,
                 fmt::format(
                     "No file of Vela's here is known to be from #{}{}.", call_.instruction,
                     fitting.size() == 1 && !shared
                         ? ""
                         : ", and no TOSA graph: a later partition or another export may have overwritten them"),
                 "Export again into an empty folder.", std::nullopt, call_.instruction});
        }
    }

    const Capture& capture_;
    Artifacts& artifacts_;
    int files_;  ///< the items after these are blobs
    std::vector<VelaRun> runs_;
    DelegateCall call_;
    std::vector<std::string_view> placed_;
    std::optional<int> winner_;
};

}  // namespace

bool fitsPorts(const TosaBlock& block, const EthosStream& stream) {
    return samePorts(block, block.inputs, stream.inputs) && samePorts(block, block.outputs, stream.outputs);
}

void linkArmFiles(const Capture& capture, Artifacts& artifacts) {
    ArmLinker(capture, artifacts).run();
    for (const DelegateCall& call : delegateCalls(capture)) linkTosaRows(capture, call, artifacts);
}

}  // namespace etscope
