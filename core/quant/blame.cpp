#include "core/quant/blame.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/formats/executorch/export_graph.h"
#include "core/quant/float_plan.h"

namespace etscope {
namespace {

/// A quantiser whose own values show nothing wrong is blamed only if it alone leaves less than this, in dB.
constexpr double ruinousSnr = 10;

class Blamer {
public:
    Blamer(QuantReport& report, std::vector<std::optional<LocalFault>> faults, std::span<const Tally> tallies,
           Pricing& pricing, Progress& progress)
        : report_(report),
          model_(*report.model),
          quantisers_(model_.quantisers()),
          layers_(report.layers),
          faults_(std::move(faults)),
          tallies_(tallies),
          pricing_(pricing),
          progress_(progress) {}

    void run() {
        simulateSoundModel();
        // Within a bit of the floor, some runs are likely to fall below it.
        const bool mustRank = report_.ranked;
        report_.ranked = mustRank || report_.soundSnr < leastSnr + bitOfSnr;
        std::set<int> unsound;
        std::set<int> others;
        for (int index = 0; index < std::ssize(faults_); ++index) {
            if (faults_[index] && !faults_[index]->inherent) {
                unsound.insert(index);
            } else if (faults_[index] || (report_.ranked && model_.canVary(index))) {
                others.insert(index);
            }
        }
        if (!mustRank && !pricing_.isCheapToScreen(others)) others = narrowed(others);
        pricing_.examine(unsound);
        // A plan for a target rests on the figures of all, and not only of the noisiest.
        constexpr std::size_t runsForPlan = 4;
        pricing_.screen(others, report_.wanted && !report_.wanted.isMetBy(report_.quality) ? runsForPlan : 1);
        // A quantiser is blamed only on the evidence of the last round.
        if (isRuined()) pricing_.examine(ruinous());
        takeFigures();

        for (int index = 0; index < std::ssize(faults_); ++index) {
            if (faults_[index] && pricing_.runsOf(index) > 0 && matters(index)) blamed_.insert(index);
        }
        for (const int index : isRuined() ? ruinous() : std::set<int>()) {
            if (!pricing_.wasExamined(index)) continue;
            blamed_.insert(index);
            if (!faults_[index] || faults_[index]->cause.kind == CauseKind::OutlierChannels) explain(index);
        }
        if (isRuined() && blamed_.empty()) weighNarrowWeights();
        cureAll(std::ranges::count_if(unsound, [&](int index) { return !quantisers_[index].isWeight; }));
    }

private:
    bool isRuined() const { return report_.standing == QuantReport::Standing::Poor; }

    /// In a large model only those are tried that can be at fault, and of many only the noisiest.
    std::set<int> narrowed(std::set<int> quantisers) {
        const auto all = std::ssize(quantisers);
        if (!isRuined()) std::erase_if(quantisers, [&](int index) { return !faults_[index]; });
        // To be at fault, one must by itself make most of the noise, or take the outputs below the floor.
        const double ofAll = qualityOf(pricing_.sampleOf(report_.soundLosses, 1)).snr + bitOfSnr / 2;
        quantisers = pricing_.shortlist(quantisers, isRuined() ? std::max(ofAll, leastSnr + bitOfSnr) : ofAll);
        report_.ranked = false;
        report_.findings.push_back({Severity::Note, FindingCode::OverBudget,
                                    fmt::format("The model is large, so {} of {} are not tried one by one.",
                                                all - std::ssize(quantisers), counted(all, "quantiser")),
                                    "`etscope quant` ranks them all."});
        return quantisers;
    }

    void simulateSoundModel() {
        Scenario sound;
        for (int index = 0; index < std::ssize(quantisers_); ++index) {
            const Quantiser& quantiser = quantisers_[index];
            if (faults_[index] && !faults_[index]->inherent) {
                cures_[index] = settingFor(quantiser, faults_[index]->cure);
                sound.changes[index] = cures_[index];
            } else if (quantiser.isWeight && !quantiser.floats.hasData()) {
                sound.changes[index] = ditheredWeights(model_.graph(), quantiser);
                ++report_.weightsWithoutFloats;
            }
        }
        progress_.begin("Simulating the sound model", model_.runCount());
        report_.soundLosses = sound.changes.empty()
                                  ? report_.losses
                                  : report_.gauge->measure(model_.allRuns(), {&sound, 1}, progress_)[0];
        report_.soundSnr = qualityOf(report_.soundLosses).snr;
    }

    /// The SNR of those losses, over the runs that a quantiser was tried on.
    double snrBeside(int index, std::span<const RunLoss> losses) const {
        return qualityOf(pricing_.sampleOf(losses, pricing_.runsOf(index))).snr;
    }

    void takeFigures() {
        // Errors cancel by chance, so a quantiser with less than a tenth of the noise cannot be behind a gain.
        constexpr double tenth = 10;
        for (QuantLayer& layer : layers_) {
            layer.runs = static_cast<int>(pricing_.runsOf(layer.quantiser));
            layer.alone = pricing_.alone(layer.quantiser);
            layer.gain = pricing_.gain(layer.quantiser);
            layer.gainIsSure =
                layer.gain.interval[0] > 0 && layer.alone.snr < snrBeside(layer.quantiser, report_.losses) + tenth;
        }
    }

    /// An unsound quantiser is at fault if by itself it makes more noise than the whole model would with every one
    /// cured.
    bool matters(int index) const {
        // An inherent fault is part of the sound model. It makes this share of the noise if removing it gains a bit.
        constexpr double dominantShare = 0.75;
        const QuantLayer& layer = layers_[index];
        const double soundSnr = snrBeside(index, report_.soundLosses);
        if (!faults_[index]->inherent) return layer.alone.snr < soundSnr;
        if (report_.wanted.isOfTask() && !isRuined()) return false;
        return layer.alone.snr < soundSnr + decibelsOf(dominantShare) &&
               layer.gain.decibels > bitOfSnr + chanceOfFew(layer.alone.values);
    }

    /// Several bad quantisers hide each other's gain, but not what each does alone. Those are at fault that alone take
    /// the outputs below the floor, and are within a bit of the noisiest or noisier than all the rest together.
    std::set<int> ruinous() const {
        std::multimap<double, int> noisiestFirst;
        double rest = 0;
        double largestKl = 0;
        for (int index = 0; index < std::ssize(quantisers_); ++index) {
            const Quality alone = pricing_.alone(index);
            // An infinity that the other quantisers keep from ever arising is no fault of the model.
            if (alone.snr == -INFINITY && std::isfinite(report_.snr())) continue;
            if (!std::isnan(alone.snr)) noisiestFirst.emplace(alone.snr, index);
            if (std::isfinite(alone.snr)) rest += alone.noise();
            largestKl = std::fmax(largestKl, alone.kl);
        }
        std::set<int> found;
        for (const auto& [snr, index] : noisiestFirst) {
            const Quality alone = pricing_.alone(index);
            if (std::isfinite(snr)) rest -= alone.noise();
            // Below 0 dB nothing is left to lose.
            const bool standsOut =
                snr <= std::max(noisiestFirst.begin()->first, 0.0) + bitOfSnr || alone.noise() > rest;
            // Scores can lose much of their SNR in ways that a softmax ignores, as by all moving together.
            constexpr double harmless = 1.0 / 16;
            const bool sparesTheTask = alone.kl < harmless * largestKl;
            const double floor = faults_[index] ? leastSnr : ruinousSnr;
            // Where hundreds lose a little each, the noisiest is still not the cause.
            const Quality whole = qualityOf(pricing_.sampleOf(report_.losses, pricing_.runsOf(index)));
            const bool isOneOfMany = snr > std::max(ruinousSnr, whole.snr + bitOfSnr) && !(2 * alone.kl > whole.kl);
            if (standsOut && !sparesTheTask && !isOneOfMany && snr < floor - chanceOfFew(alone.values))
                found.insert(index);
        }
        return found;
    }

    /// A few clipped values can be the ones that count. If they are not, the steps are too coarse.
    void explain(int index) {
        const QuantLayer& layer = layers_[index];
        if (const std::optional<LocalFault> clipping = slightClipping(quantisers_[index], layer)) {
            const Scenario refitted{Scenario::Unquantised, {{index, settingFor(quantisers_[index], clipping->cure)}}};
            if (qualityOf(lossesOf(refitted, layer.runs)).snr > layer.alone.snr + bitOfSnr) faults_[index] = clipping;
        }
        if (!faults_[index]) faults_[index] = tooFewLevels(tallies_[index], layer);
    }

    std::vector<RunLoss> lossesOf(const Scenario& scenario, std::size_t runs) const {
        progress_.begin("Trying the cures", runs);
        return report_.gauge->measure(std::span(pricing_.order()).first(runs), {&scenario, 1}, progress_)[0];
    }

    /// Finds out how much of a loss that no one quantiser makes is that of weights with fewer than eight bits.
    void weighNarrowWeights() {
        constexpr int usualBits = 8;
        Scenario floated;
        for (int index = 0; index < std::ssize(quantisers_); ++index) {
            const Quantiser& quantiser = quantisers_[index];
            if (quantiser.isWeight && quantiser.bits() < usualBits && model_.canVary(index))
                floated.changes[index] = settingFor(quantiser, {});
        }
        if (floated.changes.empty()) return;
        const Quality without = qualityOf(lossesOf(floated, model_.runCount()));
        if (without.snr < report_.snr() + bitOfSnr) return;
        report_.narrowWeights = static_cast<int>(floated.changes.size());
        report_.cured = without;
    }

    double gainWith(const QuantLayer& layer, const QuantChange& change) const {
        if (change.kind == QuantChange::Kind::Float) return layer.gain.decibels;
        const Scenario changed{.changes = {{layer.quantiser, settingFor(quantisers_[layer.quantiser], change)}}};
        return gainOf(pricing_.sampleOf(report_.losses, layer.runs), lossesOf(changed, layer.runs)).decibels;
    }

    void cureAll(std::int64_t unsoundRanges) {
        if (blamed_.empty()) return;
        const bool isSoundModel = report_.weightsWithoutFloats == 0 &&
                                  std::ranges::all_of(blamed_, [&](int index) { return cures_.contains(index); });
        for (const int index : blamed_) cures_[index] = settingFor(quantisers_[index], faults_[index]->cure);
        std::set<std::string> floated;
        for (const int index : blamed_) {
            if (faults_[index]->cure.kind == QuantChange::Kind::Float)
                floated.merge(modulesAround(model_.graph(), quantisers_[index]));
        }
        Scenario cured{.changes = cures_};
        leaveInFloat(model_, floated, cured.changes);
        report_.cured = qualityOf(isSoundModel ? report_.soundLosses : lossesOf(cured, model_.runCount()));
        const double allCured = report_.cured.snr - report_.snr();
        for (const int index : blamed_) {
            QuantLayer& layer = layers_[index];
            const LocalFault& fault = *faults_[index];
            layer.cure = fault.cure;
            Cause& cause = layer.cause.emplace(fault.cause);
            if (cause.kind == CauseKind::Weights) continue;
            if (layer.isInput && isWidespread(unsoundRanges) && !fault.inherent) {
                cause.kind = CauseKind::InputScale;
                cause.evidence = fmt::format(
                    "the inputs are not scaled as they were in calibration: {}; {} later ranges are off too",
                    fault.cause.evidence, unsoundRanges - 1);
                cause.cure = {.action = Cure::Action::Recalibrate, .gain = allCured};
                continue;
            }
            addCures(layer);
            // The others are worth a word if curing them too would halve the noise again.
            if (cures_.size() > 1 && allCured > cause.cure.gain + bitOfSnr / 2) {
                cause.cure.gainWithOthers = allCured;
                cause.cure.others = static_cast<int>(cures_.size()) - 1;
            }
        }
    }

    /// A change to the model comes first, since it keeps the layer in integers.
    void addCures(QuantLayer& layer) const {
        const Quantiser& quantiser = quantisers_[layer.quantiser];
        Cause& cause = *layer.cause;
        Cure own = cureOf(layer.cure, quantiser.isWeight);
        own.gain = gainWith(layer, layer.cure);
        if (cause.cure) {
            cause.otherCures.push_back(own);
        } else {
            cause.cure = own;
        }
        if (cause.kind == CauseKind::Mask)
            cause.cure.gain = gainWith(layer, {0, QuantChange::Kind::Refit, cause.cure.range});
        if (cause.kind == CauseKind::Joined) {
            const auto joins = [&](NodeId node) { return model_.graph().nodes[node].is(Trait::Joins); };
            layer.isInput = false;
            placeLayer(report_, layer, *std::ranges::find_if(quantiser.neighbours, joins));
        }
        const bool mayWiden = layer.cure.kind == QuantChange::Kind::Float && cause.kind != CauseKind::Mask;
        if (mayWiden && !quantiser.isWeight && quantiser.hasOneScale() && quantiser.bits() < wideBits)
            cause.otherCures.push_back({.action = Cure::Action::SetBits, .bits = wideBits});
    }

    /// Whether so many ranges are off that they have one cause: more than a pair, and a quarter of all.
    bool isWidespread(std::int64_t unsoundRanges) const {
        const auto activations = std::ranges::count(quantisers_, false, &Quantiser::isWeight);
        return unsoundRanges > 2 && 4 * unsoundRanges >= activations;
    }

    QuantReport& report_;
    const SimulatedMethod& model_;
    const std::vector<Quantiser>& quantisers_;
    std::vector<QuantLayer>& layers_;
    std::vector<std::optional<LocalFault>> faults_;
    std::span<const Tally> tallies_;
    Pricing& pricing_;
    Progress& progress_;
    Settings cures_;
    std::set<int> blamed_;
};

}  // namespace

void blameQuantisers(QuantReport& report, std::vector<std::optional<LocalFault>> faults, std::span<const Tally> tallies,
                     Pricing& pricing, Progress& progress) {
    Blamer(report, std::move(faults), tallies, pricing, progress).run();
}

void placeLayer(const QuantReport& report, QuantLayer& layer, NodeId op) {
    const Node& node = report.model->graph().nodes[op];
    layer.op = {report.model->run(report.shownRun).id, node.step, node.inner};
    layer.shownAt = layer.op;
    const Quantiser& quantiser = report.quantiserOf(layer);
    if (!quantiser.isWeight && !quantiser.quantise.empty()) {
        const Node& rounding = report.model->graph().nodes[quantiser.quantise[0]];
        // Inside a partition, only a node with an id can be selected.
        if (rounding.role != Node::Role::Inner || rounding.inner)
            layer.shownAt = {layer.op.run, rounding.step, rounding.inner};
    }
    if (layer.isInput) return;
    layer.module = node.source ? node.source->module : "";
    const ExportNode* named = node.recorded ? node.recorded : node.compiled;
    layer.opName = named && layer.module.empty() ? named->name : "";
}

}  // namespace etscope
