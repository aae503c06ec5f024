#include <QTest>
#include <random>

#include "core/compare/scores.h"
#include "core/quant/pricing.h"
#include "core/quant/quant.h"
#include "core/quant/simulated_method.h"
#include "core/report/quant_report.h"
#include "tests/support/cases.h"
#include "tests/support/command.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"

using namespace etscope;
using namespace etscope::test;

namespace {

QuantReport reportOf(const QString& reference, const QString& target, const QuantOptions& options) {
    return analyseQuantisation(reference.isEmpty() ? nullptr : openStudy(caseRequest("quant/" + reference)),
                               openStudy(caseRequest("quant/" + target)), 0, options);
}

}  // namespace

class TestQuant : public QObject {
    Q_OBJECT

private slots:
    void weightsWithoutFloatsGetAnEstimateThatIsNearTheTruth() {
        const StudyHandle target = openStudy({samplePath("story-4bit")});
        const QuantReport alone = analyseQuantisation(nullptr, target, 0, {});
        const QuantReport known = analyseQuantisation(openStudy({samplePath("story-float")}), target, 0, {});
        QVERIFY(alone.snr() > known.snr() + 20);
        QVERIFY(std::abs(alone.soundSnr - known.snr()) < bitOfSnr / 2);
        VERIFY_CONTAINS(quantHeadline(alone), "the outputs have an estimated 24 dB.");
        QCOMPARE(known.weightEstimate(), "");
    }

    void weightsThatSeemCostlyAreNotCalledClear() {
        VERIFY_CONTAINS(run("check %cases/llm/8da4w").out, "quantisation  not-checked  In simulation");
        VERIFY_CONTAINS(run("quant %cases/llm/8da4w").out, "an estimated 16 dB, which is a large loss");
        VERIFY_CONTAINS(run("check &story-4bit").out, "quantisation  clear");
    }

    void aPackedEmbeddingShowsItsFloatsAndKeepsItsRank() {
        const QuantReport report =
            analyseQuantisation(openStudy({samplePath("story-float")}), openStudy({samplePath("story-4bit")}), 0, {});
        QCOMPARE(report.layers[0].module, "tok_embeddings");
        QVERIFY(!report.layers[0].histogram.empty());
        VERIFY_CONTAINS(costliestSentence(report),
                        "The costliest are tok_embeddings (weights) (2.4 dB to gain), output");
    }

    void aModelTooLargeToScreenStillShowsItsSensitiveQuantiser() {
        const Budget none(Budget::usualBytes, 1);
        const StudyHandle target = openStudy(caseRequest("quant/int8"));
        const SimulatedMethod model(nullptr, target, 0, {}, none);
        const Gauge gauge(model, false);
        const Scenario quantised;
        const std::vector<RunLoss> whole = gauge.measure(model.allRuns(), {&quantised, 1}, Progress::ignored())[0];
        Pricing pricing(model, gauge, whole, none, Progress::ignored());
        std::set<int> all;
        for (int index = 0; index < std::ssize(model.quantisers()); ++index) {
            if (model.canVary(index)) all.insert(index);
        }
        QVERIFY(!pricing.isCheapToScreen(all));
        QVERIFY(pricing.shortlist(all, 0).empty());
        const std::set<int> few = pricing.shortlist(all, INFINITY);
        pricing.examine(all);
        QVERIFY(few.size() <= 2);
        QVERIFY(few.contains(std::ranges::min(all, {}, [&](int index) { return pricing.alone(index).snr; })));
    }

    void anExactResultIsASentence() {
        QuantReport report;
        report.layers.resize(2);
        for (QuantLayer& layer : report.layers) layer.cause = Cause{CauseKind::Sensitive};
        report.cured.snr = INFINITY;
        VERIFY_CONTAINS(alsoAtFaultSentence(report), "With all cured, the outputs are exact.");
    }

    void theSpoiltQuantiserIsNamedWithPyTorchsGain_data() {
        QTest::addColumn<QString>("name");
        QTest::addColumn<QString>("module");
        QTest::addColumn<QString>("cause");
        QTest::addColumn<double>("gain");  // of PyTorch's own leave-one-out
        QTest::newRow("a") << "int8-a"
                           << "stages.0.act1"
                           << "clipped" << 38.5;
        QTest::newRow("b") << "int8-b"
                           << "stages.1.right"
                           << "coarse" << 16.9;
        QTest::newRow("d") << "int8-d"
                           << ""
                           << "clipped" << 34.1;
        QTest::newRow("e") << "int8-e"
                           << "stages.2.act1"
                           << "coarse" << 9.2;
    }
    void theSpoiltQuantiserIsNamedWithPyTorchsGain() {
        QFETCH(QString, name);
        QFETCH(QString, module);
        QFETCH(QString, cause);
        QFETCH(double, gain);
        const QuantReport report = reportOf("float", name, {.rank = false});
        QVERIFY(report.layers[0].cause && !report.layers[1].cause);
        const QuantLayer& layer = report.layers[0];
        QCOMPARE(layer.module, module.toStdString());
        QCOMPARE(nameOf(layer.cause->kind), cause.toStdString());
        // XNNPACK also rounds each bias, so what noise is left is another sample than PyTorch's.
        VERIFY_THAT(std::abs(layer.gain.decibels - gain) < 2.5, "{}", layer.gain.decibels);
        QVERIFY(std::abs(report.whatIf({layer.cure}).snr - report.snr() - layer.cause->cure.gain) < 1e-6);
        // The simulation is nearer to the device than the device is to float.
        QVERIFY(report.deviceSnr > report.snr() + 6);
        VERIFY_THAT(report.referenceSnr > report.soundSnr + 20, "{}", report.referenceSnr);
    }

    void weightsAreJudgedOnlyAgainstTheirFloats() {
        const QuantReport report = reportOf("float", "int8-c", {.rank = false});
        QCOMPARE(report.layers[0].module, "stages.2.conv2");
        QCOMPARE(report.layers[0].cause->kind, CauseKind::WeightRounding);
        const QuantReport alone = reportOf("", "int8-c", {.rank = false});
        QVERIFY(!alone.layers[0].cause);
        VERIFY_CONTAINS(findingOf(alone.findings, FindingCode::PartlySimulated).message, "not judged");
    }

    void aHealthyModelHasNoSuspectAndCanBeMadeBetterInFloat() {
        const QuantReport report = reportOf("float", "int8", {.runs = {0}, .target = {46}});
        QVERIFY(!report.layers[0].cause);
        QVERIFY(
            std::ranges::all_of(report.layers, [](const QuantLayer& layer) { return std::isfinite(layer.alone.snr); }));
        QVERIFY(report.snr() < 46 && report.plan->quality.snr >= 46);
        QVERIFY(std::ranges::count(report.plan->modules, "fc") == 1);
    }

    void anExportWithBundledInputsNeedsNoDump() {
        const QTemporaryDir folder;
        for (const char* name : {"model.bpte", "etrecord.bin"})
            std::filesystem::copy(caseRequest("quant/int8-a").path / name, folder.path().toStdString());
        const QuantReport report =
            analyseQuantisation(nullptr, openStudy({folder.path().toStdString()}), 0, {.rank = false});
        QVERIFY(report.ofBundledInputs && std::isnan(report.deviceSnr));
        QCOMPARE(report.layers[0].cause->kind, CauseKind::Clipped);
    }

    void thePresetPassesOrdinaryNoiseAndFailsAFault() {
        const CompareOptions options{.tolerance = {Preset::Quantised}};
        VERIFY_CONTAINS(headline(comparedCases("quant/float", "quant/int8", {.tolerance = {Preset::Backend}})),
                        "8-bit quantisation explains the difference");
        QCOMPARE(comparedCases("quant/float", "quant/int8", options).verdict(), Verdict::Pass);
        const Diagnosis spoilt = comparedCases("quant/float", "quant/int8-e", options);
        QCOMPARE(spoilt.verdict(), Verdict::Fail);
        QCOMPARE(suspectsOf(spoilt), "0 coarse");
        VERIFY_CONTAINS(headline(spoilt), "set its range to");
    }

    void aLeastSnrTakesThePlaceOfTheTolerance() {
        const std::string command = "compare %cases/quant/float %cases/quant/int8 --no-suspects --min-snr ";
        QCOMPARE(run(command + "30").status, 0);
        QCOMPARE(run(command + "50").status, 1);
        QCOMPARE(run(command + "30 --atol 0.001").status, 1);
    }

    void anExportThatWasNeverRunIsSimulatedOnGivenInputs() {
        const TempFolder folder;
        std::vector<float> image(std::size_t{3} * 16 * 16);
        for (std::size_t i = 0; i < image.size(); ++i) image[i] = std::sin(static_cast<float>(i));
        const Path input =
            folder.write("x.bin", std::string(reinterpret_cast<const char*>(image.data()), 4 * image.size()));
        VERIFY_CONTAINS(run("quant %arm/u55").err, "give --input");
        VERIFY_CONTAINS(run("quant %arm/u55 --input", input).out, "The simulation covers 1 input");
        VERIFY_CONTAINS(run("quant %arm/u55 --input", folder / "absent.npy").err, "absent.npy");
    }

    void aFloatModelHasNothingToRank() { VERIFY_FAILS(reportOf("", "float", {}), "no quantiser"); }

    void theDivergenceIsThatOfTheDefinition() {
        std::mt19937_64 random(16);
        std::normal_distribution<double> normal;
        for (const double spread : {1e-4, 0.1, 5.0}) {
            std::vector<double> a(50);
            std::vector<double> b(50);
            long double sums[2] = {0, 0};
            for (std::size_t i = 0; i < a.size(); ++i) {
                a[i] = 3 * normal(random);
                b[i] = a[i] + spread * normal(random);
                sums[0] += std::exp(static_cast<long double>(a[i]));
                sums[1] += std::exp(static_cast<long double>(b[i]));
            }
            long double wanted = 0;
            for (std::size_t i = 0; i < a.size(); ++i)
                wanted +=
                    std::exp(static_cast<long double>(a[i])) / sums[0] * (a[i] - b[i] + std::log(sums[1] / sums[0]));
            const double found =
                agreementOf(Tensor::owning(DType::Float64, {50}, a), Tensor::owning(DType::Float64, {50}, b)).kl;
            VERIFY_THAT(std::abs(found - wanted) < 1e-6 * wanted, "{} for {}", found, static_cast<double>(wanted));
        }
    }
};

ETSCOPE_TEST(TestQuant)
#include "test_quant.moc"
