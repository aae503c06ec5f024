#include <QTest>

#include "tests/support/data.h"
#include "tests/support/expect.h"
#include "tests/support/temp_folder.h"

using namespace etscope;
using namespace etscope::test;

namespace {

std::string messageOf(const TempFolder& folder, std::string_view code) {
    return findingOf(loadCapture({folder.path()})->findings, code).message;
}

}  // namespace

class TestDiscovery : public QObject {
    Q_OBJECT

private slots:
    void opensFromAnyFileUnderAnyName() {
        const TempFolder folder(capturePath("cnn-fp32"));
        for (const char* name : {"", "etdump.etdp", "debug_output.bin", "model.bpte", "etrecord.bin"}) {
            const CaptureHandle capture = loadCapture({folder / name});
            QVERIFY(capture->files.listed().size() == 4 && capture->findings.empty());
        }
        folder.rename("etdump.etdp", "a.pte"), folder.rename("debug_output.bin", "b");
        folder.rename("model.bpte", "c.etdp"), folder.rename("etrecord.bin", "d");
        folder.write("log.txt", std::string(1000000, 'x'));
        for (const char* name : {"", "a.pte", "b", "c.etdp", "d"}) {
            const CaptureFiles files = loadCapture({folder / name})->files;
            QVERIFY(files.dump == folder / "a.pte" && files.buffer == folder / "b");
            QVERIFY(files.program == folder / "c.etdp" && files.record == folder / "d");
        }
        VERIFY_CONTAINS(messageOf(folder, "buffer-guessed"), "b is taken as the debug buffer, as a guess");
    }

    void neverChoosesSilently() {
        const TempFolder folder(capturePath("random"));
        folder.rename("debug_output.bin", "a.bin");
        folder.write("b.bin", contentOf(folder / "a.bin"));
        folder.write("other.bpte", contentOf(folder / "model.bpte"));
        VERIFY_CONTAINS(messageOf(folder, "ambiguous-buffer"), "a.bin, b.bin");
        VERIFY_CONTAINS(messageOf(folder, "ambiguous-program"), "model.bpte, other.bpte");
        QCOMPARE(loadCapture({folder.path()})->files.listed().size(), 1U);
        const CaptureHandle named = loadCapture({folder / "b.bin", {.program = folder / "other.bpte"}});
        QVERIFY(named->findings.empty() && named->program && named->runs[0].tensors[0].hasData());
        folder.write("b.etdp", contentOf(folder / "etdump.etdp"));
        VERIFY_FAILS(loadCapture({folder.path()}), "several dumps here (b.etdp, etdump.etdp)");
        QVERIFY(loadCapture({folder / "b.etdp"})->files.buffer == folder / "b.bin");
    }

    void takesTheOneProgramThatFits() {
        const TempFolder folder(capturePath("random"));
        folder.write("a.bpte", contentOf(capturePath("loop") / "model.bpte"));
        QVERIFY(loadCapture({folder.path()})->files.program == folder / "model.bpte");
    }

    void worksWithAShortOrMissingBuffer() {
        const TempFolder folder(capturePath("random"));
        folder.cut("debug_output.bin", 150);
        VERIFY_CONTAINS(messageOf(folder, "short-buffer"), "debug_output.bin: it has 150 bytes");
        const Run run = loadCapture({folder.path()})->runs.at(0);
        QVERIFY(run.tensors.front().hasData() && !run.tensors.back().hasData());
        folder.remove("debug_output.bin");
        VERIFY_CONTAINS(messageOf(folder, "no-buffer"), "no data");
        const Run bare = openStudy({folder.path()})->capture->runs.at(0);
        QVERIFY(!bare.tensors[0].hasData() && bare.tensors[0].count() == 16 && bare.duration() == run.duration());
    }

    void namesTheFileAndTheCause() {
        for (const std::string name : {"etdump.etdp", "model.bpte", "etrecord.bin"}) {
            const TempFolder folder(capturePath("cnn-xnnpack"));
            for (const auto& [content, cause] : {std::pair(contentOf(folder / name).substr(0, 1000), "cut short"),
                                                 {"", "the file is empty"},
                                                 {"just some text\n", "it is not an"}}) {
                const Path path = folder.write(name, content);
                const std::string message = errorOf([&] { loadCapture({path})->requireRuns(); });
                VERIFY_CONTAINS(message, path.string() + ": ");
                VERIFY_CONTAINS(message, cause);
            }
        }
        const TempFolder folder;
        VERIFY_FAILS(loadCapture({folder.path()}), "there is no ETDump, program or ETRecord");
        VERIFY_FAILS(loadCapture({folder / "absent"}), "absent: cannot be opened");
        VERIFY_FAILS(loadCapture({folder.write("x.bin", "\1\2\3")}), "its dump is not beside it");
    }
};

QTEST_GUILESS_MAIN(TestDiscovery)
#include "test_discovery.moc"
