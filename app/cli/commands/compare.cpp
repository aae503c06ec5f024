#include "app/cli/diagnosis_command.h"
#include "core/base/error.h"

namespace etscope {
namespace {

class CompareCommand : public DiagnosisCommand {
public:
    CompareCommand() : DiagnosisCommand("compare", "Compare two captures, and name the op where the error enters") {}

    void declare(const Flags& flags) override {
        flags
            .oneOrTwo("CAPTURE", setup_.reference.path, setup_.target.path,
                      "The reference, which is taken to be right, and the target; or a failed Arm test's folder")
            .required();
        declareOutput(flags);
        setup_.declarePairing(flags);
        setup_.declareCheckout(flags);
        flags.flag("--csv", csv_, "Print the table of ops as CSV").excludes("--json");
        flags.flag("--no-suspects", noSuspects_, "Examine ops only where the verdict depends on them, which is faster");
        setup_.declareParts(flags, /*twoCaptures=*/true);
        setup_.declareTolerances(flags);
        setup_.declareRules(flags);
    }

private:
    Setup setup() const override {
        Setup result = setup_.setup();
        if (!result.reference)
            fail("{}: compare takes a reference and a target, or the folder of a failed Arm test, and this is neither.",
                 setup_.target.path.string());
        result.options.findSuspects = !noSuspects_;
        return result;
    }

    bool noSuspects_ = false;
};

}  // namespace

std::unique_ptr<Command> compareCommand() {
    return std::make_unique<CompareCommand>();
}

}  // namespace etscope
