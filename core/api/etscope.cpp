#include "core/api/etscope/etscope.h"

#include <cmath>

#include "core/base/error.h"
#include "core/report/json_report.h"
#include "core/report/wording.h"
#include "core/session/analysis.h"

namespace etscope {
namespace {

CompareOptions optionsOf(const CheckOptions& given) {
    for (const double amount : {given.rtol.value_or(0), given.atol.value_or(0), given.qtol})
        if (!std::isfinite(amount) || amount < 0) fail("A tolerance must be a number from 0 up, not {}.", amount);
    CompareOptions options;
    options.tolerance.rtol = given.rtol;
    options.tolerance.atol = given.atol;
    if (given.qtol > 0) options.tolerance.qtol = given.qtol;
    return options;
}

CheckResult resultOf(const Setup& setup) {
    const Diagnosis diagnosis = analyse(setup).diagnosis;
    if (!diagnosis.shortfall.empty()) fail("{}", diagnosis.shortfall);
    CheckResult result;
    result.passed = diagnosis.verdict() == Verdict::Pass;
    result.summary = headline(diagnosis);
    result.json = diagnosisJson(diagnosis);
    const Capture& target = *diagnosis.target->capture;
    for (const Suspect& suspect : diagnosis.suspects) {
        const Step& step = suspect.op.in(target);
        const Source source = suspectSource(diagnosis, suspect);
        const bool isNamed = !suspect.isSpread();
        result.suspects.push_back({isNamed ? target.instructionOf(step) : std::nullopt,
                                   isNamed ? nameOf(target, suspect.op) : "", placeOf(&source),
                                   std::string(nameOf(suspect.cause.kind)), std::string(nameOf(suspect.stage))});
    }
    return result;
}

}  // namespace

CheckResult compareCaptures(const Path& reference, const Path& target, const CheckOptions& options) {
    // Checked first: GCC 12 destroys a nested aggregate twice when a later initialiser throws.
    const CompareOptions checked = optionsOf(options);
    return resultOf({Comparison::Kind::Captures, CaptureRequest{reference}, {target}, checked});
}

CheckResult verifyCapture(const Path& capture, const CheckOptions& options) {
    const CompareOptions checked = optionsOf(options);
    return resultOf({Comparison::Kind::Bundled, {}, {capture}, checked});
}

CheckResult checkCapture(const Path& capture, const CheckOptions& options) {
    CompareOptions checked = optionsOf(options);
    checked.thorough = true;
    return resultOf({Comparison::Kind::Bundled, {}, {capture}, checked});
}

CheckResult replayCapture(const Path& capture) {
    return resultOf({Comparison::Kind::Replay, {}, {capture}});
}

}  // namespace etscope
