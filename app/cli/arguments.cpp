#include "app/cli/arguments.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <algorithm>
#include <iostream>
#include <span>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/report/json_report.h"

namespace etscope {
namespace {

using Command = Arguments::Command;

/// Two whole numbers with a separator between them, as in "1400x900".
std::pair<int, int> parsePair(const std::string& flag, const std::string& text, char separator, int lowest, int highest,
                              const char* example) {
    const auto parts = split(text, separator);
    const auto number = [&](std::size_t i) {
        const auto value = parts.size() == 2 ? parseInteger(parts[i]) : std::nullopt;
        if (!value || *value < lowest || *value > highest)
            throw CLI::ValidationError(flag, text + " is not of the form " + example);
        return static_cast<int>(*value);
    };
    return {number(0), number(1)};
}

CLI::IsMember oneOf(std::span<const std::string_view> names) {
    return CLI::IsMember(std::vector<std::string>(names.begin(), names.end()));
}

class Parser {
public:
    Parser() {
        app_.set_version_flag("--version", "etscope " ETSCOPE_VERSION);
        app_.require_subcommand(0, 1);
        app_.get_formatter()->column_width(30);
        app_.footer(
            "A CAPTURE is a folder, or any one file of it. With no command, the window opens.\n"
            "Exit status: 0 done or passed; 1 a check failed; 2 bad usage, unreadable input or nothing to compare.\n"
            "`etscope COMMAND --help` lists a command's flags.");
        addDrawing(&app_, 0);
        app_.add_flag("--sample", result_.sample, "Open the sample: a small network with a planted fault");

        addJson(
            addCommand(Command::Info, "info", "List a capture's files, methods and runs, and check its health", false));

        CLI::App* ops = addCommand(Command::Ops, "ops",
                                   "Give each op's time over all runs, with its module and source line", false);
        ops->add_flag("--csv", result_.csv, "Print the table as CSV")->excludes(addJson(ops));
        addPath(ops, "--trace", result_.trace, "Also write the timeline as Chrome trace JSON, for Perfetto");

        CLI::App* compare = addCommand(Command::Compare, "compare",
                                       "Compare two captures, and name the op where the error enters", true);
        addCheck(compare);
        addTolerances(compare);
        addPairing(compare);
        addRules(compare);
        compare->add_flag("--csv", result_.csv, "Print the table of ops as CSV")->excludes("--json");
        compare->add_flag_callback(
            "--no-suspects", [this] { result_.options.findSuspects = false; },
            "Give only the verdict and the figures, which is faster");

        CLI::App* verify = addCommand(Command::Verify, "verify",
                                      "Hold a capture's outputs against its bundled expected outputs", false);
        addCheck(verify);
        addTolerances(verify);
        addRules(verify);

        CLI::App* replay = addCommand(Command::Replay, "replay",
                                      "Recompute each op from its logged inputs, to find a broken kernel", false);
        addCheck(replay);
        addPath(replay, "--reference", reference_.path,
                "A program without delegates, or its capture, to supply the ops inside delegate calls");

        addArtifacts();
        addScore();
        addMatrix();

        CLI::App* screenshot =
            addCommand(Command::Screenshot, "screenshot", "Save a picture of the window or of one view");
        addDrawing(screenshot, 1);
        addPath(screenshot, "-o,--output", result_.output, "The picture: .png or .svg")->required();
        screenshot->add_option("--view", result_.view, "What to draw")
            ->check(CLI::IsMember({"window", "timeline", "heatmap", "errors", "artifacts"}))
            ->capture_default_str();
        screenshot
            ->add_option_function<std::string>(
                "--size",
                [this](const std::string& text) {
                    std::tie(result_.width, result_.height) =
                        parsePair("--size", text, 'x', 200, 8192, "1400x900, with sides from 200 to 8192");
                },
                "The size in pixels (1440x900)")
            ->type_name("WxH");
        screenshot->add_option("--scale", result_.scale, "Pixels for each of those, for sharp pictures")
            ->check(CLI::Range(0.25, 4.0));

        CLI::App* report =
            addCommand(Command::Report, "report", "Write a bug report: report.md with its pictures, and report.html");
        addDrawing(report, 1);
        addPath(report, "-o,--output", result_.output, "The folder to write into")->required();
        report->add_flag("--reproducer", result_.reproducer,
                         "Add the suspect op's inputs, weights, arguments and output");
        report->add_flag("--strip", result_.anonymous, "Leave out paths and source text");
    }

    std::optional<Arguments> parse(int argc, char** argv, int& status) {
        try {
            app_.parse(argc, argv);
        } catch (const CLI::ParseError& error) {
            status = app_.exit(error) == 0 ? exitPassed : exitUnusable;
            if (status != exitPassed && std::find(argv, argv + argc, std::string_view("--json")) != argv + argc)
                std::cout << errorJson(error.what());
            return std::nullopt;
        }
        if (result_.command == Command::Compare && target_.path.empty()) std::swap(reference_.path, target_.path);
        if (paths_.size() == 2) reference_.path = paths_[0];
        if (!paths_.empty()) target_.path = paths_.back();
        if (!target_.path.empty() || result_.command != Command::Window) result_.target = target_;
        if (!reference_.path.empty()) {
            if (result_.command != Command::Replay) {
                reference_.method = target_.method;
                reference_.testCase = target_.testCase;
                if (!reference_.timeUnit) reference_.timeUnit = target_.timeUnit;
                // Two files of raw bytes are described once.
                if (!reference_.tensors.dtype && reference_.path.extension() == target_.path.extension() &&
                    !isFolder(reference_.path))
                    reference_.tensors.dtype = target_.tensors.dtype, reference_.tensors.shape = target_.tensors.shape;
            }
            result_.reference = reference_;
        }
        if (run_) result_.options = withRun(result_.options);
        return result_;
    }

private:
    CompareOptions withRun(CompareOptions options) const {
        if (result_.reference && !options.referenceRun) options.referenceRun = run_;
        if (!options.targetRun) options.targetRun = run_;
        return options;
    }

    static CLI::Option* addPath(CLI::App* command, const std::string& name, Path& path, const std::string& help) {
        return command
            ->add_option_function<std::string>(
                name, [&path](const std::string& text) { path = text; }, help)
            ->type_name("PATH");
    }

    static CLI::Option* addPaths(CLI::App* command, const std::string& name, std::vector<Path>& paths,
                                 const std::string& help) {
        return command
            ->add_option_function<std::vector<std::string>>(
                name, [&paths](const auto& texts) { paths.assign(texts.begin(), texts.end()); }, help)
            ->type_name("PATH")
            ->allow_extra_args(false);
    }

    static CLI::Option* addIndex(CLI::App* command, const std::string& name, std::optional<int>& index,
                                 const std::string& help) {
        return command
            ->add_option_function<std::string>(
                name,
                [&index, name](const std::string& text) {
                    const auto value = parseInteger(std::string_view(text).substr(text.starts_with('#') ? 1 : 0));
                    if (!value || *value < 0 || *value > INT32_MAX)
                        throw CLI::ValidationError(name, text + " is not a whole number from 0 up");
                    index = static_cast<int>(*value);
                },
                help)
            ->type_name("N");
    }

    CLI::App* addCommand(Command id, const std::string& name, const std::string& help) {
        return app_.add_subcommand(name, help)->footer("")->callback([this, id] { result_.command = id; });
    }

    CLI::App* addCommand(Command id, const std::string& name, const std::string& help, bool twoCaptures) {
        CLI::App* command = addCommand(id, name, help);
        if (twoCaptures) {
            addPath(command, "REFERENCE", reference_.path,
                    "The capture that is taken to be right; or, alone, a failed Arm test's folder")
                ->required();
            addPath(command, "TARGET", target_.path, "The capture in doubt");
        } else {
            addPath(command, "CAPTURE", target_.path, "A folder, or any one file of the capture")->required();
        }
        addCaptureFlags(command, twoCaptures);
        return command;
    }

    static void addParts(CLI::App* command, const std::string& prefix, CaptureRequest& request,
                         const std::string& group) {
        addPath(command, prefix + "dump", request.files.dump, "The ETDump")->group(group);
        addPath(command, prefix + "buffer", request.files.buffer, "The debug buffer")->group(group);
        addPath(command, prefix + "program", request.files.program, "The .pte or .bpte")->group(group);
        addPath(command, prefix + "record", request.files.record, "The ETRecord")->group(group);
        addPaths(command, prefix + "data", request.files.data, "A .ptd with weights; repeat for more")->group(group);
        addPaths(command, prefix + "input", request.inputs, "A method input, as .npy or raw bytes; repeat in order")
            ->group(group);
        command
            ->add_option_function<std::string>(
                prefix + "time-unit",
                [&request](const std::string& name) { request.timeUnit = timeUnitFromName(name); }, "What one tick is")
            ->check(oneOf(timeUnitNames))
            ->type_name("")
            ->group(group);
        addPaths(command, prefix + "artifacts", request.artifacts,
                 "A folder or file of Arm or GPU artifacts; repeat for more")
            ->group(group);
        addTensorFlags(command, prefix, request.tensors, group);
    }

    static void addTensorFlags(CLI::App* command, const std::string& prefix, TensorOptions& options,
                               const std::string& group) {
        const auto add = [&](const char* name, const char* type, const char* help, const char* example,
                             const std::function<bool(const std::string&)>& take) {
            const std::string flag = prefix + name;
            command
                ->add_option_function<std::string>(
                    flag,
                    [=](const std::string& text) {
                        if (!take(text)) throw CLI::ValidationError(flag, text + " is not " + example);
                    },
                    help)
                ->type_name(type)
                ->group(group);
        };
        add("dtype", "NAME", "The dtype of raw bytes", "a dtype, such as float32 or int8",
            [&options](const std::string& text) { return (options.dtype = dtypeFromName(text)).has_value(); });
        add("shape", "SIZES", "Their shape", "of the form 1,3,224,224 or 1x3x224x224",
            [&options](const std::string& text) {
                options.shape.emplace();
                for (const std::string_view size : split(text, contains(text, "x") ? 'x' : ','))
                    options.shape->push_back(parseInteger(trimmed(size)).value_or(-1));
                return std::ranges::all_of(*options.shape, [](std::int64_t size) { return size >= 0; });
            });
        add("quantised", "SCALE,ZERO", "The scale and zero point of loose tensors", "of the form 0.025,-128",
            [&options](const std::string& text) {
                const auto parts = split(text, ',');
                const auto zero = parts.size() == 2 ? parseInteger(parts[1]) : std::nullopt;
                options.scale = zero ? parseReal(parts[0]) : std::nullopt;
                options.zeroPoint = static_cast<double>(zero.value_or(0));
                return options.scale && std::isfinite(*options.scale) && *options.scale > 0;
            });
        command->add_flag(prefix + "nhwc", options.nhwc, "Loose tensors of rank 4 are stored as N, H, W, C")
            ->group(group);
        command
            ->add_flag(prefix + "recorded-outputs", options.recordedOutputs,
                       "Take the ETRecord's reference outputs, not the dump")
            ->group(group);
    }

    template <typename Field>
    static CLI::Option* addAmount(CLI::App* command, const std::string& name, Field& field, const char* help) {
        return command
            ->add_option_function<std::string>(
                name,
                [&field, name](const std::string& text) {
                    const std::optional<double> value = parseReal(text);
                    if (!value || !std::isfinite(*value) || *value < 0)
                        throw CLI::ValidationError(name, text + " is not a number from 0 up, such as 0.001 or 1e-3");
                    field = *value;
                },
                help)
            ->type_name("X");
    }

    void addCheckout(CLI::App* command) {
        addPath(command, "--executorch", result_.checkout, "An ExecuTorch checkout, for the sources of shaders");
    }

    void addRules(CLI::App* command) {
        const char* group = "Known exceptions";
        CLI::Option* rules =
            addPath(command, "--rules", result_.rules, "A matrix file, or one with only rules")->group(group);
        command->add_option("--model", result_.subject.model, "The model's name in those rules")
            ->needs(rules)
            ->group(group);
        command->add_option("--device", result_.subject.device, "The device's name")->needs(rules)->group(group);
        command->add_option("--tag", result_.subject.tags, "A tag of the device; repeat for more")
            ->allow_extra_args(false)
            ->needs(rules)
            ->group(group);
        addCheckout(command);
    }

    void addArtifacts() {
        CLI::App* command = addCommand(Command::Artifacts, "artifacts",
                                       "List the Arm and GPU files that bear on each op, and show what they hold");
        command
            ->add_option("PATH", paths_, "A capture, a folder or one file; with two, their Vela results are compared")
            ->type_name("PATH")
            ->expected(1, 2)
            ->required();
        addIndex(command, "--op", result_.op, "Only what is linked to this instruction, with its tables");
        command->add_flag("--all", result_.all, "Every table, whole");
        addJson(command);
        addCheckout(command);
        addCaptureFlags(command, false);
    }

    void addSpeedGate(CLI::App* command) {
        addAmount(command, "--min-score", result_.matrix.minScore, "Fail below this score");
        command->add_flag("--fail-on-slower", result_.matrix.failOnSlower,
                          "Fail if any op is slower by more than noise");
        command->add_flag("--all", result_.all, "List everything, not just what matters most");
        addJson(command);
    }

    void addScore() {
        CLI::App* command =
            addCommand(Command::Score, "score", "Give one figure for speed, where 1000 is the baseline's");
        command
            ->add_option(
                "PATH", paths_,
                "The baseline and the target: captures, saved baselines, or a TorchBench config and metrics file")
            ->type_name("PATH")
            ->expected(1, 2)
            ->required();
        addPath(command, "--save", result_.saveBaseline, "Save the last of them as a baseline");
        addSpeedGate(command);
        addCaptureFlags(command, true);
    }

    void addMatrix() {
        CLI::App* command =
            addCommand(Command::Matrix, "matrix", "Compare every model on every device, with known exceptions");
        addPath(command, "FILE", result_.rules, "The matrix file")->required();
        command->add_flag("--execute", result_.matrix.execute, "First run the devices' commands");
        addPath(command, "--logs", result_.matrix.logs, "The folder for their logs (etscope-logs beside the file)");
        command->add_option("--model", result_.matrix.model, "Only these models; * stands for any text");
        command->add_option("--device", result_.matrix.device, "Only these devices");
        command->add_flag("--save-baselines", result_.matrix.saveBaselines, "Make these captures the baselines");
        addPath(command, "--junit", result_.junit, "Also write JUnit XML");
        addPath(command, "--markdown", result_.markdown, "Also write Markdown, for a pull request");
        addSpeedGate(command);
    }

    void addCaptureFlags(CLI::App* command, bool twoCaptures) {
        const std::string group = twoCaptures ? "The target's parts, where they are not found or are guessed wrongly"
                                              : "Parts, where they are not found or are guessed wrongly";
        addParts(command, "--", target_, group);
        command->add_option("--method", target_.method, "The method, where a run fits several")->group(group);
        addIndex(command, "--case", target_.testCase, "The bundled test case that every run ran")->group(group);
        if (twoCaptures) addParts(command, "--reference-", reference_, "The reference's parts");
    }

    CLI::Option* addJson(CLI::App* command) {
        return command->add_flag("--json", result_.json, "Print one JSON object");
    }

    void addCheck(CLI::App* command) {
        addJson(command);
        command->add_flag("--all", result_.all, "List everything, not just what matters most");
        addIndex(command, "--run", run_, "Only the N-th run, from 0");
        addPath(command, "--save-tensors", result_.saveTensors,
                "Write both sides of failing outputs and of suspects into this folder, as .npy");
    }

    void addTolerances(CLI::App* command) {
        TolerancePolicy& policy = result_.options.tolerance;
        command
            ->add_option_function<std::string>(
                "--preset",
                [&policy](const std::string& name) {
                    policy.preset = *presetFromName(name), policy.presetChosen = true;
                },
                "Whose rule and defaults to use (backend)")
            ->check(oneOf(presetNames))
            ->type_name("")
            ->group("Tolerances");
        const auto add = [&](const std::string& name, auto& field, const char* help) {
            addAmount(command, name, field, help)->group("Tolerances");
        };
        add("--rtol", policy.rtol, "Allowed error as a share of the reference");
        add("--atol", policy.atol, "Allowed absolute error");
        add("--qtol", policy.qtol, "Quantisation steps to add to atol");
    }

    void addPairing(CLI::App* command) {
        command->add_flag("--swapped", result_.swapped,
                          "In a failed Arm test's folder, each tensor has the other's name");
        addIndex(command, "--reference-run", result_.options.referenceRun, "Only this run of the reference");
        addIndex(command, "--target-run", result_.options.targetRun, "Only this run of the target");
        for (const bool matched : {true, false}) {
            const std::string name = matched ? "--match" : "--unmatch";
            command
                ->add_option_function<std::vector<std::string>>(
                    name,
                    [this, name, matched](const auto& texts) {
                        for (const std::string& text : texts) {
                            const auto [reference, target] = parsePair(name, text, ':', 0, INT32_MAX, "7:28");
                            result_.options.manualMatches.push_back({reference, target, matched});
                        }
                    },
                    matched ? "Compare these two instructions; repeat for more" : "Do not compare these two")
                ->type_name("REF:TARGET")
                ->allow_extra_args(false);
        }
    }

    void addDrawing(CLI::App* command, int fewestCaptures) {
        command
            ->add_option("CAPTURE", paths_,
                         fewestCaptures > 0
                             ? "One capture, or a reference and a target"
                             : "One capture, a reference and a target, a saved workspace, or a matrix file")
            ->type_name("PATH")
            ->expected(1, 2)
            ->required(fewestCaptures > 0);
        addIndex(command, "--op", result_.op, "Select this instruction of the target");
        addIndex(command, "--run", run_, "Only the N-th run, from 0");
        command->add_flag("--replay", result_.againstReplay, "Use replay as the reference");
        command->add_option("--theme", result_.theme, "The colours")
            ->check(CLI::IsMember({"light", "dark"}))
            ->type_name("");
        addTolerances(command);
        addPairing(command);
        addRules(command);
        addCaptureFlags(command, true);
        if (fewestCaptures > 0) return;
        // The window takes every flag of `screenshot`, but its help stays short enough to show the commands.
        for (CLI::Option* option : command->get_options()) {
            if (option->get_group() != "Options" || contains(option->get_name(), "match") ||
                contains(option->get_name(), "swapped") || contains(option->get_name(), "e-run") ||
                contains(option->get_name(), "t-run"))
                option->group("");
        }
    }

    CLI::App app_{"Find out which operator made an ExecuTorch model wrong or slow.", "etscope"};
    Arguments result_;
    CaptureRequest reference_;
    CaptureRequest target_;
    std::vector<std::string> paths_;
    std::optional<int> run_;
};

}  // namespace

int runProgram(int argc, char** argv, const std::function<int(const Arguments&)>& run) {
    int status = exitUnusable;
    bool json = false;
    try {
        const std::optional<Arguments> arguments = Parser().parse(argc, argv, status);
        if (!arguments) return status;
        json = arguments->json;
        return run(*arguments);
    } catch (const std::exception& error) {
        const char* message = dynamic_cast<const std::bad_alloc*>(&error) ? outOfMemory : error.what();
        if (json) std::cout << errorJson(message);
        std::cerr << "etscope: " << message << '\n';
        return exitUnusable;
    }
}

}  // namespace etscope
