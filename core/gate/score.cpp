#include "core/gate/score.h"

#include <algorithm>
#include <map>
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/executorch/op_name.h"
#include "core/profile/layer_changes.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

using EntryPair = std::pair<const Baseline::Entry*, const Baseline::Entry*>;

std::vector<EntryPair> pairEntries(const Baseline& baseline, const Baseline& target) {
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
        found ? void(pairs.emplace_back(&entry, found.mapped()))
              : missing.push_back(entry.name.empty() ? "its only method" : entry.name);
    }
    if (!missing.empty())
        fail("{}: it lacks what {} has: {}.", target.path.string(), baseline.path.string(), joinSome(missing, 4));
    for (const auto& entry : waiting) missing.push_back(entry.first);
    if (!missing.empty())
        fail("{}: it has more than {}: {}.", target.path.string(), baseline.path.string(), joinSome(missing, 4));
    return pairs;
}

/// Instruction ids mean the same only in the same program. Without one, a dump has shorter names for the same ops.
bool sameOps(const EntryPair& pair) {
    return std::ranges::equal(pair.first->ops, pair.second->ops, [](const Baseline::Op& a, const Baseline::Op& b) {
        return a.instruction == b.instruction && (withoutNamespace(a.name) == withoutNamespace(b.name) ||
                                                  a.name.ends_with("_CALL") || b.name.ends_with("_CALL"));
    });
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

/// Layers pair by their module and kind, in order, so the program may have changed.
void compareLayers(Score& score, const EntryPair& pair) {
    const auto& [before, after] = pair;
    std::map<std::pair<std::string, std::string>, std::array<std::vector<const Baseline::Layer*>, 2>> alike;
    for (const Baseline::Layer& layer : before->layers) alike[{layer.module, layer.kind}][Reference].push_back(&layer);
    for (const Baseline::Layer& layer : after->layers) alike[{layer.module, layer.kind}][Target].push_back(&layer);
    for (const auto& [key, sides] : alike) {
        for (std::size_t i = 0; i < sides[Target].size() && sides[Reference].size() == sides[Target].size(); ++i) {
            const Baseline::Layer& layer = *sides[Target][i];
            TimeChange change = compareSummaries(sides[Reference][i]->op.time, layer.op.time, after->layers.size(),
                                                 before->median / static_cast<double>(after->layers.size()));
            allowForClock(change, *score.unit);
            if ((change.verdict == TimeChange::Verdict::Slower || change.verdict == TimeChange::Verdict::Faster) &&
                std::abs(change.target - change.reference) >= 0.01 * before->median)
                score.layers.push_back(
                    {after->name, layer.op.instruction, layer.op.name, change, layer.node, layer.module});
        }
    }
}

}  // namespace

std::string Score::OpChange::label() const {
    if (node.empty()) return fmt::format("#{} {}", instruction, shortName(name));
    return module.empty() ? fmt::format("{} in #{}", name, instruction) : layerLabel(module, name);
}

int Score::slowerOps() const {
    return static_cast<int>(
        std::ranges::count_if(ops, [](const OpChange& op) { return op.time.verdict == TimeChange::Verdict::Slower; }));
}

std::string Score::refusal(std::optional<double> minScore, bool failOnSlower) const {
    if (failOnSlower && opsJudged == 0)
        fail("No op's time can be judged: that takes the same program, and five runs or more on both sides.");
    const bool layerSlower = !layers.empty() && layers[0].time.verdict == TimeChange::Verdict::Slower;
    const std::string culprit =
        layerSlower ? fmt::format(" The layer that lost most is {}: {}.", layers[0].label(), describe(layers[0].time))
                    : "";
    if (minScore && value < *minScore) return fmt::format("The score is below {}.{}", *minScore, culprit);
    if (!failOnSlower || (slowerOps() == 0 && !layerSlower)) return "";
    return fmt::format("By more than noise, {} slowed down.{}",
                       slowerOps() > 0 ? counted(slowerOps(), "op") : "a layer inside a partition", culprit);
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
    for (const EntryPair& pair : score.unit ? std::span(pairs) : std::span<const EntryPair>())
        compareLayers(score, pair);
    std::ranges::stable_sort(score.layers, {},
                             [](const Score::OpChange& op) { return op.time.reference - op.time.target; });
    return score;
}

}  // namespace etscope
