#pragma once

namespace etscope {

struct Capture;

/// Takes in what the capture's ETRecord has of etscope's own. Notes that cannot be read are a finding.
void joinExportNotes(Capture& capture);

}  // namespace etscope
