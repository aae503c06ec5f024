#pragma once

#include <optional>
#include <string>
#include <vector>
#include "core/detectors/suspect.h"

namespace etscope {

/// Which model on which device a comparison is about. Either may be unknown.
struct Subject {
    std::string model;
    std::string device;
    std::vector<std::string> tags;

    bool operator==(const Subject&) const = default;
};

/// A known exception. It applies where all its given fields match; each but the dtype is a pattern with * and ?.
struct Rule {
    enum class Action { Skip, ExpectFail, Tolerance };

    Action action = Action::Skip;
    std::string reason;
    std::string link;
    std::string model;
    std::string device;
    std::string tag;
    std::string op;
    std::string module;  ///< also matches the modules inside it
    std::optional<DType> dtype;
    std::optional<double> rtol;
    std::optional<double> atol;
    std::optional<double> qtol;
    int line = 0;
    std::optional<double> minSnr;
    std::optional<double> maxKl;
    std::optional<double> minTop1;

    bool namesOps() const { return !op.empty() || !module.empty() || dtype; }
    bool appliesTo(const Subject& subject) const;
};

enum class CellVerdict { Pass, Fail, Skip, ExpectedFail, UnexpectedPass, Error };

std::string_view nameOf(Rule::Action action);
std::string_view nameOf(CellVerdict verdict);
/// Whether the gate stays open.
bool isAccepted(CellVerdict verdict);

/// What the rules make of a comparison. Rules go by their index.
struct Ruling {
    struct OpVerdict {
        OpRef op;  ///< the target's
        int rule = 0;
        std::optional<CellVerdict> verdict;  ///< none if the op has no tensors to judge
    };

    CellVerdict verdict = CellVerdict::Error;
    std::vector<int> applied;  ///< the rules that shaped the verdict
    std::vector<int> matched;  ///< all the rules that matched, whether or not they shaped it
    std::vector<OpVerdict> ops;
    std::string note;  ///< why rules that match ops leave the failure standing, or what else to know of them
};

/// The ruling if a rule skips the whole subject, so that nothing need be read.
std::optional<Ruling> skipOf(const std::vector<Rule>& rules, const Subject& subject);
/// `policy` with what the subject's rules set. Where several set one figure, the largest holds.
TolerancePolicy toleranceFor(const std::vector<Rule>& rules, const Subject& subject, TolerancePolicy policy);
/// Whether a rule for ops matches any op of the target.
bool namesAnOp(const Comparison& comparison, const std::vector<Rule>& rules, const Subject& subject);

/// What the rules are applied to.
struct Standing {
    CellVerdict verdict = CellVerdict::Error;  ///< Pass, Fail or Error
    bool missesLimits = false;                 ///< an output misses its limits, even if that leaves no verdict
    std::span<const Suspect> suspects;
    /// Whether it would pass under other limits.
    std::function<bool(const TolerancePolicy&)> passesUnder;
};

/// Applies the rules to a comparison that was made under toleranceFor(). docs/ci.md gives the method.
Ruling applyRules(const Comparison& comparison, const Standing& standing, const std::vector<Rule>& rules,
                  const Subject& subject, const Progress& progress);

/// A rule that names just this op of the target.
Rule ruleFor(const Comparison& comparison, OpRef op, const Subject& subject);

}  // namespace etscope
