#include "app/cli/drawing.h"

namespace etscope {

void DrawingCommand::declareDrawing(const Flags& flags, const Flags& rare) {
    static constexpr std::array<std::string_view, 2> themes = {"light", "dark"};
    const bool isWindow = drawing_.kind == Drawing::Kind::Window;
    SetupFlags& setup = drawing_.flags;
    setup.writesOutput = !isWindow;
    flags
        .oneOrTwo("CAPTURE", setup.reference.path, setup.target.path,
                  isWindow ? "One capture, a reference and a target, a saved workspace, or a matrix file"
                           : "One capture, or a reference and a target")
        .required(!isWindow);
    declareOp(flags, drawing_.op, "Select this op of the target");
    setup.declareRun(flags);
    flags.flag("--replay", drawing_.againstReplay, "Use replay as the reference");
    flags.choice("--theme", themes, "The colours", [this](const std::string& word) { drawing_.theme = word; });
    setup.declareCheckout(flags);
    setup.declarePairing(rare);
    setup.declareTolerances(rare);
    declareBudget(rare, setup.options.budget);
    setup.declareRules(rare);
    setup.declareParts(rare, /*twoCaptures=*/true);
}

}  // namespace etscope
