#include "core/profile/time_profile.h"

#include <algorithm>
#include <set>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/executorch/op_name.h"
#include "core/model/layer_label.h"
#include "core/profile/stages.h"
#include "core/replay/study.h"

namespace etscope {
namespace {

void rankLayers(TimeProfile& profile, const ProfileOptions& options) {
    std::vector<TimedLayer>& layers = profile.layers;
    if (options.estimates)
        std::erase_if(layers, [](const TimedLayer& layer) { return layer.basis == TimeBasis::Measured; });
    const bool timed = std::ranges::any_of(profile.durations, [](double duration) { return duration > 0; });
    for (TimedLayer& layer : layers) {
        if (layer.basis == TimeBasis::Measured && !timed) layer.samples.clear();
        layer.p50 = median(layer.samples);
        if (!layer.samples.empty()) profile.totals[static_cast<std::size_t>(layer.basis)] += layer.p50;
    }
    const auto rank = [](const TimedLayer& layer) {
        return std::tuple(layer.samples.empty(), layer.basis, layer.samples.empty() ? 0 : -layer.p50,
                          -layer.macs.value_or(0), -layer.bytes.value_or(0));
    };
    std::stable_sort(layers.begin(), layers.end(),
                     [&](const TimedLayer& a, const TimedLayer& b) { return rank(a) < rank(b); });
    if (layers.empty()) return;
    profile.basis = layers[0].basis;
    profile.unit = layers[0].unit;
    std::array<std::array<double, 2>, 3> inside{};  // by basis: unlinked, linked
    for (int i = static_cast<int>(layers.size()); i-- > 0;) {
        const TimedLayer& layer = layers[i];
        if (layer.basis == profile.basis && !layer.samples.empty()) profile.groups[layer.group].layer = i;
        if (!layer.events.empty() && !layer.samples.empty())
            inside[static_cast<std::size_t>(layer.basis)][layer.role == TimedLayer::Role::Inner ? 1 : 0] += layer.p50;
    }
    for (const auto& [unlinked, linked] : inside) {
        if (!profile.linked && unlinked + linked > 0) profile.linked = linked / (unlinked + linked);
    }
}

void findPeaks(TimeProfile& profile, const ProfileOptions& options) {
    for (const TimedLayer& layer : profile.counted()) {
        if (!layer.hasSoundRate()) continue;
        if (layer.macs > 0) profile.peakMacs = std::max(profile.peakMacs, layer.rate(layer.macs));
        // A backend may skip a copy altogether.
        if (layer.bytes > 0 && !(layer.is(Trait::Copies) && !layer.events.empty()))
            profile.peakBytes = std::max(profile.peakBytes, layer.rate(layer.bytes));
    }
    if (options.peakMacs) profile.peakMacs = options.peakMacs;
    if (options.peakBytes) profile.peakBytes = options.peakBytes;
}

void findCoverage(TimeProfile& profile, const Run& run) {
    if (profile.basis == TimeBasis::Measured) return;
    std::set<int> covered;
    for (const TimedLayer& layer : profile.counted()) covered.insert(layer.op.instruction);
    TimeProfile::Coverage& coverage = profile.coverage;
    coverage.partitions.assign(covered.begin(), covered.end());
    for (const Step& step : run.steps) {
        if (step.occurrence > 0 || covered.contains(step.instruction)) continue;
        if (step.kind == OpKind::Delegate) coverage.otherPartitions.push_back(step.instruction);
        if (step.kind == OpKind::Kernel) ++coverage.kernels;
    }
}

void findStalls(TimeProfile& profile) {
    // In a stall, a layer takes several times its median and loses a good share of a run.
    constexpr double timesItsMedian = 3;
    constexpr double lostShare = 0.1;
    if (profile.basis != TimeBasis::Measured || profile.hasFewRuns()) return;
    const std::span<const TimedLayer> layers = profile.counted();
    for (int layer = 0; layer < std::ssize(layers); ++layer) {
        for (std::size_t i = 0; i < profile.runs.size(); ++i) {
            const double duration = layers[layer].samples[i];
            if (duration > timesItsMedian * layers[layer].p50 &&
                duration - layers[layer].p50 > lostShare * profile.total())
                profile.stalls.push_back({profile.runs[i], layer, duration});
        }
    }
    std::stable_sort(profile.stalls.begin(), profile.stalls.end(),
                     [](const Stall& a, const Stall& b) { return a.duration > b.duration; });
}

/// The run of the median time; with no runs, the program's own order. Null where control flow leaves that open.
const Run* typicalRun(const Capture& capture, const Model& model, const TimeProfile& profile) {
    if (profile.runs.empty()) {
        const auto jumps = [](const Instruction& call) { return call.kind == OpKind::Jump; };
        return std::ranges::any_of(capture.methods[profile.method].plan->instructions, jumps) ? nullptr
                                                                                              : &model.plannedRun();
    }
    const double middle = median(profile.durations);
    const auto nearest =
        std::ranges::min_element(profile.durations, {}, [&](double each) { return std::abs(each - middle); });
    return &capture.runs[profile.runs[nearest - profile.durations.begin()]];
}

}  // namespace

std::string plainOpName(std::string_view name) {
    const std::string_view bare = withoutNamespace(name);
    return std::string(ruleOf(name).is(Trait::BatchNorm) ? "batch_norm" : bare.substr(0, bare.find('.')));
}

std::optional<double> TimedLayer::rate(std::optional<double> amount) const {
    const double seconds = p50 * nanosecondsPerTick(unit) / 1e9;
    return amount && basis == TimeBasis::Measured && seconds > 0 ? std::optional(*amount / seconds) : std::nullopt;
}

std::string TimedLayer::title() const {
    if (role == Role::Kernel || role == Role::Inner || (role == Role::Unlinked && !source.stack.empty())) {
        if (!source.module.empty()) return layerLabel(source.module, name);
        return fmt::format(fmt::runtime(role == Role::Kernel ? "#{1} {0}" : "{0} in #{1}"), ownName(), op.instruction);
    }
    return fmt::format("{}'s {} in #{}", backend, role == Role::Unlinked && unit != TimeUnit::Cycles ? events[0] : name,
                       op.instruction);
}

bool TimedLayer::hasSoundRate() const {
    // A backend's clock may count whole microseconds, which would flatter the shortest layers.
    constexpr double shortestEvent = 5000;
    return events.empty() || p50 * nanosecondsPerTick(unit) >= shortestEvent;
}

std::string TimeProfile::Coverage::text() const {
    constexpr std::size_t mostNamed = 4;
    std::vector<std::string> names;
    names.reserve(partitions.size());
    for (const int instruction : partitions) names.push_back(fmt::format("#{}", instruction));
    return joinSome(names, mostNamed);
}

int TimeProfile::stalledRuns() const {
    std::set<int> stalled;
    for (const Stall& stall : stalls) stalled.insert(stall.run);
    return static_cast<int>(stalled.size());
}

bool TimeProfile::keepsStalling() const {
    constexpr int fewestRuns = 3;
    constexpr int oneIn = 4;
    const bool moves = std::ranges::any_of(stalls, [&](const Stall& stall) { return stall.layer != stalls[0].layer; });
    return moves && stalledRuns() >= fewestRuns && oneIn * std::int64_t{stalledRuns()} >= std::ssize(runs);
}

std::optional<double> TimeProfile::shareOf(const TimedLayer& layer) const {
    const double whole = totals[static_cast<std::size_t>(layer.basis)];
    return whole > 0 && !layer.samples.empty() ? std::optional(layer.p50 / whole) : std::nullopt;
}

std::span<const TimedLayer> TimeProfile::counted() const {
    return {layers.begin(), std::ranges::find_if(layers, [&](const TimedLayer& layer) {
                return layer.basis != basis || layer.samples.empty();
            })};
}

RunList runsNamed(const Capture& capture, std::optional<int> run) {
    if (run && *run >= std::ssize(capture.runs))
        fail("{}: there is no run {}: it has {}, counted from 0.", capture.request.path.string(), *run,
             counted(std::ssize(capture.runs), "run"));
    if (run) return {&capture.runs[*run]};
    RunList runs;
    runs.reserve(capture.timed().runs.size());
    for (const Run& each : capture.timed().runs) runs.push_back(&each);
    return runs;
}

std::vector<TimeProfile> profileTime(const Capture& capture, const BackendWork& work, const ProfileOptions& options) {
    if (capture.timingPass && !options.run) {
        ProfileOptions ofPass = options;
        ofPass.study = nullptr;
        return profileTime(*capture.timingPass, work, ofPass);
    }
    std::vector<TimeProfile> profiles = groupRuns(capture, options);
    for (TimeProfile& profile : profiles) {
        profile.unit = capture.timeUnit;
        for (const int run : profile.runs) {
            profile.durations.push_back(static_cast<double>(capture.runs[run].duration()));
            profile.logsTensors = profile.logsTensors || capture.timesIncludeLogging(capture.runs[run]);
        }
        const Model own(capture, profile.method);
        const Model& model = options.study ? options.study->model(profile.method) : own;
        const Run* run = typicalRun(capture, model, profile);
        if (!run) continue;
        const std::vector<Tensor> inputs = options.study && !profile.runs.empty()
                                               ? options.study->inputs(RunId(run - capture.runs.data()))
                                               : run->copyOfInputs();
        const RunContext context{.inputs = inputs, .weights = false};
        const Graph ops(model.dataflow(*run), &capture, run, context);
        addLayers(profile, ops, work);
        profile.delegates = std::ranges::count(run->steps, OpKind::Delegate, &Step::kind) > 0;
        rankLayers(profile, options);
        findPeaks(profile, options);
        findCoverage(profile, *run);
        findStalls(profile);
        if (options.advises && !capture.isEmulated())
            advise(profile, ops, Graph(model.dataflow(*run, Partitions::Folded), &capture, run, context));
    }
    return profiles;
}

}  // namespace etscope
