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
        flags.amount("--target-snr", targetSnr_, "List the fewest modules to leave in float for this SNR, in dB");
        setup_.declareParts(flags, true);
    }

private:
    Setup setup() const override {
        Setup result = setup_.alone(Comparison::Kind::Unquantised);
        result.reference = setup_.referenceRequest();
        result.targetSnr = targetSnr_;
        return result;
    }

    std::optional<double> targetSnr_;
};

}  // namespace

std::unique_ptr<Command> quantCommand() {
    return std::make_unique<QuantCommand>();
}

}  // namespace etscope
