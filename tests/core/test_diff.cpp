#include <QTest>
#include <bit>
#include <numeric>
#include <random>

#include <hwy/targets.h>

#include "core/base/parallel.h"
#include "core/tensor/diff.h"
#include "tests/support/dump_builder.h"
#include "tests/support/seeded.h"
#include "tests/support/suite.h"
#include "tests/support/turns.h"

using namespace etscope;
using test::floats;

namespace {

using Random = std::mt19937_64;

/// Stores a value near `value` in one of the dtypes that makePair() uses.
void store(DType dtype, double value, std::uint8_t* at) {
    const auto put = [&](auto element) { std::memcpy(at, &element, sizeof element); };
    const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    const double bounded = std::isfinite(value) ? value : 0;
    switch (dtype) {
    case DType::Float64: return put(value);
    case DType::Float32: return put(bits);
    case DType::BFloat16: return put(static_cast<std::uint16_t>(bits >> 16U));
    case DType::Float16: {
        const unsigned size = std::isnan(value)           ? 0x7e00
                              : std::isinf(value)         ? 0x7c00
                              : std::abs(value) < 0x1p-14 ? 0
                                                          : ((bits & 0x7fffffffU) >> 13U) - (112U << 10U);
        return put(static_cast<std::uint16_t>(size | (bits >> 31U << 15U)));
    }
    case DType::Int8: return put(static_cast<std::int8_t>(bounded));
    case DType::Int32: return put(static_cast<std::int32_t>(bounded));
    default: return put(static_cast<std::int64_t>(bounded));
    }
}

/// `values` in a random dtype, memory order and alignment.
Tensor scatter(const std::vector<double>& values, const Shape& shape, Random& random) {
    using enum DType;
    constexpr std::array dtypes = {Float64, Float32, Float32, BFloat16, Float16, Int8, Int32, Int64};
    const DType dtype = dtypes[random() % dtypes.size()];
    std::array<std::uint8_t, 3> order = {0, 1, 2};
    for (auto turns = random() % 6; turns > 0; --turns) std::next_permutation(order.begin(), order.end());
    const Tensor layout(dtype, shape, stridesForOrder(shape, order));
    const std::size_t shift = random() % 8;
    const auto bytes = std::make_shared<std::vector<std::uint8_t>>(shift + layout.extent());
    for (std::int64_t i = 0; i < layout.count(); ++i) {
        const Shape index = unravel(i, shape);
        const auto at = std::inner_product(index.begin(), index.end(), layout.strides().begin(), std::int64_t{0});
        store(dtype, values[i], &(*bytes)[shift + at * sizeOf(dtype)]);
    }
    return layout.over(Bytes(*bytes).subspan(shift), bytes);
}

struct Pair {
    Tensor reference;
    Tensor target;
    Tolerance tolerance;
};

/// By its seed a pair is finite, or has NaN and infinities in the same places, or infinities or both anywhere.
Pair makePair(unsigned seed, Shape shape = {}) {
    Random random(seed);
    const auto upTo = [&](unsigned most) { return static_cast<std::int64_t>(1 + random() % most); };
    const auto uniform = [&] { return static_cast<double>(random() >> 11U) * 0x1p-52 - 1; };
    if (shape.empty()) shape = {upTo(5), upTo(20), upTo(60)};
    std::vector<double> r(elementCount(shape));
    std::vector<double> t(r.size());
    for (std::size_t i = 0; i < r.size(); ++i) {
        r[i] = seed % 3 == 0 && upTo(50) == 1 ? 0 : 100 * uniform();
        t[i] = r[i] + 0.1 * uniform();
        if (seed % 4 == 0 || upTo(400) > 1) continue;
        const double odd = std::array<double, 3>{INFINITY, -INFINITY, NAN}[random() % (seed % 4 == 2 ? 2 : 3)];
        if (seed % 4 == 1 || upTo(2) == 1) r[i] = odd;
        if (seed % 4 == 1 || upTo(2) == 1) t[i] = odd;
    }
    Pair pair{scatter(r, shape, random), scatter(t, shape, random)};
    pair.tolerance = {1e-3, 0.05, upTo(4) > 1, upTo(2) == 1, upTo(2) == 1};
    return pair;
}

/// The figures, one element at a time, in long double.
TensorDiff plainDiff(const Pair& pair) {
    const std::vector<double> reference = pair.reference.values();
    const std::vector<double> target = pair.target.values();
    TensorDiff d{.maxAbs = 0, .maxRel = 0};
    long double l1 = 0, squares = 0, rels = 0, rr = 0, tt = 0, rt = 0, finite = 0, nonZero = 0;
    std::int64_t firstNan = -1, firstInf = -1;
    for (std::int64_t i = 0; i < std::ssize(reference); ++i) {
        const double r = reference[i];
        const double t = target[i];
        d.mismatches += !pair.tolerance.accepts(r, t);
        d.referenceNans += std::isnan(r);
        d.referenceInfs += std::isinf(r);
        d.targetNans += std::isnan(t);
        d.targetInfs += std::isinf(t);
        if (!std::isfinite(r) || !std::isfinite(t)) {
            if (r == t || (std::isnan(r) && std::isnan(t))) continue;
            ++d.nonFiniteMismatches;
            std::int64_t& first = std::isnan(r) || std::isnan(t) ? firstNan : firstInf;
            if (first < 0) first = i;
            continue;
        }
        const double error = std::abs(t - r);
        const double rel = error == 0 ? 0 : error / std::abs(r);
        if (error > d.maxAbs) {
            d.maxAbs = error;
            d.maxAbsAt = i;
        }
        if (rel > d.maxRel) {
            d.maxRel = rel;
            d.maxRelAt = i;
        }
        const long double wide = r;
        finite += 1;
        l1 += error;
        squares += (t - wide) * (t - wide);
        rr += wide * r;
        tt += static_cast<long double>(t) * t;
        rt += wide * t;
        if (r != 0) {
            nonZero += 1;
            rels += rel;
        }
    }
    d.finiteMaxAbs = d.maxAbs;
    d.finiteSnrDb = d.snrDb = static_cast<double>(10 * std::log10(rr / squares));
    d.referenceRms = static_cast<double>(std::sqrt(rr / finite));
    d.l1 = static_cast<double>(l1);
    d.meanAbs = static_cast<double>(l1 / finite);
    d.meanRel = static_cast<double>(rels / nonZero);
    d.mse = static_cast<double>(squares / finite);
    d.cosine = static_cast<double>(rt / std::sqrt(rr * tt));
    if (d.nonFiniteMismatches > 0) {
        d.maxAbs = d.meanAbs = d.maxRel = d.meanRel = d.l1 = d.mse = firstNan >= 0 ? NAN : INFINITY;
        d.snrDb = -d.mse;
        d.cosine = NAN;
        d.maxAbsAt = d.maxRelAt = firstNan >= 0 ? firstNan : firstInf;
    }
    return d;
}

std::vector<double> figuresOf(const TensorDiff& d) {
    return {d.maxAbs, d.meanAbs, d.maxRel,       d.meanRel,     d.l1,          d.mse,
            d.snrDb,  d.cosine,  d.finiteMaxAbs, d.finiteSnrDb, d.referenceRms};
}

Shape countsOf(const TensorDiff& d) {
    return {d.mismatches,    d.maxAbsAt,   d.maxRelAt,   d.referenceNans,
            d.referenceInfs, d.targetNans, d.targetInfs, d.nonFiniteMismatches};
}

Shape bitsOf(const Pair& pair) {
    const TensorDiff d = diff(pair.reference, pair.target, pair.tolerance);
    Shape bits = countsOf(d);
    for (const double figure : figuresOf(d)) bits.push_back(std::bit_cast<std::int64_t>(figure));
    for (const double figure : {d.passingAtol, d.passingRtol}) bits.push_back(std::bit_cast<std::int64_t>(figure));
    return bits;
}

bool passes(const TolerancePolicy& policy, const Tensor& reference, const Tensor& target, double step = 0) {
    return diff(reference, target, policy.resolve(reference.dtype(), target.dtype(), step)).passes();
}

bool passes(const TolerancePolicy& policy, float reference, float target, double step = 0) {
    return passes(policy, floats({reference}), floats({target}), step);
}

}  // namespace

class TestDiff : public QObject {
    Q_OBJECT

private slots:
    void cleanup() {
        hwy::SetSupportedTargetsForTest(0);
        setThreadCount(0);
    }

    void agreesWithThePlainVersion() {
        for (int seed = 0; seed < test::turns(400); ++seed) {
            const Pair pair = seed < 4 ? makePair(seed, {test::turns(3), 331, 557}) : makePair(seed);
            const TensorDiff fused = diff(pair.reference, pair.target, pair.tolerance);
            const TensorDiff plain = plainDiff(pair);
            QVERIFY2(countsOf(fused) == countsOf(plain), qPrintable(QString("seed %1").arg(seed)));
            const std::vector<double> actual = figuresOf(fused);
            const std::vector<double> wanted = figuresOf(plain);
            for (std::size_t i = 0; i < actual.size(); ++i) {
                const bool close = std::isfinite(wanted[i])
                                       ? std::abs(actual[i] - wanted[i]) <= 1e-13 * std::abs(wanted[i])
                                       : actual[i] == wanted[i] || (std::isnan(actual[i]) && std::isnan(wanted[i]));
                QVERIFY2(close, qPrintable(QString("seed %1, figure %2").arg(seed).arg(i)));
            }
        }
    }

    void givesTheSameBitsOnEveryInstructionSet() {
        const auto targets = hwy::SupportedAndGeneratedTargets();
        for (unsigned seed = 0; seed < 100; ++seed) {
            const Pair pair = makePair(seed);
            const Shape wanted = bitsOf(pair);
            for (const auto target : targets) {
                hwy::SetSupportedTargetsForTest(target);
                QVERIFY2(bitsOf(pair) == wanted, hwy::TargetName(target));
            }
        }
    }

    void givesTheSameBitsOnAnyNumberOfThreads() {
        for (const unsigned seed : {4, 7}) {
            const Pair pair = makePair(seed, {1 + test::turns(6), 331, 557});
            setThreadCount(1);
            const Shape wanted = bitsOf(pair);
            for (const unsigned threads : {2, 3, 8}) {
                setThreadCount(threads);
                QCOMPARE(bitsOf(pair), wanted);
            }
        }
    }

    /// A quantisation of scale 1 changes no value, but keeps a tensor on the float64 path.
    void largeTensorsKeepSixDigitsAndExactCounts() {
        test::Seeded random(3);
        const auto unit = std::make_shared<const Quantisation>(Quantisation{{1}, {0}});
        const Shape shape = {2, 19, 3, 701};
        int turn = 0;
        for (const DType dtype : {DType::Float32, DType::Float16, DType::BFloat16, DType::Int8}) {
            for (const double noise : {1e-3, 2.0}) {
                const auto layout = [&](bool last) {
                    return Tensor(dtype, shape,
                                  stridesForOrder(shape, last ? std::vector<std::uint8_t>{0, 2, 3, 1}
                                                              : std::vector<std::uint8_t>()));
                };
                const std::array layouts = {layout(turn % 4 >= 2), layout(turn % 2 == 1)};
                std::array<std::vector<std::uint8_t>, 2> bytes;
                for (auto& each : bytes) each.resize(layouts[0].extent() + 1);
                for (std::int64_t i = 0; i < layouts[0].count(); ++i) {
                    const double value = i % 11 == 0 ? 0 : 8 * random.normal();
                    const Shape index = unravel(i, shape);
                    for (const int side : {0, 1}) {
                        const auto at = std::inner_product(index.begin(), index.end(), layouts[side].strides().begin(),
                                                           std::int64_t{0});
                        const double odd = turn == 1 && i == 50'000 ? NAN : turn == 0 && i == 9 ? 1e30 : 0;
                        store(dtype,
                              roundTo(dtype, isFloat(dtype) ? value + side * (noise * random.normal() + odd)
                                                            : std::round(value + side * noise * random.normal())),
                              &bytes[side][1 + at * sizeOf(dtype)]);
                    }
                }
                const Tensor a = layouts[0].over(Bytes(bytes[0]).subspan(1), nullptr),
                             b = layouts[1].over(Bytes(bytes[1]).subspan(1), nullptr);
                const Tolerance tolerance{turn % 3 == 0 ? 0 : 1e-4, noise};
                const auto figures = [](const TensorDiff& d) {
                    return std::vector{d.maxAbs,      d.meanAbs, d.maxRel,       d.meanRel,     d.mse,
                                       d.finiteSnrDb, d.cosine,  d.referenceRms, d.passingAtol, d.passingRtol};
                };
                const TensorDiff exact = diff(a.withQuantisation(unit), b, tolerance);
                const TensorDiff quick = diff(a, b, tolerance);
                QCOMPARE(std::tie(quick.mismatches, quick.maxAbsAt, quick.maxRelAt, quick.targetNans),
                         std::tie(exact.mismatches, exact.maxAbsAt, exact.maxRelAt, exact.targetNans));
                for (std::size_t i = 0; i < figures(exact).size(); ++i) {
                    const double x = figures(exact)[i], y = figures(quick)[i];
                    QVERIFY2(x == y || (std::isnan(x) && std::isnan(y)) || std::abs(x - y) <= 3e-6 * std::abs(x),
                             qPrintable(QString("turn %1, figure %2: %3, %4")
                                            .arg(turn)
                                            .arg(i)
                                            .arg(x, 0, 'g', 12)
                                            .arg(y, 0, 'g', 12)));
                }
                QVERIFY(!(quick.passingAtol < exact.passingAtol));
                for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
                    hwy::SetSupportedTargetsForTest(target);
                    setThreadCount(1 + target % 3);
                    const std::vector<double> again = figures(diff(a, b, tolerance));
                    QVERIFY2(std::memcmp(again.data(), figures(quick).data(), 8 * again.size()) == 0,
                             hwy::TargetName(target));
                }
                hwy::SetSupportedTargetsForTest(0);
                ++turn;
            }
        }
    }

    void theSmallestPassingTolerancesAreJustEnough() {
        int finite = 0;
        for (unsigned seed = 0; seed < 200; ++seed) {
            const Pair pair = makePair(seed);
            const TensorDiff first = diff(pair.reference, pair.target, pair.tolerance);
            for (const auto& [field, least] :
                 {std::pair(&Tolerance::atol, first.passingAtol), {&Tolerance::rtol, first.passingRtol}}) {
                const auto passesAt = [&given = pair.tolerance, &reference = pair.reference, &target = pair.target,
                                       member = field](double value) {
                    Tolerance changed = given;
                    changed.*member = value;
                    return diff(reference, target, changed).passes();
                };
                QCOMPARE(passesAt(std::min(least, 1e100)), std::isfinite(least));
                if (!std::isfinite(least) || least == 0) continue;
                QVERIFY(!passesAt(least * (1 - 1e-9)));
                ++finite;
            }
        }
        QVERIFY(finite > 100);
    }

    void matchesPyTorchsCheckValue() {
        const TensorDiff d = diff(floats({1, 2.5, 0, 100.0001F}), floats({1, 2, 3, 100}),
                                  TolerancePolicy{Preset::Torch}.resolve(DType::Float32, DType::Float32));
        QCOMPARE((Shape{d.mismatches, d.count, d.maxAbsAt, d.maxRelAt}), (Shape{2, 4, 2, 2}));
        QCOMPARE(d.maxAbs, 3.0);
        QVERIFY(std::isinf(d.maxRel));
    }

    void torchPreset() {
        const TolerancePolicy torch{Preset::Torch};
        using enum DType;
        for (const auto& [dtype, rtol, atol] : {std::tuple(Float16, 1e-3, 1e-5),
                                                {BFloat16, 1.6e-2, 1e-5},
                                                {Float32, 1.3e-6, 1e-5},
                                                {QInt8, 1.3e-6, 1e-5},
                                                {Float64, 1e-7, 1e-7},
                                                {Int32, 0, 0},
                                                {Bool, 0, 0},
                                                {Float8E5M2, 0, 0}})
            QVERIFY(torch.resolve(dtype, dtype).rtol == rtol && torch.resolve(dtype, dtype).atol == atol);
        QCOMPARE(torch.resolve(Float32, Float16).rtol, 1e-3);
        QVERIFY(passes({Preset::Torch, 0.5, 0}, 2, 1) && !passes({Preset::Torch, 0.5, 0}, 1, 2));
        QVERIFY(!passes(torch, NAN, NAN));
        QVERIFY(passes(torch, INFINITY, INFINITY) && passes(torch, 0.0F, -0.0F));
        QVERIFY(!passes({Preset::Torch, 9, 9}, INFINITY, 1) && !passes({Preset::Torch, 9, 9}, INFINITY, -INFINITY));
    }

    void backendPreset() {
        QVERIFY(passes({}, 1, 1.0019F) && !passes({}, 1, 1.0021F));
        QVERIFY(passes({}, NAN, NAN) && !passes({}, NAN, 0));
        QVERIFY(!passes({.atol = 5}, Tensor::scalar(true), Tensor::scalar(false)));
        const TolerancePolicy oneStep{.qtol = 1};
        QCOMPARE(oneStep.resolve(DType::Float32, DType::Float32, 0.02).atol, 0.021);
        QVERIFY(passes(oneStep, 1, 1.02F, 0.02) && !passes(oneStep, 1, 1.04F, 0.02) && !passes(oneStep, 1, 1.02F));
    }

    void runtimePreset() {
        const TolerancePolicy runtime{Preset::Runtime};
        QCOMPARE(runtime.resolve(DType::Float32, DType::Float32).describe(), Tolerance({1e-5, 1e-8}).describe());
        QVERIFY(passes({Preset::Runtime, 0.5, 0}, 1, 2) && !passes({Preset::Runtime, 0.5, 0}, 2, 1));
        QVERIFY(passes(runtime, NAN, NAN));
        QVERIFY(!passes(runtime, NAN, -INFINITY));  // the runtime lets this pair through by mistake
        QVERIFY(!passes(runtime, Tensor::scalar(1.0), Tensor::owning<float>(DType::Float32, {}, {1})));
        // 1 + 2^-30 rounds to 1 in float32.
        QVERIFY(passes({Preset::Runtime, 0, 1}, 1, -0x1p-30F) && !passes({Preset::Torch, 0, 1}, 1, -0x1p-30F));
        for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Int16}) {
            QCOMPARE(passes({Preset::Runtime, 1, 1}, Tensor::owning<std::int16_t>(dtype, {}, {0x3c00}),
                            Tensor::owning<std::int16_t>(dtype, {}, {0x3c01})),
                     dtype == DType::Float16);
        }
    }

    void integersAreExact() {
        const std::int64_t big = std::int64_t{1} << 53;
        const TensorDiff d = diff(Tensor::scalar(big), Tensor::scalar(big + 1));
        QVERIFY(d.mismatches == 1 && d.maxAbs == 1);
        QVERIFY(diff(Tensor::scalar(INT64_MIN), Tensor::scalar(INT64_MAX)).maxAbs == 0x1p64);
        QCOMPARE(diff(Tensor::owning<std::int8_t>(DType::Int8, {}, {-128}),
                      Tensor::owning<std::int8_t>(DType::Int8, {}, {127}))
                     .maxAbs,
                 255.0);
    }

    void zerosAndEqualInfinities() {
        const TensorDiff equal = diff(floats({INFINITY, 2}), floats({INFINITY, 2}));
        QVERIFY(equal.passes() && equal.maxAbs == 0 && equal.snrDb == INFINITY && equal.relativeError() == 0);
        const TensorDiff fromZero = diff(floats({0, 0}), floats({0, 1}));
        QVERIFY(fromZero.snrDb == -INFINITY && std::isnan(fromZero.cosine) && std::isinf(fromZero.passingRtol));
        QVERIFY(diff(floats({}), floats({})).passes());
    }

    void shapesAndMissingDataAreResultsOfTheirOwn() {
        const Tensor four = floats({1, 2, 3, 4});
        QVERIFY(diff(four, four.reshaped({2, 2})).status == TensorDiff::Status::ShapeMismatch);
        QVERIFY(diff(four, floats({1})).fails());
        for (const Tensor& missing : {Tensor(), Tensor(DType::Float32, {4})}) {
            const TensorDiff d = diff(four, missing);
            QVERIFY(!d.passes() && !d.fails() && std::isnan(d.maxAbs));
        }
    }

    void stopsWhenCancelled() {
        Progress progress;
        progress.cancel();
        QVERIFY_THROWS_EXCEPTION(Cancelled, diff(floats({1}), floats({1}), {}, progress));
    }
};

ETSCOPE_TEST(TestDiff)
#include "test_diff.moc"
