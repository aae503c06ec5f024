#pragma once

#include "core/health/health.h"
#include "core/program/inventory.h"

namespace etscope {

/// What a capture's files hold, with no op replayed.
struct CaptureInfo {
    StudyHandle study;
    Health health;                               ///< with the program's own findings
    std::shared_ptr<const Inventory> inventory;  ///< null if there is no program
};

CaptureInfo infoOf(const StudyHandle& study);

}  // namespace etscope
