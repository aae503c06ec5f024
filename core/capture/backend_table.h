#pragma once

#include <span>
#include <string_view>

#include "core/tensor/dtype.h"

// All that etscope knows of each backend. Nothing else tests a backend's name.
namespace etscope {

struct Backend {
    enum class Integers { Never, Sometimes, Always };
    /// What it records during a call.
    enum class Events { None, Operators, Shaders, Counters, Estimates };
    /// Which files tell more of its work.
    enum class Artifacts { None, Vela, Tosa, Shaders, GpuTrace };

    /// The format of its blobs, if they hold a graph that can be read.
    enum class Graphs { None, Xnnpack, Vulkan };

    std::string_view ids;    ///< as programs name it, separated by spaces
    std::string_view title;  ///< as people do
    /// What it computes floats in, unless its compile specs or events say otherwise. None if that is not known.
    std::optional<DType> floats;
    Integers integers = Integers::Sometimes;
    Events events = Events::None;
    Artifacts artifacts = Artifacts::None;
    bool countsCycles = false;  ///< its runners have no other clock
    Graphs graphs = Graphs::None;
};

/// An id that is not known has an empty row.
const Backend& backendOf(std::string_view id);

/// The part of ExecuTorch's build that gives a runtime a backend or a kernel. Each field is empty if it is not known.
struct Supplier {
    std::string_view of;       ///< backends' ids, or kernels' namespaces, separated by spaces
    std::string_view library;  ///< CMake's target
    std::string_view option;
    std::string_view product;  ///< of the Swift package
    bool isStock = false;      ///< every runtime that is not a selective build has it
    std::string_view driver;   ///< the start of the name of its maker's library, which it loads as it starts
};

const Supplier& supplierOfBackend(std::string_view id);
const Supplier& supplierOfKernel(std::string_view name);

}  // namespace etscope
