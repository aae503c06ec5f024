#include "core/capture/trace_capture.h"

#include <algorithm>
#include <unordered_map>
#include "core/base/error.h"
#include "core/base/output.h"
#include "core/base/text.h"
#include "core/formats/text/text_file.h"

namespace etscope {
namespace {

using SpanKind = GpuTrace::Kind;

Run runOf(const GpuTrace& trace, std::vector<std::string>& names) {
    constexpr std::size_t deviceRows = 8;
    const bool hasOps = std::ranges::find(trace.spans, SpanKind::Op, &GpuTrace::Span::kind) != trace.spans.end();
    const bool hasKernels = !hasOps && std::ranges::any_of(trace.spans, &GpuTrace::Span::onDevice);
    std::unordered_map<std::string_view, std::uint32_t> known;
    std::unordered_map<std::string_view, std::size_t> lanes;
    std::unordered_map<std::uint32_t, std::pair<int, std::uint32_t>> ops;  // by name: an id, and the calls so far
    Run run{.start = INT64_MAX, .end = INT64_MIN};
    run.events.reserve(trace.spans.size());
    for (const GpuTrace::Span& span : trace.spans) {
        if (!span.start) fail("it holds no times. Record with timestamps on");
        const auto [name, isNew] = known.try_emplace(span.name, names.size());
        if (isNew) names.push_back(span.onDevice() ? shortKernelName(span.name) : std::string(span.name));
        Event event{*span.start, *span.start + span.duration, span.duration, name->second};
        if (span.onDevice()) {
            event.track = Track::Device;
            event.depth =
                static_cast<std::uint16_t>(lanes.try_emplace(span.lane, lanes.size()).first->second % deviceRows);
        } else if (span.parent >= 0) {
            event.parent = span.parent;
            Event& parent = run.events[span.parent];
            event.depth = parent.depth + 1;
            event.step = parent.step;
            parent.self = std::max<std::int64_t>(0, parent.self - span.duration);
        }
        if (hasOps ? span.kind == SpanKind::Op && span.parent < 0 : span.onDevice() == hasKernels) {
            auto& [id, calls] = ops.try_emplace(event.name, static_cast<int>(ops.size()), 0).first->second;
            event.step = static_cast<int>(run.steps.size());
            run.steps.push_back({id, calls++, event.name, static_cast<int>(run.events.size())});
            run.structure = mixHash(run.structure, event.name);
        }
        run.start = std::min(run.start, event.start);
        run.end = std::max(run.end, event.end);
        run.events.push_back(event);
    }
    for (std::size_t i = 0; i < run.events.size(); ++i) {
        if (trace.spans[i].onDevice() && trace.spans[i].parent >= 0)
            run.events[i].step = run.events[trace.spans[i].parent].step;
    }
    return run;
}

Capture captureOf(const CaptureRequest& request, const GpuTrace& trace) {
    if (trace.spans.empty()) fail("it holds no launches to lay out; `etscope artifacts` shows what it does hold");
    Capture capture{
        .kind = Capture::Kind::Trace, .request = request, .label = printable(request.path.filename().string())};
    capture.files.dump = request.path;
    capture.files.mainRole = "trace";
    capture.request.timeUnit = TimeUnit::Nanoseconds;
    capture.runs.push_back(runOf(trace, capture.names));
    return capture;
}

/// Enough text to tell which profiler wrote it.
std::string headOf(Bytes bytes) {
    constexpr std::size_t headBytes = 1 << 14;
    return looksLikeGzip(bytes) || looksLikeText(bytes) ? readTextStart(bytes, headBytes) : "";
}

}  // namespace

std::optional<GpuTrace> readGpuTrace(Bytes bytes, Progress& progress) {
    const std::string start = headOf(bytes);
    // A trace can take hundreds of megabytes, so one that is plain text already is parsed where it lies.
    if (looksLikeKineto(start))
        return asText(bytes).starts_with(start) ? readKineto(asText(bytes), progress)
                                                : readKineto(readText(bytes), progress);
    return looksLikeGpuTable(start) ? std::optional(readGpuTable(readText(bytes))) : std::nullopt;
}

std::optional<Capture> loadTraceCapture(const CaptureRequest& request, Progress& progress) {
    if (isFolder(request.path)) return std::nullopt;
    const MappedFile file(request.path);
    try {
        const std::optional<GpuTrace> trace = readGpuTrace(file.bytes(), progress);
        return trace ? std::optional(captureOf(request, *trace)) : std::nullopt;
    } catch (const Error& error) {
        fail("{}: {}.", request.path.string(), error.what());
    }
}

CaptureHandle previewTrace(const CaptureRequest& request, Progress& progress) {
    constexpr std::size_t shown = 4 << 20;
    const FileHandle file = mapIfReadable(request.path);
    if (!file || !looksLikeKineto(headOf(file->bytes()))) return nullptr;
    const std::string start = readTextStart(file->bytes(), 3 * shown);
    if (start.size() < 2 * shown) return nullptr;
    try {
        Capture capture = captureOf(request, readKineto(start, progress, shown));
        capture.isPreview = true;
        capture.label += " (in part)";
        noteInput(request.path);
        return std::make_shared<const Capture>(std::move(capture));
    } catch (const Error&) {  // reading all of it will tell what is wrong, if anything is
        return nullptr;
    }
}

}  // namespace etscope
