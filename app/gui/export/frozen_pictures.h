#pragma once

#include "app/gui/shell/workbench.h"

// Pictures that no longer depend on the session that they were drawn in.
namespace etscope {

/// A picture's pixels, without its marks.
struct Still {
    QImage image;
    FrozenPicture facts;  ///< all but its PNG
};

/// Returns the labels of the document's one or two captures, in an order that a swap does not change.
std::vector<std::string> captureLabels(const Document& document);

/// Draws a picture at the scale of a report, with no folder in its caption. `selection` is the key of its row.
Still stillOf(Picture picture, const Document& document, const std::string& selection);
FrozenPicture frozenOf(const Still& still);
/// Decodes a frozen picture. If its PNG is damaged, the still shows a message that says so.
Still thawedStill(const FrozenPicture& frozen);
Picture thawedPicture(const FrozenPicture& frozen);
QImage markedImage(const Still& still, const std::vector<Annotation>& annotations);

/// Whether the exhibit was frozen with the same captures on the same sides, and from that viewpoint.
bool isFrozenAs(const Exhibit& exhibit, const Document& document, const Viewpoint& viewpoint);
/// Freezes, between other events, those of the session's exhibits that a workspace gave only as a viewpoint.
/// `fresh` if other captures were just opened.
void freezeExhibits(Workbench& workbench, bool fresh);

QString titleOfView(std::string_view name);

}  // namespace etscope
