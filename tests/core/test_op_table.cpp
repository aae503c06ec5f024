#include <QTest>
#include <array>
#include <numeric>

#include "core/base/error.h"
#include "core/base/parallel.h"
#include "core/base/text.h"
#include "tests/support/one_op.h"
#include "tests/support/seeded.h"
#include "tests/support/suite.h"

using namespace etscope;
using namespace etscope::test;

// What the table says of an op besides its result, and the sizes and states that PyTorch's small cases do not reach.
class TestOpTable : public QObject {
    Q_OBJECT

    using Values = std::vector<double>;

    static Tensor floats(const Shape& shape, const Values& values) { return tensorWith(DType::Float32, shape, values); }
    static Tensor described(const Shape& shape) { return {DType::Float32, shape}; }

    static Tensor smallWholeNumbers(const Shape& shape, Seeded& random) {
        Values values(elementCount(shape));
        for (double& value : values) value = static_cast<double>(random.between(-9, 9));
        return floats(shape, values);
    }

    /// The first result of the variant whose clause has these words.
    static QString mistaken(OneOp& op, std::string_view words) {
        for (const Variant& variant : op.rule().variants) {
            if (contains(variant.clause, words)) return listed(op.run(variant.run)[0].values);
        }
        return "no such variant";
    }

    static QString listed(const Values& values) {
        QStringList parts;
        for (const double value : values) parts << QString::number(value + 0.0, 'g', 9);
        return parts.join(' ');
    }

    static OneOp applied(const std::string& name, DType dtype, const Values& self,
                         const std::vector<Argument>& rest = {}) {
        OneOp op(name);
        op.tensor("self", tensorWith(dtype, {std::ssize(self)}, self)).result(dtype, {std::ssize(self)});
        for (const Argument& argument : rest) op.argument(argument);
        return op;
    }

private slots:
    void variantsComputeWhatTheirClausesSay_data() {
        QTest::addColumn<QString>("found");
        QTest::addColumn<QString>("wanted");
        const auto row = [](const char* words, OneOp op, const char* wanted) {
            QTest::newRow(words) << mistaken(op, words) << wanted;
        };
        const DType real = DType::Float32;
        const DType whole = DType::Int64;
        row("tanh form of GELU", applied("aten::gelu.default", real, {1}), "0.841191991");
        row("quotient down",
            applied("aten::div.Scalar_mode", real, {-7, 7}, {{"other", 2.0}, {"rounding_mode", "trunc"}}), "-4 3");
        row("quotient towards zero",
            applied("aten::div.Scalar_mode", real, {-7, 7}, {{"other", 2.0}, {"rounding_mode", "floor"}}), "-3 3");
        row("dividend's sign", applied("aten::remainder.Scalar", whole, {-7, 7}, {{"other", std::int64_t{3}}}), "-1 1");
        row("through float32", applied("aten::floor.default", whole, {16777217, 5}), "16777216 5");
        row("in int32", applied("aten::add.Scalar", whole, {4294967301, 5}, {{"other", std::int64_t{1}}}), "6 6");
        row("negative base, even", applied("aten::pow.Tensor_Scalar", real, {-2, 2}, {{"exponent", 2.0}}), "nan 4");
        row("NaN for 0", applied("aten::rsqrt.default", real, {0, 4}), "nan 0.5");
        row("ignores alpha", applied("aten::add.Scalar", real, {1}, {{"other", 2.0}, {"alpha", 3.0}}), "3");
        row("ties away", applied("aten::round.default", real, {0.5, -2.5, 1.5}), "1 -3 2");
        row("subtract the maximum", applied("aten::_softmax.default", real, {100, 0}, {{"dim", std::int64_t{0}}}),
            "nan 0");

        const auto image = [&](const char* name, const char* input, const Values& values, std::int64_t width) {
            OneOp op(name);
            return op.tensor(input, floats({1, 1, 1, std::ssize(values)}, values)).result(real, {1, 1, 1, width});
        };
        row("nearest-exact", image("aten::upsample_nearest2d.vec", "input", {0, 1, 2, 3}, 2), "1 3");
        row("two sizes",
            image("aten::upsample_nearest2d.vec", "input", {0, 1, 2}, 5).argument({"scale_factors", Values{1, 1.9}}),
            "0 0 1 1 2");
        row("align_corners", image("aten::upsample_bilinear2d.vec", "input", {0, 3}, 4), "0 1 2 3");
        row("does not count the padding",
            image("aten::avg_pool2d.default", "self", {2, 4}, 2)
                .argument({"kernel_size", Shape{1, 2}})
                .argument({"padding", Shape{0, 1}}),
            "2 4");
        const auto norm = [&] {
            return image("aten::layer_norm.default", "input", {-1, 1}, 2)
                .argument({"normalized_shape", Shape{2}})
                .argument({"eps", 2.0});
        };
        row("no epsilon", norm(), "-1 1");
        row("by n - 1, not", norm(), "-0.5 0.5");
    }
    void variantsComputeWhatTheirClausesSay() {
        QFETCH(QString, found);
        QFETCH(QString, wanted);
        QCOMPARE(found, wanted);
    }

    void aVariantThatChangesNothingDoesNotApply() {
        OneOp op = applied("aten::add.Scalar", DType::Float32, {1}, {{"other", 2.0}});
        for (const Variant& variant : op.rule().variants) QVERIFY_THROWS_EXCEPTION(Error, op.run(variant.run));
    }

    void costsComeFromShapesAlone() {
        const auto cost = [](const char* name, const std::vector<std::pair<const char*, Shape>>& tensors,
                             const Shape& result, const std::vector<Argument>& rest = {}) {
            OneOp op(name);
            for (const auto& [parameter, shape] : tensors) op.tensor(parameter, described(shape));
            for (const Argument& argument : rest) op.argument(argument);
            return static_cast<int>(op.result(DType::Float32, result).arithmetic());
        };
        QCOMPARE(cost("aten::linear.default", {{"input", {2, 3, 5}}, {"weight", {7, 5}}}, {2, 3, 7}), 2 * 3 * 5 * 7);
        QCOMPARE(cost("aten::addmm.default", {{"mat1", {3, 5}}, {"mat2", {5, 7}}}, {3, 7}), 3 * 5 * 7);
        QCOMPARE(cost("aten::matmul.default", {{"self", {3, 5}}, {"other", {2, 5, 7}}}, {2, 3, 7}), 2 * 3 * 5 * 7);
        QCOMPARE(cost("aten::conv2d.default", {{"input", {1, 4, 7, 7}}, {"weight", {6, 2, 3, 3}}}, {1, 6, 5, 5}),
                 6 * 25 * 2 * 9);
        QCOMPARE(cost("aten::convolution.default", {{"input", {1, 4, 7}}, {"weight", {4, 6, 3}}}, {1, 6, 15},
                      {{"transposed", true}}),
                 4 * 7 * 6 * 3);
        QCOMPARE(cost("cortex_m::quantized_depthwise_conv2d.default", {{"weight", {1, 3, 3, 6}}}, {1, 6, 5, 5}),
                 6 * 25 * 9);
        const std::vector<std::pair<const char*, Shape>> heads = {
            {"query", {1, 2, 6, 8}}, {"key", {1, 64, 3, 8}}, {"value", {1, 64, 3, 8}}};
        QCOMPARE(cost("llama::custom_sdpa.default", heads, {1, 2, 6, 8}, {{"start_pos", std::int64_t{3}}}),
                 2 * 6 * 5 * 16);
        QCOMPARE(cost("aten::relu.default", {{"self", {3, 5}}}, {3, 5}), 15);
    }

    /// Small whole numbers make every order of summing exact.
    void productsAreRightAcrossTheEdgesOfTiles() {
        Seeded random(1);
        for (const auto& [rows, inner, columns] :
             {std::array<std::int64_t, 3>{1, 300, 1100}, {4, 37, 9}, {5, 131, 137}, {230, 9, 131}, {25, 530, 3}}) {
            const Tensor left = smallWholeNumbers({rows, inner}, random);
            const Tensor right = smallWholeNumbers({inner, columns}, random);
            const Values a = left.values();
            const Values b = right.values();
            Values wanted(rows * columns);
            for (std::int64_t at = 0; at < rows * columns; ++at) {
                for (std::int64_t k = 0; k < inner; ++k)
                    wanted[at] += a[at / columns * inner + k] * b[k * columns + at % columns];
            }
            OneOp product("aten::mm.default");
            product.tensor("self", left).tensor("mat2", right).result(DType::Float32, {rows, columns});
            OneOp linear("aten::linear.default");
            linear.tensor("input", left)
                .tensor("weight", right.restrided({columns, inner}, {1, columns}))
                .result(DType::Float32, {rows, columns});
            for (OneOp* op : {&product, &linear}) {
                QVERIFY(op->run(Rounding::Kernel::Ignored)[0].values == wanted);
                QVERIFY(op->run()[0].values == wanted);
            }
            QVERIFY(product.run()[0].noise == linear.run()[0].noise);
        }
    }

    void theNumberOfThreadsChangesNoBit() {
        Seeded random(2);
        Values pixels(4 * 30 * 30);
        Values weights(40 * 4 * 9);
        for (Values* values : {&pixels, &weights}) std::ranges::generate(*values, [&] { return random.normal(); });
        OneOp op("aten::conv2d.default");
        op.tensor("input", floats({1, 4, 30, 30}, pixels))
            .tensor("weight", floats({40, 4, 3, 3}, weights))
            .result(DType::Float32, {1, 40, 28, 28});
        setThreadCount(1);
        const Array alone = op.run()[0];
        setThreadCount(3);
        const Array shared = op.run()[0];
        setThreadCount(0);
        QVERIFY(alone.values == shared.values && alone.noise == shared.noise);

        double last = 0;
        for (int k = 0; k < 36; ++k)
            last += roundTo(DType::Float32, weights[39 * 36 + k]) *
                    roundTo(DType::Float32, pixels[k / 9 * 900 + (27 + k / 3 % 3) * 30 + 27 + k % 3]);
        QCOMPARE(alone.values.back(), last);
    }

    void aTableTooLargeToDecodeIsReadByRows() {
        Values numbers(128000 + 2048);
        std::iota(numbers.begin(), numbers.end(), 0);
        OneOp op("aten::embedding.default");
        op.tensor("weight", floats({std::ssize(numbers)}, numbers).restrided({128000, 2048}, {1, 1}));
        const Values row = op.tensor("indices", tensorWith(DType::Int64, {1}, {127999}))
                               .result(DType::Float32, {1, 2048})
                               .run()[0]
                               .values;
        QCOMPARE(row.front(), 127999);
        QCOMPARE(row.back(), 127999 + 2047);
    }

    void whatNoRunWroteSpoilsOnlyTheQueriesThatSeeIt() {
        const auto attend = [](std::int64_t start, const Values& mask) {
            OneOp op("llama::custom_sdpa.default");
            op.tensor("query", floats({1, 2, 1, 1}, {0, 0})).tensor("key", floats({1, 3, 1, 1}, {1, 1, NAN}));
            op.tensor("value", floats({1, 3, 1, 1}, {2, 4, NAN}))
                .argument({"start_pos", start})
                .argument({"is_causal", mask.empty()});
            if (!mask.empty()) op.tensor("attn_mask", floats({2, 3}, mask));
            return listed(op.result(DType::Float32, {1, 2, 1, 1}).run()[0].values);
        };
        QCOMPARE(attend(0, {}), "2 3");
        QCOMPARE(attend(1, {}), "3 nan");
        QCOMPARE(attend(0, {0, 0, -INFINITY, -1e9, 0, -1e9}), "3 4");
        QCOMPARE(attend(0, {0, 0, 0, 0, 0, -INFINITY}), "nan 3");
        QVERIFY_THROWS_EXCEPTION(Error, attend(2, {}));
    }

    void aWriteKeepsWhatIsUnknownAndStaysInsideTheCache() {
        const auto write = [](std::int64_t start) {
            OneOp op("llama::update_cache.default");
            op.tensor("value", floats({1, 1, 1, 1}, {7}))
                .tensor("cache", floats({1, 3, 1, 1}, {1, NAN, NAN}))
                .argument({"start_pos", start});
            return listed(op.result(DType::Float32, {1, 3, 1, 1}).run()[0].values);
        };
        QCOMPARE(write(1), "1 7 nan");
        QVERIFY_THROWS_EXCEPTION(Error, write(3));
    }

    void anUndefinedCastHasNoRightAnswer() {
        OneOp op("aten::_to_copy.default");
        const Array result =
            op.tensor("self", floats({4}, {-2.5, INFINITY, NAN, 300})).result(DType::Int8, {4}).run()[0];
        QCOMPARE(result.values[0], -2);
        QCOMPARE(listed(result.noise), "0 inf inf inf");
    }

    void aCarefulScatterDoesNotStall() {
        OneOp op("aten::scatter_add.default");
        op.tensor("self", tensorWith(DType::BFloat16, {1}, {0})).argument({"dim", std::int64_t{0}});
        op.tensor("index", tensorWith(DType::Int64, {1000}, Values(1000)))
            .tensor("src", tensorWith(DType::BFloat16, {1000}, Values(1000, 1)));
        op.result(DType::BFloat16, {1});
        // In bfloat16, 256 + 1 is 256.
        QVERIFY(op.run()[0].noise[0] >= 1000 - 256);
        QVERIFY(op.run(Rounding::Kernel::Careful)[0].noise[0] < 4);
    }
};

ETSCOPE_TEST(TestOpTable)
#include "test_op_table.moc"
