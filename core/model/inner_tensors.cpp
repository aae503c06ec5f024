#include "core/model/inner_tensors.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/base/text.h"
#include "core/capture/backend_table.h"
#include "core/formats/executorch/etrecord.h"
#include "core/tensor/diff.h"

namespace etscope {
namespace {

/// Ties the tensors that one delegate call logged to the values of its ops.
class InnerTensorFinder {
public:
    InnerTensorFinder(const Graph& graph, int step, std::vector<InnerTensor>& found)
        : graph_(graph), step_(step), found_(found) {
        for (const BackendTensor& logged : graph.run->backendTensors) {
            if (logged.step == step) logged_[logged.name] = &logged;
        }
        for (const NodeId id : graph.steps[step].inside) {
            const Node& node = graph.nodes[id];
            if (node.inner && node.recorded && !node.compiled && !graph.values[node.outputs[0]].constant)
                nodes_.push_back(&node);
        }
    }

    void run() {
        switch (backendOf(graph_.capture->nameOf(graph_.run->steps[step_])).tensors) {
        case Backend::Tensors::QnnNodes: return findQnnNodes();
        case Backend::Tensors::ByMap: return findByMap();
        case Backend::Tensors::None: return findByOwnNames();
        }
    }

private:
    bool fits(const Tensor& tensor, ValueId value) const {
        const Tensor& declared = graph_.values[value].tensor;
        // Core ML widens float16, and a graph has QNN's unsigned 16 bits as int32.
        const bool isSameKind = (isFloat(tensor.dtype()) && isFloat(declared.dtype())) ||
                                (tensor.dtype() == DType::UInt16 && declared.dtype() == DType::Int32);
        return tensor.shape() == declared.shape() && (tensor.dtype() == declared.dtype() || isSameKind);
    }

    /// Arm's reference model, as etscope runs it, logs under the names that the ETRecord has.
    void findByOwnNames() {
        for (const Node* node : nodes_) {
            for (std::size_t slot = 0; slot < node->outputs.size(); ++slot) {
                const auto logged = logged_.find(node->recorded->outputs[slot]);
                if (logged != logged_.end() && fits(logged->second->tensor, node->outputs[slot]))
                    found_.push_back({logged->second, node->outputs[slot], logged->second->tensor});
            }
        }
    }

    /// The integers that a value is quantised to; none if it is not.
    ValueId integersOf(ValueId value) const {
        for (const NodeId reader : graph_.values[value].consumers) {
            const Node& node = graph_.nodes[reader];
            if (node.step == step_ && node.is(Trait::Quantises)) return node.outputs[0];
        }
        return {};
    }

    /// QNN turns the tensors of ops that slide a window into N, H, W, C, and leaves them so for elementwise ops.
    bool mustBeChannelsLast(const Node& node) const {
        const auto slides = [](const ExportArgument& argument) { return isOneOf(argument.name, "stride kernel_size"); };
        if (std::ranges::any_of(node.recorded->arguments, slides)) return true;
        return node.is(Trait::Elementwise | Trait::Clamps | Trait::Quantises | Trait::Dequantises) &&
               std::ranges::any_of(node.inputs, [&](ValueId input) {
                   return channelsLast_.contains(input) && !turnedBack_.contains(input);
               });
    }

    /// Whether QNN also logged the tensor with its channels first. It turns it back for the ops that it knows in no
    /// other order.
    bool isTurnedBack(const Tensor& turned) const {
        return std::ranges::any_of(logged_, [&](const auto& entry) {
            const Tensor& other = entry.second->tensor;
            return isAddedByQnn(nodeAndSlot(entry.first).first) && other.shape() == turned.shape() &&
                   other.dtype() == turned.dtype() && diff(turned, other).maxAbs == 0;
        });
    }

    /// Where a shape reads the same in both orders and the op does not tell either, the tensor is left out.
    void addInEitherOrder(const Node& node, const BackendTensor& logged, ValueId value) {
        constexpr int imageRank = 4;
        const Tensor& plain = logged.tensor;
        if (plain.rank() != imageRank) {
            if (fits(plain, value)) found_.push_back({&logged, value, plain});
            return;
        }
        const auto channelsFirst = [](const Shape& axes) { return Shape{axes[0], axes[3], axes[1], axes[2]}; };
        const Tensor turned = plain.restrided(channelsFirst(plain.shape()), channelsFirst(plain.strides()));
        if (fits(turned, value) && (!fits(plain, value) || channelsLast_.contains(node.outputs[0]))) {
            channelsLast_.insert(node.outputs[0]);
            if (fits(plain, value) && isTurnedBack(turned)) turnedBack_.insert(node.outputs[0]);
            found_.push_back({&logged, value, turned});
        } else if (fits(plain, value) && !fits(turned, value)) {
            found_.push_back({&logged, value, plain});
        }
    }

    /// A quantised node's tensor holds the integers of its result.
    void findQnnNodes() {
        std::map<std::pair<std::string_view, std::size_t>, const BackendTensor*> byNode;
        for (const auto& [name, logged] : logged_) byNode[nodeAndSlot(name)] = logged;
        for (const Node* node : nodes_) {
            if (mustBeChannelsLast(*node)) channelsLast_.insert(node->outputs[0]);
            const auto logged = byNode.find({node->recorded->name, 0});
            if (logged == byNode.end() || isAddedByQnn(node->recorded->name)) continue;
            const ValueId result = node->outputs[0];
            const bool isQuantised =
                isFloat(graph_.values[result].tensor.dtype()) && !isFloat(logged->second->tensor.dtype());
            if (const ValueId value = isQuantised ? integersOf(result) : result)
                addInEitherOrder(*node, *logged->second, value);
        }
    }

    /// Core ML names each tensor after one of its own operations, as "NAME:OPERATOR". Several of those can stand for
    /// one op, whose result is the one that bears its name, or else the only one that does any work.
    void findByMap() {
        const Capture& capture = *graph_.capture;
        const auto& instructions = capture.record->methods().at(capture.methodOf(*graph_.run)->name);
        const auto recorded = instructions.find(graph_.run->steps[step_].instruction);
        if (recorded == instructions.end()) return;
        std::map<const Node*, std::vector<std::string_view>> keys;
        for (const auto& entry : recorded->second.backendHandles) {
            const auto isMeant = [&](const Node* node) {
                return std::ranges::count(entry.second, node->recorded->handle) > 0;
            };
            const auto last = std::find_if(nodes_.rbegin(), nodes_.rend(), isMeant);
            const bool works = !entry.first.ends_with(":const") && !entry.first.ends_with(":cast");
            if (last != nodes_.rend() && works) keys[*last].push_back(entry.first);
        }
        for (const Node* node : nodes_) {
            for (const std::string_view key : keys[node]) {
                const std::string_view name = key.substr(0, key.rfind(':'));
                const bool isResult = keys[node].size() == 1 || name == node->recorded->name ||
                                      name == node->recorded->name + "_cast_fp16";
                const auto logged = logged_.find(key);
                if (isResult && logged != logged_.end() && fits(logged->second->tensor, node->outputs[0]))
                    found_.push_back({logged->second, node->outputs[0], logged->second->tensor});
            }
        }
    }

    const Graph& graph_;
    int step_;
    std::vector<InnerTensor>& found_;
    std::map<std::string_view, const BackendTensor*> logged_;
    std::vector<const Node*> nodes_;  ///< the record's, in order
    std::set<ValueId> channelsLast_;
    std::set<ValueId> turnedBack_;  ///< those of them that a later op may read in either order
};

}  // namespace

std::pair<std::string_view, std::size_t> nodeAndSlot(std::string_view name) {
    constexpr std::string_view outputPrefix = "output_";
    if (name.starts_with(outputPrefix)) name.remove_prefix(outputPrefix.size());
    const std::size_t at = name.ends_with("_0") ? name.size() - 2 : name.rfind('@');
    const auto slot = at == std::string_view::npos ? std::nullopt : parseInteger(name.substr(at + 1));
    return slot ? std::pair(name.substr(0, at), static_cast<std::size_t>(*slot)) : std::pair(name, std::size_t{0});
}

bool isAddedByQnn(std::string_view node) {
    return node.starts_with("aten_permute_copy") || node.starts_with("quantized_decomposed_");
}

std::vector<InnerTensor> innerTensorsOf(const Graph& graph) {
    std::set<int> steps;
    for (const BackendTensor& logged : graph.run->backendTensors) steps.insert(logged.step);
    std::vector<InnerTensor> found;
    for (const int step : steps) {
        const bool hasOps = step >= 0 && step < std::ssize(graph.steps) && graph.steps[step].expanded;
        if (hasOps && graph.capture->record) InnerTensorFinder(graph, step, found).run();
    }
    return found;
}

}  // namespace etscope
