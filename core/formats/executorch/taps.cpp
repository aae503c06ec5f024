#include "core/formats/executorch/taps.h"

#include <libdeflate.h>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/text/json.h"
#include "core/formats/text/text_file.h"

namespace etscope {

std::string fingerprintOf(const Program& program) {
    return fmt::format("{:08x}-{}", libdeflate_crc32(0, program.tables.data(), program.tables.size()),
                       program.bytes.size());
}

std::optional<Taps> readTaps(Bytes bytes) {
    const JsonDocument document(readText(bytes));
    const Json root = document.root();
    if (root["format"].text() != Taps::format) return std::nullopt;
    requireVersion(root, Taps::newest);
    if (!root["methods"].isObject()) fail("it lists no methods");
    Taps taps{.program = printable(root["program"].text())};
    for (const auto& [key, entry] : root["methods"].members()) {
        const std::string name = printable(key);
        MethodTaps& method = taps.methods[name];
        method.ownOutputs = entry["outputs"].integer().value_or(-1);
        if (method.ownOutputs < 0 || method.ownOutputs > INT32_MAX)
            fail("it does not say how many outputs of {} are its own", name);
        const std::vector<Json> listed = entry["taps"].items();
        for (const Json& tap : listed) {
            const std::int64_t output = tap["output"].integer().value_or(-1);
            if (output < method.ownOutputs || output >= method.ownOutputs + std::ssize(listed) ||
                !method.nodes.emplace(output, printable(tap["node"].text())).second)
                fail("the taps of {} are not the outputs that follow its own {}", name, method.ownOutputs);
        }
    }
    return taps;
}

}  // namespace etscope
