#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>
#include "core/capture/float_format.h"
#include "core/devices/run_request.h"
#include "core/rules/rules.h"

namespace etscope {

/// Which models to compare on which devices, and the known exceptions. docs/ci.md describes the file.
struct MatrixFile {
    static constexpr int version = 2;

    struct Device {
        std::string name;
        std::vector<std::string> tags;
        std::vector<std::string> command;           ///< with placeholders
        double timeout = RunRequest::usualSeconds;  ///< seconds
        std::optional<TimeUnit> timeUnit;
        std::optional<FloatFormat> precision;
        std::string on;  ///< where etscope runs programs itself, in place of a command
        Path runner;
        std::vector<int> threads;

        bool makesCaptures() const { return !command.empty() || !on.empty(); }
        CaptureRequest requestFor(const Path& capture) const {
            return {.path = capture, .timeUnit = timeUnit, .precision = precision};
        }
    };
    struct Model {
        std::string name;
        std::map<std::string, Path> captures;    ///< by device
        std::map<std::string, RunRequest> runs;  ///< by device: what makes its capture, if etscope does
    };

    Path path;
    std::string reference;        ///< a device; empty for each capture's bundled outputs
    std::vector<Device> devices;  ///< in the order in which the models name them
    std::vector<Model> models;
    std::vector<Rule> rules;
    TolerancePolicy tolerance;
    Path baselines;  ///< a folder; if empty, scores are against the reference
    Findings findings;

    const Device& device(const std::string& name) const;
    /// Fills in what `given` leaves open: the names from the cell whose capture `target` is, and the device's tags.
    Subject subjectOf(const Path& target, Subject given) const;
    /// The file's tolerance, overridden by what `given` states, and that by the subject's rules.
    TolerancePolicy toleranceOf(const Subject& subject, const TolerancePolicy& given = {}) const;
    /// A warning for each rule that is not among `matched`.
    Findings unusedRules(const std::vector<int>& matched) const;
};

/// "digits.gpu", safe as a file's name, and another one for each model and device.
std::string fileNameOf(const std::string& model, const std::string& device);

/// Whether a path is a matrix file, by its extension or else its content.
bool isMatrixFile(const Path& path);
/// Reads a matrix file, which with `rulesOnly` needs no models. Throws an Error that gives the line, and where it can a
/// suggestion.
MatrixFile loadMatrixFile(const Path& path, bool rulesOnly = false);
/// Does what loadMatrixFile() does, for content that is at hand.
MatrixFile readMatrixFile(const Path& path, Bytes bytes, bool rulesOnly);

/// A rule as one line of YAML.
std::string ruleText(const Rule& rule);
/// Adds a rule to a matrix or rules file, which need not exist, and keeps all else in it as it is. Throws an Error.
void addRule(const Path& path, const Rule& rule);

}  // namespace etscope
