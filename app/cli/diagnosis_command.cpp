#include "app/cli/diagnosis_command.h"

#include <iostream>

#include "app/cli/progress_line.h"
#include "core/base/text.h"
#include "core/base/truncation.h"
#include "core/gate/gate_report.h"
#include "core/report/artifact_report.h"
#include "core/report/csv_report.h"
#include "core/report/json_report.h"
#include "core/report/save_tensors.h"
#include "core/report/text_report.h"
#include "core/session/analysis.h"
#include "core/session/workspace.h"

namespace etscope {
namespace {

/// The window holds a target against a capture, its bundle or replay. Quantisers are judged in the first two.
Setup shownAs(const Analysis& analysis) {
    Setup setup = analysis.setup;
    if (setup.kind != Comparison::Kind::Unquantised) return setup;
    const OpenedHandle& reference = analysis.sides[Reference];
    const bool bothRan = reference && !reference->study->capture->runs.empty() && analysis.diagnosis.ran();
    setup.kind = bothRan ? Comparison::Kind::Captures : Comparison::Kind::Bundled;
    return setup;
}

}  // namespace

void DiagnosisCommand::declareOutput(const Flags& flags) {
    declareJson(flags);
    declareAll(flags, all_);
    setup_.declareRun(flags);
    declareBudget(flags, setup_.options.budget);
    flags.path("--save-tensors", saveTensors_,
               "Write both sides of failing outputs and of suspects into this folder, as .npy");
    flags.path("--save-workspace", workspace_,
               "Write a workspace, from which the window, screenshot and report show the same");
}

int DiagnosisCommand::run() {
    const Setup wanted = setup();
    const bool ruled = !wanted.rules.empty();
    const MatrixFile file = rulesOf(wanted);
    if (const std::optional<Ruling> skip = skipOf(file.rules, file.subjectOf(wanted.target.path, setup_.subject))) {
        std::cout << (!json ? rulingText(*skip, file, nullptr) : jsonDocument([&](JsonWriter& out) {
            out.field("verdict", std::nullopt);
            out.field("passed", true);
            writeRuling(out, *skip, file, nullptr);
        }));
        return finish("");
    }
    const Analysis analysis = [&] {
        ProgressLine line;
        return analyse(wanted, {.rules = &file}, line.progress);
    }();
    requireWholeFiles();
    if (!workspace_.empty()) saveWorkspace(workspace_, {shownAs(analysis)});
    const Diagnosis& result = analysis.diagnosis;
    const Ruling& ruling = result.ruling;
    const Capture& target = *result.target->capture;
    const std::vector<Path> saved =
        saveTensors_.empty() ? std::vector<Path>() : saveFailingTensors(result, saveTensors_);
    const std::vector<Lead> leads = csv_ ? std::vector<Lead>() : leadsOf(result, {setup_.checkout});
    if (json) {
        std::cout << diagnosisJson(result, [&](JsonWriter& out) {
            if (ruled) writeRuling(out, ruling, file, &target);
            writeLeads(out, leads);
        });
    } else if (csv_) {
        std::cout << comparisonCsv(result);
    } else {
        if (ruled) std::cout << rulingText(ruling, file, &target) << "\nThe comparison itself: ";
        std::cout << diagnosisText(result, all_) << leadsText(leads);
        if (!saveTensors_.empty())
            std::cout << (saved.empty() ? "\nNothing failed, so no tensors were saved.\n" : "\nSaved\n");
        for (const Path& path : saved) std::cout << "  " << printable(path.string()) << '\n';
    }
    return finish(ruling.verdict == CellVerdict::Error ? result.shortfall : "",
                  isAccepted(ruling.verdict) ? exitPassed : exitFailed);
}

}  // namespace etscope
