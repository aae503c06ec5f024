#include <iostream>

#include "app/cli/command.h"
#include "app/cli/setup_flags.h"
#include "core/base/error.h"
#include "core/base/output.h"
#include "core/base/process.h"
#include "core/gate/gate_report.h"
#include "core/gate/history_report.h"

namespace etscope {
namespace {

class MatrixCommand : public Command {
public:
    MatrixCommand() : Command("matrix", "Compare every model on every device, with known exceptions") {}

    void declare(const Flags& flags) override {
        flags.path("FILE", file_, "The matrix file").required();
        flags.flag("--execute", gate_.execute, "First make the captures, on each device that has `on` or a command");
        flags.path("--logs", gate_.logs, "The folder for their logs (etscope-logs beside the file)");
        flags.text("--model", gate_.model, "Only these models; * stands for any text");
        flags.text("--device", gate_.device, "Only these devices");
        flags.flag("--save-baselines", gate_.saveBaselines, "Make these captures the baselines");
        flags.path("--junit", junit_, "Also write JUnit XML");
        flags.path("--markdown", markdown_, "Also write Markdown, for a pull request");
        flags.path("--history", history_, "Add each cell's result to this folder, and say what has got worse");
        flags.text("--commit", commit_, "What to call this run there (the commit that git has checked out)")
            .needs("--history");
        declareSpeedGate(flags, gate_);
        declareBudget(flags, gate_.budget);
        declareAll(flags, all_);
        declareJson(flags);
    }

    int run() override {
        MatrixOptions options = gate_;
        const bool terminal = errorsGoToTerminal();
        // A terminal gets one line that changes. A CI log gets a line for each cell, unless a script is reading.
        if (terminal || !json) {
            options.report = [terminal](const MatrixCell& cell, std::size_t done, std::size_t total) {
                const std::string line = fmt::format("[{}/{}] {} on {}: {}", done, total, cell.subject.model,
                                                     cell.subject.device, nameOf(cell.verdict));
                std::cerr << (!terminal ? line + "\n" : "\r\x1b[K" + (done < total ? line : ""));
            };
            if (options.execute) std::cerr << "Running on the devices\n";
        }
        const MatrixFile matrix = loadMatrixFile(file_);
        noteInput(file_);
        for (const Path& output : {junit_, markdown_}) requireWritable(output);
        options.keepResults = !history_.empty();
        if (options.keepResults) createFolder(history_);
        Matrix result = runMatrix(matrix, options);
        if (options.keepResults) recordHistory(result);
        if (!junit_.empty()) writeFile(junit_, matrixJunit(result));
        if (!markdown_.empty()) writeFile(markdown_, matrixMarkdown(result));
        std::cout << (json ? matrixJson(result) : matrixText(result, all_));
        const auto broken = std::ranges::find(result.cells, CellVerdict::Error, &MatrixCell::verdict);
        return finish(broken == result.cells.end()
                          ? ""
                          : fmt::format("{} on {}: {}", broken->subject.model, broken->subject.device, broken->summary),
                      result.verdict() == CellVerdict::Pass ? exitPassed : exitFailed);
    }

private:
    /// Stores the cells' results, and adds a finding for each way in which one of those cells has got worse.
    void recordHistory(Matrix& matrix) const {
        const std::string commit = commit_.empty() ? commitIn(std::filesystem::absolute(file_).parent_path()) : commit_;
        for (MatrixCell& cell : matrix.cells) {
            if (!cell.result) continue;
            cell.result->commit = commit;
            addToHistory(history_, *cell.result);
        }
        const History history = loadHistory(history_);
        std::ranges::copy(history.findings, std::back_inserter(matrix.findings));
        for (const ResultSeries& series : history.series) {
            const MatrixCell* cell = matrix.cell(series.model, series.device);
            if (!cell || !cell->result) continue;
            for (const Regression& regression : series.regressions())
                matrix.findings.push_back(
                    {Severity::Warning, FindingCode::GotWorse,
                     fmt::format("{} on {}: {}", series.model, series.device, regressionSentence(series, regression))});
        }
    }

    Path file_;
    MatrixOptions gate_;
    Path junit_;
    Path markdown_;
    Path history_;
    std::string commit_;
    bool all_ = false;
};

}  // namespace

std::unique_ptr<Command> matrixCommand() {
    return std::make_unique<MatrixCommand>();
}

}  // namespace etscope
