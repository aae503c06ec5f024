#include "app/cli/command.h"
#include "core/base/output.h"
#include "core/base/process.h"
#include "core/base/system.h"
#include "core/base/truncation.h"

// Loading Qt would take longer than most commands do, so whatever draws is handed to a program beside this one.
int main(int argc, char** argv) {
    using namespace etscope;
    return runProgram(argc, argv, [argv](Command& command) {
        if (command.drawing()) becomeProgram(ownProgram().replace_filename("etscope-gui"), argv);
        stopAtTruncatedFiles(exitUnusable);
        refuseToOverwriteInputs();
        keepFreedMemory();
        const int status = command.run();
        requireWholeFiles();
        return status;
    });
}
