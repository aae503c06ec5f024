#include "core/report/bug_report.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/table.h"
#include "core/base/text.h"
#include "core/report/text_report.h"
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
        for (const std::string_view line : split(text, '\n')) report_.markdown += escapeMarkdown(trimmed(line)) + "\n";
        report_.markdown += "\n";
        report_.html += "<p>" + escapeHtml(text) + "</p>\n";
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

std::string shellWord(const std::string& word) {
    const bool plain = word.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:") ==
                       std::string::npos;
    std::string result = word.starts_with('-') ? "./" : "";
    for (const char letter : printable(word)) result += letter == '\'' ? "'\\''" : std::string(1, letter);
    return plain ? result : "'" + result + "'";
}

class Composer {
public:
    Composer(const Comparison& comparison, const ReportContent& content)
        : comparison_(comparison), target_(*comparison.target->capture), content_(content) {}

    BugReport compose() {
        const std::string title = fmt::format("{}: {} against {}", verdictWord(comparison_.verdict()), target_.label,
                                              referenceLabel(comparison_));
        page_.heading(1, title);
        page_.paragraph(cleaned(headline(comparison_)));
        if (!trimmed(content_.notes).empty()) page_.paragraph(content_.notes);
        addSuspects();
        if (!content_.images.empty()) page_.heading(2, "Pictures");
        for (const ReportImage& image : content_.images) page_.image(image);
        addOutputs();
        addTime();
        addFindings();
        addFiles();
        page_.heading(2, "To reproduce");
        page_.code(reproducingCommand(comparison_, content_.strip));
        if (!content_.attachments.empty())
            page_.paragraph(
                "The suspect op by itself is in the folder reproducer: " + joinSome(content_.attachments, 12) + ".");
        page_.paragraph("Written by etscope " ETSCOPE_VERSION ".");
        return page_.finish(title);
    }

private:
    std::string cleaned(const std::string& text) const {
        return content_.strip ? withoutFolders(comparison_, text) : text;
    }

    void addSuspects() {
        if (comparison_.suspects.empty()) return;
        page_.heading(2, comparison_.suspects.size() == 1 ? "Suspect" : "Suspects");
        Table table{{"Op", "Name", "Where", ">Run", "Cause", "Evidence"}};
        for (const Suspect& suspect :
             std::span(comparison_.suspects).first(std::min<std::size_t>(comparison_.suspects.size(), 10))) {
            const Step& step = suspect.op.in(target_);
            table.rows.push_back({fmt::format("#{}", step.instruction), target_.nameOf(step),
                                  placeOf(bestSourceOf(comparison_, suspect.op)), std::to_string(suspect.op.run),
                                  suspect.cause.name, suspect.cause.evidence});
        }
        page_.table(table);
        page_.paragraph(evidenceSentence(comparison_.suspects[0]));
        const Source* source = bestSourceOf(comparison_, comparison_.suspects[0].op);
        if (const SourceFrame* frame = source && !content_.strip ? source->userFrame() : nullptr)
            page_.code(fmt::format("{}:{}\n{}", frame->file, frame->line, frame->text));
    }

    void addOutputs() {
        Table table{{">Run", ">Output", "Tensor", "Result", ">SNR", "Largest error"}};
        for (const bool failing : {true, false}) {
            for (const RunPair& pair : comparison_.runs) {
                for (const OutputPair& output : pair.outputs) {
                    const TensorPair& tensors = output.tensors;
                    if (tensors.diff.fails() != failing || table.rows.size() >= 12) continue;
                    table.rows.push_back(
                        {std::to_string(pair.target), std::to_string(tensors.slot), tensors.target.describe(),
                         diffSentence(tensors) +
                             (output.agreement && failing ? "; " + agreementSentence(*output.agreement) : ""),
                         formatSnr(tensors.diff), worstElementSentence(tensors)});
                }
            }
        }
        if (!table.rows.empty())
            page_.heading(2, fmt::format("Outputs (preset {})", nameOf(comparison_.options.tolerance.preset)));
        page_.table(table);
    }

    void addTime() {
        for (const TimeComparison& time : comparison_.times) {
            if (std::isnan(time.whole.change)) continue;
            page_.heading(2, time.method < 0 || comparison_.times.size() == 1
                                 ? "Time"
                                 : "Time of " + target_.methods[time.method].name);
            page_.paragraph(fmt::format("A run went from {} to {}: {}.{}{}",
                                        formatTicks(time.whole.reference, target_.timeUnit),
                                        formatTicks(time.whole.target, target_.timeUnit), describe(time.whole),
                                        target_.request.timeUnit ? "" : " The time unit is assumed.",
                                        time.logsTensors ? " Runs that log tensors are slower than real ones." : ""));
            page_.table(timeChangeTable(comparison_, time, 5, true));
        }
    }

    void addFindings() {
        Table table{{"Severity", "Code", "Finding"}};
        for (const Finding& finding : content_.findings)
            table.rows.push_back({std::string(nameOf(finding.severity)), finding.code,
                                  cleaned(finding.message + (finding.fix.empty() ? "" : " " + finding.fix))});
        if (!table.rows.empty()) page_.heading(2, "Findings");
        page_.table(table);
    }

    void addFiles() {
        Table table{{"Side", "Part", "File", "SHA-256"}};
        for (const auto& [side, capture] : sidesOf(comparison_)) {
            for (const auto& [role, path] : capture->files.listed()) {
                const auto hash = content_.hashes.find(path);
                table.rows.push_back({side, std::string(role),
                                      printable((content_.strip ? path.filename() : path).string()),
                                      hash == content_.hashes.end() ? "" : hash->second});
            }
        }
        page_.heading(2, "Files");
        page_.table(table);
    }

    const Comparison& comparison_;
    const Capture& target_;
    const ReportContent& content_;
    Page page_;
};

}  // namespace

std::string withoutFolders(const Comparison& comparison, std::string text) {
    const auto replace = [&](const std::string& from, const std::string& to) {
        for (std::size_t at = text.find(from); !from.empty() && at != std::string::npos;
             at = text.find(from, at + to.size()))
            text.replace(at, from.size(), to);
    };
    for (const auto& side : sidesOf(comparison)) {
        const Path& given = side.second->request.path;
        for (const auto& file : side.second->files.listed()) {
            if (file.second.has_parent_path()) replace((file.second.parent_path() / "").string(), "");
        }
        if (given.has_parent_path()) replace(given.string(), side.second->label);
    }
    return text;
}

BugReport composeReport(const Comparison& comparison, const ReportContent& content) {
    return Composer(comparison, content).compose();
}

std::string reproducingCommand(const Comparison& comparison, bool strip) {
    using Kind = Comparison::Kind;
    std::string command = comparison.kind == Kind::Captures ? "etscope compare"
                          : comparison.kind == Kind::Replay ? "etscope replay"
                                                            : "etscope verify";
    std::string flags;
    for (const auto& [side, capture] : sidesOf(comparison)) {
        const CaptureRequest& request = capture->request;
        const std::string prefix = side == "target" ? " --" : " --reference-";
        command +=
            " " + (strip ? std::string(side == "target" ? "TARGET" : "REFERENCE") : shellWord(request.path.string()));
        auto files = request.files.listed();
        for (const Path& input : request.inputs) files.emplace_back("input", input);
        for (const auto& [role, path] : files)
            flags += fmt::format("{}{} {}", prefix, role, shellWord((strip ? path.filename() : path).string()));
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
        flags += fmt::format(" --{}match {}:{}", match.matched ? "" : "un", match.reference, match.target);
    return command + flags;
}

}  // namespace etscope
