#include <QTest>
#include <array>
#include <numeric>

#include "core/base/text.h"
#include "core/replay/cause.h"
#include "tests/support/answers.h"
#include "tests/support/seeded.h"
#include "tests/support/suite.h"
#include "tests/support/turns.h"

using namespace etscope;
using namespace etscope::test;

namespace {

enum class Data { Normal, Rectified, Softmax };
constexpr std::array dataNames = {"normal", "rectified", "softmax"};

/// A healthy kernel's output, for a fault to be planted in.
struct Sample {
    Sample(Seeded& source, int rank, Data data, DType type) : random(source), dtype(type) {
        const std::array<std::int64_t, 4> least = {300, 16, 6, 5};
        Shape shape;
        for (int axis = 0; axis < rank; ++axis) {
            const bool batch = axis == 0 && rank > 2;
            shape.push_back(batch ? random.between(1, 3)
                                  : random.between(least[rank - 1] + 3, 2 * least[rank - 1] + 3));
        }
        expected = Array(shape, true);
        for (double& value : expected.values) {
            const double x = random.normal();
            value = data == Data::Normal ? x : data == Data::Rectified ? std::max(x, 0.0) : std::exp(1.5 * x);
        }
        for (std::int64_t first = 0; data == Data::Softmax && first < count(); first += shape.back()) {
            const auto row = std::span(expected.values).subspan(first, shape.back());
            const double total = std::accumulate(row.begin(), row.end(), 0.0);
            for (double& value : row) value /= total;
        }
        for (std::int64_t i = 0; i < count(); ++i) {
            const double value = expected.values[i];
            rms += value * value / static_cast<double>(count());
            expected.noise[i] = 2 * unitRoundoff(dtype) * (std::abs(value) + (data == Data::Normal ? 1 : 0));
            expected.noise[i] += ulpAt(dtype, 0);
            actual.push_back(roundTo(dtype, value + 0.4 * expected.noise[i] * random.normal()));
        }
        rms = std::sqrt(rms);
    }

    std::int64_t count() const { return expected.count(); }
    std::int64_t size(int axis) const { return expected.shape[(axis + expected.rank()) % expected.rank()]; }
    std::int64_t index(std::int64_t position, int axis) const {
        return unravel(position, expected.shape)[(axis + expected.rank()) % expected.rank()];
    }

    template <typename Change>
    void everywhere(Change change) {
        const std::vector<double> before = actual;
        for (std::int64_t i = 0; i < count(); ++i) actual[i] = roundTo(dtype, change(before, i));
    }
    template <typename Inside, typename Change>
    void within(Inside inside, Change change) {
        for (std::int64_t i = 0; i < count(); ++i) {
            region.push_back(inside(i));
            if (region.back()) actual[i] = roundTo(dtype, change(actual[i]));
        }
    }

    Seeded& random;
    DType dtype;
    Array expected;
    std::vector<double> actual;
    std::vector<bool> region;  ///< empty for a fault that is not local
    double rms = 0;
};

struct Fault {
    const char* cause;
    int leastRank;
    void (*plant)(Sample&, double strength);
};

const std::vector<Fault> faults = {
    {"channel", 2,
     [](Sample& s, double strength) {
         const int axis = s.expected.rank() == 4 ? 1 : -1;
         // The first and last of the last axis are a border as much as a channel.
         const std::int64_t channel = s.random.between(1, s.size(axis) - 2);
         s.within([&](auto i) { return s.index(i, axis) == channel; },
                  [&](double x) { return x * (1 + 0.3 * strength) + 0.2 * strength * s.rms; });
     }},
    {"border", 2,
     [](Sample& s, double strength) {
         s.within([&](auto i) { return s.index(i, -2) == s.size(-2) - 1; },
                  [&](double x) { return x * (1 - strength); });
     }},
    {"tail", 1,
     [](Sample& s, double strength) {
         s.within([&](auto i) { return i >= s.count() - std::max<std::int64_t>(1, s.count() / 100); },
                  [&](double x) { return x + strength * (3 * s.rms - x); });
     }},
    {"precision", 1,
     [](Sample& s, double strength) {
         s.everywhere([&](const auto& x, auto i) {
             int exponent = 0;
             const double fraction = std::frexp(x[i], &exponent);
             return std::lerp(x[i], std::ldexp(std::nearbyint(16 * fraction), exponent - 4), strength);
         });
     }},
    {"shift", 1,
     [](Sample& s, double strength) {
         s.everywhere([&](const auto& x, auto i) {
             return std::lerp(x[i], x[s.index(i, -1) == 0 ? i + s.size(-1) - 1 : i - 1], strength);
         });
     }},
    {"nan", 1,
     [](Sample& s, double) {
         s.within([at = s.random.between(0, s.count() - 1)](auto i) { return i == at; }, [](double) { return NAN; });
     }},
    {"bias", 1,
     [](Sample& s, double strength) {
         s.everywhere([&](const auto& x, auto i) { return x[i] + 0.04 * strength * s.rms; });
     }},
    {"scale", 1,
     [](Sample& s, double strength) {
         s.everywhere([&](const auto& x, auto i) { return x[i] * (1 + 0.04 * strength); });
     }},
    {"saturate", 1,
     [](Sample& s, double strength) {
         s.everywhere([&](const auto& x, auto i) {
             return std::lerp(x[i], std::clamp(x[i], -1.5 * s.rms, 1.5 * s.rms), strength);
         });
     }},
    {"permuted", 3,
     [](Sample& s, double) {
         Array healthy(s.expected.shape);
         healthy.values = s.actual;
         s.actual = permuted(healthy, healthy.rank() == 4 ? Shape{0, 2, 3, 1} : Shape{0, 2, 1}).values;
     }},
    {"tiles", 2,
     [](Sample& s, double strength) {
         const std::int64_t row = s.random.between(0, s.size(-2) / 4 - 1);
         const std::int64_t column = s.random.between(0, s.size(-1) / 4 - 1);
         s.within([&](auto i) { return s.index(i, -2) / 4 == row && s.index(i, -1) / 4 == column; },
                  [&](double x) { return x + strength * s.rms * (1 + s.random.uniform()); });
     }},
    {"unknown", 1,
     [](Sample& s, double strength) {
         s.everywhere([&](const auto& x, auto i) { return x[i] + 0.1 * strength * s.rms * s.random.normal(); });
     }},
    {"unknown", 1,
     [](Sample& s, double strength) {
         s.everywhere([&](const auto& x, auto i) {
             return x[i] + (s.random.uniform() < 0.1 ? strength * s.rms * s.random.normal() : 0);
         });
     }},
};

/// Whether the boxes hold every element that the fault changed, and none outside where it was planted.
bool marksRegion(const Sample& sample, const std::vector<double>& healthy, const std::vector<Box>& boxes) {
    for (std::int64_t i = 0; i < sample.count(); ++i) {
        const Shape index = unravel(i, sample.expected.shape);
        const bool marked = std::any_of(boxes.begin(), boxes.end(), [&](const Box& box) {
            return std::equal(index.begin(), index.end(), box.begin.begin(), std::greater_equal()) &&
                   std::equal(index.begin(), index.end(), box.end.begin(), std::less());
        });
        const bool planted = !sample.region.empty() && sample.region[i];
        const bool shows = planted && !(std::abs(sample.actual[i] - healthy[i]) <= 6 * sample.expected.noise[i]);
        if (marked ? !planted : shows) return false;
    }
    return true;
}

}  // namespace

class TestCause : public QObject {
    Q_OBJECT

private slots:
    void plantedPatternsAreNamedAndLocated_data() {
        QTest::addColumn<int>("index");
        for (int i = 0; i < std::ssize(faults); ++i) QTest::addRow("%d %s", i, faults[i].cause) << i;
    }
    void plantedPatternsAreNamedAndLocated() {
        QFETCH(int, index);
        const Fault& fault = faults[index];
        Seeded random(index);
        std::vector<std::string> misses;
        for (const auto& [dtype, strength] :
             {std::pair(DType::Float32, 1.0), std::pair(DType::Float32, 0.1), std::pair(DType::Float16, 1.0)}) {
            for (int trial = 0; trial < turns(48); ++trial) {
                const int rank = std::max(fault.leastRank, 1 + trial % 4);
                Sample sample(random, rank, static_cast<Data>(trial % 3), dtype);
                const std::vector<double> healthy = sample.actual;
                fault.plant(sample, strength);
                const Cause cause = nameCause(sample.expected, sample.actual, dtype);
                const std::string_view named = nameOf(cause.kind);
                const std::string_view planted = fault.cause;
                // Zeros hide a fault, so a lone plane's last row that starts with some looks just like a tail.
                const bool alike = planted == "border" && named == "tail" &&
                                   static_cast<Data>(trial % 3) == Data::Rectified &&
                                   sample.count() == sample.size(-1) * sample.size(-2);
                if (alike || (named == (strength < 1 ? causeWhenFaint(planted) : planted) &&
                              marksRegion(sample, healthy, cause.region)))
                    continue;
                misses.push_back(fmt::format("{} {}{} x{}: {}, {}", dataNames[trial % 3], nameOf(dtype),
                                             formatList(sample.expected.shape), strength,
                                             std::string(nameOf(cause.kind)), cause.evidence));
            }
        }
        VERIFY_THAT(misses.empty(), "{} misses\n{}", misses.size(), joinSome(misses, 8));
    }

    void aWrongZeroPointOrScaleIsNamedInIntegers() {
        Seeded random(1);
        for (const Shape& shape : {Shape{200}, Shape{9, 20}, Shape{2, 9, 11}, Shape{1, 6, 7, 8}}) {
            Array expected(shape);
            std::vector<double> moved;
            std::vector<double> scaled;
            for (double& value : expected.values) {
                const double steps = std::clamp(40 * random.normal(), -128.0, 127.0);
                value = std::nearbyint(steps);
                moved.push_back(std::min(value + 3, 127.0));
                scaled.push_back(std::nearbyint(0.9 * steps));
            }
            QCOMPARE(nameCause(expected, moved, DType::Int8).kind, CauseKind::ZeroPoint);
            QCOMPARE(nameCause(expected, scaled, DType::Int8).kind, CauseKind::Scale);
        }
    }

    void valuesThatBarelyFollowTheRightOnesAreNotCalledScaled() {
        Seeded random(2);
        for (int trial = 0; trial < 20; ++trial) {
            Array expected({4, 64});
            std::vector<double> actual;
            for (double& value : expected.values) {
                value = random.normal();
                actual.push_back(0.09 * value + 0.29 * random.normal());  // a cosine of 0.3
            }
            const Cause cause = nameCause(expected, actual, DType::Float32);
            QVERIFY2(cause.kind != CauseKind::Scale, cause.evidence.c_str());
        }
    }

    void theEvidenceNamesThePlace() {
        Array expected({1, 16, 4, 4});
        std::iota(expected.values.begin(), expected.values.end(), 1);
        std::vector<double> actual = expected.values;
        for (int i = 5 * 16; i < 6 * 16; ++i) actual[i] *= 3;
        QCOMPARE(nameCause(expected, actual, DType::Float32).evidence.c_str(),
                 "channel 5 of 16 holds 100% of the error");
    }

    void tinyTensorsHaveNoPattern() {
        for (const Shape& shape : {Shape{}, Shape{0}, Shape{1}, Shape{1, 1}, Shape{3, 0}}) {
            const Array expected(shape);
            QCOMPARE(nameCause(expected, std::vector(expected.count(), 1.0), DType::Float32).kind, CauseKind::Unknown);
        }
    }
};

ETSCOPE_TEST(TestCause)
#include "test_cause.moc"
