#include "core/api/etscope/etscope.h"

#include <cmath>

#include "core/analysis/compare/comparison.h"
#include "core/base/error.h"
#include "core/report/json_report.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

CaptureRequest requestFor(const Path& path) {
    CaptureRequest request;
    request.path = path;
    return request;
}

CompareOptions optionsOf(const CheckOptions& given) {
    for (const double amount : {given.rtol.value_or(0), given.atol.value_or(0), given.qtol})
        if (!std::isfinite(amount) || amount < 0) fail("A tolerance must be a number from 0 up, not {}.", amount);
    CompareOptions options;
    options.tolerance.rtol = given.rtol;
    options.tolerance.atol = given.atol;
    if (given.qtol > 0) options.tolerance.qtol = given.qtol;
    return options;
}

CheckResult resultOf(const Comparison& comparison) {
    if (const std::string shortfall = comparison.shortfall(); !shortfall.empty()) fail("{}", shortfall);
    CheckResult result;
    result.passed = comparison.verdict() == Verdict::Pass;
    result.summary = headline(comparison);
    result.json = comparisonJson(comparison, [&](JsonWriter& out) { out.field("passed", result.passed); });
    const Capture& target = *comparison.target->capture;
    for (const Suspect& suspect : comparison.suspects) {
        const Step& step = suspect.op.in(target);
        result.suspects.push_back({target.instructionOf(step), std::string(target.nameOf(step)),
                                   placeOf(bestSourceOf(comparison, suspect.op)), suspect.cause.name});
    }
    return result;
}

}  // namespace

CheckResult compareCaptures(const Path& reference, const Path& target, const CheckOptions& options) {
    const CompareOptions checked = optionsOf(options);
    const StudyHandle first = openSide(requestFor(reference), target);
    return resultOf(compare(first, openSide(requestFor(target), reference), checked));
}

CheckResult verifyCapture(const Path& capture, const CheckOptions& options) {
    const CompareOptions checked = optionsOf(options);
    return resultOf(verify(openStudy(requestFor(capture)), checked));
}

CheckResult replayCapture(const Path& capture) {
    return resultOf(replay(openStudy(requestFor(capture))));
}

}  // namespace etscope
