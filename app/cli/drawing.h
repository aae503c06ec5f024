#pragma once

#include "app/cli/command.h"
#include "app/cli/setup_flags.h"

namespace etscope {

/// What the window, `screenshot` or `report` was asked for.
struct Drawing {
    enum class Kind { Window, Screenshot, Report };

    Kind kind = Kind::Window;
    SetupFlags flags;  ///< the target's path is empty if the window opens on nothing
    bool againstReplay = false;
    std::optional<OpAddress> op;
    std::string theme;
    bool sample = false;
    Path output;
    std::string view = "window";
    int width = 1440;
    int height = 900;
    double scale = 1;
    bool reproducer = false;
    bool anonymous = false;
    bool captures = false;
};

/// A command that needs Qt, and so runs in etscope-gui.
class DrawingCommand : public Command {
public:
    DrawingCommand(const char* word, const char* summary, Drawing::Kind kind)
        : Command(word, summary), drawing_{kind} {}

    int run() override { return exitUnusable; }
    const Drawing* drawing() override { return &drawing_; }

protected:
    /// Declares the flags that the window, `screenshot` and `report` share. Those that few people need go into `rare`.
    void declareDrawing(const Flags& flags, const Flags& rare);

    Drawing drawing_;
};

}  // namespace etscope
