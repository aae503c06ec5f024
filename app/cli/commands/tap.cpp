#include <fmt/core.h>
#include <iostream>

#include "app/cli/command.h"
#include "app/cli/progress_line.h"
#include "app/cli/setup_flags.h"
#include "core/base/text.h"
#include "core/report/tap_report.h"
#include "core/session/analysis.h"

namespace etscope {
namespace {

class TapCommand : public Command {
public:
    TapCommand() : Command("tap", "Rewrite a program so that any runtime also returns its inner values") {}

    void declare(const Flags& flags) override {
        flags.path("-o,--folder", folder_, "Where to write model.pte and taps.json").required();
        flags.values("--op", "OP", "Only this op, or all ops of this delegate call; repeat for more",
                     "an op, such as 12 or the name of a node", [this](const std::string& text) {
                         const std::optional<OpAddress> op = OpAddress::parse(text);
                         if (op) choice_.ops.push_back(*op);
                         return op.has_value();
                     });
        flags.flag("--suspects", ofSuspects_,
                   "Only the ops that `check` suspects or lists as candidates, and what they read");
        declareTapSize(flags, choice_.mostBytes);
        declareJson(flags);
        setup_.declareCapture(flags);
    }

    int run() override {
        CaptureHandle capture;
        if (ofSuspects_) {
            Setup setup = setup_.alone(Comparison::Kind::Bundled);
            setup.options.thorough = true;
            ProgressLine line;
            const Analysis analysis = analyse(setup, {}, line.progress);
            capture = analysis.diagnosis.target->capture;
            choice_.suspects = analysis.diagnosis.suspectedOps();
            if (choice_.suspects.empty())
                return finish(
                    fmt::format("{}: no op is suspected, so nothing was written.", setup_.target.path.string()));
        } else {
            capture = loadCapture(setup_.target);
        }
        const TapResult result = writeTappedProgram(*capture, choice_, folder_);
        std::cout << (json ? tapJson(*capture, result, folder_) : tapText(*capture, result, folder_));
        return finish("");
    }

private:
    SetupFlags setup_;
    Path folder_;
    TapChoice choice_;
    bool ofSuspects_ = false;
};

}  // namespace

std::unique_ptr<Command> tapCommand() {
    return std::make_unique<TapCommand>();
}

}  // namespace etscope
