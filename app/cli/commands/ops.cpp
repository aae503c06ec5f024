#include <iostream>

#include "app/cli/command.h"
#include "app/cli/setup_flags.h"
#include "core/report/ops_report.h"
#include "core/report/trace.h"

namespace etscope {
namespace {

class OpsCommand : public Command {
public:
    OpsCommand() : Command("ops", "Give each op's time over all runs, with its module and source line") {}

    void declare(const Flags& flags) override {
        declareJson(flags);
        flags.flag("--csv", csv_, "Print the table as CSV").excludes("--json");
        flags.path("--trace", trace_, "Also write the timeline as Chrome trace JSON, for Perfetto");
        setup_.declareRun(flags);
        setup_.declareCapture(flags);
    }

    int run() override {
        const CaptureHandle capture = loadCapture(setup_.target);
        if (!capture->files.dump.empty() || !capture->program || !trace_.empty()) capture->requireRuns();
        if (!trace_.empty()) writeFile(trace_, [&](std::ostream& out) { writeTrace(out, {capture.get()}); });
        std::cout << (json   ? opsJson(*capture, setup_.run)
                      : csv_ ? opsCsv(*capture, setup_.run)
                             : opsText(*capture, setup_.run));
        return finish(capture->damageToTimes() ? capture->damageToTimes()->message : "");
    }

private:
    SetupFlags setup_;
    bool csv_ = false;
    Path trace_;
};

}  // namespace

std::unique_ptr<Command> opsCommand() {
    return std::make_unique<OpsCommand>();
}

}  // namespace etscope
