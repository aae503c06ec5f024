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
#include "core/report/report_commands.h"
#include "core/report/report_facts.h"
#include "core/report/text_report.h"
#include "core/report/tokens_report.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

/// A quantiser is judged over all runs together.
RunId evidenceRunOf(const Suspect& suspect) {
    return suspect.basis == Suspect::Basis::Simulation ? RunId() : suspect.op.run;
}

class Composer {
public:
    Composer(const Diagnosis& diagnosis, const ReportContent& content)
        : diagnosis_(diagnosis),
          target_(*diagnosis.target->capture),
          content_(content),
          page_(fmt::format("{}: {}{}", content.word, target_.label,
                            content.reference.empty() ? "" : " against " + content.reference),
                censorOf(diagnosis, content.strip)) {}

    ReportPage compose() {
        page_.paragraph(joinSentences({content_.sentence, runsSentence()}));
        page_.paragraph(content_.notes);
        addStages();
        addEnvironment();
        addMarked();
        addSuspects();
        // With no op to blame for wrong values, a report that has a profile is about speed.
        const bool leadsWithTime = content_.profile && !content_.fault;
        if (leadsWithTime) addTime();
        addSections(2, content_.traceTotals);
        addOp();
        addCommands();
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
    /// Which runs the report's figures are of, where there are several.
    std::string runsSentence() const {
        if (!content_.fault || target_.runs.size() < 2) return {};
        const ReportedFault& fault = *content_.fault;
        return fmt::format("{}The op and its tensor are shown in run {}{}.",
                           fault.evidenceRun ? "" : "The quantiser's figures are over all the simulated runs. ",
                           int{fault.suspect.op.run}, fault.suspect.inReference ? " of the reference" : "");
    }

    void addOp() {
        const Suspect* suspect = content_.fault ? &content_.fault->suspect : nullptr;
        const OpRef op = suspect ? suspect->op : content_.subject;
        if (!op.exists()) return;
        const bool inReference = suspect && suspect->inReference;
        const Study& study = *(inReference ? diagnosis_.reference : diagnosis_.target);
        const Capture& capture = *study.capture;
        if (capture.kind != Capture::Kind::Dump) return;
        page_.heading(2, suspect && suspect->isSpread() ? "The op whose output shows it" : "The op");
        page_.paragraph(inReference ? opLabel(capture, op) + " of the reference." : opTitle(diagnosis_, op) + ".");
        page_.table(opFactsTable(study, suspect ? soleOpOf(capture, *suspect).value_or(op) : op));
        if (content_.fault) addDamage(*content_.fault);
        addSections(3, content_.opFigures);
    }

    void addDamage(const ReportedFault& fault) {
        const TensorPair& tensors = fault.shown;
        if (!tensors.diff.compared() || tensors.diff.maxAbs == 0) return;
        page_.paragraph(
            fmt::format("In run {} the fault shows in a {}tensor of {}, whose SNR{} is {}. Its largest error is {}.",
                        int{fault.suspect.op.run}, tensors.target.isSimulated() ? "simulated " : "",
                        tensors.target.describe(), fault.against.empty() ? "" : " against " + fault.against,
                        formatSnr(tensors.diff), worstElementSentence(tensors)));
    }

    void addSections(int level, const std::vector<Section>& sections) {
        constexpr std::size_t longestCell = 60;
        for (Section section : sections) {
            for (TableRow& row : section.table.rows) {
                for (TableCell& cell : row) cell.text = elided(cell.text, longestCell);
            }
            page_.heading(level, section.title);
            page_.paragraph(section.note);
            addFirstRows(std::move(section.table), "rows");
        }
    }

    void addCommands() {
        page_.heading(2, "To reproduce");
        if (content_.hasReproducer && content_.fault) {
            page_.paragraph(fmt::format(
                "This needs only Python and NumPy, and exits with 1 where it shows the fault. The op's tensors of run "
                "{} lie beside it as .npy files, and op.json has its arguments.",
                int{content_.fault->suspect.op.run}));
            page_.code("python3 reproducer/reproduce.py");
        }
        page_.paragraph(content_.hasCaptures ? "The captures are in this report's ZIP, and etscope opens that as this "
                                               "comparison. With the captures in folders, this gives the same result:"
                                             : "With etscope and the author's captures, which are listed under Files:");
        const CaptureRequest& request = target_.request;
        const bool isChecked =
            diagnosis_.ran() || !request.inputs.empty() || !request.log.empty() || !request.runtimes.empty();
        std::vector<std::string> commands;
        if (!content_.isTiming) {
            commands.push_back(isChecked ? reproducingCommand(diagnosis_, content_.strip)
                                         : openingCommand(diagnosis_, content_.strip));
        }
        if (const auto& profile = content_.profile; content_.isTiming || (profile && diagnosis_.ran()))
            commands.push_back(profilingCommand(diagnosis_, profile && !profile->changes.empty(), content_.strip));
        page_.code(join(commands, "\n"));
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
        const bool isMeasured = marked.tensors && marked.tensors->diff.compared();
        page_.paragraph(fmt::format(
            "{}{}.{}", withPlace(opLabel(capture, marked.op), source), marked.side == Target ? "" : " of the reference",
            isMeasured ? fmt::format(" Its SNR is {}{}{}.", formatSnr(marked.tensors->diff),
                                     target_.runs.size() > 1 ? " in its worst run" : "",
                                     marked.tensors->target.isSimulated() ? ", as simulated" : "")
                       : ""));
        if (!trimmed(marked.reason).empty()) page_.paragraph(marked.reason);
        addLine(source);
    }

    void addSuspects() {
        constexpr std::size_t mostSuspects = 10;
        constexpr std::size_t listedCandidates = 30;
        if (diagnosis_.suspects.empty()) return;
        page_.heading(2, diagnosis_.suspects.size() == 1 ? "Suspect" : "Suspects");
        Table table{{"Op", "Name", "Where", ">Run", "Cause", "Evidence"}};
        for (const Suspect& suspect :
             std::span(diagnosis_.suspects).first(std::min(diagnosis_.suspects.size(), mostSuspects))) {
            const Source source = suspectSource(diagnosis_, suspect);
            const bool isNamed = !suspect.isSpread();
            const RunId run = evidenceRunOf(suspect);
            table.rows.push_back({isNamed ? OpAddress::of(target_, suspect.op.id(target_)).text() : "not known",
                                  isNamed ? nameOf(target_, suspect.op) : "", placeOf(&source),
                                  run ? std::to_string(run) : "all", std::string(nameOf(suspect.cause.kind)),
                                  suspect.cause.evidence});
        }
        page_.table(table);
        if (const auto more = std::ssize(diagnosis_.suspects) - std::ssize(table.rows); more > 0)
            page_.paragraph(fmt::format("The table leaves out {}.", counted(more, "further suspect")));
        page_.paragraph(evidenceSentence(diagnosis_.suspects[0]));
        const Suspect& first = diagnosis_.suspects[0];
        if (first.cause.cure) page_.paragraph(cureSentence(first.cause));
        const Source source = suspectSource(diagnosis_, first);
        addLine(&source);
        Table candidates{{"Candidate", "Name", "Where"}};
        for (const OpRef op : std::span(first.candidates).first(std::min(first.candidates.size(), listedCandidates))) {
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
        constexpr std::size_t mostRows = 12;
        if (std::ranges::none_of(target_.runs, &Run::hasValues)) return;
        Table table{{"Partition", "A simulation of its ops"}};
        const auto outcomeOf = [](const PartitionCheck& check) -> std::string {
            if (!check.agrees) return "could not be made: " + check.reason;
            return *check.agrees ? "gives the device's outputs" : "does not give the device's outputs";
        };
        const bool listsAll = diagnosis_.partitions().size() <= mostRows;
        for (const PartitionCheck& check : diagnosis_.partitions()) {
            if (table.rows.size() < mostRows && (listsAll || check.agrees != true))
                table.rows.push_back({opLabel(target_, check.op), outcomeOf(check)});
        }
        if (table.rows.empty()) return;
        page_.heading(2, "Partitions");
        page_.paragraph("Tensors inside a partition are simulated, unless they were tapped.");
        page_.table(table);
    }

    void addTokens() {
        constexpr std::size_t mostRows = 16;
        const Generation generation(diagnosis_, diagnosis_.suspectRun());
        if (generation.steps.empty()) return;
        page_.heading(2, "By token");
        page_.paragraph(generationSentence(diagnosis_, generation));
        const Table table = stepTable(diagnosis_, generation, mostRows);
        page_.table(table);
        if (table.rows.size() < generation.steps.size())
            page_.paragraph(fmt::format("These are {} of the {} steps.", table.rows.size(), generation.steps.size()));
    }

    void addQuantisation() {
        constexpr std::size_t mostRows = 12;
        if (!content_.quantisation || content_.quantisation->layers.empty()) return;
        const QuantReport& report = *content_.quantisation;
        page_.heading(2, "Quantisation");
        page_.paragraph(
            joinSentences({content_.quantisersDissent ? "" : quantHeadline(report), agreementSentence(report)}));
        Table table = quantTable(report);
        table.rows.resize(std::min(table.rows.size(), mostRows));
        page_.table(table);
        page_.paragraph(
            fmt::format("These are the costliest {} of {}. The gain is that of the outputs with the layer left in "
                        "float, and \"alone\" is their SNR with no other quantiser. {}",
                        table.rows.size(), counted(std::ssize(report.layers), "quantiser"), quantOrder));
    }

    void addOutputs() {
        constexpr std::size_t mostRows = 12;
        Table table{{">Run", ">Output", "Tensor", "Result", ">SNR", "Largest error"}};
        for (const bool failing : {true, false}) {
            for (const RunPair& pair : diagnosis_.runs) {
                for (const OutputPair& output : pair.outputs) {
                    const TensorPair& tensors = output.tensors;
                    if (tensors.diff.fails() != failing || table.rows.size() >= mostRows) continue;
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
        page_.table(environmentTable(diagnosis_, content_.tracedDevices));
        const Table kernels = kernelTable(diagnosis_, /*everything=*/false);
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
            page_.table(timeChangeTable(diagnosis_, time, mostChanges, /*everything=*/true));
        }
        if (!content_.profile) return;
        for (const TimeProfile& profile : content_.profile->profiles) {
            if (!profile.layers.empty()) addProfile(*content_.profile, profile);
        }
    }

    void addFirstRows(Table table, std::string_view what) {
        constexpr std::size_t mostRows = 16;
        const std::size_t all = table.rows.size();
        table.rows.resize(std::min(all, mostRows));
        page_.table(table);
        if (all > mostRows) page_.paragraph(fmt::format("These are the first {} of {} {}.", mostRows, all, what));
    }

    void addProfile(const ProfileReport& report, const TimeProfile& profile) {
        constexpr std::size_t mostAdvice = 3;
        const ProfileChange* change = report.changeOf(profile);
        const std::string of = report.profiles.size() > 1 && !profile.name.empty() ? " of " + profile.name : "";
        page_.heading(2, change ? "Time" + of + " by layer" : "Where the time" + of + " goes");
        page_.paragraph(profileHeadline(profile, change) + " " + join(profileNotes(profile, *report.target), " "));
        Table layers = (change ? changeSection(*change) : layerSection(profile, profile.basis)).table;
        if (target_.kind == Capture::Kind::Trace) page_.paragraph("Each time is the total of all of an op's calls.");
        addFirstRows(std::move(layers), "layers");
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

std::optional<ReportedFault> reportedFault(const Diagnosis& diagnosis, const MarkedOp& marked) {
    const auto isMarked = [&](const Suspect& suspect) {
        const Capture& target = *diagnosis.target->capture;
        return !marked.op.exists() || (marked.side == Target && suspect.op.id(target) == marked.op.id(target));
    };
    if (const auto found = std::ranges::find_if(diagnosis.suspects, isMarked); found != diagnosis.suspects.end()) {
        Suspect suspect = *found;
        suspect.inReference = suspect.inReference && suspect.twin.exists();
        if (suspect.inReference) suspect.op = suspect.twin;
        return ReportedFault{suspect, evidenceRunOf(suspect), suspect.tensors};
    }
    if (!marked.op.exists()) return std::nullopt;
    const Suspect suspect{
        .op = marked.op,
        .basis = diagnosis.kind == Comparison::Kind::Replay ? Suspect::Basis::Replay : Suspect::Basis::Growth,
        .cause = {.evidence = marked.reason},
        .tensors = marked.tensors ? *marked.tensors : TensorPair(),
        .inReference = marked.side == Reference};
    return ReportedFault{suspect, marked.op.run, suspect.tensors};
}

ReportPage composeReport(const Diagnosis& diagnosis, const ReportContent& content) {
    return Composer(diagnosis, content).compose();
}

}  // namespace etscope
