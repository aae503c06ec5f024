// Quantisation as the user's task sees it: several faults at once, parts of tensors, labels, and what to change.

#include <QTest>
#include <numeric>

#include "core/base/parallel.h"
#include "core/quant/float_plan.h"
#include "core/quant/tally.h"
#include "core/report/recipe_report.h"
#include "tests/support/cases.h"
#include "tests/support/command.h"
#include "tests/support/seeded.h"
#include "tests/support/suite.h"

using namespace etscope;
using namespace etscope::test;

class TestQuality : public QObject {
    Q_OBJECT

    /// Against PyTorch's file in the same folder.
    static QuantReport reportOn(const QString& name, const QuantOptions& options = {}) {
        return analyseQuantisation(openStudy(caseRequest(name + "/pytorch.safetensors")), openStudy(caseRequest(name)),
                                   0, options);
    }

    static std::set<std::string> blamedIn(const QuantReport& report) {
        std::set<std::string> modules;
        for (const QuantLayer& layer : report.layers) {
            if (layer.cause) modules.insert(layer.module);
        }
        return modules;
    }

    static RunLoss lossWith(double noise) { return {.parts = {{{1, noise, 100}}}}; }

private Q_SLOTS:
    void cleanup() { setThreadCount(0); }

    void quantisersThatHideEachOtherAreAllNamed() {
        const QuantReport report = reportOn("defaults/ruined-int8");
        QCOMPARE(blamedIn(report), (std::set<std::string>{"act", "stem"}));
        QVERIFY(report.layers[0].gain.decibels < bitOfSnr && report.layers[1].gain.decibels < bitOfSnr);
        VERIFY_THAT(report.cured.snr > leastSnr, "{}", report.cured.snr);
        QCOMPARE(report.whatIf({report.layers[0].cure, report.layers[1].cure}).snr, report.cured.snr);
    }

    /// PyTorch gives 3.2 dB, and 27.0 dB with a mask of -40.
    void aMaskThatSetsTheScaleIsToBeSmaller() {
        const QuantReport report = reportOn("quant/mask-scale");
        const Cause& cause = report.layers[0].cause.value();
        QCOMPARE(report.layers[0].module, "masked");
        QCOMPARE(cause.kind, CauseKind::Mask);
        QCOMPARE(cause.cure.action, Cure::Action::ShrinkMask);
        VERIFY_THAT(cause.cure.value > -100 && cause.cure.value < -8, "{}", cause.cure.value);
        VERIFY_THAT(cause.cure.gain > 20, "{}", cause.cure.gain);
    }

    /// Every score is 0, while the output as a whole has more than 40 dB.
    void aSmallPartOfAnOutputIsJudgedByItself() {
        const QuantReport report = reportOn("quant/concat-scale");
        QVERIFY(snrAt(report.losses[0].whole(0).relativeError()) > 40);
        QVERIFY(report.quality.part && report.snr() < 1);
        QCOMPARE(report.layers[0].cause.value().kind, CauseKind::Joined);
        QCOMPARE(report.layers[0].cause.value().cure.action, Cure::Action::SeparateParts);
        QCOMPARE(run("compare %cases/quant/concat-scale/pytorch.safetensors %cases/quant/concat-scale").status, 1);
    }

    void twoScoresSayNothingOfTheirRange() {
        const Result result = run("quant %cases/quant/two-scores/pytorch.safetensors %cases/quant/two-scores");
        QCOMPARE(result.status, 0);
        VERIFY_CONTAINS(result.out, "few-inputs");
    }

    void aGainByChanceRanksNoLayerFirst() {
        const QuantReport report = reportOn("quant/chance-gain");
        QVERIFY(std::ranges::none_of(report.layers, &QuantLayer::gainIsSure));
        QVERIFY(std::ranges::is_sorted(report.layers, {}, [](const QuantLayer& layer) { return layer.alone.snr; }));
    }

    void noFigureIsPrintedAsInfinite() {
        for (const char* name : {"mask-scale", "concat-scale", "two-scores", "chance-gain"}) {
            const std::string out = run(fmt::format("quant %cases/quant/{} --all --target-snr 500", name)).out;
            VERIFY_THAT(contains(out, " dB") && !contains(out, "inf dB") && !contains(out, "nan"), "{}", out);
        }
    }

    void aPlanCostsWhatItSaysAndNoModuleOfItIsSpare() {
        const QuantReport report = reportOn("defaults/ruined-int8", {.target = {.snr = 25}});
        const FloatPlan& plan = report.plan.value();
        QVERIFY(plan.reached && plan.quality.snr >= 25 && plan.ranges.empty());
        QVERIFY(plan.macs > 0 && plan.macs < report.quantisedMacs && plan.bytes > 0);
        for (const std::string& spared : plan.modules) {
            std::set<std::string> others(plan.modules.begin(), plan.modules.end());
            others.erase(spared);
            Scenario scenario;
            leaveInFloat(*report.model, others, scenario.changes);
            QVERIFY(
                qualityOf(report.gauge->measure(report.model->allRuns(), {&scenario, 1}, Progress::ignored())[0]).snr <
                25);
        }
    }

    void figuresDoNotDependOnTheThreads() {
        const auto figuresWith = [](int threads) {
            setThreadCount(threads);
            const QuantReport report = analyseQuantisation(nullptr, openStudy(caseRequest("quant/int8-a")), 0);
            std::vector<double> figures;
            for (const QuantLayer& layer : report.layers) {
                if (layer.runs > 0) figures.insert(figures.end(), {layer.alone.snr, layer.gain.decibels, layer.ownSnr});
            }
            return figures;
        };
        QVERIFY(!figuresWith(1).empty());
        QCOMPARE(figuresWith(1), figuresWith(3));
    }

    void aModulesNameStaysTextInPython() {
        const std::string name = "a\"}])\nimport os #\\";
        const std::string python = recipePython({{.cure = {Cure::Action::LeaveInFloat}, .module = name}});
        VERIFY_CONTAINS(python, "\"module\": \"a\\\"}])\\nimport os #\\\\\"},\n");
    }

    void aGainsIntervalHoldsTheTrueGainAsOftenAsItSays() {
        constexpr int trials = 400;
        constexpr int runs = 12;
        Seeded random(27);
        int held = 0;
        for (int trial = 0; trial < trials; ++trial) {
            std::vector<RunLoss> before;
            std::vector<RunLoss> after;
            for (int run = 0; run < runs; ++run) {
                before.push_back(lossWith(0.1 * std::exp(0.4 * random.normal())));
                after.push_back(lossWith(0.01 * std::exp(0.4 * random.normal())));
            }
            const Range interval = gainOf(before, after).interval;
            held += interval[0] < 10 && 10 < interval[1] ? 1 : 0;
        }
        VERIFY_THAT(held > 0.91 * trials && held < 0.99 * trials, "{}", held);
        const std::vector<RunLoss> two(2, lossWith(0.1));
        QVERIFY(std::isnan(gainOf(two, two).interval[0]));
    }

    void aHistogramDoesNotDependOnTheOrderOfItsValues() {
        Seeded random(3);
        for (int trial = 0; trial < 50; ++trial) {
            std::vector<std::vector<double>> batches(4, std::vector<double>(40));
            for (std::vector<double>& batch : batches) {
                const double scale = std::exp(3 * random.normal());
                std::ranges::generate(batch, [&] { return scale * (random.normal() + trial % 3); });
            }
            const auto counted = [&] {
                Histogram histogram;
                for (const std::vector<double>& batch : batches) {
                    histogram.cover(rangeOf(batch));
                    histogram.add(batch);
                }
                return histogram;
            };
            const Histogram forwards = counted();
            std::ranges::reverse(batches);
            QCOMPARE(counted().counts(), forwards.counts());
            QCOMPARE(std::reduce(forwards.counts().begin(), forwards.counts().end()), 160);
        }
    }
};

ETSCOPE_TEST(TestQuality)
#include "test_quality.moc"
