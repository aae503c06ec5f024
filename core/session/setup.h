#pragma once

#include "core/compare/comparison.h"
#include "core/quant/quant_target.h"

namespace etscope {

/// What to open and how to compare it.
struct Setup {
    Comparison::Kind kind = Comparison::Kind::Bundled;
    std::optional<CaptureRequest> reference;  ///< kept while another kind of reference is chosen
    CaptureRequest target;
    CompareOptions options;
    Path rules;  ///< a matrix or rules file; the names below choose among its rules
    std::string model;
    std::string device;
    std::vector<std::string> tags;
    /// For replay: the reference must lend its ops to delegate calls. Otherwise it does only if it can.
    bool referenceLends = false;
    QuantTarget wanted;  ///< against the unquantised graph: find the modules to leave in float for it
};

/// A capture by itself, or a failed Arm test's folder as its two sides.
Setup setupOf(const CaptureRequest& target, const CompareOptions& options = {}, bool swapped = false);

}  // namespace etscope
