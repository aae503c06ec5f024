#pragma once

#include "core/session/document.h"

namespace etscope {

/// The runs that a timeline draws for a row. Where values were logged or it shows errors, those are the target's
/// `named` run and its partner. Where only times matter, they are the typical ones.
RunIds timelineRuns(const Document& document, int row, RunId named, bool showsErrors = false);

}  // namespace etscope
