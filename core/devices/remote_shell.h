#pragma once

#include "core/devices/device.h"

namespace etscope {

/// Runs scripts on another machine, in etscope's folder there, through the user's own ssh or adb.
/// A script is made only of our own words and of names for which isPlainName() holds.
class RemoteShell {
public:
    /// `client` is the command to which one more word is added: a line for the device's shell.
    explicit RemoteShell(std::vector<std::string> client) : client_(std::move(client)) {}

    /// The call's output gets only what the script prints, and no greeting of the device's shell.
    /// The script must hold no single quote and no line break, so that any kind of login shell passes it on.
    ProcessResult run(const std::string& script, ProcessCall call, const Progress& progress) const;
    const std::string& clientName() const { return client_[0]; }

private:
    std::vector<std::string> client_;
};

/// Whether a shell takes it for one word and nothing more, and no program for an option or another folder.
bool isPlainName(std::string_view name);

/// Drops all that arrives up to and including the line "etscope:begin", and passes the rest on.
class AfterGreeting {
public:
    explicit AfterGreeting(std::function<void(Bytes)> take) : take_(std::move(take)) {}

    void operator()(Bytes bytes);

private:
    std::function<void(Bytes)> take_;
    std::string waiting_;
    bool hasBegun_ = false;
};

}  // namespace etscope
