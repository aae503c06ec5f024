#include <sys/wait.h>
#include <unistd.h>

#include <QTest>
#include <csignal>

#include "core/base/output.h"
#include "tests/support/command.h"
#include "tests/support/expect.h"
#include "tests/support/packed.h"
#include "tests/support/suite.h"

using namespace etscope;
using namespace etscope::test;

namespace {

using FileContents = std::map<std::string, std::string>;

/// All that is under the folder, hidden or not, but for the list.
FileContents filesUnder(const Path& folder) {
    FileContents found;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
        const std::string name = entry.path().lexically_relative(folder).string();
        if (name != ".etscope-report") found[name] = entry.is_directory() ? "/" : contentOf(entry.path());
    }
    return found;
}

void writeSet(const Path& folder, const FileContents& files) {
    FileSet set(folder, "report");
    for (const auto& [name, content] : files) {
        createFolder((set.draft() / name).parent_path());
        writeFile(set.draft() / name, content);
    }
    set.commit();
}

/// Runs `write` in a process of its own, where it must kill that process.
void dieWhile(const std::function<void()>& write) {
    const pid_t child = ::fork();
    if (child == 0) {
        write();
        ::_exit(0);
    }
    int status = 0;
    QVERIFY(::waitpid(child, &status, 0) == child && WIFSIGNALED(status));
}

}  // namespace

class TestOutput : public QObject {
    Q_OBJECT

private slots:
    void initTestCase() { refuseToOverwriteInputs(); }

    void neverOverwritesAnInputByAnyName() {
        const TempFolder folder(capturePath("small"));
        folder.rename("debug_output.bin", "values");
        std::filesystem::create_symlink("values", folder / "soft");
        std::filesystem::create_hard_link(folder / "values", folder / "hard");
        const FileContents before = filesUnder(folder.path());
        VERIFY_FAILS(writeFile(folder / "etdump.etdp", "x"), "etdump.etdp: it is an ETDump");
        VERIFY_FAILS(writeFile(folder / "model.bpte", "x"), "it is an ExecuTorch program");
        VERIFY_FAILS(writeFile(folder / "etrecord.bin", "x"), "it is an ETRecord");
        QVERIFY(!loadCapture({folder.path()})->files.buffer.empty());
        for (const char* name : {"values", "./values", "soft", "hard"})
            VERIFY_FAILS(writeFile(folder / name, "x"), "it is an input");
        QVERIFY(filesUnder(folder.path()) == before);

        const Path archive = folder.write("a.zip", contentOf(dataPath("packed/attached.zip")));
        loadCapture({archive / "capture"});
        VERIFY_FAILS(writeFile(archive, "x"), "it is an input");
    }

    void commandsRefuseButReplaceTheirOwnFiles() {
        const TempFolder folder(capturePath("small"));
        folder.write("m.yaml", "reference: bundled\nmodels:\n  m: {cpu: .}\n");
        const FileContents before = filesUnder(folder.path());
        for (const char* words : {"score . --save etdump.etdp", "ops . --trace debug_output.bin",
                                  "matrix m.yaml --markdown m.yaml", "matrix m.yaml --junit model.bpte"}) {
            const Result result = run(words, {}, folder.path());
            QVERIFY2(result.status == 2 && contains(result.err, "never overwrites"), words);
        }
        QVERIFY(filesUnder(folder.path()) == before);
        for (const char* words : {"score . --save base.json", "score base.json . --save base.json",
                                  "ops . --trace t.json", "ops . --trace t.json"})
            QVERIFY2(run(words, {}, folder.path()).status == 0, words);
    }

    void aSetReplacesItsEarlierFilesAndNoOthers() {
        const TempFolder folder;
        folder.write("mine.txt", "mine");
        writeSet(folder.path(), {{"report.md", "1"}, {"a.png", "1"}, {"b.png", "1"}, {"more/x.npy", "1"}});
        folder.write("b.png", "drawn on");
        writeSet(folder.path(), {{"report.md", "2"}});
        const FileContents second = {{"mine.txt", "mine"}, {"b.png", "drawn on"}, {"report.md", "2"}};
        QVERIFY(filesUnder(folder.path()) == second);
        for (const std::string name : {"mine.txt", "b.png"})
            VERIFY_FAILS(writeSet(folder.path(), {{"report.md", "3"}, {name, "3"}}), name + ": it is in the way");
        // This fails only once the first files have been moved.
        VERIFY_FAILS(writeSet(folder.path(), {{"a.png", "3"}, {"mine.txt/x", "3"}}), "cannot be written");
        QVERIFY(filesUnder(folder.path()) == second);
        writeSet(folder.path(), {{"report.md", "4"}});
        QCOMPARE(contentOf(folder / "report.md"), "4");
    }

    void theNextWriterRemovesWhatAKilledOneLeft() {
        const TempFolder folder;
        const auto killMidway = [&] {
            dieWhile([&] {
                const FileSet set(folder.path(), "report");
                writeFile(set.draft() / "report.md", "half");
                writeFile(folder / "ops.json", [](std::ostream&) { std::raise(SIGKILL); });
            });
        };
        killMidway();
        QCOMPARE(foldersIn(folder.path()).size(), 2U);
        writeSet(folder.path(), {{"report.md", "1"}});
        QVERIFY((filesUnder(folder.path()) == FileContents{{"report.md", "1"}}));
        killMidway();
        QCOMPARE(run("ops @small --trace", folder / "trace.json").status, 0);
        QVERIFY(foldersIn(folder.path()).empty());
    }

    void aDraftThatIsInUseStays() {
        const TempFolder folder;
        createFolder(folder / ".etscope-backup");
        FileSet set(folder.path(), "report");
        writeFile(set.draft() / "report.md", "slow");
        QCOMPARE(run("ops @small --trace", folder / "trace.json").status, 0);
        writeSet(folder.path(), {{"report.md", "quick"}});
        set.commit();
        QCOMPARE(contentOf(folder / "report.md"), "slow");
        QVERIFY(isFolder(folder / ".etscope-backup"));
    }

    void aSetThatIsGivenUpLeavesNothing() {
        const TempFolder folder;
        writeFile(FileSet(folder / "new", "report").draft() / "report.md", "half");
        QVERIFY(filesUnder(folder.path()).empty());
    }

    void aSetStaysInItsFolder() {
        const TempFolder folder;
        createFolder(folder / "r");
        folder.write("r/report.md", "new");
        // Version 1 of the list. The checksum is that of "a".
        folder.write("outside", "a");
        folder.write("r/inside", "a");
        folder.write("r/.etscope-report", "etscope-files 1\ne8b7be43-1 ../outside\ne8b7be43-1 inside\n");
        writeSet(folder / "r", {});
        QVERIFY((filesUnder(folder / "r") == FileContents{{"report.md", "new"}}) &&
                contentOf(folder / "outside") == "a");
    }
};

ETSCOPE_TEST(TestOutput)
#include "test_output.moc"
