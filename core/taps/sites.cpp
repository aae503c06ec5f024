#include "core/taps/sites.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "core/base/text.h"
#include "core/formats/executorch/export_graph.h"
#include "core/tensor/encode.h"

namespace etscope {
namespace {

class SiteFinder {
public:
    explicit SiteFinder(const Graph& graph)
        : graph_(graph), method_(*graph.capture->methodOf(*graph.run)), plan_(*method_.plan) {
        for (const ValueId output : graph.outputs) {
            if (output) returned_.insert(graph.flow->viewSource(output));
        }
        for (const Instruction& call : plan_.instructions) {
            for (const int id : call.outputs) ++writers_[id];
        }
    }

    std::vector<TapSite> run() {
        for (int input = 0; input < std::ssize(graph_.inputs); ++input)
            addPlanned({.value = graph_.inputs[input], .op = {graph_.run->method}, .input = input},
                       plan_.inputs[input]);
        for (int step = 0; step < std::ssize(graph_.steps); ++step) {
            const Instruction& call = plan_.instructions[step];
            const std::size_t first = sites_.size();
            if (const CompiledPartition* partition = method_.compiledAt(step)) addInside(step, *partition);
            const std::vector<ValueId>& outputs = graph_.steps[step].outputs;
            for (std::size_t slot = 0; slot < outputs.size() && !call.inPlace; ++slot) {
                if (writers_[call.outputs[slot]] == 1) addPlanned(siteOf(outputs[slot], step), call.outputs[slot]);
            }
            std::ranges::stable_sort(sites_.begin() + static_cast<std::ptrdiff_t>(first), sites_.end(), {},
                                     &TapSite::value);
        }
        return std::move(sites_);
    }

private:
    /// A result is named after the op that does the work, and not the clamp or the quantiser that is fused into it.
    TapSite siteOf(ValueId value, int step) const {
        TapSite site{value, {graph_.run->method, step}};
        NodeId id = graph_.values[value].producer;
        while (graph_.nodes[id].role == Node::Role::Inner && isFused(id)) {
            site.fused.push_back(graph_.nodes[id].inner);
            id = graph_.values[graph_.nodes[id].inputs[0]].producer;
        }
        site.op.inner = graph_.nodes[id].inner;
        return site;
    }

    /// Whether the op before it has no result in the backend's own graph.
    bool isFused(NodeId id) const {
        const Node& node = graph_.nodes[id];
        if (!node.is(Trait::Clamps | Trait::Quantises) || node.inputs.empty()) return false;
        const Value& input = graph_.values[node.inputs[0]];
        return input.producer && graph_.nodes[input.producer].step == node.step && input.step < 0 &&
               !graph_.nodes[input.producer].is(Trait::Dequantises) && !offered_.contains(node.inputs[0]);
    }

    /// A further result that nothing reads is often never written.
    bool isWanted(ValueId value) const {
        const Value& own = graph_.values[value];
        const bool isRead = !own.consumers.empty() || own.origin == Value::Origin::Input;
        return !returned_.contains(value) && isRead && !own.constant && graph_.flow->values[value].tensor.count() > 0;
    }

    void addInside(int step, const CompiledPartition& partition) {
        std::map<std::string_view, ValueId> named;
        for (const NodeId id : graph_.steps[step].inside) {
            const Node& node = graph_.nodes[id];
            for (std::size_t i = 0; i < node.outputs.size(); ++i) named[node.compiled->outputs[i]] = node.outputs[i];
        }
        for (const InnerValue& inner : partition.innerValues) {
            const auto found = named.find(inner.tensor);
            if (found == named.end() || !offered_.insert(found->second).second) continue;
            const ValueId value = found->second;
            if (graph_.values[value].step >= 0 || !isWanted(value)) continue;
            TapSite site = siteOf(value, step);
            // XNNPACK's graph may have the sizes of the example, and Vulkan's those that no input reaches.
            Shape shape = graph_.flow->values[value].tensor.shape();
            const Tensor& atBounds = graph_.values[value].tensor;
            for (std::size_t axis = 0; axis < shape.size() && atBounds.shape().size() == shape.size(); ++axis)
                shape[axis] = std::max(shape[axis], atBounds.shape()[axis]);
            site.order.resize(shape.size());
            std::iota(site.order.begin(), site.order.end(), 0);
            if (inner.channelsLast) site.order = {0, 2, 3, 1};
            if (site.order.size() != shape.size()) continue;
            site.layout = Tensor(inner.dtype, shape, stridesForOrder(shape, site.order));
            site.bounded = !partition.fixedSizes;
            site.inner = inner.id;
            sites_.push_back(std::move(site));
        }
    }

    /// Adds a site in planned memory. A tap moves it to memory of its own, so all that shares its memory on purpose
    /// must be known.
    void addPlanned(TapSite site, int id) {
        const ProgramValue& planned = plan_.values[id];
        if (planned.storage != ProgramValue::Storage::Planned || planned.sizes == ProgramValue::Sizes::Unbounded ||
            planned.tensor.hasData() || !isWanted(site.value) || overlapsState(planned))
            return;
        site.planned = {id};
        for (std::vector pending = {site.value}; !pending.empty();) {
            const ValueId value = pending.back();
            pending.pop_back();
            for (const NodeId reader : graph_.values[value].consumers) {
                const Node& node = graph_.nodes[reader];
                if (mayChange(node, value)) return;
                if (node.role != Node::Role::View) continue;
                pending.push_back(node.outputs[0]);
                if (const int view = graph_.values[node.outputs[0]].planned; view >= 0) site.planned.push_back(view);
            }
        }
        site.layout = planned.tensor;
        site.order = memoryOrderOf(planned.tensor);
        site.bounded = planned.sizes != ProgramValue::Sizes::Fixed;
        sites_.push_back(std::move(site));
    }

    /// A result may be planned onto the buffer that it updates. A view that was not recognised passes for state too.
    bool overlapsState(const ProgramValue& planned) const {
        return std::ranges::any_of(graph_.flow->state, [&](const StatePort& port) {
            if (port.id < 0) return false;
            const ProgramValue& state = plan_.values[port.id];
            return state.arena == planned.arena && state.offset < planned.offset + planned.tensor.extent() &&
                   planned.offset < state.offset + state.tensor.extent();
        });
    }

    bool mayChange(const Node& node, ValueId value) const {
        if (node.role != Node::Role::Kernel) return false;
        const auto isWritten = [&](std::string_view parameter) {
            const Argument* argument = parameter.empty() ? nullptr : node.argument(parameter);
            return argument && std::ranges::count(argument->values, value) > 0;
        };
        const bool isUnknownKernel = !node.rule->run && !node.name.starts_with("aten::");
        return isUnknownKernel || (plan_.instructions[node.step].inPlace && node.inputs[0] == value) ||
               std::ranges::any_of(split(node.rule->writes, ' '), isWritten);
    }

    const Graph& graph_;
    const MethodInfo& method_;
    const Method& plan_;
    std::set<ValueId> returned_;
    std::set<ValueId> offered_;  ///< by a compiled graph
    std::map<int, int> writers_;
    std::vector<TapSite> sites_;
};

}  // namespace

std::vector<TapSite> tapSitesOf(const Graph& graph) {
    return SiteFinder(graph).run();
}

}  // namespace etscope
