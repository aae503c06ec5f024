#include "app/cli/diagnosis_command.h"

namespace etscope {
namespace {

class VerifyCommand : public DiagnosisCommand {
public:
    VerifyCommand() : DiagnosisCommand("verify", "Hold a capture's outputs against its bundled expected outputs") {}

    void declare(const Flags& flags) override {
        declareOutput(flags);
        setup_.declareCheckout(flags);
        setup_.declareCapture(flags);
        setup_.declareTolerances(flags);
        setup_.declareRules(flags);
    }

private:
    Setup setup() const override { return setup_.alone(Comparison::Kind::Bundled); }
};

}  // namespace

std::unique_ptr<Command> verifyCommand() {
    return std::make_unique<VerifyCommand>();
}

}  // namespace etscope
