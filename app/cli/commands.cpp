#include "app/cli/commands.h"

#include <iostream>

#include <algorithm>
#include "app/cli/progress_line.h"
#include "core/analysis/health/health.h"
#include "core/artifacts/lookup.h"
#include "core/base/error.h"
#include "core/base/parallel.h"
#include "core/base/process.h"
#include "core/base/text.h"
#include "core/capture/arm_test.h"
#include "core/gate/gate_report.h"
#include "core/report/artifact_report.h"
#include "core/report/csv_report.h"
#include "core/report/json_report.h"
#include "core/report/save_tensors.h"
#include "core/report/text_report.h"
#include "core/report/trace.h"

namespace etscope {
namespace {

using Command = Arguments::Command;

/// What could be read has been printed; this says why that was not all.
int finish(const std::string& shortfall, int status = exitPassed) {
    if (!std::cout.flush()) fail("The output cannot be written.");
    if (shortfall.empty()) return status;
    std::cerr << "etscope: " << shortfall << '\n';
    return exitUnusable;
}

std::string damageOf(const Capture& capture) {
    return capture.damage() ? capture.damage()->message : "";
}

int info(const Arguments& arguments) {
    const StudyHandle study = openStudy(*arguments.target);
    const Health health = checkHealth(*study);
    std::cout << (arguments.json ? infoJson(*study, health) : infoText(*study, health));
    return finish(damageOf(*study->capture));
}

int ops(const Arguments& arguments) {
    const CaptureHandle capture = loadCapture(*arguments.target);
    if (!capture->files.dump.empty() || !capture->program || !arguments.trace.empty()) capture->requireRuns();
    if (!arguments.trace.empty())
        writeFile(arguments.trace, [&](std::ostream& out) { writeTrace(out, {capture.get()}); });
    std::cout << (arguments.json ? opsJson(*capture) : arguments.csv ? opsCsv(*capture) : opsText(*capture));
    return finish(damageOf(*capture));
}

Comparison comparisonOf(Arguments arguments) {
    if (arguments.command == Command::Compare && !arguments.reference) {
        const auto test = findArmTest(*arguments.target, arguments.options.tolerance, arguments.swapped);
        if (!test)
            fail("{}: compare takes a reference and a target, or the folder of a failed Arm test, and this is none.",
                 arguments.target->path.string());
        arguments.reference = test->reference, arguments.target = test->target,
        arguments.options.tolerance = test->tolerance;
    }
    ProgressLine line;
    Progress& progress = line.progress;
    std::array<StudyHandle, 2> sides;
    const std::array requests = {&arguments.reference, &arguments.target};
    parallelFor(2, [&](std::size_t side) {
        if (!*requests[side]) return;
        sides[side] = arguments.command == Command::Compare
                          ? openSide(**requests[side], (*requests[1 - side])->path, progress)
                          : openStudy(**requests[side], progress);
    });
    return arguments.command == Command::Compare  ? compare(sides[0], sides[1], arguments.options, progress)
           : arguments.command == Command::Verify ? verify(sides[1], arguments.options, progress)
                                                  : replay(sides[1], arguments.options, sides[0], progress);
}

int check(Arguments arguments) {
    const bool ruled = !arguments.rules.empty();
    const MatrixFile file = ruled ? loadMatrixFile(arguments.rules, true) : MatrixFile();
    const Subject subject = file.subjectOf(arguments.target->path, arguments.subject);
    if (const std::optional<Ruling> skip = skipOf(file.rules, subject)) {
        std::cout << (!arguments.json ? rulingText(*skip, file, nullptr) : jsonDocument([&](JsonWriter& out) {
            out.field("verdict", std::nullopt);
            out.field("passed", true);
            writeRuling(out, *skip, file, nullptr);
        }));
        return finish("");
    }
    arguments.options.tolerance = file.toleranceOf(subject, arguments.options.tolerance);
    Comparison result = comparisonOf(arguments);
    const Ruling ruling = applyRules(result, file.rules, subject);
    const Capture& target = *result.target->capture;
    const std::vector<Path> saved =
        arguments.saveTensors.empty() ? std::vector<Path>() : saveFailingTensors(result, arguments.saveTensors);
    const std::vector<Lead> leads = arguments.csv ? std::vector<Lead>() : leadsOf(result, {arguments.checkout});
    if (arguments.json) {
        std::cout << comparisonJson(result, [&](JsonWriter& out) {
            out.field("passed", isAccepted(ruling.verdict));
            if (ruled) writeRuling(out, ruling, file, &target);
            writeLeads(out, leads);
        });
    } else if (arguments.csv) {
        std::cout << comparisonCsv(result);
    } else {
        if (ruled) std::cout << rulingText(ruling, file, &target) << "\nThe comparison itself: ";
        std::cout << comparisonText(result, arguments.all) << leadsText(leads);
        if (!arguments.saveTensors.empty())
            std::cout << (saved.empty() ? "\nNothing failed, so no tensors were saved.\n" : "\nSaved\n");
        for (const Path& path : saved) std::cout << "  " << path.string() << '\n';
    }
    return finish(result.shortfall(), isAccepted(ruling.verdict) ? exitPassed : exitFailed);
}

int artifacts(const Arguments& arguments) {
    const auto [found, capture, oneFile] = artifactsAt(*arguments.target, {arguments.checkout});
    ArtifactListing listing{found, arguments.op, !arguments.reference && (oneFile || arguments.op || arguments.all),
                            arguments.all};
    if (arguments.reference) {
        const Artifacts other = artifactsAt(*arguments.reference).artifacts;
        const auto layersIn = [](const Artifacts& side, const Path& path) {
            const auto tables = velaTablesOf(side);
            if (tables.size() != 1)
                fail("{}: there {} here. {}", path.string(),
                     tables.empty() ? "is no per-layer table of Vela's" : "are several per-layer tables",
                     tables.empty() ? "Give Vela --verbose-performance." : "Name one.");
            return *tables[0];
        };
        listing.comparisons = {
            compareVelaLayers(layersIn(other, arguments.reference->path), layersIn(found, arguments.target->path))};
    }
    std::cout << (arguments.json ? artifactsJson(listing) : artifactsText(listing));
    const auto damaged = std::ranges::find(found.findings, "damaged-artifact", &Finding::code);
    return finish(damaged == found.findings.end() ? "" : damaged->message);
}

int score(const Arguments& arguments) {
    const MatrixOptions& gate = arguments.matrix;
    if (!arguments.reference && (arguments.saveBaseline.empty() || gate.minScore || gate.failOnSlower))
        fail("A score takes a baseline and a target. To make a baseline of one capture, give --save FILE.");
    const Baseline target = loadBaseline(*arguments.target);
    const Score result = scoreOf(arguments.reference ? loadBaseline(*arguments.reference) : target, target);
    const std::string refusal = result.refusal(gate.minScore, gate.failOnSlower);
    const bool saves = !arguments.saveBaseline.empty() && refusal.empty();
    if (saves) saveBaseline(arguments.saveBaseline, target);
    if (arguments.json) {
        std::cout << scoreJson(result, refusal);
    } else {
        std::cout << (arguments.reference ? scoreText(result, refusal, arguments.all) : "")
                  << (arguments.saveBaseline.empty()
                          ? ""
                          : fmt::format("{} {}\n", saves ? "Saved" : "Did not save", arguments.saveBaseline.string()))
                  << (arguments.reference ? "" : findingsText(result.findings));
    }
    return finish("", refusal.empty() ? exitPassed : exitFailed);
}

int matrix(const Arguments& arguments) {
    MatrixOptions options = arguments.matrix;
    const bool terminal = errorsGoToTerminal();
    // A terminal gets one line that changes. A CI log gets a line for each cell, unless a script is reading.
    if (terminal || !arguments.json) {
        options.report = [terminal](const MatrixCell& cell, std::size_t done, std::size_t total) {
            const std::string line = fmt::format("[{}/{}] {} on {}: {}", done, total, cell.subject.model,
                                                 cell.subject.device, nameOf(cell.verdict));
            std::cerr << (!terminal ? line + "\n" : "\r\x1b[K" + (done < total ? line : ""));
        };
        if (options.execute) std::cerr << "Running the devices' commands\n";
    }
    const Matrix result = runMatrix(loadMatrixFile(arguments.rules), options);
    if (!arguments.junit.empty()) writeFile(arguments.junit, matrixJunit(result));
    if (!arguments.markdown.empty()) writeFile(arguments.markdown, matrixMarkdown(result));
    std::cout << (arguments.json ? matrixJson(result) : matrixText(result, arguments.all));
    const auto broken = std::ranges::find(result.cells, CellVerdict::Error, &MatrixCell::verdict);
    return finish(broken == result.cells.end()
                      ? ""
                      : fmt::format("{} on {}: {}", broken->subject.model, broken->subject.device, broken->summary),
                  result.verdict() == CellVerdict::Pass ? exitPassed : exitFailed);
}

}  // namespace

int runCommand(const Arguments& arguments) {
    switch (arguments.command) {
    case Command::Info: return info(arguments);
    case Command::Ops: return ops(arguments);
    case Command::Artifacts: return artifacts(arguments);
    case Command::Score: return score(arguments);
    case Command::Matrix: return matrix(arguments);
    default: return check(arguments);
    }
}

}  // namespace etscope
