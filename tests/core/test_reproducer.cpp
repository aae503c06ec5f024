#include <QTest>
#include <set>

#include "core/report/embedded.h"
#include "core/report/reproducer.h"
#include "core/session/document.h"
#include "core/session/report_content.h"
#include "tests/support/command.h"
#include "tests/support/expect.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"

using namespace etscope;
using namespace etscope::test;

/// Runs reproduce.py as the maintainer who receives it would.
class TestReproducer : public QObject {
    Q_OBJECT

    QString python_;

    static Result runPython(const QString& program, const QStringList& arguments) {
        QProcess process;
        process.start(program, arguments);
        if (!process.waitForFinished(-1) || process.exitStatus() != QProcess::NormalExit) return {};
        return {process.exitCode(), process.readAllStandardOutput().toStdString(),
                process.readAllStandardError().toStdString()};
    }
    Result reproduce(const Path& folder, const QStringList& more = {}) const {
        Result result = runPython(python_, QStringList{(folder / "reproduce.py").c_str()} + more);
        // An exception exits with 1 too.
        if (!result.err.empty()) result = {-1, result.out + result.err};
        return result;
    }
    static DocumentHandle opened(const Path& path) {
        return loadDocument(setupOf({path}), nullptr, Progress::ignored());
    }
    static std::string namesIn(const Path& folder) {
        std::vector<std::string> names;
        for (const Path& file : filesIn(folder)) names.push_back(file.filename().string());
        return join(names, " ");
    }

private slots:
    void initTestCase() {
        // Debian's package serves only Debian's Python, which need not be the first on the path.
        for (const char* program : {"python3", "/usr/bin/python3"}) {
            if (python_.isEmpty() && runPython(program, {"-c", "import numpy"}).status == 0) python_ = program;
        }
        if (python_.isEmpty()) QSKIP("NumPy is not installed. `packaging/setup test` installs it.");
    }

    void aKernelsFaultShowsAndAMendedOutputPasses() {
        const TempFolder scratch;
        QCOMPARE(run("report --reproducer @cnn-fp32 @01 -o", scratch.path()).status, 0);
        VERIFY_CONTAINS(contentOf(scratch / "report.md"), "    python3 reproducer/reproduce.py\n");
        const Path folder = scratch / "reproducer";
        QCOMPARE(
            namesIn(folder),
            "bias.npy expected.npy input.npy numpy_ops.py op.json output.npy reproduce.py rounding.npy weight.npy");
        const Result faulty = reproduce(folder);
        QVERIFY2(faulty.status == 1, faulty.out.c_str());
        for (const char* part : {"groups=16", "Computed with NumPy", "Where: axis 1 at 5 (of 16).",
                                 "FAULT: the device's output is not what NumPy computes"})
            VERIFY_CONTAINS(faulty.out, part);
        QCOMPARE(reproduce(folder, {(folder / "expected.npy").c_str()}).status, 0);

        // NumPy's verdict rests on the inputs, and not on the saved answer.
        scratch.write("reproducer/op.json", replaced(contentOf(folder / "op.json"), "\"expected.npy\"", "null"));
        QCOMPARE(reproduce(folder).status, 1);
    }

    void eachKindOfFaultShows_data() {
        QTest::addColumn<QString>("capture");
        QTest::addColumn<QString>("says");
        const QString byNumPy = "is not what NumPy computes";
        for (const char* fault : {"02", "04", "06", "08", "22", "24", "26", "40", "44"})
            QTest::newRow(fault) << QString("faults/") + fault << byNumPy;
        for (const char* name : {"inside/vulkan-conv-grouped", "inside/vulkan-gelu", "reports/group-norm-nan",
                                 "bare/gelu", "bare/div-trunc", "bare/nearest-scale", "kernels/nhwc-flip"})
            QTest::newRow(name) << QString("cases/") + name << byNumPy;
        QTest::newRow("a quantiser") << "../../resources/sample/shapes-int8"
                                     << "values (28%)";
        QTest::newRow("a shared scale") << "cases/quant/concat-scale"
                                        << "It turns 100% of the values";
        QTest::newRow("a backend's pass") << "cases/inside/untapped-faulty"
                                          << "the difference lies in those";
        QTest::newRow("a coarse table") << "cases/devices/tosa-table-reciprocal" << byNumPy;
        for (const char* name : {"half-logit", "half-underflow"})
            QTest::newRow(name) << QString("cases/users/") + name << "the difference lies in the dtype";
        QTest::newRow("an op that NumPy lacks") << "cases/kernels/nhwc-gather"
                                                << "The saved expected output is used";
    }
    void eachKindOfFaultShows() {
        QFETCH(QString, capture);
        QFETCH(QString, says);
        const TempFolder folder;
        const DocumentHandle document = opened(dataPath(capture.toStdString()));
        writeReproducer(document->diagnosis, *gatherReport(document, {}, {}, Progress::ignored()).fault, folder.path());
        const Result result = reproduce(folder.path());
        QVERIFY2(result.status == 1, result.out.c_str());
        VERIFY_CONTAINS(result.out, says.toStdString());
        QCOMPARE(contentOf(folder / "reproduce.py"), std::string(embedded::reproducer.text));
    }

    void theNumPyOpsGivePyTorchsResults() {
        const Result result = runPython(python_, {dataPath("../tools/check_numpy_ops.py").c_str()});
        QVERIFY2(result.status == 0, (result.out + result.err).c_str());
    }

    void healthyOpsPass() {
        std::set<std::string> tried;
        for (const Path& path : {capturePath("cnn-fp16"), capturePath("gpt-fp32"), capturePath("cnn-int8"),
                                 capturePath("cnn-xnnpack-int8"), capturePath("cnn-vulkan")}) {
            const DocumentHandle document = opened(path);
            for (const OpRow& row : document->rows) {
                const bool isNew = row.kind == OpRow::Kind::Op && row.partition < 0 && tried.insert(row.name).second;
                if (!isNew) continue;
                const TempFolder folder;
                writeReproducer(document->diagnosis, *reportedFault(document->diagnosis, {Target, row.ops[Target]}),
                                folder.path());
                const Result result = reproduce(folder.path());
                QVERIFY2(result.status == 0 && contains(result.out, "is what NumPy computes"), result.out.c_str());
            }
        }
        QVERIFY(tried.size() > 20);
    }

    void aHostileNameIsOnlyPrinted() {
        const TempFolder capture(capturePath("01"));
        for (const char* name : {"etdump.etdp", "model.bpte"})
            capture.write(name, replaced(contentOf(capture / name), "convolution", "../\x1b[2J\"');"));
        const DocumentHandle document = opened(capture.path());
        const Path folder = capture / "made/reproducer";
        writeReproducer(document->diagnosis,
                        *reportedFault(document->diagnosis, {Target, document->rows[4].ops[Target]}), folder);
        QVERIFY(filesIn(capture / "made").empty());
        QCOMPARE(namesIn(folder).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_. "), std::string::npos);
        const Result result = reproduce(folder);
        VERIFY_CONTAINS(result.out, "this script has no NumPy version of");
        QVERIFY2(result.status == 2 && !contains(result.out, "\x1b"), result.out.c_str());
    }
};

ETSCOPE_TEST(TestReproducer)
#include "test_reproducer.moc"
