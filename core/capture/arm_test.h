#pragma once

#include <optional>
#include "core/capture/capture.h"
#include "core/tensor/tolerance.h"

namespace etscope {

/// What Arm's test harness leaves in its folder when an output is wrong, as two sides to compare.
struct ArmTest {
    CaptureRequest reference;
    CaptureRequest target;
    TolerancePolicy tolerance;
};

/// Finds the two sides of a failed Arm test, or nothing unless `request.path` is the folder of one. The quantisation
/// parameters and tolerances are only in the test's log, which is looked for in the folder and among the request's
/// artifacts; what the request and `given` state wins. With `swapped`, each of the two saved tensors is taken to be
/// under the other's name.
std::optional<ArmTest> findArmTest(const CaptureRequest& request, const TolerancePolicy& given = {},
                                   bool swapped = false);

/// Whether the request is for the result of a failed Arm test.
bool isArmTestResult(const CaptureRequest& request);
/// Says what the files of a failed Arm test cannot tell. Returns nothing for any other request.
std::optional<Finding> armTestCaveat(const CaptureRequest& request);

}  // namespace etscope
