#include "core/taps/tap.h"

#include <algorithm>
#include <deque>
#include <set>

#include "core/base/error.h"
#include "core/base/output.h"
#include "core/base/text.h"
#include "core/capture/backend_table.h"
#include "core/formats/executorch/blob_edits.h"
#include "core/formats/executorch/program_edit.h"
#include "core/formats/executorch/taps.h"
#include "core/formats/executorch/xnnpack.h"
#include "core/formats/text/json_writer.h"

namespace etscope {
namespace {

/// XNNPACK reads a little beyond the end of a tensor.
constexpr std::uint64_t tapPadding = 128;
constexpr std::uint64_t tapAlignment = 64;

/// The middle of a list, then the middles of its halves, and so on. Any start of that is spread evenly.
std::vector<std::size_t> middlesFirst(std::size_t count) {
    std::vector<std::size_t> order;
    for (std::deque<std::pair<std::size_t, std::size_t>> parts = {{0, count}}; !parts.empty(); parts.pop_front()) {
        const auto [first, end] = parts.front();
        if (first == end) continue;
        const std::size_t middle = first + (end - first) / 2;
        order.push_back(middle);
        parts.emplace_back(first, middle);
        parts.emplace_back(middle + 1, end);
    }
    return order;
}

class TapChooser {
public:
    TapChooser(const Graph& graph, const TapChoice& choice)
        : graph_(graph), capture_(*graph.capture), choice_(choice), sites_(tapSitesOf(graph)) {
        for (std::size_t index = 0; index < sites_.size(); ++index) byValue_[sites_[index].value] = index;
    }

    TapResult run() {
        for (const OpAddress& address : choice_.ops) takeNamed(address);
        if (result_.bytes > choice_.mostBytes)
            fail("those ops give {}, and --max-size allows {}", formatBytes(result_.bytes),
                 formatBytes(choice_.mostBytes));
        const std::set<std::size_t> wanted = wantedSites();
        result_.wanted =
            taken_.size() + std::ranges::count_if(wanted, [&](std::size_t site) { return !taken_.contains(site); });
        // The inputs come first, since they show whether any op is to blame at all.
        const std::vector<std::size_t> listed(wanted.begin(), wanted.end());
        for (const std::size_t site : listed) {
            if (sites_[site].input >= 0) takeIfItFits(site);
        }
        for (const std::size_t place : middlesFirst(listed.size())) takeIfItFits(listed[place]);
        if (taken_.empty())
            fail("{}", result_.wanted == 0 ? "it has no inner value that could be returned"
                                           : "no inner value fits within --max-size");
        for (const std::size_t site : taken_) result_.taps.push_back(sites_[site]);
        result_.method = graph_.run->method;
        result_.ownOutputs = graph_.outputs.size();
        return std::move(result_);
    }

private:
    enum class Towards { Inputs, Outputs };

    bool names(const OpAddress& address, const TapSite& site) const {
        const auto namesInner = [&](InnerId inner) {
            return address.names(capture_, {site.op.method, site.op.instruction, inner});
        };
        return site.input < 0 &&
               (namesInner(site.op.inner) || namesInner({}) || std::ranges::any_of(site.fused, namesInner));
    }

    void takeNamed(const OpAddress& address) {
        bool any = false;
        for (std::size_t site = 0; site < sites_.size(); ++site) {
            if (!names(address, sites_[site])) continue;
            any = true;
            take(site);
        }
        if (any) return;
        const auto isNamed = [&](const Node& node) {
            return node.step >= 0 && (address.names(capture_, {graph_.run->method, node.step, node.inner}) ||
                                      address.names(capture_, {graph_.run->method, node.step}));
        };
        if (std::ranges::none_of(graph_.nodes, isNamed))
            fail("it has no op {}; `etscope ops` lists them", address.text());
        fail(
            "{} cannot be tapped: its result is an output already, is written over, or is one that its backend keeps "
            "to itself",
            address.text());
    }

    std::set<std::size_t> wantedSites() const {
        std::set<std::size_t> wanted;
        for (std::size_t site = 0; site < sites_.size() && choice_.ops.empty() && choice_.suspects.empty(); ++site)
            wanted.insert(site);
        const std::set<OpId> suspects(choice_.suspects.begin(), choice_.suspects.end());
        std::vector<ValueId> before;
        std::vector<ValueId> after;
        for (const Node& node : graph_.nodes) {
            const OpId op{graph_.run->method, node.step, node.inner};
            if (!suspects.contains(op) && !suspects.contains({op.method, op.instruction})) continue;
            std::ranges::copy(node.inputs, std::back_inserter(before));
            std::ranges::copy(node.outputs, std::back_inserter(after));
        }
        addNearest(std::move(before), Towards::Inputs, wanted);
        addNearest(std::move(after), Towards::Outputs, wanted);
        return wanted;
    }

    /// Adds the sites of those values, or for one that has none, the nearest before or after it.
    void addNearest(std::vector<ValueId> pending, Towards towards, std::set<std::size_t>& sites) const {
        for (std::set<ValueId> seen; !pending.empty();) {
            const ValueId id = pending.back();
            pending.pop_back();
            if (!seen.insert(id).second) continue;
            const Value& value = graph_.values[id];
            if (const auto site = byValue_.find(id); site != byValue_.end()) {
                sites.insert(site->second);
            } else if (towards == Towards::Outputs) {
                for (const NodeId reader : value.consumers)
                    std::ranges::copy(graph_.nodes[reader].outputs, std::back_inserter(pending));
            } else if (value.producer) {
                std::ranges::copy(graph_.nodes[value.producer].inputs, std::back_inserter(pending));
            }
        }
    }

    void take(std::size_t site) {
        if (!taken_.insert(site).second) return;
        result_.bytes += sites_[site].layout.extent();
        moreArguments_[sites_[site].op.instruction] += sites_[site].planned.empty() ? 1 : 0;
    }

    void takeIfItFits(std::size_t index) {
        const TapSite& site = sites_[index];
        if (result_.bytes + site.layout.extent() > choice_.mostBytes) return;
        if (site.planned.empty()) {
            const Instruction& call = capture_.planOf(*graph_.run)->instructions[site.op.instruction];
            const std::size_t arguments =
                call.inputs.size() + call.outputs.size() + moreArguments_[site.op.instruction];
            if (arguments >= XnnpackGraph::mostArguments) return;
        }
        take(index);
    }

    const Graph& graph_;
    const Capture& capture_;
    const TapChoice& choice_;
    std::vector<TapSite> sites_;
    std::map<ValueId, std::size_t> byValue_;
    std::set<std::size_t> taken_;
    std::map<int, std::size_t> moreArguments_;  ///< by instruction
    TapResult result_;
};

/// Each tap gets memory of its own at the end of an arena, which nothing reuses.
ProgramEdit editFor(const Method& plan, const TapResult& result) {
    ProgramEdit edit{.method = result.method, .arenaBytes = plan.arenaBytes};
    const auto reserve = [&](std::uint32_t arena, const Tensor& layout) {
        if (arena == 0 || (arena > 1 && arena >= edit.arenaBytes.size()))
            fail("a tensor lies in an arena that it does not plan");
        edit.arenaBytes.resize(std::max<std::size_t>(edit.arenaBytes.size(), arena + 1));
        const ArenaPlace place{arena, roundedUp(std::max<std::int64_t>(edit.arenaBytes[arena], 0), tapAlignment)};
        edit.arenaBytes[arena] = static_cast<std::int64_t>(place.offset + layout.extent() + tapPadding);
        return place;
    };
    std::map<int, std::vector<std::int64_t>> inside;
    for (const TapSite& tap : result.taps) {
        if (!tap.planned.empty()) {
            const ArenaPlace place = reserve(plan.values[tap.planned[0]].arena, tap.layout);
            for (const int id : tap.planned) edit.moved[id] = place;
            edit.moreOutputs.push_back(tap.planned[0]);
            continue;
        }
        const int id = static_cast<int>(plan.values.size() + edit.added.size());
        edit.added.push_back({tap.layout, tap.order, tap.bounded, reserve(1, tap.layout)});
        edit.moreOutputs.push_back(id);
        edit.calls[tap.op.instruction].moreArguments.push_back(id);
        inside[tap.op.instruction].push_back(tap.inner);
    }
    for (const auto& [instruction, ids] : inside) {
        const Instruction& call = plan.instructions[instruction];
        const Delegate& delegate = plan.delegates[call.delegate];
        edit.calls[instruction].blob =
            backendOf(delegate.backend).graphs == Backend::Graphs::Xnnpack
                ? xnnpackBlobReturning(delegate.blob, ids, call.inputs.size() + call.outputs.size())
                : vulkanBlobReturning(delegate.blob, ids);
    }
    return edit;
}

/// A program that does not read back with the same ops is never handed out.
void requireSameOps(const MethodInfo& original, const MethodInfo& tapped) {
    const auto isSameOp = [](const ExportNode& a, const ExportNode& b) { return a.name == b.name; };
    for (const auto& [instruction, partition] : original.compiled) {
        const CompiledPartition* again = tapped.compiledAt(instruction);
        if (!again || !std::ranges::equal(partition.graph.nodes, again->graph.nodes, isSameOp))
            fail("with taps, the compiled graph of #{} would not have the same ops", instruction);
    }
}

std::string tapsJson(const Capture& capture, const TapResult& result, const Program& tapped) {
    JsonWriter out;
    std::size_t output = result.ownOutputs;
    const auto writeTap = [&](const TapSite& tap) {
        out.field("output", output++);
        out.field("node", nameOfTap(capture, tap));
        out.field("instruction", when(tap.input < 0, tap.op.instruction));
        out.field("dtype", nameOf(tap.layout.dtype()));
        out.field("shape", tap.layout.shape());
        out.field("dim_order", tap.order);
        out.field("dynamic", tap.bounded);
    };
    out.object([&] {
        out.field("format", Taps::format);
        out.field("version", Taps::newest);
        out.field("program", fingerprintOf(tapped));
        out.object("methods", [&] {
            out.object(capture.methods[result.method].name, [&] {
                out.field("outputs", result.ownOutputs);
                out.objects("taps", result.taps, writeTap);
            });
        });
    });
    return out.text();
}

TapResult chooseTaps(const Capture& capture, const TapChoice& choice) {
    const int method = choice.suspects.empty() ? capture.mainMethod() : choice.suspects[0].method;
    if (method < 0) fail("it has no method that takes inputs");
    if (!capture.files.taps.empty()) fail("it has taps already. Tap the program that it was made from");
    if (capture.methods[method].plan->hasControlFlow())
        fail("the method {} has branches or loops, in which a tap may hold anything", capture.methods[method].name);
    const Model model(capture, method);
    const Run& run = model.plannedRun();
    return TapChooser(Graph(model.dataflow(run), &capture, &run, {.weights = false, .atBounds = true}), choice).run();
}

}  // namespace

std::string nameOfTap(const Capture& capture, const TapSite& site) {
    if (site.input >= 0) return fmt::format("input {}", site.input);
    return site.op.inner ? nodeOf(capture, site.op)->name : fmt::format("#{}", site.op.instruction);
}

TapResult writeTappedProgram(const Capture& capture, const TapChoice& choice, const Path& folder) {
    if (!capture.program) fail("{}: there is no program here to tap.", capture.request.path.string());
    const auto orRefuse = [&](auto work) {
        try {
            return work();
        } catch (const Error& error) {
            fail("{}: {}.", capture.files.program.string(), error.what());
        }
    };
    const TapResult result = orRefuse([&] { return chooseTaps(capture, choice); });
    const MethodInfo& method = capture.methods[result.method];
    const EditedProgram edited = orRefuse([&] { return editProgram(*capture.program, editFor(*method.plan, result)); });

    FileSet files(folder, "tap");
    const Path program = files.draft() / "model.pte";
    writeFile(program, [&](std::ostream& out) { edited.write(out); });
    const CaptureHandle tapped = loadCapture({program, {.data = capture.files.data}});
    orRefuse([&] { requireSameOps(method, tapped->methods[result.method]); });
    writeFile(files.draft() / "taps.json", tapsJson(capture, result, *tapped->program));
    files.commit();
    return result;
}

}  // namespace etscope
