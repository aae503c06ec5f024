#include "core/rules/rules.h"

#include <fmt/core.h>
#include <algorithm>
#include <map>
#include <set>
#include "core/base/text.h"
#include "core/compare/runs.h"
#include "core/formats/executorch/export_graph.h"
#include "core/formats/executorch/op_name.h"
#include "core/report/wording.h"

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
        const auto& tensors = capture.methodOf(run)->graph->tensors;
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
    return {policy.preset,
            widest.rtol ? widest.rtol : policy.rtol,
            widest.atol ? widest.atol : policy.atol,
            widest.qtol ? widest.qtol : policy.qtol,
            policy.presetChosen,
            widest.minSnr ? widest.minSnr : policy.minSnr,
            widest.maxKl ? widest.maxKl : policy.maxKl,
            widest.minTop1 ? widest.minTop1 : policy.minTop1};
}

std::vector<int> rulesWhere(const std::vector<Rule>& rules, const Subject& subject, bool forOps,
                            std::optional<Action> action = {}) {
    std::vector<int> chosen;
    for (int i = 0; i < std::ssize(rules); ++i) {
        if (rules[i].namesOps() == forOps && rules[i].action == action.value_or(rules[i].action) &&
            rules[i].appliesTo(subject))
            chosen.push_back(i);
    }
    return chosen;
}

class Judge {
public:
    Judge(Comparison& comparison, const std::vector<Rule>& rules, const Subject& subject, Progress& progress)
        : comparison_(comparison),
          target_(*comparison.target->capture),
          rules_(rules),
          subject_(subject),
          progress_(progress),
          policy_(comparison.options.tolerance),
          forOps_(rulesWhere(rules, subject, true)) {}

    Ruling run() {
        ruling_.matched = rulesWhere(rules_, subject_, false);
        ruling_.applied = rulesWhere(rules_, subject_, false, Action::Tolerance);
        if (!comparison_.shortfall().empty()) {
            ruling_.matched.insert(ruling_.matched.end(), forOps_.begin(), forOps_.end());
            return ruling_;
        }
        ruling_.verdict = comparison_.verdict() == Verdict::Fail ? CellVerdict::Fail : CellVerdict::Pass;
        if (!forOps_.empty()) {
            // Expected outputs have no ops, but replay needs no reference.
            if (comparison_.kind == Comparison::Kind::Bundled)
                comparison_.suspects = replay(comparison_.target, comparison_.options, nullptr, progress_).suspects;
            if (ruling_.verdict == CellVerdict::Fail) coverSuspects();
            judgeOps();
        }
        if (const std::vector<int> expected = rulesWhere(rules_, subject_, false, Action::ExpectFail);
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
    /// Skips first, then expected failures, then tolerances.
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
        std::ranges::copy(rulesWhere(rules_, subject_, false, Action::Tolerance), std::back_inserter(chosen));
        return withRules(policy_, rules_, chosen);
    }

    void coverSuspects() {
        std::vector<int> covering;
        bool tolerable = true;
        for (const Suspect& suspect : comparison_.suspects) {
            const std::vector<int> own = rulesOf(suspect.op);
            if (own.empty()) {
                ruling_.note = fmt::format("No rule covers the suspect {}.", opLabel(target_, suspect.op));
                return;
            }
            if (rules_[own[0]].action != Action::Tolerance) {
                addOnce(covering, own[0]);
                continue;
            }
            for (const int rule : own) addOnce(covering, rule);
            TensorPair tensors = suspect.tensors;
            tensors.measure(policyWith(own), progress_);
            tolerable = tolerable && tensors.diff.passes();
        }
        if (covering.empty()) {
            ruling_.note = "It has no suspect, so no rule for an op can excuse it.";
            return;
        }
        const auto has = [&](Action action) {
            return std::ranges::any_of(covering, [&](int rule) { return rules_[rule].action == action; });
        };
        ruling_.applied.insert(ruling_.applied.begin(), covering.begin(), covering.end());
        if (has(Action::Tolerance))
            comparison_ = withTolerance(std::move(comparison_), policyWith(covering), progress_);
        if (comparison_.verdict() == Verdict::Pass) {
            ruling_.verdict = CellVerdict::Pass;
        } else if (tolerable && (has(Action::ExpectFail) || has(Action::Skip))) {
            ruling_.verdict = has(Action::ExpectFail) ? CellVerdict::ExpectedFail : CellVerdict::Skip;
        } else {
            ruling_.note = "It is outside the rule's tolerance too.";
        }
        if (isAccepted(ruling_.verdict) &&
            std::ranges::count(comparison_.suspects, Suspect::Basis::Growth, &Suspect::basis) > 0)
            ruling_.note =
                "The suspect is a guess, so a small fault after it would go unseen. To be sure, put the program beside "
                "the dump.";
    }

    void judgeOps() {
        struct Sighting {
            OpRef op;
            std::vector<TensorPair*> tensors;
            bool suspect = false;
        };
        std::map<OpKey, Sighting> ops;
        for (OpPair& pair : comparison_.ops) {
            Sighting& seen = ops.try_emplace(keyOf(target_, pair.target), Sighting{pair.target}).first->second;
            for (TensorPair& tensors : pair.tensors) seen.tensors.push_back(&tensors);
        }
        for (const Suspect& suspect : comparison_.suspects)
            ops.try_emplace(keyOf(target_, suspect.op), Sighting{suspect.op}).first->second.suspect = true;
        for (const RunPair& pair : comparison_.runs) {
            for (int step = 0; step < std::ssize(target_.runs[pair.target].steps); ++step)
                ops.try_emplace(keyOf(target_, {pair.target, step}), Sighting{{pair.target, step}});
        }
        // Nothing of an op inside a partition was logged, so it counts as matched, but only a suspect is judged.
        for (const auto& entry : ops) {
            const OpRef call = entry.second.op;
            for (const InnerId inner : opsInside(target_, call.id(target_))) {
                for (const int rule : rulesOf({call.run, call.step, inner})) addOnce(ruling_.matched, rule);
            }
        }
        std::map<int, bool> borneOut;  // by rule that expects a failure: whether one of its ops does fail
        std::set<int> unproven;        // those with an op that could not be judged
        for (const auto& entry : ops) {
            const Sighting& seen = entry.second;
            const std::vector<int> own = rulesOf(seen.op);
            if (own.empty()) continue;
            for (const int rule : own) addOnce(ruling_.matched, rule);
            const TolerancePolicy policy = policyWith(own);
            for (TensorPair* tensors : seen.tensors) tensors->measure(policy, progress_);
            const Action action = rules_[own[0]].action;
            const bool fails =
                std::ranges::any_of(seen.tensors, [](const TensorPair* pair) { return pair->diff.fails(); }) ||
                (seen.suspect && (action == Action::ExpectFail || seen.tensors.empty()));
            const bool judged = fails || std::ranges::any_of(seen.tensors, [](const TensorPair* pair) {
                                    return pair->diff.compared();
                                });
            const CellVerdict verdict = action == Action::Skip        ? CellVerdict::Skip
                                        : action == Action::Tolerance ? (fails ? CellVerdict::Fail : CellVerdict::Pass)
                                        : fails                       ? CellVerdict::ExpectedFail
                                                                      : CellVerdict::UnexpectedPass;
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

    Comparison& comparison_;
    const Capture& target_;
    const std::vector<Rule>& rules_;
    const Subject& subject_;
    Progress& progress_;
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
    Ruling ruling{CellVerdict::Skip, rulesWhere(rules, subject, false, Action::Skip),
                  rulesWhere(rules, subject, false)};
    // What a rule for ops would match is not known, so it is not said to match nothing.
    std::ranges::copy(rulesWhere(rules, subject, true), std::back_inserter(ruling.matched));
    return ruling.applied.empty() ? std::nullopt : std::optional(ruling);
}

TolerancePolicy toleranceFor(const std::vector<Rule>& rules, const Subject& subject, TolerancePolicy policy) {
    return withRules(policy, rules, rulesWhere(rules, subject, false, Action::Tolerance));
}

Ruling applyRules(Comparison& comparison, const std::vector<Rule>& rules, const Subject& subject, Progress& progress) {
    return Judge(comparison, rules, subject, progress).run();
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
