#include <QTest>
#include <fstream>

#include "core/base/archive.h"
#include "core/base/limits.h"
#include "core/base/zip.h"
#include "tests/support/command.h"
#include "tests/support/expect.h"
#include "tests/support/packed.h"
#include "tests/support/suite.h"
#include "tests/support/zip_builder.h"

using namespace etscope;
using namespace etscope::test;

namespace {

std::vector<std::pair<std::string, std::string>> entriesUnder(const std::string& prefix, const std::string& capture) {
    std::vector<std::pair<std::string, std::string>> entries;
    for (const Path& path : filesIn(capturePath(capture)))
        entries.emplace_back(prefix + path.filename().string(), contentOf(path));
    return entries;
}

/// Packs the capture's folder with the system's tar, and returns the archive.
std::string tarOf(const TempFolder& folder, const QStringList& options) {
    QProcess tar;
    tar.start("tar", options + QStringList{"-c", "-f", "-", "-C", folder.path().c_str(), "."});
    if (!tar.waitForFinished(-1) || tar.exitCode() != 0) qFatal("tar failed");
    return tar.readAllStandardOutput().toStdString();
}

/// One member of a gzip file, with a single block that is not compressed. So a changed byte shows only in the checksum.
std::string gzipMemberOf(std::string_view content) {
    const std::string header = "\x1f\x8b\x08" + std::string(7, '\0');
    const std::string block = "\1" + little(content.size(), 2) + little(~content.size(), 2) + std::string(content);
    return header + block + little(crcOf(content), 4) + little(content.size(), 4);
}

std::string storedGzipOf(std::string_view content) {
    constexpr std::size_t memberBytes = 50'000;
    std::string file;
    for (std::size_t at = 0; at < content.size(); at += memberBytes)
        file += gzipMemberOf(content.substr(at, memberBytes));
    return file;
}

constexpr std::size_t tarBlock = 512;

}  // namespace

class TestArchive : public QObject {
    Q_OBJECT

private slots:
    void opensWhatIsAttachedToAnIssue() {
        QCOMPARE(run("verify %packed/attached.zip").status, 0);
        const Path archive = dataPath("packed/attached.zip");
        for (const Path& path : {archive, archive / "capture", archive / "capture/model.bpte"}) {
            const CaptureHandle capture = loadCapture({path});
            QVERIFY(capture->files.buffer == archive / "capture/debug_output.bin" && capture->findings.empty());
        }
        QCOMPARE(loadCapture({archive})->label, "attached.zip");
        QCOMPARE(changeStamp(archive / "capture/model.bpte"), changeStamp(archive));
        VERIFY_FAILS(loadCapture({archive / "absent"}), "the archive has no such file");
    }

    void givesTheValuesOfTheFolderHoweverItWasPacked() {
        const TempFolder folder;
        const Run plain = loadCapture({capturePath("small")})->runs.at(1);
        int count = 0;
        for (const std::string prefix : {"", "./", "a/b/", "a\\b\\", "../../", "/root/", "модель/"}) {
            auto entries = entriesUnder(prefix, "small");
            entries.emplace(entries.begin(), prefix + "input.npy", contentOf(dataPath("tensors/out.npy")));
            entries.emplace_back("__MACOSX/a/._etdump.etdp", "resource fork");
            const Path archive = folder.write(fmt::format("{}.zip", count++), zipOf(entries));
            const CaptureHandle capture = loadCapture({archive});
            QVERIFY2(capture->record && std::ranges::equal(capture->runs.at(1).tensors, plain.tensors, identical),
                     prefix.c_str());
        }
        QVERIFY(loadCapture({folder / "0.zip/etdump.etdp"})->record);
        QCOMPARE(std::ssize(filesIn(folder.path())), count);
    }

    void asksWhichOfSeveralCaptures() {
        const Path archive = packedPath("linked");
        VERIFY_FAILS(loadCapture({archive}), fmt::format("{0}/ref, {0}/target", archive.string()));
        const CaptureHandle target = loadCapture({archive / "target"});
        QVERIFY(target->bundle && target->files.dump == archive / "target/etdump.etdp");
        QCOMPARE(run("compare %packed/linked.tar.gz/ref %packed/linked.tar.gz/target").status, 0);
    }

    void otherZipsAreStillWhatTheyWere() {
        const TempFolder folder;
        for (const char* name : {"tensors/out.npz", "tensors/out.pt"})
            QVERIFY(loadCapture({folder.write("a.zip", contentOf(dataPath(name)))})->kind == Capture::Kind::Tensors);
        QVERIFY(loadCapture({folder.write("a.zip", contentOf(capturePath("small") / "etrecord.bin"))})->record);
        VERIFY_FAILS(loadCapture({folder.write("a.zip", zipOf({{"notes.txt", "hello"}}))}),
                     "a capture in this archive");
    }

    void namesTheDamageAndTheLimit() {
        const TempFolder folder;
        const std::string whole = contentOf(dataPath("packed/attached.zip"));
        const Path cut = folder.write("cut.zip", whole.substr(0, whole.size() * 3 / 4));
        VERIFY_FAILS(loadCapture({cut}), cut.string() + ": it is damaged or cut short");
        std::string bomb = contentOf(dataPath("packed/attached.zip"));
        bomb.replace(bomb.find("PK\1\2") + 24, 4, little(1 << 30, 4));
        VERIFY_FAILS(unpackArchive(asBytes(bomb)), "more than 64 MiB, which is the limit");
        std::vector<std::pair<std::string, std::string>> many;
        for (std::size_t i = 0; i <= limits::archiveEntries; ++i) many.emplace_back(std::to_string(i), "");
        VERIFY_FAILS(unpackArchive(asBytes(zipOf(many))), "more than 10,000 entries, which is the limit");
    }

    void testsTheChecksumOfGzip() {
        const TempFolder capture(capturePath("small"));
        const TempFolder folder;
        const std::string whole = storedGzipOf(tarOf(capture, {}));
        QCOMPARE(run("verify", folder.write("whole.tar.gz", whole)).status, 0);
        const std::size_t inBuffer = whole.find(contentOf(capture / "debug_output.bin").substr(0, 64));
        QVERIFY(inBuffer != std::string::npos);
        const std::size_t inPadding = whole.size() - 9;
        const std::size_t inChecksum = whole.size() - 8;
        for (const std::size_t at : {whole.find("./"), whole.find("ustar"), inBuffer, inPadding, inChecksum}) {
            std::string flipped = whole;
            flipped[at] ^= 1;
            const Path path = folder.write(fmt::format("{}.tar.gz", at), flipped);
            VERIFY_FAILS(loadCapture({path}), path.string() + ": it is damaged: its gzip data fail a check");
            VERIFY_FAILS(loadCapture({path / "etdump.etdp"}), path.string() + ": it is damaged");
        }
    }

    void callsACutArchiveCut() {
        const TempFolder capture(capturePath("small"));
        const TempFolder folder;
        const std::string packed = tarOf(capture, {"-z"});
        const std::string plain = tarOf(capture, {"--format=pax"});
        const std::size_t lastHeader = plain.rfind("PaxHeaders") / tarBlock * tarBlock;
        const std::vector<std::string> cuts = {
            packed.substr(0, 5),
            packed.substr(0, 100),
            packed.substr(0, packed.size() / 2),
            packed.substr(0, packed.size() - 1),
            plain.substr(0, 300),
            plain.substr(0, tarBlock),
            plain.substr(0, plain.size() / 2),
            plain.substr(0, lastHeader),
            storedGzipOf(plain.substr(0, lastHeader)),
        };
        for (std::size_t i = 0; i < cuts.size(); ++i) {
            const Path path = folder.write(fmt::format("cut-{}", i), cuts[i]);
            VERIFY_FAILS(loadCapture({path}), path.string() + ": it is cut short");
        }
        for (const std::string format : {"v7", "ustar", "gnu", "pax"})
            QVERIFY(loadCapture({folder.write(format, tarOf(capture, {"--format", format.c_str()}))})->record);
    }

    void readsSparseFiles() {
        const TempFolder capture(capturePath("small"));
        const TempFolder folder;
        const std::string buffer = contentOf(capture / "debug_output.bin");
        // Stored data may not expand so far in an archive of this size.
        constexpr std::size_t size = 512 << 20;
        std::filesystem::resize_file(capture / "debug_output.bin", size);
        constexpr std::size_t hole = 1 << 20;
        std::filesystem::resize_file(capture.write("late", ""), hole);
        std::ofstream(capture / "late", std::ios::app) << "end";
        int count = 0;
        for (const QString options : {"-S -z --format=gnu", "-S --format=pax", "-S --posix --sparse-version=0.1"}) {
            const Path path = folder.write(std::to_string(count++), tarOf(capture, options.split(' ')));
            const FileHandle unpacked = mapFile(path / "debug_output.bin");
            QCOMPARE(unpacked->bytes().size(), size);
            QVERIFY(asText(unpacked->bytes()).starts_with(buffer) && unpacked->bytes().back() == 0);
            QVERIFY(contentOf(path / "late") == std::string(hole, '\0') + "end");
            QCOMPARE(run("verify", path).status, 0);
        }
    }

    void refusesAZipWithANameTwice() {
        const TempFolder folder;
        for (const std::string name : {"c/etdump.etdp", "./c/etdump.etdp", "c\\etdump.etdp"}) {
            auto entries = entriesUnder("c/", "small");
            entries.emplace_back(name, contentOf(capturePath("cnn-fp32") / "etdump.etdp"));
            VERIFY_FAILS(loadCapture({folder.write("a.zip", zipOf(entries))}), "a.zip: it holds c/etdump.etdp twice");
        }
        for (const Path& source :
             {dataPath("tensors/out.npz"), dataPath("tensors/out.pt"), capturePath("small") / "etrecord.bin"}) {
            const std::string file = contentOf(source);
            const ZipArchive archive(asBytes(file));
            std::vector<std::pair<std::string, std::string>> entries;
            for (const std::string& name : archive.names()) entries.emplace_back(name, asText(archive.read(name)));
            entries.push_back(entries.back());
            VERIFY_FAILS(loadCapture({folder.write(source.filename().string(), zipOf(entries))}),
                         fmt::format("it holds {} twice", entries.back().first));
        }
        auto entries = entriesUnder("c/", "small");
        entries.insert(entries.begin(), 2, {"c/", ""});
        QVERIFY(loadCapture({folder.write("folders.zip", zipOf(entries))})->record);
    }

    void readsAHighlyCompressedMask() {
        QVERIFY(loadCapture({dataPath("packed/mask.npz")})->runs.at(0).outputs.at(0).extent() > 64 << 20);
    }
};

ETSCOPE_TEST(TestArchive)
#include "test_archive.moc"
