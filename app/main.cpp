#include "app/cli/commands.h"
#include "core/base/process.h"

// Loading Qt would take longer than most commands do, so whatever draws is handed to a program beside this one.
int main(int argc, char** argv) {
    using namespace etscope;
    return runProgram(argc, argv, [argv](const Arguments& arguments) {
        if (arguments.draws()) becomeProgram(ownProgram().replace_filename("etscope-gui"), argv);
        stopAtTruncatedFiles(cutShortMessage, exitUnusable);
        return runCommand(arguments);
    });
}
