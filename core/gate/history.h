#pragma once

#include "core/gate/result.h"

// Results over time. A history is a folder with a file for each, so that jobs of a CI can add to it side by side.
namespace etscope {

/// Where a series got worse, and has stayed so.
struct Regression {
    enum class Kind { Accuracy, Time };

    Kind kind = Kind::Accuracy;
    int first = 0;       ///< the first result that is worse
    int level = 0;       ///< the earlier one that it is worse than
    std::string method;  ///< whose time it is
    std::string op;      ///< the key of the op that accounts for it; empty if none does
};

/// The results of one model on one device.
struct ResultSeries {
    std::string model;
    std::string device;
    std::vector<ModelResult> results;  ///< the oldest first

    /// At most one of each kind. docs/ci.md gives the method.
    std::vector<Regression> regressions() const;
    /// Whether the times of two results can be held against each other.
    static bool haveLikeTimes(const ModelResult& a, const ModelResult& b);
};

struct History {
    Path folder;
    std::vector<ResultSeries> series;  ///< by model, then by device
    Findings findings;                 ///< of files that could not be read
};

/// Whether it is a folder that holds a result.
bool isHistory(const Path& path);
/// A folder that does not exist is an empty history.
History loadHistory(const Path& folder, Progress& progress = Progress::ignored());
/// Dates the result and writes it as a new file, whose path it returns. Throws an Error.
Path addToHistory(const Path& folder, ModelResult result);

/// The commit that is checked out in that folder; empty if git knows none.
std::string commitIn(const Path& folder);

}  // namespace etscope
