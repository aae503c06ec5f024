#include <QTest>
#include <sstream>
#include "core/capture/arm_test.h"
#include "core/formats/tensors/npy.h"
#include "core/report/wording.h"
#include "tests/support/answers.h"
#include "tests/support/command.h"
#include "tests/support/expect.h"
#include "tests/support/serial_log.h"
#include "tests/support/suite.h"
#include "tests/support/zip_builder.h"

using namespace etscope;
using namespace etscope::test;

namespace {

Diagnosis compared(const CaptureRequest& reference, const CaptureRequest& target,
                   const TolerancePolicy& tolerance = {}) {
    return compare(openSide(reference, target.path), openSide(target, reference.path), {tolerance});
}

CaptureRequest loose(const std::string& name) {
    return {dataPath("tensors/" + name)};
}

std::string asNpy(const Tensor& tensor) {
    std::ostringstream out;
    writeNpy(out, tensor);
    return out.str();
}

bool sameValues(const Run& a, const Run& b) {
    return !a.tensors.empty() && std::ranges::equal(a.tensors, b.tensors, identical) &&
           std::ranges::equal(a.outputs, b.outputs, identical);
}

bool sameValues(const Capture& a, const Capture& b) {
    return std::ranges::equal(a.runs, b.runs, [](const Run& x, const Run& y) { return sameValues(x, y); });
}

}  // namespace

class TestSides : public QObject {
    Q_OBJECT

private slots:
    void everyTensorFormatIsASide() {
        for (const auto& [reference, target] : {std::pair("ref.npy", "out.npy"),
                                                {"ref.npy", "out.pt"},
                                                {"ref.npy", "out.bin"},
                                                {"ref.npz", "out.npz"},
                                                {"ref.npz", "out.safetensors"},
                                                {"ref.npz", "out-legacy.pt"},
                                                {"ref.npy", "out.pickle"}}) {
            const Diagnosis result = compared(loose(reference), loose(target));
            const TensorPair& pair = result.runs.at(0).outputs.back().tensors;  // ref.npz holds b, then a
            VERIFY_THAT(result.verdict() == Verdict::Fail && pair.diff.mismatches == 1 && pair.diff.maxAbs == 0.5 &&
                            unravel(pair.diff.maxAbsAt, pair.target.shape()) == Shape({0, 1, 2, 3}),
                        "{}: {}", target, diffSentence(pair));
        }
        VERIFY_CONTAINS(findingOf(loadCapture(loose("out.npz"))->findings, FindingCode::LeftOut).message,
                        "not compared: notes");
        const JsonDocument result = json("compare %tensors/ref.npy %tensors/out.npy");
        const Json op = result.root()["ops"].items().at(0);
        QVERIFY(op["reference"].isNull() && op["target"].isNull() &&
                op["tensors"].items().at(0)["max_abs"].number() == 0.5);
    }

    void aTensorThatTheTargetLacksFailsIt() {
        const TempFolder folder;
        const Path renamed =
            folder.write("out.safetensors", replaced(contentOf(dataPath("tensors/out.safetensors")), "\"a\"", "\"c\""));
        const Diagnosis result = compared(loose("ref.npz"), {renamed});
        QCOMPARE(headline(result), "The target lacks a.");
        QCOMPARE(result.verdict(), Verdict::Fail);
    }

    void rawBytesGetTheirLayoutFromFlagsOrTheProgram() {
        QCOMPARE(run("compare %tensors/out.npy %tensors/out.bin --dtype float32 --shape 1,4,5,6").status, 0);
        VERIFY_CONTAINS(run("compare %tensors/out.npy %tensors/out.bin --dtype float32 --shape 7x7").err,
                        "480 bytes where float32[7, 7] needs 196");
        VERIFY_CONTAINS(run("info %tensors/out.bin").err, "--dtype and --shape");
        const TempFolder folder;
        const Path raw = folder.write("out-1.bin", asText(study("cnn-fp32")->capture->runs[0].outputs[1].bytes()));
        const Diagnosis result = compared({capturePath("cnn-fp32")}, {raw});
        QCOMPARE(result.verdict(), Verdict::Pass);
        QCOMPARE(countOf(findingsOf(result), FindingCode::LayoutGuessed) +
                     countOf(findingsOf(result), FindingCode::OneOutput),
                 2);
    }

    void rawBytesAreRowMajorHoweverTheOtherSideIsStored() {
        const TempFolder a, b;
        const Tensor columns = Tensor::owning(DType::Float32, {2, 3}, std::vector<float>{0, 3, 1, 4, 2, 5});
        const Tensor rows = Tensor::owning(DType::Float32, {2, 3}, std::vector<float>{0, 1, 2, 3, 4, 5});
        QCOMPARE(compared({a.write("ref.npy", replaced(asNpy(columns), "False", "True "))},
                          {b.write("out.bin", asText(rows.bytes()))})
                     .verdict(),
                 Verdict::Pass);
    }

    void tensorsThatShareNoNamesPairAsTheyWereSaved() {
        const TempFolder folder;
        const std::string first = asNpy(Tensor::owning(DType::Float32, {1}, std::vector<float>{1}));
        const std::string second = asNpy(Tensor::owning(DType::Float32, {1}, std::vector<float>{7}));
        const Diagnosis result =
            compared({folder.write("ref.npz", zipOf({{"logits.npy", first}, {"hidden.npy", second}}))},
                     {folder.write("out.npz", zipOf({{"arr_1.npy", second}, {"arr_0.npy", first}}))});
        QCOMPARE(result.verdict(), Verdict::Pass);
        VERIFY_CONTAINS(findingOf(result.findings, FindingCode::PairedByOrder).message, "logits with arr_0");
    }

    void aRecordStandsForItsReferenceOutputs() {
        const Diagnosis result = compared(loose("outputs.etrecord"), {capturePath("small")});
        QCOMPARE(result.runs.size(), 2U);
        QCOMPARE(result.verdict(), Verdict::Pass);
    }

    void pyTorchIsAReferenceOpByOp() {
        const StudyHandle eager = openStudy(loose("small.safetensors"));
        const Diagnosis sound = compare(eager, study("small"));
        QVERIFY(sound.verdict() == Verdict::Pass && sound.ops.size() == 7 && sound.suspects.empty() &&
                sound.times.empty());
        QCOMPARE(replay(eager).coverage().replayed, 7);
        const Run& first = sound.target->capture->runs[0];
        const StudyHandle broken = altered("small", "debug_output.bin", [&](std::string& bytes) {
            rewrite(bytes, first.outputsOf(first.steps[2])[0], [](std::int64_t, double value) { return 1.5 * value; });
        });
        QVERIFY(suspectsOf(compare(eager, broken)).contains("2 scale"));
        const TempFolder folder;
        VERIFY_FAILS(loadCapture({folder.write("new", replaced(contentOf(dataPath("tensors/small.safetensors")),
                                                               "\"version\":\"1\"", "\"version\":\"3\""))}),
                     "it has version 3");
    }

    void aFailedArmTestIsAComparison() {
        const ArmTest test = findArmTest({dataPath("arm/failed-test")}).value();
        const TensorPair pair = compared(test.reference, test.target, test.tolerance).runs[0].outputs[0].tensors;
        QVERIFY(pair.diff.mismatches > 0 && pair.diff.tolerance.atol == 0 &&
                std::abs(pair.diff.maxAbs / pair.step - 1) < 1e-4);
        QCOMPARE(run("compare %arm/failed-test").status, 1);
        QCOMPARE(run("compare %arm/failed-test --qtol 1 --atol 1e-5").status, 0);
        QCOMPARE(findArmTest({dataPath("arm/failed-test")}, {}, true)->reference.path, test.target.path);
        QCOMPARE(run("compare @cnn-fp32").status, 2);
    }

    void aFailedArmTestTakesOnlyItsOwnPartOfALog() {
        const TempFolder folder(dataPath("arm/failed-test"));
        const std::string own = contentOf(folder / "test.log");
        const std::string loose = replaced(own, "atol=0, rtol=0, qtol=0", "atol=0.001, rtol=0, qtol=1");
        const std::string other = replaced(loose, "'.'", "'/ci/other'");
        folder.write("test.log", replaced(own, "'.'", "'/ci/" + folder.path().filename().string() + "/'") + other);
        QCOMPARE(findArmTest({folder.path()})->tolerance.qtol, 0);
        folder.write("test.log", own + other);
        QVERIFY(!findArmTest({folder.path()})->target.tensors.scale);
        folder.write("test.log", loose + other);
        QCOMPARE(run("compare", folder.path()).status, 0);
        QCOMPARE(run("compare --qtol 0", folder.path()).status, 1);
        const Result swapped = run("compare --swapped", folder.path());
        QVERIFY(swapped.status == 0 && !contains(swapped.out, "No log gives"));
    }

    void theFolderOf2024HasAQuantisedResultInNhwc() {
        const TempFolder folder;
        folder.write("torch_ref_output.pt", contentOf(dataPath("tensors/out.pt")));
        const Tensor real = loadCapture(loose("out.npy"))->runs[0].outputs[0].restrided({1, 5, 6, 4}, {120, 6, 1, 30});
        std::vector<std::int8_t> stored;
        for (const double value : real.values()) stored.push_back(static_cast<std::int8_t>(8 * value - 100));
        ++stored[5];
        folder.write("ref-add.npy", asNpy(Tensor::owning(DType::Int8, real.shape(), stored)));
        QCOMPARE(findingOf(loadCapture(findArmTest({folder.path()})->target)->findings, FindingCode::ArmTest).severity,
                 Severity::Warning);
        folder.write("test.log",
                     "=TOSA debug info=\r\nself.qp_input=[QuantizationParams(node_name=x, zp=1, scale=9.0)]\r\n"
                     "self.qp_output=QuantizationParams(node_name=add, zp=-100, scale=0.125)\r\natol=0.001, "
                     "rtol=0.001, qtol=1\r\n");
        const ArmTest test = findArmTest({folder.path()}).value();
        const TensorDiff diff = compared(test.reference, test.target, test.tolerance).runs[0].outputs[0].tensors.diff;
        QVERIFY(diff.passes() && diff.l1 == 0.125);
    }

    void aLogIsACaptureInEveryFraming() {
        const CaptureHandle real = study("small")->capture;
        for (const auto framing : {Framing::V06, Framing::V07, Framing::V10}) {
            const TempFolder folder;
            folder.write("uart.log", replaced(serialLog(capturePath("small"), framing), "\n", "\r\n"));
            const CaptureHandle capture = loadCapture({folder.path()});
            QVERIFY(capture->timeUnit == TimeUnit::Cycles &&
                    capture->runs.at(1).duration() == real->runs[1].duration());
            QCOMPARE(sameValues(*capture, *real), framing == Framing::V10);
            QCOMPARE(capture->totals.at(3), (std::pair<std::string, std::string>("ETHOSU_PMU_NPU_IDLE", "17")));
        }
    }

    void aLogSurvivesInterleavedTextAndReportsTruncation() {
        const TempFolder folder;
        const std::string whole = serialLog(capturePath("small"), Framing::V10);
        std::string log = whole;
        log.insert(log.size() - 900, "\nwatchdog: all is \"well\"\ndone\n");
        log.insert(2001, "I [executorch:main.cpp:7] a message\n");
        const CaptureHandle capture = loadCapture(
            {folder.write("a.log", std::string("\0\xfe boot\n", 8) + log + "echo \"$(touch ran)\" | sh\n")});
        QVERIFY(sameValues(*capture, *study("small")->capture));
        QCOMPARE(countOf(capture->findings, FindingCode::InterleavedLog), 2);
        const Result cut = run("info", folder.write("a.log", whole.substr(0, whole.size() - 900)));
        QCOMPARE(cut.status, 2);
        VERIFY_CONTAINS(cut.out, "the log is cut short within the ETDump");
        VERIFY_FAILS(loadCapture({folder.write("a.log", whole.substr(0, 3000))}), "cut short");
    }

    void textWithinALineNeverShiftsALogsTensors() {
        const TempFolder folder;
        const std::string whole = serialLog(capturePath("small"), Framing::V10);
        const StudyHandle small = study("small");
        const Run& real = small->capture->runs[0];
        for (std::size_t at = 2000; at < 2004; ++at) {
            const auto with = [&](const char* text) {
                return loadCapture({folder.write("a.log", std::string(whole).insert(at, text))});
            };
            QVERIFY(sameValues(with("Info: /OSCI/SystemC: tick\n")->runs.at(0), real));
            for (const char* text : {"watchdog: barks\n", "\nabcde: b\nI [executorch:a.cpp:1] c\nA"}) {
                const CaptureHandle capture = with(text);
                VERIFY_CONTAINS(findingOf(capture->findings, FindingCode::InterleavedLog).message,
                                "cannot be told from it");
                const SpillVector<Tensor>& tensors = capture->runs.at(0).tensors;
                QVERIFY(tensors.front().hasData() && !tensors.back().hasData());
                QVERIFY(std::ranges::equal(tensors, real.tensors, [](const Tensor& a, const Tensor& b) {
                    return !a.hasData() || identical(a, b);
                }));
            }
        }
    }

    void recoversWhatAStockRuntimeDamaged() {
        const CaptureHandle patched = study("cnn-fp16")->capture;
        const CaptureHandle recovered = study("cnn-fp16-stock")->capture;
        QVERIFY(recovered->recovered && !recovered->damage() && recovered->loads.size() == 1);
        QVERIFY(recovered->runs.size() == 1 && sameValues(recovered->runs[0], patched->runs[0]));
        QCOMPARE(recovered->runs[0].events.size(), patched->runs[0].events.size());
        // These have aligned buffers with room to spare, and their dumps fail the verifier.
        for (const char* name : {"small-fp16-portable", "small-fp16-xnnpack"}) {
            const Diagnosis result = compare(study("small"), study(name));
            VERIFY_CONTAINS(headline(result), "matches in 2 runs. Values are recovered");
            QVERIFY(!result.ops.empty() &&
                    std::ranges::all_of(result.ops, [](const OpPair& op) { return op.relativeError() < 0.01; }));
        }
        QCOMPARE(verify(study("oddities-stock")).runs.at(0).outputs.size(), 13U);
    }

    void refusesToRecoverWhereSizesDoNotAddUp() {
        for (const int change : {0, 1, 2}) {
            const TempFolder folder(capturePath("cnn-fp16-stock"));
            const std::string buffer = contentOf(folder / "debug_output.bin");
            if (change == 0) {
                folder.remove("model.bpte");
            } else {
                folder.write("debug_output.bin", change == 1 ? buffer.substr(2) : "ab" + buffer);
            }
            const CaptureHandle capture = loadCapture({folder.path()});
            VERIFY_CONTAINS(findingOf(capture->findings, FindingCode::NotRecovered).message,
                            change == 0 ? "only the program" : "do not add up");
            QVERIFY(capture->runs.size() == 1 && capture->runs[0].duration() > 0 && !capture->runs[0].hasValues());
            QCOMPARE(run("compare @cnn-fp32", folder.path()).status, 2);
        }
    }

    void otherDamageIsNotTakenForTheRuntimes() {
        const TempFolder folder(capturePath("cnn-fp32"));
        folder.write("etdump.etdp", contentOf(folder / "etdump.etdp").replace(4, 4, "\xff\xff\xff\x7f"));
        QVERIFY(loadCapture({folder.path()})->damage());
    }
};

ETSCOPE_TEST(TestSides)
#include "test_sides.moc"
