#pragma once

#include "core/ops/op_table.h"
#include "core/profile/timing.h"
#include "core/profile/work.h"

// Where the time of a typical run goes. docs/profile.md gives the methods.
namespace etscope {

class Study;

struct TimedLayer {
    enum class Role : std::uint8_t {
        Kernel,
        Inner,     ///< an op inside a partition
        Unlinked,  ///< a backend's work that has no op of its own, or whose op is not known
        Call,      ///< a delegate call that measured nothing inside
        Rest,      ///< what a delegate call took besides its events
    };

    OpId op;
    Role role = Role::Kernel;
    std::string name;      ///< "convolution", or the backend's word
    std::string backend;   ///< empty for a kernel
    std::string numbered;  ///< "convolution_3", for an op of a compiled graph that no ETRecord gives a module
    Source source;
    std::vector<std::string> events;
    std::vector<InnerId> fused;  ///< ops whose time is in this one's
    bool exact = true;
    TimeBasis basis = TimeBasis::Measured;
    TimeUnit unit = TimeUnit::Nanoseconds;
    SpillVector<double> samples;  ///< one for each run, with the turns of a loop added up; one in all for an estimate
    double p50 = NAN;
    std::optional<double> simulated;

    std::optional<double> macs;
    std::optional<double> bytes;  ///< read and written, if each tensor moves once
    bool weightsOnly = false;     ///< the sizes of its other tensors are not known, so `bytes` has only its weights
    Tensor output;                ///< a description
    Trait traits{};
    bool constant = false;       ///< it reads nothing but constants
    bool atEdge = false;         ///< it only converts or moves what goes into or comes out of a partition
    std::optional<double> like;  ///< the time that the rates of similar layers would give it
    int group = -1;              ///< in TimeProfile::groups

    const std::string& ownName() const { return numbered.empty() ? name : numbered; }
    bool is(Trait any) const { return (static_cast<std::uint32_t>(traits) & static_cast<std::uint32_t>(any)) != 0; }
    /// `amount` in each second; nothing unless its time was measured in seconds.
    std::optional<double> rate(std::optional<double> amount) const;
    /// Its module and name, or where it has no module, its instruction and name.
    std::string title() const;
    /// Whether its time is long enough for its clock to give a rate that can be trusted.
    bool hasSoundRate() const;
};

/// Layers that one backend runs apart and another as one, such as a convolution, its batch norm and its activation.
struct LayerGroup {
    std::string module;
    std::string kind;  ///< the same on every backend
    int layer = -1;    ///< the costliest of them
};

struct Stall {
    int run = 0;
    int layer = 0;
    double duration = 0;
};

struct SpeedAdvice {
    std::string_view code;
    OpId op;                       ///< the costliest that it is about
    std::optional<double> saving;  ///< at most, in each run; none if it saves memory
    std::string message;
    std::vector<std::string> evidence;
};

/// The prefill or the decode runs of a language model.
struct Phase {
    std::string_view name;
    bool guessed = false;          ///< no file tells how many tokens each run had
    std::optional<double> tokens;  ///< in a typical run
    std::optional<double> tokensPerSecond;
    std::optional<double> firstToken;  ///< for prefill: the ticks until a prompt's first token
};

/// The runs of one method, or of one of its phases.
struct TimeProfile {
    /// Which instructions a backend's estimates or counts are of. It is empty for measured times.
    struct Coverage {
        std::vector<int> partitions;
        std::vector<int> otherPartitions;
        int kernels = 0;  ///< none of which has such a figure

        bool isPartial() const { return !otherPartitions.empty() || kernels > 0; }
        /// "#5", or "#1, #5".
        std::string text() const;
    };

    int method = -1;
    std::string name;  ///< of the phase, or else the method
    std::optional<Phase> phase;
    std::vector<int> runs;
    std::vector<double> durations;  ///< of each
    bool logsTensors = false;
    bool delegates = false;  ///< it has a partition

    /// The basis of the first layers, which alone count in totals, rates and advice.
    TimeBasis basis = TimeBasis::Measured;
    TimeUnit unit = TimeUnit::Nanoseconds;
    std::vector<TimedLayer> layers;  ///< by basis, then the costliest first
    std::vector<LayerGroup> groups;  ///< in the order of their execution
    std::array<double, 3> totals{};  ///< the sum of the layers' medians, by basis
    std::optional<double> linked;    ///< the share of the backends' own figures that is tied to ops
    std::optional<double> peakMacs;  ///< in each second
    std::optional<double> peakBytes;
    std::optional<double> clock;  ///< in Hz: the one that a compiler's estimates in cycles are for
    Coverage coverage;
    std::vector<Stall> stalls;        ///< the longest first
    std::vector<SpeedAdvice> advice;  ///< the largest saving first

    /// Whether its times were measured in too few runs to have a median.
    bool hasFewRuns() const {
        constexpr std::size_t fewestRuns = 3;
        return basis == TimeBasis::Measured && runs.size() < fewestRuns;
    }
    /// The number of runs that have a stall.
    int stalledRuns() const;
    /// Whether stalls are the rule, and are not any one op's.
    bool keepsStalling() const;
    double total() const { return totals[static_cast<std::size_t>(basis)]; }
    /// A layer's share of all the layers of its own basis. Nothing if it has no time.
    std::optional<double> shareOf(const TimedLayer& layer) const;
    /// The layers of its basis that have a time.
    std::span<const TimedLayer> counted() const;
};

struct ProfileOptions {
    std::optional<int> run;
    bool estimates = false;  ///< leave out what was measured
    std::optional<double> peakMacs;
    std::optional<double> peakBytes;
    std::optional<int> promptTokens;  ///< for a dump that does not tell
    const Study* study = nullptr;     ///< knows the runs' inputs
    bool advises = true;
};

/// A profile for each method that ran, or each phase of a language model. With no dump, one for each method that has
/// ops. Throws an Error if the options name a run that does not exist.
std::vector<TimeProfile> profileTime(const Capture& capture, const BackendWork& work,
                                     const ProfileOptions& options = {});

/// The runs behind every usual time of `like`'s method: the steady ones, and for a language model those of the phase
/// that has most. `study` may be null.
std::vector<int> typicalRuns(const Capture& capture, const Run& like, const Study* study);
/// Runs that did the same have one method, or with none one structure.
using RunKind = std::pair<int, std::uint64_t>;
RunKind kindOf(const Run& run);
/// The typical runs of each kind, from the timing pass if there is one.
std::map<RunKind, RunList> typicalRunsByKind(const Capture& capture, const Study* study);
/// Of those profiles, the one whose runs typicalRuns() gives. Null if the method has none.
const TimeProfile* typicalProfile(std::span<const TimeProfile> profiles, int method);

/// All runs that count for times, or the one that is named. Throws an Error if there is no such run.
RunList runsNamed(const Capture& capture, std::optional<int> run);
std::vector<OpTiming> opTimings(const Capture& capture, const RunList& runs);

/// "convolution" for "aten::convolution.out".
std::string plainOpName(std::string_view name);

}  // namespace etscope
