#pragma once

#include "app/cli/flags.h"
#include "core/gate/matrix.h"
#include "core/session/setup.h"

namespace etscope {

/// The flags that say what to open and how to compare it, which most commands share.
struct SetupFlags {
    CaptureRequest reference;  ///< its path is empty if there is none
    CaptureRequest target;
    CompareOptions options;
    std::optional<int> run;
    bool swapped = false;
    Path rules;
    Subject subject;
    Path checkout;
    bool writesOutput = false;  ///< the command's --output is what it writes, so a device's are --device-output

    /// A positional CAPTURE, and the flags for its parts.
    void declareCapture(const Flags& flags);
    /// The flags for the parts of the target, and with `twoCaptures` those of the reference.
    void declareParts(const Flags& flags, bool twoCaptures);
    void declareRun(const Flags& flags);
    void declareMinJudged(const Flags& flags);
    void declareTolerances(const Flags& flags);
    void declarePairing(const Flags& flags);
    void declareRules(const Flags& flags);
    void declareCheckout(const Flags& flags);

    /// Returns the reference's request, with the flags that were given once for both sides; nothing if none was named.
    std::optional<CaptureRequest> referenceRequest() const;
    /// Two captures are compared. One is held against its bundled outputs, unless it is a failed Arm test's folder.
    Setup setup() const;
    /// The target by itself, whatever its folder holds.
    Setup alone(Comparison::Kind kind) const;
};

void declareAll(const Flags& flags, bool& all);
void declareBudget(const Flags& flags, Budget& budget);
void declareTapSize(const Flags& flags, std::uint64_t& bytes);
void declareSpeedGate(const Flags& flags, MatrixOptions& gate);
void declareOp(const Flags& flags, std::optional<OpAddress>& op, const std::string& help);

}  // namespace etscope
