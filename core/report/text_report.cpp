#include "core/report/text_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/base/text.h"
#include "core/formats/executorch/bundle.h"
#include "core/formats/executorch/constant_methods.h"
#include "core/program/interface.h"
#include "core/report/kernel_report.h"
#include "core/report/program_report.h"
#include "core/report/quant_report.h"
#include "core/report/run_report.h"
#include "core/report/tokens_report.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

void addFiles(Table& table, std::string_view side, const Capture& capture) {
    for (const auto& [role, path] : capture.files.listed())
        table.rows.push_back({std::string(side), std::string(role), printable(path.string())});
}

std::string suspectsText(const Diagnosis& diagnosis, std::size_t most) {
    constexpr std::size_t usualCandidates = 8;
    std::string text;
    const std::vector<std::string> kernels = suspectKernels(diagnosis);
    for (std::size_t i = 0; i < std::min(most, diagnosis.suspects.size()); ++i) {
        const Suspect& suspect = diagnosis.suspects[i];
        text += fmt::format("  {}. {}{}\n     {}: {}\n     {}\n", i + 1, suspectTitle(diagnosis, suspect),
                            diagnosis.ran() ? fmt::format(", run {}", int{suspect.op.run}) : "",
                            std::string(nameOf(suspect.cause.kind)), suspect.cause.evidence, evidenceSentence(suspect));
        if (!kernels[i].empty())
            text += fmt::format("     By the order of its events, XNNPACK ran it as {}.\n", kernels[i]);
        const Source source = suspectSource(diagnosis, suspect);
        if (const SourceFrame* frame = source.userFrame())
            text += fmt::format("     {}:{}: {}\n", frame->file, frame->line, frame->text);
        std::vector<std::string> candidates;
        candidates.reserve(suspect.candidates.size());
        for (const OpRef op : suspect.candidates) candidates.push_back(opTitle(diagnosis, op));
        if (!candidates.empty())
            text += fmt::format("     It is one of: {}.\n", joinSome(candidates, std::max(most, usualCandidates)));
    }
    if (diagnosis.suspects.size() > most)
        text += fmt::format("  and {} more; --all lists them\n", diagnosis.suspects.size() - most);
    return section("Suspects", text);
}

std::string stagesText(const Diagnosis& diagnosis) {
    Table table{{"", "", ""}};
    for (const StageCheck& check : diagnosis.stages)
        table.rows.push_back({std::string(nameOf(check.stage)), std::string(nameOf(check.status)), check.reason});
    return section("Stages", table.text());
}

std::string outputText(const std::string& name, const OutputPair& output, bool suggestsLimit) {
    const TensorPair& pair = output.tensors;
    const TensorDiff& diff = pair.diff;
    std::string text = fmt::format("    {}, {}: {}", name, pair.target.describe(), diffSentence(pair));
    text += diff.passes() ? fmt::format("; {}\n", diff.maxAbs == 0 ? "exact"
                                                                   : fmt::format("SNR {}, max abs {}", formatSnr(diff),
                                                                                 formatNumber(diff.maxAbs)))
                          : "\n";
    if (diff.compared() && !diff.passes() && diff.maxAbsAt >= 0) {
        text += fmt::format("      max abs {}\n", worstElementSentence(pair));
        if (diff.nonFiniteMismatches > 0) {
            text += fmt::format("      NaN: {} in the reference, {} in the target; infinite: {} and {}\n",
                                diff.referenceNans, diff.targetNans, diff.referenceInfs, diff.targetInfs);
        } else {
            text += fmt::format("      max rel {} at {}, mean abs {}, SNR {}, cosine {}\n", formatNumber(diff.maxRel),
                                formatList(unravel(diff.maxRelAt, pair.target.shape())), formatNumber(diff.meanAbs),
                                formatSnr(diff), formatNumber(diff.cosine, 6));
            if (suggestsLimit && diff.passingAtol > 0 && std::isfinite(diff.passingAtol) && !diff.diverges() &&
                !diff.flipsTooOften())
                text += fmt::format("      would pass with --atol {}\n", formatTolerance(diff.passingAtol));
        }
    }
    if (output.isScores() && (!diff.passes() || output.agreement->top1 < 1))
        text += fmt::format("      as scores: {}\n", agreementSentence(*output.agreement));
    return text;
}

std::string runsText(const Diagnosis& diagnosis, std::size_t most) {
    constexpr std::size_t usualOutputs = 8;
    constexpr std::size_t mostUnpaired = 8;
    std::vector<const RunPair*> shown;
    for (const RunPair& pair : diagnosis.runs) {
        if (!pair.outputs.empty() || pair.unmatchable) shown.push_back(&pair);
    }
    std::stable_partition(shown.begin(), shown.end(),
                          [](const RunPair* pair) { return pair->verdict() != Verdict::Pass; });
    std::string text;
    for (const RunPair* pair : std::span(shown).first(std::min(most, shown.size()))) {
        const CaseChoice& choice = diagnosis.target->cases[pair->target];
        const std::string runs = diagnosis.reference
                                     ? fmt::format("reference run {}, target run {}", pair->reference, pair->target)
                                     : fmt::format("run {}", pair->target);
        text += fmt::format("  {}  {}{}\n", verdictWord(pair->verdict()), runs,
                            choice.index ? ", " + describe(choice) : "");
        if (pair->unmatchable) text += fmt::format("    {}\n", pair->problem);
        std::vector<const OutputPair*> outputs;
        outputs.reserve(pair->outputs.size());
        for (const OutputPair& output : pair->outputs) outputs.push_back(&output);
        const std::size_t listed = std::min(outputs.size(), std::max(most, usualOutputs));
        if (listed < outputs.size())
            std::stable_partition(outputs.begin(), outputs.end(),
                                  [](const OutputPair* output) { return !output->tensors.diff.passes(); });
        for (const OutputPair* output : std::span(outputs).first(listed))
            text += outputText(outputName(*diagnosis.target->capture, pair->target, output->tensors.slot), *output,
                               !diagnosis.hasKnownFault());
        if (listed < outputs.size())
            text += fmt::format("    and {}; --all lists them\n",
                                counted(std::ssize(outputs) - static_cast<std::int64_t>(listed), "more output"));
    }
    if (shown.size() > most)
        text += fmt::format("  and {}; --all lists them\n",
                            counted(static_cast<std::int64_t>(shown.size() - most), "more run"));
    for (const int side : {0, 1}) {
        std::vector<std::string> numbers;
        for (const int run : diagnosis.unpairedRuns[side]) numbers.push_back(std::to_string(run));
        if (!numbers.empty())
            text += fmt::format("  not paired: {} run{} {}\n", side == 0 ? "reference" : "target",
                                numbers.size() > 1 ? "s" : "", joinSome(numbers, mostUnpaired));
    }
    return section(fmt::format("Outputs (preset {})", nameOf(diagnosis.options.tolerance.presetInUse())), text);
}

std::string stepsText(const Comparison& comparison, const Generation& generation, bool everything) {
    constexpr std::size_t usualRows = 8;
    if (generation.steps.empty()) return {};
    const Table table = stepTable(comparison, generation, everything ? SIZE_MAX : usualRows);
    const auto hidden = std::ssize(generation.steps) - std::ssize(table.rows);
    return section("By token",
                   fmt::format("  {}\n{}", generationSentence(comparison, generation), table.text()) +
                       (hidden > 0 ? fmt::format("  and {}; --all lists them\n", counted(hidden, "more step")) : ""));
}

std::string pairsText(const Comparison& comparison, bool everything) {
    constexpr std::size_t usualRows = 5;
    constexpr std::size_t usualUnmatched = 4;
    const std::array sides = {comparison.reference->capture.get(), comparison.target->capture.get()};
    std::vector<std::pair<double, const OpPair*>> shown;
    for (const std::vector<OpPair>* ops : {&comparison.ops, &comparison.innerOps}) {
        for (const OpPair& op : *ops) {
            const bool passive =
                ops == &comparison.innerOps && ruleOf(nameOf(*sides[1], op.target)).is(Trait::KeepsValues);
            if (const double error = op.relativeError(); everything || (error > 0 && !passive))
                shown.emplace_back(everything ? 0 : -error, &op);
        }
    }
    const std::size_t most = std::min<std::size_t>(shown.size(), everything ? SIZE_MAX : usualRows);
    std::ranges::stable_sort(shown, {}, [](const auto& entry) { return entry.first; });
    Table table{{"reference", "target", "module", ">SNR", ">max abs", ">steps", ">outside", "matched by", ""}};
    for (const auto& entry : std::span(shown).first(most)) {
        const OpPair* op = entry.second;
        const TensorPair* worst = op->worst();
        const bool compared = worst && worst->diff.compared();
        const Source* source =
            sourceOf(*sides[0], op->reference) ? sourceOf(*sides[0], op->reference) : sourceOf(*sides[1], op->target);
        table.rows.push_back(
            {opLabel(*sides[0], op->reference), opLabel(*sides[1], op->target), source ? source->module : "",
             worst ? formatSnr(worst->diff) : "", compared ? formatNumber(worst->diff.maxAbs) : "",
             compared && worst->step > 0 ? formatNumber(worst->diff.maxAbs / worst->step) : "",
             compared ? fmt::format("{}/{}", worst->diff.mismatches, worst->diff.count) : "",
             std::string(nameOf(op->basis)),
             worst && (worst->target.isSimulated() || worst->reference.isSimulated()) ? "simulated" : ""});
    }
    table.rows.resize(shown.size());
    std::string text = firstRows(std::move(table), most);
    std::array<std::int64_t, 2> matched{};
    for (const int side : {0, 1}) {
        std::vector<std::string> labels;
        for (const OpRef op : comparison.unmatched[side]) labels.push_back(opLabel(*sides[side], op));
        matched[side] = comparison.opCounts[side] - std::ssize(labels);
        if (!labels.empty())
            text += fmt::format("  unmatched in the {}: {}\n", side == 0 ? "reference" : "target",
                                joinSome(labels, everything ? SIZE_MAX : usualUnmatched));
    }
    return fmt::format("\nOps: {} of the reference's {} and {} of the target's {} are matched{}\n{}", matched[0],
                       comparison.opCounts[0], matched[1], comparison.opCounts[1],
                       everything || shown.empty() ? "" : "; those that differ most", text);
}

std::string weightsText(const Comparison& comparison, bool everything) {
    constexpr std::size_t usualRows = 8;
    Table table{{"weight", "read by", "change", ">SNR", ">max abs"}};
    std::map<std::string, int> explained;
    for (const WeightPair& weight : comparison.weights) {
        const TensorDiff& diff = weight.tensors.diff;
        if (everything || weight.change == "different") {
            table.rows.push_back({weight.name, opLabel(*comparison.target->capture, weight.reader), weight.change,
                                  formatSnr(diff),
                                  diff.compared() ? formatNumber(diff.maxAbs) : diffSentence(weight.tensors)});
        } else {
            ++explained[weight.change];
        }
    }
    std::vector<std::string> parts;
    parts.reserve(explained.size());
    for (const auto& [change, count] : explained)
        parts.push_back(
            fmt::format("{} {}", count, change == "folded" ? "with a batch norm folded in" : "only " + change));
    return section("Weights that differ", firstRows(std::move(table), everything ? SIZE_MAX : usualRows) +
                                              (parts.empty() ? "" : "  " + join(parts, ", ") + "\n"));
}

std::string backendText(const Comparison& comparison, bool everything) {
    constexpr std::size_t usualRows = 5;
    Table table{{"logged by", "tensor", ">SNR", ">max abs", ""}};
    for (const BackendPair& pair : comparison.backendTensors) {
        const TensorDiff& diff = pair.tensors.diff;
        if (everything || !diff.passes())
            table.rows.push_back({opLabel(*comparison.target->capture, pair.op), pair.name, formatSnr(diff),
                                  diff.compared() ? formatNumber(diff.maxAbs) : "", diffSentence(pair.tensors)});
    }
    if (comparison.backendTensors.empty()) return {};
    return fmt::format("\nInside partitions: {} compared by name{}\n{}",
                       counted(std::ssize(comparison.backendTensors), "tensor"),
                       everything || table.rows.empty() ? "" : "; those that differ, in order",
                       firstRows(table, everything ? SIZE_MAX : usualRows));
}

std::string timeText(const Comparison& comparison, bool everything) {
    constexpr std::size_t usualRows = 8;
    const Capture& target = *comparison.target->capture;
    std::string text;
    for (const TimeComparison& time : comparison.times) {
        if (std::isnan(time.whole.change)) continue;
        text += fmt::format("  {}: {} to {}, {}\n", time.method < 0 ? "whole run" : target.methods[time.method].name,
                            formatTicks(time.whole.reference, target.timeUnit),
                            formatTicks(time.whole.target, target.timeUnit), describe(time.whole));
        text += fmt::format("    reference in {}: {}\n    target    in {}: {}\n", counted(time.splits[0].runs, "run"),
                            splitText(time.splits[0]), counted(time.splits[1].runs, "run"), splitText(time.splits[1]));
        if (const Table table = timeChangeTable(comparison, time, everything ? SIZE_MAX : usualRows, everything);
            !table.rows.empty())
            text += table.text("    ");
        if (time.logsTensors)
            text += "    Runs that log tensors are slower than real ones. For timing, record without them.\n";
    }
    return section("Time" + unitNote(target), text);
}

}  // namespace

std::string unitNote(const Capture& capture) {
    if (capture.isEmulated()) return " (emulated, so these times mean nothing)";
    return capture.knowsTimeUnit() || capture.kind != Capture::Kind::Dump || capture.files.dump.empty()
               ? ""
               : fmt::format(" (one tick is assumed to be 1 {}; see --time-unit)",
                             capture.timeUnit == TimeUnit::Cycles ? "cycle" : "ns");
}

std::string splitText(const TimeSplit& split) {
    std::vector<std::string> parts;
    for (std::size_t i = 0; i < split.parts.size(); ++i) {
        if (split.parts[i] > 0)
            parts.push_back(fmt::format("{} {}", TimeSplit::names[i], formatPercent(split.parts[i] / split.total)));
    }
    return join(parts, ", ");
}

std::string section(std::string_view title, const std::string& body) {
    return body.empty() ? "" : fmt::format("\n{}\n{}", title, body);
}

std::string firstRows(Table table, std::size_t most, std::string_view hint) {
    if (table.rows.empty()) return {};
    const std::size_t hidden = table.rows.size() - std::min(most, table.rows.size());
    table.rows.resize(table.rows.size() - hidden);
    return table.text() +
           (hidden > 0 ? fmt::format("  and {} more; {}\n", grouped(static_cast<std::int64_t>(hidden)), hint) : "");
}

std::string findingsText(const Findings& findings) {
    std::string text;
    for (const Finding& finding : findings) {
        text += fmt::format("  {} [{}] {}{}\n", nameOf(finding.severity), nameOf(finding.code),
                            finding.side == Reference ? "(reference) " : "", printable(finding.message));
        // A fix that several in a row share is given after the last.
        if (!finding.fix.empty() && (&finding == &findings.back() || (&finding + 1)->fix != finding.fix))
            text += fmt::format("    {}\n", finding.fix);
    }
    return section("Findings", text);
}

Table timeChangeTable(const Comparison& comparison, const TimeComparison& time, std::size_t most, bool everything) {
    const Capture& target = *comparison.target->capture;
    std::vector<const TimeGroup*> groups;
    for (const TimeGroup& group : time.groups) {
        const bool measurable =
            group.time.verdict == TimeChange::Verdict::Faster || group.time.verdict == TimeChange::Verdict::Slower;
        if (!std::isnan(group.time.change) && (everything || measurable)) groups.push_back(&group);
    }
    const auto size = [](const TimeGroup* group) { return std::abs(group->time.target - group->time.reference); };
    std::stable_sort(groups.begin(), groups.end(),
                     [&](const TimeGroup* a, const TimeGroup* b) { return size(a) > size(b); });
    groups.resize(std::min(most, groups.size()));
    Table table{{"reference", "target", ">before", ">after", "change"}};
    for (const TimeGroup* group : groups) {
        table.rows.push_back({groupLabel(*comparison.reference->capture, group->reference),
                              groupLabel(target, group->target), formatTicks(group->time.reference, target.timeUnit),
                              formatTicks(group->time.target, target.timeUnit), describe(group->time)});
    }
    return table;
}

std::string infoText(const CaptureInfo& info, bool everything) {
    constexpr std::size_t usualMethods = 24;
    constexpr std::size_t usualRows = 16;
    constexpr std::size_t mostLoads = 4;
    const Study& study = *info.study;
    const Health& health = info.health;
    const Inventory* inventory = info.inventory.get();
    const Capture& capture = *study.capture;
    Table files{{"", "", ""}};
    addFiles(files, "", capture);
    Table methods{{"name", ">instructions", ">test cases", "backends"}};
    for (const MethodInfo& method : capture.methods) {
        const Method* plan = method.plan;
        if (plan && constantOf(*plan)) continue;
        methods.rows.push_back({method.name, plan ? std::to_string(plan->instructions.size()) : "",
                                method.suite ? std::to_string(method.suite->cases.size()) : "",
                                plan ? join(plan->backends(), ", ") : ""});
    }
    Table runs{{">run", "method", ">time", ">ops", ">tensors", ">outputs", "test case", "note"}};
    for (int index = 0; index < std::ssize(capture.runs); ++index) {
        const Run& run = capture.runs[index];
        const int twin = health.equalTo[index];
        const CaseChoice& choice = study.cases[index];
        runs.rows.push_back(
            {std::to_string(index),
             run.method < 0 ? "" : capture.methods[run.method].name + (run.methodGuessed ? " (a guess)" : ""),
             run.isTimed() ? formatTicks(static_cast<double>(run.duration()), capture.timeUnit) : "",
             std::to_string(run.steps.size()), std::to_string(run.tensors.size()), std::to_string(run.outputs.size()),
             choice.index ? fmt::format("{} ({})", *choice.index, describe(choice.basis)) : "",
             !run.complete                ? "stopped early"
             : twin >= 0 && twin != index ? fmt::format("same values as run {}", twin)
                                          : ""});
    }
    Table tensors{{"name", "type", ">size"}};
    const bool isLoose = capture.kind == Capture::Kind::Tensors;
    for (const Step& step : isLoose ? capture.runs[0].steps : std::span<const Step>()) {
        const Tensor& tensor = capture.runs[0].outputsOf(step)[0];
        if (tensor.isKnown())
            tensors.rows.push_back({capture.nameOf(step), tensor.describe(), formatBytes(tensor.extent())});
    }
    if (capture.files.mainRole == "data") runs.rows.clear();
    const auto most = [&](std::size_t usual) { return everything ? SIZE_MAX : usual; };
    Table totals{{"", ""}};
    for (const auto& [name, value] : capture.totals) totals.rows.push_back({name, value});
    std::vector<std::string> loads;
    loads.reserve(capture.loads.size());
    for (const Run& load : capture.loads)
        loads.push_back(formatTicks(static_cast<double>(load.duration()), capture.timeUnit));
    return capture.label + "\n" + files.text() + section("Methods", firstRows(std::move(methods), most(usualMethods))) +
           section("Tensors", firstRows(std::move(tensors), most(usualRows))) +
           section("Runs" + unitNote(capture),
                   firstRows(std::move(runs), most(usualRows)) +
                       (loads.empty() ? "" : "  loading took " + joinSome(loads, mostLoads) + "\n")) +
           deviceText(capture) + section("Totals in the log", firstRows(std::move(totals), SIZE_MAX)) +
           (inventory ? programText(capture, *inventory, everything) : "") + findingsText(health.findings);
}

std::string diagnosisText(const Diagnosis& diagnosis, bool everything) {
    constexpr std::size_t usualSuspects = 3;
    constexpr std::size_t usualRuns = 3;
    constexpr std::size_t usualSkipped = 10;
    constexpr std::size_t usualFindings = 12;
    const Verdict verdict = diagnosis.verdict();
    if (diagnosis.kind == Comparison::Kind::Unquantised && diagnosis.quantisation())
        return quantText(diagnosis, everything);
    // The shortfall is printed last, on standard error.
    const std::string answer = headline(diagnosis);
    const bool onlyShortfall = diagnosis.reason == Reason::NoData || answer == diagnosis.shortfall;
    std::string text =
        fmt::format("{}  {}\n", verdictWord(diagnosis), onlyShortfall ? "Too little could be checked." : answer);
    if (diagnosis.options.thorough) text += stagesText(diagnosis);
    text += suspectsText(diagnosis, everything ? SIZE_MAX : usualSuspects);
    if (diagnosis.comparesOutputs()) {
        const Generation generation(diagnosis, diagnosis.suspectRun());
        text += stepsText(diagnosis, generation, everything);
        text += runsText(diagnosis, everything ? SIZE_MAX : generation.steps.empty() ? usualRuns : 1);
    }
    if (diagnosis.kind == Comparison::Kind::Replay || diagnosis.options.thorough) {
        Table skipped{{"", ""}};
        for (const SkippedOp& op : diagnosis.coverage().skipped)
            skipped.rows.push_back({opLabel(*diagnosis.target->capture, op.op), op.reason});
        text += section("Not replayed, so not known to be healthy",
                        firstRows(std::move(skipped), everything ? SIZE_MAX : usualSkipped));
    }
    text += backendText(diagnosis, everything);
    text += section(everything ? "XNNPACK's kernels" : "XNNPACK ran other kernels",
                    firstRows(kernelTable(diagnosis, everything), SIZE_MAX));
    if (diagnosis.reference && !diagnosis.runs.empty() && !diagnosis.isLoose())
        text += pairsText(diagnosis, everything) + weightsText(diagnosis, everything) + timeText(diagnosis, everything);
    Findings findings = findingsOf(diagnosis);
    const std::size_t hidden = everything ? 0 : findings.size() - std::min(findings.size(), usualFindings);
    findings.resize(findings.size() - hidden);
    text += findingsText(findings) + (hidden > 0 ? fmt::format("  and {} more; --all lists them\n", hidden) : "");
    // With nothing to judge, what the file holds is the answer.
    const std::shared_ptr<const Inventory>& inventory = diagnosis.evidence->program.inventory;
    if (inventory && !diagnosis.ran() && (everything || verdict != Verdict::Fail))
        text += programText(*diagnosis.target->capture, *inventory, everything);
    Table files{{"", "", ""}};
    if (diagnosis.reference) addFiles(files, "reference", *diagnosis.reference->capture);
    addFiles(files, diagnosis.reference ? "target" : "", *diagnosis.target->capture);
    return text + (verdict == Verdict::Pass && !everything ? "" : section("Files", files.text()));
}

}  // namespace etscope
