#include <iostream>

#include "app/cli/command.h"
#include "app/cli/setup_flags.h"
#include "core/report/json_report.h"
#include "core/report/text_report.h"

namespace etscope {
namespace {

class InfoCommand : public Command {
public:
    InfoCommand() : Command("info", "List a capture's files, methods and runs, and check its health") {}

    void declare(const Flags& flags) override {
        declareJson(flags);
        setup_.declareCapture(flags);
    }

    int run() override {
        const StudyHandle study = openStudy(setup_.target);
        const Health health = checkHealth(*study);
        std::cout << (json ? infoJson(*study, health) : infoText(*study, health));
        return finish(study->capture->whyDamaged());
    }

private:
    SetupFlags setup_;
};

}  // namespace

std::unique_ptr<Command> infoCommand() {
    return std::make_unique<InfoCommand>();
}

}  // namespace etscope
