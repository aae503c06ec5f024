#include <QTest>

#include "core/base/archive.h"
#include "core/base/limits.h"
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
        for (const Path& source : {dataPath("packed/attached.zip"), packedPath("dynamic-bf16")}) {
            const std::string whole = contentOf(source);
            const Path cut = folder.write(source.filename().string(), whole.substr(0, whole.size() * 3 / 4));
            VERIFY_FAILS(loadCapture({cut}), cut.string() + ": it is damaged or cut short");
        }
        std::string bomb = contentOf(dataPath("packed/attached.zip"));
        bomb.replace(bomb.find("PK\1\2") + 24, 4, little(1 << 30, 4));
        VERIFY_FAILS(unpackArchive(asBytes(bomb)), "more than 64 MiB, which is the limit");
        std::vector<std::pair<std::string, std::string>> many;
        for (std::size_t i = 0; i <= limits::archiveEntries; ++i) many.emplace_back(std::to_string(i), "");
        VERIFY_FAILS(unpackArchive(asBytes(zipOf(many))), "more than 10,000 entries, which is the limit");
    }

    void readsAHighlyCompressedMask() {
        QVERIFY(loadCapture({dataPath("packed/mask.npz")})->runs.at(0).outputs.at(0).extent() > 64 << 20);
    }
};

ETSCOPE_TEST(TestArchive)
#include "test_archive.moc"
