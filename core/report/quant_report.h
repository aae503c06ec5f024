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
/// The quantisers that cost most, for a report in which none is at fault.
std::string costliestSentence(const QuantReport& report);
/// How well the simulation agrees with what was logged.
std::string agreementSentence(const QuantReport& report);
/// One row for each layer, in their order.
Table quantTable(const QuantReport& report);
inline constexpr std::string_view quantOrder =
    "Rounding errors can cancel, so a gain of under 1 dB is chance, and may be negative. Those quantisers are ranked "
    "by "
    "their SNR alone.";

/// Each is for a diagnosis that has a report.
std::string quantText(const Diagnosis& diagnosis, bool everything);
void writeQuantisation(JsonWriter& out, const QuantReport& report);

}  // namespace etscope
