#include "core/gate/score.h"

#include <algorithm>
#include <map>
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/gate/score_layers.h"
#include "core/model/layer_label.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

std::vector<EntryPair> pairEntries(const Baseline& baseline, const Baseline& target) {
    constexpr std::size_t mostNamed = 4;
    if (baseline.entries.size() == 1 && target.entries.size() == 1 &&
        (baseline.entries[0].name.empty() || target.entries[0].name.empty()))
        return {{baseline.entries.data(), target.entries.data()}};
    std::map<std::string, const Baseline::Entry*> waiting;
    for (const Baseline::Entry& entry : target.entries) {
        if (!waiting.emplace(entry.name, &entry).second) fail("{}: it has {} twice.", target.path.string(), entry.name);
    }
    std::vector<EntryPair> pairs;
    std::vector<std::string> missing;
    for (const Baseline::Entry& entry : baseline.entries) {
        const auto found = waiting.extract(entry.name);
        if (found) {
            pairs.emplace_back(&entry, found.mapped());
        } else {
            missing.push_back(entry.name.empty() ? "its only method" : entry.name);
        }
    }
    if (!missing.empty())
        fail("{}: it lacks what {} has: {}.", target.path.string(), baseline.path.string(),
             joinSome(missing, mostNamed));
    for (const auto& entry : waiting) missing.push_back(entry.first);
    if (!missing.empty())
        fail("{}: it has more than {}: {}.", target.path.string(), baseline.path.string(),
             joinSome(missing, mostNamed));
    return pairs;
}

void compareOps(Score& score, const std::vector<EntryPair>& pairs) {
    std::size_t count = 0;
    for (const EntryPair& pair : pairs) count += sameOps(pair) ? pair.first->ops.size() : 0;
    for (const EntryPair& pair : pairs) {
        const auto& [before, after] = pair;
        if (!sameOps(pair)) {
            score.findings.push_back(
                {Severity::Note, FindingCode::OtherOps,
                 fmt::format("The two sides run different ops{}, so these are not compared one by one.",
                             after->name.empty() ? "" : " in " + after->name),
                 "`etscope compare` matches the ops of different programs."});
            continue;
        }
        double total = 0;
        for (const Baseline::Op& op : before->ops) total += op.time.median;
        for (std::size_t i = 0; i < before->ops.size(); ++i) {
            const TimeChange change = compareSummaries(before->ops[i].time, after->ops[i].time, count,
                                                       total / static_cast<double>(before->ops.size()));
            score.opsJudged += change.verdict == TimeChange::Verdict::TooFewRuns ? 0 : 1;
            if (change.verdict == TimeChange::Verdict::Slower || change.verdict == TimeChange::Verdict::Faster)
                score.ops.push_back({after->name, after->ops[i].instruction, after->ops[i].name, change});
        }
    }
    std::ranges::stable_sort(score.ops, {},
                             [](const Score::OpChange& op) { return op.time.reference - op.time.target; });
    if (count > 0 && score.opsJudged == 0)
        score.findings.push_back({Severity::Note, FindingCode::FewRuns,
                                  "There are too few runs to tell an op's change from noise.",
                                  "Record 20 runs or more."});
}

/// Names the layer that lost most time. It is empty if that is not known.
std::string culpritSentence(const Score& score) {
    if (!score.culprit) return {};
    const Score::OpChange& layer = *score.culprit;
    const std::string name = layer.label() + (score.entries.size() > 1 ? " of " + layer.method : "");
    const std::string now = formatTicks(layer.time.target, *score.unit);
    if (std::isnan(layer.time.reference))
        return fmt::format("The layer that lost most is {}, which now takes {}.", name, now);
    return fmt::format("The layer that lost most is {}, from {} to {}: {}.", name,
                       formatTicks(layer.time.reference, *score.unit), now, describe(layer.time));
}

}  // namespace

std::string Score::OpChange::label() const {
    if (!module.empty()) return layerLabel(module, name);
    if (isSum) return name;
    return node.empty() ? fmt::format("#{} {}", instruction, shortName(name))
                        : fmt::format("{} in #{}", name, instruction);
}

int Score::slowerOps() const {
    return static_cast<int>(
        std::ranges::count_if(ops, [](const OpChange& op) { return op.time.verdict == TimeChange::Verdict::Slower; }));
}

std::string Score::refusal(std::optional<double> minScore, bool failOnSlower) const {
    const bool layerSlower =
        newLayersAreSlower || (!layers.empty() && layers[0].time.verdict == TimeChange::Verdict::Slower);
    if (failOnSlower && opsJudged == 0 && layersJudged == 0 && !layerSlower)
        fail(
            "No op's time can be judged: that takes five runs or more on both sides, and either the same program or "
            "the times of all layers, which an older baseline lacks.");
    if (minScore && value < *minScore)
        return joinSentences({fmt::format("The score is below {}.", *minScore), culpritSentence(*this)});
    if (!failOnSlower || (slowerOps() == 0 && !layerSlower)) return "";
    const std::string slower = slowerOps() > 0 ? counted(slowerOps(), "op") : "a layer";
    return joinSentences({fmt::format("By more than noise, {} slowed down.", slower), culpritSentence(*this)});
}

Score scoreOf(const Baseline& baseline, const Baseline& target) {
    if (baseline.unit != target.unit) {
        const auto unitOf = [](const Baseline& side) {
            return side.unit ? nameOf(*side.unit) : "TorchBench's figures";
        };
        fail("{} is in {} and {} is in {}, so they cannot be scored against each other.", baseline.path.string(),
             unitOf(baseline), target.path.string(), unitOf(target));
    }
    const std::vector<EntryPair> pairs = pairEntries(baseline, target);
    Score score{.unit = target.unit};
    double sum = 0;
    for (const auto& [before, after] : pairs) {
        // The band is relative to the new time, so it reaches from 6.5% faster to 7.5% slower.
        const bool within = std::abs((after->median - before->median) / after->median) <= scoreDeadBand;
        const double term = within ? 0 : std::log(before->median / after->median) / static_cast<double>(pairs.size());
        score.entries.push_back(
            {after->name.empty() ? before->name : after->name, before->median, after->median, std::exp(term)});
        sum += term;
    }
    score.value = 1000 * std::exp(sum);
    if (baseline.logsTensors || target.logsTensors) {
        score.findings.push_back({Severity::Warning, FindingCode::LoggingOverhead,
                                  baseline.logsTensors == target.logsTensors
                                      ? "These runs logged tensors, so they are slower than real ones."
                                      : "Only one side logged tensors, which slows it down.",
                                  "For a score, record without tensors."});
    }
    compareOps(score, pairs);
    if (score.unit) compareLayers(score, pairs);
    return score;
}

}  // namespace etscope
