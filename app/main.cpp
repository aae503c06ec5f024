#include <iostream>

#include "app/cli/arguments.h"
#include "app/cli/commands.h"
#include "app/cli/drawing.h"
#include "core/report/json_report.h"

int main(int argc, char** argv) {
    using namespace etscope;
    int status = exitUnusable;
    bool json = false;
    try {
        const std::optional<Arguments> arguments = parseArguments(argc, argv, status);
        if (!arguments) return status;
        json = arguments->json;
        using enum Arguments::Command;
        const bool draws =
            arguments->command == Window || arguments->command == Screenshot || arguments->command == Report;
        return draws ? runDrawing(*arguments, argv[0]) : runCommand(*arguments);
    } catch (const std::exception& error) {
        const char* message =
            dynamic_cast<const std::bad_alloc*>(&error) ? "There is not enough memory for these files." : error.what();
        if (json) std::cout << errorJson(message);
        std::cerr << "etscope: " << message << '\n';
        return exitUnusable;
    }
}
