#include "app/cli/diagnosis_command.h"

namespace etscope {
namespace {

class QuantCommand : public DiagnosisCommand {
public:
    QuantCommand() : DiagnosisCommand("quant", "Rank a model's quantisers by what they cost, and say what to change") {}

    void declare(const Flags& flags) override {
        flags
            .oneOrTwo("CAPTURE", setup_.reference.path, setup_.target.path,
                      "The quantised capture or export; before it, a float one to judge its weights too")
            .required();
        declareOutput(flags);
        flags.amount("--target-snr", wanted_.snr, "List the cheapest modules to leave in float for this SNR, in dB");
        flags.amount("--target-top1", wanted_.top1, "The same for this top-1, from 0 to 1; fail below it", 1);
        flags.amount("--target-kl", wanted_.kl, "The same for this KL divergence, in nats; fail above it");
        flags.flag("--narrow-ranges", wanted_.narrows, "Let --target-snr narrow ranges too, as the other two do");
        setup_.declareParts(flags, /*twoCaptures=*/true);
    }

private:
    Setup setup() const override {
        Setup result = setup_.alone(Comparison::Kind::Unquantised);
        result.reference = setup_.referenceRequest();
        result.wanted = wanted_;
        return result;
    }

    QuantTarget wanted_;
};

}  // namespace

std::unique_ptr<Command> quantCommand() {
    return std::make_unique<QuantCommand>();
}

}  // namespace etscope
