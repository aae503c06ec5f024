#pragma once

#include "core/base/table.h"
#include "core/diagnosis/diagnosis.h"
#include "core/quant/quant.h"

namespace etscope {

class JsonWriter;

/// "layer1.0.act1", "layer1.0.conv1 (weights)" or "the input".
std::string layerLabel(const QuantLayer& layer);
/// The answer, in a sentence or two.
std::string quantHeadline(const QuantReport& report);
/// Names those at fault after the first; empty if there are none.
std::string alsoAtFaultSentence(const QuantReport& report);
/// The quantisers that cost most, for a report in which none is at fault.
std::string costliestSentence(const QuantReport& report);
/// How well the simulation agrees with what was logged.
std::string agreementSentence(const QuantReport& report);
/// "12.3 dB, top-1 91%, KL 0.02", with the figures that apply.
std::string qualityText(const Quality& quality);
/// "input 3" or "run 3".
std::string runLabel(const QuantReport& report, std::size_t run);
/// "0.4 to 2.1"; empty if it has none.
std::string intervalText(const Gain& gain);
/// One row for each layer, in their order.
Table quantTable(const QuantReport& report);
inline constexpr std::string_view quantOrder =
    "Rounding errors can cancel, so a gain counts only if its 95% interval lies above 0. The other quantisers are "
    "ranked by their SNR alone, and one that cannot matter is tried on fewer runs.";

/// What `quant` prints. The diagnosis must have a report on its quantisers.
std::string quantText(const Diagnosis& diagnosis, bool everything);
void writeQuantisation(JsonWriter& out, const QuantReport& report);

}  // namespace etscope
