#pragma once

#include <string>
#include <string_view>

#include "core/compare/op_names.h"
#include "core/diagnosis/diagnosis.h"

// The sentences that the commands, the reports and the window share.
namespace etscope {

/// Where a suspect lies. For a partition whose op is not known, that is the deepest module that holds every candidate,
/// and a line only if they share it.
Source suspectSource(const Comparison& comparison, const Suspect& suspect);
/// The name of a node's argument, or its position if that is not known.
std::string parameterName(const Node& node, std::size_t position);
/// "#12 convolution (block2.expand, models.py:17)".
std::string opTitle(const Comparison& comparison, OpRef op);
/// The target's ops in a group: its main one, and how many more.
std::string groupLabel(const Capture& capture, const std::vector<OpRef>& ops);
/// "output 0", or a loose tensor's own name.
std::string outputName(const Capture& capture, int run, int slot);

/// "PASS", "FAIL" or "NO VERDICT".
std::string_view verdictWord(Verdict verdict);
/// The word for a diagnosis's verdict, or "PARTLY CHECKED" where nothing was found in too little of the work. It may
/// also be "NOT RUN" or "NO VERDICT YET".
std::string_view verdictWord(const Diagnosis& diagnosis);
/// The reference capture's label, or else "bundled outputs", "replay" or "simulation".
std::string referenceLabel(const Comparison& comparison);
/// What the outputs show, or what replay covered.
std::string outcomeSentence(const Diagnosis& diagnosis);
/// Where the error enters, or else why the verdict is what it is; may be empty.
std::string blameSentence(const Diagnosis& diagnosis);
/// The outcome and the blame together, with a warning if the sides may not be comparable.
std::string headline(const Diagnosis& diagnosis);

/// What to change; empty if that is not known.
std::string cureSentence(const Cause& cause);

std::string_view nameOf(Suspect::Basis basis);
/// "#12 convolution (block2.expand, models.py:17)", with suspectSource().
std::string suspectTitle(const Comparison& comparison, const Suspect& suspect);
/// How the suspect was found, as a sentence.
std::string evidenceSentence(const Suspect& suspect);

/// A tolerance to two digits, rounded up, so that the number can be pasted.
std::string formatTolerance(double tolerance);
/// "58.3 dB", "exact" or "NaN".
std::string formatSnr(const TensorDiff& diff);
/// How many elements fail, or why nothing could be compared.
std::string diffSentence(const TensorPair& pair);
/// The largest error, with its index and the two values.
std::string worstElementSentence(const TensorPair& pair);
std::string agreementSentence(const Agreement& agreement);
/// "+21% (+17% to +25%)", "no measurable change", and so on.
std::string describe(const TimeChange& change);
/// "+21%", and from twice or half on a factor, as "×5.4" or "÷9.1".
std::string formatChange(double change);
/// "+17% to +25%"; empty if it has none.
std::string formatInterval(const TimeChange& change);
/// The note for a table in which no change has an interval.
inline constexpr const char* fewRunsNote = "Changes may be noise: it takes five runs of each side to tell.";
std::string_view nameOf(TimeChange::Verdict verdict);
std::string_view nameOf(OpKind kind);
/// "case 1 (inferred from its inputs)".
std::string describe(const CaseChoice& choice);
/// The tolerances as command-line flags; empty for the defaults.
std::string toleranceFlags(const TolerancePolicy& policy);

/// The findings that a command lists: all but a capture's notes on itself, and then the partitions to look into.
Findings findingsOf(const Diagnosis& diagnosis);

}  // namespace etscope
