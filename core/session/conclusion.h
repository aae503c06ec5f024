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

/// A picture for the report, with all that it takes to draw it again.
struct Exhibit {
    std::string view;
    Viewpoint viewpoint;
    std::vector<Annotation> annotations;
    bool caption = true;
};

/// What the user makes of a comparison.
struct Conclusion {
    std::string suspect;  ///< the key of the row that they marked, if any
    std::string reason;
    std::vector<Exhibit> exhibits;
};

/// As a workspace holds it. Reading throws an Error.
Conclusion readConclusion(const Fields& root);
void writeConclusion(JsonWriter& out, const Conclusion& conclusion);

}  // namespace etscope
