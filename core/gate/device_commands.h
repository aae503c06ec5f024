#pragma once

#include <map>
#include <string>
#include "core/gate/matrix.h"

namespace etscope {

/// What came of the command that makes one capture.
struct Production {
    Path log;
    std::string problem;          ///< empty if it went well
    std::string logEnd;           ///< the log's last line, if it went wrong
    std::vector<Path> untouched;  ///< the names of the files that lay there before, and that it did not write

    /// Throws an Error if the dump or the buffer is among `untouched`: an old capture must not pass for a new one.
    void requireFresh(const CaptureFiles& files) const;
};

/// Makes the captures of these cells and their references: each device's one after another, since a board does one
/// thing at a time, and the devices side by side unless they share a processor. The result is by model and device.
std::map<std::pair<std::string, std::string>, Production> produceCaptures(const MatrixFile& file,
                                                                          const std::vector<Subject>& cells,
                                                                          const Path& logs, Progress& progress);

}  // namespace etscope
