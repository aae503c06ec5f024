#include "core/gate/score_layers.h"

#include <algorithm>
#include <map>

#include "core/formats/executorch/op_name.h"
#include "core/profile/layer_changes.h"

namespace etscope {
namespace {

using ScoredLayers = std::vector<const Baseline::Layer*>;

/// A change of less than this share of a run is not worth naming.
constexpr double leastShareOfRun = 0.01;

/// How much time a layer lost. Where it has no partner, that is only known to lie in a range.
struct LayerLoss {
    Score::OpChange layer;
    double least = 0;
    double most = 0;
    bool isReal = false;  ///< it is slower by more than noise
};

/// The errors of the medians are taken to go together, which can only widen the interval.
TimeSummary timeOfAll(const ScoredLayers& layers) {
    if (layers.size() == 1) return layers[0]->op.time;
    TimeSummary sum{0, 0, layers[0]->op.time.count};
    double spread = 0;
    for (const Baseline::Layer* layer : layers) {
        sum.median += layer->op.time.median;
        spread += layer->op.time.median * std::sqrt(layer->op.time.variance);
    }
    if (sum.median > 0) sum.variance = std::pow(spread / sum.median, 2);
    return sum;
}

/// Compares the layers of one entry.
class EntryLayers {
public:
    EntryLayers(Score& score, const EntryPair& pair)
        : score_(score),
          before_(*pair.first),
          after_(*pair.second),
          isWhole_(before_.allLayers && after_.allLayers),
          hasSameOps_(sameOps(pair)) {}

    std::vector<LayerLoss> compare() {
        std::map<std::pair<std::string, std::string>, std::array<ScoredLayers, 2>> alike;
        for (const Baseline::Layer& layer : before_.layers)
            alike[{layer.module, layer.kind}][Reference].push_back(&layer);
        for (const Baseline::Layer& layer : after_.layers) alike[{layer.module, layer.kind}][Target].push_back(&layer);
        for (auto& entry : alike) compareAlike(entry.second[Reference], entry.second[Target]);
        weighUnpaired();
        return std::move(losses_);
    }

private:
    void compareAlike(ScoredLayers& before, ScoredLayers& after) {
        if (!isWhole_ && before.size() != after.size()) {
            // The other side has only the ops inside partitions.
            const auto isOutside = [](const Baseline::Layer* layer) { return layer->node.empty(); };
            std::ranges::copy_if(after, std::back_inserter(unpaired_), isOutside);
            std::erase_if(before, isOutside);
            std::erase_if(after, isOutside);
        }
        if (before.size() == after.size()) {
            for (std::size_t i = 0; i < after.size(); ++i) compareSums({before[i]}, {after[i]});
        } else if (isWhole_ && !before.empty() && !after.empty()) {
            compareSums(before, after);
        } else {
            std::ranges::copy(after, std::back_inserter(unpaired_));
            for (const Baseline::Layer* layer : before) gone_ += layer->op.time.median;
        }
    }

    Score::OpChange changeOf(const Baseline::Layer& layer, const TimeChange& time, bool isOneOfSeveral) const {
        const bool isSum = isOneOfSeveral || layer.kind == "copies" || layer.kind == "call overhead";
        return {after_.name, layer.op.instruction, isSum ? layer.kind : layer.op.name, time, layer.node, layer.module,
                isSum};
    }

    void compareSums(const ScoredLayers& before, const ScoredLayers& after) {
        const std::size_t count = after_.layers.size();
        TimeChange time =
            compareSummaries(timeOfAll(before), timeOfAll(after), count, before_.median / static_cast<double>(count));
        allowForClock(time, *score_.unit);
        if (isWhole_ && time.verdict != TimeChange::Verdict::TooFewRuns) ++score_.layersJudged;
        const double loss = time.target - time.reference;
        const bool counts =
            (time.verdict == TimeChange::Verdict::Slower || time.verdict == TimeChange::Verdict::Faster) &&
            std::abs(loss) >= leastShareOfRun * before_.median;
        const Score::OpChange change = changeOf(*after[0], time, after.size() > 1);
        // In one program, the ops already tell of all that is outside the partitions.
        if (counts && (!hasSameOps_ || !change.node.empty())) score_.layers.push_back(change);
        losses_.push_back({change, loss, loss, counts && loss > 0});
    }

    /// A layer that only the target has may do the work of those that are gone.
    void weighUnpaired() {
        double added = 0;
        for (const Baseline::Layer* layer : unpaired_) added += layer->op.time.median;
        const bool isSlower = isWhole_ && !hasSameOps_ && !unpaired_.empty() && hasEnoughRuns() &&
                              std::min(added - gone_, after_.median - before_.median) > scoreDeadBand * after_.median;
        score_.newLayersAreSlower = score_.newLayersAreSlower || isSlower;
        for (const Baseline::Layer* layer : unpaired_) {
            const double time = layer->op.time.median;
            losses_.push_back({changeOf(*layer, {.target = time}, /*isOneOfSeveral=*/false), time - gone_, time,
                               isSlower && time > gone_});
        }
    }

    bool hasEnoughRuns() const {
        return compareSummaries({before_.median, 0, before_.runs}, {after_.median, 0, after_.runs}).verdict !=
               TimeChange::Verdict::TooFewRuns;
    }

    Score& score_;
    const Baseline::Entry& before_;
    const Baseline::Entry& after_;
    bool isWhole_;
    bool hasSameOps_;
    ScoredLayers unpaired_;  ///< of the target
    double gone_ = 0;        ///< the time of the baseline's layers that have no partner
    std::vector<LayerLoss> losses_;
};

}  // namespace

/// Instruction ids mean the same only in the same program. Without one, a dump has shorter names for the same ops.
bool sameOps(const EntryPair& pair) {
    return std::ranges::equal(pair.first->ops, pair.second->ops, [](const Baseline::Op& a, const Baseline::Op& b) {
        return a.instruction == b.instruction && (withoutNamespace(a.name) == withoutNamespace(b.name) ||
                                                  a.name.ends_with("_CALL") || b.name.ends_with("_CALL"));
    });
}

void compareLayers(Score& score, const std::vector<EntryPair>& pairs) {
    std::vector<LayerLoss> losses;
    for (const EntryPair& pair : pairs)
        std::ranges::move(EntryLayers(score, pair).compare(), std::back_inserter(losses));
    std::ranges::stable_sort(score.layers, {},
                             [](const Score::OpChange& op) { return op.time.reference - op.time.target; });
    const auto knowsAllOfTarget = [](const EntryPair& pair) { return pair.second->allLayers; };
    if (losses.empty() || !std::ranges::all_of(pairs, knowsAllOfTarget)) return;
    const LayerLoss& worst = *std::ranges::max_element(losses, {}, &LayerLoss::most);
    const auto mayBeWorse = [&](const LayerLoss& other) { return &other != &worst && other.most > worst.least; };
    if (worst.isReal && std::ranges::none_of(losses, mayBeWorse)) score.culprit = worst.layer;
}

}  // namespace etscope
