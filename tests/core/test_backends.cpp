#include "core/capture/compile_specs.h"
#include "core/session/workspace.h"
#include "tests/support/bare.h"
#include "tests/support/cases.h"
#include "tests/support/command.h"
#include "tests/support/dump_builder.h"
#include "tests/support/suite.h"

using namespace etscope;
using namespace etscope::test;

/// Each backend is held to its own arithmetic.
class TestBackends : public QObject {
    Q_OBJECT

    static Diagnosis replayedIn(const QString& name, FloatFormat precision) {
        CaptureRequest request = caseRequest("devices/" + name);
        request.precision = precision;
        return analyse({Comparison::Kind::Replay, {}, request}).diagnosis;
    }

private slots:
    void healthyRunsPass_data() {
        QTest::addColumn<QString>("name");
        for (const char* name :
             {"cuda-tf32", "openvino-bf16", "openvino-cnn", "qnn-int8", "qnn-tensors", "qnn-split-fp16",
              "qnn-split-8a8w", "qnn-split-16a8w", "qnn-rewritten-fp16", "qnn-rewritten-8a8w", "tosa-avg-pool",
              "tosa-deep", "tosa-gate16", "vgf-cnn", "vgf-int8"})
            QTest::newRow(name) << QString("devices/") + name;
    }
    void healthyRunsPass() {
        QFETCH(QString, name);
        const Diagnosis result = replayedCase(name);
        QCOMPARE(suspectsOf(result), "");
        QCOMPARE(result.reason, Reason::NoFault);
    }

    void aFaultDoesNotPassAsRounding_data() {
        QTest::addColumn<QString>("suspect");
        QTest::addColumn<QString>("says");
        QTest::newRow("openvino-gelu") << "0 variant"
                                       << "(gelu): it uses the tanh form";
        QTest::newRow("metal-gelu") << "0 variant"
                                    << "(gelu): it uses the tanh form";
        QTest::newRow("vgf-asin") << "0 unknown"
                                  << "in one of 3 ops";
        QTest::newRow("tosa-rescale") << "1 unknown"
                                      << "EthosUBackend";
        QTest::newRow("tosa-table-reciprocal") << "1 table"
                                               << "op (reciprocal";
        QTest::newRow("qnn-full-bias") << "0 full-bias"
                                       << "gate (convolution";
    }
    void aFaultDoesNotPassAsRounding() {
        QFETCH(QString, suspect);
        QFETCH(QString, says);
        const Diagnosis result = replayedCase(QString("devices/") + QTest::currentDataTag());
        QCOMPARE(suspectsOf(result), suspect);
        VERIFY_CONTAINS(headline(result), says.toStdString());
    }

    void precisionComesFromTheCompileSpecsOrTheBackendsDefault() {
        const auto floats = [](const char* id, const std::string& key = "", const std::string& value = "") {
            const Delegate delegate{id, {}, {{key, value}}};
            const StatedFloats stated = floatsOf(backendOf(id), &delegate);
            return fmt::format("{}{}", nameOf(stated.format), stated.assumed ? ", assumed" : "");
        };
        QCOMPARE(floats("OpenvinoBackend", "device", "CPU"), "float32");
        QCOMPARE(floats("OpenvinoBackend", "device", "GPU.1"), "float16");
        QCOMPARE(floats("OpenvinoBackend", "device", "AUTO"), "float16, assumed");
        QCOMPARE(floats("OpenvinoBackend", "inference_precision", "bf16"), "bfloat16");
        QCOMPARE(floats("CoreMLBackend"), "float16");
        QCOMPARE(floats("CoreMLBackend", "model_compute_precision", "float32"), "float32");
        QCOMPARE(floats("MPSBackend", "use_fp16", std::string(1, '\0')), "float32");
        QCOMPARE(floats("MLXBackend"), "float32");
        QCOMPARE(floats("VgfBackend"), "float32");
        QCOMPARE(floats("CudaBackend"), "tf32, assumed");
        QCOMPARE(floats("QnnBackend", "qnn_compile_spec", "no flatbuffer"), "float16, assumed");
        QCOMPARE(floats("NewBackend"), "float16, assumed");
    }

    void theHeadlineOwnsToAGuessOnlyIfTheVerdictRestsOnIt() {
        VERIFY_CONTAINS(headline(replayedCase("devices/cuda-tf32")), "It is assumed that CUDA computes in TF32");
        // This backend is unknown too, but its results are right in float32.
        QVERIFY(!contains(headline(replayedCase("devices/delegate-scratch")), "assumed"));

        const Diagnosis settled = replayedIn("cuda-tf32", FloatFormat::Tf32);
        QCOMPARE(settled.reason, Reason::NoFault);
        QVERIFY(!contains(headline(settled), "assumed"));
        QCOMPARE(replayedIn("cuda-tf32", FloatFormat::Float32).verdict(), Verdict::Fail);
        QCOMPARE(suspectsOf(replayedIn("openvino-bf16", FloatFormat::Float16)), "0 precision");
    }

    void precisionIsGivenByAFlagAMatrixOrAWorkspace() {
        QCOMPARE(run("replay %cases/devices/cuda-tf32").status, 0);
        QCOMPARE(run("replay %cases/devices/cuda-tf32 --precision float32").status, 1);
        VERIFY_CONTAINS(run("replay %cases/devices/cuda-tf32 --precision fp8").err, "bfloat16");

        const TempFolder folder;
        const auto gateWith = [&](const char* device) {
            const std::string text =
                fmt::format("reference: bundled\ndevices: {{gpu: {{{}}}}}\nmodels: {{m: {{gpu: {}}}}}\n", device,
                            caseRequest("devices/openvino-bf16").path.string());
            return run("matrix", folder.write("matrix.yaml", text)).status;
        };
        QCOMPARE(gateWith("precision: bfloat16"), 0);
        QCOMPARE(gateWith("precision: float16"), 1);

        CaptureRequest request = caseRequest("devices/cuda-tf32");
        request.precision = FloatFormat::BFloat16;
        saveWorkspace(folder / "saved.etscope", {.setup = {.target = request}});
        QVERIFY(loadWorkspace(folder / "saved.etscope").setup.target.precision == FloatFormat::BFloat16);
    }

    void qnnGetsItsQuantisersFromTheEdgeGraph() {
        for (const QString name : {"devices/qnn-split-8a8w", "devices/qnn-split-16a8w"})
            QCOMPARE(comparedCases(name + "/pytorch.safetensors", name).verdict(), Verdict::Pass);
        QVERIFY(checked(caseRequest("devices/qnn-int8")).quantisation());
    }

    void anOpThatQnnReplacesByItsEqualIsNoSuspect() {
        for (const QString name : {"devices/qnn-rewritten-fp16", "devices/qnn-rewritten-8a8w"}) {
            const Diagnosis result = comparedCases(name + "/pytorch.safetensors", name);
            QCOMPARE(suspectsOf(result), "");
            QCOMPARE(result.verdict(), Verdict::Pass);
        }
    }

    void tensorsFromInsideAPartitionPairWithTheReference() {
        const Diagnosis qnn = comparedCases("devices/qnn-tensors/pytorch.safetensors", "devices/qnn-tensors");
        const Diagnosis coreMl = comparedCases("devices/coreml-tensors/cpu", "devices/coreml-tensors/phone");
        QCOMPARE(qnn.backendTensors.size(), 12U);
        QCOMPARE(coreMl.backendTensors.size(), 4U);
        // A tensor whose axes were left in QNN's order would have about 0 dB.
        constexpr double float16Error = 0.005;
        for (const Diagnosis* result : {&qnn, &coreMl}) {
            for (const auto& pair : result->backendTensors) QVERIFY(pair.tensors.diff.relativeError() < float16Error);
        }
    }

    void weightsThatCoreMlQuantisesItselfAreNoOpsFault() {
        const Diagnosis result = checked(caseRequest("devices/coreml-int4"));
        QCOMPARE(suspectsOf(result), "");
        QCOMPARE(result.reason, Reason::TooLittleJudged);
        VERIFY_CONTAINS(headline(result), "not by a compile spec");
    }

    void theExportAloneWarnsOfACoarseTableAndOfAFullBias() {
        const auto findingsOf = [](const QString& name) {
            const TempFolder folder;
            for (const char* file : {"model.bpte", "etrecord.bin"})
                std::filesystem::copy_file(caseRequest("devices/" + name).path / file, folder / file);
            return checked({folder.path()}).allFindings;
        };
        VERIFY_CONTAINS(findingOf(findingsOf("tosa-table-reciprocal"), FindingCode::CoarseTable).message,
                        "op (reciprocal)");
        VERIFY_CONTAINS(findingOf(findingsOf("qnn-full-bias"), FindingCode::FullBias).message,
                        "1 channel of gate (convolution)");
        QCOMPARE(countOf(findingsOf("tosa-gate16"), FindingCode::CoarseTable), 0);
        QCOMPARE(countOf(findingsOf("qnn-int8"), FindingCode::FullBias), 0);
    }

    void anEthosUCountsCyclesUnlessItIsCompiledForLinux() {
        // The flag takes the place of one that is as long.
        const auto unitWith = [](const char* flag) {
            const TempFolder folder;
            const std::string program = contentOf(caseRequest("devices/tosa-rescale").path / "model.bpte");
            folder.write("model.bpte", replaced(program, "--output-format=raw", flag));
            DumpBuilder dump;
            dump.block().backendSpan("EthosUBackend::execute()", 1, 110, 190);
            dump.span("OPERATOR_CALL", 0, 10, 90).span("DELEGATE_CALL", 1, 100, 200).span("OPERATOR_CALL", 2, 210, 290);
            dump.span("Method::execute", noInstruction, 0, 300);
            dump.save(folder.path());
            return loadCapture({folder.path()})->timeUnit;
        };
        QCOMPARE(unitWith("--cop-format=COP1  "), TimeUnit::Cycles);
        QCOMPARE(unitWith("--cop-format=COP2  "), TimeUnit::Nanoseconds);
    }
};

ETSCOPE_TEST(TestBackends)
#include "test_backends.moc"
