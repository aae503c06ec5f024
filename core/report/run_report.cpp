#include "core/report/run_report.h"

#include <fmt/core.h>
#include <algorithm>

#include "core/base/text.h"
#include "core/formats/executorch/run_facts.h"
#include "core/program/loading.h"
#include "core/report/json_report.h"
#include "core/report/text_report.h"

namespace etscope {
namespace {

std::string temperatureText(const RunFacts::Speed& speed) {
    if (!speed.celsiusBefore || !speed.celsiusAfter) return {};
    return fmt::format("{:.0f} to {:.0f} °C", *speed.celsiusBefore, *speed.celsiusAfter);
}

Table speedTable(const Capture& capture) {
    Table table{{">threads", ">load", ">first run", ">median", ">of runs", ">peak memory", "temperature"}};
    if (!capture.runFacts) return table;
    const auto time = [](double nanoseconds) { return formatTicks(nanoseconds, TimeUnit::Nanoseconds); };
    for (const RunFacts::Speed& speed : capture.runFacts->speeds) {
        table.rows.push_back({std::to_string(speed.threads), time(speed.load), time(speed.first), time(speed.median),
                              std::to_string(speed.runs), formatBytes(speed.peakMemory), temperatureText(speed)});
    }
    return table;
}

/// The capture's own findings, with what the runner's log says of a refusal in place of the bare fact.
Findings findingsOfRun(const Capture& capture) {
    Findings findings = capture.findings;
    const auto& failure = capture.runFacts->failure;
    std::erase_if(findings, [&](const Finding& finding) { return failure && finding.message == failure->message; });
    const Path log = capture.folder() / RunFacts::logName;
    const FileHandle file = mapIfReadable(log);
    if (!failure || !file || file->bytes().empty()) return findings;
    std::ranges::copy_if(explainLog(capture, log), std::back_inserter(findings),
                         [](const Finding& finding) { return finding.severity == Severity::Error; });
    return findings;
}

}  // namespace

std::string deviceLabel(const Capture& capture) {
    if (!capture.runFacts) return {};
    const RunFacts::Machine& machine = capture.runFacts->machine;
    return fmt::format("{} ({}{})", machine.device, machine.architecture,
                       capture.isEmulated() ? ", emulated by " + machine.emulator : "");
}

Table deviceTable(const Capture& capture) {
    Table table{{"", ""}};
    if (!capture.runFacts) return table;
    const RunFacts::Machine& machine = capture.runFacts->machine;
    const auto add = [&](const char* name, const std::string& value) {
        if (!value.empty()) table.rows.push_back({name, value});
    };
    add("device", deviceLabel(capture));
    add("processor", machine.cpu);
    add("features", join(machine.features, " "));
    add("cores", machine.cores ? std::to_string(*machine.cores) : "");
    add("threads", machine.threads ? std::to_string(*machine.threads) : "");
    add("system", machine.system);
    add("runtime", machine.runtime);
    return table;
}

std::vector<Section> deviceSections(const Capture& capture) {
    std::vector<Section> sections = {{"Device", deviceTable(capture)}, {"Speed with no tracer", speedTable(capture)}};
    std::erase_if(sections, [](const Section& each) { return each.table.rows.empty(); });
    return sections;
}

std::string deviceText(const Capture& capture) {
    std::string text;
    for (const Section& each : deviceSections(capture)) text += section(each.title, each.table.text());
    return text;
}

std::string runText(const Capture& capture) {
    const std::string folder = printable(capture.folder().string());
    const auto whole = std::ranges::count(capture.runs, true, &Run::complete);
    const std::string timed =
        capture.timingPass ? fmt::format(", and {} more for timing", capture.timingPass->runs.size()) : "";
    return fmt::format("Wrote {}: {}{}{}.\n", folder, counted(whole, "run"),
                       whole < std::ssize(capture.runs) ? " and the start of another" : "", timed) +
           deviceText(capture) + findingsText(findingsOfRun(capture)) +
           fmt::format("\nTo judge it: etscope check {}\n", shellWord(folder));
}

std::string runJson(const Capture& capture) {
    return jsonDocument([&](JsonWriter& out) {
        out.field("folder", capture.folder().string());
        if (capture.runFacts->failure) out.field("error", capture.runFacts->failure->message);
        writeCapture(out, capture);
        out.objects("runs", capture.runs, [&](const Run& run) {
            out.field("method", run.recordedMethod);
            out.field("complete", run.complete);
        });
        out.field("timed_runs", capture.timingPass ? capture.timingPass->runs.size() : 0);
        writeFindings(out, findingsOfRun(capture));
    });
}

}  // namespace etscope
