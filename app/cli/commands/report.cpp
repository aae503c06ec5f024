#include "app/cli/drawing.h"

namespace etscope {
namespace {

class ReportCommand : public DrawingCommand {
public:
    ReportCommand()
        : DrawingCommand("report", "Write a bug report: report.md with its pictures, and report.html",
                         Drawing::Kind::Report) {}

    void declare(const Flags& flags) override {
        declareDrawing(flags, flags);
        flags.path("-o,--output", drawing_.output, "The folder to write into").required();
        flags.flag("--reproducer", drawing_.reproducer, "Add the suspect op's inputs, weights, arguments and output");
        flags.flag("--strip", drawing_.anonymous, "Leave out source text, and the names of the captures' folders");
    }
};

}  // namespace

std::unique_ptr<Command> reportCommand() {
    return std::make_unique<ReportCommand>();
}

}  // namespace etscope
