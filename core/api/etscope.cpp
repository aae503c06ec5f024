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
    const Comparison comparison = analyse(setup).comparison;
    if (const std::string shortfall = comparison.shortfall(); !shortfall.empty()) fail("{}", shortfall);
    CheckResult result;
    result.passed = comparison.verdict() == Verdict::Pass;
    result.summary = headline(comparison);
    result.json = comparisonJson(comparison, [&](JsonWriter& out) { out.field("passed", result.passed); });
    const Capture& target = *comparison.target->capture;
    for (const Suspect& suspect : comparison.suspects) {
        const Step& step = suspect.op.in(target);
        const Source source = suspectSource(comparison, suspect);
        result.suspects.push_back({target.instructionOf(step), nameOf(target, suspect.op), placeOf(&source),
                                   std::string(nameOf(suspect.cause.kind))});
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

CheckResult replayCapture(const Path& capture) {
    return resultOf({Comparison::Kind::Replay, {}, {capture}});
}

}  // namespace etscope
