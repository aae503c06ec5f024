#include "app/cli/diagnosis_command.h"

namespace etscope {
namespace {

class CheckCommand : public DiagnosisCommand {
public:
    CheckCommand() : DiagnosisCommand("check", "Say all that is wrong with one capture, stage by stage. Start here") {}

    void declare(const Flags& flags) override {
        declareOutput(flags);
        setup_.declareMinJudged(flags);
        setup_.declareCheckout(flags);
        setup_.declareCapture(flags);
        setup_.declareTolerances(flags);
        setup_.declareRules(flags);
    }

private:
    Setup setup() const override {
        // A failed Arm test's folder is two sides, with no ops behind them.
        Setup result = setup_.setup();
        result.options.thorough = result.kind == Comparison::Kind::Bundled;
        return result;
    }
};

}  // namespace

std::unique_ptr<Command> checkCommand() {
    return std::make_unique<CheckCommand>();
}

}  // namespace etscope
