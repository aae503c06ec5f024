#include "core/session/op_graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "core/base/text.h"
#include "core/formats/executorch/export_graph.h"
#include "core/report/wording.h"
#include "core/session/op_window.h"

namespace etscope {
namespace {

/// "relu (call 2)" for "relu@1". Of several numbers it gives the innermost.
std::string callTitle(std::string_view call) {
    std::string title;
    std::optional<std::int64_t> earlierCalls;
    for (const std::string_view name : split(call, '.')) {
        const std::size_t mark = name.rfind('@');
        const auto number = mark == std::string_view::npos ? std::nullopt : parseInteger(name.substr(mark + 1));
        if (number) earlierCalls = number;
        title += (title.empty() ? "" : ".") + std::string(number ? name.substr(0, mark) : name);
    }
    return earlierCalls ? fmt::format("{} (call {})", title, static_cast<std::uint64_t>(*earlierCalls) + 1) : title;
}

class OpGraphBuilder {
public:
    using Kind = OpGraph::Kind;
    using Fate = OpGraph::Fate;

    OpGraphBuilder(const Document& document, Side side, RunId run)
        : rows_(document.rows),
          side_(side),
          run_(run),
          capture_(*rows_.capture(side)),
          graph_(document.sides[side]->study->graph(run, Study::Detail::Ops)),
          leafOfNode_(graph_.nodes.size(), -1) {}

    OpGraph build(int feeding, const Progress& progress) {
        for (std::size_t slot = 0; slot < graph_.inputs.size(); ++slot)
            inputs_[graph_.inputs[slot]] = add({Kind::Input, fmt::format("input {}", slot)});
        for (int step = 0; step < std::ssize(graph_.run->steps); ++step) addStep(step);
        progress.check();
        if (graph_.hasDataflow) {
            linkByDataflow();
        } else {
            linkByOrder();
        }
        for (int slot = 0; slot < std::ssize(graph_.outputs) && graph_.hasDataflow; ++slot) addOutput(slot);
        if (graph_.hasDataflow) houseOpsWithoutModule();
        if (feeding >= 0) keepOnlyWhatFeeds(feeding);
        progress.check();
        return assemble();
    }

private:
    struct Leaf {
        Kind kind = Kind::Op;
        std::string name;
        std::string module;  ///< as Source::call() names it
        OpRef op;
        int row = -1;
        int partition = -1;
        bool hidden = false;
        int reader = -1;  ///< for one that is hidden: the leaf that stands for it
        std::string window;
    };

    int add(Leaf leaf) {
        leaves_.push_back(std::move(leaf));
        return static_cast<int>(leaves_.size()) - 1;
    }

    int addOp(OpRef op, Kind kind, int partition) {
        const int row = rows_.find(side_, op);
        const bool isOwn = row >= 0 && side_ == Target;
        const std::string name = isOwn ? rows_[row].name : shortName(capture_, op);
        return add({kind, op.inner ? name : fmt::format("#{} {}", op.in(capture_).instruction, name),
                    callOf(op, isOwn ? &rows_[row] : nullptr), op, row, partition});
    }

    /// A target's op with no module of its own has that of its match, as its row does.
    std::string callOf(OpRef op, const OpRow* row) const {
        const OpId id = op.id(capture_);
        if (!row || row->module == rows_.homes(side_).of(id)) return rows_.homes(side_).callOf(id);
        if (!row->ops[Reference].exists()) return row->module;
        return rows_.homes(Reference).callOf(row->ops[Reference].id(*rows_.capture(Reference)));
    }

    void addStep(int step) {
        const OpRef call{run_, step};
        const StepPorts& ports = graph_.steps[step];
        if (!call.in(capture_).isOp()) return;
        const std::vector<InnerId> inside = opsInside(capture_, call.id(capture_));
        // The turns of a loop share their ops.
        const auto leafFor = [&](InnerId inner, int partition) {
            const auto [known, isNew] = leafOfOp_.try_emplace({call.in(capture_).instruction, inner});
            if (isNew)
                known->second =
                    addOp({run_, step, inner}, inner || inside.empty() ? Kind::Op : Kind::Partition, partition);
            return known->second;
        };
        const int whole = leafFor({}, -1);
        for (const InnerId inner : inside) leafFor(inner, whole);
        if (ports.node) leafOfNode_[ports.node] = whole;
        for (const NodeId node : ports.inside) {
            if (graph_.nodes[node].inner) leafOfNode_[node] = leafFor(graph_.nodes[node].inner, whole);
        }
        if (inside.empty() || call.in(capture_).occurrence > 0 || !capture_.methodOf(*graph_.run)->graph) return;
        std::map<InnerId, int> leaves;
        for (const InnerId inner : inside) leaves[inner] = leafFor(inner, whole);
        linkByRecord(step, inside, leaves);
    }

    /// The record's names are edges too, for the ops that the dataflow lacks. One that the backend folded into another
    /// is shown as that one, unless it is a suspect.
    void linkByRecord(int step, const std::vector<InnerId>& inside, const std::map<InnerId, int>& leaves) {
        const ExportGraph& record = *capture_.methodOf(*graph_.run)->graph;
        std::set<InnerId> flowing;
        for (const NodeId node : graph_.steps[step].inside) flowing.insert(graph_.nodes[node].inner);
        std::unordered_map<std::string_view, int> producers;
        for (const InnerId inner : inside) {
            if (inner >= std::ssize(record.nodes)) continue;
            const int leaf = leaves.at(inner);
            Leaf& own = leaves_[leaf];
            own.window = windowOf(record, record.nodes[inner]);
            const bool isSuspect = own.row >= 0 && rows_[own.row].suspect;
            own.hidden = graph_.steps[step].expanded && !flowing.contains(inner) && !isSuspect;
            for (const ExportArgument& argument : record.nodes[inner].arguments) {
                for (const std::string& name : argument.tensors) {
                    const auto from = producers.find(name);
                    if (from == producers.end() || flowing.contains(inner)) continue;
                    const auto tensor = record.tensors.find(name);
                    if (!own.hidden)
                        link(from->second, leaf, tensor == record.tensors.end() ? Tensor() : tensor->second);
                    if (own.hidden && own.reader < 0) own.reader = from->second;
                }
            }
            for (const std::string& name : record.nodes[inner].outputs)
                producers[name] = own.hidden ? own.reader : leaf;
        }
    }

    void link(int from, int to, const Tensor& tensor) {
        if (from < 0 || from == to) return;
        if (leaves_[from].hidden) {
            leaves_[from].reader = to;
            return;
        }
        edges_.push_back({from, to, tensor.isKnown() ? tensor.describe() : ""});
    }

    /// Looks through views, and through ops that have no leaf.
    int leafOf(ValueId value) const {
        for (; value; value = graph_.nodes[graph_.values[value].producer].inputs[0]) {
            const NodeId producer = graph_.values[value].producer;
            if (!producer) return inputs_.contains(value) ? inputs_.at(value) : -1;
            if (leafOfNode_[producer] >= 0 || graph_.nodes[producer].inputs.empty()) return leafOfNode_[producer];
        }
        return -1;
    }

    void linkByDataflow() {
        for (NodeId id(0); id < std::ssize(graph_.nodes); ++id) {
            const Node& node = graph_.nodes[id];
            // A view whose sizes each run chooses has an instruction, and so a box.
            if (node.role == Node::Role::View && node.step >= 0) {
                const auto own = leafOfOp_.find({graph_.run->steps[node.step].instruction, InnerId()});
                if (own != leafOfOp_.end()) leafOfNode_[id] = own->second;
            }
            if (leafOfNode_[id] < 0) continue;
            Leaf& leaf = leaves_[leafOfNode_[id]];
            // The ETRecord has an op as the user wrote it, and a backend may have made a convolution of a batch norm.
            if (!node.recorded || !node.inner) leaf.window = windowOf(graph_, node);
            leaf.hidden = node.role == Node::Role::Inner && !node.outputs.empty() &&
                          graph_.values[node.outputs[0]].constant && !(leaf.row >= 0 && rows_[leaf.row].suspect);
            for (const ValueId input : node.inputs) link(leafOf(input), leafOfNode_[id], graph_.values[input].tensor);
        }
    }

    void linkByOrder() {
        for (int leaf = 0, previous = -1; leaf < std::ssize(leaves_); ++leaf) {
            if (leaves_[leaf].partition >= 0) continue;
            byOrder_ = byOrder_ || previous >= 0;
            link(std::exchange(previous, leaf), leaf, {});
        }
    }

    void addOutput(int slot) {
        const auto row = std::ranges::find_if(rows_, [&](const OpRow& each) {
            return each.kind == OpRow::Kind::Output && each.instruction == slot &&
                   (side_ == Reference || capture_.runs[each.ops[Target].run].method == graph_.run->method);
        });
        const ValueId value = graph_.outputs[slot];
        const int from = leafOf(value);
        if (from < 0) return;
        const MethodInfo* method = capture_.methodOf(*graph_.run);
        const bool isTap = method && method->isTap(slot);
        link(from,
             add({Kind::Output,
                  fmt::format("{} {}", isTap ? "tap" : "output", slot),
                  {},
                  {},
                  row == rows_.end() ? -1 : static_cast<int>(row - rows_.begin())}),
             graph_.values[value].tensor);
    }

    /// An instruction that no node of the record stands for, such as a view, goes into the module that holds the ops
    /// around it. In the root it would cut that module in two.
    void houseOpsWithoutModule() {
        using Around = std::vector<std::optional<std::string_view>>;
        const auto isHomeless = [&](const Leaf& leaf) {
            const bool isKernel = leaf.kind == Kind::Op && leaf.partition < 0 && leaf.module.empty();
            const Source* source = isKernel ? sourceOf(capture_, leaf.op) : nullptr;
            return isKernel && (!source || !source->hasModule);
        };
        const auto widen = [](std::optional<std::string_view>& common, std::optional<std::string_view> module) {
            if (!common) common = module;
            while (module && !isWithin(*module, *common)) common = parentOf(*common);
        };
        const auto passOn = [&](Around& around, int from, int to) {
            const Leaf& neighbour = leaves_[leaves_[from].partition < 0 ? from : leaves_[from].partition];
            if (!neighbour.op.exists() || !isHomeless(leaves_[to])) return;
            widen(around[to], isHomeless(neighbour) ? around[from] : std::optional<std::string_view>(neighbour.module));
        };
        // The edges are in the order of their readers.
        Around before(leaves_.size());
        Around after(leaves_.size());
        for (const OpGraph::Edge& edge : edges_) passOn(before, edge.from, edge.to);
        for (auto edge = edges_.rbegin(); edge != edges_.rend(); ++edge) passOn(after, edge->to, edge->from);
        for (std::size_t leaf = 0; leaf < leaves_.size(); ++leaf) {
            widen(before[leaf], after[leaf]);
            if (before[leaf]) leaves_[leaf].module = *before[leaf];
        }
    }

    void keepOnlyWhatFeeds(int row) {
        std::vector<std::vector<int>> feeders(leaves_.size());
        for (const OpGraph::Edge& edge : edges_) feeders[edge.to].push_back(edge.from);
        std::vector<int> pending;
        for (int leaf = 0; leaf < std::ssize(leaves_); ++leaf) {
            const Leaf& each = leaves_[leaf];
            if (each.row == row || (each.row >= 0 && rows_[each.row].partition == row)) pending.push_back(leaf);
            // What feeds a partition that is not joined to the program feeds its ops, and they feed its readers.
            if (each.partition >= 0 && !graph_.steps[each.op.step].expanded) {
                feeders[leaf].push_back(each.partition);
                for (const OpGraph::Edge& edge : edges_) {
                    if (edge.from == each.partition) feeders[edge.to].push_back(leaf);
                }
            }
        }
        if (pending.empty()) return;
        std::vector<bool> kept(leaves_.size());
        while (!pending.empty()) {
            const int leaf = pending.back();
            pending.pop_back();
            if (!kept[leaf]) pending.insert(pending.end(), feeders[leaf].begin(), feeders[leaf].end());
            kept[leaf] = true;
        }
        for (int leaf = static_cast<int>(leaves_.size()) - 1; leaf >= 0; --leaf) {
            if (kept[leaf] && leaves_[leaf].partition >= 0) kept[leaves_[leaf].partition] = true;
            leaves_[leaf].hidden = leaves_[leaf].hidden || !kept[leaf];
        }
    }

    bool isOwnRow(const Leaf& leaf) const {
        return leaf.row >= 0 && rows_[leaf.row].ops[side_].exists() &&
               rows_[leaf.row].ops[side_].id(capture_) == leaf.op.id(capture_);
    }

    Fate fateOf(const Leaf& leaf) const {
        if (!rows_.capture(Reference) || leaf.kind != Kind::Op) return Fate::Same;
        const bool alone = leaf.row >= 0 && rows_[leaf.row].unmatched;
        if (side_ == Reference) {
            if (alone) return Fate::Removed;
            // Where the ops inside partitions were not paired, nothing is known of what became of one.
            return isOwnRow(leaf) || (leaf.op.inner && leaf.row < 0) ? Fate::Same : Fate::Fused;
        }
        constexpr Trait quantising = Trait::Quantises | Trait::Dequantises | Trait::ChoosesScale;
        const bool quantises = ruleOf(nameOf(capture_, leaf.op)).is(quantising);
        const OpRef twin = leaf.row < 0 ? OpRef() : rows_[leaf.row].ops[Reference];
        const bool hasOther = twin.exists() && !ruleOf(nameOf(*rows_.capture(Reference), twin)).is(quantising);
        return alone || (quantises && hasOther) ? Fate::Added : Fate::Same;
    }

    void total(OpGraph::Item& item, const OpGraph& graph) const {
        const bool timed = !std::isnan(item.time);
        for (const int index : item.children) {
            const OpGraph::Item& child = graph.items[index];
            item.rows.insert(item.rows.end(), child.rows.begin(), child.rows.end());
            if (item.backend.empty() || child.backend == "CPU") item.backend = child.backend;
            if (item.type.empty() || (ruleOf(child.type).is(Trait::Product) && !ruleOf(item.type).is(Trait::Product)))
                item.type = child.type;
            item.windows += child.windows;
            if (child.windows > 0) item.window = item.windows == 1 ? child.window : "";
            if (!timed && !std::isnan(child.time))
                item.time = std::isnan(item.time) ? child.time : item.time + child.time;
            for (std::size_t fate = 0; fate < item.fates.size(); ++fate) item.fates[fate] += child.fates[fate];
        }
        const int ops = item.fates[0] + item.fates[1] + item.fates[2] + item.fates[3];
        if (item.children.empty()) return;
        const bool named = item.kind == Kind::Partition && side_ == Target && item.row >= 0 &&
                           rows_[item.row].name != rows_[item.row].backend;
        item.detail = counted(ops, "op") + (named ? " on " + rows_[item.row].backend : "");
    }

    OpGraph assemble() const {
        std::vector<Outline::Entry> entries;
        std::vector<int> shown;
        std::vector<int> itemOfLeaf(leaves_.size(), -1);
        const auto entryOf = [&](int leaf) {
            return static_cast<int>(std::ranges::lower_bound(shown, leaf) - shown.begin());
        };
        for (int leaf = 0; leaf < std::ssize(leaves_); ++leaf) {
            const Leaf& each = leaves_[leaf];
            if (each.hidden) continue;
            entries.push_back({each.module, each.partition < 0 ? -1 : entryOf(each.partition)});
            shown.push_back(leaf);
        }
        for (const OpGraph::Edge& edge : edges_) {
            if (!leaves_[edge.from].hidden && !leaves_[edge.to].hidden)
                entries[entryOf(edge.to)].reads.push_back(entryOf(edge.from));
        }
        OpGraph graph{.side = side_, .itemOfRow = std::vector(rows_.size(), -1), .byOrder = byOrder_};
        for (Outline outline(entries); Outline::Branch & branch : outline.branches) {
            const auto index = static_cast<int>(graph.items.size());
            OpGraph::Item& item = graph.items.emplace_back(OpGraph::Item{
                Kind::Module, callTitle(branch.name), {}, branch.module, branch.parent, std::move(branch.children)});
            if (branch.entry < 0) continue;
            const Leaf& leaf = leaves_[shown[branch.entry]];
            itemOfLeaf[shown[branch.entry]] = index;
            item.kind = leaf.kind == Kind::Partition && item.children.empty() ? Kind::Op : leaf.kind;
            item.detail = std::exchange(item.name, leaf.name);
            item.key = leaf.op.exists() ? OpAddress::of(capture_, leaf.op.id(capture_)).text() : leaf.name;
            item.op = leaf.op;
            if (item.kind == Kind::Op) item.type = nameOf(capture_, leaf.op);
            item.window = leaf.window;
            item.windows = leaf.window.empty() ? 0 : 1;
            item.row = leaf.row;
            item.fate = fateOf(leaf);
            if (item.kind == Kind::Op) ++item.fates[static_cast<std::size_t>(item.fate)];
            if (leaf.op.exists()) item.time = rows_.timeOf(side_, leaf.op);
            if (const Step* step = leaf.op.exists() ? &leaf.op.in(capture_) : nullptr)
                item.backend = step->kind == OpKind::Delegate ? shortName(capture_.nameOf(*step)) : "CPU";
            if (leaf.row < 0) continue;
            const bool isOwn = !leaf.op.exists() || isOwnRow(leaf);
            if (isOwn) item.rows = {leaf.row};
            if (isOwn || graph.itemOfRow[leaf.row] < 0) graph.itemOfRow[leaf.row] = index;
        }
        for (auto item = graph.items.rbegin(); item != graph.items.rend(); ++item) total(*item, graph);
        for (int leaf = static_cast<int>(leaves_.size()) - 1; leaf >= 0; --leaf) {
            const Leaf& each = leaves_[leaf];
            if (each.reader < 0 || each.row < 0 || leaves_[each.reader].row < 0 || graph.itemOfRow[each.row] >= 0)
                continue;
            graph.itemOfRow[each.row] = graph.itemOfRow[leaves_[each.reader].row];
        }
        for (const OpGraph::Edge& edge : edges_) {
            if (itemOfLeaf[edge.from] >= 0 && itemOfLeaf[edge.to] >= 0)
                graph.edges.push_back({itemOfLeaf[edge.from], itemOfLeaf[edge.to], edge.label});
        }
        return graph;
    }

    const OpRows& rows_;
    Side side_;
    RunId run_;
    const Capture& capture_;
    Graph graph_;
    std::vector<Leaf> leaves_;
    std::vector<int> leafOfNode_;
    std::map<std::pair<int, int>, int> leafOfOp_;
    std::map<int, int> inputs_;
    std::vector<OpGraph::Edge> edges_;
    bool byOrder_ = false;
};

}  // namespace

std::vector<std::string> OpGraph::keysAround(int row) const {
    std::vector<std::string> keys;
    const int item = row < 0 || row >= std::ssize(itemOfRow) ? -1 : itemOfRow[row];
    for (int group = item < 0 ? 0 : items[item].parent; group > 0; group = items[group].parent)
        keys.push_back(items[group].key);
    if (item >= 0 && items[item].kind == Kind::Partition) keys.push_back(items[item].key);
    return keys;
}

OpGraph buildOpGraph(const Document& document, Side side, RunId run, int feeding, const Progress& progress) {
    return OpGraphBuilder(document, side, run).build(feeding, progress);
}

}  // namespace etscope
