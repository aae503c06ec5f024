#include <QTest>

#include "core/base/archive.h"
#include "core/report/report_page.h"
#include "core/report/wording.h"
#include "core/session/report_archive.h"
#include "core/session/selection.h"
#include "core/session/summary.h"
#include "tests/support/command.h"
#include "tests/support/expect.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"

using namespace etscope;
using namespace etscope::test;

/// What a report says, and the ZIP that it travels in.
class TestBugReport : public QObject {
    Q_OBJECT

    static std::string reportOn(const std::string& captures) {
        const TempFolder folder;
        const Result result = run("report " + captures + " -o", folder.path());
        return result.status == 0 ? contentOf(folder / "report.md") : result.err;
    }

    /// All that the window shows of a setup at first sight.
    static std::string outlineOf(const Document& document) {
        const DocumentSummary summary = summaryOf(document);
        std::vector<std::string> lines = {summary.word, summary.sentence, sidesSentence(document),
                                          counted(std::ssize(document.sides[Target]->artifacts.links), "link")};
        for (const OpRow& row : document.rows) lines.push_back(fmt::format("{} {}", row.label(), row.relativeError()));
        return join(lines, "\n");
    }

private slots:
    void itGivesTheDeviceTheVersionAndTheBackends() {
        const std::string ran = reportOn("%ran/qemu-max");
        for (const char* part : {"| Device | qemu:max (aarch64, emulated by QEMU 7.2.22) |",
                                 "| ExecuTorch's version | ExecuTorch 1.6.0 |"})
            VERIFY_CONTAINS(ran, part);
        const std::string dumped = reportOn("&selfie");
        for (const char* part :
             {"| Device | the files do not tell |", "| ExecuTorch's version | the files do not tell |",
              "(XnnpackBackend): 2 partitions; ExecuTorch's own kernels: 2 ops", "| Op | aten::flip.out |",
              "in the dim order \\[0, 2, 3, 1\\]", "| dims | \\[3\\] |"})
            VERIFY_CONTAINS(dumped, part);
    }

    void itGivesTheCompilersFlagsButNoPath() {
        const std::string text = reportOn("%arm/u55");
        VERIFY_CONTAINS(text, "--accelerator-config=ethos-u55-128 --output-format=raw");
        VERIFY_CONTAINS(text, "| Device | it was not run |");
    }

    void anOpInsideAPartitionHasItsBackendAndItsQuantiser() {
        const std::string text = reportOn("&shapes-float &shapes-int8");
        for (const char* part : {"| runs on | XNNPACK (XnnpackBackend) |", "then quantised to int8 with scale 0.00249"})
            VERIFY_CONTAINS(text, part);
    }

    void aSlowdownHasItsLayersAndItsOp() {
        const std::string text = reportOn("&denoiser-cured &denoiser");
        for (const char* part :
             {"## Time by layer", "| conv2 | 313 µs | 6.87 ms |", "XNNPACK to kernels",
              "| Op | aten::convolution.out |", "computed from constants in each run", "| padding | \\[1, 1\\] |"})
            VERIFY_CONTAINS(text, part);
        QVERIFY(!contains(text, "## Partitions"));
    }

    void allItsPartsShowTheRunThatTheWindowOpensOn_data() {
        QTest::addColumn<QString>("reference");
        QTest::addColumn<QString>("target");
        QTest::newRow("a quantiser") << "shapes-float"
                                     << "shapes-int8";
        QTest::newRow("a generation") << "story-float"
                                      << "story-window";
    }
    void allItsPartsShowTheRunThatTheWindowOpensOn() {
        QFETCH(QString, reference);
        QFETCH(QString, target);
        const DocumentHandle document = loadDocument({Comparison::Kind::Captures,
                                                      CaptureRequest{samplePath(reference.toStdString())},
                                                      {samplePath(target.toStdString())}},
                                                     nullptr, Progress::ignored());
        const RunId opening = document->openingRun(document->answer());
        const SelectionHandle selection = describeSelection(document, document->answer(), Progress::ignored(), opening);
        const TempFolder folder;
        QCOMPARE(
            run(QString("report &%1 &%2 --reproducer -o").arg(reference, target).toStdString(), folder.path()).status,
            0);
        const std::string text = contentOf(folder / "report.md");
        const std::string named = fmt::format("run {}", int{opening});
        VERIFY_CONTAINS(text, "In " + named + " the fault shows");
        VERIFY_CONTAINS(text, " is " + formatSnr(selection->tensors[0].tensors.diff) + ". Its largest error");
        VERIFY_CONTAINS(contentOf(folder / "reproducer/op.json"), "In " + named + " of");
        for (const std::string& part : {fmt::format("Target: {}, {}.", document->target().label, named),
                                        fmt::format("Target {}, {}\"", document->target().label, named)})
            VERIFY_CONTAINS(contentOf(folder / "report.html"), part);
        QCOMPARE(contains(text, "| all | clipped |"), target == "shapes-int8");
    }

    void aTraceHasItsDeviceAndItsKernels() {
        const std::string text = reportOn("%traces/kineto.json");
        for (const char* part : {"# TIMING: kineto.json\n", "| Device | Example GPU |", "## Kernels",
                                 "| conv_kernel_4 | 1 |", "| total |", "    etscope profile "})
            VERIFY_CONTAINS(text, part);
        for (const char* part : {"p50", "Artifacts has", "ExecuTorch's version"}) QVERIFY2(!contains(text, part), part);
    }

    void itsCommandForTimesIsTheProfile() {
        const std::string text = reportOn("&denoiser-cured &denoiser");
        VERIFY_CONTAINS(text, "    etscope profile denoiser-cured denoiser\n");
        QVERIFY(!contains(text, "etscope compare"));
    }

    void aQuotedCommandIsCodeAndAQuotedNameIsNot() {
        ReportPage page("", [](std::string text) { return text; });
        page.table({{"Finding"}, {{"Run `etscope tap` on `x` or `etscope <b>`."}}});
        VERIFY_CONTAINS(page.html({}), "Run <code>etscope tap</code> on `x` or `etscope &lt;b&gt;`.");
        VERIFY_CONTAINS(page.markdown({}), "Run `etscope tap` on \\`x\\` or \\`etscope");
    }

    void aRankingThatBlamesAnotherLayerIsNotQuoted() {
        const TempFolder folder;
        QCOMPARE(run("report %cases/inside/tosa-table-rsqrt -o", folder.path()).status, 0);
        const std::string text = contentOf(folder / "report.md");
        VERIFY_CONTAINS(text, "Error enters at op (rsqrt).");
        for (const char* part : {"The fault is at first", "quantisation.png"}) QVERIFY2(!contains(text, part), part);
    }

    void anOpOnAnEthosUHasItsCompilersFigures() {
        const std::string text = reportOn("%arm/u55");
        for (const char* part : {"### Its TOSA operators", "### Its layers in Vela"}) VERIFY_CONTAINS(text, part);
    }

    void aZipOpensAsTheSameComparison_data() {
        QTest::addColumn<QString>("source");
        for (const char* name : {"two", "bare", "loose", "archive", "artifacts", "rules"}) QTest::newRow(name) << name;
    }
    void aZipOpensAsTheSameComparison() {
        QFETCH(QString, source);
        const TempFolder folder;
        Setup setup{Comparison::Kind::Captures, CaptureRequest{capturePath("cnn-fp32")}, {capturePath("01")}};
        setup.options.tolerance.atol = 0.002;
        if (source == "bare") {
            const Path bare = dataPath("cases/bare/gelu");
            std::filesystem::copy(bare / "input0.npy", folder / "elsewhere.npy");
            setup = {.target = {.path = bare / "model.pte", .inputs = {folder / "elsewhere.npy"}}};
            setup.target.files.outputs = {bare / "output0.npy"};
        } else if (source == "loose") {
            setup.reference->path = dataPath("tensors/ref.npy");
            setup.target.path = dataPath("tensors/out.npy");
        } else if (source == "archive") {
            setup = setupOf({dataPath("packed/tapped.tar.gz")});
        } else if (source == "artifacts") {
            setup = setupOf({dataPath("arm/u55")});
        } else if (source == "rules") {
            setup.model = "digits";
            setup.rules = folder.write("matrix.yaml",
                                       "version: 1\nrules:\n"
                                       "  - {model: digits, action: expect-fail, reason: known}\n"
                                       "  - {model: unreleased, action: skip, reason: secret}\n");
        }
        const DocumentHandle before = loadDocument(setup, nullptr, Progress::ignored());
        const Path zip = folder / "sent.zip";
        {
            ReportArchive archive(zip);
            archive.addCaptures(*before, {.setup = setup, .notes = "Mine"});
            archive.commit(Progress::ignored());
        }
        folder.remove("elsewhere.npy");
        QVERIFY(isWorkspace(zip));
        const Workspace workspace = loadWorkspace(zip);
        QCOMPARE(workspace.notes, "Mine");
        QVERIFY(!contains(contentOf(zip / "report.etscope"), "..") &&
                fileOnTheWay(workspace.setup.target.path).filename() == "sent.zip");
        QCOMPARE(outlineOf(*loadDocument(workspace.setup, nullptr, Progress::ignored())), outlineOf(*before));
        if (source == "rules") QVERIFY(!contains(contentOf(workspace.setup.rules), "unreleased"));
    }

    void aZipHoldsOnlyWhatWasRead() {
        const TempFolder capture(capturePath("01"));
        capture.write("diary.txt", "Not for others.\n");
        const Path zip = capture / "out/report.zip";
        const Result written = run("report --captures -o out/report.zip .", {}, capture.path());
        QCOMPARE(written.out, "out/report.zip\n");
        std::vector<std::string> captured;
        for (const auto& entry : unpackArchive(mapFile(zip)->bytes())) {
            if (entry.first.starts_with("captures/")) captured.push_back(Path(entry.first).filename().string());
        }
        QCOMPARE(join(captured, " "), "debug_output.bin etdump.etdp model.bpte");
        QCOMPARE(run("report -o again out/report.zip", {}, capture.path()).status, 0);
        QCOMPARE(contentOf(capture / "again/heatmap.png"), contentOf(zip / "heatmap.png"));
        VERIFY_CONTAINS(run("report -o out/report.zip out/report.zip", {}, capture.path()).err, "it is an input");
    }

    void aZipWithNoCapturesSaysWhatItIs() {
        const TempFolder folder;
        for (const char* flags : {"--captures", "--reproducer"})
            QCOMPARE(run(fmt::format("report @01 {} -o", flags), folder / "report.zip").status, 0);
        QVERIFY(isFolder(folder / "report.zip/reproducer") && !isFolder(folder / "report.zip/captures"));
        const Result opened = run("screenshot -o shot.png report.zip", {}, folder.path());
        QCOMPARE(opened.status, 2);
        VERIFY_CONTAINS(opened.err, "report.zip: it is a bug report that was written without its captures");
    }

    void nothingElseIsReplacedByAZip() {
        const TempFolder folder;
        std::filesystem::copy(dataPath("packed/attached.zip"), folder / "mine.zip");
        VERIFY_CONTAINS(run("report @01 -o", folder / "mine.zip").err, "it is in the way");
        QCOMPARE(contentOf(folder / "mine.zip"), contentOf(dataPath("packed/attached.zip")));
        VERIFY_CONTAINS(run("report @01 --captures -o", folder / "plain").err, "can only go into a ZIP");
    }
};

ETSCOPE_TEST(TestBugReport)
#include "test_bug_report.moc"
