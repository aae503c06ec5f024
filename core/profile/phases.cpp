#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "core/model/language_model.h"
#include "core/profile/stages.h"
#include "core/replay/study.h"

namespace etscope {
namespace {

/// With control flow and no program, every run could be a kind of its own.
constexpr std::size_t mostKindsOfRun = 64;

bool generatesTokens(const Capture& capture, const Run& run) {
    if (!capture.planOf(run)) return false;
    return takesTokens(Graph(Model(capture, run.method).dataflow(run, Partitions::Folded), &capture, &run));
}

/// How many tokens a run was given. That comes from the program if it is fixed, else from the run's inputs, or from
/// what was logged of the op that reads them.
std::optional<double> tokensIn(const Capture& capture, int index, const ProfileOptions& options) {
    const Run& run = capture.runs[index];
    const Method& plan = *capture.planOf(run);
    const auto length = [](const Tensor& tensor) { return static_cast<double>(tensor.shape()[1]); };
    if (const ProgramValue& planned = plan.values[plan.inputs[0]]; planned.sizes == ProgramValue::Sizes::Fixed)
        return length(planned.tensor);
    const std::vector<Tensor> inputs = options.study ? options.study->inputs(RunId(index)) : run.copyOfInputs();
    if (!inputs.empty() && inputs[0].rank() == 2) return length(inputs[0]);
    for (const Step& step : run.steps) {
        if (step.instruction >= std::ssize(plan.instructions)) continue;
        const std::vector<int>& read = plan.instructions[step.instruction].inputs;
        const auto slot = std::ranges::find(read, plan.inputs[0]) - read.begin();
        if (slot == std::ssize(read)) continue;
        if (slot < step.inputCount && run.inputsOf(step)[slot].rank() == 2) return length(run.inputsOf(step)[slot]);
        if (step.kind == OpKind::Kernel && step.outputCount > 0 && run.outputsOf(step)[0].rank() == 3)
            return length(run.outputsOf(step)[0]);
    }
    return std::nullopt;
}

void addPhases(const Capture& capture, const std::vector<int>& runs, const ProfileOptions& options,
               std::vector<TimeProfile>& profiles) {
    const int method = capture.runs[runs[0]].method;
    const std::string methodName = lowerCase(capture.methods[method].name);
    const double seconds = nanosecondsPerTick(capture.timeUnit) / 1e9;
    for (const bool prefill : {true, false}) {
        TimeProfile profile{
            .method = method, .name = prefill ? "prefill" : "decode", .phase = Phase{prefill ? "prefill" : "decode"}};
        std::vector<double> counts;
        std::vector<double> rates;
        std::vector<double> prompts;  // a long prompt takes several runs in a row
        for (const int index : runs) {
            std::optional<double> tokens = tokensIn(capture, index, options);
            const bool guessed = !tokens;
            // A runner takes the prompt in its first run, and then one token at a time.
            const bool isPrefill = contains(methodName, "prefill") ||
                                   (tokens ? *tokens > 1 : index == runs[0] && !contains(methodName, "decode"));
            if (isPrefill != prefill || index != options.run.value_or(index)) continue;
            if (guessed && (!prefill || options.promptTokens)) tokens = prefill ? *options.promptTokens : 1;
            const auto duration = static_cast<double>(capture.runs[index].duration());
            if (profile.runs.empty() || profile.runs.back() != index - 1) prompts.push_back(0);
            prompts.back() += duration;
            profile.runs.push_back(index);
            profile.phase->guessed = profile.phase->guessed || guessed;
            if (tokens) counts.push_back(*tokens);
            if (tokens && duration * seconds > 0) rates.push_back(*tokens / (duration * seconds));
        }
        if (profile.runs.empty()) continue;
        if (!counts.empty()) profile.phase->tokens = median(counts);
        if (!rates.empty()) profile.phase->tokensPerSecond = median(rates);
        if (prefill && median(prompts) > 0) profile.phase->firstToken = median(prompts);
        profiles.push_back(std::move(profile));
    }
}

std::vector<int> completeRunsOf(const Capture& capture, int method) {
    std::vector<int> runs;
    for (int index = 0; index < std::ssize(capture.runs); ++index) {
        if (capture.runs[index].complete && capture.runs[index].method == method) runs.push_back(index);
    }
    return runs;
}

}  // namespace

const TimeProfile* typicalProfile(std::span<const TimeProfile> profiles, int method) {
    const TimeProfile* typical = nullptr;
    for (const TimeProfile& each : profiles) {
        if (each.method == method && (!typical || each.runs.size() >= typical->runs.size())) typical = &each;
    }
    return typical;
}

std::vector<int> typicalRuns(const Capture& capture, const Run& like, const Study* study) {
    std::vector<int> steady = steadyRuns(capture, like);
    if (steady.empty() || !generatesTokens(capture, capture.runs[steady[0]])) return steady;
    std::vector<TimeProfile> phases;
    const bool knowsInputs = study && study->capture.get() == &capture;
    addPhases(capture, completeRunsOf(capture, like.method), {.study = knowsInputs ? study : nullptr}, phases);
    return typicalProfile(phases, like.method)->runs;
}

RunKind kindOf(const Run& run) {
    return {run.method, run.method < 0 ? run.structure : 0};
}

std::map<RunKind, RunList> typicalRunsByKind(const Capture& capture, const Study* study) {
    const Capture& timed = capture.timed();
    std::map<RunKind, RunList> kinds;
    for (const Run& run : timed.runs) {
        if (kinds.size() == mostKindsOfRun || kinds.contains(kindOf(run))) continue;
        RunList& runs = kinds[kindOf(run)];
        for (const int index : typicalRuns(timed, run, study)) runs.push_back(&timed.runs[index]);
    }
    return kinds;
}

std::vector<TimeProfile> groupRuns(const Capture& capture, const ProfileOptions& options) {
    runsNamed(capture, options.run);
    std::vector<TimeProfile> profiles;
    for (int method = 0; capture.files.dump.empty() && method < std::ssize(capture.methods); ++method) {
        const Method* plan = capture.methods[method].plan;
        if (plan && !plan->instructions.empty()) profiles.push_back({method, plan->name});
    }
    std::set<RunKind> seen;
    for (int index = 0; index < std::ssize(capture.runs) && profiles.size() < mostKindsOfRun; ++index) {
        const Run& run = capture.runs[index];
        if (!run.complete || index != options.run.value_or(index) || !seen.insert(kindOf(run)).second) continue;
        if (generatesTokens(capture, run)) {
            addPhases(capture, completeRunsOf(capture, run.method), options, profiles);
        } else {
            profiles.push_back({.method = run.method,
                                .name = run.method < 0 ? "" : capture.methods[run.method].name,
                                .runs = options.run ? std::vector{index} : steadyRuns(capture, run)});
        }
    }
    return profiles;
}

}  // namespace etscope
