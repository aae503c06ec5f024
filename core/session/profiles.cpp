#include "core/session/profiles.h"

namespace etscope {

bool hasProfile(const Document& document) {
    const LoadedSide& target = *document.sides[Target];
    return target.ran() ? document.isTimed() && std::ranges::any_of(document.target().runs, &Run::isTimed)
                        : target.program && !target.artifacts.work.empty();
}

bool isAboutSpeed(const Document& document) {
    return hasProfile(document) && std::ranges::none_of(document.target().runs, &Run::hasValues);
}

std::shared_ptr<const ProfileReport> profileDocument(const Document& document, const ProfileOptions& options) {
    // The runs that are made up for a program with no dump must not be taken for ones that happened.
    const auto captureOf = [](const LoadedSide& side) -> const Capture& {
        return side.program ? *side.program : *side.study->capture;
    };
    const auto optionsFor = [&](const LoadedSide& side, std::optional<int> run) {
        ProfileOptions chosen{.peakMacs = options.peakMacs, .peakBytes = options.peakBytes};
        if (side.ran()) {
            chosen.run = run;
            chosen.study = side.study.get();
        }
        return chosen;
    };
    const LoadedSide& target = *document.sides[Target];
    auto report = std::make_shared<ProfileReport>(captureOf(target), target.artifacts,
                                                  optionsFor(target, document.setup.options.targetRun));
    if (const auto& reference = document.sides[Reference];
        reference && document.diagnosis.reference &&
        (reference->ran() ? reference->study->capture->kind == Capture::Kind::Dump : reference->program != nullptr))
        report->compareWith(captureOf(*reference), reference->artifacts,
                            optionsFor(*reference, document.setup.options.referenceRun));
    return report;
}

}  // namespace etscope
