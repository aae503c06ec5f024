#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/file.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace etscope {

/// The flags of one command. Only flags.cpp includes the parser's library, which is slow to compile.
/// A name that does not start with a dash is a positional argument.
class Flags {
public:
    /// Takes the text that was given. False if that is not of the right form.
    using Take = std::function<bool(const std::string&)>;

    class Option {
    public:
        explicit Option(CLI::Option* option) : option_(option) {}

        Option required(bool must = true) const;
        Option needs(const std::string& other) const;
        Option excludes(const std::string& other) const;

    private:
        CLI::Option* option_;
    };

    explicit Flags(CLI::App* command, std::string group = "Options") : command_(command), group_(std::move(group)) {}

    /// Returns these flags with another heading in the help, for those that are added next. An empty heading hides
    /// them.
    Flags under(const std::string& heading) const { return Flags(command_, group_.empty() ? "" : heading); }

    Option flag(const std::string& name, bool& field, const std::string& help) const;
    /// `form` completes the error "TEXT is not ...".
    Option value(const std::string& name, const std::string& type, const std::string& help, const std::string& form,
                 const Take& take) const;
    /// Declares a flag like value() does, but one that may be repeated.
    Option values(const std::string& name, const std::string& type, const std::string& help, const std::string& form,
                  const Take& take) const;
    Option choice(const std::string& name, std::span<const std::string_view> choices, const std::string& help,
                  const std::function<void(const std::string&)>& take) const;

    Option text(const std::string& name, std::string& field, const std::string& help) const;
    Option path(const std::string& name, Path& field, const std::string& help) const;
    Option paths(const std::string& name, std::vector<Path>& field, const std::string& help) const;
    /// A positional argument of one or two paths. A lone one is `second`.
    Option oneOrTwo(const std::string& name, Path& first, Path& second, const std::string& help) const;
    /// A whole number from 0 up.
    Option index(const std::string& name, std::optional<int>& field, const std::string& help) const;
    /// A finite number from 0 up to `most`.
    Option amount(const std::string& name, std::optional<double>& field, const std::string& help,
                  std::optional<double> most = {}) const;

private:
    CLI::App* command_;
    std::string group_;
};

}  // namespace etscope
