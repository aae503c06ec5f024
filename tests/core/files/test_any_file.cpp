#include <sys/resource.h>
#include <QTest>
#include <csignal>
#include "core/base/limits.h"
#include "core/formats/tensors/torch_save.h"
#include "core/formats/text/text_file.h"
#include "core/formats/text/yaml.h"
#include "tests/fuzz/targets.h"
#include "tests/support/command.h"
#include "tests/support/expect.h"
#include "tests/support/seeded.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"
#include "tests/support/zip_builder.h"

using namespace etscope;
using namespace etscope::test;

namespace {

/// A gzip file of one repeated byte, made of many small members.
std::string gzipBomb(int mebibytes) {
    const QByteArray deflated = qCompress(QByteArray(1 << 20, ' '), 9).mid(6).chopped(4);
    const std::array<std::uint32_t, 2> trailer = {crcOf(std::string(1 << 20, ' ')), 1 << 20};
    const std::string member = std::string("\x1f\x8b\x08\0\0\0\0\0\0\3", 10) + deflated.toStdString() +
                               std::string(reinterpret_cast<const char*>(trailer.data()), 8);
    std::string all;
    for (int i = 0; i < mebibytes; ++i) all += member;
    return all;
}

}  // namespace

class TestAnyFile : public QObject {
    Q_OBJECT

private slots:
    void everyFuzzTargetAcceptsASeedAndSurvivesDamage() {
        Seeded random(1);
        for (const FuzzTarget& target : fuzzTargets()) {
            int accepted = 0;
            for (std::string seed : target.seeds()) {
                accepted += target.run(asBytes(seed)) ? 1 : 0;
                for (int turn = 0; turn < 3 && seed.size() < 30'000; ++turn) {
                    seed[static_cast<std::size_t>(random.uniform() * static_cast<double>(seed.size()))] ^= '\x81';
                    target.run(asBytes(seed));
                }
            }
            QVERIFY2(accepted > 0, target.name.c_str());
        }
    }

    void refusesWhatWouldExplode() {
        QCOMPARE(readText(asBytes(gzipBomb(2))).size(), 2U << 20U);
        QCOMPARE(readText(asBytes(gzipBomb(70))).size(), 70U << 20U);
        QCOMPARE(limits::unpackedBytes(2 << 20), 1U << 30U);
        VERIFY_FAILS(JsonDocument(std::string(100'000, '[')), "nested more than 256 deep");
        VERIFY_FAILS(readYaml(std::string(500, '[') + std::string(500, ']')), "nested more than 32 deep");
        VERIFY_FAILS(readYaml("a: &a [*a]"), "refers to something that holds it");
        std::string laughs = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n";
        for (int i = 1; i < 12; ++i)
            laughs +=
                fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}]\n", i, i - 1);
        VERIFY_FAILS(readYaml(laughs), "aliases repeat more than");
        VERIFY_FAILS(readTorchSave(asBytes(std::string("\x80\x02]q\0h\0a.", 9))), "contains itself");
        VERIFY_FAILS(Tensor(DType::Float32, {1LL << 40, 1LL << 40}), "too large");

        const TempFolder folder;
        std::string zip = contentOf(dataPath("tensors/out.npz"));
        zip.replace(zip.find("PK\1\2") + 24, 4, "\0\0\0\x70", 4);  // the first member's size
        VERIFY_FAILS(loadCapture({folder.write("a.npz", zip)}), "more than 64 MiB, which is the limit");
        // Sizes of 2^20 by 2^20 with strides of 0, over a storage of 120 elements.
        const std::string stream = contentOf(dataPath("tensors/out-legacy.pt"));
        const std::size_t sizes = stream.find("(K\1K\4K\5K\6t");
        const std::string repeated = stream.substr(0, sizes) + std::string("(J\0\0\x10\0J\0\0\x10\0t(K\0K\0t", 18) +
                                     stream.substr(stream.find("K\1t", sizes + 10) + 3);
        VERIFY_FAILS(readTorchSave(asBytes(repeated)), "repeats a small storage too often");
    }

    void textIsTheSameInEveryEncoding() {
        const std::string text = "line é 模 😀\nnext line\n";
        const std::u16string wide = u"\uFEFFline é 模 😀\r\nnext line\r\n";
        std::string lowFirst(reinterpret_cast<const char*>(wide.data()), 2 * wide.size());
        std::string highFirst = lowFirst;
        for (std::size_t at = 0; at < highFirst.size(); at += 2) std::swap(highFirst[at], highFirst[at + 1]);
        for (const std::string& bytes :
             {text, "\xef\xbb\xbf" + text, lowFirst, highFirst, lowFirst + "\x3d\xd8", lowFirst + "x"})
            QVERIFY(looksLikeText(asBytes(bytes)) && readText(asBytes(bytes)) == text);
        QVERIFY(looksLikeText(asBytes("Latin-1 has caf\xe9 too")) && !looksLikeText(asBytes("\x7f\x7f\x80\xff")));
        QCOMPARE(printable("é\x1b\xff\xc2\x9b😀\xf0\x9f"), "é\uFFFD\uFFFD\uFFFD😀\uFFFD");
        QVERIFY(matchesGlob("a[0].b\\c", "?[0]*\\c") && !matchesGlob("a0", "a[0]") && matchesGlob(".a/b", "*"));
    }

    void aFailedWriteLeavesTheOldFile() {
        const TempFolder folder;
        const Path path = folder.write("report.md", "old");
        // Until the new file is whole the old one stands, so a kill at this moment loses nothing.
        writeFile(path,
                  [&](std::ostream& out) { (out << "new").flush() << (contentOf(path) == "old" ? "" : " too soon"); });
        QCOMPARE(contentOf(path), "new");
        rlimit before{};
        getrlimit(RLIMIT_FSIZE, &before);
        const rlimit full{1000, before.rlim_max};
        std::signal(SIGXFSZ, SIG_IGN);
        setrlimit(RLIMIT_FSIZE, &full);
        const std::string error = errorOf([&] { writeFile(path, std::string(100'000, 'x')); });
        setrlimit(RLIMIT_FSIZE, &before);
        VERIFY_CONTAINS(error, "report.md: cannot be written");
        QCOMPARE(contentOf(path), "new");
        QCOMPARE(filesIn(folder.path()).size(), 1U);
    }

    void pathsMayHaveSpacesAndOtherScripts() {
        const TempFolder folder;
        const Path copy = folder / "модель 模型 é";
        std::filesystem::copy(capturePath("01"), copy);
        QCOMPARE(run("compare @cnn-fp32", copy).status, 1);
        QCOMPARE(run("report @cnn-fp32 -o отчёт", copy, folder.path()).status, 0);
        VERIFY_CONTAINS(contentOf(folder / "отчёт/report.md"), "модель 模型 é");
    }

    void aDecimalCommaChangesNothing() {
        const TempFolder folder;
        if (QProcess::execute("localedef", {"-i", "de_DE", "-f", "UTF-8", (folder / "de_DE.UTF-8").c_str()}) != 0)
            QSKIP("The package locales is missing.");
        const auto results = [&] {
            run("report @small @small-fp16-portable --atol 0.0005 -o r", {}, folder.path());
            return run("compare @small @small-fp16-portable --atol 0.0005 --json").out +
                   contentOf(folder / "r/report.md");
        };
        const std::string plain = results();
        qputenv("LOCPATH", folder.path().c_str());
        qputenv("LC_ALL", "de_DE.UTF-8");
        QProcess separator;
        separator.start("locale", {"decimal_point"});
        separator.waitForFinished();
        const std::string german = results();
        qunsetenv("LC_ALL");
        QCOMPARE(separator.readAll(), ",\n");
        QCOMPARE(german, plain);
    }
};

ETSCOPE_TEST(TestAnyFile)
#include "test_any_file.moc"
