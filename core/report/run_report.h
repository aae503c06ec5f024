#pragma once

#include "core/backends/artifacts.h"
#include "core/capture/capture.h"

// What is said of a capture that etscope ran.
namespace etscope {

/// "qemu:neoverse-n1 (aarch64, emulated by QEMU 7.2.22)". Empty unless etscope ran it.
std::string deviceLabel(const Capture& capture);
/// Pairs of a name and a value: the processor, its features, the runtime and so on.
Table deviceTable(const Capture& capture);
/// The deviceTable(), and the speed for each number of threads. Tables with no rows are left out.
std::vector<Section> deviceSections(const Capture& capture);
std::string deviceText(const Capture& capture);

/// What `etscope run` prints.
std::string runText(const Capture& capture);
std::string runJson(const Capture& capture);

}  // namespace etscope
