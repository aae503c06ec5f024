#include "core/backends/xnnpack/xnnpack_kernels.h"

#include <algorithm>

#include "core/backends/artifacts.h"
#include "core/base/text.h"

namespace etscope {
namespace {

/// An event's name without the number that counts its kind. Only XNNPACK's have a layout and types in brackets.
std::string_view kernelIn(const WorkItem& item) {
    const std::string_view name = item.name;
    const std::size_t number = name.rfind(" #");
    const bool isXnnpacks = item.event && number != std::string_view::npos && name.starts_with(item.kind + " (");
    return isXnnpacks ? name.substr(0, number) : "";
}

}  // namespace

std::string kernelOf(const BackendWork& work, OpId op) {
    for (const WorkItem& item : work.in({op.method, op.instruction})) {
        if (op.inner && item.op == op.inner) return std::string(kernelIn(item));
    }
    return {};
}

bool KernelChoice::differs() const {
    const auto isSameKernel = [](const auto& a, const auto& b) { return a.first == b.first; };
    return !counts[Reference].empty() && !counts[Target].empty() &&
           !std::ranges::equal(counts[Reference], counts[Target], isSameKernel);
}

std::vector<KernelChoice> kernelChoices(const Capture& reference, const Capture& target) {
    std::map<std::string, KernelChoice> byKind;
    for (const Side side : bothSides) {
        const BackendWork work = linkEvents(side == Reference ? reference : target);
        bool hasAny = false;
        for (const auto& [call, items] : work.calls()) {
            for (const WorkItem& item : items) {
                const std::string_view kernel = kernelIn(item);
                if (kernel.empty()) continue;
                KernelChoice& choice = byKind.try_emplace(item.kind, KernelChoice{item.kind}).first->second;
                ++choice.counts[side][std::string(trimmed(kernel.substr(item.kind.size())))];
                hasAny = true;
            }
        }
        if (!hasAny) return {};
    }
    std::vector<KernelChoice> choices;
    choices.reserve(byKind.size());
    for (auto& entry : byKind) choices.push_back(std::move(entry.second));
    return choices;
}

}  // namespace etscope
