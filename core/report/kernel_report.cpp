#include "core/report/kernel_report.h"

#include <fmt/core.h>

#include "core/backends/artifacts.h"
#include "core/backends/xnnpack/xnnpack_kernels.h"
#include "core/base/text.h"
#include "core/formats/text/json_writer.h"

namespace etscope {
namespace {

std::vector<KernelChoice> choicesOf(const Comparison& comparison) {
    if (comparison.kind != Comparison::Kind::Captures || !comparison.reference) return {};
    return kernelChoices(*comparison.reference->capture, *comparison.target->capture);
}

std::string kernelList(const std::map<std::string, int>& counts) {
    std::vector<std::string> parts;
    parts.reserve(counts.size());
    for (const auto& [kernel, count] : counts) parts.push_back(fmt::format("{} of {}", count, kernel));
    return join(parts, ", ");
}

}  // namespace

Table kernelTable(const Comparison& comparison, bool everything) {
    Table table{{"operator", "reference", "target"}};
    for (const KernelChoice& choice : choicesOf(comparison)) {
        if (everything || choice.differs())
            table.rows.push_back(
                {choice.kind, kernelList(choice.counts[Reference]), kernelList(choice.counts[Target])});
    }
    return table;
}

void writeKernels(JsonWriter& out, const Comparison& comparison) {
    out.objects("kernels", choicesOf(comparison), [&](const KernelChoice& choice) {
        out.field("operator", choice.kind);
        out.field("differs", choice.differs());
        for (const Side side : bothSides) {
            out.objects(side == Reference ? "reference" : "target", choice.counts[side], [&](const auto& entry) {
                out.field("kernel", entry.first);
                out.field("count", entry.second);
            });
        }
    });
}

std::vector<std::string> suspectKernels(const Diagnosis& diagnosis) {
    const Capture& target = *diagnosis.target->capture;
    const BackendWork work = diagnosis.suspects.empty() ? BackendWork() : linkEvents(target);
    std::vector<std::string> kernels;
    kernels.reserve(diagnosis.suspects.size());
    for (const Suspect& suspect : diagnosis.suspects) {
        const bool isKernels = suspect.stage == Stage::Kernel && !suspect.inReference;
        const std::optional<OpRef> op = isKernels ? soleOpOf(target, suspect) : std::nullopt;
        kernels.push_back(op ? kernelOf(work, op->id(target)) : "");
    }
    return kernels;
}

}  // namespace etscope
