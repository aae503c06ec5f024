#include <iostream>

#include "app/cli/command.h"
#include "app/cli/setup_flags.h"
#include "core/base/error.h"
#include "core/base/output.h"
#include "core/base/text.h"
#include "core/formats/text/text_file.h"
#include "core/gate/gate_report.h"
#include "core/report/text_report.h"

namespace etscope {
namespace {

bool isSavedBaseline(const Path& path) {
    return contains(readText(mapFile(path)->bytes()), "\"etscope-baseline\"");
}

class ScoreCommand : public Command {
public:
    ScoreCommand() : Command("score", "Give one figure for speed, where 1000 is the baseline's") {}

    void declare(const Flags& flags) override {
        flags
            .oneOrTwo("PATH", setup_.reference.path, setup_.target.path,
                      "The baseline and the target: captures, saved baselines, or a TorchBench config and metrics file")
            .required();
        flags.path("--save", saveBaseline_, "Save the last of them as a baseline");
        declareSpeedGate(flags, gate_);
        declareAll(flags, all_);
        declareJson(flags);
        setup_.declareParts(flags, /*twoCaptures=*/true);
    }

    int run() override {
        const std::optional<CaptureRequest> reference = setup_.referenceRequest();
        if (!reference && (saveBaseline_.empty() || gate_.minScore || gate_.failOnSlower))
            fail("A score takes a baseline and a target. To make a baseline of one capture, give --save FILE.");
        const Baseline target = loadBaseline(setup_.target);
        const Baseline baseline = reference ? loadBaseline(*reference) : target;
        // Only a saved baseline may be replaced by its successor.
        for (const Baseline* side : {&baseline, &target}) {
            if (!side->unit && !isSavedBaseline(side->path)) noteInput(side->path);
        }
        const Score result = scoreOf(baseline, target);
        const std::string refusal = result.refusal(gate_.minScore, gate_.failOnSlower);
        const bool saves = !saveBaseline_.empty() && refusal.empty();
        if (saves) saveBaseline(saveBaseline_, target);
        if (json) {
            std::cout << scoreJson(result, refusal);
        } else {
            std::cout << (reference ? scoreText(result, refusal, all_) : "")
                      << (saveBaseline_.empty() ? ""
                                                : fmt::format("{} {}\n", saves ? "Saved" : "Did not save",
                                                              printable(saveBaseline_.string())))
                      << (reference ? "" : findingsText(result.findings));
        }
        return finish("", refusal.empty() ? exitPassed : exitFailed);
    }

private:
    SetupFlags setup_;
    MatrixOptions gate_;
    Path saveBaseline_;
    bool all_ = false;
};

}  // namespace

std::unique_ptr<Command> scoreCommand() {
    return std::make_unique<ScoreCommand>();
}

}  // namespace etscope
