#include <iostream>

#include "app/cli/command.h"
#include "app/cli/setup_flags.h"
#include "core/backends/lookup.h"
#include "core/base/error.h"
#include "core/report/artifact_report.h"

namespace etscope {
namespace {

class ArtifactsCommand : public Command {
public:
    ArtifactsCommand()
        : Command("artifacts", "List the Arm and GPU files that bear on each op, and show what they hold") {}

    void declare(const Flags& flags) override {
        flags
            .oneOrTwo("PATH", setup_.reference.path, setup_.target.path,
                      "A capture, a folder or one file; with two, their Vela results are compared")
            .required();
        declareOp(flags, op_, "Only what is linked to this op, with its tables");
        flags.flag("--all", all_, "Every table, whole");
        declareJson(flags);
        setup_.declareCheckout(flags);
        setup_.declareParts(flags, /*twoCaptures=*/false);
    }

    int run() override {
        const std::optional<CaptureRequest> reference = setup_.referenceRequest();
        const auto [found, capture, oneFile] = artifactsAt(setup_.target, {setup_.checkout});
        ArtifactListing listing{found, op_, !reference && (oneFile || op_ || all_), all_, {}, capture.get()};
        if (reference) {
            const Artifacts other = artifactsAt(*reference).artifacts;
            listing.comparisons = compareVelaFiles(other, found);
            if (listing.comparisons.empty()) {
                const bool inReference = velaTablesOf(other).size() != 1;
                const bool none = velaTablesOf(inReference ? other : found).empty();
                fail("{}: there {} here, and the two sides have no summaries that pair up. {}",
                     (inReference ? reference->path : setup_.target.path).string(),
                     none ? "is no per-layer table of Vela's" : "are several per-layer tables",
                     none ? "Give Vela --verbose-performance." : "Name one.");
            }
        }
        std::cout << (json ? artifactsJson(listing) : artifactsText(listing));
        const auto damaged = std::ranges::find(found.findings, FindingCode::DamagedArtifact, &Finding::code);
        return finish(damaged == found.findings.end() ? "" : damaged->message);
    }

private:
    SetupFlags setup_;
    std::optional<OpAddress> op_;
    bool all_ = false;
};

}  // namespace

std::unique_ptr<Command> artifactsCommand() {
    return std::make_unique<ArtifactsCommand>();
}

}  // namespace etscope
