#pragma once

#include "app/gui/shell/workbench.h"

namespace etscope {

/// Among the names of views, this one stands for all of them together.
constexpr std::string_view wholeWindow = "window";

/// A view as it is now, with its caption. An invalid `size` picks one that suits a bug report.
/// Throws an Error if no view has that name.
Picture pictureOf(Workbench& workbench, std::string_view view, QSize size = {});
Picture widgetPicture(QWidget& whole, QSize size);

/// Draws a picture, as SVG if the name ends in .svg. Returns the encoding and the writing, which any thread can do.
/// Both throw an Error.
std::function<void(Progress&)> prepareSaving(const Picture& picture, const Path& path, double scale);

/// A workbench that nobody sees, over one document. It draws any view from any viewpoint, whatever the user does
/// meanwhile.
class Studio : public QObject {
public:
    /// It takes the document, the conclusion and the size of `live` as they are now.
    Studio(const Workbench& live, QObject* parent);

    Workbench& workbench() { return workbench_; }
    const DocumentHandle& document() const { return document_; }
    /// Calls `done` once the exhibit's view is ready. The picture holds until the next call.
    void pose(const Exhibit& exhibit, const std::function<void(Picture)>& done);

private:
    DocumentHandle document_;
    Session session_;
    Workbench workbench_{session_};
};

}  // namespace etscope
