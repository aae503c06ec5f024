#include "core/report/bug_report.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/table.h"
#include "core/base/text.h"
#include "core/report/kernel_report.h"
#include "core/report/profile_report.h"
#include "core/report/quant_report.h"
#include "core/report/run_report.h"
#include "core/report/text_report.h"
#include "core/report/tokens_report.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

constexpr std::string_view pageStyle =
    "body{font:15px/1.5 system-ui,sans-serif;max-width:70rem;margin:2rem auto;padding:0 1rem;color:#1f2328}"
    "img{max-width:100%;border:1px solid #d0d7de}table{border-collapse:collapse;margin:1rem 0}"
    "td,th{border:1px solid #d0d7de;padding:.25rem "
    ".6rem;text-align:left;overflow-wrap:break-word}.number{text-align:right}"
    "pre{background:#f6f8fa;padding:.75rem;overflow:auto}p{white-space:pre-line}";

/// Builds the Markdown and the HTML side by side. Every method takes plain text.
class Page {
public:
    void heading(int level, const std::string& text) {
        report_.markdown += fmt::format("{} {}\n\n", std::string(level, '#'), escapeMarkdown(text));
        report_.html += fmt::format("<h{0}>{1}</h{0}>\n", level, escapeHtml(text));
    }
    void paragraph(const std::string& text) {
        std::vector<std::string> lines;
        for (const std::string_view line : split(text, '\n')) {
            // A tab is a space to the reader, and no other control character is shown.
            std::string plain(trimmed(line));
            std::ranges::replace(plain, '\t', ' ');
            lines.push_back(printable(plain));
            report_.markdown += escapeMarkdown(lines.back()) + "\n";
        }
        report_.markdown += "\n";
        report_.html += "<p>" + escapeHtml(join(lines, "\n")) + "</p>\n";
    }
    void code(const std::string& text) {
        // Indented, because no text can close such a block.
        for (const std::string_view line : split(text, '\n')) report_.markdown += fmt::format("    {}\n", line);
        report_.markdown += "\n";
        report_.html += "<pre>" + escapeHtml(text) + "</pre>\n";
    }
    void table(const Table& table) {
        if (table.rows.empty()) return;
        report_.markdown += table.markdown() + "\n";
        report_.html += table.html();
    }
    void image(const ReportImage& image) {
        report_.markdown += fmt::format("![{}]({})\n\n", image.title, image.fileName);
        report_.html += fmt::format("<p><img alt=\"{}\" src=\"{}\"></p>\n", escapeHtml(image.title), image.dataUri);
    }
    BugReport finish(const std::string& title) {
        report_.html = fmt::format(
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<meta "
            "http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:; style-src "
            "'unsafe-inline'\">\n<title>{}</title>\n<style>{}</style>\n{}</html>\n",
            escapeHtml(title), pageStyle, report_.html);
        return std::move(report_);
    }

private:
    BugReport report_;
};

std::vector<std::pair<std::string, const Capture*>> sidesOf(const Comparison& comparison) {
    std::vector<std::pair<std::string, const Capture*>> sides;
    if (comparison.reference) sides.emplace_back("reference", comparison.reference->capture.get());
    sides.emplace_back("target", comparison.target->capture.get());
    return sides;
}

/// The captures as a command takes them, each with a space before it.
std::string operands(const Comparison& comparison, bool strip) {
    const FolderFilter withoutFolders = folderFilterOf(comparison);
    std::vector<std::string> words;
    for (const auto& side : sidesOf(comparison))
        words.push_back(shellWord(withoutFolders(side.second->request.path.string())));
    const bool confusable = comparison.reference && words[0] == words[1] &&
                            comparison.reference->capture->request.path != comparison.target->capture->request.path;
    if (strip || confusable) return comparison.reference ? " REFERENCE TARGET" : " TARGET";
    return " " + join(words, " ");
}

class Composer {
public:
    Composer(const Diagnosis& diagnosis, const ReportContent& content)
        : diagnosis_(diagnosis),
          target_(*diagnosis.target->capture),
          content_(content),
          withoutFolders_(folderFilterOf(diagnosis, content.strip)) {}

    BugReport compose() {
        const std::string title =
            fmt::format("{}: {}{}", content_.word, target_.label,
                        diagnosis_.ran() || diagnosis_.reference ? " against " + referenceLabel(diagnosis_) : "");
        page_.heading(1, title);
        page_.paragraph(withoutFolders_(content_.sentence));
        if (!trimmed(content_.notes).empty()) page_.paragraph(content_.notes);
        addStages();
        addMarked();
        addSuspects();
        addCoverage();
        if (!content_.images.empty()) page_.heading(2, "Pictures");
        for (const ReportImage& image : content_.images) page_.image(image);
        addTokens();
        addQuantisation();
        addOutputs();
        addDevices();
        addTime();
        addProfile();
        addFindings();
        addFiles();
        page_.heading(2, "To reproduce");
        const CaptureRequest& request = target_.request;
        const bool isChecked =
            diagnosis_.ran() || !request.inputs.empty() || !request.log.empty() || !request.runtimes.empty();
        page_.code(isChecked ? reproducingCommand(diagnosis_, content_.strip)
                             : "etscope" + operands(diagnosis_, content_.strip));
        if (!content_.attachments.empty())
            page_.paragraph(
                "The suspect op by itself is in the folder reproducer: " + joinSome(content_.attachments, 12) + ".");
        page_.paragraph("Written by etscope " ETSCOPE_VERSION ".");
        return page_.finish(title);
    }

private:
    void addLine(const Source* source) {
        if (const SourceFrame* frame = source && !content_.strip ? source->userFrame() : nullptr)
            page_.code(frame->location() + "\n" + frame->text);
    }

    void addStages() {
        if (!diagnosis_.checkedAStage()) return;
        Table table{{"Stage", "Status", "Reason"}};
        for (const StageCheck& check : diagnosis_.stages)
            table.rows.push_back(
                {std::string(nameOf(check.stage)), std::string(nameOf(check.status)), withoutFolders_(check.reason)});
        page_.table(table);
    }

    void addMarked() {
        const MarkedOp& marked = content_.marked;
        if (!marked.op.exists()) return;
        const Capture& capture = marked.side == Target ? target_ : *diagnosis_.reference->capture;
        const Source* source =
            marked.side == Target ? bestSourceOf(diagnosis_, marked.op) : sourceOf(capture, marked.op);
        page_.heading(2, "The author's suspect");
        page_.paragraph(fmt::format("{}{}.{}", withPlace(opLabel(capture, marked.op), source),
                                    marked.side == Target ? "" : " of the reference",
                                    marked.tensors && marked.tensors->diff.compared()
                                        ? fmt::format(" Its SNR is {}{}.", formatSnr(marked.tensors->diff),
                                                      marked.tensors->target.isSimulated() ? ", as simulated" : "")
                                        : ""));
        if (!trimmed(marked.reason).empty()) page_.paragraph(marked.reason);
        addLine(source);
    }

    void addSuspects() {
        if (diagnosis_.suspects.empty()) return;
        page_.heading(2, diagnosis_.suspects.size() == 1 ? "Suspect" : "Suspects");
        Table table{{"Op", "Name", "Where", ">Run", "Cause", "Evidence"}};
        for (const Suspect& suspect :
             std::span(diagnosis_.suspects).first(std::min<std::size_t>(diagnosis_.suspects.size(), 10))) {
            const Source source = suspectSource(diagnosis_, suspect);
            const bool isNamed = !suspect.isSpread();
            table.rows.push_back({isNamed ? OpAddress::of(target_, suspect.op.id(target_)).text() : "not known",
                                  isNamed ? nameOf(target_, suspect.op) : "", placeOf(&source),
                                  std::to_string(suspect.op.run), std::string(nameOf(suspect.cause.kind)),
                                  suspect.cause.evidence});
        }
        page_.table(table);
        page_.paragraph(evidenceSentence(diagnosis_.suspects[0]));
        const Suspect& first = diagnosis_.suspects[0];
        if (first.cause.cure) page_.paragraph(cureSentence(first.cause));
        const Source source = suspectSource(diagnosis_, first);
        addLine(&source);
        Table candidates{{"Candidate", "Name", "Where"}};
        for (const OpRef op : std::span(first.candidates).first(std::min<std::size_t>(first.candidates.size(), 30))) {
            const OpAddress address = OpAddress::of(target_, op.id(target_));
            candidates.rows.push_back(
                {op.inner ? address.node : address.text(), nameOf(target_, op), placeOf(sourceOf(target_, op))});
        }
        page_.table(candidates);
        if (first.candidates.size() > candidates.rows.size())
            page_.paragraph(
                fmt::format("There are {} more candidates.", first.candidates.size() - candidates.rows.size()));
    }

    void addCoverage() {
        Table table{{"Partition", "A simulation of its ops"}};
        for (const PartitionCheck& check : diagnosis_.partitions()) {
            if (table.rows.size() < 12 && (diagnosis_.partitions().size() <= 12 || check.agrees != true))
                table.rows.push_back(
                    {opLabel(target_, check.op), !check.agrees   ? "could not be made: " + withoutFolders_(check.reason)
                                                 : *check.agrees ? "gives the device's outputs"
                                                                 : "does not give the device's outputs"});
        }
        if (table.rows.empty()) return;
        page_.heading(2, "Partitions");
        page_.paragraph("Tensors inside a partition are simulated, unless they were tapped.");
        page_.table(table);
    }

    void addTokens() {
        const Generation generation(diagnosis_, diagnosis_.suspectRun());
        if (generation.steps.empty()) return;
        page_.heading(2, "By token");
        page_.paragraph(generationSentence(diagnosis_, generation));
        const Table table = stepTable(diagnosis_, generation, 16);
        page_.table(table);
        if (table.rows.size() < generation.steps.size())
            page_.paragraph(fmt::format("These are {} of the {} steps.", table.rows.size(), generation.steps.size()));
    }

    void addQuantisation() {
        if (!content_.quantisation || content_.quantisation->layers.empty()) return;
        const QuantReport& report = *content_.quantisation;
        page_.heading(2, "Quantisation");
        page_.paragraph(quantHeadline(report) + " " + agreementSentence(report));
        Table table = quantTable(report);
        table.rows.resize(std::min<std::size_t>(table.rows.size(), 12));
        page_.table(table);
        page_.paragraph(
            fmt::format("These are the costliest {} of {}. The gain is that of the outputs with the layer left in "
                        "float, and \"alone\" is their SNR with no other quantiser. {}",
                        table.rows.size(), counted(std::ssize(report.layers), "quantiser"), quantOrder));
    }

    void addOutputs() {
        Table table{{">Run", ">Output", "Tensor", "Result", ">SNR", "Largest error"}};
        for (const bool failing : {true, false}) {
            for (const RunPair& pair : diagnosis_.runs) {
                for (const OutputPair& output : pair.outputs) {
                    const TensorPair& tensors = output.tensors;
                    if (tensors.diff.fails() != failing || table.rows.size() >= 12) continue;
                    table.rows.push_back(
                        {std::to_string(pair.target), std::to_string(tensors.slot), tensors.target.describe(),
                         diffSentence(tensors) +
                             (output.isScores() && failing ? "; " + agreementSentence(*output.agreement) : ""),
                         formatSnr(tensors.diff), worstElementSentence(tensors)});
                }
            }
        }
        if (!table.rows.empty())
            page_.heading(2, fmt::format("Outputs (preset {})", nameOf(diagnosis_.options.tolerance.presetInUse())));
        page_.table(table);
    }

    void addDevices() {
        for (const StudyHandle& side : {diagnosis_.reference, diagnosis_.target}) {
            if (!side || !side->capture->runFacts) continue;
            page_.heading(2, side == diagnosis_.target ? "The target's device" : "The reference's device");
            page_.table(deviceTable(*side->capture));
        }
        const Table kernels = kernelTable(diagnosis_, false);
        if (!kernels.rows.empty()) page_.heading(2, "XNNPACK ran other kernels");
        page_.table(kernels);
    }

    void addTime() {
        for (const TimeComparison& time : diagnosis_.times) {
            if (std::isnan(time.whole.change)) continue;
            page_.heading(2, time.method < 0 || diagnosis_.times.size() == 1
                                 ? "Time"
                                 : "Time of " + target_.methods[time.method].name);
            page_.paragraph(fmt::format("A run went from {} to {}: {}.{}{}",
                                        formatTicks(time.whole.reference, target_.timeUnit),
                                        formatTicks(time.whole.target, target_.timeUnit), describe(time.whole),
                                        target_.knowsTimeUnit() ? "" : " The time unit is assumed.",
                                        time.logsTensors ? " Runs that log tensors are slower than real ones." : ""));
            page_.table(timeChangeTable(diagnosis_, time, 5, true));
        }
    }

    void addProfile() {
        if (!content_.profile) return;
        const ProfileReport& report = *content_.profile;
        for (const TimeProfile& profile : report.profiles) {
            if (profile.layers.empty()) continue;
            const ProfileChange* change = report.changeOf(profile);
            page_.heading(2, report.profiles.size() > 1 && !profile.name.empty()
                                 ? "Where the time of " + profile.name + " goes"
                                 : "Where the time goes");
            page_.paragraph(withoutFolders_(profileHeadline(profile, change) + " " +
                                            join(profileNotes(profile, *report.target), " ")));
            // Measured changes have a section of their own.
            Section layers =
                change && change->isEstimate() ? changeSection(*change) : layerSection(profile, profile.basis);
            const auto all = std::ssize(layers.table.rows);
            layers.table.rows.resize(std::min<std::size_t>(all, 12));
            page_.table(layers.table);
            if (all > 12) page_.paragraph(fmt::format("These are the first 12 of {} layers.", all));
            for (const SpeedAdvice& advice :
                 std::span(profile.advice).first(std::min<std::size_t>(profile.advice.size(), 3)))
                page_.paragraph(withoutFolders_(advice.message));
        }
    }

    void addFindings() {
        constexpr int mostNotes = 3;
        Table table{{"Severity", "Code", "Finding"}};
        std::map<FindingCode, int> notes;
        for (const Finding& finding : content_.findings) {
            if (finding.severity == Severity::Note && ++notes[finding.code] > mostNotes) continue;
            table.rows.push_back({std::string(nameOf(finding.severity)), std::string(nameOf(finding.code)),
                                  withoutFolders_((!finding.side || !diagnosis_.reference ? ""
                                                   : finding.side == Target               ? "Target: "
                                                                                          : "Reference: ") +
                                                  finding.message + (finding.fix.empty() ? "" : " " + finding.fix))});
        }
        if (!table.rows.empty()) page_.heading(2, "Findings");
        page_.table(table);
        for (const auto& [code, count] : notes) {
            if (count > mostNotes)
                page_.paragraph(fmt::format("Further notes of the kind {} are left out.", nameOf(code)));
        }
    }

    void addFiles() {
        Table table{{"Side", "Part", "File", "SHA-256"}};
        for (const auto& [side, capture] : sidesOf(diagnosis_)) {
            for (const auto& [role, path] : capture->files.listed()) {
                const auto hash = content_.hashes.find(path);
                table.rows.push_back({side, std::string(role), withoutFolders_(printable(path.string())),
                                      hash == content_.hashes.end() ? "" : hash->second});
            }
        }
        page_.heading(2, "Files");
        page_.table(table);
    }

    const Diagnosis& diagnosis_;
    const Capture& target_;
    const ReportContent& content_;
    FolderFilter withoutFolders_;
    Page page_;
};

}  // namespace

FolderFilter folderFilterOf(const Comparison& comparison, bool strip) {
    std::vector<Path> paths;
    for (const auto& [side, capture] : sidesOf(comparison)) {
        // What lies in the capture's folder keeps that folder's name, which tells the sides apart.
        const Path folder = capture->folder();
        paths.push_back(folder);
        std::vector<Path> named = capture->request.inputs;
        named.insert(named.end(), capture->request.artifacts.begin(), capture->request.artifacts.end());
        named.push_back(capture->request.path);
        for (const auto& file : capture->files.listed()) named.push_back(file.second);
        std::ranges::copy_if(named, std::back_inserter(paths),
                             [&](const Path& path) { return strip || path.parent_path() != folder; });
    }
    return FolderFilter(paths, strip);
}

BugReport composeReport(const Diagnosis& diagnosis, const ReportContent& content) {
    return Composer(diagnosis, content).compose();
}

std::string reproducingCommand(const Comparison& comparison, bool strip) {
    using Kind = Comparison::Kind;
    std::string command = comparison.kind == Kind::Captures ? "etscope compare"
                          : comparison.kind == Kind::Replay ? "etscope replay"
                          : comparison.options.thorough     ? "etscope check"
                                                            : "etscope verify";
    command += operands(comparison, strip);
    const FolderFilter withoutFolders = folderFilterOf(comparison, strip);
    std::string flags;
    for (const auto& [side, capture] : sidesOf(comparison)) {
        const CaptureRequest& request = capture->request;
        const std::string prefix = side == "target" ? " --" : " --reference-";
        auto files = request.files.listed();
        for (const Path& input : request.inputs) files.emplace_back("input", input);
        if (!request.labels.empty()) files.emplace_back("labels", request.labels);
        if (!request.log.empty()) files.emplace_back("log", request.log);
        for (const Path& runtime : request.runtimes) files.emplace_back("runtime", runtime);
        for (const auto& [role, path] : files)
            flags += fmt::format("{}{} {}", prefix, role, shellWord(withoutFolders(path.string())));
        const TensorOptions& tensors = request.tensors;
        if (tensors.dtype) flags += fmt::format("{}dtype {}", prefix, nameOf(*tensors.dtype));
        if (tensors.shape) flags += fmt::format("{}shape '{}'", prefix, fmt::join(*tensors.shape, ","));
        if (tensors.scale) flags += fmt::format("{}quantised {},{}", prefix, *tensors.scale, tensors.zeroPoint);
        if (tensors.nhwc) flags += prefix + "nhwc";
        if (tensors.recordedOutputs) flags += prefix + "recorded-outputs";
        if (request.timeUnit) flags += fmt::format("{}time-unit {}", prefix, nameOf(*request.timeUnit));
    }
    const CaptureRequest& request = comparison.target->capture->request;
    const CompareOptions& options = comparison.options;
    if (!request.method.empty()) flags += " --method " + shellWord(request.method);
    if (request.testCase) flags += fmt::format(" --case {}", *request.testCase);
    if (comparison.kind != Kind::Replay) flags += toleranceFlags(options.tolerance);
    if (options.targetRun)
        flags += fmt::format(" --{}run {}", comparison.reference ? "target-" : "", *options.targetRun);
    if (!comparison.reference) return command + flags;
    if (options.referenceRun) flags += fmt::format(" --reference-run {}", *options.referenceRun);
    for (const ManualMatch& match : options.manualMatches)
        flags += fmt::format(" --{}match {}{}:{}", match.matched ? "" : "un",
                             match.method.empty() ? "" : match.method + "#", match.reference, match.target);
    return command + flags;
}

}  // namespace etscope
