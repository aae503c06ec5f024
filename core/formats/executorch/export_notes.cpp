#include "core/formats/executorch/export_notes.h"

#include "core/base/text.h"
#include "core/formats/text/json.h"

namespace etscope {

ExportNotes readExportNotes(std::string_view json) {
    const JsonDocument document(json);
    const Json root = document.root();
    requireVersion(root, ExportNotes::version);
    ExportNotes notes{.firstPass = printable(root["first_pass"]["message"].text()),
                      .passIsAtFault = root["first_pass"]["outcome"].text() != "unchecked"};
    for (const auto& [method, ops] : root["refusals"].members()) {
        for (const auto& [handle, reasons] : ops.members()) {
            std::vector<std::string>& listed = notes.refusals[printable(method)][parseInteger(handle).value_or(-1)];
            for (const Json& reason : reasons.items()) listed.push_back(printable(reason.text()));
        }
    }
    return notes;
}

}  // namespace etscope
