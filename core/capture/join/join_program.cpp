#include "core/capture/join/join_program.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/executorch/bundle.h"
#include "core/formats/executorch/etrecord.h"
#include "core/formats/executorch/export_graph.h"
#include "core/formats/executorch/op_name.h"

namespace etscope {
namespace {

bool fits(const Tensor& logged, const ProgramValue& planned) {
    if (!logged.isKnown() || planned.kind != ProgramValue::Kind::Tensor) return true;
    if (logged.dtype() != planned.tensor.dtype() || logged.rank() != planned.tensor.rank()) return false;
    if (planned.sizes == ProgramValue::Sizes::Fixed) return logged.shape() == planned.tensor.shape();
    return planned.sizes == ProgramValue::Sizes::Unbounded || logged.count() <= planned.tensor.count();
}

std::string tensorMisfit(std::span<const Tensor> logged, const std::vector<int>& ids, const Method& method,
                         std::string_view what) {
    if (logged.size() != ids.size()) return {};
    for (std::size_t i = 0; i < ids.size(); ++i) {
        if (ids[i] >= 0 && !fits(logged[i], method.values[ids[i]])) {
            return fmt::format("{} has {} in the dump and {} in the program", what, logged[i].describe(),
                               method.values[ids[i]].tensor.describe());
        }
    }
    return {};
}

std::string stepMisfit(const Capture& capture, const Run& run, const Step& step, const Method& method) {
    if (step.instruction >= std::ssize(method.instructions)) {
        return fmt::format("the dump runs #{}, and the method {} has {}", step.instruction, method.name,
                           counted(std::ssize(method.instructions), "instruction"));
    }
    const Instruction& planned = method.instructions[step.instruction];
    const std::string& name = capture.nameOf(step);
    const bool named = step.kind == OpKind::Kernel && !isPlaceholder(name);
    if (step.event >= 0 &&
        (step.kind != planned.kind || (named && withoutNamespace(name) != withoutNamespace(planned.name)))) {
        return fmt::format("#{} is {} in the dump and {} in the program", step.instruction, name, planned.name);
    }
    const auto logged = std::span(run.tensors).subspan(step.firstTensor, step.inputCount + step.outputCount);
    if (logged.empty()) return {};
    std::vector<int> ids = planned.kind == OpKind::Delegate ? planned.inputs : std::vector<int>();
    ids.insert(ids.end(), planned.outputs.begin(), planned.outputs.end());
    if (planned.kind == OpKind::Delegate && logged.size() != ids.size()) {
        return fmt::format("#{} has {} in the dump and {} in the program", step.instruction,
                           counted(std::ssize(logged), "argument"), ids.size());
    }
    return tensorMisfit(logged, ids, method, fmt::format("#{}", step.instruction));
}

std::string runMisfit(const Capture& capture, const Run& run, const Method& method) {
    for (const Step& step : run.steps) {
        if (std::string reason = stepMisfit(capture, run, step, method); !reason.empty()) return reason;
    }
    if (!method.hasControlFlow() && run.executeEvent >= 0 && !run.steps.empty() && run.steps.back().event >= 0 &&
        run.steps.size() < method.instructions.size()) {
        return fmt::format("the dump runs {}, and the method {} has {}", counted(std::ssize(run.steps), "instruction"),
                           method.name, method.instructions.size());
    }
    return tensorMisfit(run.outputs, method.expanded(method.outputs), method, "an output");
}

/// Equal for runs that fit the same methods.
std::uint64_t signatureOf(const Run& run) {
    std::uint64_t hash = mixHash(run.structure, std::hash<std::string>()(run.recordedMethod));
    for (const std::span<const Tensor> tensors : {std::span(run.tensors), std::span(run.outputs)}) {
        for (const Tensor& tensor : tensors) {
            hash = mixHash(hash, tensor.rank() * dtypeCount + static_cast<int>(tensor.dtype()));
            for (const std::int64_t size : tensor.shape()) hash = mixHash(hash, size);
        }
    }
    return hash;
}

/// In a dump that records steps, a run without any called a method that only returns a constant.
auto getterCallTest(const Capture& capture) {
    const bool stepped = std::ranges::any_of(capture.runs, [](const Run& run) { return !run.steps.empty(); });
    return [stepped](const Run& run) { return stepped && run.steps.empty(); };
}

struct MethodFit {
    std::vector<int> methods;
    std::string reason;  ///< why the likeliest of the others does not fit
};

MethodFit fitMethods(const Capture& capture, const Run& run, const Program& program) {
    MethodFit fit;
    for (int i = 0; i < std::ssize(program.methods); ++i) {
        const Method& method = program.methods[i];
        const std::string reason = runMisfit(capture, run, method);
        if (reason.empty()) {
            fit.methods.push_back(i);
        } else if (fit.reason.empty() || method.name == "forward") {
            fit.reason = reason;
        }
    }
    // Methods with no instructions only return constants.
    const auto isGetter = [&](int i) { return program.methods[i].instructions.empty(); };
    if (!std::all_of(fit.methods.begin(), fit.methods.end(), isGetter)) std::erase_if(fit.methods, isGetter);
    const std::string& name = run.recordedMethod.empty() ? capture.request.method : run.recordedMethod;
    const auto wanted = std::ranges::find_if(fit.methods, [&](int i) { return program.methods[i].name == name; });
    if (wanted != fit.methods.end()) fit.methods = std::vector{*wanted};
    if (program.methods.empty()) fit.reason = "it has no methods";
    return fit;
}

/// With no program to say so, the arguments before the last are outputs if the program returns their values.
std::uint32_t guessOutputCount(const Run& run, const Step& step) {
    const auto logged = std::span(run.tensors).subspan(step.firstTensor, step.inputCount + step.outputCount);
    std::uint32_t count = step.outputCount;
    while (count + 1 < logged.size() && std::any_of(run.outputs.begin(), run.outputs.end(), [&](const Tensor& output) {
               return identical(output, logged[logged.size() - 1 - count]);
           }))
        ++count;
    return count;
}

}  // namespace

std::string programMisfit(const Capture& capture, const Program& program) {
    std::unordered_map<std::uint64_t, bool> tried;
    std::string reason;
    const auto isGetterCall = getterCallTest(capture);
    for (const Run& run : capture.runs) {
        if (isGetterCall(run) || !tried.emplace(signatureOf(run), true).second) continue;
        const MethodFit fit = fitMethods(capture, run, program);
        if (!fit.methods.empty()) return {};
        if (reason.empty()) reason = fit.reason;
    }
    return reason;
}

void setGetterCallsAside(Capture& capture) {
    bool hasGetters = false;
    for (const Method& method : capture.program->methods) {
        if (!method.instructions.empty()) continue;
        hasGetters = true;
        if (method.name == capture.request.method) return;
    }
    const auto isGetterCall = getterCallTest(capture);
    if (!hasGetters || std::ranges::none_of(capture.runs, isGetterCall)) return;
    for (Run& run : std::exchange(capture.runs, {}))
        (isGetterCall(run) ? capture.loads : capture.runs).push_back(std::move(run));
    std::ranges::stable_sort(capture.loads, {}, &Run::start);
}

void assignMethods(Capture& capture) {
    constexpr std::size_t mostMethodsListed = 8;
    constexpr std::size_t mostFitsListed = 6;
    std::vector<std::string> names;
    for (const Method& plan : capture.program->methods) {
        MethodInfo& method = capture.methods.emplace_back(MethodInfo{plan.name, &plan});
        names.push_back(plan.name);
        for (std::size_t i = 0; capture.bundle && i < capture.bundle->suites.size() && !method.suite; ++i) {
            if (capture.bundle->suites[i].method == plan.name) method.suite = &capture.bundle->suites[i];
        }
    }
    if (const std::string& wanted = capture.request.method;
        !wanted.empty() && std::find(names.begin(), names.end(), wanted) == names.end()) {
        fail("{}: it has no method {}, only {}.", capture.files.program.string(), wanted,
             joinSome(names, mostMethodsListed));
    }
    std::unordered_map<std::uint64_t, MethodFit> fits;
    for (int index = 0; index < std::ssize(capture.runs); ++index) {
        Run& run = capture.runs[index];
        const auto [entry, isNew] = fits.try_emplace(signatureOf(run));
        MethodFit& fit = entry->second;
        if (isNew) fit = fitMethods(capture, run, *capture.program);
        run.method = fit.methods.empty() ? -1 : fit.methods.front();
        run.methodGuessed = fit.methods.size() > 1;
        if (isNew && run.method < 0) {
            capture.findings.push_back(
                {Severity::Warning, FindingCode::MethodUnknown,
                 fmt::format("Run {} fits no method of {}: {}.", index, capture.files.program.string(), fit.reason), "",
                 index});
        } else if (isNew && run.methodGuessed) {
            std::vector<std::string> fitting;
            fitting.reserve(fit.methods.size());
            for (const int i : fit.methods) fitting.push_back(names[i]);
            capture.findings.push_back({Severity::Warning, FindingCode::MethodGuessed,
                                        fmt::format("Run {} fits the methods {}; the first is a guess.", index,
                                                    joinSome(fitting, mostFitsListed)),
                                        "Choose one with --method.", index});
        }
    }
}

void describeSteps(Capture& capture) {
    std::vector<std::size_t> firstName;
    for (const MethodInfo& method : capture.methods) {
        firstName.push_back(capture.names.size());
        for (std::size_t i = 0; method.plan && i < method.plan->instructions.size(); ++i)
            capture.names.push_back(method.plan->instructions[i].name);
    }
    for (Run& run : capture.runs) {
        const Method* plan = capture.planOf(run);
        for (Step& step : run.steps) {
            if (plan) {
                step.name = static_cast<std::uint32_t>(firstName[run.method] + step.instruction);
                step.kind = plan->instructions[step.instruction].kind;
            }
            if (step.kind != OpKind::Delegate || step.outputCount == 0) continue;
            std::size_t outputs =
                plan ? plan->instructions[step.instruction].outputs.size() : guessOutputCount(run, step);
            if (!plan && run.method >= 0) {
                const auto& recorded = capture.record->methods().at(capture.methods[run.method].name);
                if (const auto found = recorded.find(step.instruction); found != recorded.end())
                    outputs = found->second.outputCount.value_or(outputs);
            }
            const std::uint32_t logged = step.inputCount + step.outputCount;
            step.outputCount = static_cast<std::uint32_t>(std::min<std::size_t>(outputs, logged));
            step.inputCount = logged - step.outputCount;
        }
        // A kernel that failed logs whatever its output's memory held.
        if (!run.complete) {
            const Step& last = run.steps.back();
            for (Tensor& tensor : std::span(run.tensors).subspan(last.firstTensor + last.inputCount, last.outputCount))
                tensor = tensor.over({}, nullptr);
        }
    }
}

}  // namespace etscope
