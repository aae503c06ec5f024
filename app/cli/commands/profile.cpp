#include <iostream>

#include "app/cli/command.h"
#include "app/cli/setup_flags.h"
#include "core/base/error.h"
#include "core/report/profile_report.h"

namespace etscope {
namespace {

class ProfileCommand : public Command {
public:
    ProfileCommand() : Command("profile", "Say where the time goes, layer by layer, and what would save some") {}

    void declare(const Flags& flags) override {
        flags
            .oneOrTwo("CAPTURE", setup_.reference.path, setup_.target.path,
                      "The capture; with two, the reference and the target are compared layer by layer")
            .required();
        declareJson(flags);
        flags.flag("--csv", csv_, "Print the layers as CSV").excludes("--json");
        declareAll(flags, all_);
        setup_.declareRun(flags);
        flags.flag("--estimates", options_.estimates,
                   "Go by the backends' estimates and counts, not by what was measured");
        flags.amount("--peak-gmacs", gigaMacs_, "The device's billions of multiply-adds a second, for the roofline");
        flags.amount("--peak-gbytes", gigaBytes_, "Its billions of bytes a second");
        flags.index("--prompt-tokens", options_.promptTokens, "The length of the prompt, where the dump does not tell");
        setup_.declareParts(flags, /*twoCaptures=*/true);
    }

    int run() override {
        options_.run = setup_.run;
        if (gigaMacs_ > 0) options_.peakMacs = 1e9 * *gigaMacs_;
        if (gigaBytes_ > 0) options_.peakBytes = 1e9 * *gigaBytes_;
        const StudyHandle target = open(setup_.target);
        options_.study = target.get();
        ProfileReport report(*target->capture, findArtifacts(*target->capture), options_);
        const std::optional<CaptureRequest> request = setup_.referenceRequest();
        const StudyHandle reference = request ? open(*request) : nullptr;
        options_.study = reference.get();
        if (reference) report.compareWith(*reference->capture, findArtifacts(*reference->capture), options_);
        std::cout << (json ? profileJson(report) : csv_ ? profileCsv(report) : profileText(report, all_));
        return finish(report.shortfall());
    }

private:
    static StudyHandle open(const CaptureRequest& request) {
        const CaptureHandle capture = loadCapture(request);
        if (!capture->files.dump.empty() || !capture->program) capture->requireRuns();
        if (capture->kind == Capture::Kind::Tensors || capture->kind == Capture::Kind::PyTorch)
            fail("{}: it holds tensors, and no times.", request.path.string());
        return makeStudy(capture);
    }

    SetupFlags setup_;
    ProfileOptions options_;
    std::optional<double> gigaMacs_;
    std::optional<double> gigaBytes_;
    bool csv_ = false;
    bool all_ = false;
};

}  // namespace

std::unique_ptr<Command> profileCommand() {
    return std::make_unique<ProfileCommand>();
}

}  // namespace etscope
