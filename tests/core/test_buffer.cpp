#include <QTest>

#include "core/compare/comparison.h"
#include "core/formats/executorch/bundle.h"
#include "tests/support/command.h"
#include "tests/support/expect.h"
#include "tests/support/packed.h"
#include "tests/support/seeded.h"
#include "tests/support/suite.h"

using namespace etscope;
using namespace etscope::test;

namespace {

std::string bufferOf(const std::string& capture) {
    return contentOf(capturePath(capture) / "debug_output.bin");
}

CaptureHandle withBuffer(const std::string& capture, const std::string& content) {
    const TempFolder folder;
    return loadCapture({capturePath(capture), {.buffer = folder.write("debug_output.bin", content)}});
}

std::string mismatchIn(const CaptureHandle& capture) {
    return findingOf(capture->findings, FindingCode::BufferMismatch).message;
}

}  // namespace

class TestBuffer : public QObject {
    Q_OBJECT

private slots:
    void pairsEachDumpWithItsOwnBuffer() {
        for (const auto& [dump, buffer] : {std::pair("etdump (1).etdp", "debug_output (1).bin"),
                                           {"etdump_phone.etdp", "debug_output_phone.bin"},
                                           {"etdump_phone.etdp", "etdump_phone.bin"},
                                           {"phone-etdump.etdp", "phone-debug_buffer.bin"},
                                           {"etdump2.etdp", "debug_output2.bin"},
                                           {"etdump.etdp.1", "debug_output.bin.1"},
                                           {"etdump copy.etdp", "debug_output copy.bin"}}) {
            const TempFolder folder(capturePath("random"));
            folder.write(dump, contentOf(folder / "etdump.etdp"));
            const CaptureHandle alone = loadCapture({folder / dump});
            VERIFY_CONTAINS(findingOf(alone->findings, FindingCode::NoBuffer).message,
                            "another dump's (debug_output.bin)");
            folder.write(buffer, bufferOf("random"));
            QVERIFY2(loadCapture({folder / dump})->files.buffer == folder / buffer, dump);
            QVERIFY2(loadCapture({folder / "etdump.etdp"})->files.buffer == folder / "debug_output.bin", dump);
            folder.remove("debug_output.bin");
            QVERIFY2(loadCapture({folder / "etdump.etdp"})->files.buffer.empty(), dump);
        }
    }

    void givesABufferOfUnclearNameToNeitherDump() {
        const TempFolder folder(capturePath("random"));
        folder.rename("etdump.etdp", "a.etdp");
        folder.write("b.etdp", contentOf(folder / "a.etdp"));
        const CaptureHandle capture = loadCapture({folder / "a.etdp"});
        VERIFY_CONTAINS(findingOf(capture->findings, FindingCode::AmbiguousBuffer).message,
                        "the debug buffer of b.etdp");
        QCOMPARE(run("compare a.etdp b.etdp", {}, folder.path()).status, 2);
        // A dump with only times has no use for it.
        folder.write("b.etdp", contentOf(capturePath("cnn-timing-a") / "etdump.etdp"));
        QVERIFY(loadCapture({folder / "a.etdp"})->files.buffer == folder / "debug_output.bin");
    }

    void tellsABufferThatWasCopiedAsText() {
        for (const char* name : {"small", "cnn-fp32", "cnn-xnnpack", "gpt-bf16", "cnn-fp16-stock"}) {
            const CaptureHandle capture = withBuffer(name, replaced(bufferOf(name), "\n", "\r\n"));
            VERIFY_CONTAINS(mismatchIn(capture), "LF to CRLF");
            QVERIFY(std::ranges::all_of(capture->runs.at(0).tensors,
                                        [](const Tensor& each) { return each.rank() == 0 || each.bytes().empty(); }));
            QVERIFY(capture->runs[0].duration() > 0 && !capture->damageToTimes());
        }
    }

    void tellsAnotherModelsBuffer() {
        for (const char* name : {"small", "cnn-fp32", "cnn-xnnpack", "per-channel", "external"})
            VERIFY_CONTAINS(mismatchIn(withBuffer(name, bufferOf("gpt-fp32") + bufferOf("gpt-fp32"))), "another model");
        // A runner saves all the memory that it set aside, so a small model's buffer is long enough for a large one.
        VERIFY_CONTAINS(mismatchIn(withBuffer("cnn-fp32", bufferOf("small") + std::string(1 << 20, '\0'))),
                        "break off");

        const TempFolder folder(capturePath("small"));
        folder.write("debug_output.bin", bufferOf("gpt-fp32"));
        for (const char* command : {"info", "verify", "replay", "compare @small"}) {
            const Result result = run(std::string(command) + " --json", folder.path());
            QVERIFY2(result.status == 2 && contains(result.out, "buffer-mismatch"), command);
            QVERIFY(JsonDocument(result.out).root()["suspects"].items().empty());
        }
        folder.remove("model.bpte");
        VERIFY_CONTAINS(mismatchIn(loadCapture({folder.path()})), "another model");
    }

    void neverDoubtsAHealthyOrAFaultyCapture() {
        for (const char* kind : {"runs", "faults"}) {
            for (const Path& folder : foldersIn(dataPath(kind)))
                QVERIFY2(countOf(loadCapture({folder})->findings, FindingCode::BufferMismatch) == 0, folder.c_str());
        }
        // A kernel may give any bytes at all, and the output then repeats them.
        const CaptureHandle sound = loadCapture({capturePath("small")});
        Seeded random(1);
        for (int turn = 0; turn < 20; ++turn) {
            const std::string before(asText(sound->runs[0].outputs[0].bytes()));
            std::string after = before;
            for (char& byte : after) byte = static_cast<char>(turn == 0 ? 0 : random.between(0, 12 * turn));
            QCOMPARE(countOf(withBuffer("small", replaced(bufferOf("small"), before, after))->findings,
                             FindingCode::BufferMismatch),
                     0);
        }
    }

    void recoversComplexTensorsAndBlankOutputs() {
        for (const char* name : {"complex", "blank-output"}) {
            const StudyHandle opened = openStudy({packedPath(name)});
            QVERIFY(opened->capture->recovered && !opened->capture->whyNoData());
            QCOMPARE(run("verify", packedPath(name)).status, 0);
        }
        QVERIFY(std::ranges::any_of(loadCapture({packedPath("complex")})->runs.at(0).tensors, &Tensor::isComplex));
        QCOMPARE(run("replay", packedPath("blank-output")).status, 0);
    }

    void recoversDynamicSizesWithOrWithoutTheRecord() {
        const TempFolder folder;
        unpackInto(folder, "dynamic-bf16");
        const CaptureHandle full = loadCapture({folder.path()});
        folder.remove("etrecord.bin");
        const CaptureHandle bare = loadCapture({folder.path()});
        QCOMPARE(full->runs.size(), 6U);
        for (std::size_t index = 0; index < full->runs.size(); ++index) {
            const Run& each = full->runs[index];
            const auto embedding = std::ranges::find_if(
                each.steps, [&](const Step& step) { return contains(full->nameOf(step), "embedding"); });
            QVERIFY(embedding != each.steps.end() && embedding->outputCount == 1);
            const std::int64_t tokens = full->suiteOf(each)->cases.at(index).inputs.at(0).tensor.count();
            QCOMPARE(each.outputsOf(*embedding)[0].describe(), fmt::format("bfloat16[1, {}, 16]", tokens));
            QVERIFY(std::ranges::equal(each.tensors, bare->runs.at(index).tensors, identical));
        }
        folder.write("debug_output.bin", "ab" + contentOf(folder / "debug_output.bin"));
        QCOMPARE(countOf(loadCapture({folder.path()})->findings, FindingCode::NotRecovered), 1);
    }
};

ETSCOPE_TEST(TestBuffer)
#include "test_buffer.moc"
