#pragma once

#include <string>
#include <string_view>

#include "core/compare/comparison.h"

// The sentences that the commands, the reports and the window share.
namespace etscope {

/// "convolution" for "aten::convolution.out".
std::string shortName(std::string_view name);
/// "#12 convolution".
std::string opLabel(const Capture& capture, OpRef op);
/// "block2.expand, models.py:17", or as much of it as is known.
std::string placeOf(const Source* source);
const Source* sourceOf(const Capture& capture, OpRef op);
/// For an op of the target. If its capture does not know where it comes from, the reference's may.
const Source* bestSourceOf(const Comparison& comparison, OpRef op);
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
/// The same, but "PARTLY CHECKED" for a pass that rests on too little.
std::string_view verdictWord(const Comparison& comparison);
/// The capture's label, "bundled outputs" or "replay".
std::string referenceLabel(const Comparison& comparison);
/// What the outputs show, or what replay covered.
std::string outcomeSentence(const Comparison& comparison);
/// Where the error enters; may be empty.
std::string blameSentence(const Comparison& comparison);
/// Both of those, with a warning if the sides may not be comparable.
std::string headline(const Comparison& comparison);

std::string_view nameOf(Suspect::Basis basis);
/// "#12 convolution (block2.expand, models.py:17)", with suspectSource().
std::string suspectTitle(const Comparison& comparison, const Suspect& suspect);
/// How the suspect was found, as a sentence.
std::string evidenceSentence(const Suspect& suspect);

/// Two digits, rounded up, so that the number can be pasted.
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
std::string formatChange(double change);
std::string_view nameOf(TimeChange::Verdict verdict);
std::string_view nameOf(OpKind kind);
/// "case 1 (inferred from its inputs)".
std::string describe(const CaseChoice& choice);
/// The tolerances as command-line flags; empty for the defaults.
std::string toleranceFlags(const TolerancePolicy& policy);

/// The comparison's own findings, then those of the files and the health of each side, then the partitions to look
/// into.
Findings findingsOf(const Comparison& comparison);

}  // namespace etscope
