#include <fmt/core.h>

#include <map>

#include "core/base/text.h"
#include "core/capture/backend_table.h"
#include "core/compare/paired_run.h"
#include "core/model/inner_tensors.h"

namespace etscope {
namespace {

class BackendTensorComparer {
public:
    BackendTensorComparer(Comparison& comparison, const PairedRun& pair, const Progress& progress)
        : comparison_(comparison), pair_(pair), progress_(progress) {
        for (const InnerTensor& inner : innerTensorsOf(pair.target)) tied_[inner.logged] = inner;
        for (std::size_t i = 0; i < comparison.backendTensors.size(); ++i) {
            const BackendPair& known = comparison.backendTensors[i];
            places_[{known.op.id(*pair.target.capture), known.name}] = i;
        }
        indexReference();
    }

    void run() {
        for (const BackendTensor& logged : pair_.target.run->backendTensors) {
            if (logged.step >= std::ssize(pair_.target.steps)) continue;
            const auto tied = tied_.find(&logged);
            // One that is logged under the ETRecord's own name is simply that op's result, and is compared as such.
            if (tied != tied_.end() && hasRecordedName(tied->second)) continue;
            const bool isTwin =
                !pair_.reference.run->backendTensors.empty() && named_.contains(nodeAndSlot(logged.name));
            if (tied != tied_.end() && !isTwin) {
                addTied(tied->second);
            } else if (isTwin || !isAddedByQnn(nodeAndSlot(logged.name).first)) {
                addByName(logged, isTwin);
            }
        }
        note(unmatched_, FindingCode::UnmatchedBackendTensors,
             "The reference has no tensor that is sure to match these, which the backend logged");
        note(unscaled_, FindingCode::UnscaledBackendTensors,
             "These are integers on one side, logged with no scale, and are not compared");
    }

private:
    void indexReference() {
        const Graph& reference = pair_.reference;
        for (const BackendTensor& logged : reference.run->backendTensors)
            named_[nodeAndSlot(logged.name)].push_back(logged.tensor);
        if (!named_.empty()) return;
        for (const Node& node : reference.nodes) {
            const Tensor& result = reference.values[node.outputs[0]].tensor;
            if (reference.capture->kind == Capture::Kind::Tensors) named_[nodeAndSlot(node.name)].push_back(result);
            // The graph's tensors are named after their nodes, as a backend's are.
            if (node.recorded && !node.compiled && node.recorded->outputs.size() == 1 && node.outputs.size() == 1)
                named_[{node.recorded->outputs[0], 0}].push_back(result);
        }
    }

    bool hasRecordedName(const InnerTensor& inner) const {
        const Node& producer = pair_.target.nodes[pair_.target.values[inner.value].producer];
        return std::ranges::count(producer.recorded->outputs, inner.logged->name) > 0;
    }

    /// The reference's tensor for a value, or for the one that it is the quantised form of.
    Tensor counterpartOf(ValueId value) const {
        const Node& producer = pair_.target.nodes[pair_.target.values[value].producer];
        const std::vector<ValueId>& counterparts = pair_.alignment.counterparts;
        if (!counterparts.empty() && counterparts[value]) return pair_.reference.values[counterparts[value]].tensor;
        if (producer.is(Trait::Quantises) && pair_.target.values[producer.inputs[0]].producer)
            return counterpartOf(producer.inputs[0]);
        const auto named =
            producer.recorded && pair_.comparison.isLoose() ? named_.find({producer.recorded->name, 0}) : named_.end();
        return named == named_.end() ? Tensor() : named->second[0];
    }

    void addTied(const InnerTensor& inner) {
        const Value& value = pair_.target.values[inner.value];
        const Tensor twin = counterpartOf(inner.value);
        if (!twin.isKnown() || !twin.hasData() || twin.count() != inner.tensor.count())
            return unmatched_.push_back(inner.logged->name);
        const Tensor own = inner.tensor.withQuantisation(value.tensor.quantisation());
        add(*inner.logged, {twin.reshaped(own.shape()), own, value.quantisationStep});
    }

    /// Unless the other side's backend logged it too, nothing tells the order of its axes but its shape.
    void addByName(const BackendTensor& logged, bool isTwin) {
        const auto twins = named_.find(nodeAndSlot(logged.name));
        const std::size_t turn = turns_[logged.name]++;
        if (twins == named_.end() || turn >= twins->second.size() || !twins->second[turn].hasData())
            return unmatched_.push_back(logged.name);
        const Tensor& twin = twins->second[turn];
        const bool mayBeTurned =
            !isTwin && !pair_.comparison.isLoose() && logged.tensor.rank() == imageRank &&
            backendOf(pair_.target.capture->nameOf(pair_.target.run->steps[logged.step])).tensors ==
                Backend::Tensors::QnnNodes;
        if (mayBeTurned) return unmatched_.push_back(logged.name);
        add(logged, {twin.withQuantisation(nullptr), logged.tensor});
    }

    /// Keeps each in the pair of runs where it differs most.
    void add(const BackendTensor& logged, TensorPair tensors) {
        if (tensors.reference.isReal() != tensors.target.isReal()) return unscaled_.push_back(logged.name);
        BackendPair fresh{logged.name, {pair_.runs.target, logged.step}, std::move(tensors)};
        fresh.tensors.measure(comparison_.options.tolerance, progress_);
        std::vector<BackendPair>& kept = comparison_.backendTensors;
        const auto [place, isNew] = places_.try_emplace({fresh.op.id(*pair_.target.capture), logged.name}, kept.size());
        if (isNew) {
            kept.push_back(std::move(fresh));
        } else if (fresh.tensors.diff.relativeError() > kept[place->second].tensors.diff.relativeError()) {
            kept[place->second] = std::move(fresh);
        }
    }

    void note(const std::vector<std::string>& names, FindingCode code, std::string_view what) {
        constexpr std::size_t mostNamed = 4;
        if (names.empty() || &pair_.runs != comparison_.runs.data()) return;
        comparison_.findings.push_back(
            {Severity::Note, code, fmt::format("{}: {}.", what, joinSome(names, mostNamed))});
    }

    static constexpr int imageRank = 4;

    Comparison& comparison_;
    const PairedRun& pair_;
    const Progress& progress_;
    std::map<const BackendTensor*, InnerTensor> tied_;
    std::map<std::pair<std::string_view, std::size_t>, std::vector<Tensor>> named_;  ///< the reference's, turn by turn
    std::map<std::pair<OpId, std::string>, std::size_t> places_;
    std::map<std::string_view, std::size_t> turns_;
    std::vector<std::string> unscaled_;
    std::vector<std::string> unmatched_;
};

}  // namespace

void compareBackendTensors(Comparison& comparison, const PairedRun& pair, const Progress& progress) {
    if (!pair.target.run->backendTensors.empty()) BackendTensorComparer(comparison, pair, progress).run();
}

}  // namespace etscope
