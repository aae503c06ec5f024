#pragma once

#include <string>

#include "core/base/text.h"
#include "tests/support/temp_folder.h"

namespace etscope::test {

inline std::string base64(std::string_view bytes, bool padded) {
    constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    std::string text;
    for (std::size_t bit = 0; bit < 8 * bytes.size(); bit += 6) {
        const auto byte = [&](std::size_t at) -> unsigned {
            return at < bytes.size() ? static_cast<unsigned char>(bytes[at]) : 0;
        };
        text += digits[(byte(bit / 8) << 8U | byte(bit / 8 + 1)) >> (10 - bit % 8) & 63U];
    }
    return text + std::string(padded ? (4 - text.size() % 4) % 4 : 0, '=');
}

/// By the release of ExecuTorch that brought it.
enum class Framing { V06, V07, V10 };

/// What the Arm runner would print for the capture in that folder.
inline std::string serialLog(const Path& folder, Framing framing) {
    const std::string line = "I [executorch:arm_perf_monitor.cpp:1 StopMeasurements()] ";
    const std::string dump = base64(contentOf(folder / "etdump.etdp"), framing == Framing::V10);
    std::string text = line + "NPU Inferences : 2\n" + line + "ethosu_pmu_cycle_cntr : 9001 (4500.50 per inference)\n" +
                       line + "ethosu_pmu_cntr0 : 40\n" + line + "ethosu_pmu_cntr1 : 17\n" + line +
                       "Ethos-U PMU Events:[ETHOSU_PMU_AXI0_RD_DATA_BEAT_RECEIVED, ETHOSU_PMU_NPU_IDLE]\n";
    if (framing == Framing::V06) return text + "#---\nbase64 -i -d <<<\"\\\n" + dump + "\\\n\" >etdump.bin\n#---\n";
    if (framing == Framing::V07) return text + "#---\necho \"" + dump + "\" | base64 -d >etdump.bin\n#---\n";
    return text + "#[RUN THIS]\necho \"" + base64(contentOf(folder / "debug_output.bin"), true) +
           "\" | base64 -d >debug_buffer.bin\n" + "echo \"" + dump +
           "\" | base64 -d >etdump.bin\npython3 -m devtools.inspector.inspector_cli\n#[END]\n";
}

}  // namespace etscope::test
