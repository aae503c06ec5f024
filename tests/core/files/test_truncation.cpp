#include <sys/wait.h>
#include <unistd.h>

#include <QTest>

#include "core/base/truncation.h"
#include "tests/support/expect.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"

using namespace etscope;
using namespace etscope::test;

namespace {

/// Several pages, whatever their size.
constexpr std::size_t bytesBeforeCut = 1 << 18;
constexpr const char* cutMessage = "values.bin: it was cut short while it was open";

FileHandle mapValuesIn(const TempFolder& folder) {
    return mapFile(folder.write("values.bin", std::string(bytesBeforeCut, 'x')));
}

void readLastByte(const FileHandle& file) {
    [[maybe_unused]] const volatile std::uint8_t last = file->bytes().back();
}

}  // namespace

class TestTruncation : public QObject {
    Q_OBJECT

private slots:
    void initTestCase() { surviveTruncatedFiles(); }

    void aLostPageIsAnErrorEvenIfTheFileGrowsAgain() {
        const TempFolder folder;
        const FileWatch watch(FileWatch::Scope::New);
        FileHandle file = mapValuesIn(folder);
        std::filesystem::resize_file(file->path(), 0);
        readLastByte(file);
        std::filesystem::resize_file(file->path(), bytesBeforeCut);
        VERIFY_FAILS(requireWholeFiles(), cutMessage);
        file.reset();
        VERIFY_FAILS(writeFile(folder / "export.npy", "zeros"), cutMessage);
        QVERIFY(!std::filesystem::exists(folder / "export.npy"));
    }

    void aCutWithinAPageIsAnErrorToo() {
        const TempFolder folder;
        const FileWatch watch(FileWatch::Scope::New);
        FileHandle file = mapValuesIn(folder);
        std::filesystem::resize_file(file->path(), bytesBeforeCut - 1);
        file.reset();
        VERIFY_FAILS(requireWholeFiles(), cutMessage);
    }

    void aFileMayGrowOrBeReplaced() {
        const TempFolder folder;
        const FileWatch watch(FileWatch::Scope::New);
        const FileHandle file = mapValuesIn(folder);
        std::filesystem::resize_file(file->path(), 2 * bytesBeforeCut);
        requireWholeFiles();
        folder.write("values.bin", "short");
        requireWholeFiles();
        QCOMPARE(file->bytes().back(), 'x');
    }

    void onlyWorkOnTheCutFileFails() {
        const TempFolder folder;
        setOpenFiles(markFiles());
        const FileHandle file = mapValuesIn(folder);
        std::filesystem::resize_file(file->path(), 0);
        folder.write("notes.etscope", "mine");
        const FileWatch viewing(FileWatch::Scope::Open);
        VERIFY_FAILS(requireWholeFiles(), cutMessage);
        {
            const FileWatch reloading(FileWatch::Scope::New);
            requireWholeFiles();
        }
        setOpenFiles(markFiles());
        requireWholeFiles();
    }

    void aCommandStopsAndNamesTheFile() {
        constexpr int unusable = 2;
        const TempFolder folder;
        const FileHandle file = mapValuesIn(folder);
        std::filesystem::resize_file(file->path(), 0);
        const pid_t child = ::fork();
        if (child == 0) {
            stopAtTruncatedFiles(unusable);
            if (std::freopen((folder / "errors").c_str(), "w", stderr)) readLastByte(file);
            ::_exit(0);
        }
        int status = 0;
        QVERIFY(::waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == unusable);
        VERIFY_CONTAINS(contentOf(folder / "errors"), cutMessage);
    }
};

ETSCOPE_TEST(TestTruncation)
#include "test_truncation.moc"
