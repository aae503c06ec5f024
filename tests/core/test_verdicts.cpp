#include <QTest>

#include "core/formats/executorch/bundle.h"
#include "core/quant/quant.h"
#include "core/report/json_report.h"
#include "core/report/save_tensors.h"
#include "core/report/text_report.h"
#include "tests/support/cases.h"
#include "tests/support/command.h"
#include "tests/support/seeded.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"

using namespace etscope;
using namespace etscope::test;

namespace {

Diagnosis verifiedAt(const Path& capture, const CompareOptions& options = {}) {
    return analyse({Comparison::Kind::Bundled, {}, {capture}, options}).diagnosis;
}

Diagnosis verifiedCase(const QString& name, const CompareOptions& options = {}) {
    return verifiedAt(caseRequest(name).path, options);
}

/// "clear clear fault clear clear".
QString statusesOf(const Diagnosis& diagnosis) {
    QStringList words;
    for (const StageCheck& check : diagnosis.stages) words << QString::fromStdString(std::string(nameOf(check.status)));
    return words.join(' ');
}

bool passesByDefault(const Tensor& reference, const Tensor& target) {
    TensorPair pair{reference, target};
    pair.measure({});
    return pair.diff.passes();
}

}  // namespace

class TestVerdicts : public QObject {
    Q_OBJECT

private slots:

    void theVerdictDoesNotDependOnAnOutputsSize() {
        Seeded random(25);
        for (int trial = 0; trial < 100; ++trial) {
            const double size = std::pow(10.0, -12 * random.uniform());
            std::vector<double> right(64);
            std::vector<double> close(right.size());
            std::vector<double> garbage(right.size());
            for (std::size_t i = 0; i < right.size(); ++i) {
                right[i] = size * random.normal();
                close[i] = right[i] + size * 1e-5 * random.normal();
                garbage[i] = right[i] + size * 0.1 * random.normal();
            }
            const auto tensorOf = [](const std::vector<double>& values) {
                return tensorWith(DType::Float32, {64}, values);
            };
            VERIFY_THAT(passesByDefault(tensorOf(right), tensorOf(close)), "at {}", size);
            VERIFY_THAT(!passesByDefault(tensorOf(right), tensorOf(garbage)), "at {}", size);
        }
        for (const Preset preset : {Preset::Auto, Preset::Quantised})
            QCOMPARE(verifiedCase("defaults/tiny-output", {.tolerance = {preset}}).reason, Reason::Fault);
        QCOMPARE(verifiedCase("defaults/tiny-output", {.tolerance = {Preset::Backend}}).verdict(), Verdict::Pass);
    }

    void integersWithNoScaleMustBeEqual() {
        Seeded random(26);
        for (const DType dtype : {DType::Int16, DType::Int32, DType::Int64}) {
            const auto id = static_cast<double>(random.between(2000, 30000));
            QVERIFY(passesByDefault(tensorWith(dtype, {1}, {id}), tensorWith(DType::Int64, {1}, {id})));
            QVERIFY(!passesByDefault(tensorWith(dtype, {1}, {id}), tensorWith(dtype, {1}, {id + 1})));
            QVERIFY(!passesByDefault(tensorWith(dtype, {1}, {id}), tensorWith(DType::Float32, {1}, {id + 1})));
        }
        QCOMPARE(verifiedCase("defaults/integer-output").verdict(), Verdict::Fail);
        // A limit for elements that is given alone overrides the backend preset.
        QCOMPARE(verifiedCase("defaults/integer-output", {.tolerance = {.atol = 0.001}}).verdict(), Verdict::Pass);
    }

    void aRuleWithAToleranceKeepsTheDefaultsStrictness() {
        MatrixFile file;
        file.rules.push_back({.action = Rule::Action::Tolerance, .reason = "a little wider", .atol = 0.002});
        for (const char* name : {"defaults/integer-output", "defaults/all-nan"})
            QCOMPARE(analyse({.target = caseRequest(name)}, {.rules = &file}).diagnosis.ruling.verdict,
                     CellVerdict::Fail);
    }

    void whatFloat32LeavesOfZeroIsNoLoss() {
        const Diagnosis result = verifiedCase("defaults/residue");
        QVERIFY(result.worstSnr() < 0);
        QCOMPARE(result.reason, Reason::Noise);
        QVERIFY(!result.outputsFail());
    }

    void anUnsoundReferenceIsNamedAndExcusesNothing() {
        const Diagnosis result = comparedCases("quant/int8-e", "quant/int8");
        QCOMPARE(result.reason, Reason::ErrorFound);
        VERIFY_CONTAINS(headline(result), "The reference has an unsound quantiser, at stages.2.act1");
    }

    void otherWeightsAreNotBlamedOnTheirQuantiser() {
        const Diagnosis result = comparedCases("defaults/other-weights-float", "defaults/other-weights-int8");
        QCOMPARE(result.suspects.at(0).cause.kind, CauseKind::Weights);
        QCOMPARE(result.suspects[0].stage, Stage::Export);
    }

    void roundingPassesAndItsPrecisionIsNamed_data() {
        QTest::addColumn<QString>("reference");
        QTest::addColumn<QString>("target");
        QTest::addColumn<QString>("precision");
        const auto add = [](const char* name, const char* reference, const char* target, const char* precision) {
            QTest::newRow(name) << reference << target << precision;
        };
        add("half", "runs/cnn-fp32", "runs/cnn-fp16", "rounding to float16");
        add("half as the reference", "runs/cnn-fp16", "runs/cnn-fp32", "rounding to float16");
        add("half inside a backend", "runs/cnn-fp32", "runs/cnn-vulkan-fp16", "rounding to float16");
        add("bundled", "", "runs/gpt-bf16", "rounding to bfloat16");
        add("int8", "cases/quant/float", "cases/quant/int8", "8-bit quantisation");
        add("first layer", "cases/defaults/fp16-first-layer/pytorch.safetensors", "cases/defaults/fp16-first-layer",
            "rounding to float16");
        add("one program on two processors", "cases/defaults/aarch64-fp16-sums/x86",
            "cases/defaults/aarch64-fp16-sums/arm", "rounding to float16");
    }
    void roundingPassesAndItsPrecisionIsNamed() {
        QFETCH(QString, reference);
        QFETCH(QString, target);
        QFETCH(QString, precision);
        Setup setup{.target = {dataPath(target.toStdString())}};
        if (!reference.isEmpty()) {
            setup.kind = Comparison::Kind::Captures;
            setup.reference = CaptureRequest{dataPath(reference.toStdString())};
        }
        const Analysis lenient = analyse(setup);
        QCOMPARE(lenient.diagnosis.reason, Reason::Noise);
        QCOMPARE(suspectsOf(lenient.diagnosis), "");
        QVERIFY(std::ranges::none_of(lenient.diagnosis.runs, &RunPair::fails));
        VERIFY_CONTAINS(headline(lenient.diagnosis), precision.toStdString());
        setup.options.tolerance.preset = Preset::Backend;
        QCOMPARE(analyse(setup, {.previous = &lenient}).diagnosis.reason, Reason::StrictLimits);
    }

    void lookingInsideAPartitionDoesNotChangeWhatReplayAllows() {
        for (const char* name : {"defaults/fp16-first-layer", "defaults/fp16-permute"}) {
            const Diagnosis compared = comparedCases(QString(name) + "/pytorch.safetensors", name);
            QVERIFY(!compared.innerOps.empty() && !compared.partitions().empty());
            for (const PartitionCheck& check : compared.partitions()) QVERIFY(check.agrees != false);
        }
    }

    void aPermuteInFloat16IsNotBlamed() {
        QCOMPARE(suspectsOf(comparedCases("defaults/fp16-permute/pytorch.safetensors", "defaults/fp16-permute")), "");
    }

    void aSmallDifferenceThatNoiseDoesNotExplainFails() {
        for (const char* name : {"cnn-fp32", "cnn-vulkan-fp16"}) {
            // Expected outputs that are 6% larger, as another checkpoint's might be: every op is right, at 25 dB.
            const StudyHandle healthy = study(name);
            const Diagnosis result = verify(altered(name, "model.bpte", [&](std::string& bytes) {
                rewrite(bytes, healthy->testCase(RunId(0))->expected[0].tensor,
                        [](std::int64_t, double value) { return 1.06 * value; });
            }));
            QVERIFY(result.worstSnr() > leastSnr);
            QCOMPARE(result.reason, Reason::Unexplained);
            QCOMPARE(statusesOf(result), "clear fault clear clear clear");
        }
    }

    void aLargeLossNeverPassesAndListsTheCostliest() {
        for (const Preset preset : {Preset::Auto, Preset::Quantised}) {
            const Diagnosis result = compare(study("cnn-fp32"), study("cnn-int8"), {.tolerance = {preset}});
            QCOMPARE(result.reason, Reason::LargeLoss);
            VERIFY_CONTAINS(headline(result), "The costliest are block1.project (weights)");
        }
        // Its bundled outputs are those of the quantised model, so only a simulation shows the loss.
        QCOMPARE(verifiedCase("defaults/ruined-int8").verdict(), Verdict::Pass);
        const Diagnosis checked = verifiedCase("defaults/ruined-int8", {.thorough = true});
        QCOMPARE(checked.reason, Reason::Fault);
        QVERIFY(isOneOf(sourceOf(*checked.target->capture, checked.suspects[0].op)->module, "stem act"));
        QCOMPARE(run("quant %cases/defaults/ruined-int8").status, 1);
    }

    void noLimitIsSuggestedThatWouldPassAFault() {
        const auto suggests = [](const Diagnosis& diagnosis) {
            return contains(diagnosisText(diagnosis, true), "would pass");
        };
        const CompareOptions strict{.tolerance = {Preset::Backend}};
        QVERIFY(suggests(compare(study("cnn-fp32"), study("cnn-fp16"), strict)));
        QVERIFY(!suggests(compare(study("cnn-fp32"), study("01"), strict)));
        QVERIFY(!suggests(comparedCases("quant/int8", "quant/int8-c")));
        QVERIFY(!suggests(compare(study("cnn-fp32"), study("cnn-int8"), strict)));
    }

    void whatCannotBeCheckedHasNoVerdict() {
        const Diagnosis unread = verify(opaque("cnn-vulkan-fp16"));
        QCOMPARE(unread.reason, Reason::TooLittleJudged);
        VERIFY_CONTAINS(headline(unread), "Put the ETRecord");
        QCOMPARE(verify(opaque("cnn-xnnpack")).verdict(), Verdict::Pass);
        QCOMPARE(verify(opaque("cnn-xnnpack"), {.thorough = true}).reason, Reason::TooLittleJudged);
        const TempFolder folder(dataPath("cases/defaults/cut-record"));
        QCOMPARE(run("replay", folder.path()).status, 1);
        folder.write("model.bpte", withGraphsHidden(contentOf(folder / "model.bpte")));
        QCOMPARE(run("replay", folder.path()).status, 2);
        QCOMPARE(run("replay --min-judged 0", folder.path()).status, 0);
    }

    void aSimulationThatMissesGivesNoPass() {
        const TempFolder folder(dataPath("cases/defaults/stale-record"));
        folder.write("model.bpte", withGraphsHidden(contentOf(folder / "model.bpte")));
        QCOMPARE(JsonDocument(run("quant --json", folder.path()).out).root()["reason"].text(), "simulation-misses");
        QCOMPARE(json("quant %cases/quant/int8-d %cases/quant/int8").root()["reason"].text(), "simulation-misses");
    }

    void nanOnBothSidesIsSaidAndDoesNotPass() {
        QCOMPARE(verifiedCase("defaults/all-nan").reason, Reason::ErrorFound);
        VERIFY_CONTAINS(headline(verifiedCase("defaults/all-nan", {.tolerance = {Preset::Backend}})), "all NaN");
        const TempFolder folder;
        saveTensor(folder / "nan.npy", tensorWith(DType::Float32, {2}, {NAN, NAN}));
        QCOMPARE(run("compare nan.npy nan.npy", {}, folder.path()).status, 2);
        // Among other values, and in the reference too, they are the model's own.
        const Diagnosis shared = verify(study("oddities"));
        QCOMPARE(shared.verdict(), Verdict::Pass);
        QCOMPARE(findingOf(shared.allFindings, FindingCode::NonFinite).severity, Severity::Warning);
    }

    void aLaterRunOfTheSameInputIsJudged() {
        const Diagnosis result = comparedCases("defaults/later-run/pytorch.safetensors", "defaults/later-run/target");
        QCOMPARE(std::ssize(result.runs), 3);
        QCOMPARE(result.firstBadRun(), 2);
        // Runs of other inputs have no partner.
        QCOMPARE(std::ssize(compare(study("cnn-fp32-one-case"), study("cnn-fp32")).unpairedRuns[Target]), 2);
    }

    void outputsWithinThePlainLimitsAreNotLookedInto() {
        const Diagnosis result = verify(study("cnn-xnnpack"));
        QCOMPARE(result.reason, Reason::WithinLimits);
        QVERIFY(!result.evidence->kernels.looked() && !result.evidence->noise.looked());
        QCOMPARE(result.stage(Stage::Kernel).status, StageCheck::Status::NotChecked);
    }

    void checkNamesTheStage_data() {
        QTest::addColumn<QString>("name");
        QTest::addColumn<QString>("statuses");
        const auto add = [](const char* name, const char* statuses) { QTest::newRow(name) << name << statuses; };
        add("quant/int8", "clear clear clear clear clear");
        add("llm/bug-position", "fault not-checked clear clear clear");
        add("reports/state-start", "clear fault clear clear clear");
        add("quant/int8-a", "clear clear fault clear clear");
        add("reports/cond-overwrite", "clear not-checked clear fault clear");
        add("inside/vulkan-div-trunc", "clear not-checked clear clear fault");
    }
    void checkNamesTheStage() {
        QFETCH(QString, name);
        QFETCH(QString, statuses);
        const Diagnosis result = verifiedCase(name, {.thorough = true});
        QCOMPARE(statusesOf(result), statuses);
        QCOMPARE(result.verdict(), statuses.contains("fault") ? Verdict::Fail : Verdict::Pass);
    }

    void aProgramWithNoDumpShowsItsQuantisersButNeverPasses() {
        for (const auto& [name, status] : {std::pair("quant/int8-a", 1), std::pair("quant/int8", 2)}) {
            const TempFolder folder(caseRequest(name).path);
            folder.remove("etdump.etdp");
            folder.remove("debug_output.bin");
            const Result result = run("check", folder.path());
            QCOMPARE(result.status, status);
            VERIFY_CONTAINS(result.out, "Nothing was run on a device");
        }
    }

    void aCureIsData() {
        const JsonDocument answer = json("check %cases/quant/int8-a");
        const Json cure = answer.root()["suspects"].items()[0]["cures"].items()[0];
        QCOMPARE(cure["action"].text(), "set-range");
        QCOMPARE(cure["range"].items().size(), 2U);
        QVERIFY(cure["gain_db"].number() > 30);
    }

    void theSameEvidenceGivesTheSameDiagnosis() {
        const Diagnosis first = compare(study("cnn-fp32"), study("cnn-fp16"));
        const Diagnosis again = diagnose(withTolerance(first, {}), first.evidence);
        QCOMPARE(diagnosisJson(again), diagnosisJson(first));
    }

    void whatTheBudgetLeavesOutIsSaid() {
        const Diagnosis ample = verifiedCase("quant/int8", {.thorough = true});
        const Diagnosis tight = verifiedCase("quant/int8", {.thorough = true, .budget = Budget(1, 1)});
        QCOMPARE(countOf(ample.allFindings, FindingCode::OverBudget), 0);
        // Every input counts for the quantisers, unless each step must follow the one before it.
        QCOMPARE(tight.quantisation()->runs, 4);
        VERIFY_CONTAINS(run("quant &story-4bit --max-work 1e-9").out, "Only 1 of its");
        QCOMPARE(tight.coverage().work, 1.0);
        VERIFY_CONTAINS(run("replay %cases/inside/vulkan-gelu --max-work 1e-9").out, "over-budget");
        QCOMPARE(run("check @cnn-fp32 --max-memory 0").status, 2);
    }
};

ETSCOPE_TEST(TestVerdicts)
#include "test_verdicts.moc"
