#include <iostream>

#include "app/cli/command.h"
#include "app/cli/setup_flags.h"
#include "core/base/error.h"
#include "core/gate/history_report.h"

namespace etscope {
namespace {

class HistoryCommand : public Command {
public:
    HistoryCommand() : Command("history", "Name the first commit and layer that got less accurate or slower") {}

    void declare(const Flags& flags) override {
        flags.path("FOLDER", folder_, "A folder of results, as `matrix --history` and the window write").required();
        flags.text("--model", chosen_.model, "Only these models; * stands for any text");
        flags.text("--device", chosen_.device, "Only these devices");
        declareAll(flags, all_);
        declareJson(flags);
    }

    int run() override {
        if (!isFolder(folder_)) fail("{}: there is no such folder.", folder_.string());
        History history = loadHistory(folder_);
        const bool hasResults = !history.series.empty();
        std::erase_if(history.series, [&](const ResultSeries& each) {
            return !chosen_.appliesTo({each.model, each.device});
        });
        std::cout << (json ? historyJson(history) : historyText(history, all_));
        if (!history.findings.empty()) return finish(history.findings[0].message);
        if (history.series.empty())
            return finish(fmt::format("{}: it holds no result{}.", folder_.string(),
                                      hasResults ? " of that model and device" : ""));
        const auto gotWorse = [](const ResultSeries& each) { return !each.regressions().empty(); };
        return finish("", std::ranges::any_of(history.series, gotWorse) ? exitFailed : exitPassed);
    }

private:
    Path folder_;
    Rule chosen_;
    bool all_ = false;
};

}  // namespace

std::unique_ptr<Command> historyCommand() {
    return std::make_unique<HistoryCommand>();
}

}  // namespace etscope
