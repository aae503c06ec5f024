#pragma once

#include "core/session/document.h"

namespace etscope {

/// Opens a program, an ETRecord or artifacts with no dump, or two of those. Null unless that is what every side is.
DocumentHandle loadUnrun(const Setup& setup, const ArtifactOptions& options, Progress& progress);

/// What a document from loadUnrun() holds, or how its sides differ.
std::string unrunSentence(const Document& document);

}  // namespace etscope
