#include "core/formats/executorch/bundle.h"
#include "core/formats/flatbuffer_patch.h"
#include "core/replay/case_finder.h"
#include "core/replay/interpreter.h"
#include "core/taps/tap.h"
#include "schema/program_generated.h"
#include "tests/support/bare.h"
#include "tests/support/command.h"
#include "tests/support/program_builder.h"
#include "tests/support/suite.h"

using namespace etscope;
using namespace etscope::test;

/// tests/tools/record_bare.py ran the tapped programs on the stock runtime.
class TestTap : public QObject {
    Q_OBJECT

    static std::vector<std::string> tapNames(const Path& program, const TapChoice& choice) {
        const TempFolder folder;
        const CaptureHandle capture = loadCapture({program});
        std::vector<std::string> names;
        for (const TapSite& tap : writeTappedProgram(*capture, choice, folder / "tapped").taps)
            names.push_back(nameOfTap(*capture, tap));
        return names;
    }

    static TapChoice opsNamed(const std::string& op) { return {.ops = {*OpAddress::parse(op)}}; }

    static Diagnosis checkedWithTaps(const std::string& name, const TempFolder& folder, std::vector<Path> inputs) {
        writeTappedProgram(*loadCapture({barePath(name) / "model.pte"}), {}, folder.path());
        return checked(requestFor(folder / "model.pte", std::move(inputs), {barePath(name) / "tapped.npz"}));
    }

    static std::vector<Array> ownOutputs(const Capture& capture, const std::vector<Tensor>& inputs, std::size_t count) {
        const Model model(capture, capture.mainMethod());
        const Graph graph(model.dataflow(model.plannedRun()), &capture, &model.plannedRun(), {inputs});
        return evaluate(graph, {graph.outputs.begin(), graph.outputs.begin() + static_cast<std::ptrdiff_t>(count)});
    }

    /// A program whose main table has a field that no release has.
    static std::string withUnknownField(const std::string& program) {
        const AlignedCopy tables(asBytes(program));
        const wire::program::Program& root = *wire::program::GetProgram(tables.bytes().data());
        FlatBufferPatch patch(tables.bytes());
        wire::program::ProgramBuilder newer(patch.builder);
        newer.add_plans(patch.kept(root.plans()));
        newer.add_inline_constants(patch.kept(root.inline_constants()));
        patch.builder.AddElement<std::int32_t>(wire::program::Program::VT_NAMED + 2, 1, 0);
        return std::string(asText(patch.finish(newer.Finish(), 16))) + program;
    }

private slots:
    void everyTapAgreesWithTheSimulation() {
        for (const std::string name : {"int8", "llama"}) {
            const TempFolder folder;
            const Diagnosis result = checkedWithTaps(name, folder, {barePath(name) / "inputs.npz"});
            VERIFY_THAT(result.verdict() == Verdict::Pass && !result.coverage().isPartial(), "{}: {}", name,
                        headline(result));
            QCOMPARE(countOf(result.allFindings, FindingCode::UnconfirmedTaps), 0);
            const std::vector<Tensor> plain = tensorsOfFile(barePath(name) / "outputs.npz");
            for (std::size_t run = 0; run < plain.size(); ++run)
                QVERIFY(identical(result.target->capture->runs.at(run).outputs[0], plain[run]));
        }
    }

    void tapsNameTheOpWithNoGivenInput() {
        for (const auto& [name, op] : {std::pair("sqrt-inf", "sqrt_0 in #4"), {"half-square", "mul_0 in #0"}}) {
            const TempFolder folder;
            const Diagnosis result = checkedWithTaps(name, folder, {});
            QCOMPARE(result.suspects.size(), 1U);
            QCOMPARE(suspectTitle(result, result.suspects[0]), op);
        }
    }

    void rawTapsGetTheirSizesFromTheInputs() {
        const TempFolder folder;
        writeTappedProgram(*loadCapture({barePath("llama/model.pte")}), {}, folder.path());
        createFolder(folder / "raw");
        int number = 0;
        for (const Tensor& tap : tensorsOfFile(barePath("llama/tapped.npz")))
            folder.write(fmt::format("raw/output{}.bin", number++), asText(tap.bytes()));
        const Diagnosis result =
            checked(requestFor(folder / "model.pte", {barePath("llama/inputs.npz")}, {folder / "raw"}));
        VERIFY_THAT(result.verdict() == Verdict::Pass && result.coverage().work > 0.99, "{}", headline(result));
    }

    void aTappedInputShowsThatTheAppHadAnother() {
        const TempFolder folder;
        const TempFolder given;
        const Tensor image = tensorsOfFile(barePath("int8/inputs.npz"))[0];
        const Tensor blank = Tensor::owning(DType::Float32, image.shape(), std::vector<float>(image.count()));
        const Diagnosis result = checkedWithTaps("int8", folder, {savedIn(given.path(), {blank})});
        QVERIFY(result.suspects.empty());
        QCOMPARE(result.error()->code, FindingCode::InputDiffers);
    }

    void everyKindOfGraphKeepsItsResults() {
        std::vector<Path> programs = filesIn(dataPath("compiled"));
        std::erase_if(programs,
                      [](const Path& path) { return path.extension() != ".gz" || contains(path.string(), "cache"); });
        for (const char* name :
             {"compiled/xnnpack-1.0", "compiled/vulkan-1.0", "runs/cnn-int8", "runs/gpt-bf16", "runs/cnn-vulkan-fp16"})
            programs.push_back(dataPath(name));
        int tappedInside = 0;
        for (const Path& path : programs) {
            const TempFolder folder;
            const CaptureHandle original = loadCapture({.path = path, .whyNoRecord = "left out"});
            TapResult result;
            if (const std::string error = errorOf([&] { result = writeTappedProgram(*original, {}, folder.path()); });
                result.taps.empty()) {
                VERIFY_CONTAINS(error, "it has no inner value");
                continue;
            }
            const CaptureHandle tapped = loadCapture({folder.path(), {.data = original->files.data}});
            QVERIFY2(contains(asText(tapped->program->bytes), asText(original->program->bytes)), path.c_str());
            QCOMPARE(tapped->methods[result.method].ownOutputs, result.ownOutputs);
            const MethodInfo& method = original->methods[result.method];
            if (method.hasOpaqueCall()) continue;
            const std::vector<Tensor> inputs = inputsOfCase(method.suite->cases.at(0), *method.plan, false);
            const auto isSame = [](const Array& a, const Array& b) { return diff(viewOf(a), viewOf(b)).maxAbs == 0; };
            QVERIFY2(std::ranges::equal(ownOutputs(*original, inputs, result.ownOutputs),
                                        ownOutputs(*tapped, inputs, result.ownOutputs), isSame),
                     path.c_str());
            tappedInside += std::ranges::any_of(result.taps, [](const TapSite& tap) { return tap.planned.empty(); });
        }
        QVERIFY(tappedInside >= 15);
    }

    void nothingElseIsPlannedOntoATap() {
        for (const Path& path : {barePath("llama/model.pte"), capturePath("gpt-bf16"), dataPath("cases/llm/fp32")}) {
            const TempFolder folder;
            const TapResult result = writeTappedProgram(*loadCapture({path}), {}, folder.path());
            const CaptureHandle tapped = loadCapture({folder.path()});
            const Method& plan = *tapped->methods[result.method].plan;
            for (const int tap : std::span(plan.outputs).subspan(result.ownOutputs)) {
                const ProgramValue& own = plan.values[tap];
                QVERIFY(std::cmp_less_equal(own.offset + own.tensor.extent(), plan.arenaBytes.at(own.arena)));
                const auto overwrites = [&](int id) {
                    const ProgramValue& other = plan.values[id];
                    return id != tap && other.arena == own.arena && other.offset < own.offset + own.tensor.extent() &&
                           own.offset < other.offset + other.tensor.extent();
                };
                for (const Instruction& call : plan.instructions)
                    QVERIFY(std::ranges::none_of(call.outputs, overwrites));
            }
        }
    }

    void opsAreChosenByNameOrBySuspicion() {
        const Path program = samplePath("downloaded/model.pte");
        using Names = std::vector<std::string>;
        QCOMPARE(tapNames(program, opsNamed("2")), Names{"#2"});
        QCOMPARE(tapNames(program, opsNamed("relu_1")), Names{"convolution_1"});
        QCOMPARE(tapNames(program, {.suspects = {{0, 2}}}), (Names{"div_0", "#2"}));
        VERIFY_FAILS(tapNames(program, opsNamed("nothing")), "it has no op nothing");

        const TempFolder folder;
        QCOMPARE(run("tap &downloaded --suspects -o", folder.path()).status, 0);
        // The folder is etscope's own, so the next round may use it again.
        QCOMPARE(run("tap %cases/bare/gelu --suspects -o", folder.path()).status, 0);
        VERIFY_CONTAINS(run("tap %cases/bare/conv-dilated --suspects -o", folder.path()).err, "no op is suspected");
    }

    void theBudgetThinsTapsOut() {
        const Path program = barePath("llama/model.pte");
        const TempFolder folder;
        const CaptureHandle capture = loadCapture({program});
        const TapResult all = writeTappedProgram(*capture, {}, folder.path());
        const TapResult some = writeTappedProgram(*capture, {.mostBytes = all.bytes / 4}, folder.path());
        QVERIFY(some.bytes <= all.bytes / 4);
        QCOMPARE(some.wanted, all.taps.size());
        const int middle = static_cast<int>(capture->methods[0].plan->instructions.size()) / 2;
        const auto early =
            std::ranges::count_if(some.taps, [&](const TapSite& tap) { return tap.op.instruction < middle; });
        QVERIFY(3 * early > std::ssize(some.taps) && 3 * early < 2 * std::ssize(some.taps));
        TapChoice named = opsNamed("linear_0");
        named.mostBytes = 1;
        VERIFY_FAILS(tapNames(program, named), "--max-size allows 1 B");
    }

    void whatCannotBeKeptIsRefused() {
        const TempFolder folder;
        MethodBuilder method;
        const Tensor layout(DType::Float32, {4});
        method.method.outputs = {
            method.kernel("relu.out", {method.kernel("neg.out", {method.input(layout)}, layout)}, layout)};
        const std::string plain = buildProgram({method}, Constants::Inline);
        QCOMPARE(tapNames(folder.write("plain.pte", plain), {}).size(), 2U);
        const Path newer = folder.write("newer.pte", withUnknownField(plain));
        VERIFY_FAILS(writeTappedProgram(*loadCapture({newer}), {}, folder / "out"),
                     "newer.pte: its main table has a field");
        QVERIFY(!isFolder(folder / "out"));
        VERIFY_FAILS(tapNames(capturePath("branch"), {}), "branches or loops");
    }

    void theInputIsNeverChanged() {
        const TempFolder folder(barePath("gelu"));
        const std::string before = contentOf(folder / "model.pte");
        VERIFY_CONTAINS(run("tap model.pte -o .", {}, folder.path()).err, "it is in the way");
        QCOMPARE(contentOf(folder / "model.pte"), before);
        QCOMPARE(run("tap model.pte -o tapped", {}, folder.path()).status, 0);
        VERIFY_CONTAINS(run("tap tapped -o tapped", {}, folder.path()).err, "it has taps already");
    }

    void theListIsOnlyForItsOwnProgram() {
        QCOMPARE(loadCapture({dataPath("packed/taps-2.tar.gz")})->methods.at(0).ownOutputs, 1);
        const TempFolder folder;
        const TempFolder other;
        const CaptureHandle capture = loadCapture({samplePath("downloaded/model.pte")});
        writeTappedProgram(*capture, opsNamed("2"), folder.path());
        writeTappedProgram(*capture, opsNamed("div_0"), other.path());
        folder.write("taps.json", contentOf(other / "taps.json"));
        VERIFY_CONTAINS(findingOf(loadCapture({folder.path()})->findings, FindingCode::UnusableTaps).message,
                        "another program");
    }
};

ETSCOPE_TEST(TestTap)
#include "test_tap.moc"
