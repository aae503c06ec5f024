// Finds where a series of results got worse.
#include <algorithm>
#include <functional>

#include "core/gate/history.h"
#include "core/gate/score.h"

namespace etscope {
namespace {

/// A fall of this much doubles the power of the error.
constexpr double leastSnrFall = 3;
/// Above this only float32's rounding is left, which moves with the order of a sum.
constexpr double roundingSnr = 90;
/// One lucky run must not set the level of speed, so that is the middle of this many results in a row.
constexpr std::size_t resultsForSpeed = 3;

bool snrFell(double before, double after) {
    return std::min(before, roundingSnr) - after > leastSnrFall;
}

/// A rule that comes to expect a failure changes nothing of the model.
bool isWrong(const ModelResult& result) {
    return result.verdict == CellVerdict::Fail || result.verdict == CellVerdict::ExpectedFail;
}

bool isRight(const ModelResult& result) {
    return result.verdict == CellVerdict::Pass || result.verdict == CellVerdict::UnexpectedPass;
}

bool isLessAccurate(const ModelResult& result, const ModelResult& level) {
    return snrFell(level.snr, result.snr) || (isRight(level) && isWrong(result));
}

bool slowedDown(const TimeSummary& before, const TimeSummary& after) {
    return compareSummaries(before, after).verdict == TimeChange::Verdict::Slower &&
           after.median - before.median > scoreDeadBand * after.median;
}

/// The first of `places` from which on every result is worse than the level before it, and that level.
std::optional<Regression> findLasting(const std::vector<int>& places,
                                      const std::function<int(std::size_t)>& levelBefore,
                                      const std::function<bool(int, int)>& isWorse) {
    for (std::size_t first = 1; first < places.size(); ++first) {
        const int level = levelBefore(first);
        if (!std::ranges::all_of(std::span(places).subspan(first), [&](int place) { return isWorse(place, level); }))
            continue;
        // The result just before shows best what that commit did, unless the loss came little by little.
        return Regression{.first = places[first],
                          .level = isWorse(places[first], places[first - 1]) ? places[first - 1] : level};
    }
    return std::nullopt;
}

/// A new suspect, or else the first op whose own figure fell.
std::string lessAccurateOp(const ModelResult& result, const ModelResult& level) {
    const auto isNewSuspect = [&](const OpResult& op) {
        return op.suspect && !(level.op(op.key) && level.op(op.key)->suspect);
    };
    if (const OpResult* likeliest = result.op(result.suspect); likeliest && isNewSuspect(*likeliest))
        return likeliest->key;
    if (const auto other = std::ranges::find_if(result.ops, isNewSuspect); other != result.ops.end()) return other->key;
    std::string partition;
    int insideLeft = 0;
    for (const OpResult& op : result.ops) {
        if (!partition.empty()) {
            if (insideLeft == 0) break;
            --insideLeft;
        }
        const OpResult* before = level.op(op.key);
        if (!before || !snrFell(before->snr, op.snr)) continue;
        if (op.opsInside == 0) return op.key;
        partition = op.key;
        insideLeft = op.opsInside;
    }
    return partition;
}

/// The op that gained the most time, if that is a good part of what the run gained.
std::string slowerOp(const ModelResult& result, const ModelResult& level, const std::string& method, double gained) {
    constexpr double leastShare = 0.25;
    std::string key;
    double most = leastShare * gained;
    for (auto op = result.ops.begin(); op != result.ops.end(); ++op) {
        const auto inside = std::span(op + 1, std::min<std::ptrdiff_t>(op->opsInside, result.ops.end() - op - 1));
        const bool timesItsOps = std::ranges::any_of(inside, [](const OpResult& each) { return each.time.count > 0; });
        if (op->time.count == 0 || timesItsOps || !op->key.starts_with(method + "/")) continue;
        const OpResult* before = level.op(op->key);
        // A partition that is new may only be an old one under another key, and nothing says what it took before.
        if (!before && op->key.find("/partition-") != std::string::npos) continue;
        const bool wasTimed = before && before->time.count > 0;
        if (wasTimed && !slowedDown(before->time, op->time)) continue;
        // Of an op that was not timed, it is known only that it took no longer than the whole run did.
        const double earlier = wasTimed ? before->time.median : before ? level.mainTime()->time.median : 0;
        if (op->time.median - earlier <= most) continue;
        most = op->time.median - earlier;
        key = op->key;
    }
    return key;
}

std::optional<Regression> accuracyRegression(const std::vector<ModelResult>& results) {
    std::vector<int> places;
    for (int place = 0; place < std::ssize(results); ++place) {
        const ModelResult& result = results[place];
        if (isRight(result) || isWrong(result) || !std::isnan(result.snr)) places.push_back(place);
    }
    const auto rank = [&](int place) {
        const ModelResult& result = results[place];
        return std::tuple(!isWrong(result), std::isnan(result.snr) ? -INFINITY : std::min(result.snr, roundingSnr),
                          place);
    };
    std::optional<Regression> found = findLasting(
        places, [&](std::size_t first) { return std::ranges::max(std::span(places).first(first), {}, rank); },
        [&](int place, int level) { return isLessAccurate(results[place], results[level]); });
    if (found) found->op = lessAccurateOp(results[found->first], results[found->level]);
    return found;
}

std::optional<Regression> timeRegression(const std::vector<ModelResult>& results, const ModelResult& newest,
                                         const std::string& method) {
    std::vector<int> places;
    std::map<int, TimeSummary> times;
    for (int place = 0; place < std::ssize(results); ++place) {
        const auto found = std::ranges::find(results[place].times, method, &ModelResult::MethodTime::method);
        if (found == results[place].times.end() || !ResultSeries::haveLikeTimes(results[place], newest)) continue;
        places.push_back(place);
        times[place] = found->time;
    }
    const auto medianOf = [&](int place) { return times[place].median; };
    const auto levelBefore = [&](std::size_t first) {
        const std::size_t width = std::min(first, resultsForSpeed);
        std::vector<int> middles;
        for (std::size_t start = 0; start + width <= first; ++start) {
            const auto stretch = std::span(places).subspan(start, width);
            std::vector<int> sorted(stretch.begin(), stretch.end());
            std::ranges::sort(sorted, {}, medianOf);
            middles.push_back(sorted[width / 2]);
        }
        return std::ranges::min(middles, {}, medianOf);
    };
    std::optional<Regression> found =
        findLasting(places, levelBefore, [&](int place, int level) { return slowedDown(times[level], times[place]); });
    if (!found) return found;
    found->kind = Regression::Kind::Time;
    found->method = method;
    found->op =
        slowerOp(results[found->first], results[found->level], method, medianOf(found->first) - medianOf(found->level));
    return found;
}

}  // namespace

bool ResultSeries::haveLikeTimes(const ModelResult& a, const ModelResult& b) {
    return a.unit == b.unit && a.logsTensors == b.logsTensors;
}

std::vector<Regression> ResultSeries::regressions() const {
    std::vector<Regression> found;
    if (const auto accuracy = accuracyRegression(results)) found.push_back(*accuracy);
    const auto newest = std::find_if(results.rbegin(), results.rend(), std::mem_fn(&ModelResult::mainTime));
    if (newest == results.rend()) return found;
    for (const ModelResult::MethodTime& each : newest->times) {
        if (const auto time = timeRegression(results, *newest, each.method)) {
            found.push_back(*time);
            break;
        }
    }
    return found;
}

}  // namespace etscope
