#include <QTest>

#include "core/base/archive.h"
#include "core/base/folder_filter.h"
#include "core/session/workspace.h"
#include "tests/support/answers.h"
#include "tests/support/command.h"
#include "tests/support/expect.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"

using namespace etscope;
using namespace etscope::test;

/// What is made to be shown to others says nothing of who made it.
class TestPrivacy : public QObject {
    Q_OBJECT

    TempFolder root_;
    Path home_ = root_ / "Ann Quibble";
    QByteArray ownHome_ = qgetenv("HOME");

    void verifyAnonymous(const Path& file) const {
        const std::string text = contentOf(file);
        for (const std::string& secret :
             {std::string("Quibble"), root_.path().filename().string(), std::string("/home/user")})
            VERIFY_THAT(!contains(text, secret), "{} holds {}", file.string(), secret);
    }

private slots:

    void initTestCase() {
        createFolder(home_ / "work");
        for (const char* name : {"cnn-fp32", "01", "cnn-fp16-stock", "cnn-outputs-only"})
            std::filesystem::copy(capturePath(name), home_ / "work" / name);
        qputenv("HOME", home_.c_str());
    }
    void cleanupTestCase() { qputenv("HOME", ownHome_); }

    void aPathKeepsItsLastPart() {
        const FolderFilter filter({"/scratch/ann/runs/phone/", "runs/cpu", "../ann/gpu", home_});
        QCOMPARE(filter("/scratch/ann/runs/phone/etdump.etdp: cut"), "phone/etdump.etdp: cut");
        QCOMPARE(filter("runs/cpu and ../ann/gpu"), "runs/cpu and gpu");
        QCOMPARE(filter((home_ / "elsewhere/x").string()), "~/elsewhere/x");
        QCOMPARE(FolderFilter({"runs/cpu"}, true)("runs/cpu/x"), "cpu/x");
    }

    void aReportNamesNoFolder() {
        for (const char* target : {"01", "cnn-fp16-stock"}) {
            const Path report = root_ / "report";
            QCOMPARE(
                run("report --reproducer -o ../../report cnn-fp32", home_ / "work" / target, home_ / "work").status, 0);
            VERIFY_CONTAINS(contentOf(report / "report.md"), std::string("etscope compare cnn-fp32 ") + target);
            for (const auto& entry : std::filesystem::recursive_directory_iterator(report)) {
                if (entry.is_regular_file()) verifyAnonymous(entry.path());
            }
        }
    }

    void aZipNamesNoFolder() {
        const Path target = home_ / "work/01";
        QCOMPARE(run("report --reproducer --strip -o ../../stripped.zip cnn-fp32", target, home_ / "work").status, 0);
        QCOMPARE(run("report --captures -o ../../whole.zip cnn-fp32", target, home_ / "work").status, 0);
        for (const char* zip : {"stripped.zip", "whole.zip"}) {
            const ArchiveFiles files = unpackArchive(mapFile(root_ / zip)->bytes());
            QVERIFY(files.contains("report.html"));
            for (const auto& [name, content] : files) {
                QVERIFY(!contains(name, "Quibble"));
                const bool isCaptured = name.starts_with("captures/");
                QVERIFY(!isCaptured || zip == std::string("whole.zip"));
                if (!isCaptured) verifyAnonymous(root_ / zip / name);
            }
        }
        QVERIFY(!contains(contentOf(root_ / "stripped.zip/report.html"), "relu6"));

        const Result refused = run("report --strip --captures -o both.zip", target, root_.path());
        VERIFY_CONTAINS(refused.err, "A stripped report cannot hold the captures");
        QVERIFY(refused.status == 2 && !std::filesystem::exists(root_ / "both.zip"));
    }

    void aReportNamesNoUserOfADevice() {
        const TempFolder ran(dataPath("ran/qemu-max"));
        ran.write("run.json", replaced(contentOf(ran / "run.json"), "qemu:max", "ssh:Quibble@lab-7"));
        QCOMPARE(run("report -o report", ran.path(), root_.path()).status, 0);
        VERIFY_CONTAINS(contentOf(root_ / "report/report.md"), "| Device | ssh:lab-7 (aarch64");
        verifyAnonymous(root_ / "report/report.html");
        QCOMPARE(run("report --strip -o report", ran.path(), root_.path()).status, 0);
        QVERIFY(!contains(contentOf(root_ / "report/report.html"), "lab-7"));
    }

    void aCaptureInTheHomeFolderIsNotCalledByItsName() {
        std::filesystem::copy(capturePath("01"), home_);
        QCOMPARE(run("report -o report", home_, root_.path()).status, 0);
        verifyAnonymous(root_ / "report/report.md");
    }

    void aPictureNamesNoFolder() {
        // Its verdict is about a file, so the caption would have the path.
        const Path capture = home_ / "work/cut";
        std::filesystem::copy(capturePath("cnn-fp32"), capture);
        std::filesystem::resize_file(capture / "debug_output.bin", 1000);
        for (const char* view : {"timeline", "graph"}) {
            QCOMPARE(run(fmt::format("screenshot -o shot.svg --view {}", view), capture, root_.path()).status, 0);
            verifyAnonymous(root_ / "shot.svg");
        }
    }

    void aMatrixsMarkdownHasNoFolderAndNoLog() {
        writeFile(home_ / "work/matrix.yaml",
                  "reference: cpu\n"
                  "devices: {board: {command: [sh, -c, 'echo token=hunter2; exit 3']}}\n"
                  "models: {digits: {cpu: cnn-fp32, half: cnn-fp16-stock, board: made, gone: absent}}\n");
        const Result result = run("matrix --execute --markdown table.md", home_ / "work/matrix.yaml", root_.path());
        VERIFY_CONTAINS(result.out, "hunter2");
        const std::string markdown = contentOf(root_ / "table.md");
        VERIFY_CONTAINS(markdown, "exited with 3");
        QVERIFY(!contains(markdown, "hunter2"));
        verifyAnonymous(root_ / "table.md");
    }

    void controlCharactersInNotesStayOutOfAReport() {
        saveWorkspace(home_ / "work/noted.etscope",
                      {.setup = {.target = {home_ / "work/01"}}, .notes = "one\x1b[2J\ttwo\a\r\nthree"});
        QCOMPARE(run("report -o report", home_ / "work/noted.etscope", root_.path()).status, 0);
        for (const char* name : {"report/report.md", "report/report.html"}) {
            const std::string text = contentOf(root_ / name);
            VERIFY_CONTAINS(text, "\nthree");
            QCOMPARE(text.find_first_of("\x1b\a\r\t"), std::string::npos);
        }
    }
};

ETSCOPE_TEST(TestPrivacy)
#include "test_privacy.moc"
