#pragma once

#include "app/gui/export/frozen_pictures.h"

namespace etscope {

struct ReportPicture {
    Exhibit exhibit;
    Still still;
    /// If the report draws this picture unasked, its name there. The user may have kept the same one.
    std::string own;
    bool isKept = false;
    bool isOfOthers = false;  ///< it shows a capture that the report is not about
    bool wasDropped = false;  ///< it was left out of the report on its own captures
};

/// A report before it is written. Nothing that happens to the session changes it.
struct ReportDraft {
    DocumentHandle document;
    Workspace workspace;
    std::string asked;              ///< the key of a row that is to be shown too, if any
    QList<ReportPicture> pictures;  ///< in order, with those that are dropped

    /// Returns the workspace's conclusion, with the pictures as they are now arranged. A picture that has a remark is
    /// kept from now on.
    Conclusion conclusion() const;
};

/// Draws the pictures of a report on what the workbench has open now, between other events. The report's own show the
/// suspect as a new window would. `ready` is not called if `owner` is gone by then.
void draftReport(Workbench& workbench, const std::string& asked, QObject* owner,
                 const std::function<void(ReportDraft)>& ready);

}  // namespace etscope
