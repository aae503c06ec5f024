#include "core/capture/loose_files.h"
#include "core/report/json_report.h"
#include "core/tensor/encode.h"
#include "tests/support/bare.h"
#include "tests/support/command.h"
#include "tests/support/suite.h"

using namespace etscope;
using namespace etscope::test;

/// A program, its inputs, and what a device made of them.
class TestOutputsAlone : public QObject {
    Q_OBJECT

    static CaptureRequest caseOf(const std::string& name) {
        const Path folder = barePath(name);
        const bool isSet = std::filesystem::exists(folder / "inputs.npz");
        return requestFor(folder / "model.pte", {folder / (isSet ? "inputs.npz" : "input0.npy")},
                          {folder / (isSet ? "outputs.npz" : "output0.npy")});
    }

    static std::string suspectOf(const Diagnosis& result) {
        return result.suspects.empty() ? headline(result) : suspectTitle(result, result.suspects[0]);
    }

    /// A full capture, as a runtime with no tracer would have left it.
    static Diagnosis replayedFromOutputs(const StudyHandle& full) {
        Capture capture = *full->capture;
        for (Run& run : capture.runs) {
            run.tensors.clear();
            for (Step& step : run.steps)
                step = {step.instruction, step.occurrence, step.name, step.event, 0, 0, 0, step.kind};
        }
        for (RunId run(0); run < std::ssize(capture.runs); ++run)
            std::ranges::copy(full->inputs(run), std::back_inserter(capture.givenInputs));
        return examine(
            {Comparison::Kind::Replay, nullptr, makeStudy(std::make_shared<const Capture>(std::move(capture)))});
    }

    static std::string listed(const Tensor& tensor, const char* format, const char* separator) {
        std::vector<std::string> items;
        for (const double value : tensor.values())
            items.push_back(fmt::format(fmt::runtime(format), value, items.size()));
        return join(items, separator);
    }

private slots:
    void aKnownMistakeNamesItsOp_data() {
        QTest::addColumn<QString>("op");
        QTest::newRow("gelu") << "gelu_0 in #0";
        QTest::newRow("div-trunc") << "div_0 in #0";
        QTest::newRow("nearest-scale") << "#1 upsample_nearest2d";
        QTest::newRow("sqrt-inf") << "sqrt_0 in #4";
        QTest::newRow("half-square") << "mul_0 in #0";
    }
    void aKnownMistakeNamesItsOp() {
        QFETCH(QString, op);
        const Diagnosis result = checked(caseOf(QTest::currentDataTag()));
        QCOMPARE(suspectOf(result), op.toStdString());
        QCOMPARE(result.suspects.size(), 1U);
        QCOMPARE(result.verdict(), Verdict::Fail);
    }

    void rightOutputsPass() {
        for (const char* name : {"conv-dilated", "int8", "llama"}) {
            const Diagnosis result = checked(caseOf(name));
            VERIFY_THAT(result.verdict() == Verdict::Pass && !result.coverage().isPartial(), "{}: {}", name,
                        headline(result));
        }
    }

    void noHealthyCaptureGetsASuspect() {
        for (const char* name :
             {"runs/cnn-fp32", "runs/cnn-fp16", "runs/cnn-int8", "runs/cnn-xnnpack", "runs/cnn-vulkan", "runs/gpt-bf16",
              "runs/branch", "cases/llm/sdpa", "cases/llm/8da4w", "cases/defaults/residue",
              "cases/inside/three-outputs", "compiled/xnnpack-dynamic-shapes.tar.gz"}) {
            const StudyHandle full = openStudy({dataPath(name)});
            if (!examine({Comparison::Kind::Replay, nullptr, full}).suspects.empty()) continue;
            const Diagnosis result = replayedFromOutputs(full);
            VERIFY_THAT(result.suspects.empty() && !result.error(), "{}: {}", name, headline(result));
            VERIFY_THAT(result.coverage().work > 0.5, "{}: {}", name, headline(result));
        }
    }

    void theWrongOpIsAlwaysAmongTheCandidates() {
        int found = 0;
        for (const Path& folder : foldersIn(dataPath("faults"))) {
            const StudyHandle full = openStudy({folder});
            const std::vector<OpId> truth = examine({Comparison::Kind::Replay, nullptr, full}).suspectedOps();
            const std::vector<OpId> named = replayedFromOutputs(full).suspectedOps();
            const auto isTrue = [&](OpId op) { return op.instruction == truth.at(0).instruction; };
            if (named.empty() || truth.empty()) continue;
            QVERIFY2(std::ranges::any_of(named, isTrue), folder.c_str());
            ++found;
        }
        QVERIFY(found >= 3);
    }

    void candidatesInSeveralStepsNameNoOp() {
        const JsonDocument answer = json("check &downloaded");
        const Json suspect = answer.root()["suspects"].items().at(0);
        QVERIFY(suspect["instruction"].isNull() && suspect["name"].isNull());
        QCOMPARE(suspect["candidates"].items().at(1)["name"].text(), "aten::flip.out");
        VERIFY_CONTAINS(answer.root()["summary"].text(), "one of 7 ops");
    }

    void aDumpWithOnlyOutputsIsJudgedToo() {
        const Diagnosis result = analyse({Comparison::Kind::Replay, {}, {capturePath("cnn-outputs-only")}}).diagnosis;
        QCOMPARE(result.verdict(), Verdict::Pass);
        QVERIFY(result.evidence->kernels.fromOutputs);
    }

    void aMistakeOfTheAppBlamesNoOp() {
        const TempFolder folder;
        const Tensor image = tensorsOfFile(barePath("conv-dilated/input0.npy"))[0];
        Array larger = toArray(image);
        for (double& value : larger.values) value *= 255;
        const Shape& shape = image.shape();
        const Tensor turned = image.restrided(shape, stridesForOrder(shape, std::array<std::uint8_t, 4>{0, 2, 3, 1}));
        const std::pair<Tensor, const char*> meant[] = {
            {*encodedAs(DType::Float32, toTensor(larger)), "is divided by 255"}, {turned, "another memory order"}};
        for (const auto& [input, clause] : meant) {
            CaptureRequest request = caseOf("conv-dilated");
            request.inputs = {savedIn(folder / "in", {input})};
            const Diagnosis result = checked(request);
            VERIFY_CONTAINS(headline(result), clause);
            QVERIFY(result.suspects.empty());
            QCOMPARE(result.stage(Stage::Input).status, StageCheck::Status::Fault);
        }
    }

    void swappedOutputsBlameNoOp() {
        const Diagnosis result = replayedFromOutputs(openStudy({dataPath("cases/inside/swapped-outputs")}));
        QVERIFY(result.suspects.empty());
        QCOMPARE(result.error()->code, FindingCode::OutputOrder);
    }

    void aRunThatRestsOnUnknownStateBlamesNoOp() {
        const TempFolder folder;
        const std::vector<Tensor> in = tensorsOfFile(barePath("llama/inputs.npz"));
        const std::vector<Tensor> out = tensorsOfFile(barePath("llama/outputs.npz"));
        const Path program = barePath("llama/model.pte");
        const Diagnosis last =
            checked(requestFor(program, {savedIn(folder / "a", {in[4], in[5]})}, {savedIn(folder / "b", {out[2]})}));
        QVERIFY(last.suspects.empty());
        QVERIFY(last.verdict() != Verdict::Pass);

        const Diagnosis lost = replayedFromOutputs(openStudy({dataPath("cases/llm/bug-cache-lost")}));
        QVERIFY(lost.suspects.empty());
        QCOMPARE(findingOf(lost.allFindings, FindingCode::StateInDoubt).run, 4);
    }

    void outputsMayComeInManyForms() {
        const TempFolder folder;
        const Tensor output = tensorsOfFile(barePath("conv-dilated/output0.npy"))[0];
        const Tensor wrong = tensorsOfFile(barePath("gelu/output0.npy"))[0];
        const auto forms = [&](const Tensor& tensor) {
            return std::vector{
                folder.write("out.bin", asText(tensor.bytes())),
                savedIn(folder / "flat", {tensor.reshaped({tensor.count()})}),
                savedIn(folder / "wide", {*encodedAs(DType::Float64, tensor)}),
                folder.write("serial.log", listed(tensor, "Output[0][{1}]: (float) {0:f}", "\n") + "\n"),
                folder.write("stdout.txt",
                             fmt::format("I 00:00:00.1 executorch:executor_runner.cpp:1] done\nOutputX 0: "
                                         "tensor(sizes={}, [\n  {}\n])\n",
                                         formatList(tensor.shape()), listed(tensor, "{0:g}", ", ")))};
        };
        for (const auto& [name, tensor] : {std::pair("conv-dilated", output), {"gelu", wrong}}) {
            const Diagnosis plain = checked(caseOf(name));
            for (const Path& form : forms(tensor)) {
                CaptureRequest request = caseOf(name);
                request.files.outputs = {form};
                const Diagnosis result = checked(request);
                VERIFY_THAT(result.verdict() == plain.verdict() && result.suspectedOps() == plain.suspectedOps(),
                            "{}: {}", form.string(), headline(result));
            }
        }
        CaptureRequest byLog = caseOf("gelu");
        byLog.files.outputs.clear();
        byLog.log = folder / "serial.log";
        QCOMPARE(suspectOf(checked(byLog)), "gelu_0 in #0");
        CaptureRequest asCapture{.path = byLog.log, .files = {.program = byLog.path}, .inputs = byLog.inputs};
        QCOMPARE(suspectOf(checked(asCapture)), "gelu_0 in #0");
    }

    void outputsThatDoNotFitAreRefused() {
        const TempFolder folder;
        const auto with = [](const Path& output) {
            CaptureRequest request = caseOf("gelu");
            request.files.outputs = {output};
            return loadCapture(request);
        };
        VERIFY_FAILS(with(barePath("nearest-scale/output0.npy")), "output0.npy: as output 0, it holds float32[");
        VERIFY_FAILS(with(folder.write("short.bin", "1234")),
                     "short.bin: as output 0, it is not a .npy file, and has 4 bytes");
        VERIFY_FAILS(with(folder.write("cut.txt", "OutputX 0: tensor(sizes=[300], [1., ..., 2.])\n")),
                     "--print_output=all");
        VERIFY_FAILS(with(barePath("logs/shape.txt")), "no runner printed outputs");
        VERIFY_FAILS(loadCapture(requestFor(capturePath("branch") / "model.bpte", {}, {barePath("gelu/output0.npy")})),
                     "branches or loops");
        CaptureRequest fewer = caseOf("llama");
        fewer.files.outputs = {savedIn(folder / "one", {tensorsOfFile(barePath("llama/outputs.npz"))[0]})};
        VERIFY_FAILS(loadCapture(fewer), "inputs for 3 runs, and outputs for 1");
    }

    void anInputAloneIsSimulated() {
        const Diagnosis overflows =
            checked(requestFor(barePath("half-square/model.pte"), {barePath("half-square/inputs.npz")}));
        QCOMPARE(suspectOf(overflows), "mul_0 in #0");
        QCOMPARE(overflows.suspects[0].cause.kind, CauseKind::Overflow);

        const std::string healthy = "check %cases/bare/gelu/model.pte --input %cases/bare/gelu/input0.npy";
        const Result result = run(healthy);
        QCOMPARE(result.status, 2);
        VERIFY_CONTAINS(result.out, "NOT RUN  Nothing was run on a device. A simulation of 1 input shows no fault.");
        QCOMPARE(run(healthy + " --min-judged 0").status, 0);
        VERIFY_CONTAINS(run("check %cases/bare/gelu/model.pte").out, "NOT RUN  Nothing was run.");
    }

    void droppedFilesFindTheirRoles() {
        const TempFolder folder(barePath("gelu"));
        folder.rename("input0.npy", "b.npy");
        folder.rename("output0.npy", "a.npy");
        const auto request = requestOfLooseFiles({folder / "a.npy", folder / "b.npy", folder / "model.pte"});
        QVERIFY(request == requestFor(folder / "model.pte", {folder / "b.npy"}, {folder / "a.npy"}));
        VERIFY_FAILS(requestOfLooseFiles({folder / "model.pte", dataPath("tensors/ref.npy")}), "not clear whether");
        QVERIFY(!requestOfLooseFiles({capturePath("small") / "model.bpte", capturePath("small") / "etdump.etdp"}));
    }
};

ETSCOPE_TEST(TestOutputsAlone)
#include "test_outputs_alone.moc"
