#include "core/detectors/dry_run.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/compare/op_names.h"
#include "core/compare/runs.h"
#include "core/model/precision.h"
#include "core/quant/quant.h"
#include "core/replay/cause_region.h"
#include "core/replay/simulate.h"
#include "core/tensor/summary.h"

namespace etscope {
namespace {

/// A narrow dtype matters if it changes an output by this share of its norm.
constexpr double harmfulError = 0.01;

/// What a simulation lets a narrow dtype do to each result.
enum class DtypeLoss : std::uint8_t {
    Range,     ///< values overflow, and the smallest lose their digits
    Flushing,  ///< values overflow, and the smallest become 0, as on many NPUs
    Rounding,  ///< every value is rounded
};

double narrowed(double value, DType dtype, DtypeLoss how) {
    const DTypeInfo& info = infoOf(dtype);
    const bool isSmall = std::abs(value) < std::ldexp(1.0, info.minExponent);
    if (how == DtypeLoss::Flushing && isSmall) return 0;
    return how == DtypeLoss::Rounding || isSmall || std::abs(value) > info.largest ? roundTo(dtype, value) : value;
}

bool isNotFinite(double value) {
    return !std::isfinite(value);
}

/// Whether a device is wrong just where a simulation is not finite. Some kernels make a number of an infinity.
bool isWrongWhereLost(const Array& exact, const Array& spoilt, const Tensor& logged) {
    constexpr double nearlyAll = 0.99;
    double all = 0;
    double whereLost = 0;
    for (std::int64_t i = 0; i < exact.count(); ++i) {
        const double error = logged.at(i) - exact.values[i];
        all += error * error;
        if (isNotFinite(spoilt.values[i])) whereLost += error * error;
    }
    return whereLost > nearlyAll * all && !std::ranges::all_of(spoilt.values, isNotFinite);
}

class DryRun {
public:
    DryRun(const Graph& graph, RunId run, const Progress& progress)
        : graph_(graph), run_(run), progress_(progress), dtypes_(graph.nodes.size()), nonFinite_(graph.nodes.size()) {
        findNarrowNodes();
        const MethodInfo& method = *graph.capture->methodOf(*graph.run);
        for (std::size_t slot = 0; slot < graph.outputs.size() && !method.isTap(slot); ++slot) {
            const ValueId output = graph.outputs[slot];
            if (output && graph.values[output].producer) outputs_.push_back(output);
        }
    }

    bool hasNarrowNodes() const { return !narrow_.empty(); }

    /// Throws an Error if the method cannot be simulated.
    void examine(DryRunEvidence& evidence) {
        exact_ = simulated([this](NodeId id, Array& result) { note(id, result); });
        if (firstNan_ && !hasRun()) checkFinite(evidence.findings);
        if (narrow_.empty()) return;
        const bool mayBeHarmed = !hasRun() || harmOfDevice() > harmfulError;
        for (const DtypeLoss how : {DtypeLoss::Range, DtypeLoss::Flushing, DtypeLoss::Rounding}) {
            if (!mayBeHarmed || (how == DtypeLoss::Flushing && !hasRun())) continue;
            if (std::optional<Suspect> suspect = findSuspect(how))
                return evidence.suspects.push_back(std::move(*suspect));
        }
        if (firstOverflow_ && !isHarmed_ && !hasFinding(evidence.findings, FindingCode::Overflow))
            noteHarmless(evidence.findings);
    }

private:
    using Visitor = std::function<void(NodeId, Array&)>;

    bool hasRun() const { return !graph_.run->outputs.empty(); }

    /// What a backend works in where the graph has float32. Between quantisers that is integers, and what is only
    /// assumed is tried only if a device's outputs can bear it out.
    DType workingDtypeOf(int step) const {
        if (graph_.run->steps[step].kind != OpKind::Delegate) return DType::Float32;
        const PartitionPrecision precision = precisionOf(graph_, step);
        const auto quantises = [&](NodeId id) { return graph_.nodes[id].is(Trait::Quantises); };
        const bool counts =
            std::ranges::none_of(graph_.steps[step].inside, quantises) && (hasRun() || !precision.assumed);
        return counts ? precision.dtype : DType::Float32;
    }

    void findNarrowNodes() {
        std::vector<DType> working(graph_.steps.size());
        for (int step = 0; step < std::ssize(working); ++step) working[step] = workingDtypeOf(step);
        for (NodeId id(0); id < std::ssize(graph_.nodes); ++id) {
            const Node& node = graph_.nodes[id];
            const DType declared = graph_.values[node.outputs[0]].tensor.dtype();
            if (node.step < 0 || !isFloat(declared)) continue;
            const DType dtype = coarserOf(declared, working[node.step]);
            if (dtype != DType::Float16 && dtype != DType::BFloat16) continue;
            dtypes_[id] = dtype;
            narrow_.push_back(id);
        }
    }

    /// The outputs from the inputs alone. `visit` may change each op's main result.
    std::vector<Array> simulated(const Visitor& visit) const {
        const auto hook = [&](NodeId id, const Call& call) {
            Results results = call.run();
            if (!results.empty()) visit(id, results[0]);
            return results;
        };
        return evaluate(graph_, outputs_, {.onlyBindings = true, .hook = hook, .progress = &progress_});
    }

    void narrow(NodeId id, Array& result, DtypeLoss how) const {
        if (!dtypes_[id]) return;
        for (double& value : result.values) value = narrowed(value, *dtypes_[id], how);
    }

    std::vector<Array> narrowedUpTo(NodeId last, DtypeLoss how) const {
        return simulated([&](NodeId id, Array& result) {
            if (id <= last) narrow(id, result, how);
        });
    }

    void note(NodeId id, const Array& result) {
        if (!narrow_.empty()) nonFinite_[id] = std::ranges::count_if(result.values, isNotFinite);
        if (!firstNan_ && graph_.nodes[id].step >= 0 && holdsNan(viewOf(result))) firstNan_ = id;
        if (firstOverflow_ || !dtypes_[id]) return;
        harmlessOverflow_ = overflowClause(result, *dtypes_[id]);
        if (!harmlessOverflow_.empty()) firstOverflow_ = id;
    }

    static double errorBetween(const Tensor& exact, const Tensor& other) {
        const double error = diff(exact, other).relativeError();
        return std::isnan(error) ? INFINITY : error;
    }

    double harmOf(const std::vector<Array>& spoilt) const {
        double worst = 0;
        for (std::size_t i = 0; i < spoilt.size(); ++i)
            worst = std::max(worst, errorBetween(viewOf(exact_[i]), viewOf(spoilt[i])));
        return worst;
    }

    /// Null unless the device's output can be held against the simulation's.
    const Tensor* loggedOutput(std::size_t index) const {
        const Tensor& logged = graph_.values[outputs_[index]].tensor;
        return logged.hasData() && logged.shape() == exact_[index].shape ? &logged : nullptr;
    }

    double harmOfDevice() const {
        double worst = 0;
        for (std::size_t i = 0; i < exact_.size(); ++i) {
            if (const Tensor* logged = loggedOutput(i))
                worst = std::max(worst, errorBetween(viewOf(exact_[i]), *logged));
        }
        return worst;
    }

    /// A device may work in a wider dtype than it stores.
    bool accountsForDevice(const std::vector<Array>& spoilt) const {
        for (std::size_t i = 0; i < spoilt.size(); ++i) {
            const Tensor* logged = loggedOutput(i);
            if (!logged) continue;
            const TensorDiff fromExact = diff(viewOf(exact_[i]), *logged);
            const TensorDiff fromSpoilt = diff(viewOf(spoilt[i]), *logged);
            const bool bothLost =
                fromExact.nonFiniteMismatches > 0 && fromSpoilt.referenceNans + fromSpoilt.referenceInfs > 0;
            const bool isNearer = 2 * fromSpoilt.relativeError() < fromExact.relativeError();
            if (bothLost || (fromExact.relativeError() > harmfulError &&
                             (isNearer || isWrongWhereLost(exact_[i], spoilt[i], *logged))))
                return true;
        }
        return !hasRun();
    }

    /// Whether rounding the ops up to that one leaves a later op with values that are not finite.
    bool breaksAnOp(NodeId last) const {
        bool isBroken = false;
        simulated([&](NodeId id, Array& result) {
            isBroken = isBroken || isBrokenBy(id, result);
            if (id <= last) narrow(id, result, DtypeLoss::Rounding);
        });
        return isBroken;
    }

    bool isBrokenBy(NodeId id, const Array& result) const {
        return std::ranges::count_if(result.values, isNotFinite) > nonFinite_[id];
    }

    /// The op at which the harm leaps as the narrow dtype takes hold of one op after another. A mask overflows on
    /// purpose, so that is not always the first to leave the range; and harm that builds up slowly is no op's fault.
    std::optional<Suspect> findSuspect(DtypeLoss how) {
        constexpr double leap = 3;
        const std::vector<Array> spoilt = narrowedUpTo(narrow_.back(), how);
        const double harm = harmOf(spoilt);
        if (harm <= harmfulError) return std::nullopt;
        isHarmed_ = isHarmed_ || how == DtypeLoss::Range;
        if (!accountsForDevice(spoilt)) return std::nullopt;
        if (how == DtypeLoss::Rounding && breaksAnOp(narrow_.back())) {
            const auto isSafe = [&](NodeId id) { return !breaksAnOp(id); };
            const NodeId first = *std::partition_point(narrow_.begin(), narrow_.end() - 1, isSafe);
            if (leap * harmOf(narrowedUpTo(first, how)) > std::min(harm, 1.0)) return suspectAt(first, how, harm);
        }
        const double limit =
            how == DtypeLoss::Rounding ? std::max(harmfulError, std::min(harm, 1.0) / 2) : harmfulError;
        const auto harmUpTo = [&](NodeId id) { return harmOf(narrowedUpTo(id, how)); };
        const auto first =
            std::partition_point(narrow_.begin(), narrow_.end() - 1, [&](NodeId id) { return harmUpTo(id) <= limit; });
        if (first != narrow_.begin() && !(leap * harmUpTo(*std::prev(first)) < harmUpTo(*first))) return std::nullopt;
        return suspectAt(*first, how, harm);
    }

    OpRef opOf(NodeId id) const { return {run_, graph_.nodes[id].step, graph_.nodes[id].inner}; }

    /// Says how a result overflows that dtype; empty if it does not.
    static std::string overflowClause(const Array& result, DType dtype) {
        const double largestFinite = infoOf(dtype).largest;
        std::int64_t elements = 0;
        double largest = 0;
        for (const double value : result.values) {
            if (std::abs(value) <= largestFinite || !std::isfinite(value) || !std::isinf(roundTo(dtype, value)))
                continue;
            ++elements;
            largest = std::max(largest, std::abs(value));
        }
        if (elements == 0) return {};
        const std::string end =
            dtype == DType::Float16 ? grouped(static_cast<std::int64_t>(largestFinite)) : formatNumber(largestFinite);
        return fmt::format("its result reaches {}, and {} ends at {}; {} become{} infinite", formatNumber(largest),
                           nameOf(dtype), end, counted(elements, "element"), elements == 1 ? "s" : "");
    }

    static std::string underflowClause(const Array& exact, const Array& spoilt, DType dtype) {
        std::int64_t zeroed = 0;
        double smallest = INFINITY;
        for (std::size_t i = 0; i < exact.values.size(); ++i) {
            if (exact.values[i] == spoilt.values[i]) continue;
            zeroed += spoilt.values[i] == 0 ? 1 : 0;
            smallest = std::fmin(smallest, std::abs(exact.values[i]));
        }
        return fmt::format(
            "its result goes down to {}, and {} loses its digits below {}{}", formatNumber(smallest), nameOf(dtype),
            formatNumber(std::ldexp(1.0, infoOf(dtype).minExponent)),
            zeroed == 0 ? "" : fmt::format("; {} become{} 0", counted(zeroed, "element"), zeroed == 1 ? "s" : ""));
    }

    /// What narrowing one op does to it, and to the ops after it.
    struct Damage {
        Array exact;
        Array spoilt;
        NodeId broken;  ///< the first later op whose result is then not finite, in these places
        std::vector<std::size_t> places;
        bool isElementwise = false;  ///< that op has as many elements
    };

    Damage damageAt(NodeId culprit, DtypeLoss how) const {
        Damage damage;
        simulated([&](NodeId id, Array& result) {
            if (id == culprit) damage.exact = result;
            if (id <= culprit) narrow(id, result, how);
            if (id == culprit) damage.spoilt = result;
            if (id <= culprit || damage.broken || !isBrokenBy(id, result)) return;
            damage.broken = id;
            damage.isElementwise = result.count() == damage.exact.count();
            for (std::size_t i = 0; i < result.values.size(); ++i) {
                if (isNotFinite(result.values[i])) damage.places.push_back(i);
            }
        });
        return damage;
    }

    /// Nothing for ordinary rounding, unless it costs more than any noise may.
    std::optional<Cause> causeOf(const Damage& damage, DType dtype, DtypeLoss how, double harm) const {
        if (std::string clause = overflowClause(damage.exact, dtype); !clause.empty())
            return Cause{CauseKind::Overflow, std::move(clause)};
        const std::string sequel =
            !damage.broken
                ? ""
                : fmt::format(", so that {} gives {} that {} not finite", opLabel(*graph_.capture, opOf(damage.broken)),
                              counted(std::ssize(damage.places), "value"), damage.places.size() == 1 ? "is" : "are");
        if (how != DtypeLoss::Rounding)
            return Cause{CauseKind::Underflow, underflowClause(damage.exact, damage.spoilt, dtype) + sequel};
        if (damage.broken && damage.isElementwise) {
            constexpr int digits = 7;
            const std::size_t place = damage.places[0];
            return Cause{
                CauseKind::Rounding,
                fmt::format("its result {} rounds to {} in {}{}", formatNumber(damage.exact.values[place], digits),
                            formatNumber(damage.spoilt.values[place], digits), nameOf(dtype), sequel)};
        }
        if (!damage.broken && snrAt(harm) >= leastSnr) return std::nullopt;
        return Cause{CauseKind::Rounding,
                     fmt::format("later ops need more digits of its result than {} has{}", nameOf(dtype), sequel)};
    }

    std::optional<Suspect> suspectAt(NodeId id, DtypeLoss how, double harm) const {
        constexpr int safeBits = 32;
        const Tensor& declared = graph_.values[graph_.nodes[id].outputs[0]].tensor;
        Damage damage = damageAt(id, how);
        std::optional<Cause> cause = causeOf(damage, *dtypes_[id], how, harm);
        if (!cause || damage.exact.count() != declared.count()) return std::nullopt;
        cause->cure = {.action = Cure::Action::WidenDtype, .bits = safeBits};
        if (damage.isElementwise && cause->kind == CauseKind::Rounding) {
            constexpr std::size_t mostMarked = 16;
            for (const std::size_t place : std::span(damage.places).first(std::min(damage.places.size(), mostMarked)))
                cause->region.push_back(elementBox(unravel(static_cast<std::int64_t>(place), declared.shape())));
        }
        damage.exact.shape = declared.shape();
        damage.spoilt.shape = declared.shape();
        return Suspect{
            .op = opOf(id),
            .stage = declared.dtype() == dtypes_[id] ? Stage::Export : Stage::Lowering,
            .basis = Suspect::Basis::Overflow,
            .cause = std::move(*cause),
            .error = INFINITY,
            .tensors = {simulatedTensor(damage.exact, DType::Float32), simulatedTensor(damage.spoilt, DType::Float32)}};
    }

    void noteHarmless(Findings& findings) const {
        const OpRef op = opOf(firstOverflow_);
        findings.push_back({Severity::Note, FindingCode::Overflow,
                            fmt::format("In a simulation, {} overflows: {}. The outputs do not suffer.",
                                        opLabel(*graph_.capture, op), harmlessOverflow_),
                            "", std::nullopt, op.in(*graph_.capture).instruction});
    }

    void checkFinite(Findings& findings) const {
        const auto spoilt = std::ranges::find_if(exact_, [](const Array& output) { return holdsNan(viewOf(output)); });
        if (spoilt == exact_.end() || hasFinding(findings, FindingCode::NonFinite)) return;
        const OpRef op = opOf(firstNan_);
        findings.push_back(
            {Severity::Error, FindingCode::NonFinite,
             fmt::format("In a simulation of input {}, a NaN reaches an output. The first op to give one is {}.",
                         int{run_}, opLabel(*graph_.capture, op)),
             "That is the model's own arithmetic or its input, and no fault of a device.", run_,
             op.in(*graph_.capture).instruction});
    }

    const Graph& graph_;
    RunId run_;
    const Progress& progress_;
    std::vector<std::optional<DType>> dtypes_;  ///< by node: the narrow dtype that its result is rounded to
    std::vector<std::int64_t> nonFinite_;       ///< by node: how many elements of its exact result are not finite
    std::vector<NodeId> narrow_;                ///< the nodes that have a narrow dtype, in order
    std::vector<ValueId> outputs_;
    std::vector<Array> exact_;
    NodeId firstNan_;
    NodeId firstOverflow_;
    std::string harmlessOverflow_;  ///< its clause
    bool isHarmed_ = false;         ///< the range costs the simulation its outputs, whatever the device did
};

}  // namespace

DryRunEvidence examineDryRuns(const Study& study, std::span<const RunId> runs, const Budget& budget,
                              Progress& progress) {
    const Capture& capture = *study.capture;
    DryRunEvidence evidence;
    double work = 0;
    int leftOut = 0;
    progress.begin("Simulating the method", runs.size());
    for (const RunId run : runs) {
        progress.advance();
        const Run& source = capture.runs[run];
        if (!source.complete || !capture.planOf(source) || !evidence.reason.empty()) continue;
        if (source.tensors.empty() ? study.inputs(run).empty() : !evidence.suspects.empty()) continue;
        if (work > budget.work()) {
            ++leftOut;
            continue;
        }
        try {
            if (capture.isPlanned && capture.planOf(capture.runs[run])->hasControlFlow())
                fail("it has branches or loops");
            if (!capture.isPlanned && !precisionOf(study.graph(run, Study::Detail::Ops)).isReduced()) continue;
            const Graph graph = study.graph(run);
            DryRun dryRun(graph, run, progress);
            if (!capture.isPlanned && !dryRun.hasNarrowNodes()) continue;
            dryRun.examine(evidence);
            work += arithmeticOf(graph);
            ++evidence.runs;
        } catch (const Error& error) {
            evidence.reason = fmt::format("The method cannot be simulated: {}.", error.what());
        }
    }
    if (leftOut > 0)
        evidence.findings.push_back({Severity::Note, FindingCode::OverBudget,
                                     fmt::format("{} not simulated for overflow.",
                                                 counted(leftOut, "input") + (leftOut == 1 ? " was" : " were")),
                                     "--max-work allows more."});
    if (evidence.runs > 0) evidence.conclude();
    return evidence;
}

}  // namespace etscope
