#pragma once

#include "core/report/bug_report.h"
#include "core/session/conclusion.h"
#include "core/session/document.h"

namespace etscope {

/// The row that a report is about: the one that the user marked, or else the first suspect's, or else the one with
/// the key `asked`, or else the answer.
int reportedRow(const Document& document, const Conclusion& conclusion, const std::string& asked);

/// All that a report says of a document, which must outlive it, but for the files' hashes. Throws an Error.
ReportContent gatherReport(const DocumentHandle& document, const Conclusion& conclusion, const std::string& asked,
                           Progress& progress);

}  // namespace etscope
