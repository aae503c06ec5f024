#include "app/cli/drawing.h"

namespace etscope {
namespace {

class WindowCommand : public DrawingCommand {
public:
    WindowCommand() : DrawingCommand("", "", Drawing::Kind::Window) {}

    void declare(const Flags& flags) override {
        // It takes every flag of `screenshot`, but its help stays short enough to show the commands.
        declareDrawing(flags, flags.under(""));
        flags.flag("--sample", drawing_.sample, "Open the sample: a small int8 network with one spoilt quantiser");
    }
};

}  // namespace

std::unique_ptr<Command> windowCommand() {
    return std::make_unique<WindowCommand>();
}

}  // namespace etscope
