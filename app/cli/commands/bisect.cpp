#include <iostream>

#include "app/cli/command.h"
#include "app/cli/progress_line.h"
#include "app/cli/run_flags.h"
#include "app/cli/setup_flags.h"
#include "core/base/draft.h"
#include "core/report/bisect_report.h"
#include "core/taps/tap.h"

namespace etscope {
namespace {

class BisectCommand : public Command {
public:
    BisectCommand() : Command("bisect", "Find the op that a device gets wrong, by running the program with taps") {}

    void declare(const Flags& flags) override {
        flags.path("-o,--folder", request_.folder,
                   "A new folder for the runs (a temporary one, which is left in place)");
        declareTapSize(flags, tapBytes_);
        declareProgramAndDevice(flags, request_);
        declareAll(flags, all_);
        declareJson(flags);
    }

    int run() override {
        using enum Bisection::End;
        if (request_.folder.empty()) request_.folder = newTemporaryFolder();
        const Bisection bisection = [&] {
            ProgressLine line;
            return bisectOnDevice(request_, tapBytes_, line.progress);
        }();
        std::cout << (json ? bisectionJson(bisection) : bisectionText(bisection, all_));
        const bool passes = bisection.end == Clear && bisection.analysis.diagnosis.verdict() != Verdict::Fail;
        return finish(bisection.end == Unsettled ? bisectionSentence(bisection) : "", passes ? exitPassed : exitFailed);
    }

private:
    RunRequest request_;
    std::uint64_t tapBytes_ = TapChoice::usualBytes;
    bool all_ = false;
};

}  // namespace

std::unique_ptr<Command> bisectCommand() {
    return std::make_unique<BisectCommand>();
}

}  // namespace etscope
