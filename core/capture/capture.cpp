#include "core/capture/capture.h"

#include <algorithm>
#include <array>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/executorch/run_facts.h"

namespace etscope {

std::vector<std::pair<std::string_view, Path>> CaptureFiles::listed() const {
    std::vector<std::pair<std::string_view, Path>> parts = {
        {mainRole, dump}, {"buffer", buffer},       {"program", program}, {"record", record},
        {"taps", taps},   {"tokenizer", tokenizer}, {"run", runFacts}};
    for (const Path& path : data) parts.emplace_back("data", path);
    for (const Path& path : outputs) parts.emplace_back("output", path);
    std::erase_if(parts, [](const auto& part) { return part.second.empty(); });
    return parts;
}

const CompiledPartition* MethodInfo::compiledAt(int instruction) const {
    const auto found = compiled.find(instruction);
    return found == compiled.end() ? nullptr : &found->second;
}

bool MethodInfo::hasOpaqueCall() const {
    for (int id = 0; plan && !graph && id < std::ssize(plan->instructions); ++id) {
        if (plan->instructions[id].kind == OpKind::Delegate && !compiled.contains(id)) return true;
    }
    return false;
}

const Delegate* Capture::delegateOf(const Run& run, const Step& call) const {
    const Method* plan = planOf(run);
    const int delegate = plan ? plan->instructions[call.instruction].delegate : -1;
    return delegate < 0 ? nullptr : &plan->delegates[delegate];
}

const Source* Capture::sourceOf(int method, int instruction) const {
    if (method < 0) return nullptr;
    const MethodInfo& info = methods[method];
    if (const auto origin = info.origins.find(instruction); origin != info.origins.end()) return &origin->second.source;
    if (!info.plan || info.plan->instructions[instruction].source.stack.empty()) return nullptr;
    return &info.plan->instructions[instruction].source;
}

std::size_t Capture::ownOutputsOf(const Run& run) const {
    const MethodInfo* method = methodOf(run);
    return std::min<std::size_t>(run.outputs.size(), method ? method->ownOutputs.value_or(INT32_MAX) : INT32_MAX);
}

int Capture::mainMethod() const {
    const auto takesInputs = [](const MethodInfo& method) { return method.plan && !method.plan->inputs.empty(); };
    auto found = std::ranges::find(methods, request.method.empty() ? "forward" : request.method, &MethodInfo::name);
    if (request.method.empty() && (found == methods.end() || !takesInputs(*found)))
        found = std::ranges::find_if(methods, takesInputs);
    return found == methods.end() || !takesInputs(*found) ? -1 : static_cast<int>(found - methods.begin());
}

Run Capture::plannedRun(int method) const {
    Run run;
    run.method = method;
    run.structure = method + 1;
    // The instructions' names end the list of names, method after method.
    std::size_t name = names.size();
    for (const MethodInfo& later : std::span(methods).subspan(method)) name -= later.plan->instructions.size();
    for (const Instruction& call : methods[method].plan->instructions) {
        run.steps.push_back({.instruction = static_cast<int>(run.steps.size()),
                             .name = static_cast<std::uint32_t>(name++),
                             .kind = call.kind});
    }
    return run;
}

bool Capture::isEmulated() const {
    return runFacts && !runFacts->machine.emulator.empty();
}

void Capture::requireRealTimes() const {
    if (isEmulated()) fail("{}: it was emulated, so its times mean nothing.", request.path.string());
}

Path Capture::folder() const {
    if (!home.empty()) return home;
    return isFolder(request.path) ? request.path : request.path.parent_path();
}

const Finding* Capture::damage() const {
    const auto found = std::ranges::find(findings, FindingCode::BufferMismatch, &Finding::code);
    return found == findings.end() ? damageToTimes() : &*found;
}

const Finding* Capture::damageToTimes() const {
    const auto found = std::ranges::find_if(findings, [&](const Finding& finding) {
        using enum FindingCode;
        return (finding.code == DamagedDump && !recovered) || finding.code == RunInterrupted;
    });
    return found == findings.end() ? nullptr : &*found;
}

void Capture::noteLeftOut(std::int64_t bytes) {
    if (bytes <= 0) return;
    leftOutBytes = bytes;
    findings.push_back({Severity::Note, FindingCode::OverBudget,
                        fmt::format("The recording left out {} of results that follow from weights or from a whole "
                                    "cache. They are not compared, and are judged with the ops that read them.",
                                    formatBytes(bytes))});
}

const Finding* Capture::whyNoData() const {
    const auto found = std::ranges::find_if(findings, [](const Finding& finding) {
        using enum FindingCode;
        return std::ranges::count(
                   std::array{BufferMismatch, ShortBuffer, NoBuffer, AmbiguousBuffer, DamagedTensor, NotRecovered},
                   finding.code) > 0;
    });
    return found == findings.end() ? nullptr : &*found;
}

void Capture::requireRuns() const {
    if (!runs.empty()) return;
    if (const Finding* finding = damage()) fail("{} {}", finding->message, finding->fix);
    if (files.dump.empty()) fail("{}: there is no ETDump here, so nothing is known of any run.", request.path.string());
    fail("{}: it records no inference{}.", files.dump.string(), loads.empty() ? "" : ", only the loading of a method");
}

}  // namespace etscope
