#include "core/report/bug_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

#include "core/base/table.h"
#include "core/base/text.h"
#include "core/formats/executorch/run_facts.h"
#include "core/report/explorer.h"
#include "core/report/kernel_report.h"
#include "core/report/profile_report.h"
#include "core/report/quant_report.h"
#include "core/report/report_facts.h"
#include "core/report/text_report.h"
#include "core/report/tokens_report.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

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
          page_(fmt::format("{}: {}{}", content.word, target_.label,
                            diagnosis.ran() || diagnosis.reference ? " against " + referenceLabel(diagnosis) : ""),
                censorOf(diagnosis, content.strip)) {}

    ReportPage compose() {
        page_.paragraph(content_.sentence);
        page_.paragraph(content_.notes);
        addStages();
        addEnvironment();
        addMarked();
        addSuspects();
        // With no op to blame for wrong values, a report that has a profile is about speed.
        const std::optional<Suspect> suspect = reportedSuspect(diagnosis_, content_.marked);
        const bool leadsWithTime = content_.profile && !suspect;
        if (leadsWithTime) addTime();
        addOp(suspect);
        addCommands(suspect.has_value());
        page_.placePictures();
        if (content_.explorer) addExploredTensor(page_, *content_.explorer);
        addOutputs();
        addTokens();
        addQuantisation();
        addCoverage();
        if (!leadsWithTime) addTime();
        if (content_.explorer) {
            addExploredTimeline(page_, *content_.explorer);
            addExploredOps(page_, *content_.explorer);
            page_.setData(explorerJson(*content_.explorer));
        }
        addFindings();
        addFiles();
        page_.paragraph("Written by etscope " ETSCOPE_VERSION ".");
        return std::move(page_);
    }

private:
    void addOp(const std::optional<Suspect>& suspect) {
        const OpRef op = suspect ? suspect->op : content_.subject;
        if (!op.exists()) return;
        const bool inReference = suspect && suspect->inReference;
        const Study& study = *(inReference ? diagnosis_.reference : diagnosis_.target);
        const Capture& capture = *study.capture;
        if (capture.kind != Capture::Kind::Dump) return;
        page_.heading(2, suspect && suspect->isSpread() ? "The op whose output shows it" : "The op");
        page_.paragraph(inReference ? opLabel(capture, op) + " of the reference." : opTitle(diagnosis_, op) + ".");
        page_.table(opFactsTable(study, suspect ? soleOpOf(capture, *suspect).value_or(op) : op));
        if (!suspect || !suspect->tensors.diff.compared() || suspect->tensors.diff.maxAbs == 0) return;
        const TensorPair& tensors = suspect->tensors;
        page_.paragraph(fmt::format("The fault shows in a {}tensor of {}, whose SNR is {}. Its largest error is {}.",
                                    tensors.target.isSimulated() ? "simulated " : "", tensors.target.describe(),
                                    formatSnr(tensors.diff), worstElementSentence(tensors)));
    }

    void addCommands(bool hasSuspect) {
        page_.heading(2, "To reproduce");
        if (content_.hasReproducer && hasSuspect) {
            page_.paragraph(
                "This needs only Python and NumPy, and exits with 1 where it shows the fault. The op's tensors lie "
                "beside it as .npy files, and op.json has its arguments.");
            page_.code("python3 reproducer/reproduce.py");
        }
        page_.paragraph(content_.hasCaptures ? "The captures are in this report's ZIP, and etscope opens that as this "
                                               "comparison. The author's command was:"
                                             : "With etscope and the author's captures, which are listed under Files:");
        const CaptureRequest& request = target_.request;
        const bool isChecked =
            diagnosis_.ran() || !request.inputs.empty() || !request.log.empty() || !request.runtimes.empty();
        page_.code(isChecked ? reproducingCommand(diagnosis_, content_.strip)
                             : "etscope" + operands(diagnosis_, content_.strip));
    }

    void addLine(const Source* source) {
        if (const SourceFrame* frame = source && !content_.strip ? source->userFrame() : nullptr)
            page_.code(frame->location() + "\n" + frame->text);
    }

    void addStages() {
        if (!diagnosis_.checkedAStage()) return;
        Table table{{"Stage", "Status", "Reason"}};
        for (const StageCheck& check : diagnosis_.stages)
            table.rows.push_back({std::string(nameOf(check.stage)), std::string(nameOf(check.status)), check.reason});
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
        if (std::ranges::none_of(target_.runs, &Run::hasValues)) return;
        Table table{{"Partition", "A simulation of its ops"}};
        for (const PartitionCheck& check : diagnosis_.partitions()) {
            if (table.rows.size() < 12 && (diagnosis_.partitions().size() <= 12 || check.agrees != true))
                table.rows.push_back({opLabel(target_, check.op), !check.agrees ? "could not be made: " + check.reason
                                                                  : *check.agrees
                                                                      ? "gives the device's outputs"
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

    void addEnvironment() {
        page_.heading(2, "Device and runtime");
        page_.table(environmentTable(diagnosis_));
        const Table kernels = kernelTable(diagnosis_, false);
        if (!kernels.rows.empty()) page_.heading(3, "XNNPACK ran other kernels");
        page_.table(kernels);
    }

    void addTime() {
        constexpr std::size_t mostChanges = 8;
        // A profile's changes go by layer, and take the place of those by instruction.
        const bool isByLayer = content_.profile && !content_.profile->changes.empty();
        for (const TimeComparison& time : diagnosis_.times) {
            if (isByLayer || std::isnan(time.whole.change)) continue;
            page_.heading(2, time.method < 0 || diagnosis_.times.size() == 1
                                 ? "Time"
                                 : "Time of " + target_.methods[time.method].name);
            page_.paragraph(fmt::format("A run went from {} to {}: {}.{}{}",
                                        formatTicks(time.whole.reference, target_.timeUnit),
                                        formatTicks(time.whole.target, target_.timeUnit), describe(time.whole),
                                        target_.knowsTimeUnit() ? "" : " The time unit is assumed.",
                                        time.logsTensors ? " Runs that log tensors are slower than real ones." : ""));
            page_.table(timeChangeTable(diagnosis_, time, mostChanges, true));
        }
        if (!content_.profile) return;
        for (const TimeProfile& profile : content_.profile->profiles) {
            if (!profile.layers.empty()) addProfile(*content_.profile, profile);
        }
    }

    void addLayers(Section layers) {
        constexpr std::size_t mostLayers = 12;
        const std::size_t all = layers.table.rows.size();
        layers.table.rows.resize(std::min(all, mostLayers));
        page_.table(layers.table);
        if (all > mostLayers) page_.paragraph(fmt::format("These are the first {} of {} layers.", mostLayers, all));
    }

    void addProfile(const ProfileReport& report, const TimeProfile& profile) {
        constexpr std::size_t mostAdvice = 3;
        const ProfileChange* change = report.changeOf(profile);
        const std::string of = report.profiles.size() > 1 && !profile.name.empty() ? " of " + profile.name : "";
        page_.heading(2, change ? "Time" + of + " by layer" : "Where the time" + of + " goes");
        page_.paragraph(profileHeadline(profile, change) + " " + join(profileNotes(profile, *report.target), " "));
        addLayers(change ? changeSection(*change) : layerSection(profile, profile.basis));
        for (const SpeedAdvice& advice : std::span(profile.advice).first(std::min(profile.advice.size(), mostAdvice)))
            page_.paragraph(advice.message);
    }

    void addFindings() {
        constexpr int mostNotes = 3;
        Table table{{"Severity", "Code", "Finding"}};
        std::map<FindingCode, int> notes;
        for (const Finding& finding : content_.findings) {
            if (finding.severity == Severity::Note && ++notes[finding.code] > mostNotes) continue;
            const char* side = !finding.side || !diagnosis_.reference ? ""
                               : finding.side == Target               ? "Target: "
                                                                      : "Reference: ";
            table.rows.push_back({std::string(nameOf(finding.severity)), std::string(nameOf(finding.code)),
                                  side + joinSentences({finding.message, finding.fix})});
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
                table.rows.push_back({side, std::string(role), printable(path.string()),
                                      hash == content_.hashes.end() ? "" : hash->second});
            }
        }
        page_.heading(2, "Files");
        page_.table(table);
    }

    const Diagnosis& diagnosis_;
    const Capture& target_;
    const ReportContent& content_;
    ReportPage page_;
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

Censor censorOf(const Comparison& comparison, bool strip) {
    std::vector<std::pair<std::string, std::string>> devices;
    for (const auto& side : sidesOf(comparison)) {
        const std::string name = side.second->runFacts ? side.second->runFacts->machine.device : "";
        if (!name.starts_with("ssh:") && !name.starts_with("adb:")) continue;
        const std::size_t colon = name.find(':');
        const std::string host = name.substr((contains(name, "@") ? name.rfind('@') : colon) + 1);
        devices.emplace_back(name, name.substr(0, colon) + (strip ? "" : ":" + host));
    }
    return [devices, withoutFolders = folderFilterOf(comparison, strip)](std::string text) {
        for (const auto& [name, shown] : devices) boost::replace_all(text, name, shown);
        return withoutFolders(std::move(text));
    };
}

std::optional<Suspect> reportedSuspect(const Diagnosis& diagnosis, const MarkedOp& marked) {
    const auto isMarked = [&](const Suspect& suspect) {
        const Capture& target = *diagnosis.target->capture;
        return !marked.op.exists() || (marked.side == Target && suspect.op.id(target) == marked.op.id(target));
    };
    if (const auto found = std::ranges::find_if(diagnosis.suspects, isMarked); found != diagnosis.suspects.end()) {
        Suspect suspect = *found;
        suspect.inReference = suspect.inReference && suspect.twin.exists();
        if (suspect.inReference) suspect.op = suspect.twin;
        return suspect;
    }
    if (!marked.op.exists()) return std::nullopt;
    return Suspect{
        .op = marked.op,
        .basis = diagnosis.kind == Comparison::Kind::Replay ? Suspect::Basis::Replay : Suspect::Basis::Growth,
        .cause = {.evidence = marked.reason},
        .tensors = marked.tensors ? *marked.tensors : TensorPair(),
        .inReference = marked.side == Reference};
}

ReportPage composeReport(const Diagnosis& diagnosis, const ReportContent& content) {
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
