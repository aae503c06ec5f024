#include "app/cli/drawing.h"
#include "core/base/text.h"

namespace etscope {
namespace {

class ScreenshotCommand : public DrawingCommand {
public:
    ScreenshotCommand()
        : DrawingCommand("screenshot", "Save a picture of the window or of one view", Drawing::Kind::Screenshot) {}

    void declare(const Flags& flags) override {
        declareDrawing(flags, flags);
        flags.path("-o,--output", drawing_.output, "The picture: .png or .svg").required();
        flags.text("--view", drawing_.view,
                   "What to draw: window (the default), or a view such as timeline, graph, profile, quantisation, "
                   "tokens, heatmap, errors or artifacts");
        flags.value("--size", "WxH", "The size in pixels (1440x900)",
                    "of the form 1400x900, with sides from 200 to 8192", [this](const std::string& text) {
                        constexpr int shortestSide = 200;
                        constexpr int longestSide = 8192;
                        const auto parts = split(text, 'x');
                        const auto side = [&](std::size_t i) {
                            return parts.size() == 2 ? parseInteger(parts[i]).value_or(0) : 0;
                        };
                        drawing_.width = static_cast<int>(side(0));
                        drawing_.height = static_cast<int>(side(1));
                        return std::min(side(0), side(1)) >= shortestSide && std::max(side(0), side(1)) <= longestSide;
                    });
        flags.value("--scale", "X", "Pixels for each of those, for sharp pictures", "a number from 0.25 to 4",
                    [this](const std::string& text) {
                        constexpr double leastScale = 0.25;
                        constexpr int mostScale = 4;
                        drawing_.scale = parseReal(text).value_or(0);
                        return drawing_.scale >= leastScale && drawing_.scale <= mostScale;
                    });
    }
};

}  // namespace

std::unique_ptr<Command> screenshotCommand() {
    return std::make_unique<ScreenshotCommand>();
}

}  // namespace etscope
