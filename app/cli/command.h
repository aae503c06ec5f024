#pragma once

#include <memory>

#include "app/cli/flags.h"

namespace etscope {

constexpr int exitPassed = 0;
constexpr int exitFailed = 1;
constexpr int exitUnusable = 2;

struct Drawing;

/// One command, with the values of its flags. Each has a file in commands/, and a line in command.cpp.
class Command {
public:
    Command(const char* word, const char* summary) : name(word), help(summary) {}
    virtual ~Command() = default;

    virtual void declare(const Flags& flags) = 0;
    /// Returns the exit status. Throws an Error.
    virtual int run() = 0;
    /// What to draw in place of run(), or null.
    virtual const Drawing* drawing() { return nullptr; }

    const char* name;  ///< empty for the window, which opens when no command is named
    const char* help;
    bool json = false;

protected:
    Flags::Option declareJson(const Flags& flags) { return flags.flag("--json", json, "Print one JSON object"); }
};

/// The window first, then the others in the order of the help.
std::vector<std::unique_ptr<Command>> allCommands();

/// Ends a command that has printed what it could read, and returns its exit status. A `shortfall` says why that was not
/// all, and makes the status exitUnusable.
int finish(const std::string& shortfall, int status = exitPassed);

/// Parses the command line, and hands its command to `run`. Prints help, a usage error, or whatever that throws.
/// Returns the exit status.
int runProgram(int argc, char** argv, const std::function<int(Command&)>& run);

}  // namespace etscope
