#include "app/cli/commands.h"

#include <iostream>

#include "core/analysis/health/health.h"
#include "core/base/error.h"
#include "core/base/parallel.h"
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

int check(const Arguments& arguments) {
    std::array<StudyHandle, 2> sides;
    const std::array requests = {&arguments.reference, &arguments.target};
    parallelFor(2, [&](std::size_t side) {
        if (*requests[side]) sides[side] = openStudy(**requests[side]);
    });
    const Comparison result = arguments.command == Command::Compare  ? compare(sides[0], sides[1], arguments.options)
                              : arguments.command == Command::Verify ? verify(sides[1], arguments.options)
                                                                     : replay(sides[1], arguments.options, sides[0]);
    const std::vector<Path> saved =
        arguments.saveTensors.empty() ? std::vector<Path>() : saveFailingTensors(result, arguments.saveTensors);
    std::cout << (arguments.json  ? comparisonJson(result)
                  : arguments.csv ? comparisonCsv(result)
                                  : comparisonText(result, arguments.all));
    if (!arguments.saveTensors.empty() && !arguments.json && !arguments.csv) {
        std::cout << (saved.empty() ? "\nNothing failed, so no tensors were saved.\n" : "\nSaved\n");
        for (const Path& path : saved) std::cout << "  " << path.string() << '\n';
    }
    return finish(result.shortfall(), result.verdict() == Verdict::Pass ? exitPassed : exitFailed);
}

}  // namespace

int runCommand(const Arguments& arguments) {
    return arguments.command == Command::Info  ? info(arguments)
           : arguments.command == Command::Ops ? ops(arguments)
                                               : check(arguments);
}

}  // namespace etscope
