#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/backends/artifacts.h"
#include "core/base/folder_filter.h"
#include "core/diagnosis/diagnosis.h"
#include "core/report/report_page.h"

namespace etscope {

struct Explorer;
struct ProfileReport;

/// The op that the user holds to be at fault.
struct MarkedOp {
    Side side = Target;
    OpRef op;                             ///< does not exist if there is none
    const TensorPair* tensors = nullptr;  ///< what it should have given and what it gave, if that is known
    std::string reason;
};

/// The op that a report is about, in the one run that its text, its pictures and its reproducer show.
struct ReportedFault {
    Suspect suspect;      ///< if it is `inReference`, its op is the reference's
    RunId evidenceRun;    ///< the run that the cause's figures are of; none if they are over all runs
    TensorPair shown;     ///< what the picture of its tensor shows
    std::string against;  ///< the name of that pair's reference; may be empty
};

/// Everything that goes into a bug report besides the comparison.
struct ReportContent {
    std::string word;  ///< "FAIL"
    std::string sentence;
    std::string reference;  ///< its title; empty if there is none
    bool isTiming = false;  ///< times are all that it has to show
    MarkedOp marked;
    std::optional<ReportedFault> fault;
    std::array<std::string, 2> tracedDevices;  ///< as a profiler's trace names them
    std::vector<Section> opFigures;            ///< what a backend's compiler says of the op
    std::vector<Section> traceTotals;
    bool quantisersDissent = false;  ///< their ranking leads with another fault than the diagnosis does
    Findings findings;
    std::shared_ptr<const QuantReport> quantisation;  ///< may be null
    std::shared_ptr<const ProfileReport> profile;     ///< may be null
    std::shared_ptr<const Explorer> explorer;         ///< may be null
    OpRef subject;                                    ///< the target's op to describe where there is no suspect
    std::map<Path, std::string> hashes;               ///< SHA-256 of the captures' files
    std::string notes;
    bool hasReproducer = false;
    bool hasCaptures = false;  ///< they are in one ZIP with the report
    bool strip = false;        ///< leave out source text, devices' addresses, and even the folders that were typed
};

ReportPage composeReport(const Diagnosis& diagnosis, const ReportContent& content);

/// The marked op or else the first suspect, if there is either, in the run in which it was found.
std::optional<ReportedFault> reportedFault(const Diagnosis& diagnosis, const MarkedOp& marked);

/// Takes the folders out of text about a comparison's files. With `strip`, no folder at all is left.
FolderFilter folderFilterOf(const Comparison& comparison, bool strip = false);

/// Applies folderFilterOf(), and takes the user's name out of a device's address, or with `strip` the whole address.
Censor censorOf(const Comparison& comparison, bool strip);

}  // namespace etscope
