// Results, and what a history of them says.
#include <QTest>

#include "core/gate/history_report.h"
#include "core/gate/matrix.h"
#include "tests/support/command.h"
#include "tests/support/expect.h"
#include "tests/support/seeded.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"

using namespace etscope;
using namespace etscope::test;

class TestHistory : public QObject {
    Q_OBJECT

    static ModelResult against(const Path& reference, const Path& target) {
        return resultOf(analyse({Comparison::Kind::Captures, CaptureRequest{reference}, {target}}));
    }
    static Path matrixOf(const TempFolder& folder, const Path& reference, const Path& target) {
        return folder.write("m.yaml", fmt::format("reference: cpu\nmodels: {{m: {{cpu: {}, d: {}}}}}\n",
                                                  reference.string(), target.string()));
    }
    /// Passing results with those figures, each timed over 30 runs.
    static ResultSeries seriesOf(const std::vector<double>& snrs, const std::vector<double>& times = {}) {
        ResultSeries series;
        for (std::size_t i = 0; i < std::max(snrs.size(), times.size()); ++i) {
            ModelResult& result = series.results.emplace_back(ModelResult{.verdict = CellVerdict::Pass});
            if (!snrs.empty()) result.snr = snrs[i];
            if (!times.empty()) result.times = {{"forward", {times[i], 1e-5, 30}}};
        }
        return series;
    }
    static int firstWorse(const ResultSeries& series) {
        return series.regressions().empty() ? -1 : series.regressions()[0].first;
    }

private Q_SLOTS:
    void anOpKeepsItsKeyOnAnotherBackend() {
        const std::string key = "forward/block1.depthwise/convolution/0";
        for (const char* name : {"cnn-fp16", "cnn-xnnpack", "cnn-xnnpack-per-op", "cnn-xnnpack-int8", "cnn-vulkan"}) {
            const ModelResult result = against(capturePath("cnn-fp32"), capturePath(name));
            QVERIFY2(result.op(key), name);
            std::set<std::string> keys;
            for (const OpResult& op : result.ops) QVERIFY2(keys.insert(op.key).second, op.key.c_str());
        }
    }

    void noOpHasItsPartitionsTime() {
        const ModelResult result = against(capturePath("cnn-fp32"), capturePath("cnn-xnnpack"));
        const auto partition = std::ranges::max_element(result.ops, {}, &OpResult::opsInside);
        QVERIFY(partition->opsInside > 5 && partition->time.count > 0);
        double inside = 0;
        for (const OpResult& op : std::span(partition + 1, partition->opsInside))
            inside += op.time.count > 0 ? op.time.median : 0;
        QVERIFY(inside > 0 && inside <= partition->time.median * 1.1);
    }

    void theInsideOfAWrongPartitionHasNoFigures() {
        const ModelResult result = against(dataPath("ran/version-1"), dataPath("ran/qemu-max"));
        QCOMPARE(result.verdict, CellVerdict::Fail);
        QVERIFY(result.times.empty());
        for (const OpResult& op : result.ops) QVERIFY2(!(op.simulated && op.snr == INFINITY), op.key.c_str());
    }

    void anOpWithoutAKeyOfItsOwnIsRefused() {
        ModelResult result = against(capturePath("cnn-fp32"), capturePath("01"));
        result.date = "2026-03-01T09:30:00Z";
        result.ops.at(1).key = result.ops[0].key;
        VERIFY_FAILS(readResult(asBytes(writeResult(result))), "two of its ops have the key forward/");
        result.ops[1].key.clear();
        VERIFY_FAILS(readResult(asBytes(writeResult(result))), "one of its ops has no key");
    }

    void aResultIsStoredWhole() {
        for (const char* name : {"01", "cnn-fp32", "cnn-xnnpack-int8"}) {
            ModelResult result = against(capturePath("cnn-fp32"), capturePath(name));
            result.date = "2026-03-01T09:30:00Z";
            const std::string text = writeResult(result);
            QCOMPARE(writeResult(*readResult(asBytes(text))), text);
            QVERIFY(!contains(text, dataPath("").string()));
        }
    }

    void resultsOfVersion1StillRead() {
        const History history = loadHistory(dataPath("gate/history-version-1"));
        QVERIFY(history.findings.empty() && history.series.size() == 1);
        const ModelResult& newest = history.series[0].results.at(1);
        QVERIFY(newest.commit == "bbb" && newest.verdict == CellVerdict::Fail && newest.cause == "channel");
        QCOMPARE(snrText(*newest.op(newest.suspect)), "24.8 dB");
        QVERIFY(newest.ops.size() == 23 && newest.mainTime() && newest.logsTensors);
    }

    void onlyALastingFallInAccuracyCounts() {
        QCOMPARE(firstWorse(seriesOf({60, 61, 59, 60})), -1);
        QCOMPARE(firstWorse(seriesOf({60, 30, 60})), -1);
        QCOMPARE(firstWorse(seriesOf({INFINITY, 140, 110})), -1);
        QCOMPARE(firstWorse(seriesOf({60, 60, 40, 20})), 2);
        QCOMPARE(firstWorse(seriesOf({60, 30, 60, 50})), 3);
        QCOMPARE(firstWorse(seriesOf({20, 20, 60, 40})), 3);
        QCOMPARE(firstWorse(seriesOf({60, 59, 58, 57.5, 56.5})), 4);
        QCOMPARE(firstWorse(seriesOf({60, -INFINITY})), 1);
        ResultSeries unjudged = seriesOf({60, NAN, 40, NAN});
        unjudged.results[1].verdict = unjudged.results[3].verdict = CellVerdict::Error;
        QCOMPARE(firstWorse(unjudged), 2);
    }

    void aSlowdownIsFoundAndJitterIsNot() {
        QCOMPARE(firstWorse(seriesOf({}, {100, 100, 70, 100, 100})), -1);
        ResultSeries otherwise = seriesOf({}, {100, 100, 900});
        otherwise.results[2].logsTensors = true;
        QCOMPARE(firstWorse(otherwise), -1);
        VERIFY_CONTAINS(seriesSentence(otherwise), "Times were not compared");
        Seeded random(5);
        for (int trial = 0; trial < 100; ++trial) {
            std::vector<double> times(20);
            for (double& time : times) time = 1000 * std::exp(0.02 * random.normal());
            QCOMPARE(firstWorse(seriesOf({}, times)), -1);
            const int from = 1 + trial % 19;
            for (double& time : std::span(times).subspan(from)) time *= 1.5;
            QCOMPARE(firstWorse(seriesOf({}, times)), from);
        }
    }

    void theMatrixNamesTheCommitAndTheLayerThatGotSlower() {
        const TempFolder folder;
        const auto record = [&](const char* capture, const std::string& commit) {
            return run("matrix m.yaml --history h --commit " + commit, {},
                       matrixOf(folder, samplePath("denoiser-cured"), samplePath(capture)).parent_path());
        };
        record("denoiser-cured", "aaa");
        record("denoiser-cured", "bbb");
        QCOMPARE(run("history h", {}, folder.path()).status, 0);
        VERIFY_CONTAINS(record("denoiser", "ccc").out, "It got slower at ccc");
        record("denoiser", "ddd");
        const auto said = run("history h --json", {}, folder.path());
        QCOMPARE(said.status, 1);
        const JsonDocument document(said.out);
        const Json regression = document.root()["series"].items().at(0)["regressions"].items().at(0);
        QVERIFY(regression["kind"].text() == "time" && regression["commit"].text() == "ccc");
        QCOMPARE(regression["module"].text(), "conv2");
    }

    void aDamagedResultIsNamedAndTheRestIsRead() {
        const TempFolder folder(dataPath("gate/history-version-1"));
        const std::string whole = contentOf(filesIn(folder.path()).at(0));
        folder.write("cut.json", whole.substr(0, whole.size() / 2));
        folder.write("newer.json", replaced(whole, "\"version\": 1", "\"version\": 2"));
        folder.write("local.json", replaced(whole, "Z\",", "+05:30\","));
        const auto said = run("history", folder.path());
        QCOMPARE(said.status, 2);
        for (const char* part : {"less accurate at bbb", "cut.json: line", "local.json: its date is not in UTC",
                                 "newer.json: it has version 2"})
            VERIFY_CONTAINS(said.out, part);
        QCOMPARE(run("history", TempFolder().path()).status, 2);
    }
};

ETSCOPE_TEST(TestHistory)
#include "test_history.moc"
