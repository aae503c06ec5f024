#include <QTest>

#include "core/report/text_report.h"
#include "tests/support/cases.h"
#include "tests/support/command.h"
#include "tests/support/suite.h"

using namespace etscope;
using namespace etscope::test;

class TestBugs : public QObject {
    Q_OBJECT

private slots:

    void aRealBugIsNamedWithItsCause_data() {
        QTest::addColumn<QString>("name");
        QTest::addColumn<QString>("suspect");
        for (const auto& [name, suspect] : {std::pair("kernels/int-floor", "2 variant"),
                                            {"kernels/int-remainder", "1 variant"},
                                            {"kernels/first-op-wrong", "0 variant"},
                                            {"kernels/nearest-scale", "1 variant"},
                                            {"kernels/xnnpack-rsqrt-zero", "0 variant"},
                                            {"kernels/xnnpack-half-sqrt-negative", "0 variant"},
                                            {"reports/last-scatter", "1 layout"},
                                            {"kernels/nhwc-flip", "1 layout"},
                                            {"kernels/nhwc-gather", "2 layout"},
                                            {"reports/last-flip", "1 layout"},
                                            {"reports/inner-scatter", "3 layout"},
                                            {"kernels/bf16-scatter-add", "1 unstable"},
                                            {"kernels/group-norm-offset", "2 unstable"},
                                            {"reports/group-norm-nan", "1 unstable"},
                                            {"reports/bf16-pool", "1 unstable"},
                                            {"reports/cond-overwrite", "16 overwritten"}})
            QTest::newRow(name) << name << suspect;
    }
    void aRealBugIsNamedWithItsCause() {
        QFETCH(QString, name);
        QFETCH(QString, suspect);
        QCOMPARE(suspectsOf(replayedCase(name)), suspect);
    }

    void aTapThatHoldsANaNDoesNotPass() {
        const Diagnosis result = replayedCase("users/sqrt-inf-tapped");
        QCOMPARE(result.verdict(), Verdict::Fail);
        VERIFY_CONTAINS(headline(result), "distance (sqrt, models.py:79): it gives NaN for infinity");
    }

    void anInputThatOnlyTheWrongOpReadsIsVouchedForByTheOthers() {
        const Diagnosis result = replayedCase("reports/pool-gradient");
        QCOMPARE(std::ssize(result.suspects), 1);
        QCOMPARE(instructionOf(result.target, result.suspects[0].op), 5);
    }

    void healthyEdgeCasesAreJudgedAndPass_data() {
        QTest::addColumn<QString>("name");
        for (const char* name :
             {"bilinear-same-size", "cast-inf-to-int", "compare-0d", "compare-out-of-range", "floor-div-inf", "int-sin",
              "int-prod-wrap", "nhwc-input", "sum-dtype", "tensor-ops", "masks-and-scalars"})
            QTest::newRow(name) << QString("kernels/") + name;
        QTest::newRow("dynamic-view") << "reports/dynamic-view";
    }
    void healthyEdgeCasesAreJudgedAndPass() {
        QFETCH(QString, name);
        const Diagnosis result = replayedCase(name);
        QCOMPARE(suspectsOf(result), "");
        // The input of that one is not known, and its first op does much of the work.
        QCOMPARE(result.reason, name == "reports/dynamic-view" ? Reason::TooLittleJudged : Reason::NoFault);
    }

    void aWeightInAnotherOrderIsALayoutFault() {
        QCOMPARE(suspectsOf(comparedCases("reports/constant-view/pytorch.safetensors", "reports/constant-view")),
                 "0 layout");
    }

    void inputsThatTheBundlerMadeContiguousAreNotDifferentInputs() {
        const Diagnosis result = comparedCases("reports/last-flip/pytorch.safetensors", "reports/last-flip");
        QCOMPARE(suspectsOf(result), "1 layout");
        QCOMPARE(countOf(findingsOf(result), FindingCode::DifferentInputs), 0);
    }

    void aBufferWithNoFirstValueIsNamedWithItsPass() {
        const Diagnosis result = analyse({Comparison::Kind::Bundled, {}, caseRequest("reports/state-start")}).diagnosis;
        VERIFY_CONTAINS(findingOf(findingsOf(result), FindingCode::UninitialisedState).fix,
                        "InitializedMutableBufferPass");
        QCOMPARE(countOf(checkHealth(*study("kv-cache")).findings, FindingCode::UninitialisedState), 0);
    }

    void littleWorkGivesNoPassUnlessThatIsAskedFor() {
        const StudyHandle unread = opaque("cnn-xnnpack");
        const Diagnosis result = replay(unread);
        QCOMPARE(result.verdict(), Verdict::NothingCompared);
        QVERIFY(result.coverage().work > 0 && result.coverage().isPartial());
        VERIFY_CONTAINS(diagnosisText(result, false), "PARTLY CHECKED");
        VERIFY_CONTAINS(headline(result), "ETRecord");
        VERIFY_CONTAINS(result.shortfall, "a pass needs 90%");
        QCOMPARE(replay(unread, {.minJudged = 0}).verdict(), Verdict::Pass);
        const Diagnosis whole = replay(study("cnn-xnnpack"), {.minJudged = 1});
        QCOMPARE(whole.coverage().work, 1.0);
        QCOMPARE(whole.verdict(), Verdict::Pass);
    }

    void dataThatIsCutShortIsNoPass() { QCOMPARE(run("replay %cases/files/replay-short-buffer").status, 2); }

    void aRunThatStoppedFailsWithoutAPartner() {
        const Diagnosis result = comparedCases("files/unpaired-stopped-run/ref", "files/unpaired-stopped-run/target");
        QCOMPARE(result.verdict(), Verdict::Fail);
        QVERIFY(findingOf(findingsOf(result), FindingCode::IncompleteRun).side == Target);
    }

    void aFailureWithNoSuspectSaysHowTheErrorGrows() {
        VERIFY_CONTAINS(headline(compare(study("cnn-int8"), study("cnn-fp32"))), "No op stands out");
        VERIFY_CONTAINS(headline(compare(study("cnn-fp32"), opaque("cnn-xnnpack-int8"))), "nothing is known inside");
        VERIFY_CONTAINS(headline(compare(study("gpt-fp32"), study("gpt-tanh-gelu"))), "Though within the tolerance");
    }
};

ETSCOPE_TEST(TestBugs)
#include "test_bugs.moc"
