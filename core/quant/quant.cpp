#include "core/quant/quant.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "core/base/parallel.h"
#include "core/base/text.h"
#include "core/compare/runs.h"
#include "core/compare/scores.h"
#include "core/formats/executorch/export_graph.h"
#include "core/quant/local_faults.h"

namespace etscope {
namespace {

class QuantAnalyser {
public:
    QuantAnalyser(const StudyHandle& reference, const StudyHandle& target, const QuantOptions& options,
                  Progress& progress)
        : options_(options),
          progress_(progress),
          report_{target},
          model_(*(report_.model = std::make_shared<const QuantModel>(reference.get(), target, options.run, progress))),
          quantisers_(model_.quantisers()),
          floats_(model_.outcome(QuantModel::Unquantised)),
          noise_(noiseOf(floats_, model_.outcome(QuantModel::Quantised))),
          faults_(quantisers_.size()) {}

    QuantReport run(const StudyHandle& reference) {
        report_.ranked = options_.rank;
        report_.runs = static_cast<int>(model_.runCount());
        report_.ofBundledInputs = !model_.runId(0);
        report_.snr = decibelsOf(noise_);
        report_.layers.resize(quantisers_.size());
        progress_.begin("Trying each quantiser", quantisers_.size());
        parallelFor(quantisers_.size(), [&](std::size_t index) {
            measure(static_cast<int>(index));
            progress_.advance();
        });
        judge();
        checkAgreement(reference);
        if (options_.targetSnr) chooseFloatModules(*options_.targetSnr);
        noteLimits();
        rank();
        return std::move(report_);
    }

private:
    bool canVary(int index) const {
        const Quantiser& quantiser = quantisers_[index];
        return model_.reachesOutputs(quantiser) && (!quantiser.isWeight || quantiser.floats.hasData());
    }
    double noiseWith(const std::map<int, Setting>& changes) const {
        return changes.empty() ? noise_ : noiseOf(floats_, model_.simulate(QuantModel::Quantised, changes, progress_));
    }
    double gainWith(const std::map<int, Setting>& changes) const { return decibelsOf(noiseWith(changes) / noise_); }
    OpRef refOf(NodeId id) const {
        return {model_.runId(0), model_.graph().nodes[id].step, model_.graph().nodes[id].inner};
    }
    std::string moduleOf(NodeId id) const {
        const Source* source = model_.graph().nodes[id].source;
        return source ? source->module : "";
    }

    void measure(int index) {
        const Quantiser& quantiser = quantisers_[index];
        QuantLayer& layer = report_.layers[index];
        const NodeId own = !quantiser.quantise.empty()     ? quantiser.quantise[0]
                           : !quantiser.dequantise.empty() ? quantiser.dequantise[0]
                                                           : quantiser.owner;
        layer.kind = quantiser.isWeight ? QuantLayer::Kind::Weight : QuantLayer::Kind::Activation;
        layer.isInput = !quantiser.owner;
        layer.op = refOf(layer.isInput ? own : quantiser.owner);
        layer.module = layer.isInput ? "" : moduleOf(quantiser.owner);
        if (const ExportNode* recorded = model_.graph().nodes[own].recorded) layer.node = recorded->name;
        faults_[index] = examineQuantiser(model_, quantiser, layer);
        if (!canVary(index)) return faults_[index].reset();
        if (!options_.rank && !faults_[index]) return;
        layer.gain = gainWith({{index, settingFor(quantiser, {})}});
        const Outcome alone = model_.simulate(QuantModel::Unquantised, {{index, Setting()}}, progress_);
        layer.aloneSnr = decibelsOf(noiseOf(floats_, alone));
        if (!looksLikeScores(alone[0][0])) return;
        double positions = 0;
        layer.aloneKl = layer.aloneFlips = 0;
        for (std::size_t run = 0; run < alone.size(); ++run) {
            const Agreement agreement = agreementOf(floats_[run][0], alone[run][0]);
            const auto count = static_cast<double>(agreement.positions);
            positions += count, layer.aloneKl += agreement.kl * count, layer.aloneFlips += (1 - agreement.top1) * count;
        }
        layer.aloneKl /= positions, layer.aloneFlips /= positions;
    }

    /// An unsound quantiser is at fault if by itself it makes more noise than the whole model would with every one
    /// cured.
    void judge() {
        std::map<int, Setting> cures;
        std::map<int, Setting> estimates;
        for (int index = 0; index < std::ssize(quantisers_); ++index) {
            if (faults_[index] && !faults_[index]->inherent)
                cures[index] = settingFor(quantisers_[index], faults_[index]->cure);
            if (quantisers_[index].isWeight && !quantisers_[index].floats.hasData())
                estimates[index] = ditheredWeights(model_.graph(), quantisers_[index]);
        }
        report_.weightsWithoutFloats = static_cast<int>(estimates.size());
        const double allCured = gainWith(cures);
        estimates.insert(cures.begin(), cures.end());
        const Outcome sound = estimates.empty() ? model_.outcome(QuantModel::Quantised)
                                                : model_.simulate(QuantModel::Quantised, estimates, progress_);
        report_.leastSoundSnr = report_.soundSnr = decibelsOf(noiseOf(floats_, sound));
        for (std::size_t run = 0; run < sound.size(); ++run)
            report_.leastSoundSnr = std::fmin(report_.leastSoundSnr, decibelsOf(noiseOf(floats_, sound, run)));

        const auto refitted =
            std::ranges::count_if(cures, [&](const auto& cure) { return !quantisers_[cure.first].isWeight; });
        const auto activations = std::ranges::count(quantisers_, false, &Quantiser::isWeight);
        const bool widespread = refitted >= 3 && 4 * refitted >= activations;
        for (int index = 0; index < std::ssize(quantisers_); ++index) {
            if (!faults_[index]) continue;
            QuantLayer& layer = report_.layers[index];
            LocalFault& fault = *faults_[index];
            // An inherent one is part of the sound model, and must make three quarters of its noise.
            if (!(fault.inherent ? layer.aloneSnr < report_.soundSnr + decibelsOf(0.75) && layer.gain > 6
                                 : layer.aloneSnr < report_.soundSnr))
                continue;
            layer.cure = fault.cure;
            layer.cureGain = gainWith({{index, settingFor(quantisers_[index], fault.cure)}});
            if (layer.isInput && widespread && !fault.inherent) {
                fault.cause = {
                    CauseKind::InputScale,
                    fmt::format(
                        "the inputs are not scaled as they were in calibration: {}; {} later ranges are off too",
                        fault.cause.evidence, refitted - 1)};
                fault.action = "Calibrate again, on inputs that are prepared as these are";
                layer.cureGain = allCured;
            }
            layer.cause = fault.cause;
            layer.cause->cure = fmt::format("{}: that gains {:.1f} dB in simulation", fault.action, layer.cureGain);
            if (allCured > layer.cureGain + 3)
                layer.cause->cure += fmt::format(", and {:.1f} dB with the {} other unsound quantisers", allCured,
                                                 cures.size() - cures.count(index));
            layer.cause->cure += ".";
        }
    }

    /// The logged outputs that stand for the simulated ones, by their order among those of the same shape.
    static std::vector<Tensor> twinsOf(const std::vector<Tensor>& simulated, const Graph& graph) {
        std::vector<Tensor> twins;
        for (std::size_t i = 0; i < graph.run->outputs.size() && twins.size() < simulated.size(); ++i) {
            const bool linked = graph.outputs.size() == graph.run->outputs.size() && graph.outputs[i];
            const Tensor logged = graph.run->outputs[i].withQuantisation(
                linked ? graph.values[graph.outputs[i]].tensor.quantisation() : nullptr);
            if (logged.shape() == simulated[twins.size()].shape() && (isFloat(logged.dtype()) || logged.quantisation()))
                twins.push_back(logged);
        }
        twins.resize(simulated.size());
        return twins;
    }

    void checkAgreement(const StudyHandle& reference) {
        const Outcome& simulated = model_.outcome(QuantModel::Quantised);
        Outcome logged;
        for (std::size_t run = 0; run < simulated.size(); ++run)
            logged.push_back(twinsOf(simulated[run], model_.graph(run)));
        report_.deviceSnr = decibelsOf(noiseOf(simulated, logged));
        if (!reference || reference->capture->runs.empty() || report_.ofBundledInputs) return;
        Comparison paired{Comparison::Kind::Captures, reference, report_.target};
        pairRuns(paired);
        Outcome own;
        Outcome theirs;
        for (std::size_t run = 0; run < simulated.size(); ++run) {
            const auto pair = std::ranges::find(paired.runs, model_.runId(run), &RunPair::target);
            if (pair == paired.runs.end()) continue;
            own.push_back(floats_[run]);
            theirs.push_back(twinsOf(floats_[run], reference->graph(pair->reference, Study::Detail::Ops)));
        }
        report_.referenceSnr = decibelsOf(noiseOf(theirs, own));
    }

    /// A tensor stays quantised while any op beside it computes in integers.
    std::set<std::string> modulesAround(int index) const {
        std::set<std::string> modules;
        for (const NodeId node : quantisers_[index].neighbours) modules.insert(moduleOf(node));
        return modules;
    }

    double snrWithout(const std::set<std::string>& modules) const {
        std::map<int, Setting> changes;
        const auto isFloated = [&](const std::string& module) { return modules.contains(module); };
        for (int index = 0; index < std::ssize(quantisers_); ++index) {
            if (canVary(index) && std::ranges::all_of(modulesAround(index), isFloated))
                changes[index] = settingFor(quantisers_[index], {});
        }
        return decibelsOf(noiseWith(changes));
    }

    /// Takes the noisiest quantisers' modules until that is enough, then drops each that the rest can do without.
    void chooseFloatModules(double wanted) {
        progress_.begin("Choosing the layers to leave in float");
        report_.targetSnr = wanted;
        std::vector<int> order;
        for (int index = 0; index < std::ssize(quantisers_); ++index) {
            // No quantiser takes the root's name.
            if (canVary(index) && !modulesAround(index).contains("")) order.push_back(index);
        }
        std::ranges::stable_sort(order, {}, [&](int index) { return report_.layers[index].aloneSnr; });
        const auto modulesOfFirst = [&](std::size_t count) {
            std::set<std::string> modules;
            for (const int index : std::span(order).first(count)) modules.merge(modulesAround(index));
            return modules;
        };
        std::size_t low = 0;
        for (std::size_t high = order.size(); low < high;) {
            const std::size_t middle = (low + high) / 2;
            snrWithout(modulesOfFirst(middle)) >= wanted ? high = middle : low = middle + 1;
        }
        std::set<std::string> modules = modulesOfFirst(low);
        report_.floatModulesSnr = snrWithout(modules);
        for (const std::string& module : report_.floatModulesSnr >= wanted ? modules : std::set<std::string>()) {
            modules.erase(module);
            const double snr = snrWithout(modules);
            snr >= wanted ? void(report_.floatModulesSnr = snr) : void(modules.insert(module));
        }
        report_.floatModules.assign(modules.begin(), modules.end());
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
        if (report_.deviceSnr < std::min(report_.snr, report_.soundSnr) - 6)
            note(Severity::Warning,
                 fmt::format("The device's outputs are {:.1f} dB from the simulation's, which is more than quantising "
                             "explains. These figures are those of the graph, not of the device.",
                             report_.deviceSnr),
                 "`etscope replay` looks for the op that the backend gets wrong.");
        const auto all = std::ranges::count(report_.target->capture->runs, model_.graph().run->method, &Run::method);
        if (!options_.run && !report_.ofBundledInputs && all > report_.runs)
            note(Severity::Note, fmt::format("Only {} of its {} are simulated.", report_.runs, counted(all, "run")),
                 "--run picks another.");
    }

    Suspect suspectOf(int index) const {
        const QuantLayer& layer = report_.layers[index];
        const Quantiser& quantiser = quantisers_[index];
        Suspect suspect{layer.op, Suspect::Basis::Simulation, false, *layer.cause,
                        std::pow(10.0, -layer.aloneSnr / 20)};
        suspect.firstRun = layer.op.run;
        const Graph& graph = model_.graph();
        const ValueId value = quantiser.isWeight ? graph.nodes[quantiser.owner].outputs[0]
                                                 : graph.nodes[quantiser.quantise[0]].outputs[0];
        const Tensor* before = model_.find(QuantModel::Unquantised, 0, value);
        const Tensor* after = model_.find(QuantModel::Quantised, 0, value);
        if (before && after)
            suspect.tensors = {*before, quantiser.isWeight ? *after : after->withQuantisation(quantiser.parameters),
                               quantiser.isWeight || std::isnan(layer.scale) ? 0 : layer.scale};
        suspect.tensors.measure({});
        return suspect;
    }

    void rank() {
        std::vector<int>& order = report_.quantisers;
        order.resize(quantisers_.size());
        std::iota(order.begin(), order.end(), 0);
        // A gain of under 1 dB says little: it is what any one of many has, and chance moves it. The noise that a
        // quantiser makes alone still ranks those.
        std::ranges::stable_sort(order, std::greater(), [&](int index) {
            const QuantLayer& layer = report_.layers[index];
            return std::tuple(layer.cause && layer.cause->kind == CauseKind::InputScale, layer.cause.has_value(),
                              layer.gain > 1 ? layer.gain : 0,
                              std::isnan(layer.aloneSnr) ? -INFINITY : -layer.aloneSnr);
        });
        std::vector<QuantLayer> layers;
        for (const int index : order) {
            if (report_.layers[index].cause) report_.suspects.push_back(suspectOf(index));
            layers.push_back(report_.layers[index]);
            layers.back().cure.layer = static_cast<int>(layers.size()) - 1;
        }
        report_.layers = std::move(layers);
    }

    const QuantOptions& options_;
    Progress& progress_;
    QuantReport report_;
    const QuantModel& model_;
    const std::vector<Quantiser>& quantisers_;
    const Outcome& floats_;
    double noise_;
    std::vector<std::optional<LocalFault>> faults_;
};

}  // namespace

double QuantReport::whatIf(const std::vector<QuantChange>& changes, const Progress& progress) const {
    std::map<int, Setting> settings;
    for (const QuantChange& change : changes)
        settings[quantisers[change.layer]] = settingFor(model->quantisers()[quantisers[change.layer]], change);
    return decibelsOf(
        noiseOf(model->outcome(QuantModel::Unquantised), model->simulate(QuantModel::Quantised, settings, progress)));
}

bool hasQuantisers(const Capture& capture) {
    const auto quantises = [](const std::string& name) {
        return ruleOf(name).is(Trait::Quantises | Trait::Dequantises);
    };
    return std::ranges::any_of(capture.methods, [&](const MethodInfo& method) {
        return method.plan && (std::ranges::any_of(method.plan->instructions, quantises, &Instruction::name) ||
                               (method.graph && std::ranges::any_of(method.graph->nodes, quantises, &ExportNode::op)));
    });
}

QuantReport analyseQuantisation(const StudyHandle& reference, const StudyHandle& target, const QuantOptions& options,
                                Progress& progress) {
    return QuantAnalyser(reference, target, options, progress).run(reference);
}

}  // namespace etscope
