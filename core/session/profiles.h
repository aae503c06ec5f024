#pragma once

#include "core/report/profile_report.h"
#include "core/session/document.h"

namespace etscope {

/// Whether the target has times, or has not run and has a backend's estimates of them.
bool hasProfile(const Document& document);
/// Whether times are all that the target tells of a run, so that speed must be what the user came for.
bool isAboutSpeed(const Document& document);

/// What `profile` gives for the document's captures, which it points into. Only the peaks of `options` are used.
std::shared_ptr<const ProfileReport> profileDocument(const Document& document, const ProfileOptions& options = {});

}  // namespace etscope
