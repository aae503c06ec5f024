#include <QTest>
#include <numeric>

#include "tests/support/answers.h"
#include "tests/support/seeded.h"
#include "tests/support/suite.h"

using namespace etscope;
using namespace etscope::test;

namespace {

using Change = TimeChange::Verdict;
using Series = std::vector<std::vector<double>>;  // by op, then by run

constexpr int opCount = 20;
constexpr double averageOp = 30000;

/// One process on a noisy machine: each op has its own luck with memory, the machine's speed drifts from run to run,
/// and now and then an op is interrupted. Op 0 takes a fifth of the time.
Series simulate(Seeded& random, int runs, double slowdownOfFirst = 1) {
    std::vector<double> mood(runs);
    double drift = 0.02 * random.normal();
    for (double& value : mood) value = drift = 0.7 * drift + 0.014 * random.normal();
    Series series(opCount);
    for (int op = 0; op < opCount; ++op) {
        const double base = (op == 0 ? 120000 * slowdownOfFirst : 2500.0 * op) * std::exp(0.01 * random.normal());
        for (const double speed : mood) {
            const double time = base * std::exp(speed + 0.04 * random.normal());
            series[op].push_back(std::round(time + (random.uniform() < 0.03 ? 200000 * random.uniform() : 0)));
        }
    }
    return series;
}

bool isFlagged(const TimeChange& change) {
    return change.verdict == Change::Faster || change.verdict == Change::Slower;
}

Capture runsThatTook(const std::vector<std::int64_t>& durations) {
    Capture capture;
    for (const std::int64_t duration : durations) capture.runs.push_back({.end = duration});
    return capture;
}

std::vector<int> steadyOf(const std::vector<std::int64_t>& durations) {
    const Capture capture = runsThatTook(durations);
    return steadyRuns(capture, capture.runs[0]);
}

}  // namespace

class TestTiming : public QObject {
    Q_OBJECT

private slots:
    void figuresAreThoseOfTheInspector() {
        const JsonDocument truth = readAnswers("expected/timing.json");
        for (const char* name : {"cnn-timing-a", "cnn-timing-b"}) {
            const std::vector<OpTiming> ops = opTimings(*study(name)->capture);
            QCOMPARE(ops.size(), truth.root()[name].items().size());
            for (const Json row : truth.root()[name].items()) {
                const OpTiming& op = ops[wholeNumber(row["instruction"])];
                QCOMPARE(op.instruction, wholeNumber(row["instruction"]));
                QCOMPARE(op.time.count, wholeNumber(row["count"]));
                const Distribution& time = op.time;
                for (const auto& [key, value] : {std::pair("p10", time.p10),
                                                 {"p50", time.p50},
                                                 {"p90", time.p90},
                                                 {"mean", time.mean},
                                                 {"min", time.min},
                                                 {"max", time.max}})
                    QCOMPARE(value, row[key].number().value_or(-1));
            }
        }
    }

    void theSplitAddsUpToTheWhole() {
        for (const char* name : {"cnn-timing-a", "cnn-int8", "cnn-xnnpack", "cnn-vulkan", "gpt-fp32", "loop"}) {
            const CaptureHandle capture = study(name)->capture;
            const std::vector<int> runs = steadyRuns(*capture, capture->runs[0]);
            double whole = 0;
            for (const int run : runs) whole += static_cast<double>(capture->runs[run].duration());
            const TimeSplit split = splitTime(*capture, runs);
            QCOMPARE(split.total, whole / static_cast<double>(runs.size()));
            QCOMPARE(std::accumulate(split.parts.begin(), split.parts.end(), 0.0), split.total);
            QVERIFY(*std::min_element(split.parts.begin(), split.parts.end()) >= 0);
        }
    }

    void eachKindOfOpHasItsPart() {
        const auto used = [](const char* name) {
            const TimeSplit split = timeSplits(*study(name)->capture)[0].second;
            QStringList parts;
            for (std::size_t i = 0; i < split.parts.size(); ++i) {
                if (split.parts[i] > 0) parts << std::string(TimeSplit::names[i]).c_str();
            }
            return parts.join(" ");
        };
        QCOMPARE(used("cnn-fp32"), "kernels copies unattributed");
        QCOMPARE(used("cnn-int8"), "kernels quantise copies unattributed");
        QCOMPARE(used("cnn-xnnpack"), "delegates kernels unattributed");
        QCOMPARE(std::ssize(timeSplits(*study("two-methods")->capture)), 2);
    }

    void warmUpIsLeftOut() {
        QCOMPARE(steadyOf({500}), std::vector({0}));
        QCOMPARE(steadyOf({100, 101, 99}), std::vector({1, 2}));
        std::vector<std::int64_t> durations = {900, 400, 200};
        for (int i = 0; i < 20; ++i) durations.push_back(i == 10 ? 700 : 100 + i % 5);
        const std::vector<int> steady = steadyOf(durations);
        QCOMPARE(steady.front(), 3);
        QCOMPARE(std::ssize(steady), 20);
    }

    void oneProgramRunTwiceShowsNoChangeOverall() {
        const Diagnosis result = compare(study("cnn-timing-a"), study("cnn-timing-b"));
        QCOMPARE(std::ssize(result.times), 1);
        const TimeComparison& time = result.times[0];
        QCOMPARE(time.whole.verdict, Change::NoMeasurableChange);
        QCOMPARE(std::ssize(time.groups), 23);
        for (const TimeGroup& group : time.groups) VERIFY_THAT(!isFlagged(group.time), "#{}", group.target[0].step);
        QVERIFY(!time.logsTensors);
        QVERIFY(time.splits[0].runs < 60);
    }

    void aPartitionIsHeldAgainstAllTheOpsInIt() {
        const TimeComparison time = compare(study("cnn-fp32"), study("cnn-xnnpack")).times.at(0);
        QCOMPARE(std::ssize(time.groups), 3);
        QCOMPARE(std::ssize(time.groups[0].reference), 19);
        QCOMPARE(time.groups[0].time.verdict, Change::TooFewRuns);
        QVERIFY(time.logsTensors);
    }

    void noiseAloneIsRarelyFlagged() {
        Seeded random(1);
        constexpr int trials = 300;
        for (const int runs : {5, 12, 50, 200}) {
            int flagged = 0;
            for (int trial = 0; trial < trials; ++trial) {
                const Series before = simulate(random, runs);
                const Series after = simulate(random, runs);
                bool any = false;
                for (int op = 0; op < opCount; ++op)
                    any = any || isFlagged(compareTimes(before[op], after[op], opCount, averageOp));
                flagged += any;
            }
            VERIFY_THAT(20 * flagged <= trials, "{} of {} with {} runs", flagged, trials, runs);
        }
    }

    void aFifthSlowerOverFiftyRunsIsCaught() {
        Seeded random(2);
        constexpr int trials = 300;
        int caught = 0;
        int covered = 0;
        for (int trial = 0; trial < trials; ++trial) {
            const Series before = simulate(random, 50);
            const Series after = simulate(random, 50, 1.2);
            const TimeChange change = compareTimes(before[0], after[0], opCount, averageOp);
            caught += change.verdict == Change::Slower;
            covered += change.low < 0.2 && 0.2 < change.high;
            QCOMPARE(compareTimes(after[0], before[0], opCount, averageOp).verdict == Change::Faster,
                     change.verdict == Change::Slower);
        }
        VERIFY_THAT(caught >= 0.95 * trials && covered >= 0.95 * trials, "caught {}, covered {}", caught, covered);
    }

    void tooFewRunsGiveNoVerdict() {
        const TimeChange change = compareTimes(std::vector(3, 100.0), std::vector(3, 300.0));
        QCOMPARE(change.verdict, Change::TooFewRuns);
        QCOMPARE(change.change, 2);
        QCOMPARE(compareTimes({}, std::vector<double>{1, 2, 3, 4}).verdict, Change::TooFewRuns);
    }
};

ETSCOPE_TEST(TestTiming)
#include "test_timing.moc"
