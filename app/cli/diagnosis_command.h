#pragma once

#include "app/cli/command.h"
#include "app/cli/setup_flags.h"

namespace etscope {

/// What check, compare, verify, replay and quant share: each analyses a Setup, prints the result, and exits by its
/// verdict.
class DiagnosisCommand : public Command {
public:
    using Command::Command;

    int run() override;

protected:
    /// Returns what the flags ask to have analysed. Throws an Error if they do not make a Setup.
    virtual Setup setup() const = 0;
    void declareOutput(const Flags& flags);

    SetupFlags setup_;
    bool csv_ = false;

private:
    bool all_ = false;
    Path saveTensors_;
    Path workspace_;
};

}  // namespace etscope
