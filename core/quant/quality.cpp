#include "core/quant/quality.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/compare/score_outputs.h"
#include "core/compare/scores.h"
#include "core/profile/statistics.h"
#include "core/tensor/summary.h"

namespace etscope {
namespace {

/// A part whose values are this many times smaller than its output's can be lost without a trace in the whole.
constexpr double quietBelow = 16;

bool handsOnValues(const Node& node) {
    return movesValues(node) || node.is(Trait::Quantises | Trait::Dequantises);
}

/// The tensors whose values an output holds, where they were only moved, joined and rounded on the way.
std::vector<ValueId> sourcesOf(const Graph& graph, ValueId output) {
    std::set<ValueId> visited;
    std::vector<ValueId> sources;
    for (std::vector<ValueId> pending = {output}; !pending.empty();) {
        const ValueId value = pending.back();
        pending.pop_back();
        if (!visited.insert(value).second) continue;
        const NodeId id = graph.values[value].producer;
        const Node* node = id && !graph.values[value].constant ? &graph.nodes[id] : nullptr;
        if (node && node->is(Trait::Joins)) {
            pending.insert(pending.end(), node->inputs.rbegin(), node->inputs.rend());
        } else if (node && node->rule->run && handsOnValues(*node) && !node->inputs.empty() &&
                   std::ranges::all_of(std::span(node->inputs).subspan(1),
                                       [&](ValueId other) { return graph.values[other].constant; })) {
            pending.push_back(node->inputs[0]);
        } else {
            sources.push_back(value);
        }
    }
    return sources;
}

/// For each element of an output, the number of its source from 1 up. The ops that move values move these instead.
std::vector<double> ownersIn(const Graph& graph, ValueId output, std::span<const ValueId> sources) {
    Bindings bindings;
    for (std::size_t part = 0; part < sources.size(); ++part) {
        const Shape& shape = graph.values[sources[part]].tensor.shape();
        bindings[sources[part]] = Tensor::scalar(static_cast<double>(part + 1)).restrided(shape, Shape(shape.size()));
    }
    const std::vector<bool> unrounded(graph.values.size(), true);
    const auto hook = [&](NodeId node, const Call& call) {
        const bool rounds = graph.nodes[node].is(Trait::Quantises | Trait::Dequantises);
        return rounds ? one(call.spent("input")) : call.run();
    };
    const EvaluationOptions options{.bindings = &bindings, .onlyBindings = true, .hook = hook, .unrounded = &unrounded};
    return std::move(evaluate(graph, {output}, options)[0].values);
}

void addPair(Energy& energy, double reference, double other) {
    if (std::isfinite(reference) && std::isfinite(other)) {
        energy += {reference * reference, (other - reference) * (other - reference), 1};
    } else if (reference != other && !(std::isnan(reference) && std::isnan(other))) {
        energy.noise = INFINITY;
    }
}

/// Calls `visit(position, reference's value, other's value)`.
template <typename Visit>
void forEachPair(const Tensor& reference, const Tensor& other, Visit visit) {
    std::vector<double> others;
    forEachBlock(reference, [&](std::int64_t first, std::span<const double> values) {
        others.resize(values.size());
        other.read(first, others);
        for (std::size_t i = 0; i < values.size(); ++i) visit(first + i, values[i], others[i]);
    });
}

std::int64_t bestChoiceAt(const Tensor& scores, std::int64_t position) {
    std::vector<double> row(scores.shape().back());
    scores.read(position * std::ssize(row), row);
    return std::ranges::max_element(row) - row.begin();
}

Quality qualityOfSum(const RunLoss& sum) {
    Quality quality;
    const auto consider = [&](const Energy& energy, std::size_t output, std::optional<int> part) {
        const double snr = snrAt(energy.relativeError());
        if (std::isnan(snr) || snr >= quality.snr) return;
        quality = {snr, energy.count, output, part};
    };
    for (std::size_t output = 0; output < sum.parts.size(); ++output) {
        const Energy whole = sum.whole(output);
        consider(whole, output, std::nullopt);
        for (int part = 0; part < std::ssize(sum.parts[output]); ++part) {
            const Energy& own = sum.parts[output][part];
            if (own.signal > 0 && own.signal / own.count * quietBelow * quietBelow < whole.signal / whole.count)
                consider(own, output, part);
        }
    }
    if (sum.positions > 0) {
        quality.kl = sum.kl / sum.positions;
        quality.agreement = sum.agreeing / sum.positions;
    }
    if (sum.labelled > 0) {
        quality.accuracy = sum.right / sum.labelled;
        quality.floatAccuracy = sum.rightInFloat / sum.labelled;
    }
    return quality;
}

/// The SNR with each run left out in turn.
std::vector<double> snrsWithoutEach(std::span<const RunLoss> runs) {
    std::vector<RunLoss> later(runs.size() + 1);
    for (std::size_t run = runs.size(); run-- > 0;) {
        later[run] = later[run + 1];
        later[run] += runs[run];
    }
    std::vector<double> snrs;
    RunLoss earlier;
    for (std::size_t run = 0; run < runs.size(); ++run) {
        RunLoss& others = later[run + 1];
        others += earlier;
        snrs.push_back(qualityOfSum(others).snr);
        earlier += runs[run];
    }
    return snrs;
}

}  // namespace

Energy& Energy::operator+=(const Energy& other) {
    signal += other.signal;
    noise += other.noise;
    count += other.count;
    return *this;
}

RunLoss& RunLoss::operator+=(const RunLoss& other) {
    parts.resize(std::max(parts.size(), other.parts.size()));
    for (std::size_t output = 0; output < other.parts.size(); ++output) {
        parts[output].resize(other.parts[output].size());
        for (std::size_t part = 0; part < parts[output].size(); ++part)
            parts[output][part] += other.parts[output][part];
    }
    positions += other.positions;
    kl += other.kl;
    agreeing += other.agreeing;
    labelled += other.labelled;
    right += other.right;
    rightInFloat += other.rightInFloat;
    return *this;
}

Energy RunLoss::whole(std::size_t output) const {
    Energy sum;
    for (const Energy& part : parts[output]) sum += part;
    return sum;
}

Quality qualityOf(std::span<const RunLoss> runs) {
    RunLoss sum;
    for (const RunLoss& run : runs) sum += run;
    return qualityOfSum(sum);
}

std::vector<double> worstErrors(std::span<const RunLoss> runs) {
    std::vector<double> worst(runs[0].parts.size());
    for (const RunLoss& run : runs) {
        for (std::size_t output = 0; output < worst.size(); ++output)
            worst[output] = std::fmax(worst[output], run.whole(output).relativeError());
    }
    return worst;
}

RunLoss lossBetween(const Outputs& reference, const Outputs& other) {
    RunLoss loss;
    for (std::size_t output = 0; output < reference.size(); ++output)
        loss.parts.push_back({energyBetween(reference[output], other[output])});
    return loss;
}

Gain gainOf(std::span<const RunLoss> before, std::span<const RunLoss> after) {
    constexpr std::size_t fewestRuns = 3;
    constexpr double confidence = 0.95;
    const double decibels = qualityOf(after).snr - qualityOf(before).snr;
    // A change that makes the outputs overflow has no gain to speak of.
    if (!(decibels > -INFINITY)) return {};
    if (after.size() < fewestRuns) return {decibels};

    // The jackknife: how the gain moves as each run is left out.
    std::vector<double> gains = snrsWithoutEach(after);
    std::ranges::transform(gains, snrsWithoutEach(before), gains.begin(), std::minus());
    const auto count = static_cast<double>(gains.size());
    const double mean = std::reduce(gains.begin(), gains.end()) / count;
    double squares = 0;
    for (const double gain : gains) squares += (gain - mean) * (gain - mean);
    const double reach = criticalValue(confidence, count - 1) * std::sqrt(squares * (count - 1) / count);
    return std::isfinite(reach) ? Gain{decibels, {decibels - reach, decibels + reach}} : Gain{decibels};
}

double chanceOfFew(double values) {
    // The length of n numbers is below a share s of the usual about s^n of the time.
    constexpr double onceInAHundred = 40;
    constexpr double enough = 16;
    return values >= enough ? 0 : onceInAHundred / values;
}

Energy energyBetween(const Tensor& reference, const Tensor& other) {
    if (!reference.hasData() || !other.hasData() || reference.shape() != other.shape()) return {.noise = NAN};
    Energy energy;
    forEachPair(reference, other, [&](std::size_t, double a, double b) { addPair(energy, a, b); });
    return energy;
}

Gauge::Gauge(const SimulatedMethod& model, bool asScores) : model_(model) {
    const Graph& graph = model.graph();
    for (const ValueId output : model.outputs()) {
        std::vector<ValueId>& sources = sources_.emplace_back(sourcesOf(graph, output));
        if (sources.size() < 2) sources.clear();
    }
    const Tensor& first = graph.values[model.outputs()[0]].tensor;
    const std::size_t slot = std::ranges::find(graph.outputs, model.outputs()[0]) - graph.outputs.begin();
    const bool isLabelled = !graph.capture->labels.empty();
    hasScores_ =
        looksLikeScores(first) && (asScores || isLabelled || (sources_[0].empty() && endsInScores(graph, slot)));
    if ((asScores || isLabelled) && !hasScores_)
        fail("{}: labels, top-1 and KL need scores, and its first output is {}.", graph.capture->request.path.string(),
             first.describe());
    if (isLabelled) shareOutLabels();
}

void Gauge::shareOutLabels() {
    const Capture& capture = *model_.graph().capture;
    const Tensor& scores = model_.graph().values[model_.outputs()[0]].tensor;
    const std::int64_t classes = scores.shape().back();
    const std::size_t each = scores.count() / classes;
    const std::span<const std::int64_t> labels = capture.labels;
    const bool skipsRepeats = labels.size() == each * model_.runCount();
    if (!skipsRepeats && labels.size() != each * model_.chosen().offered)
        fail("{}: it has {}, and {} with {} each need {}.", capture.labelsFile.string(),
             counted(std::ssize(labels), "label"), counted(model_.chosen().offered, "input"),
             counted(static_cast<std::int64_t>(each), "row") + " of scores", each * model_.chosen().offered);
    if (const std::int64_t largest = std::ranges::max(labels); largest >= classes)
        fail("{}: it has the label {}, and the model's classes are 0 to {}.", capture.labelsFile.string(), largest,
             classes - 1);
    for (std::size_t run = 0; run < model_.runCount(); ++run)
        labels_.push_back(labels.subspan(each * (skipsRepeats ? run : model_.run(run).ordinal), each));
}

NodeId Gauge::sourceOf(std::size_t output, int part) const {
    return model_.graph().values[sources_[output][part]].producer;
}

std::vector<Energy> Gauge::partsOf(const Outcome& outcome, std::size_t output) const {
    const std::vector<ValueId>& sources = sources_[output];
    if (sources.empty()) return {energyBetween(outcome.floats[output], outcome.outputs[output])};
    const std::vector<double> owners = ownersIn(outcome.graph, model_.outputs()[output], sources);
    std::vector<Energy> parts(sources.size());
    forEachPair(outcome.floats[output], outcome.outputs[output], [&](std::size_t at, double a, double b) {
        // Padding belongs to no source, and goes with the first.
        const bool isOwned = owners[at] >= 1 && owners[at] <= static_cast<double>(parts.size());
        addPair(parts[isOwned ? static_cast<std::size_t>(owners[at]) - 1 : 0], a, b);
    });
    return parts;
}

void Gauge::addScores(const Outcome& outcome, RunLoss& loss) const {
    const Tensor& floats = outcome.floats[0];
    const Tensor& scores = outcome.outputs[0];
    if (floats.count() == 0) return;
    const Agreement agreement = agreementOfScores(floats, scores);
    loss.positions = static_cast<double>(agreement.positions);
    loss.kl = agreement.kl * loss.positions;
    loss.agreeing = std::round(agreement.top1 * loss.positions);
    if (labels_.empty()) return;
    const std::span<const std::int64_t> labels = labels_[outcome.run];
    if (std::ssize(labels) != agreement.positions) fail("its inputs give different numbers of scores to label");
    for (std::int64_t position = 0; position < agreement.positions; ++position) {
        if (labels[position] < 0) continue;
        ++loss.labelled;
        loss.right += bestChoiceAt(scores, position) == labels[position] ? 1 : 0;
        loss.rightInFloat += bestChoiceAt(floats, position) == labels[position] ? 1 : 0;
    }
}

RunLoss Gauge::lossOf(const Outcome& outcome) const {
    RunLoss loss;
    for (std::size_t output = 0; output < sources_.size(); ++output) loss.parts.push_back(partsOf(outcome, output));
    if (hasScores_) addScores(outcome, loss);
    return loss;
}

std::vector<std::vector<RunLoss>> Gauge::measure(std::span<const std::size_t> runs, std::span<const Scenario> scenarios,
                                                 Progress& progress) const {
    std::vector losses(scenarios.size(), std::vector<RunLoss>(runs.size()));
    const auto visit = [&](const Outcome& outcome) { losses[outcome.scenario][outcome.place] = lossOf(outcome); };
    model_.simulate(runs, scenarios, visit, progress);
    return losses;
}

}  // namespace etscope
