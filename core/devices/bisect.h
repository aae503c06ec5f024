#pragma once

#include "core/devices/run_request.h"
#include "core/session/analysis.h"

namespace etscope {

/// What came of running a program with ever fewer taps. docs/recording.md gives the method.
struct Bisection {
    enum class End {
        Clear,      ///< with taps too, no op is wrong
        Found,      ///< the first suspect is one op, or ops that the backend runs as one
        Narrowed,   ///< taps tell no more than the suspect's candidates
        Hidden,     ///< the fault went away when the candidates were tapped
        Unsettled,  ///< nothing was found, but not all could be judged, or the outputs are wrong
    };

    End end = End::Unsettled;
    std::vector<Path> captures;  ///< of each run, in order
    Analysis analysis;           ///< of the run that says the most
    std::string obstacle;        ///< why there were no more runs, if something stood in the way
    /// Where the original's ETRecord has the op that was found. A tapped program has no record of its own.
    std::optional<Source> source;

    /// The first suspect that the device is to blame for, or null.
    const Suspect* suspect() const;
    /// The one op that suspect() stands for, if it is known.
    std::optional<OpRef> op() const;
};

/// Each run goes into a folder of its own in the request's, which must be new or empty.
/// Throws an Error if that is not so, or if a run cannot be made or is interrupted.
Bisection bisectOnDevice(const RunRequest& request, std::uint64_t tapBytes, Progress& progress = Progress::ignored());

}  // namespace etscope
