#include "app/runner/machine.h"

#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <cmath>
#include <fstream>
#include <vector>

namespace etscope::runner {
namespace {

/// A board or a phone names itself in its device tree. Arm's Linux has no name for the processor.
std::string cpuName() {
    std::string line;
    std::ifstream info("/proc/cpuinfo");
    while (std::getline(info, line)) {
        const std::size_t colon = line.find(": ");
        const bool namesIt = line.rfind("model name", 0) == 0 || line.rfind("Hardware", 0) == 0;
        if (namesIt && colon != std::string::npos) return line.substr(colon + 2);
    }
    std::string board;
    std::getline(std::ifstream("/proc/device-tree/model"), board, '\0');
    return board;
}

/// The processor's features by which XNNPACK chooses its kernels, under Linux's names.
std::vector<std::string> cpuFeatures() {
    std::vector<std::string> features;
#if defined(__aarch64__)
    // An emulator answers this call for the processor that it imitates, but shows its host's /proc/cpuinfo.
    const struct {
        const char* name;
        unsigned long word;
        unsigned bit;
    } known[] = {{"asimd", AT_HWCAP, 1},  {"asimdhp", AT_HWCAP, 10}, {"asimddp", AT_HWCAP, 20},
                 {"sve", AT_HWCAP, 22},   {"sve2", AT_HWCAP2, 1},    {"i8mm", AT_HWCAP2, 13},
                 {"bf16", AT_HWCAP2, 14}, {"sme", AT_HWCAP2, 23},    {"sme2", AT_HWCAP2, 37}};
    for (const auto& feature : known) {
        if ((::getauxval(feature.word) >> feature.bit & 1U) != 0) features.emplace_back(feature.name);
    }
#else
    std::string line;
    std::ifstream info("/proc/cpuinfo");
    while (std::getline(info, line)) {
        if (line.rfind("flags", 0) == 0) break;
    }
    line += ' ';
    for (const std::string name : {"sse4_1", "avx", "f16c", "fma", "avx2", "avx_vnni", "avx512f", "avx512_vnni",
                                   "avx512_bf16", "avx512_fp16", "amx_int8"}) {
        if (line.find(' ' + name + ' ') != std::string::npos) features.push_back(name);
    }
#endif
    return features;
}

}  // namespace

void describeMachine(Channel& channel) {
    utsname names{};
    ::uname(&names);
    flatbuffers::FlatBufferBuilder& out = channel.builder();
    const auto system = out.CreateString(std::string(names.sysname) + ' ' + names.release);
    const auto cpu = out.CreateString(cpuName());
    const auto features = out.CreateVectorOfStrings(cpuFeatures());
    const auto runtime = out.CreateString(RUNNER_RUNTIME);
    const auto cores = static_cast<int>(::sysconf(_SC_NPROCESSORS_ONLN));
    channel.add(wire::CreateMachine(out, system, cpu, features, cores, runtime));
}

float celsius() {
    constexpr float countsPerDegree = 1000;
    // Some zones of a phone report a battery's charge or a constant in place of a temperature.
    constexpr float coldestPlausible = 1;
    constexpr float hottestPlausible = 130;
    float hottest = NAN;
    for (int zone = 0;; ++zone) {
        std::ifstream file("/sys/class/thermal/thermal_zone" + std::to_string(zone) + "/temp");
        if (!file) return hottest;
        float counts = 0;
        file >> counts;
        const float degrees = counts / countsPerDegree;
        if (degrees >= coldestPlausible && degrees <= hottestPlausible) hottest = std::fmax(hottest, degrees);
    }
}

std::uint64_t peakMemory() {
    constexpr std::uint64_t kibibyte = 1024;
    rusage usage{};
    ::getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss * kibibyte;
}

}  // namespace etscope::runner
