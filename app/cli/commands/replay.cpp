#include "app/cli/diagnosis_command.h"

namespace etscope {
namespace {

class ReplayCommand : public DiagnosisCommand {
public:
    ReplayCommand() : DiagnosisCommand("replay", "Recompute each op from its logged inputs, to find a broken kernel") {}

    void declare(const Flags& flags) override {
        declareOutput(flags);
        flags.path("--reference", lender_,
                   "A program without delegates, or its capture, to supply the ops inside delegate calls");
        setup_.declareMinJudged(flags);
        setup_.declareCapture(flags);
    }

private:
    Setup setup() const override {
        Setup result = setup_.alone(Comparison::Kind::Replay);
        result.referenceLends = !lender_.empty();
        if (result.referenceLends) result.reference = CaptureRequest{lender_};
        return result;
    }

    Path lender_;
};

}  // namespace

std::unique_ptr<Command> replayCommand() {
    return std::make_unique<ReplayCommand>();
}

}  // namespace etscope
