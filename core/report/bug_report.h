#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/base/folder_filter.h"
#include "core/diagnosis/diagnosis.h"

namespace etscope {

struct ProfileReport;

struct ReportImage {
    std::string fileName;
    std::string title;
    std::string dataUri;  ///< the same picture, for the HTML
};

/// The op that the user holds to be at fault.
struct MarkedOp {
    Side side = Target;
    OpRef op;                             ///< does not exist if there is none
    const TensorPair* tensors = nullptr;  ///< what it should have given and what it gave, if that is known
    std::string reason;
};

/// Everything that goes into a bug report besides the comparison.
struct ReportContent {
    std::string word;  ///< "FAIL"
    std::string sentence;
    MarkedOp marked;
    Findings findings;
    std::shared_ptr<const QuantReport> quantisation;  ///< may be null
    std::shared_ptr<const ProfileReport> profile;     ///< may be null
    std::vector<ReportImage> images;
    std::map<Path, std::string> hashes;  ///< SHA-256 of the captures' files
    std::vector<std::string> attachments;
    std::string notes;
    bool strip = false;  ///< leave out source text, and even the folders that were typed
};

struct BugReport {
    std::string markdown;
    std::string html;  ///< needs no other file
};

BugReport composeReport(const Diagnosis& diagnosis, const ReportContent& content);

/// For text about a comparison's files. With `strip`, no folder at all is left.
FolderFilter folderFilterOf(const Comparison& comparison, bool strip = false);

/// The command line that gives the same result.
std::string reproducingCommand(const Comparison& comparison, bool strip);

/// Writes the inputs, weights and outputs of the marked op, or else of the first suspect, as .npy into `folder`, with
/// its arguments in op.json. Returns the files' names; none if there is no such op. Throws an Error.
std::vector<std::string> writeReproducer(const Diagnosis& diagnosis, const MarkedOp& marked, const Path& folder,
                                         Progress& progress = Progress::ignored());

}  // namespace etscope
