#include <QTest>
#include <bit>
#include <numeric>
#include <sstream>

#include <hwy/targets.h>

#include "core/formats/tensors/npy.h"
#include "core/formats/tensors/safetensors.h"
#include "core/tensor/summary.h"
#include "tests/support/expect.h"
#include "tests/support/suite.h"
#include "tests/support/zip_builder.h"

using namespace etscope;
using Values = std::vector<double>;

namespace {

/// A small float as its specification gives it.
struct SmallFloat {
    enum class Specials { Ieee, AllOnesIsNan, NegativeZeroIsNan };
    DType dtype;
    unsigned exponentBits;
    unsigned fractionBits;
    int bias;
    Specials specials;

    double valueOf(unsigned bits) const {
        const unsigned fractions = 1U << fractionBits;
        const unsigned exponents = 1U << exponentBits;
        const unsigned fraction = bits % fractions;
        const unsigned exponent = bits / fractions % exponents;
        const double sign = bits >= fractions * exponents ? -1 : 1;
        const bool top = exponent == exponents - 1;
        if (specials == Specials::Ieee && top) return fraction == 0 ? sign * INFINITY : NAN;
        if (specials == Specials::AllOnesIsNan && top && fraction == fractions - 1) return NAN;
        if (specials == Specials::NegativeZeroIsNan && bits == fractions * exponents) return NAN;
        const double part = static_cast<double>(fraction) / fractions;
        return sign *
               (exponent == 0 ? part * std::exp2(1 - bias) : (1 + part) * std::exp2(static_cast<int>(exponent) - bias));
    }
};

using enum SmallFloat::Specials;
const std::array<SmallFloat, 6> smallFloats = {{{DType::Float16, 5, 10, 15, Ieee},
                                                {DType::BFloat16, 8, 7, 127, Ieee},
                                                {DType::Float8E5M2, 5, 2, 15, Ieee},
                                                {DType::Float8E4M3Fn, 4, 3, 7, AllOnesIsNan},
                                                {DType::Float8E5M2Fnuz, 5, 2, 16, NegativeZeroIsNan},
                                                {DType::Float8E4M3Fnuz, 4, 3, 8, NegativeZeroIsNan}}};

bool same(double a, double b) {
    return (std::isnan(a) && std::isnan(b)) || std::bit_cast<std::uint64_t>(a) == std::bit_cast<std::uint64_t>(b);
}

template <typename T>
std::vector<T> counting(std::size_t count) {
    std::vector<T> values(count);
    std::iota(values.begin(), values.end(), T{0});
    return values;
}

/// Whether the extremes of T come back at every alignment, from whole vectors and from the remainder.
template <typename T>
bool decodesAs(DType dtype) {
    using Limits = std::numeric_limits<T>;
    std::vector<T> elements = counting<T>(21);
    elements[1] = elements[19] = Limits::lowest();
    elements[2] = elements[20] = Limits::max();
    for (std::size_t shift = 0; shift < 8; ++shift) {
        std::vector<std::uint8_t> bytes(shift + elements.size() * sizeof(T));
        std::memcpy(&bytes[shift], elements.data(), bytes.size() - shift);
        const Tensor tensor = Tensor(dtype, {21}).over(Bytes(bytes).subspan(shift), nullptr);
        if (tensor.values() != Values(elements.begin(), elements.end())) return false;
    }
    return true;
}

Tensor parseNpy(const std::string& file) {
    const auto owner = std::make_shared<const std::string>(file);
    return readNpy(asBytes(*owner), owner);
}

std::string npyOf(const Tensor& tensor) {
    std::ostringstream out;
    writeNpy(out, tensor);
    return out.str();
}

std::string npyFile(const std::string& header, const std::string& data, char version = 1) {
    return std::string("\x93NUMPY") + version + '\0' + static_cast<char>(header.size()) +
           std::string(version == 1 ? 1 : 3, '\0') + header + data;
}

std::string npyHeader(const char* descr, const char* shape, const char* fortran = "False") {
    return fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}\n", descr, fortran, shape);
}

}  // namespace

class TestTensor : public QObject {
    Q_OBJECT

private slots:
    void cleanup() { hwy::SetSupportedTargetsForTest(0); }

    void decodesEveryBitPatternOfTheSmallFloats() {
        for (const auto target : hwy::SupportedAndGeneratedTargets()) {
            hwy::SetSupportedTargetsForTest(target);
            for (const SmallFloat& format : smallFloats) {
                const Tensor all = sizeOf(format.dtype) == 1
                                       ? Tensor::owning(format.dtype, {256}, counting<std::uint8_t>(256))
                                       : Tensor::owning(format.dtype, {65536}, counting<std::uint16_t>(65536));
                const Values values = all.values();
                for (unsigned bits = 0; bits < values.size(); ++bits) {
                    const double wanted = format.valueOf(bits);
                    if (!same(values[bits], wanted) || !same(all.at(bits), wanted))
                        QFAIL(
                            fmt::format("{} {:#x} on {}", nameOf(format.dtype), bits, hwy::TargetName(target)).c_str());
                }
            }
        }
    }

    void roundsToTheNearestWithTiesToEven() {
        for (const SmallFloat& format : smallFloats) {
            unsigned bits = 0;
            for (; std::isfinite(format.valueOf(bits + 1)); ++bits) {
                const double low = format.valueOf(bits);
                const double high = format.valueOf(bits + 1);
                QVERIFY(ulpAt(format.dtype, low) == high - low);
                QVERIFY(roundTo(format.dtype, low + 0.4 * (high - low)) == low);
                QVERIFY(roundTo(format.dtype, -(low + high) / 2) == -(bits % 2 == 0 ? low : high));
            }
            QVERIFY(infoOf(format.dtype).largest == format.valueOf(bits));
        }
        QVERIFY(roundTo(DType::Float16, 65519) == 65504);
        QVERIFY(std::isinf(roundTo(DType::Float16, 65520)));
    }

    void decodesTheOtherDtypesAtAnyAlignment() {
        using enum DType;
        for (const DType dtype : {UInt8, QUInt8, QUInt4x2, QUInt2x4, Bits1x8, Bits2x4, Bits4x2, Bits8})
            QVERIFY(decodesAs<std::uint8_t>(dtype));
        QVERIFY(decodesAs<std::int8_t>(Int8) && decodesAs<std::int8_t>(QInt8));
        QVERIFY(decodesAs<std::int16_t>(Int16));
        QVERIFY(decodesAs<std::uint16_t>(UInt16) && decodesAs<std::uint16_t>(Bits16));
        QVERIFY(decodesAs<std::int32_t>(Int32) && decodesAs<std::int32_t>(QInt32));
        QVERIFY(decodesAs<std::uint32_t>(UInt32));
        QVERIFY(decodesAs<std::int64_t>(Int64) && decodesAs<std::uint64_t>(UInt64));
        QVERIFY(decodesAs<float>(Float32) && decodesAs<double>(Float64));
        QCOMPARE(Tensor::owning<std::uint8_t>(Bool, {3}, {0, 1, 255}).values(), (Values{0, 1, 1}));
        const Tensor complex = Tensor::owning<float>(Complex64, {2}, {1, 2, 3, 4});
        QCOMPARE(complex.describe(), "float32[2, 2]");
        QCOMPARE(complex.values(), (Values{1, 2, 3, 4}));
    }

    void numbersDtypesAsExecuTorchDoes() {
        for (const auto& [code, name] : {std::pair(0, "uint8"),
                                         {4, "int64"},
                                         {5, "float16"},
                                         {6, "float32"},
                                         {11, "bool"},
                                         {15, "bfloat16"},
                                         {22, "bits16"},
                                         {24, "float8_e4m3fn"},
                                         {27, "uint16"},
                                         {29, "uint64"}})
            QVERIFY(dtypeFromCode(code) && dtypeFromCode(code) == dtypeFromName(name));
        QVERIFY(!dtypeFromCode(30) && !dtypeFromCode(-1) && !dtypeFromName("float"));
    }

    void readsScalesThatAreAllExponent() {
        const std::string header = R"({"scale":{"dtype":"F8_E8M0","shape":[5],"data_offsets":[0,5]}})";
        const std::string file =
            test::little(header.size(), 8) + header + std::string({'\0', '\x7e', '\x7f', '\xfe', '\xff'});
        const Tensor scale = readSafetensors(asBytes(file), nullptr).tensors.at("scale");
        QCOMPARE(scale.describe(), "float8_e8m0fnu[5]");
        QVERIFY(std::ranges::equal(scale.values(), Values{0x1p-127, 0.5, 1, 0x1p127, NAN}, same));
        QVERIFY(dtypeFromName("float8_e8m0fnu") == scale.dtype());
    }

    void readsThroughEveryMemoryOrder() {
        const Shape shape = {3, 5, 11, 13};
        const Tensor memory = Tensor::owning(DType::Int32, {2145}, counting<int>(2145));
        std::array<std::uint8_t, 4> order = {0, 2, 3, 1};
        QCOMPARE(stridesForOrder(shape, order), (Shape{715, 1, 65, 5}));
        order = {0, 1, 2, 3};
        do {
            const Shape strides = stridesForOrder(shape, order);
            const Tensor view = memory.restrided(shape, strides);
            Values wanted;
            for (int i = 0; i < 2145; ++i)
                wanted.push_back(i / 715 * strides[0] + i / 143 % 5 * strides[1] + i / 13 % 11 * strides[2] +  // NOLINT
                                 i % 13 * strides[3]);
            QCOMPARE(view.values(), wanted);
            QCOMPARE(view.reshaped({15, 143}).values(), wanted);
            Values part(1100);
            view.read(707, part);
            QVERIFY(std::equal(part.begin(), part.end(), wanted.begin() + 707));
        } while (std::next_permutation(order.begin(), order.end()));
    }

    void viewsWithGapsRepeatsAndOffsets() {
        const Tensor memory = Tensor::owning(DType::Int16, {8}, counting<std::int16_t>(8));
        QCOMPARE(memory.restrided({3}, {3}, 1).values(), (Values{1, 4, 7}));
        QCOMPARE(memory.restrided({2, 2}, {0, 1}).values(), (Values{0, 1, 0, 1}));
        QVERIFY(!memory.restrided({3}, {3}, 2).hasData());
        QVERIFY(memory.restrided({1, 8, 1}, {99, 1, 7}).isRowMajor());
        QVERIFY(memory.reshaped({2, 4}).bytes().data() == memory.bytes().data());
    }

    void emptyScalarAndMissing() {
        const Tensor empty(DType::Float32, {2, 0, 3});
        QVERIFY(empty.hasData() && empty.values().empty() && empty.extent() == 0);
        QVERIFY(std::isnan(summarise(empty).mean));
        QCOMPARE(Tensor::scalar(2.5).rank(), 0);
        QCOMPARE(Tensor::scalar(2.5).values(), Values{2.5});
        const Tensor cut = Tensor::owning<float>(DType::Float32, {3}, {1, 2});
        QVERIFY(cut.isKnown() && !cut.hasData() && !identical(cut, cut));
        QCOMPARE(cut.textAt(0), "no data");
        VERIFY_FAILS(cut.values(), "float32[3] has no data");
    }

    void refusesImpossibleLayouts() {
        VERIFY_FAILS(Tensor(DType::Int8, {2, -1}), "negative size");
        VERIFY_FAILS(Tensor(DType::Int8, {1LL << 40, 1LL << 40}), "too large");
        VERIFY_FAILS(Tensor(DType::Int8, Shape(17, 1)), "17 axes");
        VERIFY_FAILS(Tensor(DType::Int8, {2}, {-1}), "impossible");
        VERIFY_FAILS(Tensor(DType::Int8, {2}, {1, 1}), "2 strides");
        VERIFY_FAILS(stridesForOrder({2, 2}, std::vector<std::uint8_t>{1, 1}), "every axis once");
    }

    void showsWideIntegersExactly() {
        QCOMPARE(Tensor::scalar(std::int64_t{9007199254740993}).textAt(0), "9007199254740993");
        QCOMPARE(Tensor::scalar(INT64_MIN).textAt(0), "-9223372036854775808");
        QCOMPARE(Tensor::owning(DType::UInt64, {}, std::vector{UINT64_MAX}).textAt(0), "18446744073709551615");
    }

    void dequantisesByLogicalPosition() {
        const Tensor stored = Tensor::owning<std::int8_t>(DType::Int8, {2, 2}, {-128, 0, 10, 127});
        const auto whole = std::make_shared<const Quantisation>(Quantisation{{0.5}, {-2}});
        QCOMPARE(stored.withQuantisation(whole).values(), (Values{-63, 1, 6, 64.5}));
        QCOMPARE(stored.withQuantisation(whole).textAt(2), "6 (stored 10)");
        const auto byRow = std::make_shared<const Quantisation>(Quantisation{{1, 2}, {0, 10}, 2});
        QCOMPARE(stored.withQuantisation(byRow).values(), (Values{-128, 0, 0, 234}));
        QCOMPARE(stored.withQuantisation(byRow).at(3), 234.0);
        QCOMPARE(stored.restrided({2, 2}, {1, 2}).withQuantisation(byRow).values(), (Values{-128, 10, -20, 234}));
    }

    void summarisesTheFiniteElements() {
        const TensorSummary summary =
            summarise(Tensor::owning<float>(DType::Float32, {5}, {-1, INFINITY, NAN, 7, NAN}));
        QCOMPARE((Values{summary.min, summary.max, summary.mean, summary.rms}), (Values{-1, 7, 3, 5}));
        QCOMPARE((Shape{summary.nans, summary.firstNan, summary.infs, summary.firstInf}), (Shape{2, 2, 1, 1}));
    }

    void npyKeepsTheValuesOfEveryDtype() {
        std::vector<std::uint8_t> bytes(6UL * 16);
        for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = i * 37 % 251;
        for (int code = 0; code < dtypeCount; ++code) {
            const Tensor tensor = Tensor(static_cast<DType>(code), {2, 3}, {1, 2}).over(bytes, nullptr);
            const std::string file = npyOf(tensor);
            const Tensor back = parseNpy(file);
            QCOMPARE(back.shape(), tensor.shape());
            QVERIFY2(std::ranges::equal(back.values(), tensor.values(), same), tensor.describe().c_str());
            QCOMPARE((file.size() - back.extent()) % 64, 0U);
        }
        QCOMPARE(parseNpy(npyOf(Tensor::scalar(INT64_MAX))).textAt(0), "9223372036854775807");
        QCOMPARE(parseNpy(npyOf(Tensor(DType::Int8, {0, 3}))).describe(), "int8[0, 3]");
        const auto parameters = std::make_shared<const Quantisation>(Quantisation{{0.25}, {1}});
        const Tensor quantised = Tensor::owning<std::int8_t>(DType::Int8, {1}, {7}).withQuantisation(parameters);
        QCOMPARE(parseNpy(npyOf(quantised)).values(), Values{1.5});
    }

    void npyVariants() {
        QCOMPARE(parseNpy(npyFile(npyHeader("'|u1'", "(2, 3)", "True"), "\1\2\3\4\5\6")).values(),
                 (Values{1, 3, 5, 2, 4, 6}));
        QCOMPARE(parseNpy(npyFile(npyHeader("'>i2'", "(2,)"), "\1\2\xff\xfe")).values(), (Values{258, -2}));
        for (const char version : {'\2', '\3'})
            QCOMPARE(parseNpy(npyFile(npyHeader("'|b1'", "()"), "\1", version)).describe(), "bool[]");
        VERIFY_FAILS(parseNpy(npyFile(npyHeader("'|O'", "(1,)"), "")), "pickled");
        VERIFY_FAILS(parseNpy(npyFile(npyHeader("[('a', '<f4')]", "(1,)"), "")), "structured");
        VERIFY_FAILS(parseNpy(npyFile(npyHeader("'<U3'", "(1,)"), "")), "not a number type");
        VERIFY_FAILS(parseNpy(npyFile(npyHeader("'<f4'", "(2,)"), "1234567")), "needs 8 bytes and it has 7");
        VERIFY_FAILS(parseNpy(npyFile(npyHeader("'<f4'", "(2,)"), "").substr(0, 20)), "cut short");
    }
};

ETSCOPE_TEST(TestTensor)
#include "test_tensor.moc"
