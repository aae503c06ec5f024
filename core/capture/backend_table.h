#pragma once

#include <span>
#include <string_view>

#include "core/tensor/dtype.h"

// All that etscope knows of each backend. Nothing else tests a backend's name.
namespace etscope {

struct Backend {
    /// What it computes float32 tensors in, unless its compile specs or events say otherwise.
    enum class Floats {
        Unknown,
        None,      ///< it has only integers
        Declared,  ///< the dtypes of the graph
        Tf32,      ///< the dtypes of the graph, but its products may be in TF32
        Half,
        ByDevice,      ///< the compile spec `device` tells: float32 on a CPU, and float16 on a GPU or an NPU
        ByQnnOptions,  ///< the compile spec that holds QNN's options tells
    };
    enum class Integers { Never, Sometimes, Always };
    /// What it records during a call.
    enum class Events { None, Operators, Shaders, Counters, Estimates, Numbered };
    /// How it names the inner tensors that it logs.
    enum class Tensors { None, QnnNodes, ByMap };
    /// Which files tell more of its work.
    enum class Artifacts { None, Vela, Tosa, Shaders, GpuTrace };
    /// The format of its blobs, if they hold a graph that can be read.
    enum class Graphs { None, Xnnpack, Vulkan };

    std::string_view ids;    ///< as programs name it, separated by spaces
    std::string_view title;  ///< as people name it
    Floats floats = Floats::Unknown;
    Integers integers = Integers::Sometimes;
    Events events = Events::None;
    Tensors tensors = Tensors::None;
    Artifacts artifacts = Artifacts::None;
    Graphs graphs = Graphs::None;
    bool countsCycles = false;     ///< its runners have no other clock, unless they run under Linux
    bool foldsQuantisers = false;  ///< its passes take those of activations out of the ETRecord's graph

    /// Whether its integer arithmetic is the one that TOSA lays down, bit for bit.
    bool followsTosa() const { return artifacts == Artifacts::Vela || artifacts == Artifacts::Tosa; }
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
