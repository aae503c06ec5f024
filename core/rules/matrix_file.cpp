#include "core/rules/matrix_file.h"

#include <algorithm>
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/devices/device.h"
#include "core/formats/text/text_file.h"
#include "core/formats/text/yaml.h"

namespace etscope {
namespace {

using YamlKind = Yaml::Kind;

std::vector<std::string> wordsOf(std::string_view text) {
    const auto words = split(text, ' ');
    return {words.begin(), words.end()};
}

template <typename Items>
std::vector<std::string> namesOf(const Items& items) {
    std::vector<std::string> names;
    names.reserve(items.size());
    for (const auto& item : items) names.push_back(item.name);
    return names;
}

std::string suggestion(std::string_view word, const std::vector<std::string>& known) {
    constexpr std::size_t mostNamed = 14;
    const std::string guess = didYouMean(word, known);
    return guess.empty() && !known.empty() ? " It can be " + joinSome(known, mostNamed) + "." : guess;
}

/// One piece of text stands for a list of that one.
std::vector<Yaml> listIn(const Yaml& node) {
    return node.kind == YamlKind::Text ? std::vector{node} : node.items;
}

class MatrixReader {
public:
    explicit MatrixReader(const Path& path) { file_.path = path; }

    MatrixFile read(const Yaml& root, bool rulesOnly) {
        if (!root && rulesOnly) return file_;
        requireKeys(root, "the file", "version reference devices models rules tolerance baselines runs");
        if (const auto version = amount(root["version"], "version"); version && *version > MatrixFile::version)
            refuse(root["version"], fmt::format("it has version {}, and this etscope reads up to version {}.", *version,
                                                MatrixFile::version));
        if (!rulesOnly && root["models"].items.empty())
            refuse(root, "there are no models. Add, for example:  models: {digits: {cpu: runs/cpu, gpu: runs/gpu}}");
        runsFolder_ = root["runs"] ? pathIn(root["runs"], "runs") : file_.path.parent_path() / "etscope-runs";
        for (std::size_t i = 0; i < root["devices"].keys.size(); ++i) {
            if (root["devices"].items[i]["on"]) running_.push_back(text(root["devices"].keys[i], "a device's name"));
        }
        readModels(root["models"]);
        readDevices(root["devices"], !file_.models.empty());
        completeRuns();
        if (!file_.models.empty()) readReference(root);
        readTolerance(root["tolerance"]);
        if (root["baselines"]) file_.baselines = pathIn(root["baselines"], "baselines");
        if (root["rules"] && root["rules"].kind != YamlKind::List)
            refuse(root["rules"], "rules must be a list: start each with \"- \".");
        for (const Yaml& rule : root["rules"].items) file_.rules.push_back(readRule(rule));
        return file_;
    }

private:
    [[noreturn]] void refuse(const Yaml& node, const std::string& message) const {
        fail("{}: line {}: {}", file_.path.string(), std::max(node.line, 1), message);
    }

    void requireMap(const Yaml& node, std::string_view what) const {
        if (node.kind != YamlKind::Map)
            refuse(node, fmt::format("{} must be a map of \"name: value\", with a space after each colon.", what));
    }

    void requireKeys(const Yaml& node, std::string_view what, std::string_view keys) const {
        requireMap(node, what);
        for (const Yaml& key : node.keys) {
            if (!isOneOf(key.text, keys) || contains(key.text, " "))
                refuse(key, fmt::format("\"{}\" is not a field of {}.{}", printable(elided(key.text, 60)), what,
                                        suggestion(key.text, wordsOf(keys))));
        }
    }

    /// A field that is given but empty would match everything, so it is refused.
    std::string text(const Yaml& node, std::string_view what) const {
        if (node.line > 0 && (node.kind != YamlKind::Text || trimmed(node.text).empty()))
            refuse(node,
                   fmt::format("{} must be one piece of text.{}", what,
                               node.kind == YamlKind::Map ? " Put it in quotes if it has braces or a colon." : ""));
        return printable(trimmed(node.text));
    }

    std::string word(const Yaml& node, std::string_view what, const std::vector<std::string>& known) const {
        std::string given = text(node, what);
        if (node && std::ranges::count(known, given) == 0)
            refuse(node, fmt::format("\"{}\" is not {}.{}", elided(given, 60), what, suggestion(given, known)));
        return given;
    }

    std::optional<double> amount(const Yaml& node, std::string_view what) const {
        const std::optional<double> value = parseReal(text(node, what));
        if (node && (!value || !std::isfinite(*value) || *value < 0))
            refuse(node, fmt::format("{} must be a number from 0 up, such as 0.01 or 1e-3, not \"{}\".", what,
                                     printable(elided(node.text, 40))));
        return value;
    }

    std::optional<double> top1Of(const Yaml& node) const {
        const std::optional<double> share = amount(node, "min-top1");
        if (share > 1) refuse(node, fmt::format("min-top1 must be a share from 0 to 1, such as 0.95, not {}.", *share));
        return share;
    }

    Path pathIn(const Yaml& node, std::string_view what) const {
        text(node, what);
        return (file_.path.parent_path() / node.text).lexically_normal();
    }

    MatrixFile::Device& device(const std::string& name) {
        const auto found = std::ranges::find(file_.devices, name, &MatrixFile::Device::name);
        return found == file_.devices.end() ? file_.devices.emplace_back(MatrixFile::Device{name}) : *found;
    }

    std::vector<int> counts(const Yaml& node, std::string_view what) const {
        std::string all;
        for (const Yaml& item : listIn(node)) all += text(item, what) + " ";
        const std::optional<std::vector<int>> numbers = parseCounts(all);
        if (node && !numbers) refuse(node, fmt::format("{} must be whole numbers, such as [1, 2, 4].", what));
        return numbers.value_or(std::vector<int>());
    }

    /// A model that is only a path is its program.
    RunRequest readProgram(const Yaml& node) const {
        RunRequest run;
        const Yaml& program = node.kind == YamlKind::Text ? node : node["program"];
        if (program) run.program.path = pathIn(program, "a program's path");
        for (const Yaml& input : listIn(node["input"])) run.program.inputs.push_back(pathIn(input, "an input's path"));
        run.prompt = counts(node["prompt"], "prompt");
        if (node["new-tokens"]) run.newTokens = counts(node["new-tokens"], "new-tokens")[0];
        if (run.newTokens < 1 || run.newTokens > RunRequest::mostNewTokens)
            refuse(node["new-tokens"], fmt::format("new-tokens must be from 1 to {}.", RunRequest::mostNewTokens));
        if (node["prompt"] && node["input"]) refuse(node["prompt"], "a model has either a prompt or inputs.");
        return run;
    }

    void readModel(const Yaml& node, MatrixFile::Model& model) {
        if (running_.empty() || node.kind != YamlKind::Text) requireMap(node, "the model " + model.name);
        const RunRequest shared = running_.empty() ? RunRequest() : readProgram(node);
        const auto addRun = [&](const std::string& name, const Path& program) {
            RunRequest& run = model.runs[device(name).name];
            run = shared;
            run.program.path = program;
            run.folder = runsFolder_ / fileNameOf(model.name, name);
            model.captures[name] = run.folder;
        };
        for (const std::string& name : running_) {
            if (!shared.program.path.empty()) addRun(name, shared.program.path);
        }
        for (std::size_t i = 0; i < node.keys.size(); ++i) {
            const std::string name = text(node.keys[i], "a device's name");
            if (std::ranges::count(running_, name) > 0) {
                addRun(name, pathIn(node.items[i], "a program's path"));
            } else if (running_.empty() || !isOneOf(name, "program input prompt new-tokens")) {
                model.captures[device(name).name] = pathIn(node.items[i], "a capture's path");
            }
        }
    }

    void readModels(const Yaml& models) {
        if (models) requireMap(models, "models");
        for (std::size_t i = 0; i < models.items.size(); ++i)
            readModel(models.items[i],
                      file_.models.emplace_back(MatrixFile::Model{text(models.keys[i], "a model's name")}));
    }

    void readRunning(const Yaml& fields, MatrixFile::Device& own) const {
        for (const char* key : {"runner", "threads"}) {
            if (fields[key] && !fields["on"]) refuse(fields[key], fmt::format("{} is for a device with \"on\".", key));
        }
        if (!fields["on"]) return;
        if (fields["command"]) refuse(fields["on"], "a device has either \"on\" or a command.");
        own.on = text(fields["on"], "on");
        try {
            deviceNamed(own.on);
        } catch (const Error& error) {
            refuse(fields["on"], error.what());
        }
        if (fields["runner"]) own.runner = pathIn(fields["runner"], "runner");
        own.threads = counts(fields["threads"], "threads");
        if (!RunRequest::areThreadCounts(own.threads))
            refuse(fields["threads"], fmt::format("threads must be from 1 to {}.", RunRequest::mostThreads));
    }

    void completeRuns() {
        for (MatrixFile::Model& model : file_.models) {
            for (auto& [name, run] : model.runs) {
                const MatrixFile::Device& own = device(name);
                run.device = own.on;
                run.runner = own.runner;
                run.threads = own.threads;
                run.seconds = own.timeout;
            }
        }
    }

    void readDevices(const Yaml& devices, bool hasModels) {
        if (devices) requireMap(devices, "devices");
        const std::vector<std::string> used = namesOf(file_.devices);
        for (std::size_t i = 0; i < devices.items.size(); ++i) {
            const Yaml& fields = devices.items[i];
            MatrixFile::Device& own = device(text(devices.keys[i], "a device's name"));
            if (hasModels && std::ranges::count(used, own.name) == 0) {
                file_.findings.push_back(
                    {Severity::Warning, FindingCode::UnusedDevice,
                     fmt::format("{}: line {}: no model has a capture for the device \"{}\".{}", file_.path.string(),
                                 devices.keys[i].line, own.name, didYouMean(own.name, used))});
            }
            if (fields) requireKeys(fields, "a device", "tags on runner threads command timeout time-unit precision");
            for (const Yaml& tag : listIn(fields["tags"])) own.tags.push_back(text(tag, "a tag"));
            own.timeUnit = timeUnitFromName(
                word(fields["time-unit"], "a time unit", {timeUnitNames.begin(), timeUnitNames.end()}));
            own.precision = floatFormatFromName(
                word(fields["precision"], "a precision", {floatFormatNames.begin(), floatFormatNames.end()}));
            own.timeout = amount(fields["timeout"], "timeout, in seconds,").value_or(own.timeout);
            if (fields["command"]) own.command = readCommand(fields["command"]);
            readRunning(fields, own);
        }
    }

    std::vector<std::string> readCommand(const Yaml& node) const {
        if (node.kind != YamlKind::List || node.items.empty())
            refuse(node,
                   R"(command must be a list of arguments, since no shell runs it: [./run, "{model}", "{capture}"].)");
        std::vector<std::string> words;
        const std::vector<std::string> known = wordsOf("{model} {device} {capture} {reference}");
        for (const Yaml& argument : node.items) {
            if (argument.kind != YamlKind::Text)
                refuse(argument, R"(an argument must be text. Put a placeholder in quotes: "{model}".)");
            // Other braces may be a script's own, so only a near miss is refused.
            for (std::size_t at = argument.text.find('{'); at != std::string::npos;
                 at = argument.text.find('{', at + 1)) {
                const std::string name = argument.text.substr(at, argument.text.find('}', at) - at + 1);
                const bool shells = at > 0 && argument.text[at - 1] == '$';
                if (!shells && name.size() > 4 && std::ranges::count(known, name) == 0 &&
                    !didYouMean(name, known).empty())
                    refuse(argument,
                           fmt::format("{} is not a placeholder.{}", printable(name), didYouMean(name, known)));
            }
            words.push_back(argument.text);
        }
        return words;
    }

    void readReference(const Yaml& root) {
        std::vector<std::string> known = namesOf(file_.devices);
        known.emplace_back("bundled");
        if (!root["reference"])
            refuse(root,
                   fmt::format("there is no reference. Add \"reference: {}\", or \"reference: bundled\".", known[0]));
        const std::string name = word(root["reference"], "a device of any model, nor \"bundled\"", known);
        if (name != "bundled") file_.reference = name;
        for (std::size_t i = 0; i < file_.models.size(); ++i) {
            const MatrixFile::Model& model = file_.models[i];
            if (name != "bundled" && !model.captures.contains(name))
                refuse(
                    root["models"].keys[i],
                    fmt::format("the model {} has no capture for the reference. Add \"{}: PATH\".", model.name, name));
            if (model.captures.size() < (name == "bundled" ? 1U : 2U))
                refuse(root["models"].keys[i],
                       fmt::format("the model {} has no capture to compare. Add \"DEVICE: PATH\".", model.name));
        }
    }

    void readTolerance(const Yaml& node) {
        if (!node) return;
        requireKeys(node, "the tolerance", "preset rtol atol qtol min-snr max-kl min-top1");
        file_.tolerance = {presetFromName(word(node["preset"], "a preset", {presetNames.begin(), presetNames.end()})),
                           amount(node["rtol"], "rtol"),
                           amount(node["atol"], "atol"),
                           amount(node["qtol"], "qtol"),
                           amount(node["min-snr"], "min-snr"),
                           amount(node["max-kl"], "max-kl"),
                           top1Of(node["min-top1"])};
    }

    Rule readRule(const Yaml& node) const {
        requireKeys(node, "a rule",
                    "action reason link model device tag op module dtype rtol atol qtol min-snr max-kl min-top1");
        const std::vector<std::string> actions = wordsOf("skip expect-fail tolerance");
        if (!node["action"])
            refuse(node, "this rule has no action. Add \"action: skip\", \"expect-fail\" or \"tolerance\".");
        if (!node["reason"])
            refuse(node, "this rule has no reason. Add \"reason: ...\", so that others know when it can go.");
        std::vector<std::string> dtypes(dtypeCount);
        for (int code = 0; code < dtypeCount; ++code) dtypes[code] = nameOf(static_cast<DType>(code));
        const auto field = [&](const char* key) { return text(node[key], key); };
        Rule rule{static_cast<Rule::Action>(std::ranges::find(actions, word(node["action"], "an action", actions)) -
                                            actions.begin()),
                  field("reason"),
                  field("link"),
                  field("model"),
                  field("device"),
                  field("tag"),
                  field("op"),
                  field("module"),
                  dtypeFromName(word(node["dtype"], "a dtype", dtypes)),
                  amount(node["rtol"], "rtol"),
                  amount(node["atol"], "atol"),
                  amount(node["qtol"], "qtol"),
                  node.line,
                  amount(node["min-snr"], "min-snr"),
                  amount(node["max-kl"], "max-kl"),
                  top1Of(node["min-top1"])};
        if (rule.namesOps() && (rule.maxKl || rule.minTop1))
            refuse(
                node,
                "max-kl and min-top1 judge a model's outputs, so their rule cannot name an op, a module or a dtype.");
        if ((rule.action == Rule::Action::Tolerance) !=
            (rule.rtol || rule.atol || rule.qtol || rule.minSnr || rule.maxKl || rule.minTop1))
            refuse(node, rule.action == Rule::Action::Tolerance
                             ? "this rule sets no tolerance. Add atol, rtol, qtol, min-snr, max-kl or min-top1."
                             : "a tolerance does nothing here. Use \"action: tolerance\", or take it out.");
        return rule;
    }

    MatrixFile file_;
    Path runsFolder_;
    std::vector<std::string> running_;  ///< the devices with "on"
};

Yaml parse(const Path& path, Bytes bytes) {
    try {
        return readYaml(readText(bytes));
    } catch (const Error& error) {
        fail("{}: {}.{}", path.string(), error.what(),
             contains(error.what(), "anchor") ? " Put a pattern that starts with * in quotes." : "");
    }
}

}  // namespace

std::string fileNameOf(const std::string& model, const std::string& device) {
    const auto escaped = [](const std::string& name) {
        std::string result;
        for (const char letter : name)
            result += contains("/\\:*?\"<>|%.", {&letter, 1}) ? fmt::format("%{:02X}", static_cast<int>(letter))
                                                              : std::string(1, letter);
        return result;
    };
    return escaped(model) + "." + escaped(device);
}

const MatrixFile::Device& MatrixFile::device(const std::string& name) const {
    static const Device unknown;
    const auto found = std::ranges::find(devices, name, &Device::name);
    return found == devices.end() ? unknown : *found;
}

Subject MatrixFile::subjectOf(const Path& target, Subject given) const {
    std::vector<Subject> fitting;
    for (const Model& model : models) {
        for (const auto& [name, capture] : model.captures) {
            std::error_code error;
            if ((given.model.empty() || given.model == model.name) && (given.device.empty() || given.device == name) &&
                (std::filesystem::equivalent(capture, target, error) ||
                 std::filesystem::equivalent(capture, target.parent_path(), error)))
                fitting.push_back({model.name, name});
        }
    }
    if (fitting.size() == 1) {
        given.model = fitting[0].model;
        given.device = fitting[0].device;
    }
    std::ranges::copy(device(given.device).tags, std::back_inserter(given.tags));
    return given;
}

TolerancePolicy MatrixFile::toleranceOf(const Subject& subject, const TolerancePolicy& given) const {
    return toleranceFor(rules, subject,
                        {given.preset ? given.preset : tolerance.preset, given.rtol ? given.rtol : tolerance.rtol,
                         given.atol ? given.atol : tolerance.atol, given.qtol ? given.qtol : tolerance.qtol,
                         given.minSnr ? given.minSnr : tolerance.minSnr, given.maxKl ? given.maxKl : tolerance.maxKl,
                         given.minTop1 ? given.minTop1 : tolerance.minTop1});
}

Findings MatrixFile::unusedRules(const std::vector<int>& matched) const {
    std::vector<std::string> tags;
    for (const Device& each : devices) tags.insert(tags.end(), each.tags.begin(), each.tags.end());
    const auto hint = [](const std::string& name, const std::vector<std::string>& known) {
        return name.empty() || std::ranges::count(known, name) > 0 ? "" : didYouMean(name, known);
    };
    Findings unused;
    for (int index = 0; index < std::ssize(rules); ++index) {
        const Rule& rule = rules[index];
        if (std::ranges::count(matched, index) > 0) continue;
        unused.push_back({Severity::Warning, FindingCode::UnusedRule,
                          fmt::format("{}: line {}: the rule \"{}\" matches nothing.{}{}{}", path.string(), rule.line,
                                      rule.reason, hint(rule.model, namesOf(models)),
                                      hint(rule.device, namesOf(devices)), hint(rule.tag, tags))});
    }
    return unused;
}

bool isMatrixFile(const Path& path) {
    constexpr std::size_t searchedBytes = 1 << 16;
    const FileHandle file = mapIfReadable(path);
    const std::string extension = lowerCase(path.extension().string());
    return file && (isOneOf(extension, ".yaml .yml") ||
                    (extension == ".json" && contains(readTextStart(file->bytes(), searchedBytes), "\"models\"")));
}

MatrixFile readMatrixFile(const Path& path, Bytes bytes, bool rulesOnly) {
    return MatrixReader(path).read(parse(path, bytes), rulesOnly);
}

MatrixFile loadMatrixFile(const Path& path, bool rulesOnly) {
    return readMatrixFile(path, mapFile(path)->bytes(), rulesOnly);
}

}  // namespace etscope
