#include "app/cli/command.h"

#include <iostream>

#include "core/base/error.h"
#include "core/base/text.h"

namespace etscope {

// clang-format off
#define ETSCOPE_COMMANDS(ROW) \
    ROW(windowCommand) \
    ROW(runCommand) \
    ROW(checkCommand) \
    ROW(infoCommand) \
    ROW(opsCommand) \
    ROW(profileCommand) \
    ROW(compareCommand) \
    ROW(verifyCommand) \
    ROW(replayCommand) \
    ROW(quantCommand) \
    ROW(tapCommand) \
    ROW(bisectCommand) \
    ROW(devicesCommand) \
    ROW(artifactsCommand) \
    ROW(scoreCommand) \
    ROW(matrixCommand) \
    ROW(historyCommand) \
    ROW(screenshotCommand) \
    ROW(reportCommand) \
    ROW(samplesCommand) \
    ROW(referenceCommand)
// clang-format on

#define ETSCOPE_DECLARE(make) std::unique_ptr<Command> make();
ETSCOPE_COMMANDS(ETSCOPE_DECLARE)

std::vector<std::unique_ptr<Command>> allCommands() {
    std::vector<std::unique_ptr<Command>> commands;
#define ETSCOPE_ADD(make) commands.push_back(make());
    ETSCOPE_COMMANDS(ETSCOPE_ADD)
    return commands;
}

int finish(const std::string& shortfall, int status) {
    if (!std::cout.flush()) fail("The output cannot be written.");
    if (shortfall.empty()) return status;
    std::cerr << "etscope: " << printable(shortfall) << '\n';
    return exitUnusable;
}

}  // namespace etscope
