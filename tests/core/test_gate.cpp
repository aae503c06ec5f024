#include <QTest>
#include <QXmlStreamReader>
#include <csignal>
#include "core/gate/gate_report.h"
#include "tests/support/command.h"
#include "tests/support/dump_builder.h"
#include "tests/support/expect.h"
#include "tests/support/seeded.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"

using namespace etscope;
using namespace etscope::test;

namespace {

QString verdictsOf(const Matrix& matrix) {
    QStringList words;
    for (const MatrixCell& cell : matrix.cells) words << std::string(nameOf(cell.verdict)).c_str();
    return words.join(' ');
}

/// One cell, of the model m on the device d, which has the tag t. Fault 01 is in #4, a float16 convolution in
/// block1.depthwise.
Matrix oneCell(const std::string& target, const std::string& rules, const std::string& reference = "cpu") {
    const TempFolder folder;
    return runMatrix(
        loadMatrixFile(folder.write(
            "m.yaml",
            fmt::format("reference: {}\ndevices: {{d: {{tags: [t]}}}}\nmodels: {{m: {{cpu: {}, d: {}}}}}\nrules: [{}]",
                        reference, capturePath("cnn-fp32").string(), capturePath(target).string(), rules))),
        {.device = reference == "cpu" ? "" : "d"});
}

/// 50 runs of 20 ops, with the jitter, drift and spikes of a shared machine. Op 0 takes a third of the time.
Baseline simulated(Seeded& random, double slowdown) {
    Capture capture;
    capture.names = {"op"};
    capture.files.dump = "simulated";
    std::array<double, 20> placement{};
    for (double& each : placement) each = 1 + 0.01 * random.normal();
    double mood = 0;
    for (int index = 0; index < 50; ++index) {
        Run& run = capture.runs.emplace_back();
        mood = 0.8 * mood + 0.01 * random.normal();
        for (int op = 0; op < 20; ++op) {
            const double time = (op == 0 ? 1e6 * slowdown : 1e4 * op) * placement[op] *
                                std::exp(mood + 0.04 * random.normal()) * (random.uniform() < 0.03 ? 3 : 1);
            run.events.push_back({run.end, run.end + std::llround(time)});
            run.end = run.events.back().end;
            run.steps.push_back({.instruction = op, .event = op});
        }
    }
    return baselineOf(capture);
}

}  // namespace

class TestGate : public QObject {
    Q_OBJECT

private slots:
    void theReleasedFileStillGivesItsVerdicts() {
        const Matrix matrix = runMatrix(loadMatrixFile(dataPath("gate/matrix-version-1.yaml")));
        QCOMPARE(verdictsOf(matrix), "pass expected-fail pass fail skip pass");
        QVERIFY(matrix.cells[0].runs == 3 && matrix.cells[3].suspect->text() == "#4" &&
                matrix.cells[3].cause == "channel");
        QCOMPARE(countOf(matrix.findings, FindingCode::UnusedRule), 1);
        QCOMPARE(run("matrix %gate/matrix-version-1.yaml").status, 1);
        QCOMPARE(run("matrix %gate/matrix-version-1.yaml --device npu").status, 0);
        QCOMPARE(run("matrix %gate/matrix-version-1.yaml --device nothing").status, 2);
    }

    void rulesDecideACell() {
        for (const auto& [target, rules, verdict] : std::initializer_list<std::array<const char*, 3>>{
                 {"01", "{tag: t, model: m, action: expect-fail, reason: r}", "expected-fail"},
                 {"01", "{tag: other, action: expect-fail, reason: r}", "fail"},
                 {"cnn-xnnpack", "{device: 'd*', action: expect-fail, reason: r}", "unexpected-pass"},
                 {"cnn-int8", "{action: tolerance, atol: 10, reason: r}", "pass"},
                 {"missing", "{action: skip, reason: r}", "skip"},
                 {"missing", "{action: expect-fail, reason: r}", "error"},
                 {"cnn-timing-a", "{action: expect-fail, reason: r}", "error"},
                 {"01", "{op: '*conv*', dtype: float16, action: expect-fail, reason: r}", "expected-fail"},
                 {"01", "{module: block1, action: skip, reason: r}", "skip"},
                 {"01", "{op: convolution, action: tolerance, atol: 10, reason: r}", "pass"},
                 {"01", "{op: convolution, action: tolerance, atol: 0.002, reason: r}", "fail"},
                 {"01", "{module: block2, action: expect-fail, reason: r}", "fail"},
                 {"01", "{op: convolution, dtype: float32, action: skip, reason: r}", "fail"},
                 {"cnn-int8", "{op: '*', action: expect-fail, reason: it has no suspect}", "fail"},
                 {"cnn-fp32", "{op: relu, action: expect-fail, reason: r}", "unexpected-pass"},
                 {"01",
                  "{module: block1, action: expect-fail, reason: r}, {module: stem, action: expect-fail, reason: r}",
                  "unexpected-pass"},
                 {"cnn-fp32", "{op: relu, action: skip, reason: r}", "pass"}}) {
            const QString found = verdictsOf(oneCell(target, rules));
            QVERIFY2(found == verdict, qPrintable(found + " for " + rules));
        }
        VERIFY_CONTAINS(tally(oneCell("cnn-fp32", "{op: relu, action: skip, reason: r}")), "0 skip; 2 ops skipped");
        QCOMPARE(countOf(oneCell("cnn-fp32", "{op: gelu, action: skip, reason: r}").findings, FindingCode::UnusedRule),
                 1);
        QCOMPARE(verdictsOf(oneCell("01", "{op: convolution, action: expect-fail, reason: r}", "bundled")),
                 "expected-fail");
    }

    void theLargestToleranceHoldsForOpsToo() {
        const std::string tight = "{op: add, action: tolerance, atol: 1e-9, reason: r}";
        VERIFY_CONTAINS(matrixText(oneCell("01", tight), false), "Outside their rule's tolerance: #");
        const Matrix loose = oneCell("01", tight + ", {action: tolerance, atol: 100, reason: r}");
        QCOMPARE(verdictsOf(loose), "pass");
        QVERIFY(!contains(matrixText(loose, false), "Outside their rule's tolerance"));
    }

    void flagsOverrideTheFileEvenWithDefaults() {
        const TempFolder folder;
        const Path file = folder.write("rules.yaml", "tolerance: {preset: torch, qtol: 50}");
        const TolerancePolicy policy = loadMatrixFile(file, true).toleranceOf({});
        QVERIFY(policy.preset == Preset::Torch && policy.qtol == 50);
        QCOMPARE(run("compare @cnn-fp32 @cnn-int8 --qtol 0 --preset backend --csv --rules", file).out,
                 run("compare @cnn-fp32 @cnn-int8 --csv").out);
        VERIFY_CONTAINS(run("compare @cnn-fp32 @cnn-int8 --preset backend --rules", file).out, "preset backend");
    }

    void aCellSaysWhatItDidNotCompare() {
        VERIFY_CONTAINS(matrixMarkdown(oneCell("cnn-fp32-one-case", "")), "Not compared: 2 runs of the reference.");
        VERIFY_CONTAINS(matrixText(oneCell("cnn-fp32-one-case", "", "bundled"), false), "Not run: 2 test cases.");
        QVERIFY(oneCell("cnn-xnnpack", "").cells[0].caveats.empty());
    }

    void aRecordDoesNotStandInForAMissingDump() {
        const TempFolder folder;
        folder.write("etrecord.bin", contentOf(dataPath("tensors/outputs.etrecord")));
        QCOMPARE(run("compare @small", folder.path()).status, 2);
        QCOMPARE(run("compare @small --recorded-outputs", folder.path()).status, 0);
    }

    void anOldCaptureNeverPassesForANewOne() {
        const TempFolder folder;
        const auto after = [&](const std::string& script) {
            const Path file = folder.write(
                "m.yaml", fmt::format("reference: cpu\ndevices: {{d: {{command: [sh, -c, '{}', '{{reference}}', "
                                      "'{{capture}}']}}}}\nmodels: {{m: {{cpu: {}, d: net-3.2}}}}",
                                      script, capturePath("small").string()));
            return runMatrix(loadMatrixFile(file), {.execute = true}).cells[0];
        };
        QCOMPARE(after("cp $0/* $1").verdict, CellVerdict::Pass);
        VERIFY_CONTAINS(after("date >$1/run.txt").summary, "etdump.etdp: the device's command did not write it");
        VERIFY_CONTAINS(after("cp $0/*.etdp $1").summary, "debug_output.bin: the device's command did not write it");
        std::signal(SIGCHLD, SIG_IGN);
        VERIFY_CONTAINS(after("cp $0/* $1; exit 3").summary, "exited with 3");
    }

    void aReportToRedirectedOutputAddsToIt() {
        const TempFolder folder;
        QProcess process;
        process.setStandardOutputFile(folder.write("summary.md", "earlier\n").c_str(), QIODevice::Append);
        process.start(ETSCOPE_PROGRAM, {"matrix", dataPath("gate/matrix-version-1.yaml").c_str(), "--device", "npu",
                                        "--markdown", "/dev/stdout"});
        QVERIFY(process.waitForFinished(300000));
        VERIFY_CONTAINS(contentOf(folder / "summary.md"), "earlier\n### etscope: PASS");
        VERIFY_CONTAINS(contentOf(folder / "summary.md"), "PASS  1 cell");
    }

    void compareAndVerifyTakeTheSameRules() {
        const std::string rules = " --rules %gate/matrix-version-1.yaml";
        QCOMPARE(run("compare @cnn-fp32 @cnn-int8" + rules).status, 0);  // the file knows that capture as the npu's
        QCOMPARE(json("compare @cnn-fp32 @cnn-int8" + rules).root()["gate"]["verdict"].text(), "expected-fail");
        QCOMPARE(run("compare @cnn-fp32 @cnn-xnnpack --device npu" + rules).status, 1);
        QCOMPARE(run("verify @01" + rules).status, 1);
        QCOMPARE(run("verify @01 --device npu" + rules).status, 0);
        VERIFY_CONTAINS(run("compare @cnn-fp32 @01 --model words --tag vulkan" + rules).out,
                        "SKIP  Rule in line 15, skip: driver bug");
    }

    void mistakesGetALineAndASuggestion() {
        const TempFolder folder;
        const std::string start = "reference: cpu\nmodels:\n  m: {cpu: a, gpu: b}\n";
        for (const auto& mistake : std::initializer_list<std::pair<std::string, const char*>>{
                 {start + "rule: []", "line 4: \"rule\" is not a field of the file. Did you mean \"rules\"?"},
                 {start + "rules:\n  - {action: expect_fail, reason: r}",
                  "line 5: \"expect_fail\" is not an action. Did you mean \"expect-fail\"?"},
                 {start + "rules:\n  - action: skip", "line 5: this rule has no reason"},
                 {start + "rules:\n  - action: skip\n    reason: r\n    device:\n",
                  "line 7: device must be one piece of text"},
                 {start + "rules:\n  - {action: tolerance, atol: '0,1', reason: r}", "line 5: atol must be a number"},
                 {start + "rules:\n  - {action: skip, dtype: float15, reason: r}", "Did you mean \"float16\"?"},
                 {start + "rules:\n  - {action: skip, op: *max, reason: r}",
                  "Put a pattern that starts with * in quotes"},
                 {start + "devices: {gpu: {command: ./run it}}", "line 4: command must be a list"},
                 {start + "devices: {gpu: {command: [run, '{captrue}']}}", "Did you mean \"{capture}\"?"},
                 {start + "  m: {cpu: a, gpu: b}", "line 4: \"m\" is given twice"},
                 {start + "  n: {gpu: b}", "line 4: the model n has no capture for the reference"},
                 {replaced(start, ": cpu", ": cpi"), "line 1: \"cpi\" is not a device"},
                 {start + "version: 3", "it has version 3"}})
            VERIFY_FAILS(loadMatrixFile(folder.write("m.yaml", mistake.first)), mistake.second);
    }

    void commandsRunOnlyWhenAsked() {
        const TempFolder folder;
        const Path file = folder.write("m.yaml",
                                       "reference: cpu\ndevices:\n"
                                       "  good: {command: [sh, -c, 'echo \"$2\" >&2; cp \"$0\"/* \"$1\"', "
                                       "'{reference}', '{capture}', '{model}']}\n"
                                       "  fails: {command: [sh, -c, 'echo no board; exit 3']}\n  idle: {command: "
                                       "['true']}\n  absent: {command: [./nothing]}\n"
                                       "  slow: {command: [sh, -c, 'sleep 600 & echo $! >child; wait'], timeout: 1}\n"
                                       "models:\n  '$(a b)': {cpu: " +
                                           capturePath("small").string() + ", good: new, fails: x, idle: " +
                                           capturePath("small").string() + ", absent: y, slow: z}\n");
        const Matrix unasked = runMatrix(loadMatrixFile(file));
        QCOMPARE(verdictsOf(unasked), "error error pass error error");
        VERIFY_CONTAINS(unasked.cells[0].summary, "--execute makes it");
        QVERIFY(foldersIn(folder.path()).empty());
        const Matrix matrix = runMatrix(loadMatrixFile(file), {.execute = true});
        QCOMPARE(verdictsOf(matrix), "pass error error error error");
        QCOMPARE(contentOf(matrix.cells[0].log), "$(a b)\n");
        VERIFY_CONTAINS(matrix.cells[1].summary, "exited with 3");
        VERIFY_CONTAINS(matrix.cells[1].logEnd, "no board");
        VERIFY_CONTAINS(matrix.cells[2].summary, "wrote nothing");
        // POSIX lets a system tell of that by this status instead, and qemu-user does.
        QVERIFY(contains(matrix.cells[3].summary, "cannot be started") ||
                contains(matrix.cells[3].summary, "exited with 127"));
        VERIFY_CONTAINS(matrix.cells[4].summary, "stopped after 1 s");
        // A process that has ended has no command line, even before it is reaped.
        const auto isRunning = [&] {
            QFile line(QString("/proc/%1/cmdline").arg(std::string(trimmed(contentOf(folder / "child"))).c_str()));
            return line.open(QIODevice::ReadOnly) && !line.readAll().isEmpty();
        };
        QTRY_VERIFY(!isRunning());
        QCOMPARE(run("matrix", file).status, 2);
    }

    void reportsKeepNamesAsText() {
        Matrix matrix = runMatrix(loadMatrixFile(dataPath("gate/matrix-version-1.yaml")), {.model = "digits"});
        matrix.cells[3].summary = "<b>|\"&\x01\uFFFF #4 @name";
        QXmlStreamReader xml(matrixJunit(matrix).c_str());
        QStringList seen;
        while (!xml.atEnd()) {
            if (xml.readNext() != QXmlStreamReader::StartElement) continue;
            if (xml.name() == u"testsuites")
                seen << xml.attributes().value("tests").toString() << xml.attributes().value("failures").toString();
            if (xml.name() == u"failure" || xml.name() == u"skipped")
                seen << xml.attributes().value("message").left(6).toString();
        }
        QVERIFY(!xml.hasError());
        QCOMPARE(seen, QStringList({"4", "1", "Rule i", "<b>|\"&"}));
        const std::string markdown = matrixMarkdown(matrix);
        VERIFY_CONTAINS(markdown, "expect-fail: not calibrated yet");
        VERIFY_CONTAINS(markdown, " `#4` @&#8203;name");
        QVERIFY(!contains(replaced(markdown, "\\<", ""), "<b"));
    }

    void addsARuleToAnyKindOfFile() {
        const TempFolder folder;
        const Rule rule{.action = Rule::Action::Tolerance, .reason = "a: \"b\" #c", .op = "*max", .atol = 0.25};
        for (const std::string text :
             {"", "# note\nrules:\n", "rules: []", "rules:\r\n    # note\r\n    - action: skip\r\n      reason: r\r\n",
              "rules:\n- {action: skip, reason: r}\nversion: 1\n",
              "{\"rules\": [{\"action\": \"skip\", \"reason\": \"r\"}]}", "{\"version\": 1}"}) {
            const Path path = text.empty() ? folder / "new.yaml" : folder.write("rules.yaml", text);
            addRule(path, rule);
            const std::vector<Rule> rules = loadMatrixFile(path, true).rules;
            QCOMPARE(rules.size(), contains(text, "skip") ? 2U : 1U);
            QCOMPARE(ruleText(rules[0]), ruleText(rule));
            QCOMPARE(contains(contentOf(path), "# note"), contains(text, "# note"));
            if (text.starts_with('{')) QVERIFY(JsonDocument(contentOf(path)).root()["rules"].isArray());
        }
    }

    void givesTorchBenchsScore() {
        const JsonDocument result = json("score %gate/torchbench.yaml %gate/torchbench-metrics.json");
        QVERIFY(std::abs(result.root()["score"].number().value_or(0) - 972.9352789772) < 1e-9);
        double product = 1000;
        for (const Json& entry : result.root()["entries"].items()) product *= entry["factor"].number().value_or(0);
        QVERIFY(std::abs(product - 972.9352789772) < 1e-9);
        QCOMPARE(run("score %gate/torchbench.yaml %gate/torchbench-metrics.json --min-score 973").status, 1);
        QCOMPARE(run("score %gate/torchbench.yaml %gate/torchbench-metrics.json --min-score 972").status, 0);
        const TempFolder folder;
        const std::string metrics = contentOf(dataPath("gate/torchbench-metrics.json"));
        for (const auto& [from, to, message] :
             std::initializer_list<std::array<const char*, 3>>{{"[d-", "[e-", "it lacks what"},
                                                               {"_gmem", "2_latency", "it has more than"},
                                                               {"9.3", "\"err\"", "is \"err\""},
                                                               {"9.3", "0", "above 0"}})
            VERIFY_CONTAINS(run("score %gate/torchbench.yaml", folder.write("m.json", replaced(metrics, from, to))).err,
                            message);
    }

    void aSavedBaselineStandsForItsCapture() {
        const TempFolder folder;
        QCOMPARE(run("score @cnn-timing-a @cnn-timing-b --min-score 2000 --save", folder / "a.json").status, 1);
        QVERIFY(filesIn(folder.path()).empty());
        QCOMPARE(run("score @cnn-timing-a --save", folder / "a.json").status, 0);
        const Baseline target = loadBaseline({capturePath("cnn-timing-b")});
        const std::string wanted = scoreJson(scoreOf(loadBaseline({capturePath("cnn-timing-a")}), target), "");
        for (const Path& path : {folder / "a.json", dataPath("gate/baseline-version-1.json")})
            QCOMPARE(scoreJson(scoreOf(loadBaseline({path}), target), ""), wanted);
        VERIFY_CONTAINS(run("score @cnn-timing-a @cnn-timing-b --reference-time-unit cycles").err, "is in cycles and");
        QCOMPARE(run("score @cnn-timing-a @cnn-timing-b --fail-on-slower").status, 0);
        QCOMPARE(run("score @cnn-fp32 @cnn-fp32 --fail-on-slower").status, 2);  // three runs judge nothing
    }

    void aMatrixGatesOnItsBaselines() {
        const TempFolder folder;
        const auto record = [&](std::uint64_t time) {
            createFolder(folder / "d");
            DumpBuilder()
                .block()
                .span("Method::execute", noInstruction, 10, 10 + time)
                .tensor(noInstruction, floats({1}))
                .save(folder / "d");
        };
        const MatrixFile file =
            loadMatrixFile(folder.write("m.yaml", "reference: r\nbaselines: saved\nmodels: {m: {r: d, d: d}}"));
        record(1000);
        QCOMPARE(verdictsOf(runMatrix(file, {.minScore = 900})), "error");
        QCOMPARE(verdictsOf(runMatrix(file, {.saveBaselines = true})), "pass");
        record(1250);
        const Matrix slower = runMatrix(file, {.minScore = 900});
        QCOMPARE(verdictsOf(slower), "fail");
        QCOMPARE(slower.cells[0].score.value_or(0), 800.0);
        for (int attempt = 0; attempt < 2; ++attempt)
            QCOMPARE(verdictsOf(runMatrix(file, {.saveBaselines = true, .minScore = 900})), "fail");
        QCOMPARE(runMatrix(file, {.saveBaselines = true, .minScore = 700}).cells[0].score.value_or(0), 800.0);
        QCOMPARE(runMatrix(file).cells[0].score.value_or(0), 1000.0);
    }

    void regressionsRespectNoise() {
        Seeded random(7);
        int alarms = 0;
        int caught = 0;
        constexpr int trials = 100;
        for (int trial = 0; trial < trials; ++trial) {
            const Baseline baseline = simulated(random, 1);
            alarms += scoreOf(baseline, simulated(random, 1)).ops.empty() ? 0 : 1;
            const Score slowed = scoreOf(baseline, simulated(random, 1.2));
            caught += slowed.slowerOps() > 0 && slowed.ops[0].instruction == 0 ? 1 : 0;
        }
        qInfo("of %d: %d false alarms, %d slowdowns caught", trials, alarms, caught);
        QVERIFY(alarms <= trials / 20);
        QVERIFY(caught >= trials * 95 / 100);
    }
};

ETSCOPE_TEST(TestGate)
#include "test_gate.moc"
