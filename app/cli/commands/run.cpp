#include <iostream>

#include "app/cli/command.h"
#include "app/cli/progress_line.h"
#include "app/cli/run_flags.h"
#include "core/devices/run_program.h"
#include "core/formats/executorch/run_facts.h"
#include "core/report/run_report.h"

namespace etscope {
namespace {

class RunCommand : public Command {
public:
    RunCommand() : Command("run", "Run a program here or on a device, and write a capture") {}

    void declare(const Flags& flags) override {
        flags.path("-o,--folder", request_.folder, "Where to write the capture").required();
        declareProgramAndDevice(flags, request_);
        declareRecording(flags, request_);
        declareJson(flags);
    }

    int run() override {
        CaptureHandle capture;
        {
            ProgressLine line;
            capture = runOnDevice(request_, line.progress);
        }
        std::cout << (json ? runJson(*capture) : runText(*capture));
        return finish(capture->runFacts->failure ? capture->runFacts->failure->message : "");
    }

private:
    RunRequest request_;
};

}  // namespace

std::unique_ptr<Command> runCommand() {
    return std::make_unique<RunCommand>();
}

}  // namespace etscope
