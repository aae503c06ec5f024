// Long generations: results that a recording leaves out, and state that goes from run to run and between methods.
#include <QTest>
#include <fstream>
#include <numeric>

#include "core/replay/cache.h"
#include "core/session/cache_choices.h"
#include "tests/support/bare.h"
#include "tests/support/cases.h"
#include "tests/support/command.h"
#include "tests/support/running.h"
#include "tests/support/seeded.h"
#include "tests/support/suite.h"

using namespace etscope;
using namespace etscope::test;

class TestGenerations : public QObject {
    Q_OBJECT

    static RunRequest exportToRun(const QString& name, const Path& folder) {
        return {.program = caseRequest("exports/" + name), .folder = folder, .repeats = 0};
    }

    static CaptureHandle thinnedChat(const Path& folder) {
        RunRequest request = exportToRun("chat", folder);
        request.derivableBytes = 0;
        return runOnDevice(request);
    }

    static Tensor cacheBefore(const Study& study, int run, const Progress& progress = Progress::ignored()) {
        const Graph graph = study.graph(RunId(run), Study::Detail::Data, Partitions::Expanded, progress);
        return graph.values[graph.flow->state.at(0).before].tensor;
    }

private Q_SLOTS:
    void whatFollowsFromWeightsOrCachesIsLeftOutAndStillJudged() {
        const TempFolder folder;
        QCOMPARE(runOnDevice(exportToRun("chat", folder / "whole"))->leftOutBytes, 0);
        QVERIFY(thinnedChat(folder / "thin")->leftOutBytes > 0);
        const auto bytesOf = [&](const char* name) { return file_size(folder / name / "debug_output.bin"); };
        QVERIFY(5 * bytesOf("thin") < bytesOf("whole"));
        const Diagnosis result = checked({folder / "thin"});
        QVERIFY2(result.verdict() == Verdict::Pass, headline(result).c_str());
        QVERIFY(result.evidence->kernels.coverage.skipped.empty());
        VERIFY_CONTAINS(findingOf(result.allFindings, FindingCode::OverBudget).message, "The recording left out");
        QCOMPARE(compared(folder / "whole", folder / "thin").verdict(), Verdict::Pass);
    }

    void anOpThatReadsWhatWasLeftOutIsNotBlamedAlone() {
        const TempFolder folder;
        const CaptureHandle made = thinnedChat(folder.path());
        const Run& last = made->runs.back();
        const auto product =
            std::ranges::find_if(last.steps, [&](const Step& step) { return contains(made->nameOf(step), "bmm"); });
        // The first score of the last run gets the other sign.
        const std::string buffer = contentOf(folder / "debug_output.bin");
        std::string spoilt = buffer;
        const std::size_t place = buffer.rfind(asText(last.outputsOf(*product)[0].bytes()));
        spoilt[place + sizeof(float) - 1] ^= '\x80';
        const TempFolder copy;
        for (const Path& file : filesIn(folder.path())) copy.write(file.filename().string(), contentOf(file));
        copy.write("debug_output.bin", spoilt);
        const Diagnosis result = analyse({Comparison::Kind::Replay, {}, {copy.path()}}).diagnosis;
        QVERIFY(!result.suspects.empty());
        std::string candidates;
        for (const Suspect& suspect : result.suspects) {
            if (suspect.op.step != product - last.steps.begin()) continue;
            for (const OpRef op : suspect.candidates) candidates += made->nameOf(last.steps[op.step]);
        }
        for (const char* name : {"bmm", "index_put", "mul"}) VERIFY_CONTAINS(candidates, name);
    }

    void aCacheThatPyTorchsFileLeftOutIsWorkedOutForTheWindow() {
        const TempFolder folder;
        thinnedChat(folder.path());
        const Diagnosis result = compared(dataPath("cases/exports/chat.safetensors"), folder.path());
        QVERIFY2(result.verdict() == Verdict::Pass, headline(result).c_str());
        QVERIFY(result.reference->capture->leftOutBytes > 0);
        const Graph reference = result.reference->graph(RunId(5));
        const Graph target = result.target->graph(RunId(5));
        const std::vector<CacheChoice> caches = cacheChoices(target, {cacheWritesOf(target).at(0).cache}, &reference);
        QCOMPARE(caches.size(), 1);
        TensorPair pair = caches[0].choice.tensors;
        pair.measure({});
        QCOMPARE(pair.target.shape(), (Shape{6, 32}));
        QVERIFY(pair.diff.passes());
    }

    void stateIsTheSameInAnyOrderOfSteps() {
        const TempFolder folder;
        RunRequest request = exportToRun("chat", folder.path());
        // More runs than there are checkpoints.
        constexpr int runs = 150;
        request.order.assign(runs, "forward");
        request.outputsOnly = true;
        runOnDevice(request);
        const StudyHandle inOrder = openStudy({folder.path()});
        std::vector<Tensor> caches(runs);
        for (int run = 0; run < runs; ++run) caches[run] = cacheBefore(*inOrder, run);
        QVERIFY(!identical(caches[2], caches[3]));
        const StudyHandle study = openStudy({folder.path()});
        Progress cancelled;
        cancelled.cancel();
        QVERIFY_THROWS_EXCEPTION(Cancelled, cacheBefore(*study, runs - 1, cancelled));
        Seeded random(7);
        for (int turn = 0; turn < 40; ++turn) {
            const auto run = static_cast<int>(random.between(0, turn % 2 == 0 ? runs - 1 : 8));
            QVERIFY(identical(cacheBefore(*study, run), caches[run]));
        }
        // A checkpoint needs no work, and so none that could be cancelled.
        QVERIFY(identical(cacheBefore(*study, 4, cancelled), caches[4]));
    }

    void aSharedCacheGoesFromPrefillToDecode() {
        for (const bool outputsOnly : {false, true}) {
            const TempFolder folder;
            RunRequest request = exportToRun("shared-cache", folder.path());
            request.outputsOnly = outputsOnly;
            QCOMPARE(runOnDevice(request)->runs.size(), 4);
            const Diagnosis result = checked({folder.path()});
            QVERIFY2(result.verdict() == Verdict::Pass, headline(result).c_str());
            QVERIFY(result.evidence->kernels.coverage.work > 0.99);
        }
    }

    void methodsWithACacheEachAreToldToShareIt() {
        for (const bool outputsOnly : {false, true}) {
            const TempFolder folder;
            RunRequest request = exportToRun("own-caches", folder.path());
            request.outputsOnly = outputsOnly;
            runOnDevice(request);
            const Diagnosis result = checked({folder.path()});
            VERIFY_CONTAINS(headline(result), "the cache of decode does not hold what prefill wrote");
            VERIFY_CONTAINS(headline(result), "share_mutable_buffers");
            QCOMPARE(suspectsOf(result), "");
        }
    }

    void bundledCasesRunInTheOrderGiven() {
        const TempFolder folder;
        const std::string words = "run %cases/exports/shared-cache --repeats 0 --order ";
        QCOMPARE(run(words + "prefill,decode --order prefill -o", folder.path()).status, 0);
        std::string order;
        const CaptureHandle made = loadCapture({folder.path()});
        for (const Run& each : made->runs) order += fmt::format("{} {}, ", each.recordedMethod, each.recordedCase);
        QCOMPARE(order, "prefill 0, decode 0, prefill 0, ");
        VERIFY_CONTAINS(run(words + "encode -o", folder.path()).err, "no test case of a method encode");
    }

    void aCapturedExportNamesItsPassAndItsPartitionersReason() {
        const TempFolder folder;
        RunRequest request = exportToRun("spoiling-pass", folder.path());
        request.repeats = 30;
        runOnDevice(request);
        VERIFY_CONTAINS(headline(checked({folder.path()})),
                        "TanhForSigmoid is the first step that changes the outputs");
        VERIFY_CONTAINS(run("profile", folder.path()).out, "The partitioner refused it: zero-padding in the averaging");
    }
};

ETSCOPE_TEST(TestGenerations)
#include "test_generations.moc"
