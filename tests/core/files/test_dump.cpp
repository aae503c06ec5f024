#include <QTest>

#include "tests/support/data.h"
#include "tests/support/dump_builder.h"
#include "tests/support/expect.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"

using namespace etscope;
using namespace etscope::test;

namespace {

constexpr std::int64_t lap = std::int64_t{1} << 32;

CaptureHandle captureOf(const DumpBuilder& dump) {
    const TempFolder folder;
    dump.save(folder.path());
    return loadCapture({folder.path()});
}

template <typename Field>
Shape eachEvent(const Run& run, Field field) {
    Shape values;
    for (const Event& event : run.events) values.push_back(static_cast<std::int64_t>(std::invoke(field, event)));
    return values;
}

}  // namespace

class TestDump : public QObject {
    Q_OBJECT

private slots:
    void readsEveryFramingAndLayout() {
        for (const bool allocators : {false, true}) {
            DumpBuilder built;
            built.block("Execute", -1, std::vector<std::string>(allocators, "arena")).span("OPERATOR_CALL", 3, 5, 9);
            built.span("Method::execute", noInstruction, 4, 10);
            for (const std::string& file : {built.dump(), built.dump(false), built.dump() + "tail",
                                            built.dump(false) + "tail", built.oldDump()}) {
                const Dump dump = readDump(asBytes(file));
                QVERIFY(dump.blocks.size() == 1 && dump.blocks[0].events.size() == 2);
                const auto& events = dump.blocks[0].events;
                QCOMPARE(dump.names[events[0].name], "OPERATOR_CALL");
                QCOMPARE((Shape{events[0].instruction, events[0].start, events[0].end}), (Shape{3, 5, 9}));
                QVERIFY(events[1].instruction == noInstruction && dump.blocks[0].testCase == -1);
            }
        }
    }

    void keepsListsScalarsAndLayouts() {
        DumpBuilder dump;
        dump.block("Execute", 2).list(0, {floats({1, 2}), floats({})}).kernel(0, "split_copy.out");
        dump.kernel(1, "t.out", {floats({1, 2, 3, 4}).restrided({2, 2}, {1, 2})}).finishRun();
        for (const Tensor& value :
             {Tensor::scalar(INT64_MAX), Tensor::scalar(true), Tensor::scalar(0.25), floats({0.5}).reshaped({})})
            dump.scalar(noInstruction, value);
        const CaptureHandle capture = captureOf(dump);
        const Run& run = capture->runs.at(0);
        QVERIFY(run.recordedCase == 2 && run.steps[0].outputCount == 2 && capture->findings.empty());
        QVERIFY(run.tensors[1].hasData() && run.tensors[1].count() == 0);
        QCOMPARE(run.outputsOf(run.steps[1])[0].values(), (std::vector<double>{1, 3, 2, 4}));
        std::string outputs;
        for (const Tensor& output : run.outputs) outputs += output.textAt(0) + " ";
        QCOMPARE(outputs, "9223372036854775807 true 0.25 0.5 ");
    }

    void aDamagedTensorSpoilsOnlyItself() {
        DumpBuilder dump;
        dump.block().reference(0, {99, {1}, {1}}).reference(0, {6, {-1}, {1}}).reference(0, {6, {2}, {5}});
        const CaptureHandle capture = captureOf(dump.kernel(0, "a.out", {floats({7})}).finishRun());
        VERIFY_CONTAINS(findingOf(capture->findings, FindingCode::DamagedTensor).message, "3 logged values");
        QVERIFY(!capture->runs[0].tensors[2].isKnown() && capture->runs[0].tensors[3].at(0) == 7);
    }

    void namesAllocators() {
        DumpBuilder dump;
        dump.block("Default", -1, {"sram", "dram"}).span("Method::init", noInstruction, 1, 8);
        const CaptureHandle capture = captureOf(dump.allocation(2, 64).allocation(7, 1));
        const auto& allocations = capture->loads.at(0).allocations;
        QVERIFY(allocations.at(0).allocator == "dram" && allocations[0].bytes == 64 && allocations[0].time == 8);
        QCOMPARE(allocations.at(1).allocator, "allocator 7");
        VERIFY_FAILS(capture->requireRuns(), "only the loading");
    }

    void nestsEventsEvenOnAStoppedClock() {
        for (const int rate : {1, 0}) {
            DumpBuilder dump;
            dump.block().span("native_call_a.out", 0, 12 * rate, 18 * rate);
            dump.span("OPERATOR_CALL", 0, 10 * rate, 20 * rate).span("OPERATOR_CALL", 1, 20 * rate, 50 * rate);
            const Run run = captureOf(dump.span("Method::execute", noInstruction, 0, 55 * rate))->runs.at(0);
            QCOMPARE(eachEvent(run, &Event::parent), (Shape{1, 3, 3, -1}));
            QCOMPARE(eachEvent(run, &Event::depth), (Shape{2, 1, 1, 0}));
            QCOMPARE(eachEvent(run, &Event::self), rate ? (Shape{6, 4, 30, 15}) : Shape(4));
        }
    }

    void selfTimesOfRealRunsAddUp() {
        for (const char* name : {"cnn-fp32", "cnn-xnnpack", "cnn-vulkan", "branch", "loop"}) {
            const CaptureHandle capture = loadCapture({capturePath(name)});
            for (const Run& run : capture->runs) {
                std::int64_t sum = 0;
                for (const Event& event : run.events) sum += event.track == Track::Host ? event.self : 0;
                QCOMPARE(sum, run.duration());
            }
        }
    }

    void keepsEveryOccurrence() {
        const CaptureHandle capture = loadCapture({capturePath("loop")});
        Shape occurrences;
        for (const Step& step : capture->runs[0].steps) {
            if (capture->nameOf(step) == "aten::tanh.out") occurrences.push_back(step.occurrence);
        }
        QCOMPARE(occurrences, (Shape{0, 1, 2}));
        QCOMPARE(captureOf(DumpBuilder().block().kernel(0, "a").kernel(0, "a"))->runs[0].steps.at(1).occurrence, 1U);
    }

    void unwrapsCounters() {
        // Ops are laid end to end, 10 ticks inside their run. The wrap falls at each place in turn.
        for (const std::int64_t length : {std::int64_t{100}, lap / 3, lap / 4 * 3}) {
            for (const std::int64_t before : {5, 50, 110, 415, 425}) {
                DumpBuilder dump;
                std::int64_t now = lap - before;
                for (int run = 0; run < 2; ++run, now += 20) {
                    const std::int64_t start = now;
                    now += 10;
                    dump.block();
                    for (int op = 0; op < 4; ++op, now += length)
                        dump.span("OPERATOR_CALL", op, now % lap, (now + length) % lap);
                    dump.span("Method::execute", noInstruction, start % lap, (now + 10) % lap);
                }
                const CaptureHandle capture = captureOf(dump);
                QVERIFY(capture->timeUnit == TimeUnit::Cycles);
                for (const Run& run : capture->runs) {
                    QCOMPARE(eachEvent(run, &Event::self), (Shape{length, length, length, length, 20}));
                    QCOMPARE(run.duration(), 4 * length + 20);
                }
                QCOMPARE(capture->runs[1].start - capture->runs[0].end, 10);
            }
        }
    }

    void backendEventsFollowAWrap() {
        DumpBuilder dump;
        dump.block().backendSpan("a", 0, lap - 40, lap - 30).backendSpan("b", 0, lap - 20, 10);
        dump.backendSpan("c", 0, 20, 40).span("DELEGATE_CALL", 0, lap - 50, 50);
        dump.backendSpan("d", 1, 70, 80).span("DELEGATE_CALL", 1, 60, 90);
        const Run run = captureOf(dump)->runs.at(0);
        QCOMPARE(eachEvent(run, &Event::duration), (Shape{10, 30, 20, 100, 10, 30}));
        QCOMPARE(eachEvent(run, [&](const Event& e) { return e.start - run.start; }), (Shape{10, 30, 70, 0, 120, 110}));
    }

    void putsBackendEventsOnTheirTracks() {
        DumpBuilder dump;
        dump.block().backendSpan("0", 0, 110, 120).backendSpan("gpu", 0, 9000, 9030).backendSpan("node", 0, 0, 7);
        dump.backendSpan("spill (bytes)", 0, 0, 4096).tensor(0, floats({1}), "inner");
        const CaptureHandle capture = captureOf(dump.span("DELEGATE_CALL", 0, 100, 200));
        const Run& run = capture->runs.at(0);
        using enum Track;
        QVERIFY(std::ranges::equal(run.events, std::array{Backend, Device, Device, Counter, Host}, {}, &Event::track));
        QCOMPARE(eachEvent(run, &Event::start), (Shape{110, 100, 100, 0, 100}));
        QCOMPARE(eachEvent(run, &Event::duration), (Shape{10, 30, 7, 4096, 100}));
        QVERIFY(capture->names[run.events[0].name] == "0" && run.backendTensors.at(0).name == "inner");
    }

    void explainsTheDumpsOfAStockRuntime() {
        for (const char* name : {"cnn-fp16-stock", "oddities-stock"})
            VERIFY_CONTAINS(findingOf(loadCapture({capturePath(name)})->findings, FindingCode::DamagedDump).message,
                            "float16");
    }
};

ETSCOPE_TEST(TestDump)
#include "test_dump.moc"
