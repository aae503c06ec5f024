#include "app/cli/check_command.h"

namespace etscope {
namespace {

class ReplayCommand : public CheckCommand {
public:
    ReplayCommand() : CheckCommand("replay", "Recompute each op from its logged inputs, to find a broken kernel") {}

    void declare(const Flags& flags) override {
        declareOutput(flags);
        flags.path("--reference", lender_,
                   "A program without delegates, or its capture, to supply the ops inside delegate calls");
        flags.amount("--min-judged", setup_.options.minJudged, "Exit 2 if a smaller share of the work was judged", 1);
        setup_.declareCapture(flags);
    }

private:
    Setup setup() const override {
        Setup result = setup_.alone(Comparison::Kind::Replay);
        if (!lender_.empty()) result.reference = CaptureRequest{lender_}, result.referenceLends = true;
        return result;
    }

    Path lender_;
};

}  // namespace

std::unique_ptr<Command> replayCommand() {
    return std::make_unique<ReplayCommand>();
}

}  // namespace etscope
