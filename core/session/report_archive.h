#pragma once

#include "core/base/draft.h"
#include "core/session/document.h"
#include "core/session/workspace.h"

// A report as one ZIP. With the captures, it also holds a workspace that names them.
namespace etscope {

/// Collects a report's files, and then replaces its ZIP at once.
class ReportArchive {
public:
    /// Throws an Error if the file cannot be written, or if another file than such a ZIP is in the way.
    explicit ReportArchive(Path path);

    /// An empty folder into which to write the report.
    Path draft() const { return scratch_.path() / "report"; }
    /// Adds the files that the document was read from, and a workspace that opens them in the same way.
    /// `workspace` is the document's. Throws an Error.
    void addCaptures(const Document& document, const Workspace& workspace);
    /// Writes the ZIP, and puts it in its place. Throws an Error.
    void commit(const Progress& progress);

private:
    CaptureRequest addCapture(const std::string& folder, const CaptureRequest& request, const LoadedSide& loaded);

    Path path_;
    Draft scratch_;
    std::map<std::string, Path> captured_;  ///< by their paths in the ZIP
};

/// Whether ReportArchive wrote that file.
bool isReportArchive(const Path& path);
/// The path of the workspace in such a file. Throws an Error that says what the file is, if it has no captures.
Path workspaceInReport(const Path& path);

}  // namespace etscope
