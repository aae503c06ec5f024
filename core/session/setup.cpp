#include "core/session/setup.h"

#include "core/capture/arm_test.h"

namespace etscope {

Setup setupOf(const CaptureRequest& target, const CompareOptions& options, bool swapped) {
    const std::optional<ArmTest> test = findArmTest(target, options.tolerance, swapped);
    if (!test) return {Comparison::Kind::Bundled, std::nullopt, target, options};
    Setup setup{Comparison::Kind::Captures, test->reference, test->target, options};
    setup.options.tolerance = test->tolerance;
    return setup;
}

}  // namespace etscope
