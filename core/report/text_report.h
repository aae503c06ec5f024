#pragma once

#include <string>

#include "core/base/table.h"
#include "core/diagnosis/diagnosis.h"
#include "core/diagnosis/info.h"
#include "core/health/health.h"

// What the commands print for people. Scripts should ask for JSON.
namespace etscope {

std::string infoText(const CaptureInfo& info, bool everything);
/// What check, compare, verify, replay and quant print. Unless `everything`, long lists are cut to what matters most.
std::string diagnosisText(const Diagnosis& diagnosis, bool everything);

/// The groups of ops whose time changed most, largest first. Unless `everything`, only measurable changes.
Table timeChangeTable(const Comparison& comparison, const TimeComparison& time, std::size_t most, bool everything);

// The parts that all text is made of. Each gives nothing for no content.
std::string section(std::string_view title, const std::string& body);
/// Cuts a table to its first rows, and says so.
std::string firstRows(Table table, std::size_t most, std::string_view hint = "--all lists them");
std::string findingsText(const Findings& findings);
/// A note for a heading, if the capture's unit of time is a guess or its run was emulated.
std::string unitNote(const Capture& capture);
std::string splitText(const TimeSplit& split);

}  // namespace etscope
