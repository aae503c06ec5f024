#pragma once

#include <functional>

#include "app/gui/export/report_draft.h"
#include "core/report/bug_report.h"

namespace etscope {

struct ReportOptions {
    Path path;  ///< a folder, or a file whose name ends in .zip
    bool reproducer = false;
    bool strip = false;
    bool captures = false;

    bool isZip() const;
    /// The ZIP, or else report.md.
    Path mainFile() const { return isZip() ? path : path / "report.md"; }
    /// Why these cannot go together; empty if they can.
    std::string problem() const;
    /// Whether a report with these options has that picture.
    bool includes(const ReportPicture& picture) const;
};

/// Work that any thread can do. It throws an Error.
using Writing = std::function<void(Progress&)>;

/// Returns an image for each picture that the options include, with no PNG yet.
std::vector<ReportImage> imagesOf(const ReportDraft& draft, const ReportOptions& options);
/// `content` is what gatherReport() gave for the draft.
ReportPage composeDraft(const ReportDraft& draft, const ReportOptions& options, ReportContent content);
Writing writingOf(const ReportDraft& draft, const ReportOptions& options);

/// Drafts a report with no preview, and then hands over the rest of the work. `asked` is as in a ReportDraft.
void prepareReport(Workbench& workbench, const ReportOptions& options, const std::function<void(Writing)>& ready,
                   const std::string& asked = {});

}  // namespace etscope
