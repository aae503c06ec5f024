#pragma once

#include "core/session/viewpoint.h"

namespace etscope {

/// Something that the user drew over a picture. Points are in the picture's own pixels.
struct Annotation {
    enum class Kind { Box, Arrow, Note };

    Kind kind = Kind::Box;
    std::array<double, 2> from{};
    std::array<double, 2> to{};
    std::string text;

    bool operator==(const Annotation&) const = default;
};

/// A picture as it was when the user kept it, without their marks.
struct FrozenPicture {
    static constexpr int largestSide = 8192;

    std::string png;                    ///< in base64; empty if there is none
    std::array<int, 2> size{};          ///< in the pixels that annotations count in
    std::string label;                  ///< the op that was selected
    std::string sides;                  ///< which capture was on which side
    bool showsText = false;             ///< as the screen did, so a stripped report leaves it out
    std::vector<std::string> captures;  ///< the labels of those that it shows

    bool operator==(const FrozenPicture&) const = default;
};

/// A picture that the user keeps for the report.
struct Exhibit {
    std::string view;
    Viewpoint viewpoint;
    std::vector<Annotation> annotations;
    bool caption = true;  ///< whether the lines that say what it shows are drawn above it
    /// A workspace of a version before 4 has none. The window then draws it from the viewpoint, as the workspace opens.
    FrozenPicture frozen;
    std::string remark;    ///< the user's own caption
    bool dropped = false;  ///< from the report
    /// The labels of the captures in whose report the user wants it, although it shows others.
    std::vector<std::string> wantedWith;
};

/// What the user makes of a comparison.
struct Conclusion {
    /// In `order`, it stands for the next of the exhibits.
    static constexpr std::string_view nextExhibit = "picture";

    std::string suspect;  ///< the key of the row that they marked, if any
    std::string reason;
    std::vector<Exhibit> exhibits;
    std::vector<std::string> order;    ///< of a report's pictures, whose own go by the names of their views
    std::vector<std::string> dropped;  ///< those of its own that a report leaves out
};

/// Adds a picture, unless it is there already. One with marks takes the place of the same one with none.
void keepExhibit(Conclusion& conclusion, const Exhibit& exhibit);

/// Reads a conclusion as a workspace holds it. Throws an Error.
Conclusion readConclusion(const Fields& root);
void writeConclusion(JsonWriter& out, const Conclusion& conclusion);

}  // namespace etscope
