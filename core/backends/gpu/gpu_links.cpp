#include <fmt/core.h>
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include "core/backends/linking.h"
#include "core/base/text.h"
#include "core/capture/backend_table.h"
#include "core/formats/executorch/op_name.h"

namespace etscope {
namespace {

using SpanKind = GpuTrace::Kind;
using Span = GpuTrace::Span;

std::vector<int> spansWhere(const GpuTrace& trace, auto test) {
    std::vector<int> chosen;
    for (int i = 0; i < std::ssize(trace.spans); ++i) {
        if (test(trace.spans[i])) chosen.push_back(i);
    }
    return chosen;
}

/// A kernel, or an op inside a partition.
struct OwnOp {
    OpId id;
    std::optional<Shape> inputShape;
};

std::map<std::string_view, std::vector<OwnOp>> opsByName(const Capture& capture, const Run& run) {
    const Method* plan = capture.planOf(run);
    std::map<std::string_view, std::vector<OwnOp>> ops;
    for (const Step& step : run.steps) {
        if (step.kind == OpKind::Delegate) {
            LinkablePartition partition(capture, {run.method, step.instruction});
            std::map<int, const LinkableOp*> inOrder;
            for (const LinkableOp& op : partition.ops) inOrder[op.id] = &op;
            for (const auto& [id, op] : inOrder)
                ops[baseName(op->node->op)].push_back({{run.method, step.instruction, op->id}, op->inputShape});
        } else if (step.kind == OpKind::Kernel) {
            const std::vector<int> inputs = plan ? plan->instructions[step.instruction].inputs : std::vector<int>();
            const Tensor input = inputs.empty() ? Tensor() : plan->values[inputs[0]].tensor;
            ops[baseName(capture.nameOf(step))].push_back(
                {{run.method, step.instruction}, input.isKnown() ? std::optional(input.shape()) : std::nullopt});
        }
    }
    return ops;
}

/// Kineto comes from PyTorch, not from this program: its aten ops stand for those of the same name, in order.
/// Returns false if the trace does not seem to be of this model.
bool linkByOps(const Capture& capture, Artifacts& artifacts, int item) {
    const GpuTrace& trace = *artifacts.items[item].as<GpuTrace>();
    std::map<std::string_view, std::vector<int>> theirs;
    std::map<int, std::vector<int>> kernels;
    for (int i = 0; i < std::ssize(trace.spans); ++i) {
        const Span& span = trace.spans[i];
        bool outermost = span.kind == SpanKind::Op && span.name.starts_with("aten::");
        for (int above = span.parent; above >= 0; above = trace.spans[above].parent) {
            if (span.onDevice()) kernels[above].push_back(i);
            outermost = outermost && baseName(trace.spans[above].name) != baseName(span.name);
        }
        if (outermost) theirs[baseName(span.name)].push_back(i);
    }
    auto ours = opsByName(capture, capture.runs[0]);
    // How often the trace goes through the model, judged by one name; 0 if counts or shapes do not fit.
    const auto passesBy = [&](std::string_view name) -> std::size_t {
        const std::vector<OwnOp>& steps = ours.at(name);
        const std::vector<int>& ops = theirs.at(name);
        const auto sameShape = [&](const OwnOp& own, int op) {
            const Shape* shape = trace.spans[op].inputShape;
            return !shape || !own.inputShape || *own.inputShape == *shape;
        };
        const bool fits =
            ops.size() % steps.size() == 0 && std::ranges::equal(steps, std::span(ops).last(steps.size()), sameShape);
        return fits ? ops.size() / steps.size() : 0;
    };
    std::erase_if(ours, [&](const auto& entry) { return !theirs.contains(entry.first); });
    // Export adds and removes small ops, but keeps the heavy ones: those must all tell of the same number of passes.
    const auto isHeavy = [](const auto& entry) { return ruleOf(entry.first).is(Trait::Product); };
    const bool anyHeavy = std::ranges::any_of(ours, isHeavy);
    std::set<std::size_t> passes;
    for (const auto& entry : ours) {
        if (!anyHeavy || isHeavy(entry)) passes.insert(passesBy(entry.first));
    }
    if (passes.size() != 1 || passes.contains(0)) return false;
    for (const auto& [name, steps] : ours) {
        if (!passes.contains(passesBy(name))) continue;
        // The last pass through the model is the one that has warmed up.
        const auto last = std::span(theirs.at(name)).last(steps.size());
        for (std::size_t i = 0; i < steps.size(); ++i) {
            if (!kernels.contains(last[i]) && !kernels.empty()) continue;
            const OpId op = steps[i].id;
            Section section = kernels.empty()
                                  ? kernelSection(trace, {last[i]}, "The same op in PyTorch")
                                  : kernelSection(trace, kernels[last[i]], "Kernels that PyTorch launched for this op");
            section.note = "These times are PyTorch's, not this program's.";
            (op.inner ? artifacts.innerLinks : artifacts.links)
                .push_back({item,
                            op.method,
                            op.instruction,
                            false,
                            fmt::format("PyTorch's {} at the same place among the ops of that name",
                                        trace.spans[last[i]].name),
                            {std::move(section)},
                            op.inner});
        }
    }
    return true;
}

/// Cuts the launches at their widest gaps.
std::vector<std::vector<int>> burstsOf(const GpuTrace& trace, const std::vector<int>& launches, std::size_t count) {
    std::vector<std::pair<std::int64_t, std::size_t>> gaps;
    std::int64_t reach = 0;
    for (std::size_t i = 0; i < launches.size(); ++i) {
        const Span& span = trace.spans[launches[i]];
        if (i > 0) gaps.emplace_back(reach - *span.start, i);
        reach = std::max(i > 0 ? reach : *span.start, *span.start + span.duration);
    }
    std::ranges::sort(gaps);
    std::vector<bool> starts(launches.size());
    for (std::size_t i = 0; i + 1 < count; ++i) starts[gaps[i].second] = true;
    std::vector<std::vector<int>> bursts(1);
    for (std::size_t i = 0; i < launches.size(); ++i) {
        if (starts[i]) bursts.emplace_back();
        bursts.back().push_back(launches[i]);
    }
    return bursts;
}

/// A profiler around the same process saw one burst of launches in each delegate call, perhaps after one while loading.
/// That holds only if one offset between the clocks puts every burst inside its call.
bool linkByBursts(const Capture& capture, Artifacts& artifacts, int item) {
    const GpuTrace& trace = *artifacts.items[item].as<GpuTrace>();
    std::vector<std::pair<int, int>> calls;
    for (int index = 0; index < std::ssize(capture.runs); ++index) {
        const Run& run = capture.runs[index];
        // The CUDA and ROCm backends log nothing, which tells them from others where no program names them.
        std::set<int> logging;
        for (int event = 0; event < std::ssize(run.events); ++event) {
            if (const int step = run.events[event].step; step >= 0 && run.events[event].track != Track::Host)
                logging.insert(step);
        }
        for (int step = 0; step < std::ssize(run.steps); ++step) {
            const std::string& backend = capture.nameOf(run.steps[step]);
            if (run.steps[step].event >= 0 && !logging.contains(step) &&
                (isPlaceholder(backend) || backendOf(backend).artifacts == Backend::Artifacts::GpuTrace))
                calls.emplace_back(index, step);
        }
    }
    const std::vector<int> launches = spansWhere(trace, [](const Span& span) { return span.onDevice() && span.start; });
    const double tick = nanosecondsPerTick(capture.timeUnit);
    if (calls.empty() || launches.empty()) return true;
    const auto eventOf = [&](std::size_t call) {
        const Run& run = capture.runs[calls[call].first];
        return run.events[run.steps[calls[call].second].event];
    };
    // Times count from the first launch, since a double cannot hold the profiler's own.
    const auto since = [&](int span) {
        return static_cast<double>(*trace.spans[span].start) - static_cast<double>(*trace.spans[launches[0]].start);
    };
    for (std::size_t loading = 0; loading < 2 && tick > 0 && launches.size() >= calls.size() + loading; ++loading) {
        const auto bursts = burstsOf(trace, launches, calls.size() + loading);
        double lowest = -INFINITY;
        double highest = INFINITY;
        for (std::size_t call = 0; call < calls.size(); ++call) {
            for (const int span : bursts[call + loading]) {
                lowest = std::max(lowest, tick * static_cast<double>(eventOf(call).start) - since(span));
                highest = std::min(highest, tick * static_cast<double>(eventOf(call).end) - since(span) -
                                                static_cast<double>(trace.spans[span].duration));
            }
        }
        if (lowest > highest) continue;
        std::map<std::pair<int, int>, std::vector<int>> byOp;
        for (std::size_t call = 0; call < calls.size(); ++call) {
            const auto [run, step] = calls[call];
            for (const int span : bursts[call + loading]) {
                byOp[{capture.runs[run].method, capture.runs[run].steps[step].instruction}].push_back(span);
                const double start = since(span) + (lowest + highest) / 2;
                artifacts.kernels.push_back({run, step, start / tick,
                                             (start + static_cast<double>(trace.spans[span].duration)) / tick,
                                             shortKernelName(trace.spans[span].name)});
            }
        }
        for (const auto& [op, spans] : byOp) {
            artifacts.links.push_back(
                {item,
                 op.first,
                 op.second,
                 false,
                 "one offset between the clocks puts a burst of launches inside each call",
                 {kernelSection(trace, spans, "Kernels launched during this call, in all runs")}});
        }
        return true;
    }
    return false;
}

}  // namespace

Section kernelSection(const GpuTrace& trace, const std::vector<int>& chosen, std::string title) {
    struct Sum {
        const Span* first = nullptr;
        std::int64_t calls = 0;
        double duration = 0;
        bool oneSize = true;
        bool oneOp = true;
    };
    const auto opOf = [&](const Span& span) { return span.parent < 0 ? "" : trace.spans[span.parent].name; };
    std::map<std::string_view, Sum> byName;
    double total = 0;
    for (const int index : chosen) {
        const Span& span = trace.spans[index];
        Sum& sum = byName.try_emplace(span.name, Sum{&span}).first->second;
        ++sum.calls;
        sum.duration += static_cast<double>(span.duration);
        sum.oneSize = sum.oneSize && span.grid == sum.first->grid && span.block == sum.first->block;
        sum.oneOp = sum.oneOp && opOf(span) == opOf(*sum.first);
        total += static_cast<double>(span.duration);
    }
    std::vector<Sum> sums;
    sums.reserve(byName.size());
    for (const auto& entry : byName) sums.push_back(entry.second);
    std::ranges::stable_sort(sums, std::greater(), &Sum::duration);
    Section section{std::move(title), {{"name", ">calls", ">total", ">mean", ">share", "grid", "block", "op"}}};
    for (const Sum& sum : sums) {
        const Span& first = *sum.first;
        section.table.rows.push_back(
            {shortKernelName(first.name), TableCell::integer(sum.calls), first.start ? timeCell(sum.duration) : "",
             first.start ? timeCell(sum.duration / static_cast<double>(sum.calls)) : "",
             TableCell::share(sum.duration, total), std::string(sum.oneSize ? first.grid : "varies"),
             std::string(sum.oneSize ? first.block : "varies"), std::string(sum.oneOp ? opOf(first) : "several")});
    }
    return section;
}

void describeGpuTrace(Artifact& artifact) {
    const GpuTrace& trace = *artifact.as<GpuTrace>();
    artifact.kind = trace.tool;
    std::vector<std::string> parts;
    for (const auto& [kind, title, noun] : {std::tuple(SpanKind::Kernel, "Kernels", "kernel launch"),
                                            {SpanKind::Copy, "Copies", "memory operation"},
                                            {SpanKind::Call, "Driver calls", "driver call"},
                                            {SpanKind::Op, "PyTorch's ops", "op"}}) {
        const std::vector<int> chosen =
            spansWhere(trace, [wanted = kind](const Span& span) { return span.kind == wanted; });
        if (chosen.empty() || (kind == SpanKind::Op && !artifact.sections.empty())) continue;
        if (artifact.entries == 0) artifact.entries = std::ssize(chosen);
        parts.push_back(kind == SpanKind::Kernel && chosen.size() > 1 ? grouped(std::ssize(chosen)) + " kernel launches"
                                                                      : counted(std::ssize(chosen), noun));
        artifact.sections.push_back(kernelSection(trace, chosen, title));
    }
    if (!trace.totals.empty()) {
        Table table{{"name", ">calls", ">total", ">mean"}};
        for (const GpuTrace::Total& row : trace.totals) {
            const auto duration = static_cast<double>(row.duration);
            table.rows.push_back({shortKernelName(row.name), TableCell::integer(row.calls), timeCell(duration),
                                  row.calls > 0 ? timeCell(duration / static_cast<double>(row.calls)) : ""});
        }
        artifact.entries = std::ssize(trace.totals);
        parts.push_back("totals of " + counted(artifact.entries, "name"));
        artifact.sections.push_back({"Totals", table});
    }
    if (!trace.counters.empty()) {
        Table table{{"kernel", "counter", ">launches", ">mean", ">sum"}};
        const auto number = [](double figure) { return TableCell(formatNumber(figure, 9), figure); };
        for (const GpuTrace::Counter& counter : trace.counters)
            table.rows.push_back({shortKernelName(counter.kernel), counter.name, TableCell::integer(counter.launches),
                                  number(counter.sum / static_cast<double>(counter.launches)), number(counter.sum)});
        parts.push_back(counted(std::ssize(trace.counters), "counter"));
        artifact.sections.push_back({"Counters", table, "These are the hardware's counts, each in its own unit."});
    }
    if (trace.untimed > 0) parts.push_back(counted(trace.untimed, "event") + " with no time left out");
    artifact.summary =
        (parts.empty() ? "no launches" : join(parts, ", ")) + (trace.device.empty() ? "" : " on " + trace.device);
}

void linkGpuTraces(const Capture& capture, Artifacts& artifacts) {
    if (capture.kind == Capture::Kind::Trace || capture.runs.empty()) return;
    for (int item = 0; item < std::ssize(artifacts.items); ++item) {
        const GpuTrace* trace = artifacts.items[item].as<GpuTrace>();
        if (trace && trace->tool == "kineto") {
            if (linkByOps(capture, artifacts, item)) continue;
            artifacts.findings.push_back(
                {Severity::Note, FindingCode::UnlinkedArtifacts,
                 fmt::format("{}: the counts or shapes of its ops are not this program's, so it is linked to none.",
                             artifacts.items[item].path.string()),
                 "Profile the same model in PyTorch. The ops inside partitions are known only from an ETRecord."});
        } else if (trace && trace->count(SpanKind::Kernel) > 0 && !linkByBursts(capture, artifacts, item)) {
            artifacts.findings.push_back({Severity::Note, FindingCode::UnlinkedArtifacts,
                                          fmt::format("{}: no offset between the clocks puts a burst of its launches "
                                                      "inside each delegate call, so it is linked to none.",
                                                      artifacts.items[item].path.string()),
                                          "Profile the same process that writes the dump."});
        }
    }
}

}  // namespace etscope
