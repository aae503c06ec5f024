#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/analysis/compare/comparison.h"

namespace etscope {

struct ReportImage {
    std::string fileName;
    std::string title;
    std::string dataUri;  ///< the same picture, for the HTML
};

/// Everything that goes into a bug report besides the comparison.
struct ReportContent {
    Findings findings;
    std::vector<ReportImage> images;
    std::map<Path, std::string> hashes;  ///< SHA-256 of the captures' files
    std::vector<std::string> attachments;
    std::string notes;
    bool strip = false;  ///< leave out folders and source text
};

struct BugReport {
    std::string markdown;
    std::string html;  ///< needs no other file
};

BugReport composeReport(const Comparison& comparison, const ReportContent& content);

/// `text` without the folders of the comparison's files.
std::string withoutFolders(const Comparison& comparison, std::string text);

/// The command line that gives the same result.
std::string reproducingCommand(const Comparison& comparison, bool strip);

/// Writes the first suspect's inputs, weights and outputs as .npy into `folder`, with its arguments in op.json.
/// Returns the files' names; none if there is no suspect. Throws an Error.
std::vector<std::string> writeReproducer(const Comparison& comparison, const Path& folder);

}  // namespace etscope
