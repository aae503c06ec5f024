#pragma once

#include "core/profile/statistics.h"
#include "core/session/analysis.h"

namespace etscope {

/// How one op fared.
struct OpResult {
    /// Its method, module and kind, and its place among those that share them. A new export keeps it.
    std::string key;
    std::string name;
    std::string module;
    std::string address;  ///< in this program, as OpAddress::text() gives it
    double snr = NAN;     ///< in its worst pair of runs; NaN if nothing was compared
    bool simulated = false;
    bool suspect = false;
    int opsInside = 0;  ///< of a partition: how many of those that follow it lie inside it
    TimeSummary time;   ///< its own, and never its partition's; of no runs if it was not timed

    /// "layer1.0.conv1 (convolution)", or the name alone if the module is not known.
    std::string label() const;
};

/// A diagnosis and its figures. It holds no capture, so many fit in memory, and it can be stored.
struct ModelResult {
    static constexpr int version = 1;

    struct MethodTime {
        std::string method;  ///< empty if the capture does not know its only method's name
        TimeSummary time;
    };

    std::string model;
    std::string device;
    std::string commit;  ///< empty if it is not known
    std::string date;    ///< when it was stored, in UTC: "2026-03-01T09:30:00Z"
    CellVerdict verdict = CellVerdict::Error;
    std::string summary;
    double snr = NAN;  ///< of the worst output; NaN if none was compared
    std::string cause;
    TimeUnit unit = TimeUnit::Nanoseconds;
    bool logsTensors = false;  ///< its times then include the logging
    std::vector<MethodTime> times;
    std::vector<OpResult> ops;  ///< in the order of the model

    /// The likeliest suspect's key, if that is one op.
    std::string suspect;
    Path file;  ///< the file that it was read from, if any

    /// The op with that key, or null if there is none.
    const OpResult* op(const std::string& key) const;
    /// The method that takes longest; null if nothing was timed.
    const MethodTime* mainTime() const;
};

/// The SNR of the worst output. It is NaN or minus infinity if that has a NaN or an infinity that it should not have.
/// There is none where an output fails with nothing to measure, since the others' figure would then mislead.
std::optional<double> worstOutputSnr(const Comparison& comparison);

/// Bundled outputs have no ops, so a capture that was held against those is replayed for its ops' figures.
ModelResult resultOf(const Analysis& analysis, Progress& progress = Progress::ignored());
/// Only the ops and their times, as for a reference.
ModelResult timesOf(const OpenedHandle& capture, Progress& progress = Progress::ignored());

/// The text of a result's file, which docs/formats.md describes.
std::string writeResult(const ModelResult& result);
/// Reads a result's file. Gives nothing for another kind of file, and throws an Error with the cause for a bad one.
std::optional<ModelResult> readResult(Bytes bytes);

/// Each op of several results, side by side.
struct OpsAcross {
    /// One for each result; null where it has no such op.
    using Row = std::vector<const OpResult*>;

    /// Points into `results`, of which any may be null.
    explicit OpsAcross(const std::vector<const ModelResult*>& results);

    std::vector<Row> rows;  ///< in the order of the model
};

}  // namespace etscope
