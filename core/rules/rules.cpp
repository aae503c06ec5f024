#include "core/rules/rules.h"

#include <fmt/core.h>
#include <algorithm>
#include <map>
#include <set>
#include "core/base/text.h"
#include "core/compare/op_names.h"
#include "core/compare/runs.h"
#include "core/formats/executorch/export_graph.h"
#include "core/formats/executorch/op_name.h"

namespace etscope {
namespace {

using Action = Rule::Action;

struct OpFacts {
    std::vector<std::string> names;
    const Source* source = nullptr;
    std::vector<DType> dtypes;
};

OpFacts factsOf(const Comparison& comparison, OpRef op) {
    const Capture& capture = *comparison.target->capture;
    const Run& run = capture.runs[op.run];
    const Step& step = op.in(capture);
    OpFacts facts{{capture.nameOf(step)}, bestSourceOf(comparison, op)};
    if (op.inner) {
        const ExportNode& node = *nodeOf(capture, op.id(capture));
        facts.names.insert(facts.names.end(), {node.op, node.name});
        const auto& tensors = graphOf(capture, op.id(capture)).tensors;
        for (const std::string& output : node.outputs) {
            if (tensors.contains(output)) facts.dtypes.push_back(tensors.at(output).dtype());
        }
        return facts;
    }
    const MethodInfo* method = capture.methodOf(run);
    // A partition of one op, perhaps with its activation, goes by that op too. A larger one could hide any fault.
    if (const auto inner = workInside(capture, op.id(capture)); inner.size() <= 2)
        facts.names.insert(facts.names.end(), inner.begin(), inner.end());
    for (const Tensor& output : run.outputsOf(step)) facts.dtypes.push_back(output.dtype());
    for (const int id :
         method && method->plan ? method->plan->instructions[step.instruction].outputs : std::vector<int>()) {
        if (method->plan->values[id].tensor.isKnown()) facts.dtypes.push_back(method->plan->values[id].tensor.dtype());
    }
    return facts;
}

bool matches(const Rule& rule, const OpFacts& facts) {
    const auto isNamed = [&](const std::string& name) {
        return matchesGlob(name, rule.op) || matchesGlob(withoutNamespace(name), rule.op) ||
               matchesGlob(shortName(name), rule.op) || matchesGlob(baseName(name), rule.op);
    };
    return (rule.op.empty() || std::ranges::any_of(facts.names, isNamed)) &&
           (rule.module.empty() || (facts.source && facts.source->hasModule &&
                                    (matchesGlob(facts.source->module, rule.module) ||
                                     matchesGlob(facts.source->module, rule.module + ".*")))) &&
           (!rule.dtype || std::ranges::count(facts.dtypes, *rule.dtype) > 0);
}

void addOnce(std::vector<int>& list, int item) {
    if (std::ranges::count(list, item) == 0) list.push_back(item);
}

TolerancePolicy withRules(TolerancePolicy policy, const std::vector<Rule>& rules, const std::vector<int>& chosen) {
    Rule widest;
    for (const int index : chosen) {
        for (const auto field : {&Rule::rtol, &Rule::atol, &Rule::qtol, &Rule::maxKl})
            widest.*field = std::max(widest.*field, rules[index].*field);
        for (const auto field : {&Rule::minSnr, &Rule::minTop1}) {
            if (const std::optional<double> least = rules[index].*field)
                widest.*field = std::min(*least, (widest.*field).value_or(*least));
        }
    }
    // A rule changes the limits of the preset that is in use, and does not choose another.
    return {chosen.empty() ? policy.preset : policy.presetInUse(),
            widest.rtol ? widest.rtol : policy.rtol,
            widest.atol ? widest.atol : policy.atol,
            widest.qtol ? widest.qtol : policy.qtol,
            widest.minSnr ? widest.minSnr : policy.minSnr,
            widest.maxKl ? widest.maxKl : policy.maxKl,
            widest.minTop1 ? widest.minTop1 : policy.minTop1};
}

/// Whether a rule is about a model on a device as a whole, or names some of its ops.
enum class RuleScope { Whole, Ops };

/// The rules of that scope that apply to a subject. With an `action`, only those that have it.
std::vector<int> rulesWhere(const std::vector<Rule>& rules, const Subject& subject, RuleScope scope,
                            std::optional<Action> action = {}) {
    const bool forOps = scope == RuleScope::Ops;
    std::vector<int> chosen;
    for (int i = 0; i < std::ssize(rules); ++i) {
        if (rules[i].namesOps() == forOps && rules[i].action == action.value_or(rules[i].action) &&
            rules[i].appliesTo(subject))
            chosen.push_back(i);
    }
    return chosen;
}

/// Each op of the target once, with its compared tensors.
struct RuledOp {
    OpRef op;
    std::vector<const TensorPair*> tensors;
    bool suspect = false;
};

std::map<OpKey, RuledOp> opsOfTarget(const Comparison& comparison, std::span<const Suspect> suspects) {
    const Capture& target = *comparison.target->capture;
    std::map<OpKey, RuledOp> ops;
    const auto entryOf = [&](OpRef op) -> RuledOp& {
        return ops.try_emplace(keyOf(target, op), RuledOp{op}).first->second;
    };
    for (const OpPair& pair : comparison.ops) {
        RuledOp& entry = entryOf(pair.target);
        for (const TensorPair& tensors : pair.tensors) entry.tensors.push_back(&tensors);
    }
    for (const Suspect& suspect : suspects) entryOf(suspect.op).suspect = true;
    for (const RunPair& pair : comparison.runs) {
        for (int step = 0; step < std::ssize(target.runs[pair.target].steps); ++step) entryOf({pair.target, step});
    }
    return ops;
}

/// Those of `chosen` that match any op of the target, inside partitions too.
std::vector<int> rulesThatMatch(const Comparison& comparison, const std::vector<Rule>& rules,
                                const std::vector<int>& chosen) {
    const Capture& target = *comparison.target->capture;
    std::vector<int> matched;
    const auto tryOn = [&](OpRef op) {
        const OpFacts facts = factsOf(comparison, op);
        for (const int rule : chosen) {
            if (matches(rules[rule], facts)) addOnce(matched, rule);
        }
    };
    if (chosen.empty()) return matched;
    for (const auto& entry : opsOfTarget(comparison, {})) {
        const OpRef call = entry.second.op;
        tryOn(call);
        for (const InnerId inner : opsInside(target, call.id(target))) tryOn({call.run, call.step, inner});
    }
    return matched;
}

class Judge {
public:
    Judge(const Comparison& comparison, const Standing& standing, const std::vector<Rule>& rules,
          const Subject& subject, const Progress& progress)
        : comparison_(comparison),
          standing_(standing),
          target_(*comparison.target->capture),
          rules_(rules),
          subject_(subject),
          progress_(progress),
          policy_(comparison.options.tolerance),
          forOps_(rulesWhere(rules, subject, RuleScope::Ops)) {}

    Ruling run() {
        ruling_.matched = rulesWhere(rules_, subject_, RuleScope::Whole);
        ruling_.applied = rulesWhere(rules_, subject_, RuleScope::Whole, Action::Tolerance);
        ruling_.verdict = standing_.verdict;
        // An output that may only be rounded still fails as far as a rule that expects that is concerned.
        if (standing_.missesLimits && !rulesWhere(rules_, subject_, RuleScope::Whole, Action::ExpectFail).empty())
            ruling_.verdict = CellVerdict::Fail;
        if (ruling_.verdict == CellVerdict::Error) {
            ruling_.matched.insert(ruling_.matched.end(), forOps_.begin(), forOps_.end());
            return ruling_;
        }
        const std::vector<int> matching = rulesThatMatch(comparison_, rules_, forOps_);
        ruling_.matched.insert(ruling_.matched.end(), matching.begin(), matching.end());
        if (!matching.empty()) {
            if (ruling_.verdict == CellVerdict::Fail) coverSuspects();
            judgeOps();
        }
        if (const std::vector<int> expected = rulesWhere(rules_, subject_, RuleScope::Whole, Action::ExpectFail);
            !expected.empty() && (ruling_.verdict == CellVerdict::Fail || ruling_.verdict == CellVerdict::Pass)) {
            ruling_.verdict =
                ruling_.verdict == CellVerdict::Fail ? CellVerdict::ExpectedFail : CellVerdict::UnexpectedPass;
            ruling_.applied.insert(ruling_.applied.begin(), expected.begin(), expected.end());
            ruling_.note.clear();
        }
        if (!needless_.empty() && isAccepted(ruling_.verdict)) {
            ruling_.verdict = CellVerdict::UnexpectedPass;
            ruling_.applied = needless_;
            ruling_.note = "Other rules cover that failure; these rules' ops pass.";
        }
        return ruling_;
    }

private:
    /// The rules that match an op: skips first, then expected failures, then tolerances.
    std::vector<int> rulesOf(OpRef op) const {
        const OpFacts facts = factsOf(comparison_, op);
        std::vector<int> chosen;
        std::ranges::copy_if(forOps_, std::back_inserter(chosen),
                             [&](int rule) { return matches(rules_[rule], facts); });
        std::ranges::stable_sort(chosen, {}, [&](int rule) { return rules_[rule].action; });
        return chosen;
    }

    /// The subject's own tolerances are among those of which the largest holds.
    TolerancePolicy policyWith(std::vector<int> chosen) const {
        std::ranges::copy(rulesWhere(rules_, subject_, RuleScope::Whole, Action::Tolerance),
                          std::back_inserter(chosen));
        return withRules(policy_, rules_, chosen);
    }

    TensorDiff measured(TensorPair tensors, const std::vector<int>& chosen) const {
        tensors.measure(policyWith(chosen), progress_);
        return tensors.diff;
    }

    void coverSuspects() {
        std::vector<int> covering;
        bool tolerable = true;
        for (const Suspect& suspect : standing_.suspects) {
            const std::vector<int> own = suspect.isSpread() ? std::vector<int>() : rulesOf(suspect.op);
            if (own.empty()) {
                ruling_.note = suspect.isSpread()
                                   ? "The op at fault is not known, so no rule for an op can excuse it."
                                   : fmt::format("No rule covers the suspect {}.", opLabel(target_, suspect.op));
                return;
            }
            if (rules_[own[0]].action != Action::Tolerance) {
                addOnce(covering, own[0]);
                continue;
            }
            for (const int rule : own) addOnce(covering, rule);
            tolerable = tolerable && measured(suspect.tensors, own).passes();
        }
        if (covering.empty()) {
            ruling_.note = "It has no suspect, so no rule for an op can excuse it.";
            return;
        }
        const auto has = [&](Action action) {
            return std::ranges::any_of(covering, [&](int rule) { return rules_[rule].action == action; });
        };
        ruling_.applied.insert(ruling_.applied.begin(), covering.begin(), covering.end());
        if (has(Action::Tolerance) && standing_.passesUnder(policyWith(covering))) {
            ruling_.verdict = CellVerdict::Pass;
        } else if (tolerable && (has(Action::ExpectFail) || has(Action::Skip))) {
            ruling_.verdict = has(Action::ExpectFail) ? CellVerdict::ExpectedFail : CellVerdict::Skip;
        } else {
            ruling_.note = "It is outside the rule's tolerance too.";
        }
        if (isAccepted(ruling_.verdict) &&
            std::ranges::count(standing_.suspects, Suspect::Basis::Growth, &Suspect::basis) > 0)
            ruling_.note =
                "The suspect is a guess, so a small fault after it would go unseen. To be sure, put the program beside "
                "the dump.";
    }

    void judgeOps() {
        std::map<int, bool> borneOut;  // by rule that expects a failure: whether one of its ops does fail
        std::set<int> unproven;        // those with an op that could not be judged
        for (const auto& entry : opsOfTarget(comparison_, standing_.suspects)) {
            const RuledOp& seen = entry.second;
            const std::vector<int> own = rulesOf(seen.op);
            if (own.empty()) continue;
            const Action action = rules_[own[0]].action;
            bool fails = seen.suspect && (action == Action::ExpectFail || seen.tensors.empty());
            bool judged = fails;
            for (const TensorPair* tensors : seen.tensors) {
                const TensorDiff diff = measured(*tensors, own);
                fails = fails || diff.fails();
                judged = judged || diff.fails() || diff.compared();
            }
            CellVerdict verdict = CellVerdict::Skip;
            if (action == Action::Tolerance) verdict = fails ? CellVerdict::Fail : CellVerdict::Pass;
            if (action == Action::ExpectFail) verdict = fails ? CellVerdict::ExpectedFail : CellVerdict::UnexpectedPass;
            ruling_.ops.push_back(
                {seen.op, own[0], judged || action == Action::Skip ? std::optional(verdict) : std::nullopt});
            if (action == Action::ExpectFail) borneOut[own[0]] |= fails;
            if (!judged) unproven.insert(own[0]);
        }
        if (ruling_.ops.empty()) ruling_.note.clear();
        for (const auto& [rule, fails] : borneOut) {
            if (fails) continue;
            if (ruling_.verdict == CellVerdict::Pass || ruling_.verdict == CellVerdict::UnexpectedPass) {
                ruling_.verdict = CellVerdict::UnexpectedPass;
                ruling_.applied.insert(ruling_.applied.begin(), rule);
            } else if (!unproven.contains(rule)) {
                needless_.push_back(rule);
            }
        }
    }

    const Comparison& comparison_;
    const Standing& standing_;
    const Capture& target_;
    const std::vector<Rule>& rules_;
    const Subject& subject_;
    const Progress& progress_;
    TolerancePolicy policy_;
    std::vector<int> forOps_;
    std::vector<int> needless_;  ///< in a failing comparison, those that expect a failure of ops that all pass
    Ruling ruling_;
};

}  // namespace

bool Rule::appliesTo(const Subject& subject) const {
    const auto fits = [](const std::string& name, const std::string& pattern) {
        return pattern.empty() || (!name.empty() && matchesGlob(name, pattern));
    };
    return fits(subject.model, model) && fits(subject.device, device) &&
           (tag.empty() || std::ranges::any_of(subject.tags, [&](const std::string& each) { return fits(each, tag); }));
}

std::string_view nameOf(Rule::Action action) {
    return std::array{"skip", "expect-fail", "tolerance"}[static_cast<std::size_t>(action)];
}

std::string_view nameOf(CellVerdict verdict) {
    return std::array{
        "pass", "fail", "skip", "expected-fail", "unexpected-pass", "error"}[static_cast<std::size_t>(verdict)];
}

bool isAccepted(CellVerdict verdict) {
    return verdict == CellVerdict::Pass || verdict == CellVerdict::Skip || verdict == CellVerdict::ExpectedFail;
}

std::optional<Ruling> skipOf(const std::vector<Rule>& rules, const Subject& subject) {
    Ruling ruling{CellVerdict::Skip, rulesWhere(rules, subject, RuleScope::Whole, Action::Skip),
                  rulesWhere(rules, subject, RuleScope::Whole)};
    // What a rule for ops would match is not known, so it is not said to match nothing.
    std::ranges::copy(rulesWhere(rules, subject, RuleScope::Ops), std::back_inserter(ruling.matched));
    return ruling.applied.empty() ? std::nullopt : std::optional(ruling);
}

TolerancePolicy toleranceFor(const std::vector<Rule>& rules, const Subject& subject, TolerancePolicy policy) {
    return withRules(policy, rules, rulesWhere(rules, subject, RuleScope::Whole, Action::Tolerance));
}

bool namesAnOp(const Comparison& comparison, const std::vector<Rule>& rules, const Subject& subject) {
    return !rulesThatMatch(comparison, rules, rulesWhere(rules, subject, RuleScope::Ops)).empty();
}

Ruling applyRules(const Comparison& comparison, const Standing& standing, const std::vector<Rule>& rules,
                  const Subject& subject, const Progress& progress) {
    return Judge(comparison, standing, rules, subject, progress).run();
}

Rule ruleFor(const Comparison& comparison, OpRef op, const Subject& subject) {
    const OpFacts facts = factsOf(comparison, op);
    return {.action = Action::ExpectFail,
            .model = subject.model,
            .device = subject.device,
            .op = shortName(facts.names[facts.names.size() > 1 ? 1 : 0]),
            .module = facts.source ? facts.source->module : ""};
}

}  // namespace etscope
