#include "app/gui/panels/details_panel.h"

#include <fmt/core.h>

#include "core/backends/xnnpack/xnnpack_kernels.h"
#include "core/base/text.h"
#include "core/report/bug_report.h"
#include "core/report/run_report.h"
#include "core/report/wording.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

/// The most ops that one field of the details links to.
constexpr int mostLinkedOps = 24;
constexpr int shownScaleDigits = 4;

QString runLink(RunId run) {
    return link(QString("show-run:%1").arg(int{run}), QObject::tr("run %1").arg(int{run}));
}

void addFigures(Sheet& sheet, const Selection& selection) {
    const TensorPair& pair = *selection.figures;
    const Diagnosis& diagnosis = selection.document->diagnosis;
    const bool suggestsLimit = !diagnosis.hasKnownFault();
    const bool namesRun = diagnosis.runs.size() > 1 && !selection.op().weight;
    const TensorDiff& diff = pair.diff;
    sheet.heading(
        QObject::tr("Error") + (namesRun ? QObject::tr(" in run %1").arg(int{selection.runs[Target]}) : QString()) +
        (pair.target.isSimulated() || pair.reference.isSimulated() ? QObject::tr(", as simulated") : QString()));
    sheet.paragraph(escaped(diffSentence(pair)));
    if (!diff.compared()) return;
    const auto at = [&](std::int64_t position) {
        return position < 0 ? "" : " at " + formatList(unravel(position, pair.target.shape()));
    };
    sheet.field("SNR", formatSnr(diff) + (diff.nonFiniteMismatches > 0
                                              ? fmt::format("; {} dB where finite", formatNumber(diff.finiteSnrDb))
                                              : ""));
    if (diff.maxAbs == 0 && diff.passes()) return;
    sheet.field("Max abs", formatNumber(diff.maxAbs) + at(diff.maxAbsAt));
    if (pair.step > 0)
        sheet.field("That is", fmt::format("{} times the quantisation step of {}",
                                           formatNumber(diff.maxAbs / pair.step), formatNumber(pair.step)));
    sheet.field("Max rel", formatNumber(diff.maxRel) + at(diff.maxRelAt));
    sheet.field("Mean", fmt::format("{} abs, {} rel", formatNumber(diff.meanAbs), formatNumber(diff.meanRel)));
    sheet.field("MSE, L1", fmt::format("{}, {}", formatNumber(diff.mse), formatNumber(diff.l1)));
    constexpr int cosineDigits = 7;
    sheet.field("Cosine", formatNumber(diff.cosine, cosineDigits));
    if (diff.referenceNans + diff.targetNans > 0)
        sheet.field("NaN", fmt::format("{} in the reference, {} in the target", diff.referenceNans, diff.targetNans));
    if (diff.referenceInfs + diff.targetInfs > 0)
        sheet.field("Inf", fmt::format("{} in the reference, {} in the target", diff.referenceInfs, diff.targetInfs));
    if (suggestsLimit && !diff.passes() && std::isfinite(diff.passingAtol))
        sheet.field("Passes at", "atol " + formatTolerance(diff.passingAtol));
}

void addContext(Sheet& sheet, const Selection& selection) {
    const Document& document = *selection.document;
    const OpRows& rows = document.rows;
    const OpRow& row = selection.op();
    const auto links = [&](const std::vector<int>& others) {
        QStringList parts;
        for (const int other : std::span(others).first(std::min<std::size_t>(others.size(), mostLinkedOps)))
            parts << rowLink(rows, other);
        return parts.join(", ");
    };
    sheet.heading(QObject::tr("In the model"));
    sheet.field(QObject::tr("Partition"), rowLink(rows, row.partition));
    sheet.field("Node", row.node);
    sheet.field(QObject::tr("Reads"), links(selection.producers));
    sheet.field(QObject::tr("Feeds"), links(selection.consumers));
    if (row.kind == OpRow::Kind::Op && rows.capture(Reference)) {
        const QString change = row.node.empty()
                                   ? "<br>" + (row.pair ? link("unmatch", QObject::tr("unmatch")) + " · " : QString()) +
                                         link("match", QObject::tr("match by hand"))
                                   : QString();
        if (row.pair) {
            sheet.field(QObject::tr("Matches"),
                        escaped(opLabel(*rows.capture(Reference), row.ops[Reference])) +
                            QObject::tr(" of the reference, by ") + escaped(describe(row.pair->basis)) +
                            (row.pair->folded ? QObject::tr(", with a batch norm folded in") : QString()) + change);
        } else {
            sheet.field(QObject::tr("Matches"), QObject::tr("nothing that has a tensor") + change);
        }
    }
    for (const Side side : bothSides) {
        if (!document.sides[side] || !selection.runs[side] || !document.ran()) continue;
        const Run& run = rows.capture(side)->runs[selection.runs[side]];
        const MethodInfo* method = rows.capture(side)->methodOf(run);
        const CaseChoice& choice = document.sides[side]->study->cases[selection.runs[side]];
        // Of runs that were only timed, the figures are those of all.
        if (run.hasValues())
            sheet.field(
                side == Reference ? "Reference" : "Target",
                fmt::format("run {}{}{}{}", static_cast<int>(selection.runs[side]), method ? " of " + method->name : "",
                            run.methodGuessed ? " (a guess)" : "", choice.index ? ", " + describe(choice) : ""));
        sheet.field(side == Reference ? "Its device" : "Device", deviceLabel(*rows.capture(side)));
        if (row.ops[side].exists())
            sheet.field(side == Reference ? "Its kernel" : "Kernel",
                        kernelOf(document.sides[side]->artifacts.work, row.ops[side].id(*rows.capture(side))));
    }
    sheet.field("Memory", selection.placement);
}

void addQuantisation(Sheet& sheet, const TensorChoice& choice) {
    const auto& parameters = choice.tensors.target.quantisation();
    if (!choice.clipping && !parameters) return;
    sheet.heading(QObject::tr("Quantisation"));
    if (const std::optional<Clipping>& clipping = choice.clipping) {
        sheet.field("Scale", formatNumber(clipping->step, shownScaleDigits));
        sheet.field("Allows", fmt::format("{} to {}", formatNumber(clipping->low), formatNumber(clipping->high)));
    } else {
        sheet.field("Scale", parameters->scales.size() == 1
                                 ? formatNumber(parameters->scales[0], shownScaleDigits)
                                 : fmt::format("{} scales; the largest is {}", parameters->scales.size(),
                                               formatNumber(parameters->largestScale())));
    }
}

void addPartition(Sheet& sheet, const Selection& selection) {
    const OpRows& rows = selection.document->rows;
    const OpRow& row = selection.op();
    const PartitionCheck* check = row.partition >= 0 ? rows[row.partition].check : row.check;
    if (row.opsInside == 0 && selection.whyOpaque.empty() && !selection.foldedAway && !check) return;
    sheet.heading(row.partition >= 0 ? QObject::tr("Its partition") : QObject::tr("Inside the partition"));
    if (row.opsInside > 0)
        sheet.paragraph(escaped(counted(row.opsInside, "op")) + QObject::tr(" on %1, from ").arg(escaped(row.backend)) +
                        rowLink(rows, selection.row + 1) + ".");
    if (!selection.whyOpaque.empty()) sheet.paragraph(QObject::tr("Not known: ") + escaped(selection.whyOpaque) + ".");
    if (selection.foldedAway)
        sheet.paragraph(
            QObject::tr("The compiled graph has no such op: the backend folded it into another, or left it out."));
    if (!check) return;
    const QString closeness = escaped(formatNumber(snrAt(check->relativeError)));
    sheet.paragraph(
        !check->agrees ? QObject::tr("It could not be simulated: ") + escaped(check->reason) + "."
        : *check->agrees
            ? QObject::tr(
                  "A simulation of its ops gives the device's outputs, so the backend does what the graph says.")
            : coloured(QObject::tr("A simulation of its ops does not give the device's outputs (%1 dB), so the "
                                   "simulated tensors show what the graph says, not what the backend did.")
                           .arg(closeness),
                       theme().warning));
}

}  // namespace

DetailsPanel::DetailsPanel(Session& session) : TextPanel(session, tr("Details")) {
    connect(&session, &Session::selectionChanged, this, &TextPanel::refresh);
    connect(&session, &Session::conclusionChanged, this, &TextPanel::refresh);
}

QString DetailsPanel::compose() const {
    if (!session_.selection()) return {};
    const Selection& selection = *session_.selection();
    const OpRow& row = selection.op();
    Sheet sheet;
    sheet.block("<p style='margin:0;font-size:large;font-weight:600'>" + escaped(row.label()) + "</p>");
    const Capture& capture = *selection.document->rows.capture(row.side());
    QStringList about;
    if (row.kind == OpRow::Kind::Op) about << escaped(nameOf(capture, row.ops[row.side()]));
    // The first tensor may be a weight, a cache, or for a suspect inside a partition the partition's.
    const auto own = std::ranges::find_if(selection.tensors, [&](const TensorChoice& choice) {
        return row.kind != OpRow::Kind::Op ||
               (choice.name.starts_with("output") && !choice.name.starts_with("output of the partition"));
    });
    if (own != selection.tensors.end() && own->tensors.target.isKnown())
        about << escaped(own->tensors.target.describe()) +
                     (own->tensors.target.isSimulated() ? tr(", simulated") : QString());
    if (!placeOf(row.source).empty()) about << link("source", escaped(placeOf(row.source)));
    sheet.paragraph(coloured(about.join("<br>"), theme().faint));
    if (const Suspect* suspect = selection.suspect) {
        const QString lead = suspect->isSpread() ? tr("The error shows here: ") : tr("Suspect: ");
        sheet.heading(coloured(lead + escaped(nameOf(suspect->cause.kind)), theme().fail));
        QString evidence = toQt(suspect->cause.evidence);
        if (!evidence.isEmpty()) evidence = evidence.left(1).toUpper() + evidence.mid(1) + ". ";
        sheet.paragraph(evidence.toHtmlEscaped() + escaped(evidenceSentence(*suspect)));
        if (suspect->op.run != selection.runs[Target] && suspect->basis != Suspect::Basis::Simulation)
            sheet.paragraph(coloured(tr("Those figures are of %1.").arg(runLink(suspect->op.run)), theme().faint));
        if (suspect->cause.cure) sheet.paragraph(escaped(cureSentence(suspect->cause)));
        QStringList candidates;
        for (const OpRef op : suspect->candidates) {
            const int at = selection.document->rows.find(Target, op);
            if (at >= 0 && candidates.size() < mostLinkedOps)
                candidates << link("row:" + QString::number(at), escaped(selection.document->rows[at].name));
        }
        sheet.field(tr("Candidates"),
                    candidates.join(", ") + (std::ssize(suspect->candidates) > mostLinkedOps ? ", …" : ""));
    }
    if (row.candidate)
        sheet.paragraph(
            coloured(tr("Its partition is wrong, and this op is among those that can be why."), theme().warning));
    if (row.key == session_.conclusion().suspect) {
        sheet.heading(coloured(tr("Your suspect"), theme().fail));
        sheet.paragraph(escaped(session_.conclusion().reason) + " " + link("mark", tr("edit")) + " · " +
                        link("unmark", tr("unmark")));
    } else if (row.ops[row.side()].exists()) {
        sheet.paragraph(link("mark", tr("Mark as the suspect…")));
    }
    const Document& open = *selection.document;
    for (const Ruling::OpVerdict& ruled : open.ruling ? open.ruling->ops : std::vector<Ruling::OpVerdict>()) {
        if (open.rows.find(Target, ruled.op) != selection.row) continue;
        sheet.heading(tr("Rule: ") +
                      escaped(ruled.verdict ? nameOf(*ruled.verdict) : nameOf(open.rules.rules[ruled.rule].action)));
        sheet.paragraph(escaped(open.rules.rules[ruled.rule].reason + " " + open.rules.rules[ruled.rule].link));
    }
    if (row.ops[Target].exists() && (row.suspect || (row.tensors && row.tensors->diff.fails())))
        sheet.paragraph(link("rule", tr("Add a rule for this op…")));
    if (const auto links = row.kind == OpRow::Kind::Op
                               ? open.sides[row.side()]->artifacts.linksOf(capture.runs[row.ops[row.side()].run].method,
                                                                           row.instruction)
                               : std::vector<const ArtifactLink*>();
        !links.empty())
        sheet.paragraph(link("artifacts", escaped(counted(std::ssize(links), "artifact")) + tr(" of this op")));
    if (row.skipped)
        sheet.paragraph(tr("Not replayed, so not known to be healthy: ") + advised(row.skipped->reason) + ".");
    if (row.weight && row.weight->change == "folded")
        sheet.paragraph(tr("One side has a batch norm folded into this weight, so the two are meant to differ."));
    if (selection.figures) addFigures(sheet, selection);
    if (selection.output && selection.output->isScores())
        sheet.field("As scores", agreementSentence(*selection.output->agreement));
    if (row.tensors && !row.weight && row.ops[Target].run != selection.runs[Target])
        sheet.field(tr("At worst"),
                    tr("%1, in %2").arg(escaped(formatSnr(row.tensors->diff)), runLink(row.ops[Target].run)));
    if (row.weight) sheet.field("Change", row.weight->change);
    if (!selection.tensors.empty()) addQuantisation(sheet, selection.tensors[0]);
    addPartition(sheet, selection);
    addContext(sheet, selection);
    constexpr std::size_t mostArgumentsShown = 60;
    if (!selection.arguments.empty()) sheet.heading(tr("Arguments"));
    for (const auto& [name, text] :
         std::span(selection.arguments).first(std::min(selection.arguments.size(), mostArgumentsShown)))
        sheet.field(escaped(name), escaped(text));
    return sheet.finish();
}

NotesPanel::NotesPanel(Session& /*session*/) {
    setAccessibleName(tr("Notes"));
    setPlaceholderText(tr("Notes are saved with the workspace, and go into the report."));
    setFrameShape(QFrame::NoFrame);
    setTabChangesFocus(true);
}

FindingsPanel::FindingsPanel(Session& session) : TextPanel(session, tr("Findings")) {
    connect(&session, &Session::documentChanged, this, [this] {
        const Findings& findings = session_.document()->findings;
        setWindowTitle(findings.empty() || findings[0].severity == Severity::Note ? tr("Findings") : tr("Findings ⚠"));
        refresh();
    });
}

QString FindingsPanel::compose() const {
    constexpr std::size_t mostSuspectsShown = 20;
    constexpr std::size_t mostRunsNamed = 8;
    const Document& open = *session_.document();
    const Diagnosis& comparison = open.diagnosis;
    const FolderFilter withoutFolders = folderFilterOf(comparison);
    Sheet sheet;
    for (const Suspect& suspect :
         std::span(comparison.suspects).first(std::min(comparison.suspects.size(), mostSuspectsShown))) {
        const int row = open.rows.find(Target, suspect.op);
        sheet.heading(coloured(tr("Suspect "), theme().fail) +
                      (row < 0 ? QString()
                               : link("worst:" + QString::number(row), escaped(suspectLabel(open.target(), suspect)))));
        sheet.paragraph(escaped(std::string(nameOf(suspect.cause.kind)) + ": " + suspect.cause.evidence + ". " +
                                cureSentence(suspect.cause)));
    }
    for (const Finding& finding : open.findings) {
        const QColor colour = finding.severity == Severity::Error     ? theme().fail
                              : finding.severity == Severity::Warning ? theme().warning
                                                                      : theme().faint;
        QString title = coloured(escaped(nameOf(finding.code)), colour);
        if (finding.side && open.sides[Reference])
            title += " " + coloured(escaped(open.rows.capture(*finding.side)->label), theme().ofSide(*finding.side));
        const int row = open.rowOf(finding);
        sheet.heading(row < 0 ? title : title + " " + rowLink(open.rows, row));
        sheet.paragraph(advised(withoutFolders(finding.message), finding.side.value_or(Target)) + " " +
                        coloured(advised(withoutFolders(finding.fix), finding.side.value_or(Target)), theme().faint));
    }
    if (comparison.checkedAStage()) sheet.heading(tr("Stages"));
    for (const StageCheck& check : comparison.checkedAStage() ? comparison.stages : std::vector<StageCheck>())
        sheet.field(escaped(nameOf(check.stage)), advised(withoutFolders(check.reason)));
    if (comparison.reference) sheet.heading(tr("Coverage"));
    for (const Side side : bothSides) {
        if (!comparison.reference) break;
        std::vector<std::string> runs;
        for (const int run : comparison.unpairedRuns[side]) runs.push_back(std::to_string(run));
        sheet.field(
            side == Reference ? "Reference" : "Target",
            fmt::format("{} of {} matched{}", comparison.opCounts[side] - std::ssize(comparison.unmatched[side]),
                        counted(comparison.opCounts[side], "op"),
                        runs.empty() ? "" : "; runs with no pair: " + joinSome(runs, mostRunsNamed)));
    }
    const QString html = sheet.finish();
    return html.isEmpty() ? tr("Nothing to report.") : html;
}

}  // namespace etscope
