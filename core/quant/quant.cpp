#include "core/quant/quant.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/base/parallel.h"
#include "core/base/text.h"
#include "core/compare/runs.h"
#include "core/formats/executorch/export_graph.h"
#include "core/quant/blame.h"
#include "core/quant/float_plan.h"

namespace etscope {
namespace {

class QuantAnalyser {
public:
    QuantAnalyser(const StudyHandle& target, int method, const std::shared_ptr<const SimulatedMethod>& model,
                  const QuantOptions& options, Progress& progress)
        : options_(options),
          progress_(progress),
          report_{.target = target,
                  .method = method,
                  .runs = static_cast<int>(model->runCount()),
                  .ofBundledInputs = !model->run(0).id,
                  .wanted = options.target,
                  .model = model,
                  .gauge = std::make_shared<const Gauge>(*model, options.target.isOfTask())},
          model_(*model) {}

    QuantReport run(const StudyHandle& reference) {
        const std::vector<Tally> tallies = survey(reference);
        report_.quality = qualityOf(report_.losses);
        report_.standing = standing();
        countMacs(report_);
        Pricing pricing(model_, *report_.gauge, report_.losses, options_.budget, progress_);
        report_.shownRun = pricing.isLedByOneRun() ? pricing.order()[0] : 0;

        report_.layers.resize(tallies.size());
        std::vector<std::optional<LocalFault>> faults(tallies.size());
        parallelFor(tallies.size(), [&](std::size_t index) {
            const Quantiser& quantiser = model_.quantisers()[index];
            QuantLayer& layer = report_.layers[index];
            layer = namedLayer(static_cast<int>(index));
            faults[index] = examineQuantiser(model_.graph(), quantiser, tallies[index], layer);
            if (!model_.canVary(layer.quantiser)) faults[index].reset();
        });
        report_.ranked = options_.rank;
        blameQuantisers(report_, std::move(faults), tallies, pricing, progress_);
        rank();
        if (options_.target) report_.plan = planForTarget(report_, pricing.order(), options_.budget, progress_);
        noteLimits();
        return std::move(report_);
    }

private:
    /// Takes every run through the model with its quantisers and without.
    std::vector<Tally> survey(const StudyHandle& reference) {
        Comparison paired{Comparison::Kind::Captures, reference, report_.target};
        if (reference && !reference->capture->runs.empty() && !report_.ofBundledInputs) pairRuns(paired);
        report_.losses.resize(model_.runCount());
        std::vector<RunLoss> ofDevice(model_.runCount());
        std::vector<RunLoss> ofReference(model_.runCount());
        Tallier tallier(model_);
        const std::array scenarios = {tallier.watching(Scenario::Quantised), tallier.watching(Scenario::Unquantised)};
        const auto visit = [&](const Outcome& outcome) {
            if (scenarios[outcome.scenario].base == Scenario::Quantised) {
                report_.losses[outcome.run] = report_.gauge->lossOf(outcome);
                ofDevice[outcome.run] =
                    lossBetween(outcome.outputs, SimulatedMethod::loggedIn(outcome.graph, outcome.outputs));
                return;
            }
            const auto pair = std::ranges::find(paired.runs, model_.run(outcome.run).id, &RunPair::target);
            if (pair == paired.runs.end()) return;
            const Graph theirs = reference->graph(pair->reference, Study::Detail::Ops);
            ofReference[outcome.run] = lossBetween(SimulatedMethod::loggedIn(theirs, outcome.floats), outcome.floats);
        };
        progress_.begin("Simulating the model", scenarios.size() * model_.runCount());
        model_.simulate(model_.allRuns(), scenarios, visit, progress_);
        report_.deviceSnr = qualityOf(ofDevice).snr;
        report_.referenceSnr = qualityOf(ofReference).snr;
        return tallier.finish();
    }

    QuantReport::Standing standing() const {
        using enum QuantReport::Standing;
        const Quality& quality = report_.quality;
        if (options_.target.isOfTask()) return options_.target.isMetBy(quality) ? Good : Poor;
        if (quality.snr >= leastSnr) return Good;
        return quality.snr < leastSnr - chanceOfFew(quality.values) ? Poor : Unsure;
    }

    QuantLayer namedLayer(int index) const {
        const Quantiser& quantiser = model_.quantisers()[index];
        const NodeId own = quantiser.nodes()[0];
        QuantLayer layer{.kind = quantiser.isWeight ? QuantLayer::Kind::Weight : QuantLayer::Kind::Activation,
                         .quantiser = index,
                         .isInput = !quantiser.owner};
        const Node& node = model_.graph().nodes[own];
        if (const ExportNode* named = node.recorded ? node.recorded : node.compiled) layer.node = named->name;
        placeLayer(report_, layer, layer.isInput ? own : quantiser.owner);
        return layer;
    }

    void rank() {
        std::ranges::stable_sort(report_.layers, std::greater(), [](const QuantLayer& layer) {
            const bool isInputScale = layer.cause && layer.cause->kind == CauseKind::InputScale;
            const double sureGain = layer.gainIsSure && !layer.cause ? layer.gain.interval[0] : 0;
            return std::tuple(isInputScale, layer.cause.has_value(), sureGain,
                              std::isnan(layer.alone.snr) ? -INFINITY : -layer.alone.snr);
        });
        for (int place = 0; place < std::ssize(report_.layers); ++place) report_.layers[place].cure.layer = place;
    }

    void noteLimits() {
        const auto note = [&](Severity severity, std::string message, std::string fix = {}) {
            report_.findings.push_back({severity, FindingCode::PartlySimulated, std::move(message), std::move(fix)});
        };
        if (report_.weightsWithoutFloats > 0)
            note(Severity::Note,
                 fmt::format(
                     "The floats of {} are not known, so those are not judged, and stay quantised in every figure.",
                     counted(report_.weightsWithoutFloats, "weight")),
                 "Give a float capture, PyTorch's file or a float ETRecord as the reference.");
        if (!model_.gaps().empty())
            note(Severity::Warning,
                 fmt::format("{} cannot be simulated, first {}. What was logged stands in, so no error passes through.",
                             counted(std::ssize(model_.gaps()), "op"), model_.graph().nodes[model_.gaps()[0]].name));
        const std::string_view noun = report_.ofBundledInputs ? "input" : "run";
        if (const int leftOut = model_.chosen().leftOut; leftOut > 0)
            report_.findings.push_back(
                {Severity::Note, FindingCode::OverBudget,
                 fmt::format("Only {} of its {} are simulated.", report_.runs, counted(report_.runs + leftOut, noun)),
                 "--max-work allows more, and --run picks another."});
        const auto advisesRange = [](const QuantLayer& layer) {
            return layer.cause && layer.cause->cure.action == Cure::Action::SetRange;
        };
        const bool givesRange = std::ranges::any_of(report_.layers, advisesRange);
        constexpr int enoughRuns = 8;
        if (report_.runs < enoughRuns && (options_.rank || givesRange) && !options_.runs.only)
            report_.findings.push_back(
                {Severity::Note, FindingCode::FewInputs,
                 fmt::format("With {}, {}.", counted(report_.runs, fmt::format("different {}", noun)),
                             givesRange ? "an advised range may be too narrow for others" : "small gains are chance"),
                 fmt::format("Give {} inputs or more with --input.", enoughRuns)});
    }

    const QuantOptions& options_;
    Progress& progress_;
    QuantReport report_;
    const SimulatedMethod& model_;
};

}  // namespace

bool QuantTarget::isMetBy(const Quality& quality) const {
    return (!snr || quality.snr >= *snr) && (!top1 || quality.top1() >= *top1) && (!kl || quality.kl <= *kl);
}

double QuantTarget::harmOf(const Quality& quality) const {
    return isOfTask() ? quality.kl : quality.noise();
}

std::string QuantReport::weightEstimate() const {
    if (weightsWithoutFloats == 0) return {};
    const std::string weights = counted(weightsWithoutFloats, "weight");
    constexpr double leastDecibels = 1;
    if (!(soundSnr < snr() - leastDecibels))
        return fmt::format("{} could not be judged without a float reference.", weights);
    return fmt::format("Counting {} whose floats are not known, the outputs have an estimated {:.0f} dB{}.", weights,
                       soundSnr,
                       weightsSeemCostly() ? ", which is a large loss; a float reference would settle it" : "");
}

std::vector<std::size_t> QuantReport::worstRuns() const {
    std::vector<std::array<double, 3>> badness;
    for (const RunLoss& loss : losses) {
        const double lost = loss.labelled > 0 ? loss.rightInFloat - loss.right : loss.positions - loss.agreeing;
        badness.push_back({lost, std::isnan(loss.kl) ? INFINITY : loss.kl, -qualityOf({&loss, 1}).snr});
    }
    std::vector<std::size_t> order = model->allRuns();
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t run) { return badness[run]; });
    return order;
}

Scenario QuantReport::scenarioOf(const std::vector<QuantChange>& changes) const {
    Scenario scenario;
    std::set<std::string> floated;
    for (const QuantChange& change : changes) {
        const QuantLayer& layer = layers[change.layer];
        scenario.changes[layer.quantiser] = settingFor(quantiserOf(layer), change);
        if (change.kind == QuantChange::Kind::Float) floated.merge(modulesAround(model->graph(), quantiserOf(layer)));
    }
    leaveInFloat(*model, floated, scenario.changes);
    return scenario;
}

Quality QuantReport::whatIf(const std::vector<QuantChange>& changes, Progress& progress) const {
    const Scenario scenario = scenarioOf(changes);
    progress.begin("Simulating the changes", model->runCount());
    return qualityOf(gauge->measure(model->allRuns(), {&scenario, 1}, progress)[0]);
}

std::vector<int> quantisedMethods(const Capture& capture) {
    const auto quantises = [](const std::string& name) {
        return ruleOf(name).is(Trait::Quantises | Trait::Dequantises);
    };
    std::vector<int> methods;
    for (int index = 0; index < std::ssize(capture.methods); ++index) {
        const MethodInfo& method = capture.methods[index];
        if (!method.plan || (!capture.request.method.empty() && method.name != capture.request.method)) continue;
        bool found = std::ranges::any_of(method.plan->instructions, quantises, &Instruction::name);
        for (const auto& entry : method.compiled)
            found = found || std::ranges::any_of(entry.second.graph.nodes, quantises, &ExportNode::op);
        for (const auto& [instruction, origin] : method.origins) {
            const auto isQuantiser = [&](int node) { return quantises(method.graph->nodes[node].op); };
            found = found || (!method.compiledAt(instruction) && std::ranges::any_of(origin.nodes, isQuantiser));
        }
        if (found) methods.push_back(index);
    }
    std::ranges::stable_sort(methods, {},
                             [&](int method) { return std::ranges::find(capture.runs, method, &Run::method); });
    return methods;
}

QuantReport analyseQuantisation(const StudyHandle& reference, const StudyHandle& target, int method,
                                const QuantOptions& options, Progress& progress) {
    const auto model =
        std::make_shared<const SimulatedMethod>(reference.get(), target, method, options.runs, options.budget);
    if (model->quantisers().empty())
        fail("{}: no quantiser is to be seen in it.", target->capture->request.path.string());
    return QuantAnalyser(target, method, model, options, progress).run(reference);
}

}  // namespace etscope
