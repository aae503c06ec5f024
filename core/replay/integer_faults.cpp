#include "core/replay/integer_faults.h"

#include <fmt/core.h>

#include <map>

#include "core/base/text.h"
#include "core/replay/wide_tables.h"
#include "core/tensor/summary.h"

namespace etscope {
namespace {

class CoarseTables : public IntegerFault {
public:
    CoarseTables(const Graph& graph, const std::vector<NodeId>& among) {
        for (const NodeId id : among) {
            const std::optional<WideTable> table = WideTable::of(graph, graph.nodes[id]);
            if (!table) continue;
            tables_.emplace(id, *table);
            nodes.push_back(id);
        }
    }

    Results resultsOf(NodeId id, const Call& call) override {
        const WideTable& table = tables_.at(id);
        const Array input = call.tensor("self");
        Results results = call.run();
        for (std::size_t i = 0; i < input.values.size(); ++i) {
            const double exact = std::exchange(results[0].values[i], table.at(input.values[i]));
            const double steps = std::abs(results[0].values[i] - table.limited(exact)) / table.step();
            if (!(steps > worstSteps_)) continue;
            worst = id;
            worstSteps_ = steps;
            worstInput_ = input.values[i];
        }
        return results;
    }

    Cause cause() const override {
        return {.kind = CauseKind::CoarseTable,
                .evidence = fmt::format(
                    "its 16-bit TABLE interpolates between {} entries, which is {} off for an input of {}",
                    WideTable::entryCount, counted(std::llround(worstSteps_), "step"), formatNumber(worstInput_)),
                .cure = {Cure::Action::AvoidTable}};
    }

private:
    std::map<NodeId, WideTable> tables_;
    double worstSteps_ = WideTable::harmlessSteps;
    double worstInput_ = 0;
};

class WrappingSums : public IntegerFault {
public:
    WrappingSums(const Graph& graph, const std::vector<NodeId>& among) {
        for (const NodeId id : among) {
            const Tensor bias = storedBiasOf(graph, graph.nodes[id]);
            if (!bias.quantisation() || !bias.hasData()) continue;
            const TensorSummary integers = summarise(bias.withQuantisation(nullptr));
            if (std::max(-integers.min, integers.max) < range / 4) continue;
            // A convolution has its channels on the axis after the batch, and a linear layer on the last.
            biases_[id] = {bias.quantisation(), graph.nodes[id].argument("groups") != nullptr};
            nodes.push_back(id);
        }
    }

    Results resultsOf(NodeId id, const Call& call) override {
        const auto& [quantisation, isConvolution] = biases_.at(id);
        const std::vector<double>& scales = quantisation->scales;
        Results results = call.run();
        Array& sums = results[0];
        require(sums.rank() > 1);
        const std::int64_t stride = isConvolution ? rowMajorStrides(sums.shape)[1] : 1;
        for (std::int64_t i = 0; i < sums.count(); ++i) {
            const std::size_t channel = static_cast<std::size_t>(i / stride) % scales.size();
            const double turns = std::floor(sums.values[i] / scales[channel] / range + 0.5);
            if (turns == 0) continue;
            sums.values[i] -= turns * range * scales[channel];
            if (scales[channel] <= worstScale_) continue;
            worst = id;
            worstScale_ = scales[channel];
            worstChannel_ = channel;
        }
        return results;
    }

    Cause cause() const override {
        const bool hasChannels = biases_.at(worst).quantisation->scales.size() > 1;
        return {.kind = CauseKind::WrappedSum,
                .evidence = fmt::format("{}its weights are so small that its bias fills int32, and the sum wraps round",
                                        hasChannels ? fmt::format("in channel {} ", worstChannel_) : ""),
                .cure = {Cure::Action::RaiseWeightScale}};
    }

private:
    static constexpr double range = 0x1p32;

    struct Bias {
        std::shared_ptr<const Quantisation> quantisation;
        bool isConvolution = false;
    };

    /// Not known unless the node is a product inside a partition, with a bias of int32.
    static Tensor storedBiasOf(const Graph& graph, const Node& node) {
        const Argument* bias =
            node.role == Node::Role::Inner && node.is(Trait::Product) ? node.argument("bias") : nullptr;
        const NodeId producer =
            bias && !bias->values.empty() && bias->values[0] ? graph.values[bias->values[0]].producer : NodeId();
        if (!producer || !graph.nodes[producer].is(Trait::Dequantises)) return {};
        const Tensor& stored = graph.values[graph.nodes[producer].inputs[0]].tensor;
        return stored.dtype() == DType::Int32 ? stored : Tensor();
    }

    std::map<NodeId, Bias> biases_;
    double worstScale_ = 0;
    std::size_t worstChannel_ = 0;
};

}  // namespace

std::unique_ptr<IntegerFault> coarseTables(const Graph& graph, const std::vector<NodeId>& among) {
    return std::make_unique<CoarseTables>(graph, among);
}

std::unique_ptr<IntegerFault> wrappingSums(const Graph& graph, const std::vector<NodeId>& among) {
    return std::make_unique<WrappingSums>(graph, among);
}

}  // namespace etscope
