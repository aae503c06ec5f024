#pragma once

#include "core/detectors/growth.h"
#include "core/health/caches.h"

namespace etscope {

/// Looks for where the target leaves the reference although replay does not find the op wrong: the programs differ,
/// the reference is wrong, a cache was lost, or the op cannot be replayed. docs/verdicts.md gives the method.
class DivergenceDetector {
public:
    DivergenceDetector(const Study& target, Budget budget, Progress& progress);

    /// Give it the pairs in order. `replayed` is what the kernel detector made of each step of the target.
    void add(const PairedRun& pair, const ErrorGrowth& growth, const std::vector<StepReplay>& replayed);
    DivergenceEvidence finish();

private:
    void followPast(const PairedRun& pair);

    Budget budget_;
    Progress& progress_;
    CacheCheck caches_;
    DivergenceEvidence evidence_;
    bool pastsDiffer_ = false;
    double worstError_ = -1;  ///< of the outputs, in the pair that has given the trend
};

}  // namespace etscope
