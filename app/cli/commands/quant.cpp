#include <iostream>

#include "app/cli/command.h"
#include "app/cli/progress_line.h"
#include "app/cli/setup_flags.h"
#include "core/report/quant_report.h"

namespace etscope {
namespace {

class QuantCommand : public Command {
public:
    QuantCommand() : Command("quant", "Rank a model's quantisers by what they cost, and say what to change") {}

    void declare(const Flags& flags) override {
        flags
            .oneOrTwo("CAPTURE", setup_.reference.path, setup_.target.path,
                      "The quantised capture or export; before it, a float one to judge its weights too")
            .required();
        declareJson(flags);
        declareAll(flags, all_);
        setup_.declareRun(flags);
        flags.amount("--target-snr", targetSnr_, "List the fewest modules to leave in float for this SNR, in dB");
        setup_.declareParts(flags, true);
    }

    int run() override {
        const QuantReport report = analysed();
        std::cout << (json ? quantJson(report) : quantText(report, all_));
        return finish(report.target->capture->whyDamaged(), report.suspects.empty() ? exitPassed : exitFailed);
    }

private:
    QuantReport analysed() const {
        ProgressLine line;
        const std::optional<CaptureRequest> reference = setup_.referenceRequest();
        const StudyHandle floats = reference ? openStudy(*reference, line.progress) : nullptr;
        QuantReport report = analyseQuantisation(floats, openStudy(setup_.target, line.progress),
                                                 {true, setup_.run, targetSnr_}, line.progress);
        const Findings& ofFiles = report.target->capture->findings;
        report.findings.insert(report.findings.end(), ofFiles.begin(), ofFiles.end());
        return report;
    }

    SetupFlags setup_;
    std::optional<double> targetSnr_;
    bool all_ = false;
};

}  // namespace

std::unique_ptr<Command> quantCommand() {
    return std::make_unique<QuantCommand>();
}

}  // namespace etscope
