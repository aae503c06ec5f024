#include <iostream>

#include "app/cli/command.h"
#include "app/cli/setup_flags.h"
#include "core/report/json_report.h"
#include "core/report/text_report.h"

namespace etscope {
namespace {

class InfoCommand : public Command {
public:
    InfoCommand() : Command("info", "Say what a program or a capture holds, and check its health") {}

    void declare(const Flags& flags) override {
        declareJson(flags);
        declareAll(flags, all_);
        setup_.declareCapture(flags);
    }

    int run() override {
        const StudyHandle study = openStudy(setup_.target);
        const CaptureInfo info = infoOf(study);
        std::cout << (json ? infoJson(info) : infoText(info, all_));
        return finish(study->capture->whyDamaged());
    }

private:
    SetupFlags setup_;
    bool all_ = false;
};

}  // namespace

std::unique_ptr<Command> infoCommand() {
    return std::make_unique<InfoCommand>();
}

}  // namespace etscope
