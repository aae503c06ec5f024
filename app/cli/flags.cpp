#include "app/cli/flags.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <algorithm>
#include <iostream>

#include "app/cli/command.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/report/json_report.h"

namespace etscope {

Flags::Option Flags::Option::required(bool must) const {
    return Option(option_->required(must));
}

Flags::Option Flags::Option::needs(const std::string& other) const {
    return Option(option_->needs(other));
}

Flags::Option Flags::Option::excludes(const std::string& other) const {
    return Option(option_->excludes(other));
}

Flags::Option Flags::flag(const std::string& name, bool& field, const std::string& help) const {
    return Option(command_->add_flag(name, field, help)->group(group_));
}

Flags::Option Flags::value(const std::string& name, const std::string& type, const std::string& help,
                           const std::string& form, const Take& take) const {
    const auto each = [=](const std::string& text) {
        if (!take(text)) throw CLI::ValidationError(name, text + " is not " + form);
    };
    return Option(command_->add_option_function<std::string>(name, each, help)->type_name(type)->group(group_));
}

Flags::Option Flags::values(const std::string& name, const std::string& type, const std::string& help,
                            const std::string& form, const Take& take) const {
    const auto all = [=](const std::vector<std::string>& texts) {
        if (const auto bad = std::ranges::find_if_not(texts, take); bad != texts.end())
            throw CLI::ValidationError(name, *bad + " is not " + form);
    };
    return Option(command_->add_option_function<std::vector<std::string>>(name, all, help)
                      ->type_name(type)
                      ->allow_extra_args(false)
                      ->group(group_));
}

Flags::Option Flags::choice(const std::string& name, std::span<const std::string_view> choices, const std::string& help,
                            const std::function<void(const std::string&)>& take) const {
    const std::string listed = "{" + join({choices.begin(), choices.end()}, ",") + "}";
    return value(name, listed, help, "in " + listed, [=](const std::string& text) {
        if (std::ranges::count(choices, text) == 0) return false;
        take(text);
        return true;
    });
}

Flags::Option Flags::text(const std::string& name, std::string& field, const std::string& help) const {
    return value(name, "TEXT", help, "", [&field](const std::string& text) {
        field = text;
        return true;
    });
}

Flags::Option Flags::path(const std::string& name, Path& field, const std::string& help) const {
    return value(name, "PATH", help, "", [&field](const std::string& text) {
        field = text;
        return true;
    });
}

Flags::Option Flags::paths(const std::string& name, std::vector<Path>& field, const std::string& help) const {
    return values(name, "PATH", help, "", [&field](const std::string& text) {
        field.emplace_back(text);
        return true;
    });
}

Flags::Option Flags::oneOrTwo(const std::string& name, Path& first, Path& second, const std::string& help) const {
    const auto take = [&first, &second](const std::vector<std::string>& texts) {
        if (texts.size() == 2) first = texts[0];
        second = texts.back();
    };
    return Option(
        command_->add_option_function<std::vector<std::string>>(name, take, help)->type_name("PATH")->expected(1, 2));
}

Flags::Option Flags::index(const std::string& name, std::optional<int>& field, const std::string& help) const {
    return value(name, "N", help, "a whole number from 0 up", [&field](const std::string& text) {
        const auto number = parseInteger(std::string_view(text).substr(text.starts_with('#') ? 1 : 0));
        field = static_cast<int>(number.value_or(0));
        return number && *number >= 0 && *number <= INT32_MAX;
    });
}

Flags::Option Flags::amount(const std::string& name, std::optional<double>& field, const std::string& help,
                            std::optional<double> most) const {
    const std::string form =
        most ? "a number from 0 to " + formatNumber(*most) : "a number from 0 up, such as 0.001 or 1e-3";
    return value(name, "X", help, form, [&field, most](const std::string& text) {
        field = parseReal(text);
        return field && std::isfinite(*field) && *field >= 0 && *field <= most.value_or(INFINITY);
    });
}

int runProgram(int argc, char** argv, const std::function<int(Command&)>& run) {
    constexpr int helpColumnWidth = 30;
    CLI::App app("Find out which operator made an ExecuTorch model wrong or slow.", "etscope");
    app.set_version_flag("--version", "etscope " ETSCOPE_VERSION);
    app.require_subcommand(0, 1);
    app.get_formatter()->column_width(helpColumnWidth);
    app.footer(
        "A CAPTURE is a folder, or any one file of it. With no command, the window opens.\n"
        "Exit status: 0 done or passed; 1 a check failed; 2 bad usage, unreadable input or nothing to compare.\n"
        "`etscope COMMAND --help` lists a command's flags.");
    const std::vector<std::unique_ptr<Command>> commands = allCommands();
    const auto isGiven = [&](std::string_view word) { return std::find(argv, argv + argc, word) != argv + argc; };
    Command* chosen = commands[0].get();
    for (const auto& command : commands) {
        if (*command->name == 0) {
            command->declare(Flags(&app));
            continue;
        }
        CLI::App* added = app.add_subcommand(command->name, command->help);
        added->footer("")->callback([&] { chosen = command.get(); });
        // Declaring every command's flags would take longer than a small command does.
        if (isGiven(command->name)) command->declare(Flags(added));
    }
    try {
        app.parse(argc, argv);
        return run(*chosen);
    } catch (const CLI::ParseError& error) {
        if (app.exit(error) == 0) return exitPassed;
        if (isGiven("--json")) std::cout << errorJson(error.what());
    } catch (const std::exception& error) {
        const char* message = dynamic_cast<const std::bad_alloc*>(&error) ? outOfMemory : error.what();
        if (chosen->json) std::cout << errorJson(message);
        std::cerr << "etscope: " << printable(message) << '\n';
    }
    return exitUnusable;
}

}  // namespace etscope
