// What large inputs do for speed must give the answers of the long way.

#include <hwy/targets.h>

#include <QTest>
#include <atomic>
#include <mutex>
#include <numeric>

#include "core/base/parallel.h"
#include "core/compare/scores.h"
#include "core/formats/executorch/bundle.h"
#include "core/formats/text/json.h"
#include "core/ops/judge.h"
#include "core/replay/case_sketches.h"
#include "core/tensor/score_kernel.h"
#include "tests/support/expect.h"
#include "tests/support/one_op.h"
#include "tests/support/seeded.h"
#include "tests/support/suite.h"
#include "tests/support/turns.h"

using namespace etscope;
using namespace etscope::test;

namespace {

std::string gistOf(const Json& item) {
    return item.looseText() + item["x"].looseText() + formatList(item.integers());
}

JsonDocument streamed(std::string_view text, std::size_t stretchBytes, std::vector<std::string>& seen) {
    const auto newStretch = [&] {
        const auto own = std::make_shared<std::vector<std::string>>();
        return JsonDocument::Stretch{[own](const Json& item) { own->push_back(gistOf(item)); },
                                     [own, &seen](std::size_t) {
                                         seen.insert(seen.end(), own->begin(), own->end());
                                         return true;
                                     }};
    };
    return {text, "list", newStretch, stretchBytes};
}

}  // namespace

class TestShortcuts : public QObject {
    Q_OBJECT

    static std::vector<double> normals(Seeded& random, std::size_t count, double scale) {
        std::vector<double> values(count);
        for (double& value : values) value = static_cast<float>(scale * random.normal());
        return values;
    }

private Q_SLOTS:
    void cleanup() {
        hwy::SetSupportedTargetsForTest(0);
        setThreadCount(0);
    }

    void aDepthwiseConvolutionIsTheGeneralOne() {
        Seeded random(27);
        for (int trial = 0; trial < 200; ++trial) {
            const std::int64_t channels = random.between(1, 5);
            Shape input = {random.between(1, 2), channels};
            Shape weight = {channels, 1};
            Shape output = input;
            std::map<std::string, Shape> lists;
            for (std::int64_t axis = random.between(1, 3); axis > 0; --axis) {
                const std::int64_t stride = random.between(1, 3);
                const std::int64_t padding = random.between(0, 4);
                const std::int64_t dilation = random.between(1, 2);
                weight.push_back(random.between(1, 3));
                const std::int64_t reach = dilation * (weight.back() - 1) + 1;
                input.push_back(std::max<std::int64_t>(1, reach - 2 * padding) + random.between(0, 6));
                output.push_back((input.back() + 2 * padding - reach) / stride + 1);
                lists["stride"].push_back(stride);
                lists["padding"].push_back(padding);
                lists["dilation"].push_back(dilation);
            }
            const auto drawn = [&](const Shape& shape) {
                return tensorWith(DType::Float32, shape, normals(random, Tensor(DType::Float32, shape).count(), 1));
            };
            OneOp op("aten::convolution");
            op.tensor("input", drawn(input)).tensor("weight", drawn(weight)).tensor("bias", drawn({channels}));
            for (const auto& [name, list] : lists) op.argument({name, list});
            op.argument({"groups", channels}).result(DType::Float32, output);
            const std::vector<double> general = op.run()[0].values;
            const std::vector<double> quick = op.run(Rounding::Kernel::Ignored)[0].values;
            QVERIFY(std::ranges::equal(general, quick, [](double a, double b) { return std::abs(a - b) < 1e-12; }));
        }
    }

    void largeScoresAgreeAsTheyDoInFloat64() {
        Seeded random(1);
        const Shape shape = {11, 3001};
        for (const double noise : {1e-5, 1e-2, 3.0}) {
            std::vector<double> a = normals(random, elementCount(shape), 4);
            std::vector<double> b = a;
            for (double& value : b) value = static_cast<float>(value + 2 + noise * random.normal());
            // Both sides rule out some choices, and two share the first place.
            for (std::size_t at = 5; at < a.size(); at += 97) a[at] = b[at] = -HUGE_VAL;
            a[3100] = a[3300] = 30;
            b[3100] = b[3300] = 32;
            const Agreement exact =
                agreementOf(Tensor::owning(DType::Float64, shape, a), Tensor::owning(DType::Float64, shape, b));
            const Tensor left = Tensor::owning(DType::Float32, shape, std::vector<float>(a.begin(), a.end()));
            const Tensor right = Tensor::owning(DType::Float32, shape, std::vector<float>(b.begin(), b.end()));
            for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
                hwy::SetSupportedTargetsForTest(target);
                const Agreement quick = agreementOf(left, right);
                QCOMPARE(quick.top1, exact.top1);
                QCOMPARE(quick.top5, exact.top5);
                QCOMPARE(quick.firstDifference, exact.firstDifference);
                QVERIFY2(std::abs(quick.kl / exact.kl - 1) < (noise < 1e-4 ? 0.1 : 1e-4),
                         fmt::format("{} against {} on {}", quick.kl, exact.kl, hwy::TargetName(target)).c_str());
            }
            hwy::SetSupportedTargetsForTest(0);
        }
    }

    void aNanAmongLargeScoresIsNotLost() {
        Seeded random(2);
        const std::vector<double> values = normals(random, 1 << 15, 1);
        const std::vector<float> sound(values.begin(), values.end());
        std::vector<float> spoilt = sound;
        spoilt[1000] = NAN;
        const Tensor a = Tensor::owning(DType::Float32, {1 << 15}, sound);
        const Tensor b = Tensor::owning(DType::Float32, {1 << 15}, spoilt);
        QVERIFY(std::isnan(agreementOf(a, b).kl));
        QVERIFY(std::isnan(agreementOf(b, a).kl));
    }

    void exponentialsAreThoseOfTheLibrary() {
        Seeded random(3);
        std::vector<double> row = normals(random, 77, 20);
        row[3] = -HUGE_VAL;
        const double top = *std::ranges::max_element(row);
        std::vector<double> out(row.size());
        for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
            hwy::SetSupportedTargetsForTest(target);
            QCOMPARE(shiftedExponentials(row, out.data()), top);
            for (std::size_t i = 0; i < row.size(); ++i)
                QVERIFY(std::abs(out[i] - std::exp(row[i] - top)) <= 1e-14 * out[i]);
            QVERIFY(std::isnan(shiftedExponentials(std::vector<double>(20, NAN), out.data())));
            QVERIFY(std::isnan(shiftedExponentials(std::vector<double>(20, -HUGE_VAL), out.data())));
        }
    }

    void oneWrongElementIsFoundWhereverItLies() {
        Seeded random(4);
        Array expected(Shape{140'001}, true);
        expected.values = normals(random, expected.values.size(), 1);
        std::ranges::fill(expected.noise, 1e-3);
        std::vector<double> actual = expected.values;
        for (double& value : actual) value += 5e-4 * random.normal();
        const Judgement sound = judge(expected, actual, {});
        QVERIFY(!sound.wrong && std::abs(sound.rms - 0.5) < 0.01);
        QCOMPARE(sound.judged, expected.count());
        setThreadCount(1);
        QVERIFY(judge(expected, actual, {}).rms == sound.rms);
        for (const int at : {0, 512, 131'072, 140'000}) {
            for (const double wrong : {actual[at] + 0.02, double{NAN}}) {
                std::vector<double> spoilt = actual;
                spoilt[at] = wrong;
                QVERIFY(judge(expected, spoilt, {}).wrong);
            }
        }
    }

    void sketchesKeepEveryCaseThatIsNear() {
        Seeded random(5);
        TestSuite suite;
        for (int i = 0; i < 60; ++i)
            suite.cases.push_back({{}, {{Tensor::owning(DType::Float64, {40}, normals(random, 40, 1 + i % 3))}}});
        const CaseSketches sketches(suite);
        for (int trial = 0; trial < 20; ++trial) {
            const auto own = static_cast<int>(random.between(0, 59));
            std::vector<double> output = suite.cases[own].expected[0].tensor.values();
            for (double& value : output) value += 0.05 * random.normal();
            Run run;
            run.outputs = {Tensor::owning(DType::Float64, {40}, output)};
            QCOMPARE(sketches.nearest(run), own);
            QCOMPARE(sketches.within(run, 0.2), std::vector{own});
            const std::vector<int> kept = sketches.within(run, 1.3);
            for (int index = 0; index < 60; ++index) {
                const std::vector<double> expected = suite.cases[index].expected[0].tensor.values();
                double distance = 0;
                for (int i = 0; i < 40; ++i) distance += std::abs(expected[i] - output[i]) / 40 / spreadOf(expected);
                QVERIFY(distance > 1.3 || std::ranges::count(kept, index) == 1);
            }
        }
    }

    void aLongArrayOfJsonIsHandedOnItemByItem() {
        std::vector<std::string> seen;
        const JsonDocument document =
            streamed(R"({"a": {"list": [9]}, "list": [1, "two", [3, [4]], {"list": [5], "x": "six"}, null], "z": [7]})",
                     100, seen);
        QCOMPARE(join(seen, " "), "1[] two[] [3, 0] six[] []");
        QVERIFY(document.root()["list"].isArray() && document.root()["list"].items().empty());
        QCOMPARE(document.root()["a"]["list"].integers(), Shape{9});
        QCOMPARE(document.root()["z"].integers(), Shape{7});
        VERIFY_FAILS(streamed("{\"list\": [{\"a\":\n[1,", 100, seen), "line 2");
    }

    /// Much of it looks like the start of an item, and some items are longer than a stretch.
    void whereAnArrayOfJsonIsCutChangesNothing() {
        const std::vector<std::string> items = {"{\"x\": \"}, {}, {\"}",
                                                R"({"x": 12, "y": [{"x": 1}, {"x": 2}, {}]})",
                                                "-1.5e3",
                                                "123456",
                                                "true",
                                                "[7, 8]",
                                                "{}",
                                                "-Infinity",
                                                "{\"x\": \"\\u00e9" + std::string(3000, 'a') + "\"}"};
        std::mt19937 random(5);
        for (int round = 0; round < turns(400); ++round) {
            std::string text = "{\"list\": [";
            for (auto count = random() % 40; count > 0; --count)
                text += items[random() % items.size()] + (count == 1 ? "" : random() % 2 == 0 ? "," : ",\n ");
            text += "],\n\"z\": [{\"x\": 3}, {\"x\": 4}]}";
            if (round % 4 == 0) text.resize(10 + random() % (text.size() - 10));
            if (round % 4 == 1) text[10 + random() % (text.size() - 10)] = "]}\",@"[random() % 5];
            std::array<std::vector<std::string>, 2> seen;
            for (const bool whole : {true, false}) {
                std::vector<std::string>& own = seen[whole ? 0 : 1];
                try {
                    const JsonDocument document = whole ? JsonDocument(text) : streamed(text, 1 + random() % 200, own);
                    for (const Json& item : document.root()["list"].items()) own.push_back(gistOf(item));
                    own.push_back(std::to_string(document.root()["z"].items().size()));
                } catch (const Error& error) {
                    own = {error.what()};
                }
            }
            QCOMPARE(seen[1], seen[0]);
        }
    }

    void loopsNestAndMayHoldLocks() {
        for (const unsigned threads : {1, 2, 5}) {
            setThreadCount(threads);
            std::mutex mutex;
            std::atomic<std::size_t> sum = 0;
            parallelFor(20, [&](std::size_t outer) {
                std::unique_lock lock(mutex, std::defer_lock);
                if (outer % 3 == 0) lock.lock();
                parallelFor(30, [&](std::size_t inner) { parallelFor(2, [&](std::size_t) { sum += outer * inner; }); });
            });
            QCOMPARE(sum.load(), 2U * 190 * 435);
            const auto failing = [](std::size_t) {
                parallelFor(9, [](std::size_t i) {
                    if (i == 7) fail("seven");
                });
            };
            VERIFY_FAILS(parallelFor(4, failing), "seven");
        }
    }
};

ETSCOPE_TEST(TestShortcuts)
#include "test_shortcuts.moc"
