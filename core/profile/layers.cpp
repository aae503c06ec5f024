#include <algorithm>
#include <set>

#include "core/capture/backend_table.h"
#include "core/formats/executorch/export_graph.h"
#include "core/formats/executorch/op_name.h"
#include "core/profile/stages.h"

namespace etscope {
namespace {

using Role = TimedLayer::Role;

constexpr Trait converting = Trait::Quantises | Trait::Dequantises | Trait::ChoosesScale;

/// Adds an amount to a sum, which is unknown from the first unknown amount on.
void accumulate(std::optional<double>& sum, std::optional<double> amount, bool first) {
    if (first) {
        sum = amount;
    } else {
        sum = sum && amount ? std::optional(*sum + *amount) : std::nullopt;
    }
}

class LayerBuilder {
public:
    LayerBuilder(TimeProfile& profile, const Graph& graph, const BackendWork& work)
        : profile_(profile),
          layers_(profile.layers),
          graph_(graph),
          capture_(*graph.capture),
          work_(work),
          hidden_(hidesSizes(graph)) {}

    void build() {
        findAnchors();
        for (int step = 0; step < std::ssize(graph_.steps); ++step)
            addInstruction(*graph_.run, graph_.run->steps[step], step);
        for (std::size_t i = 0; i < profile_.runs.size(); ++i) addTimes(capture_.runs[profile_.runs[i]], i);
        for (int step = 0; step < std::ssize(graph_.steps); ++step) addCosts(step);
        for (std::size_t i = 0; i < layers_.size(); ++i) addToGroup(layers_[i], nodes_[i]);
    }

private:
    struct Place {
        int whole = -1;          ///< the layer that has the instruction's own time, less that of its measured work
        std::vector<int> items;  ///< for each of its work items
        std::map<int, int> inner;
    };

    /// Each node's anchor is the op that it counts with: the one whose result it finishes, or whose weight it prepares.
    void findAnchors() {
        for (NodeId id(0); id < std::ssize(graph_.nodes); ++id) {
            const Node& node = graph_.nodes[id];
            anchors_.push_back(id);
            if (node.inputs.empty() || !(node.is(converting | Trait::BatchNorm | Trait::Clamps))) continue;
            const Value& input = graph_.values[node.inputs[0]];
            if (input.producer && !input.constant && (node.is(converting) || input.consumers.size() == 1))
                anchors_[id] = anchors_[input.producer];
        }
        for (std::size_t id = graph_.nodes.size(); id-- > 0;) {
            if (graph_.nodes[id].outputs.empty()) continue;
            const Value& output = graph_.values[graph_.nodes[id].outputs[0]];
            if (output.constant && !output.consumers.empty()) anchors_[id] = anchors_[output.consumers[0]];
        }
    }

    int addLayer(TimedLayer layer, NodeId node) {
        if (!profile_.runs.empty() && layer.samples.empty()) layer.samples.resize(profile_.runs.size());
        if (const Source* source = layer.role == Role::Unlinked ? nullptr : sourceOf(capture_, layer.op))
            layer.source = *source;
        layers_.push_back(std::move(layer));
        nodes_.push_back(node);
        return static_cast<int>(layers_.size() - 1);
    }

    TimedLayer innerLayer(const TimedLayer& call, InnerId inner) const {
        const OpId op{call.op.method, call.op.instruction, inner};
        const std::string& name = nodeOf(capture_, op)->op;
        return {.op = op,
                .role = Role::Inner,
                .name = plainOpName(name),
                .backend = call.backend,
                .numbered = capture_.methods[op.method].graph ? "" : nodeOf(capture_, op)->name,
                .unit = call.unit,
                .traits = ruleOf(name).traits};
    }

    /// `inGraph` is its step in the graph, or -1 for an instruction that the typical run did not reach.
    Place* addInstruction(const Run& run, const Step& step, int inGraph) {
        if (!step.isOp()) return nullptr;
        const auto [entry, isNew] = places_.try_emplace(step.instruction);
        Place& place = entry->second;
        if (!isNew) return &place;
        const std::string& name = capture_.nameOf(step);
        const NodeId node = inGraph < 0 ? NodeId() : graph_.steps[inGraph].node;
        TimedLayer whole{.op = {run.method, step.instruction}, .name = plainOpName(name), .unit = capture_.timeUnit};
        if (step.kind == OpKind::Kernel) {
            whole.traits = ruleOf(name).traits;
            place.whole = addLayer(std::move(whole), node);
            return &place;
        }
        whole.backend = isPlaceholder(name)             ? "a delegate"
                        : backendOf(name).title.empty() ? std::string_view(name)
                                                        : backendOf(name).title;
        whole.role = Role::Call;
        whole.name = "delegate call";
        const auto nodeInside = [&](InnerId inner) {
            return inGraph < 0 ? NodeId() : graph_.flow->find(inGraph, inner);
        };
        const std::span<const WorkItem> items = work_.in({run.method, step.instruction});
        for (const WorkItem& item : items) {
            place.items.push_back(addWork(item, whole, place, item.op ? nodeInside(item.op) : NodeId()));
            if (item.basis == TimeBasis::Measured) {
                whole.role = Role::Rest;
                whole.name = "call overhead";
            }
        }
        // With no time at all, the ops' sizes still say where the work is.
        for (const InnerId inner :
             profile_.runs.empty() && items.empty() ? opsInside(capture_, whole.op) : std::vector<InnerId>()) {
            const TimedLayer layer = innerLayer(whole, inner);
            if (!layer.is(converting)) place.inner[inner] = addLayer(layer, nodeInside(inner));
        }
        if (!profile_.runs.empty() || (items.empty() && place.inner.empty()))
            place.whole = addLayer(std::move(whole), {});
        return &place;
    }

    int addWork(const WorkItem& item, const TimedLayer& call, Place& place, NodeId node) {
        const auto known = item.op ? place.inner.find(item.op) : place.inner.end();
        int index = known == place.inner.end() || layers_[known->second].basis != item.basis ? -1 : known->second;
        if (index < 0) {
            TimedLayer layer = item.op ? innerLayer(call, item.op)
                                       : TimedLayer{.op = call.op,
                                                    .role = Role::Unlinked,
                                                    .name = item.kind,
                                                    .backend = call.backend,
                                                    .source = item.source};
            layer.basis = item.basis;
            layer.unit = unitOf(capture_, item);
            if (!item.op && item.source.hasModule) layer.traits = ruleOf(item.kind).traits;
            if (!item.op && item.movesData) {
                layer.traits = Trait::Copies;
                layer.atEdge = true;
            }
            if (!item.op) layer.macs = item.macs;
            if (!item.event) layer.samples = {0};
            index = addLayer(std::move(layer), node);
            if (item.op) place.inner[item.op] = index;
        }
        TimedLayer& layer = layers_[index];
        // Pieces count as the op that they came from, which is all that a side with no ETRecord knows of them.
        if (item.op && !item.event && !item.source.stack.empty() && item.kind != layer.name &&
            !layer.is(Trait::Product))
            wholes_[index] = item.kind;
        layer.events.push_back(item.name);
        layer.exact = layer.exact && (item.exact || !item.op);
        if (!item.event) layer.samples[0] += item.estimate;
        if (item.simulated) layer.simulated = layer.simulated.value_or(0) + *item.simulated;
        return index;
    }

    void addTimes(const Run& run, std::size_t sample) {
        std::vector<const Place*> places;
        places.reserve(run.steps.size());
        for (const Step& step : run.steps) {
            places.push_back(addInstruction(run, step, -1));
            if (!places.back() || step.event < 0) continue;
            layers_[places.back()->whole].samples[sample] += static_cast<double>(run.events[step.event].duration());
        }
        for (int event = 0; !work_.empty() && event < std::ssize(run.events); ++event) {
            const WorkItem* item = work_.of(run, event);
            if (!item) continue;
            const Place& place = *places[run.events[event].step];
            const OpId call = layers_[place.whole].op;
            const double duration = durationOf(capture_, *item, run.events[event]);
            layers_[place.items[item - work_.in({call.method, call.instruction}).data()]].samples[sample] += duration;
            double& rest = layers_[place.whole].samples[sample];
            if (item->basis == TimeBasis::Measured) rest = std::max(0.0, rest - duration);
        }
    }

    /// Whether a node's result comes from a partition, or goes into one other than its own.
    bool touchesEdge(const Node& node) const {
        const auto inPartition = [&](NodeId other) {
            const int step = other ? graph_.nodes[other].step : -1;
            return step >= 0 && step != node.step && graph_.run->steps[step].kind == OpKind::Delegate;
        };
        const auto outside = [&](NodeId other) { return !other || graph_.nodes[other].step != node.step; };
        const auto crosses = [&](NodeId other) {
            return node.role == Node::Role::Inner ? outside(other) : inPartition(other);
        };
        const ValueId input = graph_.flow->viewSource(node.inputs[0]);
        const auto readers = graph_.flow->readersOf(node.outputs[0]);
        return crosses(graph_.values[input].producer) || (readers.empty() && crosses({})) ||
               std::ranges::any_of(readers, [&](const auto& reader) { return crosses(reader.first); });
    }

    void addCost(TimedLayer& layer, const Node& node, ValueId result) {
        const bool first = costed_.insert(&layer).second;
        const OpCost cost = costOf(graph_, node, result, hidden_);
        accumulate(layer.macs, cost.macs, first);
        accumulate(layer.bytes, cost.bytes, first);
        layer.weightsOnly = layer.weightsOnly || cost.weightsOnly;
        if (!result || !graph_.hasDataflow) return;
        if (!hidden_) layer.output = graph_.values[result].tensor;
        layer.constant = graph_.values[result].constant && !node.inputs.empty();
        layer.atEdge =
            !node.inputs.empty() && !layer.constant && node.role != Node::Role::View &&
            node.is(node.role == Node::Role::Inner ? converting | Trait::Casts : converting | Trait::Copies) &&
            touchesEdge(node);
    }

    void addCosts(int step) {
        const auto found = places_.find(graph_.run->steps[step].instruction);
        if (found == places_.end()) return;
        const Place& place = found->second;
        const StepPorts& ports = graph_.steps[step];
        const auto firstOutput = [](const Node& node) { return node.outputs.empty() ? ValueId() : node.outputs[0]; };
        if (ports.node && place.whole >= 0 && layers_[place.whole].role == Role::Kernel)
            addCost(layers_[place.whole], graph_.nodes[ports.node], firstOutput(graph_.nodes[ports.node]));
        for (const NodeId id : ports.inside) {
            const Node& node = graph_.nodes[id];
            if (place.whole >= 0 && layers_[place.whole].role == Role::Call && node.rule->macs) {
                TimedLayer& call = layers_[place.whole];
                const bool first = costed_.insert(&call).second;
                accumulate(call.macs, costOf(graph_, node, firstOutput(node), hidden_).macs, first);
            }
            if (!node.inner || !place.inner.contains(node.inner)) continue;
            TimedLayer& layer = layers_[place.inner.at(node.inner)];
            layer.fused.clear();
            ValueId result = firstOutput(node);
            while (result && graph_.values[result].consumers.size() == 1) {
                const Node& next = graph_.nodes[graph_.values[result].consumers[0]];
                if (next.step != step || !next.inner || place.inner.contains(next.inner) || next.inputs[0] != result ||
                    !next.is(Trait::Quantises | Trait::BatchNorm | Trait::Clamps))
                    break;
                layer.fused.push_back(next.inner);
                result = firstOutput(next);
            }
            addCost(layer, node, result);
        }
    }

    void addToGroup(TimedLayer& layer, NodeId node) {
        LayerGroup group{layer.source.module, layer.name};
        const Node* anchor = node ? &graph_.nodes[anchors_[node]] : nullptr;
        if (anchor) {
            const Source* source =
                anchor->source || anchor->step < 0
                    ? anchor->source
                    : capture_.sourceOf(profile_.method, graph_.run->steps[anchor->step].instruction);
            group = {source ? source->module : "",
                     anchor->rule->family.empty() ? plainOpName(anchor->name) : plainOpName(anchor->rule->family)};
        }
        // A compiler's layer that is tied to no op may still say which kind it came from.
        const auto whole = wholes_.find(static_cast<int>(&layer - layers_.data()));
        const bool traced = whole != wholes_.end() || (layer.role == Role::Unlinked && !layer.source.stack.empty());
        const std::string& origin = whole == wholes_.end() ? layer.name : whole->second;
        if (traced) group.kind = ruleOf(origin).family.empty() ? origin : plainOpName(ruleOf(origin).family);
        // No two backends move data alike, so each module's copies count as one.
        const bool copies = anchor ? anchor->is(Trait::Copies | converting) : layer.is(Trait::Copies | converting);
        if (copies) group.kind = "copies";
        if (layer.role == Role::Rest) group.module.clear();
        const bool pooled = copies || traced || layer.role == Role::Rest;
        const int identity = pooled   ? -1
                             : anchor ? static_cast<int>(anchors_[node])
                                      : -2 - static_cast<int>(&layer - layers_.data());
        const auto [entry, isNew] = groups_.try_emplace({group.module, group.kind, identity}, profile_.groups.size());
        if (isNew) profile_.groups.push_back(std::move(group));
        layer.group = entry->second;
    }

    TimeProfile& profile_;
    std::vector<TimedLayer>& layers_;
    const Graph& graph_;
    const Capture& capture_;
    const BackendWork& work_;
    bool hidden_;
    std::vector<NodeId> anchors_;
    std::vector<NodeId> nodes_;          ///< of each layer
    std::map<int, std::string> wholes_;  ///< by layer: the op that a compiler says it is a piece of
    std::map<int, Place> places_;
    std::set<const TimedLayer*> costed_;
    std::map<std::tuple<std::string, std::string, int>, int> groups_;
};

}  // namespace

void addLayers(TimeProfile& profile, const Graph& graph, const BackendWork& work) {
    LayerBuilder(profile, graph, work).build();
}

}  // namespace etscope
