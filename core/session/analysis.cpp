#include "core/session/analysis.h"

#include <algorithm>

#include "core/base/parallel.h"
#include "core/session/planned_runs.h"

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
    return plan && plan->delegates.empty() && !plan->hasControlFlow();
}

/// Whether examining the ops would take long. That work follows the bytes of the weights and of the logged tensors.
bool takesLong(const Capture& target) {
    constexpr std::uint64_t manyBytes = 4 << 20;
    constexpr std::size_t manyEvents = 50'000;
    if (target.kind == Capture::Kind::Trace) return target.isPreview || target.runs[0].events.size() >= manyEvents;
    std::uint64_t bytes = 0;
    for (const Run& run : target.runs) {
        for (const Tensor& tensor : run.tensors) bytes += tensor.bytes().size();
    }
    if (bytes == 0 || target.kind != Capture::Kind::Dump) return false;
    std::error_code unknown;
    const std::uint64_t program = std::filesystem::file_size(target.files.program, unknown);
    return bytes + (unknown ? 0 : program) * target.runs.size() >= manyBytes;
}

/// A program with no dump can be checked too, as far as its bundled or given inputs go.
void planRunsIfNone(Inquiry& inquiry) {
    const Capture& read = *inquiry.target->capture;
    const bool needsNoDump = inquiry.options.thorough || inquiry.kind == ComparisonKind::Unquantised;
    if (!needsNoDump || !read.files.dump.empty() || !read.runs.empty() || !read.program) return;
    Capture capture = read;
    for (int method = 0; method < std::ssize(capture.methods); ++method) planRunsWithInputs(capture, method);
    inquiry.unrun = std::exchange(inquiry.target, plannedStudy(std::move(capture)));
}

Inquiry inquiryOf(const Analysis& analysis) {
    const Setup& setup = analysis.setup;
    Inquiry inquiry{setup.kind,
                    analysis.sides[Reference] ? analysis.sides[Reference]->study : nullptr,
                    analysis.sides[Target]->study,
                    setup.options,
                    healthOf(analysis.sides, setup.kind == ComparisonKind::Captures),
                    analysis.rules.rules,
                    analysis.subject(),
                    setup.wanted};
    inquiry.options.tolerance = analysis.rules.toleranceOf(inquiry.subject, setup.options.tolerance);
    if (setup.kind == ComparisonKind::Replay && inquiry.reference && !setup.referenceLends &&
        !canLend(*inquiry.reference->capture))
        inquiry.reference = nullptr;
    planRunsIfNone(inquiry);
    return inquiry;
}

/// Opens a capture again without its ETRecord. The result stands for the same request, so that it is not examined with
/// the record again.
OpenedHandle withoutRecord(const OpenedCapture& opened, std::string reason, Progress& progress) {
    CaptureRequest request = opened.request;
    request.whyNoRecord = std::move(reason);
    OpenedCapture again = *openCapture(request, std::nullopt, progress);
    again.request = opened.request;
    return std::make_shared<const OpenedCapture>(std::move(again));
}

/// Whether the two ask the same but for the limits.
bool asksTheSame(const Analysis& previous, const Analysis& analysis, CompareOptions options) {
    options.tolerance = previous.diagnosis.options.tolerance;
    return previous.sides == analysis.sides && previous.setup.kind == analysis.setup.kind &&
           previous.setup.rules == analysis.setup.rules && previous.diagnosis.options == options;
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
    return setup.rules.empty() ? MatrixFile() : loadMatrixFile(setup.rules, /*rulesOnly=*/true);
}

Findings healthOf(const std::array<OpenedHandle, 2>& sides, bool twoSided) {
    Findings findings;
    for (const Side side : {Target, Reference}) {
        if (side == Reference && (!twoSided || sides[Reference] == sides[Target])) continue;
        for (const Finding& finding : sides[side]->health.findings)
            findings.emplace_back(finding).side = twoSided ? std::optional(side) : std::nullopt;
    }
    return findings;
}

Analysis analyse(const Setup& setup, const AnalysisStart& start, Progress& progress) {
    Analysis analysis{setup, {}, start.rules ? *start.rules : rulesOf(setup)};
    analysis.sides = openSides(setup, start, progress);
    if (start.needsRuns) analysis.sides[Target]->study->capture->requireRuns();
    Inquiry inquiry = inquiryOf(analysis);
    const bool reuses = start.previous && asksTheSame(*start.previous, analysis, inquiry.options);
    if (!reuses && start.mayOutline && takesLong(*inquiry.target->capture)) inquiry.options.outputsOnly = true;
    analysis.diagnosis = examine(inquiry, reuses ? &start.previous->diagnosis : nullptr, progress);
    if (const std::string& reason = analysis.diagnosis.evidence->lowering.foreignRecord; !reason.empty()) {
        analysis.sides[Target] = withoutRecord(*analysis.sides[Target], reason, progress);
        analysis.diagnosis = examine(inquiryOf(analysis), nullptr, progress);
    }
    return analysis;
}

}  // namespace etscope
