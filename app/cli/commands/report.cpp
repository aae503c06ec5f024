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
        flags.path("-o,--output", drawing_.output, "The folder to write into, or a file whose name ends in .zip")
            .required();
        flags.flag("--reproducer", drawing_.reproducer,
                   "Add the suspect op's tensors, and a script that shows its fault");
        flags.flag("--strip", drawing_.anonymous,
                   "Leave out source text, the captures' folders and the devices' addresses");
        flags.flag("--captures", drawing_.captures, "Put the captures into the ZIP, so that etscope can open it");
    }
};

}  // namespace

std::unique_ptr<Command> reportCommand() {
    return std::make_unique<ReportCommand>();
}

}  // namespace etscope
