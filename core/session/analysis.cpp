#include "core/session/analysis.h"

#include <algorithm>

#include "core/base/parallel.h"
#include "core/quant/quant.h"

namespace etscope {
namespace {

using ComparisonKind = Comparison::Kind;

std::array<OpenedHandle, 2> openSides(const Setup& setup, const AnalysisStart& start, Progress& progress) {
    std::vector<OpenedHandle> known = start.opened;
    if (start.previous) known.insert(known.end(), start.previous->sides.begin(), start.previous->sides.end());
    const bool needsReference = setup.reference && setup.kind != ComparisonKind::Bundled;
    const std::array requests = {needsReference ? &*setup.reference : nullptr, &setup.target};
    const bool same = needsReference && *setup.reference == setup.target;
    std::array<OpenedHandle, 2> sides;
    parallelFor(sides.size(), [&](std::size_t side) {
        if (!requests[side] || (same && side == Reference)) return;
        const auto open = std::ranges::find_if(
            known, [&](const OpenedHandle& each) { return each && each->request == *requests[side]; });
        const auto other =
            setup.kind == ComparisonKind::Captures ? std::optional(requests[1 - side]->path) : std::nullopt;
        sides[side] = open != known.end() ? *open : openCapture(*requests[side], other, progress);
    });
    if (same) sides[Reference] = sides[Target];
    return sides;
}

bool canLend(const Capture& lender) {
    const Method* plan = lender.methods.size() == 1 ? lender.methods[0].plan : nullptr;
    return plan && plan->delegates.empty() &&
           std::ranges::count(plan->instructions, OpKind::Jump, &Instruction::kind) == 0;
}

/// The work follows the bytes of the weights and of the logged tensors.
bool takesLong(const Capture& target) {
    constexpr std::uint64_t much = 4 << 20;
    if (target.kind == Capture::Kind::Trace) return target.isPreview || target.runs[0].events.size() >= 50'000;
    std::uint64_t bytes = 0;
    for (const Run& run : target.runs) {
        for (const Tensor& tensor : run.tensors) bytes += tensor.bytes().size();
    }
    if (bytes == 0 || target.kind != Capture::Kind::Dump) return false;
    std::error_code unknown;
    const std::uint64_t program = std::filesystem::file_size(target.files.program, unknown);
    return bytes + (unknown ? 0 : program) * target.runs.size() >= much;
}

Comparison compareSides(const Analysis& analysis, const AnalysisStart& start, Progress& progress) {
    const Setup& setup = analysis.setup;
    const Analysis* previous = start.previous;
    CompareOptions options = setup.options;
    options.tolerance = analysis.rules.toleranceOf(analysis.subject(), options.tolerance);
    if (previous && previous->sides == analysis.sides && previous->setup.kind == setup.kind &&
        previous->setup.rules == setup.rules) {
        CompareOptions before = previous->comparison.options;
        before.tolerance = options.tolerance;
        if (before == options) return withTolerance(previous->comparison, options.tolerance, progress);
    }
    if (start.mayOutline && takesLong(*analysis.sides[Target]->study->capture))
        options.outputsOnly = true, options.findSuspects = false;
    const StudyHandle reference = analysis.sides[Reference] ? analysis.sides[Reference]->study : nullptr;
    const StudyHandle& target = analysis.sides[Target]->study;
    if (setup.kind == ComparisonKind::Captures) return compare(reference, target, options, progress);
    if (setup.kind == ComparisonKind::Bundled) return verify(target, options, progress);
    const bool lends = reference && (setup.referenceLends || canLend(*reference->capture));
    return replay(target, options, lends ? reference : nullptr, progress);
}

/// The findings of each side's files are left out, since the comparison has its captures.
Findings healthOf(const Analysis& analysis) {
    Findings findings;
    const bool twoSided = analysis.setup.kind == ComparisonKind::Captures;
    for (const Side side : {Target, Reference}) {
        if (side == Reference && (!twoSided || analysis.sides[Reference] == analysis.sides[Target])) continue;
        const OpenedCapture& opened = *analysis.sides[side];
        for (const Finding& finding : opened.health.findings) {
            if (std::ranges::count(opened.study->capture->findings, finding.message, &Finding::message) == 0)
                findings.emplace_back(finding).side = twoSided ? std::optional(side) : std::nullopt;
        }
    }
    return findings;
}

}  // namespace

OpenedHandle openCapture(const CaptureRequest& request, const std::optional<Path>& otherSide, Progress& progress) {
    StudyHandle study = otherSide ? openSide(request, *otherSide, progress) : openStudy(request, progress);
    // Comparing loose tensors reads every element anyway, and they have no ops to trace a NaN through.
    Health health = otherSide && study->capture->kind == Capture::Kind::Tensors
                        ? Health{study->capture->findings, std::vector(study->capture->runs.size(), -1)}
                        : checkHealth(*study, progress);
    return std::make_shared<const OpenedCapture>(OpenedCapture{request, std::move(study), std::move(health)});
}

MatrixFile rulesOf(const Setup& setup) {
    return setup.rules.empty() ? MatrixFile() : loadMatrixFile(setup.rules, true);
}

Analysis analyse(const Setup& setup, const AnalysisStart& start, Progress& progress) {
    Analysis analysis{setup, {}, start.rules ? *start.rules : rulesOf(setup)};
    analysis.sides = openSides(setup, start, progress);
    analysis.comparison = compareSides(analysis, start, progress);
    analysis.comparison.health = healthOf(analysis);
    if (analysis.comparison.options.outputsOnly) return analysis;
    explainQuantisation(analysis.comparison, progress);
    const std::optional<Ruling> skip = skipOf(analysis.rules.rules, analysis.subject());
    analysis.ruling =
        skip ? *skip : applyRules(analysis.comparison, analysis.rules.rules, analysis.subject(), progress);
    return analysis;
}

}  // namespace etscope
