#include "app/cli/commands.h"
#include "core/base/process.h"

// Loading Qt would take longer than most commands do, so whatever draws is handed to a program beside this one.
int main(int argc, char** argv) {
    using namespace etscope;
    return runProgram(argc, argv, [argv](const Arguments& arguments) {
        if (arguments.draws()) becomeProgram(ownProgram().replace_filename("etscope-gui"), argv);
        stopAtTruncatedFiles("etscope: a file was cut short while it was being read. Is the runner still writing?\n",
                             exitUnusable);
        return runCommand(arguments);
    });
}
