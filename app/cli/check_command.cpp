#include "app/cli/check_command.h"

#include <iostream>

#include "app/cli/progress_line.h"
#include "core/base/text.h"
#include "core/gate/gate_report.h"
#include "core/report/artifact_report.h"
#include "core/report/csv_report.h"
#include "core/report/json_report.h"
#include "core/report/save_tensors.h"
#include "core/report/text_report.h"
#include "core/session/analysis.h"

namespace etscope {

void CheckCommand::declareOutput(const Flags& flags) {
    declareJson(flags);
    declareAll(flags, all_);
    setup_.declareRun(flags);
    flags.path("--save-tensors", saveTensors_,
               "Write both sides of failing outputs and of suspects into this folder, as .npy");
}

int CheckCommand::run() {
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
    const Comparison& result = analysis.comparison;
    const Ruling& ruling = analysis.ruling;
    const Capture& target = *result.target->capture;
    const std::vector<Path> saved =
        saveTensors_.empty() ? std::vector<Path>() : saveFailingTensors(result, saveTensors_);
    const std::vector<Lead> leads = csv_ ? std::vector<Lead>() : leadsOf(result, {setup_.checkout});
    if (json) {
        std::cout << comparisonJson(result, [&](JsonWriter& out) {
            out.field("passed", isAccepted(ruling.verdict));
            if (ruled) writeRuling(out, ruling, file, &target);
            writeLeads(out, leads);
        });
    } else if (csv_) {
        std::cout << comparisonCsv(result);
    } else {
        if (ruled) std::cout << rulingText(ruling, file, &target) << "\nThe comparison itself: ";
        std::cout << comparisonText(result, all_) << leadsText(leads);
        if (!saveTensors_.empty())
            std::cout << (saved.empty() ? "\nNothing failed, so no tensors were saved.\n" : "\nSaved\n");
        for (const Path& path : saved) std::cout << "  " << printable(path.string()) << '\n';
    }
    return finish(result.shortfall(), isAccepted(ruling.verdict) ? exitPassed : exitFailed);
}

}  // namespace etscope
