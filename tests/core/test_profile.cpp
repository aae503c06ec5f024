#include <QTest>
#include <random>

#include "core/backends/linking.h"
#include "core/formats/executorch/export_graph.h"
#include "core/gate/score.h"
#include "core/profile/flame.h"
#include "core/profile/stages.h"
#include "core/report/profile_report.h"
#include "tests/support/command.h"
#include "tests/support/data.h"
#include "tests/support/dump_builder.h"
#include "tests/support/expect.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"

using namespace etscope;
using namespace etscope::test;

namespace {

std::vector<TimeProfile> profilesAt(const Path& path, const ProfileOptions& options = {}) {
    const CaptureHandle capture = loadCapture({path});
    return profileTime(*capture, findArtifacts(*capture).work, options);
}

const TimedLayer& layerIn(const TimeProfile& profile, std::string_view module, std::string_view name) {
    for (const TimedLayer& layer : profile.layers) {
        if (layer.source.module == module && layer.name == name) return layer;
    }
    qFatal("there is no %s in %s", std::string(name).c_str(), std::string(module).c_str());
}

/// Ten runs of a kernel and a delegate call, with whatever `inside` adds to each.
std::vector<TimeProfile> profilesOfBuilt(const std::function<void(DumpBuilder&, std::uint64_t)>& inside,
                                         int stalledRun = -1) {
    const TempFolder folder;
    DumpBuilder dump;
    for (std::uint64_t index = 0; index < 10; ++index) {
        const std::uint64_t start = 100'000'000 * (index + 1);
        const std::uint64_t end = start + 10'000 + (static_cast<int>(index) == stalledRun ? 16'000'000 : 1000);
        inside(dump.block(), start);
        dump.span("DELEGATE_CALL", 0, start, start + 9000)
            .span("OPERATOR_CALL", 1, start + 10'000, end)
            .span("Method::execute", noInstruction, start, end);
    }
    dump.save(folder.path());
    return profilesAt(folder.path());
}

}  // namespace

class TestProfile : public QObject {
    Q_OBJECT

private slots:
    void findsTheLayerThatWasMadeCostly() {
        for (const std::string costly : {"stem", "squeeze", "left", "right", "last"}) {
            const TempFolder folder(dataPath("costly/" + costly));
            const TimeProfile profile = profilesAt(folder.path()).at(0);
            QCOMPARE(profile.layers[0].source.module, costly);
            QCOMPARE(profile.layers[0].macs, 4.0 * 4 * 13 * 13 * 32 * 32);
            QVERIFY(!profile.layers[0].exact && profile.linked > 0.95);
            // Without XNNPACK's own graph, the record's order must do.
            for (const Path& file : filesIn(folder.path())) {
                if (file.extension().string().ends_with("pte")) folder.remove(file.filename());
            }
            QCOMPARE(profilesAt(folder.path()).at(0).layers[0].source.module, costly);
        }
    }

    void followsXnnpackThroughItsFusions() {
        const TimeProfile profile = profilesAt(dataPath("costly/stem")).at(0);
        QCOMPARE(layerIn(profile, "stem", "convolution").fused.size(), 1U);
        VERIFY_CONTAINS(layerIn(profile, "squeeze", "convolution").events.at(0), "Fully Connected");
        VERIFY_CONTAINS(layerIn(profile, "", "relu").events.at(0), "Clamp");
        QCOMPARE(layerIn(profile, "", "Transpose").role, TimedLayer::Role::Unlinked);
        QCOMPARE(layerIn(profile, "left", "convolution").bytes, 4.0 * (2 * 4 * 32 * 32 + 4 * 4 * 9 + 4));
        // Quantised, only the bias keeps its four bytes.
        QCOMPARE(layerIn(profilesAt(dataPath("costly/right")).at(0), "left", "convolution").bytes,
                 2.0 * 4 * 32 * 32 + 4 * 4 * 9 + 4 * 4);
    }

    void pairsOnlyWhatEveryBestPairingAgreesOn() {
        const auto pair = [](std::string_view a, std::string_view b) {
            return pairBeyondDoubt(a.size(), b.size(),
                                   [&](std::size_t i, std::size_t j) { return a[i] == b[j] ? 1 : 0; });
        };
        QCOMPARE(pair("cvc", "cvvc"), (std::vector{0, -1, 3}));
        QCOMPARE(pair("cvvc", "cvc"), (std::vector{0, -1, -1, 2}));
        QCOMPARE(pair("tcac", "cac"), (std::vector{-1, 0, 1, 2}));
        std::mt19937 random(1);
        for (int trial = 0; trial < 300; ++trial) {
            std::string ops;
            std::string events;
            std::vector<int> truth;
            for (int op = 0; op < 12; ++op) {
                ops += static_cast<char>('a' + random() % 3);
                if (random() % 4 > 0) {
                    events += ops.back();
                    truth.push_back(op);
                }
            }
            const std::vector<int> found = pair(events, ops);
            for (std::size_t i = 0; i < found.size(); ++i) QVERIFY(found[i] == truth[i] || found[i] == -1);
        }
    }

    void linksVulkanThroughSqueezedShapes() {
        const CaptureHandle capture = loadCapture({capturePath("cnn-vulkan")});
        LinkablePartition partition(*capture, {0, 2});
        const std::array<ExportNode, 2> nodes = {{{.op = "aten::gelu.default"}, {.op = "aten::view_copy.default"}}};
        partition.compiled = nullptr;
        partition.ops = {
            {InnerId(0), nodes.data(), &ruleOf("gelu"), WorkClass::Other, Shape{1, 8, 32}, Shape{1, 8, 32}},
            {InnerId(1), &nodes[1], &ruleOf("view_copy"), WorkClass::Movement, Shape{8, 32}, Shape{1, 8, 32}}};
        std::vector<std::string> names;
        for (const auto& [op, from, to] : {std::tuple("view_copy", "1, 8, 32", "8, 32"),
                                           {"gelu", "8, 32", "8, 32"},
                                           {"view_copy", "8, 32", "1, 8, 32"},
                                           {"view_copy", "1, 8, 32", "8, 32"}}) {
            names.push_back(fmt::format(
                R"({{"operator": {{"name": "aten.{}.default", "args": [{{"sizes": [{}]}}, {{"sizes": [{}]}}]}}, )"
                R"("kernel_name": "shader", "operator_id": {}, "dispatch_id": 0}})",
                op, from, to, names.size()));
        }
        std::vector<LoggedWork> events;
        events.reserve(names.size());
        for (const std::string& name : names) events.push_back({name});
        linkVulkan({}, partition, events);
        QVERIFY(!events[0].item.op && events[1].item.op == 0 && !events[2].item.op && events[3].item.op == 1);
    }

    void aStallIsListedApart() {
        const TimeProfile profile = profilesOfBuilt([](DumpBuilder&, std::uint64_t) {}, 6).at(0);
        QCOMPARE(profile.shareOf(profile.layers.at(1)), 0.1);
        QVERIFY(profile.stalls.size() == 1 && profile.stalls[0].run == 6 && profile.stalls[0].layer == 1);
    }

    void countsAreNoMeasuredTime() {
        const TimeProfile profile = profilesOfBuilt([](DumpBuilder& dump, std::uint64_t) {
                                        dump.backendSpan("conv:OpId_1 (cycles)", 0, 0, 5'000'000)
                                            .backendSpan("Accelerator (execute) time (cycles)", 0, 0, 6'000'000);
                                    }).at(0);
        QCOMPARE(profile.total(), 10'000);
        QCOMPARE(profile.layers.size(), 3U);
        QVERIFY(profile.layers[2].basis == TimeBasis::Counted && profile.layers[2].p50 == 5e6 &&
                !profile.layers[2].rate(1));
    }

    void ranksAnExportByVelasCycles() {
        const std::vector<TimeProfile> u55 = profilesAt(dataPath("arm/u55"));
        const TimedLayer& first = u55.at(0).layers.at(0);
        QCOMPARE(first.source.module, "block2.depthwise");
        QVERIFY(first.p50 == 1984 && first.basis == TimeBasis::Estimated && first.op.inner);
        const std::vector<TimeProfile> u85 = profilesAt(dataPath("arm/u85"));
        const ProfileChange change = compareProfiles(u55, u85).at(0);
        const auto depthwise = std::ranges::find(change.layers, "block2.depthwise", &LayerChange::module);
        QVERIFY(depthwise->time.reference == 1984 && depthwise->time.target > 0 && std::isnan(depthwise->time.low));
        // The U85's add has an estimate of 0, which no clock is to blame for.
        QVERIFY(!contains(changeSection(change).table.text(), "too short"));
        VERIFY_FAILS(compareProfiles(u55, profilesAt(capturePath("cnn-timing-a"))), "cannot be compared");
    }

    void advisesOnWhatFellBack() {
        const TimeProfile profile = profilesAt(dataPath("timed/weight-norm")).at(0);
        QVERIFY(profile.advice.at(0).code == "fallback" && profile.advice[0].op.instruction == 4);
        VERIFY_CONTAINS(profile.advice[0].message, "Its weight is computed");
        VERIFY_CONTAINS(profile.advice[0].evidence.at(1), "#3 and #5");
        QCOMPARE(std::ranges::count(profile.advice, "constant-work", &SpeedAdvice::code), 1);
        QCOMPARE(profile.advice.back().code, "peak-memory");
    }

    void adviceNamesTheRealCause_data() {
        QTest::addColumn<QString>("code");
        QTest::addColumn<QString>("says");
        QTest::newRow("users/slow-bf16") << "undelegated"
                                         << "bfloat16, which XNNPACK's partitioner refuses";
        QTest::newRow("users/slow-threads") << "stalls"
                                            << "Use no more threads";
        QTest::newRow("users/big-bound") << "dynamic-bound"
                                         << "planned as [1, 3, 512, 512], and here it is [1, 3, 32, 32]";
        QTest::newRow("devices/delegate-scratch") << "peak-memory"
                                                  << "1 MiB of the delegate's scratch";
    }
    void adviceNamesTheRealCause() {
        QFETCH(QString, code);
        QFETCH(QString, says);
        const TimeProfile profile = profilesAt(dataPath("cases") / QTest::currentDataTag()).at(0);
        const auto advice = std::ranges::find(profile.advice, code.toStdString(), &SpeedAdvice::code);
        QVERIFY(advice != profile.advice.end());
        VERIFY_CONTAINS(advice->message, says.toStdString());
    }

    void attentionThatIsSpeltOutIsFound() {
        const auto countIn = [](const Path& path) {
            return spelledAttentions(openStudy({path})->graph(RunId(0))).size();
        };
        QCOMPARE(countIn(capturePath("gpt-fp32")), 2U);
        QCOMPARE(countIn(dataPath("cases/llm/sdpa")), 0U);
        QCOMPARE(countIn(capturePath("cnn-fp32")), 0U);
    }

    void steadyRunsGetNoAdviceOnThreads() {
        const TimeProfile profile = profilesAt(dataPath("cases/users/slow-threads-before")).at(0);
        QCOMPARE(std::ranges::count(profile.advice, "stalls", &SpeedAdvice::code), 0);
    }

    void oneRunPromisesNoSaving() {
        const TimeProfile profile = profilesAt(dataPath("cases/users/slow-threads"), {.run = 21}).at(0);
        for (const SpeedAdvice& advice : profile.advice) QVERIFY2(!advice.saving, advice.message.c_str());
        QCOMPARE(std::ranges::count(profile.advice, "slow-layer", &SpeedAdvice::code), 0);
    }

    void aFusedConvolutionKeepsTheCyclesThatQnnLogsUnderItsActivation() {
        const TimeProfile profile = profilesAt(dataPath("cases/devices/qnn-cycles")).at(0);
        const TimedLayer& stem = layerIn(profile, "stem", "convolution");
        QCOMPARE(stem.unit, TimeUnit::Cycles);
        QCOMPARE(std::round(stem.p50 / 100), 312);
        QCOMPARE(std::ranges::count(profile.layers, "Output", &TimedLayer::name), 1);
    }

    void anEventWithNoOpIsNotCallOverhead() {
        const TimeProfile profile = profilesAt(dataPath("cases/devices/neutron-events")).at(0);
        QCOMPARE(layerIn(profile, "", "event 3").p50, 700'000);
        QCOMPARE(layerIn(profile, "", "call overhead").p50, 20'000);
    }

    void comparesLayersAcrossBackends() {
        const std::vector<TimeProfile> portable = profilesAt(capturePath("cnn-fp32"));
        // With no ETRecord, the same kernels still pair by their order.
        const std::vector<TimeProfile> bare = profilesAt(capturePath("cnn-timing-a"));
        const ProfileChange same = compareProfiles(bare, portable).at(0);
        QVERIFY(std::ranges::all_of(same.layers, [](const LayerChange& each) {
            return each.layers[Reference] >= 0 && each.layers[Target] >= 0;
        }));
        for (const char* other : {"cnn-xnnpack", "cnn-xnnpack-int8", "cnn-vulkan"}) {
            const std::vector<TimeProfile> delegated = profilesAt(capturePath(other));
            const ProfileChange change = compareProfiles(portable, delegated).at(0);
            const auto isPairedConvolution = [](const LayerChange& each) {
                return each.kind == "convolution" && each.layers[Reference] >= 0 && each.layers[Target] >= 0;
            };
            QCOMPARE(std::ranges::count_if(change.layers, isPairedConvolution), 8);
        }
    }

    void opsThatBothSidesRunApartChangeApart() {
        const std::vector<TimeProfile> before = profilesAt(capturePath("cnn-timing-a"));
        const std::vector<TimeProfile> after = profilesAt(capturePath("cnn-timing-b"));
        const ProfileChange change = compareProfiles(before, after).at(0);
        QCOMPARE(change.layers.size(), 23U);
        QCOMPARE(std::ranges::count(change.layers, "batch_norm", &LayerChange::kind), 2);
    }

    void aBackendsEventHasTheTimeOfItsLayer() {
        const CaptureHandle capture = loadCapture({samplePath("denoiser")});
        const Artifacts artifacts = findArtifacts(*capture);
        const TimeProfile profile = profileTime(*capture, artifacts.work).at(0);
        const TimedLayer& last = layerIn(profile, "conv3", "convolution");
        QCOMPARE(artifacts.linksOf(last.op).at(0)->sections.at(0).table.rows.at(0).at(1).figure, last.p50);
    }

    void theJsonSaysWhatEstimatesLeaveOut() {
        const JsonDocument profile = json("profile %arm/u55");
        const Json left = profile.root()["totals"].items().at(0)["left_out"];
        QCOMPARE(left["partitions"].integers(), Shape{1});
        QCOMPARE(left["kernels"].integer(), 6);
    }

    void theFlameGraphAddsUp() {
        const TimeProfile profile = profilesAt(capturePath("gpt-fp32")).at(0);
        const std::vector<FlameFrame> frames = flameOf(profile);
        QCOMPARE(frames[0].time, profile.total());
        std::vector<double> ends(frames.size());
        for (std::size_t i = 1; i < frames.size(); ++i) {
            QCOMPARE(frames[i].start + 1, frames[frames[i].parent].start + ends[frames[i].parent] + 1);
            ends[frames[i].parent] += frames[i].time;
        }
        for (std::size_t i = 0; i < frames.size(); ++i)
            QVERIFY(frames[i].layer >= 0 || qFuzzyCompare(ends[i] + 1, frames[i].time + 1));
    }

    void theGateNamesTheLayer() {
        const TempFolder folder;
        saveBaseline(folder / "base.json", baselineOf(*loadCapture({dataPath("costly/stem")})));
        const Baseline saved = loadBaseline({folder / "base.json"});
        VERIFY_CONTAINS(scoreOf(saved, baselineOf(*loadCapture({dataPath("costly/left")}))).refusal({}, true),
                        "left (convolution)");
        QCOMPARE(scoreOf(saved, saved).refusal({}, true), "");
    }

    void theGateFollowsALayerOutOfItsPartition() {
        const TempFolder folder;
        saveBaseline(folder / "base.json", baselineOf(*loadCapture({samplePath("denoiser-cured")})));
        const Baseline saved = loadBaseline({folder / "base.json"});
        const Baseline slow = baselineOf(*loadCapture({samplePath("denoiser")}));
        const char* blame = "The layer that lost most is conv2 (convolution), from 313 µs to 6.87 ms";
        VERIFY_CONTAINS(scoreOf(saved, slow).refusal(950, false), blame);
        VERIFY_CONTAINS(scoreOf(saved, slow).refusal({}, true), blame);
        QCOMPARE(scoreOf(slow, saved).refusal(950, true), "");

        const auto isSecond = [](const Baseline::Layer& layer) { return layer.module == "conv2"; };
        Baseline shorter = saved;
        std::erase_if(shorter.entries[0].layers, isSecond);
        VERIFY_CONTAINS(scoreOf(shorter, slow).refusal({}, true), "conv2 (convolution), which now takes 6.87 ms.");

        // An older baseline has only the ops inside partitions.
        Baseline older = saved;
        older.entries[0].allLayers = false;
        std::erase_if(older.entries[0].layers, [](const Baseline::Layer& layer) { return layer.node.empty(); });
        VERIFY_CONTAINS(scoreOf(older, slow).refusal(950, false), blame);
        std::erase_if(older.entries[0].layers, isSecond);
        QCOMPARE(scoreOf(older, slow).refusal(950, false), "The score is below 950.");
    }

    void keepsPrefillAndDecodeApart() {
        const CaptureHandle capture = loadCapture({dataPath("timed/llama")});
        const std::vector<TimeProfile> phases = profileTime(*capture, {});
        QVERIFY(phases.size() == 2 && phases[0].runs == std::vector{0} && phases[1].runs.size() == 5 &&
                !phases[0].phase->guessed);
        QCOMPARE(phases[0].phase->firstToken, static_cast<double>(capture->runs[0].duration()));
        QCOMPARE(*phases[1].phase->tokensPerSecond, 1e9 / median(phases[1].durations));
        const auto macs = [&](int phase) {
            return layerIn(phases[phase], "layers.0.attention.wq", "linear").macs.value();
        };
        QCOMPARE(macs(0), *phases[0].phase->tokens * macs(1));
    }

    void opsListsWhatIsInside() {
        const JsonDocument listing = json("ops %costly/left --run 3");
        const std::vector<Json> ops = listing.root()["ops"].items();
        QVERIFY(ops.size() == 1 && ops[0]["count"].integer() == 1);
        const std::vector<Json> inside = ops[0]["inside"].items();
        QCOMPARE(inside.at(0)["module"].text(), "stem");
        QVERIFY(inside[0]["p50"].number() > 0 && inside[1]["p50"].isNull());
        QCOMPARE(inside[0]["shapes"].items().at(0).integers(), (Shape{1, 4, 32, 32}));
        VERIFY_CONTAINS(run("ops %costly/left --csv").out, "aten_convolution_default_2");
        VERIFY_CONTAINS(run("profile %costly/left --run 99").err, "there is no run 99");
        VERIFY_CONTAINS(run("artifacts %costly/left --op aten_convolution_default_1").out, "Fully Connected");
    }

    void cellsSortByTheirFigures() {
        QVERIFY(sortsBefore(timeCell(900, TimeUnit::Microseconds), timeCell(1.5, TimeUnit::Milliseconds)));
        QVERIFY(sortsBefore(TableCell(), TableCell::integer(-4)) && sortsBefore("out2", "out10"));
    }
};

ETSCOPE_TEST(TestProfile)
#include "test_profile.moc"
