#include <etscope/etscope.h>

#include <QTest>
#include <stdexcept>

using namespace etscope;

class TestApi : public QObject {
    Q_OBJECT

    const std::filesystem::path good = ETSCOPE_SAMPLE "/cpu-fp32";
    const std::filesystem::path faulty = ETSCOPE_SAMPLE "/device-fp16";

private slots:
    void eachCheckNamesTheSuspect() {
        for (const CheckResult& result :
             {compareCaptures(good, faulty), replayCapture(faulty), verifyCapture(faulty), checkCapture(faulty)}) {
            QVERIFY(!result.passed);
            QCOMPARE(result.suspects.at(0).instruction, 4);
            QCOMPARE(result.suspects.at(0).cause, "channel");
            QCOMPARE(result.suspects.at(0).stage, "kernel");
            QVERIFY(result.summary.find("block1.depthwise") != std::string::npos);
            QVERIFY(result.json.find("\"suspects\"") != std::string::npos);
        }
    }

    void tolerancesDecideTheVerdict() {
        QVERIFY(verifyCapture(good).passed);
        QVERIFY(!verifyCapture(faulty).passed);
        QVERIFY(verifyCapture(faulty, {.atol = 1}).passed);
        QVERIFY(compareCaptures(good, faulty, {.rtol = 0.5}).passed);
    }

    void unusableInputThrows() {
        QVERIFY_THROWS_EXCEPTION(std::runtime_error, compareCaptures(good, good / "absent"));
        QVERIFY_THROWS_EXCEPTION(std::runtime_error, verifyCapture(good, {.atol = -1}));
    }
};

QTEST_APPLESS_MAIN(TestApi)
#include "test_api.moc"
