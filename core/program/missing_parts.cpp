#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/capture/backend_table.h"
#include "core/program/loading.h"

namespace etscope {
namespace {

std::optional<int> firstCallOf(const Capture& capture, const std::string& name) {
    for (const MethodInfo& method : capture.program ? std::span(capture.methods) : std::span<const MethodInfo>()) {
        const std::vector<Instruction>& calls = method.plan->instructions;
        const auto found = std::ranges::find(calls, name, &Instruction::name);
        if (found != calls.end()) return static_cast<int>(found - calls.begin());
    }
    return std::nullopt;
}

/// Backends and kernels only register themselves, so a linker drops a library of them unless it is told to keep it.
std::string howToAdd(const Supplier& supplier) {
    const std::string option = supplier.option.empty() ? "" : fmt::format("Build with -D{}=ON. ", supplier.option);
    const std::string product =
        supplier.product.empty() ? "" : fmt::format(" In Xcode, add {} with -all_load.", supplier.product);
    return fmt::format("{}Link {} with --whole-archive.{}", option, supplier.library, product);
}

}  // namespace

Finding missingBackend(const Capture& capture, const std::string& id, std::string_view lack) {
    const Supplier& supplier = supplierOfBackend(id);
    const std::optional<int> call = firstCallOf(capture, id);
    return {Severity::Error,
            FindingCode::MissingBackend,
            fmt::format("{} the backend {}{}.", lack, id, call ? fmt::format(", which #{} calls", *call) : ""),
            joinSentences(
                {supplier.library.empty() ? "Link that backend's library with --whole-archive." : howToAdd(supplier),
                 "Or export for a backend that the runtime has."}),
            std::nullopt,
            call};
}

Findings missingKernels(const Capture& capture, const std::vector<std::string>& names, std::string_view lack) {
    constexpr std::size_t mostNamed = 8;
    std::map<std::string_view, std::vector<std::string>> byLibrary;
    for (const std::string& name : names) byLibrary[supplierOfKernel(name).library].push_back(name);
    Findings findings;
    for (const auto& [library, kernels] : byLibrary) {
        const Supplier& supplier = supplierOfKernel(kernels[0]);
        std::string fix = "Link the library that registers them with --whole-archive, or export without them.";
        // Vulkan names its own ops as Python does.
        if (!contains(kernels[0], "::"))
            fix =
                "The backend has no such op. Use a runtime as new as the exporter, or keep the op out of its "
                "partition.";
        if (!library.empty()) fix = howToAdd(supplier);
        if (supplier.isStock)
            fix +=
                " A selective build needs -DEXECUTORCH_SELECT_OPS_MODEL with this program. If a full build lacks one "
                "too, use a runtime as new as the exporter, or decompose the op.";
        findings.push_back(
            {Severity::Error, FindingCode::MissingKernel,
             fmt::format("{} {}: {}.", lack, counted(std::ssize(kernels), "kernel"), joinSome(kernels, mostNamed)), fix,
             std::nullopt, firstCallOf(capture, kernels[0])});
    }
    return findings;
}

}  // namespace etscope
