#include "core/replay/input_mistakes.h"
#include "core/replay/simulate.h"
#include "core/report/answer.h"
#include "core/session/selection.h"
#include "core/tensor/encode.h"
#include "tests/support/bare.h"
#include "tests/support/cases.h"
#include "tests/support/seeded.h"
#include "tests/support/suite.h"

using namespace etscope;
using namespace etscope::test;

/// Wrong outputs from sound kernels: the app, the export or a narrow dtype is at fault.
class TestStages : public QObject {
    Q_OBJECT

    static constexpr std::int64_t colours = 3;

    static Diagnosis againstPyTorch(const QString& name) {
        return comparedCases("users/" + name + "/pytorch.safetensors", "users/" + name);
    }

    static Shape inputShapeOf(const StudyHandle& study) {
        const Graph graph = study->graph(RunId(0));
        return graph.values[graph.inputs[0]].tensor.shape();
    }

    /// What a program gives for an input, in a file.
    static Path outputFor(const Path& program, const Tensor& input, const TempFolder& folder) {
        saveTensor(folder / "given.npy", input);
        const StudyHandle study = checked(requestFor(program, {folder / "given.npy"})).target;
        Graph graph = study->graph(RunId(0));
        simulate(graph, Budget());
        saveTensor(folder / "result.npy", *encodedAs(DType::Float32, graph.values[graph.outputs[0]].tensor));
        return folder / "result.npy";
    }

    /// An image in N, C, H, W, whose values are `value(colour, place)`.
    static Tensor imageOf(const Shape& shape, const std::function<double(std::int64_t, std::int64_t)>& value) {
        Array image(shape);
        const std::int64_t plane = image.count() / colours;
        for (std::int64_t i = 0; i < image.count(); ++i) image.values[i] = value(i / plane, i % plane);
        return *encodedAs(DType::Float32, toTensor(std::move(image)));
    }

    /// Ways to spoil an image, each with words that must be said of it.
    static std::vector<std::pair<std::string, Tensor>> spoilt(const Tensor& meant) {
        const std::int64_t plane = meant.count() / colours;
        const auto pixel = [&](std::int64_t colour, std::int64_t place) { return meant.at(colour * plane + place); };
        const std::array mean = {0.485, 0.456, 0.406};
        const std::array deviation = {0.229, 0.224, 0.225};
        const auto made = [&](auto value) { return imageOf(meant.shape(), value); };
        const std::int64_t width = meant.shape().back();
        return {
            {"mirrored left to right", made([&](auto c, auto i) { return pixel(c, i + width - 1 - 2 * (i % width)); })},
            {"turned clockwise",
             made([&](auto c, auto i) { return pixel(c, (width - 1 - i % width) * width + i / width); })},
            {"red and blue swapped", made([&](auto c, auto i) { return pixel(colours - 1 - c, i); })},
            {"255 times", made([&](auto c, auto i) { return 255 * pixel(c, i); })},
            {"divided by 255", made([&](auto c, auto i) { return pixel(c, i) / 255; })},
            {"ImageNet", made([&](auto c, auto i) { return (pixel(c, i) - mean.at(c)) / deviation.at(c); })},
            {"memory order", made([&](auto c, auto i) {
                 const std::int64_t address = c * plane + i;
                 return pixel(address % colours, address / colours);
             })}};
    }

private slots:
    void aLoggedInputShowsTheAppsMistake_data() {
        QTest::addColumn<QString>("says");
        QTest::newRow("input-bgr") << "image has red and blue swapped";
        QTest::newRow("input-range") << "is normalised with ImageNet's mean and deviation, and should not be";
        QTest::newRow("no-bos") << "the prompt lacks its first token, 1";
        QTest::newRow("stale-output") << "is output 0 of encode's run 1, and should be output 0 of encode's run 0";
    }
    void aLoggedInputShowsTheAppsMistake() {
        QFETCH(QString, says);
        const Diagnosis result = againstPyTorch(QTest::currentDataTag());
        VERIFY_CONTAINS(headline(result), says.toStdString());
        QCOMPARE(result.stage(Stage::Input).status, StageCheck::Status::Fault);
        QCOMPARE(suspectsOf(result), "");
    }

    void theWindowOpensOnTheInputThatDiffers() {
        const Path folder = caseRequest("users/input-bgr").path;
        const DocumentHandle document =
            loadDocument({Comparison::Kind::Captures, CaptureRequest{folder / "pytorch.safetensors"}, {folder}},
                         nullptr, Progress::ignored());
        VERIFY_CONTAINS(answerOf(document->diagnosis).headline, "red and blue swapped");
        const SelectionHandle selection = describeSelection(document, document->answer(), Progress::ignored());
        const TensorPair& shown = selection->tensors.at(0).tensors;
        const std::int64_t plane = shown.target.count() / colours;
        QCOMPARE(shown.target.shape(), inputShapeOf(document->diagnosis.target));
        QCOMPARE(shown.target.at(0), shown.reference.at(2 * plane));
    }

    void aMistakeIsNamedOnlyIfItLeavesRounding() {
        const StudyHandle study = openStudy(caseRequest("users/input-bgr"));
        const Graph graph = study->graph(RunId(0));
        const Shape shape = inputShapeOf(study);
        Seeded random(31);
        for (int trial = 0; trial < 10; ++trial) {
            const Tensor meant = imageOf(shape, [&](auto, auto) { return random.uniform(); });
            for (const auto& [says, seen] : spoilt(meant)) {
                const std::optional<InputMistake> mistake = mistakeBetween(graph, 0, meant, seen, 0);
                VERIFY_CONTAINS(mistake ? mistake->clause : "nothing", says);

                // Another resampling or another decoder changes an image by this much.
                const std::int64_t plane = seen.count() / colours;
                const Tensor noisy = imageOf(shape, [&, &exact = seen](auto colour, auto place) {
                    return exact.at(colour * plane + place) * (1 + 0.05 * random.uniform());
                });
                const std::optional<InputMistake> guess = mistakeBetween(graph, 0, meant, noisy, 0);
                QVERIFY2(!guess, guess ? guess->clause.c_str() : "");
            }
        }
    }

    void theOutputsAloneShowTheAppsMistake() {
        const CaptureRequest whole = caseRequest("users/input-bgr");
        const StudyHandle study = openStudy(whole);
        const TempFolder folder;
        std::filesystem::copy_file(whole.path / "model.pte", folder / "model.pte");
        Seeded random(7);
        const Tensor meant = imageOf(inputShapeOf(study), [&](auto, auto) { return random.uniform(); });
        saveTensor(folder / "meant.npy", meant);
        const auto checkedWith = [&](const Tensor& given) {
            const Path output = outputFor(folder / "model.pte", given, folder);
            return checked(requestFor(folder / "model.pte", {folder / "meant.npy"}, {output}));
        };
        QCOMPARE(checkedWith(meant).verdict(), Verdict::Pass);
        for (const auto& [says, given] : spoilt(meant)) {
            const Diagnosis result = checkedWith(given);
            VERIFY_CONTAINS(headline(result), says);
            QCOMPARE(suspectsOf(result), "");
        }
    }

    void theOutputsAloneShowAMistakeThatAQuantisedModelsNoiseCouldHide() {
        const Path folder = caseRequest("devices/qnn-int8").path;
        const TempFolder scratch;
        for (const char* file : {"model.bpte", "etrecord.bin"})
            std::filesystem::copy_file(folder / file, scratch / file);
        const Tensor meant = openStudy({folder})->inputs(RunId(0)).at(0);
        saveTensor(scratch / "meant.npy", meant);
        for (const auto& [says, given] : spoilt(meant)) {
            const Path output = outputFor(scratch / "model.bpte", given, scratch);
            const Diagnosis result = checked(requestFor(scratch / "model.bpte", {scratch / "meant.npy"}, {output}));
            VERIFY_CONTAINS(answerOf(result).headline, says);
        }
    }

    void theOutputsAloneShowThatTheyAreAnotherRuns() {
        const Path whole = caseRequest("users/input-bgr").path;
        const TempFolder folder;
        std::filesystem::copy_file(whole / "model.pte", folder / "model.pte");
        Seeded random(3);
        const Shape shape = inputShapeOf(openStudy({whole}));
        std::vector<Path> inputs;
        std::vector<Path> outputs;
        for (const std::string name : {"first", "second"}) {
            const Tensor image = imageOf(shape, [&](auto, auto) { return random.uniform(); });
            saveTensor(inputs.emplace_back(folder / (name + ".npy")), image);
            outputs.push_back(folder / (name + "-result.npy"));
            std::filesystem::rename(outputFor(folder / "model.pte", image, folder), outputs.back());
        }
        const auto checkedWith = [&](int first, int second) {
            return checked(requestFor(folder / "model.pte", inputs, {outputs[first], outputs[second]}));
        };
        QCOMPARE(checkedWith(0, 1).verdict(), Verdict::Pass);
        VERIFY_CONTAINS(headline(checkedWith(0, 0)),
                        "In run 1, the outputs are exactly what the program gives if input 0 is that of run 0");
        VERIFY_CONTAINS(headline(checkedWith(1, 1)),
                        "In run 0, the outputs are exactly what the program gives if input 0 is that of run 1");
    }

    void aShiftedPromptIsFoundWithItsMask() {
        const Path folder = caseRequest("users/masked-prompts").path;
        const auto said = [&](const char* output) {
            return headline(checked(requestFor(folder / "model.pte", {folder / "meant.npz"}, {folder / output})));
        };
        VERIFY_CONTAINS(said("lost.npy"), "lacks its first token, 1");
        VERIFY_CONTAINS(said("doubled.npy"), "BOS is put in twice");
    }

    void theOutputsAloneShowAShiftedPrompt() {
        const Path folder = caseRequest("users/shifted-prompts").path;
        const auto said = [&](const char* output) {
            return headline(checked(requestFor(folder / "model.pte", {folder / "tokens.npy"}, {folder / output})));
        };
        VERIFY_CONTAINS(said("lost.npy"), "lacks its first token, 1");
        VERIFY_CONTAINS(said("doubled.npy"), "BOS is put in twice");
        QVERIFY(!contains(said("other.npy"), "BOS"));
    }

    void aWrongDecompositionIsTheExportsFault() {
        // The first has the edge graph's outputs as PyTorch's, as in version 1 of that file. The second is version 2.
        for (const QString name : {"scatter-dtype", "scatter-original"}) {
            for (const Diagnosis& result : {againstPyTorch(name), checked(caseRequest("users/" + name))}) {
                QCOMPARE(result.verdict(), Verdict::Fail);
                QCOMPARE(result.suspects.size(), 1U);
                QCOMPARE(result.suspects[0].stage, Stage::Export);
                QCOMPARE(result.suspects[0].cause.kind, CauseKind::Decomposed);
                VERIFY_CONTAINS(headline(result), "the export turned select_scatter into 5 ops");
            }
        }
        VERIFY_CONTAINS(headline(againstPyTorch("scatter-original")), "1 of 1 output differs");
    }

    void theOpThatOutgrowsFloat16IsNamed_data() {
        QTest::addColumn<QString>("cause");
        QTest::addColumn<QString>("says");
        QTest::newRow("half-square") << "overflow"
                                     << "norm (mul";
        QTest::newRow("half-softplus") << "overflow"
                                       << "exp in #";
        QTest::newRow("half-underflow") << "underflow"
                                        << "mul in #0";
        QTest::newRow("half-logit") << "rounding"
                                    << "refine (clamp";
    }
    void theOpThatOutgrowsFloat16IsNamed() {
        QFETCH(QString, cause);
        QFETCH(QString, says);
        const Diagnosis result = againstPyTorch(QTest::currentDataTag());
        QCOMPARE(result.suspects.size(), 1U);
        QCOMPARE(std::string(nameOf(result.suspects[0].cause.kind)), cause.toStdString());
        VERIFY_CONTAINS(headline(result), "Error enters at " + says.toStdString());
        VERIFY_CONTAINS(headline(result), "Keep this op in float32");
    }

    void anOverflowFailsThoughTheBundledOutputsShareIt() {
        const Diagnosis result = checked(caseRequest("users/half-square"));
        QCOMPARE(result.verdict(), Verdict::Fail);
        VERIFY_CONTAINS(headline(result), "The program and its bundled outputs share a fault at norm (mul");
    }
};

ETSCOPE_TEST(TestStages)
#include "test_stages.moc"
