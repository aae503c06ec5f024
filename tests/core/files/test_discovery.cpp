#include <QTest>
#include <fstream>

#include "core/formats/executorch/bundle.h"
#include "core/formats/tensors/npy.h"
#include "tests/support/command.h"
#include "tests/support/data.h"
#include "tests/support/dump_builder.h"
#include "tests/support/expect.h"
#include "tests/support/packed.h"
#include "tests/support/program_builder.h"
#include "tests/support/serial_log.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"

using namespace etscope;
using namespace etscope::test;

namespace {

std::string messageOf(const TempFolder& folder, FindingCode code) {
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
        folder.rename("etdump.etdp", "a.pte");
        folder.rename("debug_output.bin", "b");
        folder.rename("model.bpte", "c.etdp");
        folder.rename("etrecord.bin", "d");
        folder.write("log.txt", std::string(1000000, 'x'));
        for (const char* name : {"", "a.pte", "b", "c.etdp", "d"}) {
            const CaptureFiles files = loadCapture({folder / name})->files;
            QVERIFY(files.dump == folder / "a.pte" && files.buffer == folder / "b");
            QVERIFY(files.program == folder / "c.etdp" && files.record == folder / "d");
        }
        VERIFY_CONTAINS(messageOf(folder, FindingCode::BufferGuessed), "b is taken as the debug buffer, as a guess");
    }

    void neverChoosesSilently() {
        const TempFolder folder(capturePath("random"));
        folder.rename("debug_output.bin", "a.bin");
        folder.write("b.bin", contentOf(folder / "a.bin"));
        folder.write("other.bpte", contentOf(folder / "model.bpte"));
        VERIFY_CONTAINS(messageOf(folder, FindingCode::AmbiguousBuffer), "a.bin, b.bin");
        VERIFY_CONTAINS(messageOf(folder, FindingCode::AmbiguousProgram), "model.bpte, other.bpte");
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
        VERIFY_CONTAINS(messageOf(folder, FindingCode::ShortBuffer), "debug_output.bin: it has 150 bytes");
        const Run run = loadCapture({folder.path()})->runs.at(0);
        QVERIFY(run.tensors.front().hasData() && !run.tensors.back().hasData());
        folder.remove("debug_output.bin");
        VERIFY_CONTAINS(messageOf(folder, FindingCode::NoBuffer), "no data");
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

    void ignoresAppleDoublesAndSecondLinks() {
        const TempFolder folder(capturePath("small"));
        for (const std::string name : {"etdump.etdp", "model.bpte", "etrecord.bin", "debug_output.bin"}) {
            folder.write("._" + name, std::string("\0\5\26\7", 4));
            std::filesystem::create_symlink(name, folder / ("a-" + name));
            std::filesystem::create_hard_link(folder / name, folder / ("z-" + name));
        }
        const CaptureHandle capture = loadCapture({folder.path()});
        QVERIFY(capture->findings.empty() && capture->files.dump == folder / "etdump.etdp" && capture->record);
        QVERIFY(loadCapture({folder / "a-etdump.etdp"})->findings.empty());
    }

    void escapesInAFolderNameStayText() {
        const TempFolder folder;
        const Path copy = folder / "a\x1b[2Jb";
        std::filesystem::copy(capturePath("random"), copy);
        std::filesystem::remove(copy / "debug_output.bin");
        VERIFY_CONTAINS(findingOf(loadCapture({copy})->findings, FindingCode::NoBuffer).message, "a\uFFFD[2Jb");
        VERIFY_FAILS(loadCapture({copy / "absent"}), "a\uFFFD[2Jb/absent");
    }

    void tellsOfFurtherArrays() {
        const TempFolder folder;
        const std::string one = contentOf(dataPath("tensors/out.npy"));
        QVERIFY(loadCapture({folder.write("a.npy", one)})->findings.empty());
        const CaptureHandle three = loadCapture({folder.write("a.npy", one + one + one)});
        VERIFY_CONTAINS(findingOf(three->findings, FindingCode::LeftOut).message, "it holds 3 arrays");
    }

    void callsOfConstantGettersAreNoRuns() {
        const TempFolder folder;
        MethodBuilder forward;
        const Tensor value = floats({1, 2});
        forward.method.outputs = {forward.kernel("relu.out", {forward.input(value)}, value)};
        MethodBuilder getter("get_max_seq_len");
        getter.method.outputs = {getter.add({.kind = ProgramValue::Kind::Int, .integer = 128})};
        folder.write("model.pte", buildProgram({forward, getter}));
        DumpBuilder().block().finishRun().block().kernel(0, "relu.out", {value}).finishRun({value}).save(folder.path());
        const CaptureHandle capture = loadCapture({folder.path()});
        QVERIFY(capture->runs.size() == 1 && capture->runs[0].steps.size() == 1 && capture->loads.size() == 1);
        // A run with no steps fits any program, so it does not speak for one.
        forward.method.instructions[0].name = "aten::tanh.out";
        folder.write("model.pte", buildProgram({forward, getter}));
        VERIFY_CONTAINS(messageOf(folder, FindingCode::ProgramMismatch), "#0 is relu.out in the dump");
    }

    void inputsMayDifferByRun() {
        const TempFolder folder;
        const CaptureHandle small = loadCapture({capturePath("small")});
        std::vector<Path> paths;
        for (const TestCase& each : small->suiteOf(small->runs[0])->cases) {
            paths.push_back(folder / fmt::format("{}.npy", paths.size()));
            writeFile(paths.back(), [&](std::ostream& out) { writeNpy(out, each.inputs.at(0).tensor); });
        }
        const CaptureHandle capture = loadCapture({.path = capturePath("small"), .inputs = paths});
        QCOMPARE(capture->givenInputs.size(), 2U);
        QVERIFY(identical(capture->givenInputs[1], small->suiteOf(small->runs[0])->cases[1].inputs[0].tensor));
        paths.push_back(paths[0]);
        const CaptureRequest tooMany{.path = capturePath("small"), .inputs = paths};
        VERIFY_FAILS(loadCapture(tooMany), "2 runs can take 2 inputs in all, not 3");
    }

    void findsThePartsAmongThousandsOfFiles() {
        const TempFolder folder(capturePath("small"));
        const std::string dump = contentOf(folder / "etdump.etdp");
        const std::string values(contentOf(folder / "debug_output.bin").size(), '\1');
        for (int i = 0; i < 1000; ++i) {
            std::ofstream(folder / fmt::format("note-{}.txt", i)) << "note";
            std::ofstream(folder / fmt::format("run-{}.etdp", i)) << dump;
            std::ofstream(folder / fmt::format("run-{}.bin", i)) << values;
        }
        QCOMPARE(loadCapture({folder / "etdump.etdp"})->files.buffer, folder / "debug_output.bin");
        QCOMPARE(loadCapture({folder / "run-77.etdp"})->files.buffer, folder / "run-77.bin");
        // No file is named after this dump, so each has to be ruled out.
        const CaptureHandle orphan = loadCapture({folder.write("orphan.etdp", dump)});
        QVERIFY(orphan->files.buffer.empty() && countOf(orphan->findings, FindingCode::NoBuffer) == 1);
    }

    void readsALogAmidTheNoiseOfAReset() {
        using namespace std::string_literals;
        const TempFolder folder;
        const std::string printed = "Output[0][0]: (float) 0.250000\nOutput[0][1]: (float) -1.500000\n";
        const std::string logged = serialLog(capturePath("small"), Framing::V10);
        const CaptureHandle plain = loadCapture({capturePath("small")});
        const std::string nuls(5000, '\0');
        for (const auto& [before, after] : {std::pair("\0\0"s, ""s),
                                            {"\0\xff\1\0boot\n"s, "\0"s},
                                            {nuls, nuls},
                                            {std::string(1 << 20, '\0'), "\xfe\0\3"s}}) {
            const Path log = folder.write("uart.log", fmt::format("{}{}{}", before, printed, after));
            QCOMPARE(loadCapture({log})->runs.at(0).outputs.at(0).values(), (std::vector{0.25, -1.5}));
            folder.write("uart.log", fmt::format("{}{}{}", before, logged, after));
            for (const Path& path : {log, folder.path()})
                QVERIFY(std::ranges::equal(loadCapture({path})->runs.at(1).tensors, plain->runs[1].tensors, identical));
        }
        // Within a number, a NUL may stand for a lost digit.
        VERIFY_FAILS(loadCapture({folder.write("uart.log", replaced(printed, "-1.5", "-1\0.5"s) + printed)}),
                     "line 2 should give element 1");
        // The runner's own program has the same words among its strings.
        VERIFY_FAILS(loadCapture({folder.write("runner", "\0\0#[RUN THIS]\n\0echo \"%s\"\n\0>etdump.bin\n\0"s)}),
                     "it is not an ETDump");
    }

    void knowsTapsThatFit() {
        const TempFolder folder;
        unpackInto(folder, "tapped");
        const CaptureHandle tapped = loadCapture({folder.path()});
        QVERIFY(tapped->methods.at(0).ownOutputs == 1 && tapped->files.taps == folder / "taps.json");
        const std::string taps = contentOf(folder / "taps.json");
        for (const auto& [content, cause] :
             {std::pair(replaced(taps, "\"version\": 1", "\"version\": 3"), "reads up to version 2"),
              {replaced(taps, "forward", "decode"), "the method decode, which the program lacks"},
              {replaced(taps, "\"outputs\": 1", "\"outputs\": 2"), "are not the outputs that follow"},
              {replaced(taps, "\"taps\": [", "\"taps\": [{\"output\": 11},"), "12 outputs of forward, which has 11"},
              {taps.substr(0, 100), "line"}}) {
            folder.write("taps.json", content);
            VERIFY_CONTAINS(messageOf(folder, FindingCode::UnusableTaps), cause);
            QVERIFY(!loadCapture({folder.path()})->methods[0].ownOutputs);
        }
    }

    void staleTapsHideNoWrongOutput() {
        const TempFolder folder;
        unpackInto(folder, "stale-taps");
        const std::string stale = contentOf(folder / "taps.json");
        const std::string renamed = replaced(stale, "relu", "flip");
        const auto refuses = [&](const std::string& taps, const char* cause) {
            folder.write("taps.json", taps);
            VERIFY_CONTAINS(messageOf(folder, FindingCode::UnusableTaps), cause);
            QCOMPARE(run("verify", folder.path()).status, 1);
        };
        refuses(stale, "a tap on aten_relu_default, but in the ETRecord aten_flip_default gives that output");
        refuses(renamed, "in the ETRecord the model returns 2");
        folder.remove("etrecord.bin");
        refuses(stale, "in the program aten::flip.out gives that output");
        refuses(renamed, "the bundle has expected values for the outputs of forward that it calls taps");
    }

    void saysWhenTapsCannotBeConfirmed() {
        const TempFolder folder;
        unpackInto(folder, "tapped");
        const CaptureHandle confirmed = loadCapture({folder.path()});
        QVERIFY(confirmed->findings.empty());
        folder.remove("etrecord.bin");
        folder.remove("model.bpte");
        folder.write("model.pte", asText(confirmed->bundle->program));
        QVERIFY(loadCapture({folder.path()})->methods.at(0).ownOutputs == 1);
        VERIFY_CONTAINS(messageOf(folder, FindingCode::UnconfirmedTaps), "take no part in the verdict");
    }
};

ETSCOPE_TEST(TestDiscovery)
#include "test_discovery.moc"
