#include "core/capture/join/join_export_notes.h"

#include <fmt/format.h>

#include "core/base/error.h"
#include "core/capture/capture.h"
#include "core/formats/executorch/etrecord.h"

namespace etscope {

void joinExportNotes(Capture& capture) {
    try {
        ExportNotes notes = capture.record->notes();
        for (MethodInfo& method : capture.methods) method.refusals = std::move(notes.refusals[method.name]);
        if (notes.firstPass.empty()) return;
        capture.findings.push_back(
            {notes.passIsAtFault ? Severity::Warning : Severity::Note, FindingCode::ExportPass, notes.firstPass,
             notes.passIsAtFault ? "Unless that is meant, mend that step or leave it out." : ""});
    } catch (const Error& error) {
        capture.findings.push_back({Severity::Note, FindingCode::ExportPass,
                                    fmt::format("{}: its notes on the export are left out: {}.",
                                                capture.files.record.string(), error.what())});
    }
}

}  // namespace etscope
