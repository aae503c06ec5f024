#include <QTest>
#include <future>

#include "core/devices/bisect.h"
#include "core/formats/text/json_writer.h"
#include "core/gate/baseline.h"
#include "core/gate/matrix.h"
#include "core/profile/time_profile.h"
#include "core/report/kernel_report.h"
#include "core/tensor/encode.h"
#include "tests/support/command.h"
#include "tests/support/running.h"
#include "tests/support/suite.h"

using namespace etscope;
using namespace etscope::test;

class TestRun : public QObject {
    Q_OBJECT

    static bool gaveTheSame(const Run& a, const Run& b) { return std::ranges::equal(a.outputs, b.outputs, identical); }

private Q_SLOTS:
    void everyKindOfProgramGivesItsBundledOutputs() {
        for (const char* name : {"cnn-xnnpack", "small-fp16-portable", "gpt-bf16", "two-methods", "branch", "loop",
                                 "kv-cache", "external", "oddities"}) {
            const TempFolder folder;
            const CaptureHandle made = runOnDevice(requestToRun(name, folder.path()));
            const Diagnosis result = checked({folder.path()});
            QVERIFY2(!result.runs.empty() && result.suspects.empty() && !made->damage(), name);
            // Of this one, the model and the runtime differ in what they make of a NaN.
            QVERIFY2(!result.outputsFail() || name == std::string("oddities"), headline(result).c_str());
            QVERIFY(!made->recovered && made->knowsTimeUnit());
            for (RunId run(0); run < std::ssize(made->runs); ++run) {
                QCOMPARE(result.target->cases[run].basis, CaseChoice::Basis::Recorded);
                QVERIFY(!made->runs[run].methodGuessed && made->runs[run].hasLoggedInputs());
            }
        }
    }

    void quantisersThatAWrongInputOverrunsAreNotBlamed() {
        const TempFolder folder;
        const Path source = barePath("int8");
        Array image = toArray(tensorsOfFile(source / "inputs.npz")[0]);
        for (const char* name : {"right", "wrong"}) {
            saveTensor(folder / "image.npy", *encodedAs(DType::Float32, toTensor(image)));
            runOnDevice({.program = requestFor(source / "model.pte", {folder / "image.npy"}),
                         .folder = folder / name,
                         .repeats = 0});
            for (double& value : image.values) value *= 255;
        }
        const Diagnosis result = compare(openStudy({folder / "right"}), openStudy({folder / "wrong"}));
        VERIFY_CONTAINS(headline(result), "is 255 times as large");
        QCOMPARE(suspectsOf(result), "");
    }

    void aBareProgramIsJudgedOnTheInputsThatItLogged() {
        const TempFolder folder;
        const Path source = barePath("int8");
        RunRequest request{.program = {.path = source / "model.pte"}, .folder = folder / "first", .repeats = 0};
        VERIFY_FAILS(runOnDevice(request), "it needs inputs");
        QVERIFY(!isFolder(request.folder));
        request.program.inputs = {source / "inputs.npz"};
        const CaptureHandle first = runOnDevice(request);
        QVERIFY(identical(first->runs.at(0).inputs.at(0), tensorsOfFile(source / "inputs.npz")[0]));
        const Diagnosis result = checked({folder / "first"});
        QCOMPARE(result.stage(Stage::Input).status, StageCheck::Status::Clear);
        QCOMPARE(result.stage(Stage::Kernel).status, StageCheck::Status::Clear);

        // A capture is a program with inputs, even for a run into its own folder.
        for (const char* name : {"second", "first"}) {
            const CaptureHandle again =
                runOnDevice({.program = {folder / "first"}, .folder = folder / name, .repeats = 0});
            QVERIFY(gaveTheSame(first->runs[0], again->runs.at(0)));
        }
    }

    void givenInputsAreNotHeldAgainstBundledOutputs() {
        const TempFolder inPlace;
        std::filesystem::copy(capturePath("small") / "model.bpte", inPlace.path());
        const Tensor bundled = study("small")->inputs(RunId(0)).at(0);
        const TempFolder inputs;
        saveTensor(inputs / "x.npy",
                   Tensor::owning(DType::Float32, bundled.shape(), std::vector<float>(bundled.count(), 0.5F)));
        runOnDevice({.program = {.path = inPlace.path(), .inputs = {inputs / "x.npy"}},
                     .folder = inPlace.path(),
                     .repeats = 0});
        QCOMPARE(checked({inPlace.path()}).verdict(), Verdict::Pass);
        QCOMPARE(contentOf(inPlace / "model.bpte"), contentOf(capturePath("small") / "model.bpte"));
    }

    void anInputReachesTheMethodInItsOwnOrder() {
        const TempFolder folder;
        runOnDevice(requestToRun("plain-misread-input", folder.path()));
        QVERIFY(checked({capturePath("plain-misread-input")}).outputsFail());
        QVERIFY(!checked({folder.path()}).outputsFail());
    }

    void timesComeFromAPassOfTheirOwn() {
        const TempFolder folder;
        RunRequest request = requestToRun("cnn-xnnpack", folder.path());
        request.repeats = 9;
        request.threads = {2, 1};
        const CaptureHandle made = runOnDevice(request);
        QCOMPARE(made->runs.size(), 3U);
        QCOMPARE(made->timed().runs.size(), 9U);
        QVERIFY(std::ranges::none_of(made->timed().runs, &Run::hasValues));
        for (int run = 0; run < 3; ++run) {
            const auto& repeats = made->timed().runs;
            std::array durations = {repeats[run].duration(), repeats[run + 3].duration(), repeats[run + 6].duration()};
            std::ranges::sort(durations);
            QCOMPARE(made->runs[run].duration(), durations[1]);
        }
        QCOMPARE(opTimings(*made).at(0).time.count, 9);
        QVERIFY(!baselineOf(*made).logsTensors);
        QVERIFY(!compared(folder.path(), folder.path()).times.at(0).logsTensors);
        const std::vector<RunFacts::Speed>& speeds = made->runFacts->speeds;
        QCOMPARE(speeds.size(), 2U);
        QCOMPARE(std::pair(speeds[0].threads, speeds[1].threads), std::pair(2, 1));
        QVERIFY(speeds[0].load > 0 && speeds[0].median > 0 && speeds[0].peakMemory > 1 << 20);
        const std::string text = run("info", folder.path()).out;
        VERIFY_CONTAINS(text, "Speed with no tracer");
        QVERIFY2(!contains(text, "assumed") && !contains(text, "logging-overhead"), text.c_str());
    }

    void onlyTheChosenTensorsAreKept() {
        const TempFolder folder;
        RunRequest request = requestToRun("cnn-fp32", folder.path());
        request.loggedOps = {4};
        request.loggedRuns = {1};
        const CaptureHandle made = runOnDevice(request);
        QVERIFY(made->runs[0].hasOnlyOutputs() && made->runs[2].hasOnlyOutputs());
        for (const Step& step : made->runs[1].steps) QCOMPARE(step.outputCount > 0, step.instruction == 4);
        QVERIFY(checked({folder.path()}).suspects.empty());
        request.loggedRuns = {3};
        VERIFY_FAILS(runOnDevice(request), "there will be no run 3");
    }

    void aPromptIsContinuedWithTheLikeliestTokens() {
        const TempFolder folder;
        const CaptureHandle made = runOnDevice({.program = {dataPath("cases/llm/fp32")},
                                                .folder = folder / "a",
                                                .prompt = {3, 9, 4},
                                                .newTokens = 4,
                                                .repeats = 8});
        std::vector<double> fed;
        for (const Run& run : made->runs) {
            QCOMPARE(run.inputs.at(1).at(0), static_cast<double>(fed.size()));
            if (fed.size() >= 3) {
                const Tensor& scores = (&run - 1)->outputs[0];
                const std::vector<double> all = scores.values();
                const auto last = std::span(all).last(scores.shape().back());
                QCOMPARE(run.inputs[0].at(0), static_cast<double>(std::ranges::max_element(last) - last.begin()));
            }
            std::ranges::copy(run.inputs[0].values(), std::back_inserter(fed));
        }
        QCOMPARE(fed.size(), 6U);
        QCOMPARE(checked({folder / "a"}).verdict(), Verdict::Pass);
        QCOMPARE(profileTime(*made, {}).back().name, "decode");
        VERIFY_FAILS(runOnDevice({.program = {capturePath("small")}, .folder = folder / "b", .prompt = {1}}),
                     "keeps a cache");
    }

    void aGenerationStaysWithinTheModel() {
        const TempFolder folder;
        RunRequest request{.program = {dataPath("cases/llm/fp32")},
                           .folder = folder.path(),
                           .prompt = {1, 5},
                           .newTokens = 1000,
                           .repeats = 0};
        QVERIFY(!runOnDevice(request)->runFacts->failure);
        QCOMPARE(checked({folder.path()}).verdict(), Verdict::Pass);
        request.prompt = std::vector(1000, 1);
        VERIFY_FAILS(runOnDevice(request), "and the prompt has 1000");
        request.prompt = {1, 99999};
        VERIFY_FAILS(runOnDevice(request), "the token 99999 is outside its vocabulary");
    }

    void aFileThatChangedSinceTheRunIsLeftOut() {
        for (const auto& [name, ending] : {std::pair("small", ".bpte"), {"external", ".ptd"}}) {
            const TempFolder folder;
            const CaptureHandle made = runOnDevice(requestToRun(name, folder.path()));
            const Method& plan = *made->methods[0].plan;
            const auto isWeight = [](const ProgramValue& value) {
                return value.isConstant() && value.tensor.count() > 8;
            };
            const std::string weight(asText(std::ranges::find_if(plan.values, isWeight)->tensor.bytes()));
            for (const Path& file : filesIn(folder.path())) {
                if (file.extension() == ending)
                    folder.write(file.filename(), replaced(contentOf(file), weight, std::string(weight.size(), '\0')));
            }
            const Diagnosis result = checked({folder.path()});
            VERIFY_CONTAINS(findingOf(result.target->capture->findings, FindingCode::ProgramMismatch).message,
                            "has changed since");
            QVERIFY(result.suspects.empty() && result.verdict() != Verdict::Pass);
        }
    }

    void aRandomOpIsNotBlamedForDiffering() {
        const std::vector<Suspect> suspects =
            compare(study("random"), study("random"), {.referenceRun = 0, .targetRun = 1}).suspects;
        QVERIFY(suspects.empty());
    }

    void whatTheRunnerLacksIsSaidFirst() {
        const TempFolder folder;
        VERIFY_FAILS(runOnDevice(requestToRun("cnn-vulkan", folder.path())),
                     "The runner lacks the backend VulkanBackend");
        VERIFY_FAILS(runOnDevice({.program = {dataPath("cases/llm/sdpa")}, .folder = folder.path()}), "llama::");
        RunRequest request = requestToRun("small", folder.path());
        request.runner = "/bin/sh";
        VERIFY_FAILS(runOnDevice(request), "neither a build of etscope's runner");
        for (const char* name : {"phone", "ssh:", "ssh:-oProxyCommand=x", "ssh:a b", "adb:$(x)", "qemu:a;b"})
            VERIFY_FAILS(runOnDevice(requestToRun("small", folder.path(), name)), "is no device");
    }

    void theOpThatWasRunningIsNamed_data() {
        QTest::addColumn<QString>("fault");
        QTest::addColumn<QString>("said");
        QTest::addColumn<bool>("isBlamed");
        QTest::newRow("crash") << "crash"
                               << "crashed with signal 11" << true;
        QTest::newRow("refuse") << "refuse"
                                << "0x1 (Internal)" << true;
        QTest::newRow("exit") << "exit"
                              << "a library ended the runner" << true;
        QTest::newRow("kill") << "kill"
                              << "killed by signal 9" << false;
        QTest::newRow("hang") << "hang"
                              << "the time of 5 s was up" << false;
    }

    void theOpThatWasRunningIsNamed() {
        QFETCH(QString, fault);
        QFETCH(QString, said);
        QFETCH(bool, isBlamed);
        const TempFolder folder;
        const Result result = run(fmt::format("run @cnn-vulkan --timeout 5 --runner {} -o",
                                              faultyRunner(folder, fault.toStdString()).string()),
                                  folder / "out");
        QCOMPARE(result.status, 2);
        VERIFY_CONTAINS(result.err, said.toStdString());
        VERIFY_CONTAINS(result.err, "VulkanBackend was running");
        VERIFY_CONTAINS(contentOf(folder / "out/runner.log"), "A backend may print anything.");
        const Diagnosis diagnosis = checked({folder / "out"});
        const Capture& capture = *diagnosis.target->capture;
        QVERIFY(!capture.runs.back().complete);
        QCOMPARE(capture.runFacts->failure->instruction, capture.runs.back().steps.back().instruction);
        QCOMPARE(std::ranges::count(diagnosis.suspects, Suspect::Basis::Stopped, &Suspect::basis), isBlamed ? 1 : 0);
        QCOMPARE(diagnosis.shortfall.empty(), isBlamed);
    }

    void cancellingStopsTheRunner() {
        const TempFolder folder;
        RunRequest request = requestToRun("cnn-vulkan", folder / "out");
        request.runner = faultyRunner(folder, "hang");
        Progress progress;
        auto running = std::async(std::launch::async, [&] { return runOnDevice(request, progress); });
        const auto isGone = waitForHang(folder);
        progress.cancel();
        QVERIFY_THROWS_EXCEPTION(Cancelled, running.get());
        QTRY_VERIFY(isGone());
        QVERIFY(!isFolder(request.folder));
    }

    void anOldCaptureNeverPassesForANewOne() {
        const TempFolder folder;
        QCOMPARE(run("run @small --repeats 0 -o", folder / "out").status, 0);
        const Path silent = writeScript(folder, "silent", "exit 0\n");
        for (const std::string& failing :
             {std::string("run missing.pte -o"), "run @small --runner " + silent.string() + " -o"}) {
            QCOMPARE(run(failing, folder / "out").status, 2);
            VERIFY_FAILS(loadCapture({folder / "out"}), "a later run into this folder has not finished");
            folder.remove("out/etscope-outdated.txt");
            QCOMPARE(run("check", folder / "out").status, 0);
        }
        // Nothing of another program is left behind.
        QCOMPARE(run("run @external --repeats 0 -o", folder / "out").status, 0);
        QCOMPARE(run("run @small --repeats 0 -o", folder / "out").status, 0);
        QVERIFY(
            std::ranges::none_of(filesIn(folder / "out"), [](const Path& file) { return file.extension() == ".ptd"; }));

        const TempFolder others(capturePath("small"));
        VERIFY_FAILS(runOnDevice(requestToRun("small", others.path())), "is in the way");
        QCOMPARE(contentOf(others / "etdump.etdp"), contentOf(capturePath("small") / "etdump.etdp"));
    }

    void aFullDiskKeepsWhatArrived() {
        const TempFolder folder;
        std::filesystem::copy(capturePath("cnn-fp32") / "model.bpte", folder.path());
        const Path limited = writeScript(folder, "limited", "trap '' XFSZ; ulimit -f 200; exec \"$@\"\n");
        QProcess process;
        process.start(limited.c_str(), {ETSCOPE_PROGRAM, "run", folder.path().c_str(), "-o", folder.path().c_str()});
        QVERIFY(process.waitForFinished());
        QCOMPARE(process.exitCode(), 2);
        VERIFY_CONTAINS(process.readAllStandardError().toStdString(), "the tensors cannot be written on this machine");
        const Diagnosis result = checked({folder.path()});
        QVERIFY(result.suspects.empty() && !result.shortfall.empty());
        QVERIFY(!result.target->capture->runs.at(0).steps.empty());
    }

    void aGarbledStreamIsAnError() {
        const TempFolder folder;
        RunRequest request = requestToRun("small", folder / "out");
        request.runner = writeScript(folder, "garbling", "echo etscope:begin; echo 'not a record at all'\n");
        VERIFY_FAILS(runOnDevice(request), "garbled");
    }

    void factsAreUsedOnlyWithTheirOwnDump() {
        const Path stored = dataPath("ran/version-1");
        const CaptureHandle capture = loadCapture({stored});
        QCOMPARE(capture->runFacts->machine.device, "local");
        QCOMPARE(capture->runFacts->speeds.size(), 2U);
        QCOMPARE(capture->timed().runs.size(), 4U);
        QCOMPARE(checked({stored}).verdict(), Verdict::Pass);
        const std::string facts = contentOf(stored / "run.json");
        for (const auto& [content, said] :
             {std::pair(replaced(facts, "\"version\": 1", "\"version\": 2"), "reads up to version 1"),
              {replaced(facts, "\"dump\": \"", "\"dump\": \"0"), "another dump"},
              {replaced(facts, "\"repeats\": 0", "\"repeats\": 9"), "repeats no earlier one"},
              {facts.substr(0, facts.size() / 2), "line"}}) {
            const TempFolder folder(stored);
            folder.write("run.json", content);
            const CaptureHandle without = loadCapture({folder.path()});
            VERIFY_CONTAINS(findingOf(without->findings, FindingCode::UnusableRunFacts).message, said);
            QCOMPARE(without->runs.size(), 1U);
        }
    }

    void theFormatAndVersionOfFactsComeBeforeTheirRuns() {
        const auto read = [](std::string_view format, int version) {
            constexpr std::string_view runs = R"([{"inputs": [{"dtype": "float32", "shape": [-1, 3]}]}])";
            const std::string text =
                fmt::format(R"({{"format": "{}", "version": {}, "runs": {}}})", format, version, runs);
            return readRunFacts({reinterpret_cast<const std::uint8_t*>(text.data()), text.size()});
        };
        QVERIFY(!read("another-tool", 1));
        VERIFY_FAILS(read(RunFacts::format, 2), "reads up to version 1");
        VERIFY_FAILS(read(RunFacts::format, 1), "negative size");
    }

    void emulatedTimesCountForNothing() {
        const Path emulated = dataPath("ran/qemu-max");
        const Diagnosis result = compared(dataPath("ran/version-1"), emulated);
        QVERIFY(result.times.empty());
        QCOMPARE(run("profile %ran/version-1", emulated).status, 2);
        VERIFY_FAILS(baselineOf(*result.target->capture), "its times mean nothing");
        const TempFolder folder;
        const Path matrix = folder.write(
            "matrix.yaml", fmt::format("{{reference: a, baselines: saved, models: {{m: {{a: {0}, b: {0}}}}}}}",
                                       quoteJson(emulated.string())));
        const MatrixCell cell = runMatrix(loadMatrixFile(matrix), {.saveBaselines = true, .minScore = 950}).cells.at(0);
        QVERIFY2(cell.verdict != CellVerdict::Error && !cell.score, cell.summary.c_str());
        for (const char* command : {"info", "ops", "profile"})
            VERIFY_CONTAINS(run(command, emulated).out, "mean nothing");
    }

    void theKernelsOfBothSidesAreNamed() {
        const Table table = kernelTable(compared(dataPath("ran/version-1"), dataPath("ran/qemu-max")), false);
        QCOMPARE(table.rows.at(0)[0].text, "Convolution");
        VERIFY_CONTAINS(table.rows[0][1].text, "(NHWC, QC8) IGEMM");
        VERIFY_CONTAINS(table.rows[0][2].text, "PQS8");
        QVERIFY(kernelTable(compared(dataPath("ran/version-1"), dataPath("ran/version-1")), false).rows.empty());
    }

    /// The stand-in leaves what a stock runtime once wrote for that program, float16's damage included.
    void exampleRunnerIsGivenABundleAndRoomEnough() {
        for (const Path& stock : {capturePath("cnn-fp32-one-case"), dataPath("ran/example-runner")}) {
            const TempFolder folder;
            RunRequest request{.program = {.path = stock, .testCase = 0}, .folder = folder / "out"};
            request.runner = writeScript(
                folder, "example_runner",
                fmt::format("cp \"${{1#--bundled_program_path=}}\" {0}/sent.bpte; echo -n \"${{4#*=}}\" >{0}/size\n"
                            "cp {1}/etdump.etdp {1}/debug_output.bin .\n",
                            shellWord(folder.path()), shellWord(stock)));
            const CaptureHandle made = runOnDevice(request);
            const CaptureHandle original = loadCapture({stock});
            QVERIFY(!made->recovered &&
                    std::ranges::equal(made->runs.at(0).tensors, original->runs.back().tensors, identical));
            std::int64_t logged = 0;
            for (const Tensor& tensor : made->runs[0].tensors) logged += std::ssize(tensor.bytes());
            QVERIFY(parseInteger(contentOf(folder / "size")) > logged);
            const CaptureHandle sent =
                runOnDevice({.program = {folder / "sent.bpte"}, .folder = folder / "sent", .repeats = 0});
            QVERIFY(std::ranges::equal(sent->runs.at(0).inputs, made->runs[0].inputs, identical));
            request.threads = {2};
            VERIFY_FAILS(runOnDevice(request), "example_runner cannot");
        }
    }

    void bisectNamesARealFaultOfXnnpack() {
        const TempFolder folder;
        const Path source = barePath("sqrt-inf");
        const RunRequest request{.program = {.path = source / "model.pte", .inputs = {source / "inputs.npz"}},
                                 .folder = folder / "a"};
        const Bisection found = bisectOnDevice(request, 1 << 20);
        QCOMPARE(found.end, Bisection::End::Found);
        VERIFY_CONTAINS(nameOf(*found.analysis.diagnosis.target->capture, found.suspect()->op), "sqrt");
        VERIFY_FAILS(bisectOnDevice(request, 1 << 20), "new or empty folder");

        const Bisection healthy = bisectOnDevice(requestToRun("cnn-xnnpack", folder / "b"), 1 << 20);
        QCOMPARE(healthy.end, Bisection::End::Clear);
        QCOMPARE(healthy.captures.size(), 2U);
        QVERIFY(!healthy.analysis.diagnosis.target->capture->files.taps.empty());
    }

    void aMatrixRunsEveryModelEverywhere() {
        const TempFolder folder;
        std::filesystem::create_symlink(dataPath(""), folder / "data");
        const std::string text = replaced(contentOf(dataPath("gate/matrix-version-2.yaml")), "../", "data/");
        const MatrixFile file = loadMatrixFile(folder.write("matrix.yaml", text));
        VERIFY_CONTAINS(runMatrix(file).cells.at(0).summary, "--execute makes it");
        const Matrix matrix = runMatrix(file, {.execute = true});
        QCOMPARE(matrix.cells.size(), 5U);
        for (const MatrixCell& cell : matrix.cells) QVERIFY2(cell.verdict == CellVerdict::Pass, cell.summary.c_str());
        QCOMPARE(loadCapture({matrix.cell("small", "single")->capture})->runFacts->machine.threads, 1);
        QVERIFY(loadCapture({matrix.cell("digits", "single")->capture})->methods[0].plan->delegates.size() > 1);

        const auto loadWith = [&](const char* on) {
            return loadMatrixFile(folder.write("bad.yaml", replaced(text, "on: local,", on)));
        };
        VERIFY_FAILS(loadWith("on: phone,"), "is no device");
        VERIFY_FAILS(loadWith("on: local, command: [x],"), "either");
        VERIFY_FAILS(loadWith(""), "is for a device with");
    }
};

ETSCOPE_TEST(TestRun)
#include "test_run.moc"
